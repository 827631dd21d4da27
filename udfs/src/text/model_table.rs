//! The columns of a text model: one row for each term, or for each topic and term.

use arrow::datatypes::{DataType, Field, SchemaRef};
use serde::{Deserialize, Serialize};

use super::TextFunction;
use crate::model_table::{Stamp, schema_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Column {
    TermId,
    TopicId,
    Term,
    Documents,
    Idf,
    Weight,
    Iterations,
    Converged,
    Algorithm,
    TextColumn,
    MinNgram,
    MaxNgram,
    /// `english`, or a JSON list of words and then, from version 2, of runs.
    StopWords,
    Weighting,
    VectorSize,
    Alpha,
    Eta,
    FormatVersion,
}

impl Column {
    pub fn all(function: TextFunction) -> Vec<Self> {
        use Column::*;
        let (leading, own): (&[Self], _) = match function {
            TextFunction::Vectorize => (&[TermId, Term, Documents, Idf], [Weighting, VectorSize]),
            TextFunction::Lda => (&[TopicId, Term, Weight, Iterations, Converged], [Alpha, Eta]),
        };
        [leading, &[Algorithm, TextColumn, MinNgram, MaxNgram, StopWords], &own, &[FormatVersion]]
            .concat()
    }
}

impl From<Column> for Field {
    fn from(column: Column) -> Self {
        use DataType::{Boolean, Float64, Int64, Utf8, Utf8View};
        let (name, data_type) = match column {
            Column::TermId => ("term_id", Int64),
            Column::TopicId => ("topic_id", Int64),
            Column::Term => ("term", Utf8View),
            Column::Documents => ("documents", Int64),
            Column::Idf => ("idf", Float64),
            Column::Weight => ("weight", Float64),
            Column::Iterations => ("iterations", Int64),
            Column::Converged => ("converged", Boolean),
            Column::Algorithm => return Stamp::Algorithm.into(),
            Column::TextColumn => ("text_column", Utf8),
            Column::MinNgram => ("min_ngram", Int64),
            Column::MaxNgram => ("max_ngram", Int64),
            // Views, so that all the rows share one copy of a long list.
            Column::StopWords => ("stop_words", Utf8View),
            Column::Weighting => ("weighting", Utf8),
            Column::VectorSize => ("vector_size", Int64),
            Column::Alpha => ("alpha", Float64),
            Column::Eta => ("eta", Float64),
            Column::FormatVersion => return Stamp::FormatVersion.into(),
        };
        Self::new(name, data_type, true)
    }
}

pub(super) fn schema(function: TextFunction) -> SchemaRef {
    schema_of(Column::all(function))
}
