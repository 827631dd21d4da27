//! One kNN query across owners who keep their rows, in a star around the querier.
//!
//! ```text
//! open    each owner finds its own k nearest rows, and signs fresh keys for the others
//! meet    each pair of owners agrees on masks, which cancel in a sum over all of them
//! share   approximate: rounds of a sum of densities, and a chain that rounds the shares
//!         exact: sums of counts, until one threshold has k rows below it
//! unite   the chosen rows, as one more sum that does not show who gave which
//! ```
//!
//! [`session`] and [`querier`] are the protocol, and know nothing of sockets.

mod client;
mod columns;
mod files;
mod geometry;
mod holdings;
mod identity;
mod masks;
mod messages;
mod owner;
mod querier;
mod server;
mod session;
mod setup;
mod table;
#[cfg(test)]
mod tests;
mod union;
mod wire;

pub use files::{Geometry, MethodName, MetricName};
pub use geometry::infer_metric;
pub use server::serve;
pub use setup::{Member, Setup, make_key};
pub(super) use table::check;

/// Why one party turns another down, in words for the querier's user.
type Refusal = String;
