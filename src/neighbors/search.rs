//! What the three search steps share.

use std::ops::Range;
use std::sync::Arc;

use datafusion::error::Result;
use pknn_kernels::{Neighbors, Wanted};
use serde::{Deserialize, Serialize};

use crate::cells::{Arranged, Asked, CellId, Directory, IndexedRows, routed_queries};
use crate::input::{Places, Rows};
use crate::lanes::{Counter, Lane, Mailbox, Topic, Workspace};

/// Queries are widened, and cancellation is checked, about this many values at a time.
const VALUES_AT_ONCE: usize = 256 << 10;
const QUERIES_AT_ONCE: Range<usize> = 32..256;

/// Which rows are a query's neighbours.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Limits {
    pub k: Option<usize>,
    pub includes_ties: bool,
    /// May be infinite.
    pub max_distance: f64,
}

impl Limits {
    /// Whether no list is longer than k.
    pub fn is_bounded(self) -> bool {
        self.k.is_some() && !self.includes_ties
    }

    pub fn without_ties(self) -> Self {
        Self { includes_ties: false, ..self }
    }

    /// No row beyond this can join a list with these distances.
    pub fn radius(self, list: &[f64]) -> f64 {
        self.k.and_then(|k| list.get(k - 1)).copied().unwrap_or(self.max_distance)
    }

    pub fn wanted(self, most_pairs: usize) -> Wanted {
        Wanted {
            k: self.k.unwrap_or(usize::MAX),
            ties: self.includes_ties,
            most_pairs: if self.is_bounded() { usize::MAX } else { most_pairs },
        }
    }
}

/// Some queries, and how to search for them.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub places: &'a Places,
    pub slice: &'a [Range<usize>],
    /// For each query of the slice. Without them, `max_distance` serves.
    pub radii: Option<&'a [f64]>,
    /// Whether `places` are those of the rows searched.
    pub is_own: bool,
    pub limits: Limits,
    pub most_pairs: usize,
}

impl Request<'_> {
    /// Gives nothing if the lists outgrow `most_pairs`.
    pub fn search(self, lane: &Lane, source: &IndexedRows) -> Result<Option<Neighbors>> {
        let Self { places, is_own, limits, .. } = self;
        let step = (VALUES_AT_ONCE / places.dims())
            .next_power_of_two()
            .clamp(QUERIES_AT_ONCE.start, QUERIES_AT_ONCE.end);
        let same_radii = limits.max_distance.is_finite().then(|| vec![limits.max_distance; step]);
        let list_length = limits.k.unwrap_or(0).min(source.rows().len());
        let mut found =
            Neighbors::with_capacity(self.slice.iter().map(Range::len).sum(), list_length);
        for run in self.slice {
            for rows in run.clone().step_by(step).map(|first| first..run.end.min(first + step)) {
                lane.check_cancelled()?;
                let radii =
                    self.radii.map(|radii| &radii[found.ends.len()..]).or(same_radii.as_deref());
                let asked =
                    Asked { places, radii: radii.map(|radii| &radii[..rows.len()]), rows, is_own };
                if source.search(asked, limits.wanted(self.most_pairs), &mut found).is_err() {
                    return Ok(None);
                }
            }
        }
        lane.count(Counter::DistancesComputed, found.distances_computed as usize);
        Ok(Some(found))
    }

    /// Nothing but `limits` and the size of `source` bounds the lists.
    pub fn search_all(self, lane: &Lane, source: &IndexedRows) -> Result<Neighbors> {
        Ok(Self { most_pairs: usize::MAX, ..self }.search(lane, source)?.unwrap_or_default())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Search {
    pub limits: Limits,
    pub is_self_join: bool,
    /// How many of the base's labels the result takes from a neighbour.
    pub neighbor_labels: usize,
    pub directory: Arc<Directory>,
    pub workspace: Workspace,
}

fn indexed(cell: CellId) -> Mailbox<Arranged> {
    Mailbox::new(Topic::Indexed).cell(cell.0)
}

impl Search {
    pub fn request<'a>(&self, places: &'a Places, slice: &'a [Range<usize>]) -> Request<'a> {
        Request {
            places,
            slice,
            radii: None,
            is_own: false,
            limits: self.limits,
            most_pairs: usize::MAX,
        }
    }

    pub fn arrange(&self, lane: &Lane, rows: Rows) -> Result<Arranged> {
        lane.compute(|| Arranged::new(rows, self.directory.metric, self.directory.kernel))
    }

    pub fn open(&self, lane: &Lane, rows: Arranged) -> Result<IndexedRows> {
        lane.compute(|| IndexedRows::open(rows, self.directory.metric))
    }

    /// Indexes the cell on first use, and leaves it for a later step.
    pub fn read_cell(&self, lane: &Lane, home: CellId) -> Result<IndexedRows> {
        if lane.holds(indexed(home)) {
            return self.open(lane, lane.read_all(indexed(home))?);
        }
        let cell = self.take_cell(lane, home)?;
        lane.keep(indexed(home), &cell.arranged)?;
        Ok(cell)
    }

    pub fn take_cell(&self, lane: &Lane, home: CellId) -> Result<IndexedRows> {
        let rows = if lane.holds(indexed(home)) {
            lane.take_all(indexed(home))?
        } else {
            self.arrange(lane, lane.take_all(self.directory.cell(home).routed())?)?
        };
        self.open(lane, rows)
    }

    /// The queries that were routed to a cell, in chunks whose rows lie near the next.
    pub fn take_queries(
        &self,
        lane: &Lane,
        home: CellId,
    ) -> impl Iterator<Item = Result<Arranged>> {
        lane.drain_chunks(routed_queries(home), self.workspace.chunk_bytes() / 2)
            .map(|rows| self.arrange(lane, rows?))
    }
}
