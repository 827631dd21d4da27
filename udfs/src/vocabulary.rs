//! Which vocabulary a column of `vectorize`'s vectors counts, so that two are never compared.
//!
//! A column's mark is fixed while the query is planned, before a fresh vocabulary exists. Such a mark
//! names the call instead, and this process notes the terms that the call went on to use.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::{Result, plan_err};
use pknn_kernels::random::{hash, hash_bytes};
use pknn_kernels::text::Vectorizer;

const MARK: &str = "pknn.vocabulary";
static TERMS_BY_CALL: Mutex<BTreeMap<Mark, u64>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Mark {
    /// A hash of the terms, in order.
    Terms(u64),
    /// A call that fits a vocabulary of its own.
    Fit(u64),
    /// A call whose model was still to be read.
    Model(u64),
}

impl Mark {
    fn terms(self) -> Option<u64> {
        let Self::Terms(terms) = self else {
            let known = TERMS_BY_CALL.lock().unwrap_or_else(PoisonError::into_inner);
            return known.get(&self).copied();
        };
        Some(terms)
    }

    fn differs_from(self, other: Self) -> bool {
        match (self.terms(), other.terms()) {
            (Some(own), Some(other)) => own != other,
            _ => matches!((self, other), (Self::Fit(own), Self::Fit(other)) if own != other),
        }
    }
}

/// All that is known of some vectors' vocabulary; nothing, unless `vectorize` made them.
#[derive(Clone, Debug, Default)]
pub struct Vocabulary(Vec<Mark>);

impl Vocabulary {
    /// That of one call, which has yet to run.
    pub(crate) fn of_call(has_model: bool) -> Self {
        let call = RandomState::new().hash_one(());
        Self(vec![if has_model { Mark::Model(call) } else { Mark::Fit(call) }])
    }

    /// None if a user has left terms out, since the rest still suit vectors of the whole.
    pub fn of_terms(vectorizer: &Vectorizer) -> Option<Self> {
        terms_of(vectorizer).map(|terms| Self(vec![Mark::Terms(terms)]))
    }

    pub fn of<'a>(fields: impl IntoIterator<Item = &'a Field>) -> Self {
        let marks = fields.into_iter().filter_map(|field| field.metadata().get(MARK));
        Self::parse(&marks.map(String::as_str).collect::<Vec<_>>().join(" "))
    }

    /// Reads what [`text`](Self::text) writes.
    pub fn parse(text: &str) -> Self {
        let marks = text.split(' ').filter_map(|mark| {
            let (kind, number) = mark.split_once(':')?;
            let number = u64::from_str_radix(number, 16).ok()?;
            let kinds = [Mark::Terms(number), Mark::Fit(number), Mark::Model(number)];
            Some(kinds[["terms", "fit", "model"].iter().position(|&it| it == kind)?])
        });
        Self::new(marks.collect())
    }

    fn new(mut marks: Vec<Mark>) -> Self {
        marks.sort_unstable();
        marks.dedup();
        Self(marks)
    }

    pub fn text(&self) -> String {
        let marks = self.0.iter().map(|mark| match mark {
            Mark::Terms(number) => format!("terms:{number:016x}"),
            Mark::Fit(number) => format!("fit:{number:016x}"),
            Mark::Model(number) => format!("model:{number:016x}"),
        });
        marks.collect::<Vec<_>>().join(" ")
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it names a call, whose terms are known only once that has run.
    pub fn awaits_a_call(&self) -> bool {
        self.0.iter().any(|mark| !matches!(mark, Mark::Terms(_)))
    }

    pub fn mark(&self, mut field: Field) -> Field {
        if !self.is_empty() {
            field.metadata_mut().insert(MARK.into(), self.text());
        }
        field
    }

    /// Marks the last column, which is where `vectorize` adds its vectors.
    pub fn mark_result(&self, schema: &Schema) -> SchemaRef {
        let mut fields = schema.fields().to_vec();
        if let Some(last) = fields.last_mut() {
            *last = Arc::new(self.mark(Field::clone(last)));
        }
        Arc::new(Schema::new(fields))
    }

    /// Notes the terms of the call whose result has this schema.
    pub fn record(result: &Schema, vectorizer: &Vectorizer) {
        let own = Self::of(result.fields().last().map(AsRef::as_ref));
        let mut known = TERMS_BY_CALL.lock().unwrap_or_else(PoisonError::into_inner);
        for mark in own.0.into_iter().filter(|mark| !matches!(mark, Mark::Terms(_))) {
            match terms_of(vectorizer) {
                Some(terms) => known.insert(mark, terms),
                None => known.remove(&mark),
            };
        }
    }

    /// As a model names it. Only vectors that are `stored` can bring their call's mark again.
    pub fn for_model(&self, are_stored: bool) -> Self {
        let marks = self.0.iter().flat_map(|&mark| {
            let terms = mark.terms().map(Mark::Terms);
            [terms, (are_stored || terms.is_none()).then_some(mark)]
        });
        Self::new(marks.flatten().collect())
    }

    /// Fails if its vectors count different terms. `what` are the things that hold them.
    pub fn check(&self, function: &str, what: &str) -> Result<()> {
        let is_mixed = self.0.iter().any(|a| self.0.iter().any(|b| a.differs_from(*b)));
        if is_mixed { refuse(function, what) } else { Ok(()) }
    }

    pub fn with(&self, other: &Self) -> Self {
        Self::new([&self.0[..], &other.0].concat())
    }

    /// Fails unless a `model` may label these vectors.
    pub fn check_model(&self, function: &str, model: &Self) -> Result<()> {
        const WHAT: &str = "the model and the input";
        let names_terms = model.0.iter().any(|mark| matches!(mark, Mark::Terms(_)));
        let is_another_fit = |mark: &Mark| {
            matches!(mark, Mark::Fit(_)) && mark.terms().is_none() && !model.0.contains(mark)
        };
        if names_terms && self.0.iter().any(is_another_fit) {
            return refuse(function, WHAT);
        }
        self.with(model).check(function, WHAT)
    }
}

fn terms_of(vectorizer: &Vectorizer) -> Option<u64> {
    let hashes = vectorizer.terms.iter().map(|term| hash_bytes(term.as_bytes()));
    (vectorizer.terms.len() == vectorizer.dims).then(|| hashes.fold(0, hash))
}

/// For vectors that may be of two vocabularies.
pub const SHARE_A_VOCABULARY: &str = "Fit one vocabulary, and make all the vectors from it:
  COPY (SELECT * FROM vectorize_fit(documents)) TO 'vocabulary.parquet';
  vectorize(documents, model => 'vocabulary.parquet')";

fn refuse(function: &str, what: &str) -> Result<()> {
    plan_err!(
        "{function}: {what} have vocabularies that were fitted apart, so an index means a different term in each. {SHARE_A_VOCABULARY}"
    )
}
