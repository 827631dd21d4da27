//! Minimum spanning trees under mutual reachability, and what HDBSCAN and OPTICS read from them.

mod boruvka;
mod condensed;
mod prim;
mod selection;
mod skeleton;
mod tally;

pub use boruvka::{Components, Edge, Forest, fragments};
pub use condensed::{CondensedTree, NO_NODE, Place};
pub use prim::PrimOrder;
pub use selection::{Clusters, Membership, Selecting};
pub use skeleton::{Event, Skeleton};
pub use tally::{Tallies, Tally, Totals};
