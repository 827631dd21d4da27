//! Which *shard* holds a bucket. No rule changes a result.

use serde::{Deserialize, Serialize};

use super::hasher::{Bucket, Hasher, LAYER_UNIT};
use crate::points::Stored;
use crate::random::hash;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Router {
    shards: u32,
    rule: Rule,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Rule {
    Scattered,
    Width(f64),
    /// For each table, the first layer of every shard but the first.
    Cuts(Vec<Vec<i64>>),
}

impl Router {
    /// Any bucket may be anywhere.
    pub fn scattering(shards: u32) -> Self {
        Self { shards, rule: Rule::Scattered }
    }

    /// The paper's outer hash: layers of one width, dealt to the shards in turn.
    pub fn by_width(shards: u32, width: f64) -> Self {
        Self { shards, rule: Rule::Width(width * LAYER_UNIT) }
    }

    /// A layer for each shard, with equal shares of `sample`.
    pub fn by_quantiles(shards: u32, hasher: &Hasher, sample: Stored) -> Self {
        let mut tables: Vec<Vec<i64>> = Vec::new();
        hasher.homes(
            sample,
            |_| 0,
            |_, buckets| {
                tables.resize(buckets.len(), Vec::new());
                tables
                    .iter_mut()
                    .zip(buckets)
                    .for_each(|(layers, bucket)| layers.push(bucket.layer));
            },
        );
        let cuts = |mut layers: Vec<i64>| {
            layers.sort_unstable();
            (1..shards as usize)
                .map(|shard| layers[shard * layers.len() / shards as usize])
                .collect()
        };
        Self { shards, rule: Rule::Cuts(tables.into_iter().map(cuts).collect()) }
    }

    pub fn shards(&self) -> usize {
        self.shards as usize
    }

    pub fn is_layered(&self) -> bool {
        !matches!(self.rule, Rule::Scattered)
    }

    /// Adds the keys of those `buckets` that `shard` holds.
    pub fn keys_in(&self, shard: usize, buckets: &[Bucket], keys: &mut Vec<u64>) {
        let mut end = keys.len();
        keys.resize(end + buckets.len(), 0);
        // Without a branch, which would be a toss-up.
        for bucket in buckets {
            keys[end] = bucket.key;
            end += usize::from(self.shard(bucket) == shard);
        }
        keys.truncate(end);
    }

    #[inline]
    pub fn shard(&self, bucket: &Bucket) -> usize {
        let layer = match &self.rule {
            // The key's high bits place it within the shard.
            Rule::Scattered => bucket.key as u32 >> 1,
            Rule::Width(width) => {
                let shift = hash(0, bucket.table.into()) as f64 / u64::MAX as f64;
                let layer = (bucket.layer as f64 / width + shift).floor() as i64;
                layer.rem_euclid(self.shards.into()) as u32 + bucket.table
            }
            Rule::Cuts(cuts) => {
                cuts[bucket.table as usize].partition_point(|&cut| cut <= bucket.layer) as u32
            }
        };
        ((layer + bucket.group) % self.shards) as usize
    }
}
