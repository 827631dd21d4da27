//! Numbers each group's clusters in the order of their names.
//!
//! There can be as many clusters as rows, so the names are sorted on the lanes, in *buckets* of
//! consecutive names. The head sees only a sample, and each bucket's first and last group.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::LargeBinaryArray;
use arrow::buffer::ScalarBuffer;
use datafusion::error::Result;
use pknn_kernels::random::hash_bytes;
use serde::{Deserialize, Serialize};

use super::links::LinkReport;
use super::names::{Name, group_of, merge, part_names};
use crate::cells::{CellId, Directory};
use crate::density::locations::{cell_and_position, key};
use crate::lanes::{Head, Lane, LaneId, Mailbox, Step, Topic, Workspace, block};

const SAMPLES_PER_BUCKET: usize = 32;
/// What sorting a name takes beside its bytes.
const BYTES_PER_NAME: usize = 48;

/// Parts, each with a key made of its cell and its position among that cell's names.
struct Named {
    keys: ScalarBuffer<u64>,
    names: LargeBinaryArray,
}

pub(super) struct Numbered {
    pub keys: ScalarBuffer<u64>,
    pub numbers: Vec<i64>,
}

block!(Named { keys, names });
block!(Numbered { keys, numbers });

fn unsorted(bucket: usize) -> Mailbox<Named> {
    Mailbox::new(Topic::UnsortedNames).cell(bucket as u32)
}

fn ranked(bucket: usize) -> Mailbox<Numbered> {
    Mailbox::new(Topic::RankedNames).cell(bucket as u32)
}

pub(super) fn cluster_numbers(cell: CellId) -> Mailbox<Numbered> {
    Mailbox::new(Topic::ClusterNumbers).cell(cell.0)
}

/// So many that a bucket comes to about a chunk.
pub(super) fn sample(names: &LargeBinaryArray, workspace: Workspace) -> impl Iterator<Item = Name> {
    let bytes_per_sample = (workspace.chunk_bytes() / SAMPLES_PER_BUCKET) as u64;
    let is_drawn = move |name: &&[u8]| {
        hash_bytes(name) % bytes_per_sample < (name.len() + BYTES_PER_NAME) as u64
    };
    names.iter().flatten().filter(is_drawn).map(Name::from)
}

/// Leaves every cell its [`cluster_numbers`].
pub(super) async fn number_clusters(
    head: &Head,
    directory: Arc<Directory>,
    reports: Vec<LinkReport>,
) -> Result<()> {
    let (renames, splitters) = head
        .compute(move || {
            let (mut links, mut sampled) = (Vec::new(), Vec::new());
            for report in reports {
                links.extend(report.links);
                sampled.extend(report.sampled_names);
            }
            sampled.sort_unstable();
            (
                merge(&links),
                sampled.into_iter().step_by(SAMPLES_PER_BUCKET).skip(1).collect::<Vec<_>>(),
            )
        })
        .await?;
    let (buckets, lanes) = (splitters.len() + 1, head.lanes());
    head.run(SendNames { directory: directory.clone(), renames, splitters, lanes }).await?;
    let edges: BTreeMap<_, _> =
        head.run(RankNames { buckets, lanes }).await?.into_iter().flatten().collect();

    let (mut shifts, mut open) = (BTreeMap::new(), (None, 0));
    for (bucket, edges) in edges {
        let earlier = if open.0.as_ref() == Some(&edges.first_group) { open.1 } else { 0 };
        shifts.insert(bucket, (edges.parts_in_first, earlier));
        let before_last = if edges.last_group == edges.first_group { earlier } else { 0 };
        open = (Some(edges.last_group), before_last + edges.clusters_in_last);
    }
    head.run(SendNumbers { directory, shifts }).await.map(drop)
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SendNames {
    directory: Arc<Directory>,
    renames: HashMap<Name, Name>,
    /// The least name of each bucket after the first.
    splitters: Vec<Name>,
    lanes: usize,
}

impl Step for SendNames {
    const NAME: &str = "SendNamesExec";
    type Report = ();

    fn run(&self, lane: &Lane) -> Result<()> {
        for home in self.directory.cells_of(lane.id) {
            let names = lane.take_all(part_names(home))?;
            let mut buckets: BTreeMap<_, (Vec<_>, Vec<_>)> = BTreeMap::new();
            for (part, name) in (0..).zip(names.iter().flatten()) {
                let name = self.renames.get(name).map_or(name, Vec::as_slice);
                let bucket = self.splitters.partition_point(|splitter| splitter.as_slice() <= name);
                buckets.entry(bucket).or_default().extend([(key(home, part), name)]);
            }
            for (bucket, (keys, names)) in buckets {
                lane.send(
                    LaneId(bucket % self.lanes),
                    unsorted(bucket),
                    &Named { keys: keys.into(), names: names.into() },
                )?;
            }
        }
        Ok(())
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
pub(super) struct RankNames {
    buckets: usize,
    lanes: usize,
}

impl Step for RankNames {
    const NAME: &str = "RankNamesExec";
    type Report = Vec<(usize, Edges)>;

    fn run(&self, lane: &Lane) -> Result<Self::Report> {
        let own = (lane.id.0..self.buckets)
            .step_by(self.lanes)
            .filter(|&bucket| lane.holds(unsorted(bucket)));
        own.map(|bucket| {
            let named = lane.take_all(unsorted(bucket))?;
            let (numbered, edges) = lane.compute(|| Ok(rank(&named)))?;
            lane.keep(ranked(bucket), &numbered)?;
            Ok((bucket, edges))
        })
        .collect()
    }
}

fn rank(named: &Named) -> (Numbered, Edges) {
    let mut parts: Vec<_> = named.names.iter().flatten().zip(named.keys.iter().copied()).collect();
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
    (Numbered { keys: parts.into_iter().map(|(_, key)| key).collect(), numbers }, edges)
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SendNumbers {
    directory: Arc<Directory>,
    /// For each bucket, how many of its first parts follow how many clusters of their group.
    shifts: BTreeMap<usize, (usize, i64)>,
}

impl Step for SendNumbers {
    const NAME: &str = "SendNumbersExec";
    type Report = ();

    fn run(&self, lane: &Lane) -> Result<()> {
        for (&bucket, &(parts, earlier)) in &self.shifts {
            for numbered in lane.drain(ranked(bucket)) {
                let Numbered { keys, mut numbers } = numbered?;
                numbers[..parts].iter_mut().for_each(|number| *number += earlier);
                let mut cells: BTreeMap<_, (Vec<_>, Vec<_>)> = BTreeMap::new();
                for (&key, number) in keys.iter().zip(numbers) {
                    cells.entry(cell_and_position(key).0).or_default().extend([(key, number)]);
                }
                for (cell, (keys, numbers)) in cells {
                    lane.send(
                        self.directory.cell(cell).lane,
                        cluster_numbers(cell),
                        &Numbered { keys: keys.into(), numbers },
                    )?;
                }
            }
        }
        Ok(())
    }
}
