//! Numbers each group's clusters in the order of their names.
//!
//! There can be as many clusters as rows, so the names are sorted on the partitions, in *buckets* of
//! consecutive names. The coordinator sees only a sample, and each bucket's first and last group.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::LargeBinaryArray;
use datafusion::error::Result;
use pknn_kernels::random::hash_bytes;
use serde::{Deserialize, Serialize};

use super::names::{Name, group_of, merge, part_names};
use crate::runtime::{Buckets, Coordinator, Keyed, Mailbox, Partition, Step, Workspace, mailbox};
use crate::search::locations::{cell_and_position, key};
use crate::search::{CellId, Directory};

const SAMPLES_PER_BUCKET: usize = 32;
/// What sorting a name takes beside its bytes.
const BYTES_PER_NAME: usize = 48;

/// A part's key is made of its cell and its position among that cell's names.
type Named = Keyed<LargeBinaryArray>;
type Numbered = Keyed<Vec<i64>>;

/// Each bucket is a part of these two.
const UNSORTED: Mailbox<Named> = mailbox!("unsorted");
const RANKED: Mailbox<Numbered> = mailbox!("ranked");

fn cluster_numbers(cell: CellId) -> Mailbox<Numbered> {
    mailbox!("cluster numbers").cell(cell.0)
}

/// After [`number_clusters`], the number of each of a cell's names.
pub(super) fn take_numbers(partition: &Partition, home: CellId) -> Result<Vec<i64>> {
    let mut numbers = Vec::new();
    for numbered in partition.drain_chunks(cluster_numbers(home), usize::MAX) {
        let Keyed { keys, values } = numbered?;
        numbers.resize(keys.len(), 0);
        keys.iter()
            .zip(values)
            .for_each(|(&key, number)| numbers[cell_and_position(key).1] = number);
    }
    Ok(numbers)
}

/// So many that a bucket comes to about a chunk.
pub(super) fn sample(names: &LargeBinaryArray, workspace: Workspace) -> impl Iterator<Item = Name> {
    let bytes_per_sample = (workspace.chunk_bytes() / SAMPLES_PER_BUCKET) as u64;
    let is_drawn = move |name: &&[u8]| {
        hash_bytes(name) % bytes_per_sample < (name.len() + BYTES_PER_NAME) as u64
    };
    names.iter().flatten().filter(is_drawn).map(Name::from)
}

/// Numbers the [`part_names`] of every cell, of which some have been `sampled`. Linked parts get one number.
pub(super) async fn number_clusters(
    coordinator: &Coordinator,
    directory: Arc<Directory>,
    links: Vec<[Name; 2]>,
    mut sampled: Vec<Name>,
) -> Result<()> {
    let (renames, splitters) = coordinator
        .compute(move || {
            sampled.sort_unstable();
            (
                merge(&links),
                sampled.into_iter().step_by(SAMPLES_PER_BUCKET).skip(1).collect::<Vec<_>>(),
            )
        })
        .await?;
    let buckets = coordinator.buckets(splitters.len() + 1);
    coordinator
        .run(SendNames { directory: directory.clone(), renames, splitters, buckets })
        .await?;
    let edges: BTreeMap<_, _> = coordinator.run(RankNames).await?.into_iter().flatten().collect();

    let (mut shifts, mut open) = (BTreeMap::new(), (None, 0));
    for (bucket, edges) in edges {
        let earlier = if open.0.as_ref() == Some(&edges.first_group) { open.1 } else { 0 };
        shifts.insert(bucket, (edges.parts_in_first, earlier));
        let before_last = if edges.last_group == edges.first_group { earlier } else { 0 };
        open = (Some(edges.last_group), before_last + edges.clusters_in_last);
    }
    coordinator.run(SendNumbers { directory, shifts }).await.map(drop)
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SendNames {
    directory: Arc<Directory>,
    renames: HashMap<Name, Name>,
    /// The least name of each bucket after the first.
    splitters: Vec<Name>,
    buckets: Buckets,
}

impl Step for SendNames {
    const NAME: &str = "SendNamesExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        self.directory.for_each_cell(partition, |partition, home| {
            let names = partition.take_all(part_names(home))?;
            let names = names
                .iter()
                .flatten()
                .map(|name| self.renames.get(name).map_or(name, Vec::as_slice));
            let names = Vec::from_iter(names);
            let buckets = names
                .iter()
                .map(|&name| self.splitters.partition_point(|it| it[..] <= *name) as u32);
            partition.scatter(buckets, self.buckets.parts_of(UNSORTED), |parts| {
                let values = LargeBinaryArray::from_iter_values(
                    parts.iter().map(|&part| names[part as usize]),
                );
                Ok(Named { keys: parts.into_iter().map(|part| key(home, part)).collect(), values })
            })?;
            Ok(())
        })
    }
}

/// Of a bucket.
#[derive(Serialize, Deserialize)]
pub(super) struct Edges {
    first_group: Vec<u8>,
    parts_in_first: usize,
    last_group: Vec<u8>,
    clusters_in_last: i64,
}

/// Numbers the clusters as if each bucket were the only one.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct RankNames;

impl Step for RankNames {
    const NAME: &str = "RankNamesExec";
    type Report = Vec<(u32, Edges)>;

    fn run(&self, partition: &Partition) -> Result<Self::Report> {
        partition
            .parts(UNSORTED)
            .into_iter()
            .map(|bucket| {
                let named = partition.take_all(UNSORTED.part(bucket))?;
                let (numbered, edges) = partition.compute(|| Ok(rank(&named)))?;
                partition.keep(RANKED.part(bucket), &numbered)?;
                Ok((bucket, edges))
            })
            .collect()
    }
}

fn rank(named: &Named) -> (Numbered, Edges) {
    let mut parts: Vec<_> = named.values.iter().flatten().zip(named.keys.iter().copied()).collect();
    parts.sort_unstable();
    let mut numbers = Vec::with_capacity(parts.len());
    for group in parts.chunk_by(|a, b| group_of(a.0) == group_of(b.0)) {
        for (number, cluster) in (0..).zip(group.chunk_by(|a, b| a.0 == b.0)) {
            numbers.resize(numbers.len() + cluster.len(), number);
        }
    }
    let (first_group, last) = (group_of(parts[0].0), parts.len() - 1);
    let edges = Edges {
        first_group: first_group.into(),
        parts_in_first: parts.partition_point(|part| group_of(part.0) == first_group),
        last_group: group_of(parts[last].0).into(),
        clusters_in_last: numbers[last] + 1,
    };
    (Numbered { keys: parts.into_iter().map(|(_, key)| key).collect(), values: numbers }, edges)
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SendNumbers {
    directory: Arc<Directory>,
    /// For each bucket, how many of its first parts follow how many clusters of their group.
    shifts: BTreeMap<u32, (usize, i64)>,
}

impl Step for SendNumbers {
    const NAME: &str = "SendNumbersExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        for (&bucket, &(parts, earlier)) in &self.shifts {
            for numbered in partition.drain(RANKED.part(bucket)) {
                let Numbered { keys, values: mut numbers } = numbered?;
                numbers[..parts].iter_mut().for_each(|number| *number += earlier);
                let to = |cell| {
                    (self.directory.cell(CellId(cell)).partition, cluster_numbers(CellId(cell)))
                };
                partition.scatter(
                    keys.iter().map(|&key| cell_and_position(key).0.0),
                    to,
                    |parts| {
                        let parts =
                            parts.iter().map(|&part| (keys[part as usize], numbers[part as usize]));
                        let (keys, values): (Vec<_>, _) = parts.unzip();
                        Ok(Numbered { keys: keys.into(), values })
                    },
                )?;
            }
        }
        Ok(())
    }
}
