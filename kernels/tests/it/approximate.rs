//! Hashes against their collision law, and on every instruction set.

use std::collections::BTreeSet;

use pknn_kernels::approximate::hashing::{Hasher, Method, Scheme};
use pknn_kernels::{InstructionSet, Points, Stored};
use proptest::prelude::*;
use proptest::sample::select;

use crate::families::Family;
use crate::seeded;

fn scheme(method: Method, [tables, hashes, probes]: [usize; 3], dims: usize, seed: u64) -> Scheme {
    Scheme { method, tables, hashes, probes, width: 1.0, reach: 0.3, center: vec![0.0; dims], seed }
}

/// For each row, the keys that it probes.
fn probes(scheme: &Scheme, set: InstructionSet, values: &[f64]) -> Vec<Vec<u64>> {
    let (rows, mut all) = (Stored::Wide(Points::new(values, scheme.center.len())), Vec::new());
    Hasher::new(scheme, set).probes(
        rows,
        |_| 0,
        |_, buckets| all.push(buckets.iter().map(|bucket| bucket.key).collect()),
    );
    all
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn probes_are_distinct_and_the_same_on_every_processor(
        family in select(&Family::ALL[..]), method in select(&[Method::Multiprobe, Method::Entropy][..]),
        shape in [1..4usize, 1..33usize, 1..100usize], dims in 1..40usize, seed: u64,
    ) {
        let (scheme, values) = (scheme(method, shape, dims, seed), family.generate(21, dims, seed));
        let expected = probes(&scheme, InstructionSet::best(), &values);
        for set in InstructionSet::all() {
            prop_assert_eq!(&probes(&scheme, set, &values), &expected);
        }
        let [tables, hashes, wanted] = shape;
        for keys in expected {
            prop_assert_eq!(BTreeSet::from_iter(&keys).len(), keys.len());
            if method == Method::Multiprobe {
                prop_assert_eq!(keys.len(), tables * wanted.min(3usize.pow(hashes.min(9) as u32)));
            }
        }
    }
}

/// Datar, Immorlica, Indyk and Mirrokni give the chance that one hash agrees. With every probe of
/// one hash, it is that of a slab at most one away.
#[test]
fn rows_collide_as_often_as_theory_says() {
    for (count, distance, chance) in [(1, 0.25, 0.8005), (1, 1.0, 0.3687), (3, 1.0, 0.8504)] {
        let collisions: usize = (0..40)
            .map(|seed| {
                let rows = [3.0, 1.0, 3.0 + 0.6 * distance, 1.0 - 0.8 * distance];
                let keys = probes(
                    &scheme(Method::Multiprobe, [250, 1, count], 2, seed),
                    InstructionSet::best(),
                    &rows,
                );
                keys[1].iter().step_by(count).filter(|home| keys[0].contains(home)).count()
            })
            .sum();
        assert!((collisions as f64 / 1e4 - chance).abs() < 0.015, "{collisions} for {chance}");
    }
}
