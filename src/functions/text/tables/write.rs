//! Streams a vocabulary or topics as the rows of a model table.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, StringViewArray};
use datafusion::common::{Result, ScalarValue, internal_err};
use pknn_kernels::clustering::{Fitted, Method};
use pknn_kernels::text::Vectorizer;
use pknn_udfs::model_table::FORMAT_VERSION;
use pknn_udfs::text::model_table::Column;
use pknn_udfs::text::{TextFunction, WEIGHTINGS};
use serde::{Deserialize, Serialize};

use super::stop_words;
use crate::common::result_batch;
use crate::runtime::{Partition, Step};

#[derive(Debug, Serialize, Deserialize)]
pub(in crate::functions::text) enum TextModel {
    /// For each term.
    Vocabulary { documents: Vec<u64>, idfs: Vec<f64> },
    /// None for an empty input.
    Topics(Option<Box<Fitted>>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(in crate::functions::text) struct EmitTextModel {
    pub text_column: String,
    pub vectorizer: Arc<Vectorizer>,
    pub model: TextModel,
    /// Those that the query uses.
    pub columns: Vec<Column>,
}

impl EmitTextModel {
    fn column(&self, column: Column, topic: usize, terms: Range<usize>) -> Result<ArrayRef> {
        use TextModel::{Topics, Vocabulary};
        let Vectorizer { splitting, dims, inverse_frequencies, .. } = &*self.vectorizer;
        let numbers = |all: &[f64]| Arc::new(Float64Array::from(all[terms.clone()].to_vec()));
        let constant: ScalarValue = match (column, &self.model) {
            (Column::TermId, _) => {
                return Ok(Arc::new(Int64Array::from_iter_values(terms.map(|term| term as i64))));
            }
            (Column::Term, _) => {
                let terms = terms.map(|term| self.vectorizer.terms.term(term as u32));
                return Ok(Arc::new(StringViewArray::from_iter_values(terms)));
            }
            (Column::Documents, Vocabulary { documents, .. }) => {
                return Ok(Arc::new(Int64Array::from_iter_values(
                    terms.map(|term| documents[term] as i64),
                )));
            }
            (Column::Idf, Vocabulary { idfs, .. }) => return Ok(numbers(idfs)),
            (Column::Weight, Topics(Some(fitted))) => {
                return Ok(numbers(&fitted.model.centers.view().dense_row(topic)));
            }
            (Column::TopicId, _) => (topic as i64).into(),
            (Column::Iterations, Topics(Some(fitted))) => i64::from(fitted.iterations).into(),
            (Column::Converged, Topics(Some(fitted))) => fitted.has_converged.into(),
            (Column::Algorithm, Vocabulary { .. }) => TextFunction::Vectorize.name().into(),
            (Column::Algorithm, Topics(_)) => TextFunction::Lda.name().into(),
            (Column::TextColumn, _) => self.text_column.as_str().into(),
            (Column::MinNgram, _) => (splitting.ngrams[0] as i64).into(),
            (Column::MaxNgram, _) => (splitting.ngrams[1] as i64).into(),
            (Column::StopWords, _) => ScalarValue::Utf8View(Some(stop_words::describe(splitting))),
            (Column::Weighting, _) => WEIGHTINGS[usize::from(inverse_frequencies.is_none())].into(),
            (Column::VectorSize, _) => (*dims as i64).into(),
            (Column::FormatVersion, _) => FORMAT_VERSION.into(),
            (Column::Alpha | Column::Eta, Topics(Some(fitted)))
                if let Method::Lda { alpha, eta } = fitted.model.method =>
            {
                if column == Column::Alpha { alpha } else { eta }.into()
            }
            _ => return internal_err!("the model has no {column:?}"),
        };
        constant.to_array_of_size(terms.len())
    }
}

impl Step for EmitTextModel {
    const NAME: &str = "EmitTextModelExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        let (schema, all, step) =
            (partition.result_schema(), self.vectorizer.terms.len(), partition.batch_size());
        let topics = match &self.model {
            _ if partition.id.0 > 0 => 0,
            TextModel::Vocabulary { .. } => 1,
            TextModel::Topics(fitted) => {
                fitted.as_ref().map_or(0, |fitted| fitted.model.clusters())
            }
        };
        for topic in 0..topics {
            for terms in (0..all).step_by(step).map(|first| first..all.min(first + step)) {
                let columns =
                    self.columns.iter().map(|&column| self.column(column, topic, terms.clone()));
                partition.emit(vec![result_batch(&schema, terms.len(), columns)?])?;
            }
        }
        Ok(())
    }
}
