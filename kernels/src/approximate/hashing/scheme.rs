//! The settings of the hashes, and their limits.

use serde::{Deserialize, Serialize};

/// A step in each fills 128 bits, four at a time.
pub const MAX_HASHES: usize = 32;
pub const MAX_TABLES: usize = 256;
/// Over all tables.
pub const MAX_PROBES: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    /// Probes the query's own bucket.
    Simple,
    /// Also those of random points around the query.
    Entropy,
    /// Also those beyond its nearest walls.
    Multiprobe,
}

/// All that settles a query's candidates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scheme {
    pub method: Method,
    pub tables: usize,
    /// In each table.
    pub hashes: usize,
    /// In each table.
    pub probes: usize,
    pub width: f64,
    /// How far from the query entropy's points lie.
    pub reach: f64,
    /// Rows are hashed relative to it, so that f32 holds their differences.
    pub center: Vec<f64>,
    pub seed: u64,
}
