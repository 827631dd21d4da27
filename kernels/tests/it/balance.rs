//! The incremental J and its choices against the definition, and quantiles against a sort.

use std::collections::BTreeMap;

use pknn_kernels::balance::quantiles::{ROUNDS, Search, key_of, narrow};
use pknn_kernels::balance::{Balancer, Counts, Grid, Method, Shares};
use pknn_kernels::random::hash;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::seeded;

/// A row's part, its bin of the given column, and those of its features.
type Row = (usize, u32, Vec<u32>);
const BINS: u32 = 3;

fn j_by_definition(rows: &[Row], parts: usize, features: usize) -> f64 {
    let tables: Vec<Vec<usize>> = if features <= 3 {
        vec![(0..features).collect()]
    } else {
        (0..features).map(|it| vec![it]).collect()
    };
    let mut j = 0.0;
    for (axes, given) in tables.iter().flat_map(|axes| (0..BINS).map(move |given| (axes, given))) {
        let mut counts = vec![vec![1.0; BINS.pow(axes.len() as u32) as usize]; parts];
        let own: Vec<_> = rows.iter().filter(|row| row.1 == given).collect();
        for (part, _, bins) in &own {
            counts[*part][axes.iter().fold(0, |bin, &axis| bin * BINS + bins[axis]) as usize] +=
                1.0;
        }
        let shares =
            |bins: &Vec<f64>| bins.iter().map(|it| it / bins.iter().sum::<f64>()).collect();
        let ps: Vec<Vec<f64>> = counts.iter().map(shares).collect();
        for (a, b) in ps.iter().flat_map(|a| ps.iter().map(move |b| (a, b))) {
            let pair: f64 = a.iter().zip(b).map(|(p, q)| (p - q) * (p / q).ln()).sum();
            j += pair * own.len() as f64 / rows.len() as f64;
        }
    }
    j
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn each_block_goes_where_j_is_least(
        parts in 1..5usize,
        features in 1..6usize,
        is_guarded: bool,
        blocks in vec(vec((0..BINS, vec(0..BINS, 5)), 1..7), 1..25),
    ) {
        let grid = Grid::new(&vec![(BINS as usize, true); features + 1], features).unwrap();
        let method = if is_guarded { Method::Guarded } else { Method::Greedy };
        let (mut balancer, mut rows, mut largest) = (Balancer::new(Counts::new(grid.clone(), parts), method), Vec::new(), 0);
        for block in blocks {
            let mut columns: Vec<Vec<_>> = (0..features).map(|axis| block.iter().map(|row| row.1[axis]).collect()).collect();
            columns.push(block.iter().map(|row| row.0).collect());
            let mut histogram = BTreeMap::new();
            grid.combine(&columns).concat().into_iter().for_each(|bin| *histogram.entry(bin as usize).or_default() += 1);
            let with = |part| [rows.clone(), block.iter().map(|(given, bins)| (part, *given, bins.clone())).collect()].concat();
            let (sizes, len) = (balancer.sizes().to_vec(), block.len() as u64);
            largest = len.max(largest);
            let eligible = (0..parts).filter(|&part| !is_guarded || sizes[part] + len <= sizes.iter().min().unwrap() + largest);
            let least = eligible.map(|part| j_by_definition(&with(part), parts, features)).fold(f64::MAX, f64::min);

            rows = with(balancer.place(&Vec::from_iter(histogram), len));
            let counts = balancer.counts();
            for j in [j_by_definition(&rows, parts, features), balancer.j(), counts.divergences().iter().sum(), Balancer::new(counts.clone(), method).j()] {
                prop_assert!((j - least).abs() < 1e-10, "{j} and {least}");
            }
        }
    }

    #[test]
    fn edges_are_the_sorted_values_at_equal_steps(values in vec(prop_oneof![-1e300..1e300, -1.0..1.0], 40..300), bins in 1..20usize) {
        let mut sorted: Vec<f64> = values.clone();
        sorted.sort_by(f64::total_cmp);
        let expected: Vec<_> = (1..bins).map(|at| sorted[at * sorted.len() / bins]).collect();
        prop_assert_eq!(edges(&values, bins), expected);
    }
}

fn edges(values: &[f64], bins: usize) -> Vec<f64> {
    let (mut search, mut keys) = (Search::new(bins), values.iter().copied().map(key_of).collect());
    for round in 0..ROUNDS {
        let mut counts = Vec::new();
        narrow(&mut keys, &search.prefixes(), round, &mut counts);
        search.advance(&counts);
    }
    search.edges()
}

#[test]
fn a_common_value_does_not_hide_a_rare_one() {
    assert_eq!(edges(&[vec![1.0; 99], vec![2.0]].concat(), 10), [1f64.next_up()]);
    assert_eq!(edges(&[vec![1.0; 99], vec![-0.0]].concat(), 10), [1.0]);
    assert!(edges(&[5.0; 9], 10).is_empty() && edges(&[], 10).is_empty());
}

#[test]
fn unequal_parts_get_their_shares_of_every_bin() {
    const ROWS: u64 = 3000;
    let shares = [0.7, 0.2, 0.1];
    let orders: [fn(u64) -> u64; 3] =
        [|row| row % 25, |row| hash(0, row) % 25, |row| row * 25 / ROWS];
    for (order, seed) in orders.into_iter().flat_map(|it| [(it, None), (it, Some(1))]) {
        let counts = Counts::new(Grid::new(&[(5, true)], 1).unwrap(), shares.len());
        let mut balancer =
            Balancer::new(counts, Method::Guarded).with_shares(Shares::new(&shares, ROWS, seed));
        for row in 0..ROWS {
            balancer.place(&[(order(row).isqrt() as usize, 1)], 1);
        }
        assert_eq!(balancer.sizes(), [2100, 600, 300]);
        let rows = &balancer.counts().rows;
        for (part, bin) in (0..3).flat_map(|part| (0..5).map(move |bin| (part, bin))) {
            let all: u64 = rows.iter().map(|own| own[bin]).sum();
            assert!(
                (rows[part][bin] as f64 - shares[part] * all as f64).abs() <= 4.0,
                "{seed:?}: {rows:?}"
            );
        }
    }
}
