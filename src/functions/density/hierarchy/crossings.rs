//! The listed edges that lead to other cells.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::buffer::ScalarBuffer;
use datafusion::common::{Result, internal_datafusion_err};
use serde::{Deserialize, Serialize};

use super::grow::{Cores, Fragments, cores, fragments_of};
use super::links::{End, Labels, Lightest, Link};
use crate::runtime::{Mailbox, Partition, Step, block, mailbox};
use crate::search::{CellId, Directory, Search};

/// Their weights still lack the far ends' core distances.
pub(super) struct Listed {
    pub owners: ScalarBuffer<u32>,
    pub keys: ScalarBuffer<u64>,
    pub weights: ScalarBuffer<f64>,
}

block!(Listed { owners, keys, weights });

/// Some locations, each with a distance.
pub(super) struct Ends {
    distances: ScalarBuffer<f64>,
    keys: ScalarBuffer<u64>,
    ranks: ScalarBuffer<u64>,
    fragments: ScalarBuffer<u32>,
}

block!(Ends { distances, keys, ranks, fragments });

impl Ends {
    pub fn new(all: impl Iterator<Item = (f64, End)>) -> Self {
        let all = all.map(|(distance, end)| (distance, end.key, end.rank, end.fragment));
        let (distances, keys, ranks, fragments): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = all.collect();
        Self {
            distances: distances.into(),
            keys: keys.into(),
            ranks: ranks.into(),
            fragments: fragments.into(),
        }
    }

    pub fn of_cores(home: CellId, cores: &Cores, fragments: &Fragments, rows: &[u32]) -> Self {
        Self::new(
            rows.iter()
                .map(|&row| (cores.distances[row as usize], fragments.end(home, cores, row))),
        )
    }

    pub fn distances(&self) -> &[f64] {
        &self.distances
    }

    pub fn end(&self, at: usize) -> End {
        End { key: self.keys[at], rank: self.ranks[at], fragment: self.fragments[at] }
    }

    fn links(&self) -> impl Iterator<Item = Link> {
        (0..self.keys.len())
            .step_by(2)
            .map(|at| Link { weight: self.distances[at], ends: [self.end(at), self.end(at + 1)] })
    }

    fn of_links(links: &[Link]) -> Self {
        Self::new(links.iter().flat_map(|link| link.ends.map(|end| (link.weight, end))))
    }
}

pub(super) fn listed(cell: CellId) -> Mailbox<Listed> {
    mailbox!("listed").cell(cell.0)
}

/// With their core distances.
fn support_ends(cell: CellId) -> Mailbox<Ends> {
    mailbox!("support ends").cell(cell.0)
}

/// The links that are left for a round.
fn crossings(cell: CellId, round: u32) -> Mailbox<Ends> {
    mailbox!("crossings").cell(cell.0).part(round)
}

pub(super) fn send_ends(
    partition: &Partition,
    search: &Search,
    home: CellId,
    cores: &Cores,
    fragments: &Fragments,
) -> Result<()> {
    search.follow_support(partition, home, support_ends, |rows| {
        Ok(Some(Ends::of_cores(home, cores, fragments, rows)))
    })
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct WeighCrossings(pub Search);

impl Step for WeighCrossings {
    const NAME: &str = "WeighCrossingsExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        let search = &self.0;
        search.directory.for_each_cell(partition, |partition, home| {
            for lists in partition.drain_chunks(listed(home), search.workspace.chunk_bytes() / 2) {
                let (lists, cores) = (lists?, partition.read_all(cores(home))?);
                let fragments = partition.read_all(fragments_of(home))?;
                let mut far: HashMap<_, _> = lists.keys.iter().map(|&key| (key, None)).collect();
                for ends in search.followed(partition, home, support_ends) {
                    let ends = ends?;
                    for (at, &key) in ends.keys.iter().enumerate() {
                        far.entry(key)
                            .and_modify(|slot| *slot = Some((ends.distances[at], ends.end(at))));
                    }
                }
                let link = |at: usize| {
                    let (core, end) = far[&lists.keys[at]]?;
                    Some(Link {
                        weight: lists.weights[at].max(core),
                        ends: [fragments.end(home, &cores, lists.owners[at]), end],
                    })
                };
                let links = (0..lists.keys.len()).map(link).collect::<Option<Vec<_>>>();
                let links = links.ok_or_else(|| {
                    internal_datafusion_err!("a neighbour's core distance did not arrive")
                })?;
                partition.keep(crossings(home, 0), &Ends::of_links(&links))?;
            }
            search.discard_followed(partition, support_ends(home));
            Ok(())
        })
    }
}

/// Reports each component's lightest, and drops those inside one.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ReadCrossings {
    pub directory: Arc<Directory>,
    pub labels: Arc<Labels>,
    pub round: u32,
}

impl Step for ReadCrossings {
    const NAME: &str = "ReadCrossingsExec";
    type Report = Vec<Link>;

    fn run(&self, partition: &Partition) -> Result<Vec<Link>> {
        let mut lightest = Lightest::default();
        self.directory.for_each_cell(partition, |partition, home| {
            for links in partition.drain(crossings(home, self.round)) {
                let mut left = Vec::new();
                for link in links?.links() {
                    let [a, b] = link.ends.map(|end| self.labels.component(end));
                    if a != b {
                        [a, b].into_iter().for_each(|component| lightest.offer(component, link));
                        left.push(link);
                    }
                }
                if !left.is_empty() {
                    partition.keep(crossings(home, self.round + 1), &Ends::of_links(&left))?;
                }
            }
            Ok(())
        })?;
        Ok(lightest.into_links())
    }
}
