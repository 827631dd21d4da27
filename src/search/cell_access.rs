//! What the search steps share, and how they reach a cell's rows and queries.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use datafusion::error::Result;
use pknn_kernels::Kernel;
use pknn_udfs::Support;
use serde::{Deserialize, Serialize};

use super::handover::{arranged_queries, open_leaves};
use super::lists::listed;
use super::sharding::Sharding;
use super::{
    Condition, Conditioned, Found, Limits, Request, Slice, Sources, SupportRows, queries_of,
    support, whole,
};
use crate::rows::{Coordinates, PerRow, Role, Rows};
use crate::runtime::{Block, Counter, Mailbox, Partition, Workspace, mailbox};
use crate::search::cells::{Arranged, CellId, Directory, IndexedRows, Indexes, routed_queries};

pub(super) const EARLY_ROWS: Counter = Counter("early_rows");

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Search {
    pub limits: Limits,
    pub is_self_join: bool,
    /// In a self-join under a filter: the column of the payload that marks the queries which pass it.
    pub asked_column: Option<usize>,
    /// How many columns of a neighbour's payload the result takes.
    pub neighbor_columns: usize,
    pub condition: Option<Condition>,
    pub sourcing: Sourcing,
    pub support: Support,
    /// Whether [`follow_support`](Self::follow_support) is to work.
    pub remembers_support: bool,
    pub keeps_unmatched: bool,
    /// Whether a neighbour's payload is followed by its point that is nearest to the query, as WKB.
    pub finds_nearest_points: bool,
    pub directory: Arc<Directory>,
    pub workspace: Workspace,
}

/// How a cell's queries come by their neighbours in other cells.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Sourcing {
    Bounds,
    Shared,
    /// Its lists are made in advance: by overlapping cells, or for locations under a condition. The centres are
    /// large, so only the coordinator has them here.
    Overlap(#[serde(skip)] Option<Arc<Sharding>>),
}

/// A cell's rows, once they are arranged.
pub(crate) fn indexed(cell: CellId) -> Mailbox<Arranged> {
    mailbox!("indexed").cell(cell.0)
}

impl Search {
    pub fn request<'a>(
        &self,
        coordinates: &'a Coordinates,
        slice: &'a [Range<usize>],
    ) -> Request<'a> {
        Request {
            coordinates,
            slice,
            radii: None,
            is_own: false,
            limits: self.limits,
            most_pairs: usize::MAX,
            conditioned: None,
        }
    }

    /// As [`request`](Self::request), under any condition.
    pub fn request_for<'a>(&'a self, queries: &'a Rows, slice: &'a [Range<usize>]) -> Request<'a> {
        let conditioned = self
            .condition
            .as_ref()
            .map(|condition| Conditioned { condition, queries: &queries.payload });
        Request { conditioned, ..self.request(&queries.coordinates, slice) }
    }

    /// Rows of the base.
    pub fn arrange(&self, partition: &Partition, rows: Rows) -> Result<Arranged> {
        partition.compute(|| self.arranged(rows, Role::Base))
    }

    pub(super) fn arranged(&self, rows: Rows, role: Role) -> Result<Arranged> {
        let slabs =
            |rows: &_| self.condition.as_ref().map_or(Ok(None), |it| it.slab_values(rows, role));
        Arranged::in_slabs(rows, self.directory.metric, self.directory.kernel, slabs)
    }

    pub fn open(&self, partition: &Partition, rows: Arranged) -> Result<IndexedRows> {
        partition.compute(|| match self.directory.kernel {
            Kernel::Unordered => IndexedRows::new(rows, self.directory.metric, Arc::default()),
            Kernel::Shapes => IndexedRows::open_shapes(rows, self.directory.metric),
            _ => IndexedRows::open(rows, self.directory.metric),
        })
    }

    /// Arranges the cell on first use, and leaves it for a later step.
    pub fn read_arranged(&self, partition: &Partition, home: CellId) -> Result<Arranged> {
        if partition.holds(indexed(home)) {
            return partition.read_all(indexed(home));
        }
        let rows = self.arrange_routed(partition, home)?;
        self.keep_cell(partition, indexed(home), &rows)?;
        Ok(rows)
    }

    /// As [`read_arranged`](Self::read_arranged), with its index.
    pub fn read_cell(&self, partition: &Partition, home: CellId) -> Result<IndexedRows> {
        let (mailbox, indexes) = (indexed(home), partition.derived(indexed(home)));
        let cell = self.reopen(partition, self.read_arranged(partition, home)?, indexes)?;
        partition.keep_derived(mailbox, cell.indexes.clone(), cell.index_bytes());
        Ok(cell)
    }

    pub fn take_cell(&self, partition: &Partition, home: CellId) -> Result<IndexedRows> {
        let indexes = partition.derived(indexed(home));
        let rows = match partition.holds(indexed(home)) {
            true => partition.take_all(indexed(home))?,
            false => self.arrange_routed(partition, home)?,
        };
        self.reopen(partition, rows, indexes)
    }

    /// For a block that holds all of a cell's rows.
    pub fn keep_cell<B: Block>(
        &self,
        partition: &Partition,
        mailbox: Mailbox<B>,
        rows: &B,
    ) -> Result<()> {
        match self.directory.cell_count() {
            1 => partition.keep(mailbox, rows),
            _ => partition.keep_in_pieces(mailbox, rows),
        }
    }

    fn arrange_routed(&self, partition: &Partition, home: CellId) -> Result<Arranged> {
        self.arrange(partition, partition.take_all(self.directory.cell(home).routed())?)
    }

    fn reopen(
        &self,
        partition: &Partition,
        rows: Arranged,
        indexes: Option<Arc<Indexes>>,
    ) -> Result<IndexedRows> {
        match indexes {
            Some(indexes) => IndexedRows::new(rows, self.directory.metric, indexes),
            None => self.open(partition, rows),
        }
    }

    /// The queries that were routed to a cell, in chunks whose rows lie near the next.
    pub fn take_queries(
        &self,
        partition: &Partition,
        home: CellId,
    ) -> impl Iterator<Item = Result<Arranged>> {
        partition
            .drain_chunks(routed_queries(home), self.workspace.chunk_bytes() / 2)
            .map(|rows| partition.compute(|| self.arranged(rows?, Role::Queries)))
    }

    pub fn has_queries(&self, partition: &Partition, home: CellId) -> bool {
        self.is_self_join
            || partition.holds(arranged_queries(home))
            || partition.holds(routed_queries(home))
    }

    /// Streams each of a cell's queries, with the columns that `added` makes of some queries' lists.
    pub fn emit_per_query(
        &self,
        partition: &Partition,
        home: CellId,
        output: &PerRow,
        added: impl Fn(&Found) -> Result<Vec<ArrayRef>> + Sync,
    ) -> Result<()> {
        let (cell, schema) = (self.take_cell(partition, home)?, partition.result_schema());
        self.for_each_run(partition, home, &cell, |sources, queries, runs| {
            let batch = |slice: &[Range<usize>], found: Found| {
                let rows = UInt32Array::from_iter_values(queries_of(slice).map(|row| row as u32));
                output.batch(&schema, &queries.payload.take(&rows)?, Some(&added(&found)?))
            };
            sources.search_runs(queries, runs, batch, None, |batches| partition.emit(batches))
        })
    }

    /// After the support has come: passes `visit` every run of the cell's queries, with the rows
    /// that they must search.
    pub fn for_each_run(
        &self,
        partition: &Partition,
        home: CellId,
        cell: &IndexedRows,
        mut visit: impl FnMut(Sources, &Rows, Slice) -> Result<()>,
    ) -> Result<()> {
        let support = SupportRows::open(partition, self, home, support)?;
        let sources =
            Sources { partition, search: self, cell, support: support.as_ref(), listed: None };
        let own = self.is_self_join.then(|| Ok(cell.rows().clone()));
        if matches!(self.sourcing, Sourcing::Overlap(_)) {
            for (chunk, queries) in
                (0..).zip(own.into_iter().chain(partition.drain(arranged_queries(home))))
            {
                let (queries, listed) = (queries?, Some(listed(home).part(chunk)));
                visit(Sources { listed, ..sources }, &queries, whole(0..queries.len()))?;
            }
            return Ok(());
        } else if self.is_self_join && self.condition.is_none() && self.asks_for_most(cell.rows()) {
            cell.join_own(partition, self.limits, self.workspace)?;
        }
        let unseen = self.take_queries(partition, home).map(|queries| Ok(queries?.rows));
        for queries in own.into_iter().chain(partition.drain(arranged_queries(home))).chain(unseen)
        {
            let queries = queries?;
            let [open, closed] = match partition.drain(open_leaves(home)).next().transpose()? {
                Some(leaves) => leaves.runs(queries.len()),
                None if support.is_some() && matches!(self.sourcing, Sourcing::Shared) => {
                    [whole(0..queries.len()), Slice::new()]
                }
                // The cell has no border, so the initial search passed it over.
                None => {
                    partition.count(EARLY_ROWS, queries.len());
                    [Slice::new(), whole(0..queries.len())]
                }
            };
            let [open, closed] = [open, closed].map(|runs| self.asked_among(&queries, runs));
            visit(sources, &queries, open)?;
            visit(Sources { support: None, ..sources }, &queries, closed)?;
        }
        Ok(())
    }
}
