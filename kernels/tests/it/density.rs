use pknn_kernels::density::{Linking, Members, NO_ELEMENT, UnionFind, weighted_mean};
use pknn_kernels::random::hash;
use pknn_kernels::{InstructionSet, Kernel, Metric};
use proptest::prelude::*;
use proptest::sample::select;

use crate::families::Family;
use crate::index::Cell;
use crate::{name, plain, seeded, usable_rows};

/// The least element of each set, once every pair has been joined by relabelling.
fn plain_roots(elements: usize, pairs: impl Iterator<Item = [u32; 2]>) -> Vec<u32> {
    let mut roots = Vec::from_iter(0..elements as u32);
    for pair in pairs {
        let [a, b] = pair.map(|element| roots[element as usize]);
        if a != b {
            roots.iter_mut().filter(|root| **root == a.max(b)).for_each(|root| *root = a.min(b));
        }
    }
    roots
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn counts_and_links_equal_those_of_all_pairs(
        family in select(&Family::ALL), metric in select(&Metric::ALL[..7]), rows in 30..600usize, dims in prop_oneof![4 => 1..10usize, 1 => 24..40usize],
        in_blocks: bool, is_own: bool, narrow: bool, reach in prop_oneof![0..5usize, 5..25usize], enough in 1..40u32, seed: u64,
    ) {
        let kernel = if in_blocks || !metric.is_geometric() { Kernel::for_scans(metric) } else { Kernel::KdTree };
        let narrow = narrow && metric != Metric::Haversine;
        let [held, asking] = [seed, seed ^ u64::from(!is_own)].map(|seed| usable_rows(family, metric, [rows, dims], narrow, seed));
        prop_assume!(held.len().min(asking.len()) > reach);
        let [held, asking] = [held, asking].map(|rows| Cell::new(kernel, metric, rows, narrow));
        let from = |query: &Vec<f64>| Vec::from_iter(held.rows.iter().map(|row| plain::distance(name(metric), query, row)));
        let distances: Vec<_> = asking.rows.iter().map(from).collect();
        let eps = *distances[0].clone().select_nth_unstable_by(reach, f64::total_cmp).1;
        let within = |query: usize| (0..held.rows.len()).filter(|&row| distances[query][row] <= eps).collect::<Vec<_>>();

        let weights: Vec<_> = (0..held.rows.len() as u32).map(|row| 1 + row % 5 / 3).collect();
        let lacking = (0..asking.rows.len()).map(|query| enough.saturating_sub(within(query).iter().map(|&row| weights[row]).sum()));
        let element = |row: usize| if hash(seed, row as u64).is_multiple_of(4) { NO_ELEMENT } else { row as u32 };
        let elements: Vec<_> = (0..held.rows.len()).map(element).collect();
        let asking_elements: Vec<_> = (0..asking.rows.len()).map(|row| element(row + if is_own { 0 } else { rows })).collect();
        let pairs = (0..asking.rows.len()).flat_map(|query| within(query).into_iter().map(move |row| (query, row)));
        let pairs = pairs.map(|(query, row)| [asking_elements[query], elements[row]]).filter(|pair| !pair.contains(&NO_ELEMENT));
        let expected = (lacking.collect::<Vec<_>>(), plain_roots(2 * rows, pairs));

        for instructions in InstructionSet::all() {
            let (mut lacking, union_find) = (vec![enough; asking.rows.len()], UnionFind::new(2 * rows));
            let mut queries = asking.own(0..asking.rows.len());
            queries.first_own_row = is_own.then_some(0);
            let others = (!is_own).then(|| Members { rows: asking.stored(), elements: &asking_elements });
            held.with_index(instructions, |index, base| {
                index.count(base, &weights, queries, eps, &mut lacking);
                Linking { eps, union_find: &union_find, is_cancelled: &|| false, distances_computed: 0.into() }.link(index, base, &elements, others);
            });
            prop_assert_eq!(&lacking, &expected.0);
            prop_assert_eq!(&Vec::from_iter((0..2 * rows as u32).map(|element| union_find.root(element))), &expected.1);
        }
    }

    #[test]
    fn a_mean_ignores_order_and_how_weights_are_divided(
        terms in prop::collection::vec((0.0..1.0f64, 1..5u32), 1..30), scale in -280..300i32,
    ) {
        let (values, weights): (Vec<_>, Vec<_>) = terms.iter().map(|&(x, weight)| (x.powi(5) * 10f64.powi(scale), weight)).unzip();
        let singly: Vec<_> = values.iter().zip(&weights).rev().flat_map(|(&x, &weight)| vec![x; weight as usize]).collect();
        let mean = weighted_mean(&values, &weights);
        prop_assert_eq!(mean, weighted_mean(&singly, &vec![1; singly.len()]));
        prop_assert!((mean - singly.iter().sum::<f64>() / singly.len() as f64).abs() <= 1e-14 * mean);
    }
}

/// Clumps too crowded for their nearest rows to link them, in a chain with one gap.
#[test]
fn crowded_blocks_are_linked_by_halves() {
    let place = |row: u32| {
        vec![f64::from(row / 40) + f64::from(row / 1200) * 0.5, f64::from(row % 40) * 1e-4]
    };
    let cell = Cell::new(Kernel::Blocks, Metric::Euclidean, (0..2000).map(place).collect(), false);
    let (elements, union_find) = (Vec::from_iter(0..2000), UnionFind::new(2000));
    let linking = Linking {
        eps: 1.0,
        union_find: &union_find,
        is_cancelled: &|| false,
        distances_computed: 0.into(),
    };
    cell.with_index(InstructionSet::best(), |index, base| {
        linking.link(index, base, &elements, None)
    });
    for (row, place) in (0..).zip(&cell.rows) {
        assert_eq!(union_find.root(row) == 0, (place[0] < 30.0) == (cell.rows[0][0] < 30.0));
    }
    assert_eq!((0..2000).filter(|&row| union_find.root(row) == row).count(), 2);
}
