//! What the search steps share, and how they reach a cell's rows and queries.

use std::ops::Range;
use std::sync::Arc;

use datafusion::error::Result;
use serde::{Deserialize, Serialize};

use super::handover::{arranged_queries, open_leaves};
use super::{Limits, Request, Slice, Sources, SupportRows, support, whole};
use crate::cells::{Arranged, CellId, Directory, IndexedRows, routed_queries};
use crate::input::{Places, Rows};
use crate::lanes::{Counter, Lane, Mailbox, Topic, Workspace};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Search {
    pub limits: Limits,
    pub is_self_join: bool,
    /// How many of the base's labels the result takes from a neighbour.
    pub neighbor_labels: usize,
    /// Whether [`follow_support`](Self::follow_support) is to work.
    pub remembers_support: bool,
    pub directory: Arc<Directory>,
    pub workspace: Workspace,
}

/// A cell's rows, once they are arranged.
pub(crate) fn indexed(cell: CellId) -> Mailbox<Arranged> {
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

    pub fn has_queries(&self, lane: &Lane, home: CellId) -> bool {
        self.is_self_join || lane.holds(arranged_queries(home)) || lane.holds(routed_queries(home))
    }

    /// After the support has come: passes `visit` every run of the cell's queries, with the rows
    /// that they must search.
    pub fn for_each_run(
        &self,
        lane: &Lane,
        home: CellId,
        cell: &IndexedRows,
        mut visit: impl FnMut(Sources, &Rows, Slice) -> Result<()>,
    ) -> Result<()> {
        let support = SupportRows::open(lane, self, support(home))?;
        let sources = Sources { lane, search: self, cell, support: support.as_ref() };
        let own = self.is_self_join.then(|| Ok(cell.rows().clone()));
        let unseen = self.take_queries(lane, home).map(|queries| Ok(queries?.rows));
        for queries in own.into_iter().chain(lane.drain(arranged_queries(home))).chain(unseen) {
            let queries = queries?;
            let [open, closed] = match lane.drain(open_leaves(home)).next().transpose()? {
                Some(leaves) => leaves.runs(queries.len()),
                // The cell has no border, so the initial search passed it over.
                None => {
                    lane.count(Counter::EarlyRows, queries.len());
                    [Slice::new(), whole(0..queries.len())]
                }
            };
            visit(sources, &queries, open)?;
            visit(Sources { support: None, ..sources }, &queries, closed)?;
        }
        Ok(())
    }
}
