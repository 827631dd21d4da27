//! What the indexes share: their trait, its questions and answers, and the ways to collect rows.

mod allowed;
mod candidates;
mod interface;
mod neighbors;
mod query;
mod reach;
mod shortlist;
mod union_find;

pub use allowed::{Allowed, Interval, Key, Window};
pub(crate) use allowed::{NO_RANK, by_value};
pub(crate) use candidates::{Candidate, Candidates, Context};
pub use interface::{Arrangement, Base, Dense, NeighborIndex, RowKind, Sparse};
pub(crate) use neighbors::Neighbor;
pub use neighbors::{Neighbors, lists_ending_at};
pub use query::{IdOrder, Queries, SparseQueries, TooManyPairs, Wanted};
pub use reach::{Ceilings, Reached, Seekers, Vertices};
pub(crate) use shortlist::Shortlist;
pub use union_find::{NO_ELEMENT, UnionFind};
