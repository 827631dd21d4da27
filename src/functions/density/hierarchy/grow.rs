//! Finds a cell's core distances and its own spanning forest, and cuts that into fragments.

use std::ops::Range;

use arrow::buffer::ScalarBuffer;
use datafusion::error::Result;
use pknn_kernels::density::Neighborhood;
use pknn_kernels::hierarchy::{Components, Edge, Forest, fragments};
use serde::{Deserialize, Serialize};

use super::crossings::{Listed, listed, send_ends};
use super::links::{End, Link};
use super::ranks::take_ranks;
use super::tree::Tree;
use crate::runtime::{Mailbox, Partition, Step, block, mailbox};
use crate::search::locations::{cell_and_position, key, keys, weights};
use crate::search::{CellId, Found, IndexedRows, Search, Sourcing, queries_of};

/// For each of a cell's locations.
pub(super) struct Cores {
    pub distances: ScalarBuffer<f64>,
    pub weights: ScalarBuffer<u32>,
    /// Empty unless ties are settled.
    pub ranks: ScalarBuffer<u64>,
}

block!(Cores { distances, weights, ranks });

/// The edges inside a cell's fragments, lightest first.
pub(super) struct Edges {
    weights: ScalarBuffer<f64>,
    ends: ScalarBuffer<u32>,
    /// The locations that have a row at distance 0, and how far off their nearest other place is.
    pub piles: ScalarBuffer<u32>,
    pub gaps: ScalarBuffer<f64>,
}

block!(Edges { weights, ends, piles, gaps });

impl Edges {
    pub fn iter(&self) -> impl Iterator<Item = Edge> {
        self.weights
            .iter()
            .zip(self.ends.as_chunks().0)
            .map(|(&weight, &ends)| Edge { weight, ends })
    }
}

/// For each location of a cell that is not alone in its region.
pub(super) struct Fragments {
    pub of: ScalarBuffer<u32>,
    /// No edge that is still to be searched for is lighter.
    pub floors: ScalarBuffer<f64>,
}

block!(Fragments { of, floors });

impl Fragments {
    pub fn end(&self, home: CellId, cores: &Cores, position: u32) -> End {
        let rank = cores.ranks.get(position as usize).copied().unwrap_or(0);
        End { key: key(home, position), rank, fragment: self.of[position as usize] }
    }
}

pub(super) fn cores(cell: CellId) -> Mailbox<Cores> {
    mailbox!("cores").cell(cell.0)
}

pub(super) fn edges(cell: CellId) -> Mailbox<Edges> {
    mailbox!("edges").cell(cell.0)
}

pub(super) fn fragments_of(cell: CellId) -> Mailbox<Fragments> {
    mailbox!("fragments").cell(cell.0)
}

pub(super) fn row_ranks(cell: CellId) -> Mailbox<ScalarBuffer<u64>> {
    mailbox!("row ranks").cell(cell.0)
}

/// What the coordinator learns of a cell.
#[derive(Serialize, Deserialize)]
pub(super) struct Grown {
    pub cell: CellId,
    /// The hash of each one's group, and its size.
    pub fragments: Vec<(u64, u64)>,
    /// The cell's own edges between them.
    pub doubtful: Vec<Link>,
}

/// What the lists say of a cell's locations.
struct Survey {
    cores: Vec<f64>,
    /// No edge that is not listed is lighter.
    floors: Vec<f64>,
    /// Nor is a listed one to another cell.
    exits: Vec<f64>,
    known: Vec<Edge>,
    piles: Vec<(u32, f64)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct GrowForests {
    pub search: Search,
    pub tree: Tree,
}

impl Step for GrowForests {
    const NAME: &str = "GrowForestsExec";
    type Report = Vec<Grown>;

    fn run(&self, partition: &Partition) -> Result<Vec<Grown>> {
        let mut grown = Vec::new();
        self.search.directory.for_each_cell(partition, |partition, home| {
            grown.extend(self.grow(partition, home)?);
            Ok(())
        })?;
        Ok(grown)
    }
}

impl GrowForests {
    fn is_approximate(&self) -> bool {
        matches!(self.search.sourcing, Sourcing::Overlap(_))
    }

    fn grow(&self, partition: &Partition, home: CellId) -> Result<Option<Grown>> {
        let (search, cell) = (&self.search, self.search.read_cell(partition, home)?);
        let (coordinates, mut ranks) = (&cell.rows().coordinates, Vec::new());
        if self.tree.settles_ties {
            let [of_rows, least] = take_ranks(partition, search, home, coordinates.len())?;
            partition.keep(row_ranks(home), &of_rows.into())?;
            ranks = least;
        }
        let Survey { cores: distances, mut floors, mut exits, known, piles } =
            self.survey(partition, home, &cell)?;
        let own = Cores {
            distances: distances.into(),
            weights: weights(&cell.rows().payload).clone(),
            ranks: ranks.into(),
        };
        let is_alone = search.directory.companions(home).next().is_none();

        let components =
            Components::new((0..coordinates.len()).map(|row| (coordinates.group_hash(row), 1)));
        let mut forest = Forest::new(&own.distances, &own.ranks, components, known);
        if self.is_approximate() {
            forest.grow_by_known();
        }
        // An approximate tree takes every cell's lists before any search.
        if !self.is_approximate() || is_alone {
            forest.grow(floors.clone(), |seekers, ceilings| {
                cell.lightest_edges(
                    partition,
                    (seekers.vertices, search.directory.kernel),
                    (coordinates, seekers),
                    ceilings,
                )
            })?;
        }
        let (mut tree, mut grown) = (forest.into_edges(), None);
        if !is_alone {
            if matches!(search.sourcing, Sourcing::Bounds) {
                let clearances =
                    search.directory.clearances(home, coordinates.stored(search.directory.metric));
                floors
                    .iter_mut()
                    .zip(clearances)
                    .for_each(|(floor, clearance)| *floor = floor.max(clearance));
            }
            exits.iter_mut().zip(&floors).for_each(|(exit, &floor)| *exit = exit.min(floor));
            let (of, doubtful) = fragments(&mut tree, exits);
            let (found, mut sizes) =
                (Fragments { of: of.into(), floors: floors.into() }, Vec::new());
            for (row, &fragment) in found.of.iter().enumerate() {
                if fragment as usize == sizes.len() {
                    sizes.push((coordinates.group_hash(row), 0));
                }
                sizes[fragment as usize].1 += 1;
            }
            let link = |edge: Edge| Link {
                weight: edge.weight,
                ends: edge.ends.map(|end| found.end(home, &own, end)),
            };
            grown = Some(Grown {
                cell: home,
                fragments: sizes,
                doubtful: doubtful.into_iter().map(link).collect(),
            });
            send_ends(partition, search, home, &own, &found)?;
            partition.keep(fragments_of(home), &found)?;
        }
        let ends = Vec::from_iter(tree.iter().map(|edge| edge.ends)).into_flattened().into();
        let (weights, (piles, gaps)) = (
            tree.iter().map(|edge| edge.weight).collect(),
            piles.into_iter().collect::<(Vec<_>, Vec<_>)>(),
        );
        partition
            .keep(edges(home), &Edges { weights, ends, piles: piles.into(), gaps: gaps.into() })?;
        partition.keep(cores(home), &own).map(|()| grown)
    }

    fn survey(&self, partition: &Partition, home: CellId, cell: &IndexedRows) -> Result<Survey> {
        let (search, rows, copies) =
            (&self.search, cell.rows().len(), weights(&cell.rows().payload));
        let (k, room) =
            (search.limits.k.unwrap_or(1), search.workspace.0 / 2 / size_of::<Edge>() / rows);
        // Only an approximate tree depends on how many edges are listed.
        let width =
            self.tree.most_listed.min(if self.is_approximate() { usize::MAX } else { room.max(1) });
        let mut survey = Survey {
            cores: vec![0.0; rows],
            floors: vec![0.0; rows],
            exits: vec![f64::INFINITY; rows],
            known: Vec::with_capacity(rows * width.min(k)),
            piles: Vec::new(),
        };
        let mut note = |wave: Vec<(Vec<Range<usize>>, Found)>| {
            let mut foreign = (Vec::new(), Vec::new(), Vec::new());
            for (slice, found) in &wave {
                let (keys, weights) = (keys(&found.pairs.payload), weights(&found.pairs.payload));
                for (row, list) in queries_of(slice).zip(found.lists()) {
                    let (distances, others) =
                        (&found.pairs.distances[list.clone()], self.tree.min_samples - 1);
                    let near = Neighborhood::new(
                        distances,
                        &weights[list.clone()],
                        copies[row] - 1,
                        others,
                        false,
                    );
                    let core = near.map_or(0.0, |near| near.k_distance);
                    let rest = match distances.get(width).or(distances.last()) {
                        _ if self.is_approximate() => core,
                        Some(&distance) if distances.len() >= k.min(width + 1) => {
                            distance.max(core)
                        }
                        _ => f64::INFINITY,
                    };
                    (survey.cores[row], survey.floors[row]) = (core, rest);
                    if copies[row] > 1 || distances.first() == Some(&0.0) {
                        let gap = distances.iter().copied().find(|&it| it > 0.0);
                        survey.piles.push((row as u32, gap.unwrap_or(f64::INFINITY)));
                    }
                    for (&distance, &key) in distances.iter().zip(&keys[list]).take(width) {
                        let (cell, other) = cell_and_position(key);
                        if cell == home {
                            survey
                                .known
                                .push(Edge { weight: distance, ends: [row as u32, other as u32] });
                        } else {
                            survey.exits[row] = survey.exits[row].min(distance.max(core));
                            foreign.extend([(row as u32, key, distance.max(core))]);
                        }
                    }
                }
            }
            if foreign.0.is_empty() {
                return Ok(());
            }
            partition.keep(
                listed(home),
                &Listed {
                    owners: foreign.0.into(),
                    keys: foreign.1.into(),
                    weights: foreign.2.into(),
                },
            )
        };
        search.for_each_run(partition, home, cell, |sources, queries, runs| {
            sources.search_runs(
                queries,
                runs,
                |slice, found| Ok((slice.to_vec(), found)),
                None,
                &mut note,
            )
        })?;
        Ok(survey)
    }
}
