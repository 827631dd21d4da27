//! `vectorize` and `lda`, each in three forms: fit and label, `_fit`, and `model => ..`.

mod apply;
pub mod model_table;
mod signatures;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{Result, plan_err};
use pknn_kernels::Metric;
use pknn_kernels::clustering::{Method, Settings};
use pknn_kernels::text::{Splitting, StopWords};
use serde::{Deserialize, Serialize};

use crate::arguments::FromValue;
use crate::clustering::{check_start, iteration_settings};
use crate::columns::unmark_added;
use crate::sparse::sparse_type;
use crate::{Arguments, Input, Side, Value, Vocabulary, per_row, sql_list};

pub use self::apply::ApplyTextCall;
pub use self::signatures::{LDA, LDA_FIT, VECTORIZE, VECTORIZE_FIT};
pub use self::signatures::{MAX_NGRAM, MAX_PRIOR, MAX_TOPICS, MIN_PRIOR};

/// In the order of [`Weighting`].
pub const WEIGHTINGS: [&str; 2] = ["tfidf", "counts"];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Weighting {
    TfIdf,
    Counts,
}

impl Weighting {
    pub const ALL: [Self; 2] = [Self::TfIdf, Self::Counts];
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TextFunction {
    Vectorize,
    Lda,
}

impl TextFunction {
    fn of(arguments: &Arguments) -> Self {
        if arguments.function.starts_with(LDA.name) { Self::Lda } else { Self::Vectorize }
    }

    pub fn name(self) -> &'static str {
        [&VECTORIZE, &LDA][self as usize].name
    }

    fn labelled_schema(self, arguments: &Arguments, input: &Input) -> Result<SchemaRef> {
        let fields = input.plan.schema().fields();
        match self {
            // So that an outer call takes the vectors as its features.
            Self::Vectorize => per_row::schema(arguments, fields, &[("vector", sparse_type())])
                .map(|schema| unmark_added(&schema, fields.len()))
                .map(|it| Vocabulary::of_call(arguments.given("model").is_some()).mark_result(&it)),
            Self::Lda => {
                let weights = DataType::new_list(DataType::Float64, true);
                let mut added = vec![("topic_id", DataType::Int64), ("topic_weights", weights)];
                added.extend(per_row::log_likelihood(arguments));
                per_row::schema(arguments, fields, &added)
            }
        }
    }
}

/// A number of documents.
#[derive(Clone, Copy, Debug)]
pub enum Frequency {
    Count(u64),
    Share(f64),
}

impl Frequency {
    /// Out of `all` documents. Not always whole.
    pub fn of(self, all: u64) -> f64 {
        match self {
            Self::Count(count) => count as f64,
            Self::Share(share) => share * all as f64,
        }
    }

    pub fn sql(self) -> String {
        match self {
            Self::Count(count) => count.to_string(),
            Self::Share(share) => format!("{share:?}"),
        }
    }
}

impl FromValue for Frequency {
    fn from_value(value: &Value) -> Option<Self> {
        u64::from_value(value).map(Self::Count).or(f64::from_value(value).map(Self::Share))
    }
}

impl FromValue for StopWords {
    fn from_value(value: &Value) -> Option<Self> {
        let Value::Texts(words) = value else { return Some(Self::English) };
        let words: std::collections::BTreeSet<_> = words.iter().cloned().collect();
        Some(Self::Listed(words.into_iter().collect()))
    }
}

/// The arguments that give this splitting, as SQL.
pub fn splitting_arguments(splitting: &Splitting) -> [(&'static str, String); 2] {
    let stop_words = match &splitting.stop_words {
        StopWords::English => "'english'".into(),
        StopWords::Listed(words) => sql_list(words),
    };
    [("ngrams", format!("{:?}", splitting.ngrams)), ("stop_words", stop_words)]
}

fn splitting(arguments: &Arguments) -> Result<Splitting> {
    let stop_words = arguments.optional("stop_words").unwrap_or(StopWords::Listed(Vec::new()));
    Ok(Splitting::new(arguments.get("ngrams")?, stop_words))
}

/// A call that fits a vocabulary, and for `lda`, topics.
#[derive(Clone, Debug)]
pub struct TextCall {
    pub function: TextFunction,
    pub side: Side,
    pub splitting: Splitting,
    pub min_df: Frequency,
    /// None for the default of `lda`, which depends on the number of documents.
    max_df: Option<Frequency>,
    pub weighting: Weighting,
    /// These three are for `lda`.
    pub k: Option<usize>,
    pub init: Option<Input>,
    pub checkpoint: Option<String>,
    /// Whether the result is the rows, and not the model.
    pub labels_rows: bool,
    pub schema: SchemaRef,
    arguments: Arguments,
}

impl TextCall {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let (function, labels_rows) = (TextFunction::of(arguments), !arguments.returns_model());
        if function == TextFunction::Lda {
            check_start(arguments, true)?;
        }
        let (min_df, max_df): (Frequency, Option<Frequency>) =
            (arguments.get("min_df")?, arguments.optional("max_df"));
        if let Some(max_df) = max_df
            && std::mem::discriminant(&min_df) == std::mem::discriminant(&max_df)
            && min_df.of(1) > max_df.of(1)
        {
            return plan_err!(
                "{}: min_df => {} is above max_df => {}, so no term could stay.",
                arguments.function,
                min_df.sql(),
                max_df.sql()
            );
        }
        let side = Side::of_text(arguments)?;
        Ok(Self {
            function,
            splitting: splitting(arguments)?,
            min_df,
            max_df,
            weighting: arguments
                .choice("weighting", &WEIGHTINGS, &Weighting::ALL)
                .unwrap_or(Weighting::Counts),
            k: arguments.optional("k"),
            init: arguments.optional("init"),
            checkpoint: arguments.optional("checkpoint"),
            labels_rows,
            schema: if labels_rows {
                function.labelled_schema(arguments, &side.input)?
            } else {
                model_table::schema(function)
            },
            side,
            arguments: arguments.clone(),
        })
    }

    /// Out of so many `documents`.
    pub fn max_df(&self, documents: u64) -> Frequency {
        /// Among fewer, a word that half of them have may well be their topic.
        const ENOUGH_DOCUMENTS: u64 = 100;
        const COMMON_SHARE: f64 = 0.5;
        let common = Frequency::Share(COMMON_SHARE);
        let prunes =
            documents >= ENOUGH_DOCUMENTS && self.min_df.of(documents) <= common.of(documents);
        self.max_df.unwrap_or(if prunes { common } else { Frequency::Share(1.0) })
    }

    /// The same call as it stands in a checkpoint of format version 1, which has no runs of stop
    /// words, and a `max_df` of 1 where the call gives none.
    pub fn for_checkpoint_of_version_1(mut self) -> Self {
        self.max_df.get_or_insert(Frequency::Share(1.0));
        self.splitting.stop_runs.clear();
        self
    }

    /// Of an `lda` with k topics.
    pub fn settings(&self, k: usize) -> Result<Settings> {
        let [alpha, eta] =
            ["alpha", "eta"].map(|name| self.arguments.optional(name).unwrap_or(1.0 / k as f64));
        iteration_settings(&self.arguments, Method::Lda { alpha, eta }, Metric::Cosine, k)
    }
}
