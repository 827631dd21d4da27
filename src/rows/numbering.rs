//! Ids for an input that has none.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array};
use arrow::datatypes::Int64Type;
use serde::{Deserialize, Serialize};

use super::Payload;

/// Numbers the rows of a parallel scan as a sequential read would.
///
/// While scanning, a row's number is its partition of the input above its position. Once every partition's
/// length is known, [`finish`](Self::finish) closes the gaps.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Numbering {
    partition_starts: Vec<i64>,
}

impl Numbering {
    const POSITION_BITS: u32 = 40;

    pub(super) fn provisional(partition: usize, position: u64) -> i64 {
        ((partition as i64) << Self::POSITION_BITS) + position as i64
    }

    pub(super) fn is_final(number: i64) -> bool {
        number >> Self::POSITION_BITS == 0
    }

    pub(super) fn new(rows_by_partition: &BTreeMap<usize, u64>) -> Self {
        let (mut partition_starts, mut start) = (Vec::new(), 0);
        for (&partition, &rows) in rows_by_partition {
            partition_starts.resize(partition + 1, start);
            start += rows as i64;
        }
        Self { partition_starts }
    }

    pub fn finish(&self, payload: &mut Payload) {
        let numbers: Int64Array = payload.ids().as_primitive::<Int64Type>().unary(|number| {
            let position = number & ((1 << Self::POSITION_BITS) - 1);
            self.partition_starts[(number >> Self::POSITION_BITS) as usize] + position
        });
        payload.0[0] = Arc::new(numbers);
    }
}
