//! Wide rows, which are filtered by their codes or compared as bits, against brute force.

use pknn_kernels::random::hash;
use pknn_kernels::{InstructionSet, Kernel, Metric, Neighbors, Queries, Wanted};
use proptest::prelude::*;
use proptest::sample::select;

use crate::families::Family;
use crate::index::{Cell, any_wanted};
use crate::{seeded, usable_rows};

const METRICS: &[Metric] = &[Metric::Euclidean, Metric::Cosine, Metric::InnerProduct];

/// Rows of one family, and a few of another. Some get a crowd of near copies, or one dominant axis.
pub fn mixed(
    families: [Family; 2],
    metric: Metric,
    [rows, dims]: [usize; 2],
    narrow: bool,
    seed: u64,
) -> Vec<Vec<f64>> {
    let mut all = usable_rows(families[0], metric, [rows, dims], narrow, seed);
    all.extend(usable_rows(families[1], metric, [rows / 16, dims], narrow, !seed));
    let crowd = if seed.is_multiple_of(3) { all.len() / 2 } else { 0 };
    for row in 1..crowd {
        all[row] = all[0].clone();
        all[row][row % dims] *= 1.0 - (row % 64) as f64 / 1024.0;
    }
    if seed.is_multiple_of(5) {
        all.iter_mut().for_each(|row| row[1..].iter_mut().for_each(|x| *x /= 64.0));
    }
    all.iter_mut().flatten().filter(|_| narrow).for_each(|x| *x = f64::from(*x as f32));
    all.retain(|row| metric.embed(row).is_some());
    all
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn codes_lose_no_neighbour(
        family in select(&Family::ALL), other in select(&Family::ALL), metric in select(METRICS), narrow: bool,
        rows in 150..1400usize, dims in prop_oneof![24..140usize, 380..390usize], wanted in any_wanted(), seed: u64,
    ) {
        let [held, asking] = [([family, other], rows, seed), ([other, family], 32, seed ^ 1)]
            .map(|(families, rows, seed)| mixed(families, metric, [rows, dims], narrow, seed));
        prop_assume!(held.len() > 70 && !asking.is_empty());
        let [cell, strangers] = [held, asking].map(|rows| Cell::new(Kernel::Blocks, metric, rows, narrow));
        let first = seed as usize % (cell.rows.len() - 70);
        cell.check_own(first..first + 70, wanted);
        let expected = strangers.rows.iter().map(|row| cell.brute_force(row, None, f64::INFINITY, wanted));
        cell.check(Queries { first_own_row: None, ..strangers.own(0..strangers.rows.len()) }, wanted, expected.collect());
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn one_product_for_both_rows_loses_no_neighbour(
        family in select(&Family::ALL), other in select(&Family::ALL), metric in select(&METRICS[..2]), narrow: bool,
        rows in 150..1600usize, dims in 24..70usize, wanted in any_wanted(), is_limited: bool,
        most_bytes in select(&[300_000, usize::MAX][..]), seed: u64,
    ) {
        let rows = mixed([family, other], metric, [rows, dims], narrow, seed);
        prop_assume!(rows.len() > 70);
        let cell = Cell::new(Kernel::Blocks, metric, rows, narrow);
        let tenth = cell.brute_force(&cell.rows[0], None, f64::INFINITY, Wanted::nearest(10))[9].0;
        let radii = [if is_limited { f64::from_bits(tenth) } else { f64::INFINITY }; 70];
        let first = seed as usize % (cell.rows.len() - 70);
        let expected = (first..first + 70).map(|row| cell.brute_force(&cell.rows[row], Some(row), radii[0], wanted));
        let (expected, queries) = (Vec::from_iter(expected), Queries { radii: Some(&radii), ..cell.own(first..first + 70) });
        for instructions in InstructionSet::all() {
            let mut found = Neighbors::default();
            cell.with_index(instructions, |index, base| {
                let joined = index.joined(base, (wanted.k, radii[0]), most_bytes, &|| false);
                joined.as_ref().unwrap_or(index).search(base, queries, wanted, &mut found).unwrap();
            });
            prop_assert!(cell.lists(&found) == expected, "{instructions:?}");
        }
    }

    #[test]
    fn words_of_bits_give_brute_force(
        metric in select(&[Metric::Hamming, Metric::Jaccard][..]), rows in 1..700u64, words in 1..90u64,
        thinning in 1..5u64, wanted in any_wanted(), seed: u64,
    ) {
        let word = |at: u64| (0..thinning).fold(0xff_ffff, |word, draw| word & hash(seed ^ draw, at)) as f64;
        let all = (0..rows).map(|row| (0..words).map(|at| word(row % 500 * words + at)).collect());
        Cell::new(Kernel::ById, metric, all.collect(), true).check_own(0..rows.min(40) as usize, wanted);
    }
}

/// Every code has the greatest size, so that sums of products come nearest to overflowing.
#[test]
fn rows_of_signs_and_their_opposites_give_brute_force() {
    for dims in [64, 129, 1024, 2100] {
        let sign = |row: u64, axis| {
            if (hash(row / 2 % 60, axis) ^ row).is_multiple_of(2) { 1.0 } else { -1.0 }
        };
        let rows = (0..200).map(|row| {
            (0..dims).map(|axis| if axis == row { 0.0 } else { sign(row, axis) }).collect()
        });
        Cell::new(Kernel::Blocks, Metric::Euclidean, rows.collect(), true)
            .check_own(0..20, Wanted::nearest(199));
    }
}

#[test]
fn a_self_join_of_loose_rows_tries_each_pair_once() {
    let cell = Cell::new(
        Kernel::Blocks,
        Metric::Euclidean,
        usable_rows(Family::Uniform, Metric::Euclidean, [2000, 64], true, 0),
        true,
    );
    let mut found = Neighbors::default();
    cell.with_index(InstructionSet::best(), |index, base| {
        let joined = index.joined(base, (5, f64::INFINITY), usize::MAX, &|| false).unwrap();
        joined.search(base, cell.own(0..2000), Wanted::nearest(5), &mut found).unwrap();
    });
    assert_eq!((found.rows.len(), found.distances_computed), (10_000, 2000 * 2000 / 2));
}
