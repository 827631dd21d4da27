//! Gives a call's result an order that no thread count changes, where an outer call numbers its rows.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::error::Result;
use pknn_udfs::Arguments;

use crate::rows::ROW_NUMBER;

/// What a result is sorted by.
#[derive(Clone, Debug)]
pub(crate) enum RowOrder {
    /// The numbers of a per-row function's input, so that the outer call gives each row the same one.
    Numbers,
    /// These columns, and then the others that are read.
    Columns(Vec<usize>),
}

impl RowOrder {
    /// That of a per-row function, or else of a model.
    pub(super) fn usual(arguments: &Arguments, schema: &Schema) -> Result<Self> {
        Ok(match arguments.takes("prefix") {
            true => arguments.id_column()?.map_or(Self::Numbers, |id| Self::Columns(vec![id])),
            false => Self::Columns(plain_columns(schema).collect()),
        })
    }

    /// Adds what it needs to the result's `schema` and to the `columns` to be read. Returns where in
    /// those its keys are.
    pub fn prepare(&self, schema: &mut SchemaRef, columns: &mut Vec<usize>) -> Vec<usize> {
        let keys = match self {
            Self::Numbers => {
                let number = Arc::new(Field::new(ROW_NUMBER, DataType::Int64, false));
                *schema = Arc::new(Schema::new([&schema.fields()[..], &[number]].concat()));
                vec![schema.fields().len() - 1]
            }
            Self::Columns(keys) => {
                let ties =
                    plain_columns(schema).filter(|it| columns.contains(it) && !keys.contains(it));
                keys.iter().copied().chain(ties).collect()
            }
        };
        let position = |key| {
            columns.iter().position(|&column| column == key).unwrap_or_else(|| {
                columns.push(key);
                columns.len() - 1
            })
        };
        keys.into_iter().map(position).collect()
    }
}

/// Those that are cheap to sort by.
pub(crate) fn plain_columns(schema: &Schema) -> impl Iterator<Item = usize> {
    (0..schema.fields().len()).filter(|&at| !schema.field(at).data_type().is_nested())
}
