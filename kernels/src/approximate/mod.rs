//! Approximate neighbours of dense rows, under euclidean or cosine: by [`overlap`], or by
//! locality-sensitive hashing. Both are tuned on the same survey.
//!
//! A *hash* cuts a random direction into *slabs* of one width. A *table* puts the rows that agree
//! on all its hashes into one *bucket*, and a query *probes* its own bucket and some around it.

mod buckets;
mod collisions;
mod costs;
mod evidence;
mod hasher;
mod narrow;
pub mod overlap;
mod probes;
mod router;
mod scheme;
mod survey;
mod trials;
mod tuning;

pub use buckets::{Buckets, Searcher};
pub use evidence::Evidence;
pub use hasher::{Bucket, Hasher};

pub use router::Router;
pub use scheme::{MAX_HASHES, MAX_PROBES, MAX_TABLES, Method, Scheme};
pub use survey::{Nearby, Sampled, Seeking, Survey};
pub use trials::{Recall, Trials};
pub use tuning::{Goal, Overrides, Tuned, tune};
