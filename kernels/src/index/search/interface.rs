//! What every index implements.

use super::neighbors::Neighbors;
use super::query::{IdOrder, Queries, SparseQueries, TooManyPairs, Wanted};
use crate::metric::Metric;
use crate::points::{SparseRows, Stored};
use crate::simd::InstructionSet;

/// An exact search of rows that were put in the order that it needs, and that it does not hold.
pub trait NeighborIndex<Rows: RowKind = Dense>: Send + Sync {
    /// Appends each query's list, by reported distance and then id. `base` holds the rows that the
    /// index was opened on; if dense, at least one.
    fn search(
        &self,
        base: Rows::Base<'_>,
        queries: Rows::Queries<'_>,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Result<(), TooManyPairs>;
}

/// Keeps dense queries from a sparse index, and the reverse.
pub trait RowKind {
    type Base<'a>;
    type Queries<'a>;
}

pub enum Dense {}

impl RowKind for Dense {
    type Base<'a> = Base<'a>;
    type Queries<'a> = Queries<'a>;
}

pub enum Sparse {}

impl RowKind for Sparse {
    type Base<'a> = (SparseRows<'a>, IdOrder<'a>);
    type Queries<'a> = SparseQueries<'a>;
}

/// The arranged rows that an index was opened on.
#[derive(Clone, Copy)]
pub struct Base<'a> {
    pub rows: Stored<'a>,
    pub ids: IdOrder<'a>,
    pub metric: Metric,
    pub instructions: InstructionSet,
}

/// The order that an index needs its rows in.
pub struct Arrangement {
    pub order: Vec<u32>,
    /// Empty for a kd-tree.
    pub block_ends: Vec<u32>,
}
