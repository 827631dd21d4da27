//! Neighbour lists that are stored between rounds, where a function cannot search for them as it goes.

mod edges;
mod merge;
mod pairs;
mod stored;

pub(crate) use edges::{Edges, merge_edges};
pub(super) use merge::MergeEdges;
pub(super) use pairs::ListPairs;
pub(crate) use stored::listed;
pub(super) use stored::{read_lists, unmerged};
