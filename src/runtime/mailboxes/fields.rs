//! Makes arrays, and structs of them, into [`Block`]s.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, LargeBinaryArray, LargeStringArray, PrimitiveArray, UInt32Array,
};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{Float64Type, Int64Type, UInt16Type, UInt32Type, UInt64Type};
use datafusion::error::Result;

use super::{Block, Columns};
use crate::common::damaged;

/// Implements [`Block`] for a struct whose fields are blocks.
macro_rules! block {
    ($name:ident { $($field:ident),+ }) => {
        impl $crate::runtime::Block for $name {
            fn columns(&self) -> Vec<arrow::array::ArrayRef> {
                [$($crate::runtime::Block::columns(&self.$field)),+].concat()
            }

            fn from_columns(columns: &mut $crate::runtime::Columns) -> datafusion::error::Result<Self> {
                Ok(Self { $($field: $crate::runtime::Block::from_columns(columns)?),+ })
            }
        }
    };
}

pub(crate) use block;

macro_rules! numbers {
    ($($native:ty: $arrow:ty),+) => {$(
        impl Block for ScalarBuffer<$native> {
            fn columns(&self) -> Vec<ArrayRef> {
                vec![Arc::new(PrimitiveArray::<$arrow>::new(self.clone(), None))]
            }

            fn from_columns(columns: &mut Columns) -> Result<Self> {
                columns.values::<$arrow>()
            }
        }

        /// Costs a copy each way, so only for numbers that change between rounds.
        impl Block for Vec<$native> {
            fn columns(&self) -> Vec<ArrayRef> {
                ScalarBuffer::from(self.clone()).columns()
            }

            fn from_columns(columns: &mut Columns) -> Result<Self> {
                Ok(columns.values::<$arrow>()?.into())
            }
        }
    )+};
}

numbers!(f64: Float64Type, i64: Int64Type, u16: UInt16Type, u32: UInt32Type, u64: UInt64Type);

macro_rules! arrays {
    ($($array:ty),+) => {$(
        impl Block for $array {
            fn columns(&self) -> Vec<ArrayRef> {
                vec![Arc::new(self.clone())]
            }

            fn from_columns(columns: &mut Columns) -> Result<Self> {
                columns.array()?.as_any().downcast_ref().cloned().ok_or_else(damaged)
            }
        }
    )+};
}

arrays!(BooleanArray, LargeBinaryArray, LargeStringArray, UInt32Array);

/// Rows or values that each have a number.
pub(crate) struct Keyed<B> {
    pub keys: ScalarBuffer<u64>,
    pub values: B,
}

impl<B: Block> Block for Keyed<B> {
    fn columns(&self) -> Vec<ArrayRef> {
        [self.keys.columns(), self.values.columns()].concat()
    }

    fn from_columns(columns: &mut Columns) -> Result<Self> {
        Ok(Self { keys: Block::from_columns(columns)?, values: B::from_columns(columns)? })
    }
}
