//! The blocks of earlier runs. A `block_by` value that comes again goes to the part that it is in.

use std::collections::BTreeMap;

use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::Result;
use pknn_kernels::lists_ending_at;
use pknn_kernels::random::hash_bytes;
use serde::{Deserialize, Serialize};

use crate::rows::Payload;

/// Each block's part, by a hash of its value.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct KnownBlocks(pub BTreeMap<u64, u32>);

impl KnownBlocks {
    /// The part of each of a chunk's pieces, if it has one already.
    pub fn parts(&self, payload: &Payload, ends: &[usize]) -> Result<Vec<Option<u32>>> {
        if self.0.is_empty() {
            return Ok(vec![None; ends.len()]);
        }
        Ok(hashes(payload, ends)?.iter().map(|hash| self.0.get(hash).copied()).collect())
    }
}

/// Of each piece's value, which is the payload's last column. The same in every release and for any width of
/// integer, and small enough for a tool that reads it as a float.
pub(super) fn hashes(payload: &Payload, ends: &[usize]) -> Result<Vec<u64>> {
    let options = FormatOptions::new().with_null("\0");
    let values = ArrayFormatter::try_new(&payload.0[payload.0.len() - 1], &options)?;
    let hash = |row| {
        let text = values.value(row).try_to_string()?;
        Ok(hash_bytes(text.as_bytes()) >> (u64::BITS - f64::MANTISSA_DIGITS))
    };
    lists_ending_at(ends).map(|rows| hash(rows.start)).collect()
}
