//! Gives a call's result an order that no thread count changes, where an outer call numbers its rows.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::error::Result;
use pknn_udfs::{Arguments, Job};

use crate::per_row::ROW_NUMBER;

/// What a result is sorted by.
#[derive(Clone, Debug)]
pub(super) enum RowOrder {
    /// The numbers of a per-row function's input, so that the outer call gives each row the same one.
    Numbers,
    /// These columns, and then the others that are read.
    Columns(Vec<usize>),
}

impl RowOrder {
    /// None for a result that has an order already.
    pub fn of(job: &Job, arguments: &Arguments) -> Result<Option<Self>> {
        Ok(match job {
            // By id, rank and neighbour.
            Job::Neighbors(_) => Some(Self::Columns(vec![0, 2, 1])),
            Job::RandomPoints(_) | Job::Constant(_) | Job::Federated(_) => None,
            _ if arguments.function == "vectorize" => None,
            _ if arguments.takes("prefix") => {
                Some(arguments.id_column()?.map_or(Self::Numbers, |id| Self::Columns(vec![id])))
            }
            _ => job.schema().map(|model| Self::Columns(plain_columns(model).collect())),
        })
    }

    /// Adds what it needs to the job's result and to the `columns` to be read. Returns where in
    /// those its keys are.
    pub fn prepare(&self, job: &mut Job, columns: &mut Vec<usize>) -> Vec<usize> {
        let Some(schema) = job.schema_mut() else { return Vec::new() };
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
pub(super) fn plain_columns(schema: &Schema) -> impl Iterator<Item = usize> {
    (0..schema.fields().len()).filter(|&at| !schema.field(at).data_type().is_nested())
}
