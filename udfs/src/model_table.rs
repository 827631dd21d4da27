//! What the model tables of all functions have in common.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use crate::columns::mark_added;

/// Later releases read every earlier version.
pub const FORMAT_VERSION: i64 = 2;

/// The columns that say what kind of model a table is.
#[derive(Clone, Copy, Debug)]
pub enum Stamp {
    Algorithm,
    FormatVersion,
}

impl From<Stamp> for Field {
    fn from(stamp: Stamp) -> Self {
        match stamp {
            Stamp::Algorithm => Self::new("algorithm", DataType::Utf8, true),
            Stamp::FormatVersion => Self::new("format_version", DataType::Int64, true),
        }
    }
}

/// An outer call takes none of these `columns` for a feature.
pub(crate) fn schema_of<C: Into<Field>>(columns: impl IntoIterator<Item = C>) -> SchemaRef {
    let fields = columns.into_iter().map(|column| mark_added(column.into()));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}
