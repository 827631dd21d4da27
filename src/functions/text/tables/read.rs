//! Reads and checks the table of a text function's `model => ..`.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::sort_to_indices;
use arrow::datatypes::{Float64Type, Int64Type};
use datafusion::catalog::Session;
use datafusion::error::Result;
use pknn_kernels::clustering::{Method, Model};
use pknn_kernels::text::{Splitting, Terms, Vectorizer};
use pknn_kernels::{Matrix, Metric};
use pknn_udfs::Side;
use pknn_udfs::text::model_table::Column;
use pknn_udfs::text::{
    ApplyTextCall, MAX_NGRAM, MAX_PRIOR, MIN_PRIOR, TextFunction, WEIGHTINGS, Weighting,
};

use super::TopicTable;
use super::stop_words::{self, ENGLISH};
use crate::functions::clustering::StoredModel;
use crate::functions::model_table::Table;

#[derive(Debug)]
pub(in crate::functions::text) struct StoredText {
    pub vectorizer: Arc<Vectorizer>,
    pub topics: Option<Arc<StoredModel>>,
}

impl StoredText {
    /// Also returns the input, as the model needs it read.
    pub async fn read(session: &dyn Session, call: &ApplyTextCall) -> Result<(Self, Side)> {
        let table = Table::read(session, &call.model, call.function.name(), "the model").await?;
        table.check_algorithm(call.function.name())?;
        let (splitting, text) = (splitting(&table)?, table.text(Column::TextColumn)?);
        if call.function == TextFunction::Vectorize {
            let weighting = table.choice(Column::Weighting, &WEIGHTINGS)?;
            let side = call.side(
                &text,
                &splitting,
                &[("weighting", format!("'{}'", WEIGHTINGS[weighting]))],
            )?;
            let vectorizer = vocabulary(&table, splitting, Weighting::ALL[weighting])?;
            return Ok((Self { vectorizer: Arc::new(vectorizer), topics: None }, side));
        }
        let (alpha, eta) = (table.number(Column::Alpha)?, table.number(Column::Eta)?);
        if !(MIN_PRIOR..=MAX_PRIOR).contains(&alpha) {
            return table.refuse(&format!(
                "has an alpha of {alpha}. It must be from {MIN_PRIOR} to {MAX_PRIOR}"
            ));
        }
        let side = call.side(
            &text,
            &splitting,
            &[("alpha", alpha.to_string()), ("eta", eta.to_string())],
        )?;
        let TopicTable { ids, terms, weights } = TopicTable::read(&table, call.k)?;
        let model = Model {
            method: Method::Lda { alpha, eta },
            metric: Metric::Cosine,
            scaling: None,
            centers: Matrix::Dense { values: weights, dims: terms.len() },
            weights: Vec::new(),
            covariances: Vec::new(),
        };
        let topics = Some(Arc::new(StoredModel { model, cluster_ids: ids }));
        Ok((Self { vectorizer: Arc::new(Vectorizer::counting(splitting, terms)), topics }, side))
    }
}

fn splitting(table: &Table) -> Result<Splitting> {
    let ngrams = [table.integer(Column::MinNgram)?, table.integer(Column::MaxNgram)?];
    if ![1, ngrams[0], ngrams[1], MAX_NGRAM].is_sorted() {
        return table.refuse(&format!(
            "has the ngrams {ngrams:?}. They must be in order, from 1 to {MAX_NGRAM}"
        ));
    }
    let Some((stop_words, stop_runs)) = stop_words::parse(&table.text(Column::StopWords)?) else {
        return table
            .refuse(&format!("has 'stop_words' that are neither {ENGLISH} nor a JSON list"));
    };
    Ok(Splitting { ngrams: ngrams.map(|words| words as usize), stop_words, stop_runs })
}

/// Terms keep their ids, so vectors still suit other models when a user has left some out.
fn vocabulary(table: &Table, splitting: Splitting, weighting: Weighting) -> Result<Vectorizer> {
    /// Beyond this, a vector's squared length might overflow.
    const MAX_IDF: f64 = 1e100;
    let (ids, words, idfs) =
        (table.column(Column::TermId)?, table.column(Column::Term)?, table.column(Column::Idf)?);
    let size = table.integer(Column::VectorSize)?;
    let (mut terms, mut axes, mut factors) = (Terms::default(), Vec::new(), Vec::new());
    for row in sort_to_indices(&ids, None, None)?.values().iter().map(|&row| row as usize) {
        let (id, word) =
            (ids.as_primitive::<Int64Type>().value(row), words.as_string_view().value(row));
        let Some(axis) = u32::try_from(id).ok().filter(|_| id < size) else {
            return table.refuse(&format!(
                "has the term_id {id}, which is outside its vector_size of {size}"
            ));
        };
        if axes.last() == Some(&axis) || (terms.number(word) as usize) < axes.len() {
            return table
                .refuse(&format!("mixes several models: term_id {id} or '{word}' is there twice"));
        }
        let idf = idfs.as_primitive::<Float64Type>().value(row);
        if !(0.0..=MAX_IDF).contains(&idf) {
            return table
                .refuse(&format!("has the 'idf' {idf:?}. It must be from 0 to {MAX_IDF:e}"));
        }
        axes.push(axis);
        factors.push(idf);
    }
    let inverse_frequencies = (weighting == Weighting::TfIdf).then_some(factors);
    Ok(Vectorizer { splitting, terms, axes, dims: size as usize, inverse_frequencies })
}
