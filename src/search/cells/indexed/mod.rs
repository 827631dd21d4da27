//! Arranged rows, ready to search.

mod allowed;
mod lightest;
mod pieces;
mod shapes;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::DynComparator;
use datafusion::error::{Result, SharedResult};
use pknn_kernels::density::{Linking, Members, UnionFind};
use pknn_kernels::index::kd_tree::Boxes;
use pknn_kernels::index::{Inverted, NeighborIndex, SparseQueries};
use pknn_kernels::points::SparseRows;
use pknn_kernels::shapes::ShapeIndex;
use pknn_kernels::{
    Base, Index, InstructionSet, Metric, Neighbors, Points, Queries, TooManyPairs, Wanted,
};

use super::arranged::{Arranged, LARGE_GROUP_ROWS};
use crate::rows::{Coordinates, Rows};
use crate::runtime::{Counter, Partition, Workspace};
use crate::search::Limits;
use crate::search::condition::GroupKeys;

pub(crate) const DISTANCES_COMPUTED: Counter = Counter("distances_computed");

/// How many queries to widen, between checks for cancellation.
pub(crate) fn queries_at_once(dims: usize) -> usize {
    const VALUES: usize = 256 << 10;
    (VALUES / dims).next_power_of_two().clamp(32, 256)
}

pub(crate) struct IndexedRows {
    pub arranged: Arranged,
    metric: Metric,
    pub indexes: Arc<Indexes>,
    /// Those that [`join_own`](Self::join_own) has made, which take their places.
    joined: OnceLock<BTreeMap<usize, Index>>,
    /// Of the large groups, under the one condition that they are searched by.
    keys: BTreeMap<usize, OnceLock<SharedResult<Arc<GroupKeys>>>>,
    id_order: DynComparator,
}

/// Of the large groups, by their first rows.
#[derive(Default)]
pub(crate) struct Indexes {
    dense: BTreeMap<usize, Index>,
    /// Several steps open a cell and never search it.
    inverted: BTreeMap<usize, OnceLock<Inverted>>,
    /// If the rows are searched as shapes.
    shapes: Option<BTreeMap<usize, ShapeIndex>>,
}

/// Consecutive queries.
#[derive(Clone)]
pub(crate) struct Asked<'a> {
    pub coordinates: &'a Coordinates,
    pub rows: Range<usize>,
    /// For each of `rows`.
    pub radii: Option<&'a [f64]>,
    /// Whether `coordinates` are those of the index.
    pub is_own: bool,
}

impl<'a> Asked<'a> {
    pub fn radii_of(&self, run: &Range<usize>) -> Option<&'a [f64]> {
        self.radii.map(|radii| &radii[run.start - self.rows.start..][..run.len()])
    }
}

impl IndexedRows {
    /// Takes one pass over the rows.
    pub fn open(arranged: Arranged, metric: Metric) -> Result<Self> {
        let coordinates = &arranged.rows.coordinates;
        let large = arranged
            .groups()
            .filter(|group| group.len() >= LARGE_GROUP_ROWS.min(coordinates.len()));
        let index = |group: Range<usize>| {
            (
                group.start,
                Index::open(
                    coordinates.stored(metric).slice(group.clone()),
                    metric,
                    &arranged.block_ends(&group),
                ),
            )
        };
        let (dense, inverted) = match coordinates.sparse() {
            None => (large.map(index).collect(), BTreeMap::new()),
            Some(_) => {
                (BTreeMap::new(), large.map(|group| (group.start, OnceLock::new())).collect())
            }
        };
        Self::new(arranged, metric, Arc::new(Indexes { dense, inverted, shapes: None }))
    }

    /// `indexes` were opened on the same rows.
    pub fn new(arranged: Arranged, metric: Metric, indexes: Arc<Indexes>) -> Result<Self> {
        let payload = &arranged.rows.payload;
        Ok(Self {
            keys: indexes
                .dense
                .keys()
                .chain(indexes.inverted.keys())
                .chain(indexes.shapes.iter().flat_map(BTreeMap::keys))
                .map(|&start| (start, OnceLock::new()))
                .collect(),
            indexes,
            id_order: payload.id_order(payload)?,
            metric,
            arranged,
            joined: OnceLock::new(),
        })
    }

    /// Prepares for most of the rows to search the others, within `limits` or less.
    pub fn join_own(
        &self,
        partition: &Partition,
        limits: Limits,
        workspace: Workspace,
    ) -> Result<()> {
        // Arranging took two more copies of the rows than searching does.
        let bytes_per_row =
            (2 * workspace.cell_bytes()).max(self.rows().bytes()) / self.rows().len().max(1);
        let (wanted, is_cancelled) =
            ((limits.k.unwrap_or(usize::MAX), limits.max_distance), &|| {
                partition.check_cancelled().is_err()
            });
        let join = |&start: &usize| {
            let group = self.arranged.group_around(start);
            let joined = self.with_index(&group, |index, base| {
                index.joined(base, wanted, group.len() * bytes_per_row, is_cancelled)
            });
            Some((start, joined?))
        };
        let joined =
            partition.compute(|| Ok(self.indexes.dense.keys().filter_map(join).collect()))?;
        self.joined.get_or_init(|| joined);
        partition.check_cancelled()
    }

    /// The most that the indexes take, once all their parts are built.
    pub fn index_bytes(&self) -> usize {
        let rows = self.rows();
        match rows.coordinates.sparse() {
            Some(_) => rows.weight() as usize - rows.bytes(),
            None => self
                .indexes
                .dense
                .values()
                .map(Index::bytes)
                .chain(self.indexes.shapes.iter().flat_map(BTreeMap::values).map(ShapeIndex::bytes))
                .sum(),
        }
    }

    pub fn rows(&self) -> &Rows {
        &self.arranged.rows
    }

    /// If all the rows are one tree.
    pub fn boxes(&self) -> Option<&Boxes> {
        self.indexes.dense.get(&0).filter(|_| self.arranged.groups().nth(1).is_none())?.boxes()
    }

    /// Appends a list for each query, from the rows of its group.
    pub fn search(
        &self,
        asked: Asked,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Result<(), TooManyPairs> {
        for (run, group) in self.runs(asked.clone()) {
            let (known, Some(group)) = (out.rows.len(), group) else {
                out.push_empty(run.len());
                continue;
            };
            match self.sparse(asked.coordinates, &run, &group) {
                Some((rows, queries)) => {
                    let first_own_row = asked.is_own.then(|| run.start - group.start);
                    let queries = SparseQueries {
                        points: queries,
                        radii: asked.radii_of(&run),
                        first_own_row,
                    };
                    let ids = &|a, b| (self.id_order)(group.start + a, group.start + b);
                    self.with_inverted(&group, rows, |index| {
                        index.search((rows, ids), queries, wanted, out)
                    })
                }
                None if self.is_shaped() => self.search_shapes(&asked, run, &group, wanted, out),
                None => self.ask(&asked, run, &group, |index, base, queries| {
                    index.search(base, queries, wanted, out)
                }),
            }?;
            if group.start > 0 {
                out.rows[known..].iter_mut().for_each(|row| *row += group.start as u32);
            }
        }
        Ok(())
    }

    /// As [`Index::count`], within each query's group.
    pub fn count(&self, asked: Asked, weights: &[u32], eps: f64, lacking: &mut [u32]) -> u64 {
        let count = |(run, group): (Range<usize>, Option<Range<usize>>)| {
            let (lacking, group) =
                (&mut lacking[run.start - asked.rows.start..][..run.len()], group?);
            let weights = &weights[group.clone()];
            Some(match self.sparse(asked.coordinates, &run, &group) {
                Some((rows, queries)) => self.with_inverted(&group, rows, |index| {
                    index.count(rows, weights, queries, eps, lacking)
                }),
                None => self.ask(&asked, run, &group, |index, base, queries| {
                    index.count(base, weights, queries, eps, lacking)
                }),
            })
        };
        self.runs(asked.clone()).filter_map(count).sum()
    }

    /// As [`Linking::link`], within each group.
    pub fn link(
        &self,
        partition: &Partition,
        eps: f64,
        union_find: &UnionFind,
        elements: &[u32],
        others: Option<(&Coordinates, &[u32])>,
    ) -> Result<()> {
        let is_cancelled = &|| partition.check_cancelled().is_err();
        let linking = Linking { eps, union_find, is_cancelled, distances_computed: 0.into() };
        let coordinates = others.map_or(&self.rows().coordinates, |(coordinates, _)| coordinates);
        let asked = Asked {
            coordinates,
            rows: 0..coordinates.len(),
            radii: None,
            is_own: others.is_none(),
        };
        partition.compute(|| {
            for (run, group) in self.runs(asked).filter_map(|(run, group)| Some((run, group?))) {
                if let Some((rows, queries)) = self.sparse(coordinates, &run, &group) {
                    let (held, asking) =
                        (&elements[group.clone()], &others.map_or(elements, |it| it.1)[run]);
                    self.with_inverted(&group, rows, |index| {
                        index.link(&linking, rows, held, queries, asking)
                    });
                    continue;
                }
                let others = others.map(|(_, elements)| Members {
                    rows: coordinates.stored(self.metric).slice(run.clone()),
                    elements: &elements[run],
                });
                self.with_index(&group, |index, base| {
                    linking.link(index, base, &elements[group.clone()], others)
                });
            }
            partition.check_cancelled()
        })?;
        partition.count(DISTANCES_COMPUTED, linking.distances_computed.into_inner() as usize);
        Ok(())
    }

    /// Each run of queries of one group, with that group's rows here.
    pub fn runs(&self, asked: Asked) -> impl Iterator<Item = (Range<usize>, Option<Range<usize>>)> {
        let Asked { coordinates, mut rows, is_own, .. } = asked;
        std::iter::from_fn(move || {
            let start = rows.clone().next()?;
            let group = if is_own {
                Some(self.arranged.group_around(start))
            } else {
                self.arranged.group_with(coordinates.key(start))
            };
            rows.start = match &group {
                Some(group) if is_own => group.end.min(rows.end),
                _ => coordinates.run_end(rows.clone()),
            };
            Some((start..rows.start, group))
        })
    }

    /// If they are sparse, the rows of `group`, and a `run` of queries.
    fn sparse<'a>(
        &'a self,
        queries: &'a Coordinates,
        run: &Range<usize>,
        group: &Range<usize>,
    ) -> Option<(SparseRows<'a>, SparseRows<'a>)> {
        Some((
            self.rows().coordinates.sparse()?.slice(group.clone()),
            queries.sparse()?.slice(run.clone()),
        ))
    }

    /// `rows` are those of `group`.
    fn with_inverted<T>(
        &self,
        group: &Range<usize>,
        rows: SparseRows,
        work: impl FnOnce(&Inverted) -> T,
    ) -> T {
        let open = || Inverted::open(rows, self.metric);
        match self.indexes.inverted.get(&group.start) {
            Some(index) => work(index.get_or_init(open)),
            None => work(&open()),
        }
    }

    fn ask<T>(
        &self,
        asked: &Asked,
        run: Range<usize>,
        group: &Range<usize>,
        work: impl FnOnce(&Index, Base, Queries) -> T,
    ) -> T {
        let stored = asked.coordinates.stored(self.metric).slice(run.clone());
        let values = stored.widen();
        let queries = Queries {
            points: Points::new(&values, stored.dims()),
            radii: asked.radii_of(&run),
            first_own_row: asked.is_own.then(|| run.start - group.start),
        };
        self.with_index(group, |index, base| work(index, base, queries))
    }

    fn with_index<T>(&self, group: &Range<usize>, work: impl FnOnce(&Index, Base) -> T) -> T {
        let start = group.start;
        let base = Base {
            rows: self.rows().coordinates.stored(self.metric).slice(group.clone()),
            ids: &|a, b| (self.id_order)(start + a, start + b),
            metric: self.metric,
            instructions: InstructionSet::best(),
        };
        match self.joined.get().and_then(|all| all.get(&start)).or(self.indexes.dense.get(&start)) {
            Some(index) => work(index, base),
            None => {
                work(&Index::open(base.rows, self.metric, &self.arranged.block_ends(group)), base)
            }
        }
    }
}
