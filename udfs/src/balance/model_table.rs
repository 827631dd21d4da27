//! The columns of a balance model: one row for each part and bin.

use arrow::datatypes::{DataType, Field, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::model_table::{Stamp, schema_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Column {
    Part,
    Bin,
    Rows,
    /// The bin's features, and then the given columns.
    BinColumns,
    /// For each of those: `[low, high)`, `= category` or NULL.
    BinValues,
    GivenColumns,
    Algorithm,
    Method,
    BlockRows,
    BlockBy,
    Capacity,
    Blocks,
    LargestBlock,
    /// Of all the parts, so that a table which has lost rows is noticed.
    TotalRows,
    FormatVersion,
    /// In a part's first row, a hash of each of its `block_by` values. Version 1 lacks it.
    BlockHashes,
    /// Empty for equal parts. Version 1 lacks it.
    Shares,
}

impl Column {
    pub const ALL: [Self; 17] = {
        use Column::*;
        [
            Part,
            Bin,
            Rows,
            BinColumns,
            BinValues,
            GivenColumns,
            Algorithm,
            Method,
            BlockRows,
            BlockBy,
            Capacity,
            Blocks,
            LargestBlock,
            TotalRows,
            FormatVersion,
            BlockHashes,
            Shares,
        ]
    };
}

impl From<Column> for Field {
    fn from(column: Column) -> Self {
        use DataType::{Int64, Utf8};
        let (name, data_type) = match column {
            Column::Part => ("part", Int64),
            Column::Bin => ("bin", Int64),
            Column::Rows => ("rows", Int64),
            Column::BinColumns => ("bin_columns", DataType::new_list(Utf8, true)),
            Column::BinValues => ("bin_values", DataType::new_list(Utf8, true)),
            Column::GivenColumns => ("given_columns", Int64),
            Column::Algorithm => return Stamp::Algorithm.into(),
            Column::Method => ("method", Utf8),
            Column::BlockRows => ("block_rows", Int64),
            Column::BlockBy => ("block_by", Utf8),
            Column::Capacity => ("capacity", Int64),
            Column::Blocks => ("blocks", Int64),
            Column::LargestBlock => ("largest_block", Int64),
            Column::TotalRows => ("total_rows", Int64),
            Column::BlockHashes => ("block_hashes", DataType::new_list(Int64, true)),
            Column::Shares => ("shares", DataType::new_list(DataType::Float64, true)),
            Column::FormatVersion => return Stamp::FormatVersion.into(),
        };
        Self::new(name, data_type, true)
    }
}

pub(super) fn schema() -> SchemaRef {
    schema_of(Column::ALL)
}
