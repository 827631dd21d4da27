//! Finds each row's nearest centre by the reported distance, and the lowest of several.
//!
//! A row's last centre usually leaves only a few others to try. Other rows try all in float32,
//! and those that this leaves in doubt try all exactly. Wide rows try all by their codes.

mod centers;
mod coded;
mod estimates;
mod finder;
mod nearby;

pub(crate) use centers::least;
pub use coded::RowCodes;
pub(crate) use finder::Finder;
