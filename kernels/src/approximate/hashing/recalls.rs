//! Tries a scheme on the sampled pairs.

use std::collections::HashSet;

use rayon::prelude::*;

use super::hasher::Hasher;
use super::scheme::Scheme;
use crate::approximate::trials::{Recalls, Trial, Trials};
use crate::points::{Points, Stored};
use crate::simd::InstructionSet;

impl Trial {
    /// How many neighbours are found, and how many there are.
    fn outcome(&self, hasher: &Hasher, dims: usize) -> [f64; 2] {
        let rows = Stored::Wide(Points::new(self.values(), dims));
        let (mut probed, mut found) = (HashSet::new(), 0);
        hasher.probes(
            rows.slice(0..1),
            |_| 0,
            |_, buckets| probed.extend(buckets.iter().map(|bucket| bucket.key)),
        );
        hasher.homes(
            rows.slice(1..rows.len()),
            |_| 0,
            |_, buckets| {
                found += usize::from(buckets.iter().any(|bucket| probed.contains(&bucket.key)));
            },
        );
        [found, rows.len() - 1].map(|pairs| pairs as f64)
    }
}

impl Trials {
    pub(super) fn recalls_of(&self, scheme: &Scheme) -> Recalls {
        let (hasher, dims) = (Hasher::new(scheme, InstructionSet::best()), scheme.center.len());
        let [real, made_up] = [&self.real, &self.made_up].map(|trials| {
            trials.par_iter().map(|trial| trial.outcome(&hasher, dims)).collect::<Vec<_>>()
        });
        Recalls::of(&real, &made_up)
    }
}
