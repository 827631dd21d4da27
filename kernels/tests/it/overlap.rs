//! Overlapping cells give exactly the nearest of the rows that share a label.

use pknn_kernels::approximate::overlap::{Centers, Labeller, Members, Shard};
use pknn_kernels::{Base, InstructionSet, Metric, Neighbors, Points, Stored, Wanted};
use proptest::prelude::*;
use proptest::sample::select;

use crate::families::Family;
use crate::wide::mixed;
use crate::{plain, seeded};

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn a_list_is_brute_forces_among_the_rows_that_share_a_label(
        family in select(&Family::ALL), other in select(&Family::ALL), rows in 40..500usize, dims in 2..60usize,
        copies in 1..5usize, groups in 1..3u32, k in 1..12usize, is_self_join: bool, seed: u64,
    ) {
        let metric = Metric::Euclidean;
        let values = [seed, seed ^ u64::from(!is_self_join)].map(|seed| mixed([family, other], metric, [rows, dims], false, seed).concat());
        let points = [0, 1].map(|side| Points::new(&values[side], dims));
        let centers = Centers::new(points[0].rows().step_by(5));
        let (labeller, copies) = (Labeller::new(&centers), copies.min(centers.points().len()));
        let labels = points.map(|rows| labeller.labels(Stored::Wide(rows), copies));
        let groups = Vec::from_iter((0..points[0].len() as u32).map(|row| row % groups));
        let [held, asking] = [0, 1].map(|side| Members { rows: Stored::Wide(points[side]), groups: &groups, labels: &labels[side] });

        let (shard, mut found) = (Shard::new(held), Neighbors::default());
        let shortlisted = shard.shortlist((!is_self_join).then_some(asking), (k, f64::INFINITY), usize::MAX, &|| false);
        let base = Base { rows: held.rows, ids: &|a, b| a.cmp(&b), metric, instructions: InstructionSet::best() };
        let overflowed = shortlisted.measure(base, shortlisted.order(), f64::INFINITY, Wanted::nearest(k), &mut found);
        prop_assert!(overflowed.is_empty() && found.ends.len() == groups.len());
        for (&query, list) in shortlisted.order().iter().zip(found.lists()) {
            let (query, of) = (query as usize, |side: usize, row: usize| &labels[side][row * copies..][..copies]);
            let meets = |&row: &usize| {
                !(is_self_join && row == query) && groups[row] == groups[query] && of(0, row).iter().any(|label| of(1, query).contains(label))
            };
            let measured = |row| (plain::distance("euclidean", points[1].row(query), points[0].row(row)), row as u32);
            let mut expected = Vec::from_iter((0..groups.len()).filter(meets).map(measured));
            expected.sort_by(|a, b| a.partial_cmp(b).unwrap());
            expected.truncate(k);
            prop_assert_eq!(Vec::from_iter(list.map(|at| (found.distances[at], found.rows[at]))), expected);
        }
    }
}
