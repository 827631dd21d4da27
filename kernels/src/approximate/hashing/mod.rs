//! Locality-sensitive hashing.
//!
//! A *hash* cuts a random direction into *slabs* of one width. A *table* puts the rows that agree
//! on all its hashes into one *bucket*, and a query *probes* its own bucket and some around it.

mod buckets;
mod collisions;
mod costs;
mod evidence;
mod hasher;
mod probes;
mod recalls;
mod router;
mod scheme;
mod tuning;

pub use buckets::{Buckets, Searcher};
pub use evidence::Evidence;
pub use hasher::{Bucket, Hasher};
pub use router::Router;
pub use scheme::{MAX_HASHES, MAX_PROBES, MAX_TABLES, Method, Scheme};
pub use tuning::{Goal, Overrides, Tuned, tune};
