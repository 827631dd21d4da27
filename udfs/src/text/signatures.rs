//! The arguments of `vectorize` and `lda`.

use super::WEIGHTINGS;
use crate::clustering::{CHECKPOINT, ID, MAX_ITER, MODEL, RESTARTS, SEED};
use crate::per_row::{LOG_LIKELIHOOD, PREFIX};
use crate::signature::{Omitted, argument};
use crate::{Argument, Kind, Signature};

pub const MAX_NGRAM: i64 = 16;
pub const MAX_TOPICS: i64 = 4096;
pub const MIN_PRIOR: f64 = 1e-9;
pub const MAX_PRIOR: f64 = 1e6;

pub static VECTORIZE: Signature = Signature {
    name: "vectorize",
    summary: "Adds each document's sparse vector of terms.",
    positional: 1,
    arguments: &[INPUT, TEXT, NGRAMS, WEIGHTING, MIN_DF, MAX_DF, STOP_WORDS, ROW_ID, MODEL, PREFIX],
};
pub static VECTORIZE_FIT: Signature = Signature {
    name: "vectorize_fit",
    summary: "Returns the vocabulary, as a model.",
    arguments: &[INPUT, TEXT, NGRAMS, WEIGHTING, MIN_DF, MAX_DF, STOP_WORDS, ROW_ID],
    ..VECTORIZE
};

/// Those of `lda_fit`, and then `$last`.
macro_rules! lda_arguments {
    ($($last:expr),*) => {
        &[
            INPUT, K, TEXT, ALPHA, ETA, NGRAMS, MIN_DF, TOPIC_MAX_DF, STOP_WORDS, ID, MAX_ITER, TOL,
            SEED, RESTARTS, INIT, CHECKPOINT, $($last),*
        ]
    };
}

pub static LDA: Signature = Signature {
    name: "lda",
    summary: "Adds each document's topic and topic weights.",
    positional: 2,
    arguments: lda_arguments!(MODEL, PREFIX, LOG_LIKELIHOOD),
};
pub static LDA_FIT: Signature = Signature {
    name: "lda_fit",
    summary: "Returns the topics, as a model.",
    arguments: lda_arguments!(),
    ..LDA
};

const INPUT: Argument =
    argument("input", Kind::Input, Omitted::Error, "The documents, one in each row.");
const TEXT: Argument = argument(
    "text",
    Kind::Column,
    Omitted::Inferred,
    "The column of text, or of lists of ready tokens. Left out: the only such column beside the id, or else 'body'.",
);
const NGRAMS: Argument = argument(
    "ngrams",
    Kind::Range(1, MAX_NGRAM),
    Omitted::Range(1, 1),
    "The fewest and the most consecutive words that make a term.",
);
const WEIGHTING: Argument = argument(
    "weighting",
    Kind::Choice(&WEIGHTINGS),
    Omitted::Choice("tfidf"),
    "Whether a vector holds counts times smoothed idf, scaled to a length of 1, or plain counts.",
);
const MIN_DF: Argument = argument(
    "min_df",
    Kind::Frequency,
    Omitted::Integer(1),
    "Drops the terms that are in fewer documents.",
);
const MAX_DF: Argument = argument(
    "max_df",
    Kind::Frequency,
    Omitted::Number(1.0),
    "Drops the terms that are in more documents.",
);
const TOPIC_MAX_DF: Argument = Argument {
    omitted: Omitted::Inferred,
    description: "Drops the terms that are in more documents. Left out: 0.5 from 100 documents up, and else 1.0.",
    ..MAX_DF
};
const STOP_WORDS: Argument = argument(
    "stop_words",
    Kind::Words("english"),
    Omitted::Inferred,
    "Words or phrases to drop before terms are made. Left out: none.",
);
const ROW_ID: Argument = Argument {
    description: "The column that names a row. Left out: the column 'id', or else the row's number from 0.",
    ..ID
};
const K: Argument = argument(
    "k",
    Kind::Integer(1, MAX_TOPICS),
    Omitted::Inferred,
    "How many topics to find. Needed unless there is an init or a model.",
);
const ALPHA: Argument = argument(
    "alpha",
    Kind::Number(MIN_PRIOR, MAX_PRIOR),
    Omitted::Inferred,
    "The higher, the more evenly a document is shared among topics. Left out: 1/k.",
);
const ETA: Argument = Argument {
    name: "eta",
    description: "The higher, the more evenly a topic is spread over terms. Left out: 1/k.",
    ..ALPHA
};
const TOL: Argument = argument(
    "tol",
    Kind::Number(0.0, f64::MAX),
    Omitted::Number(1e-4),
    "A fit stops when its bound moves by at most this for each term of the documents. 0 runs every iteration.",
);
const INIT: Argument = argument(
    "init",
    Kind::Input,
    Omitted::Inferred,
    "A model, or any table with 'topic_id', 'term' and 'weight' columns, to start from. Left out: k-means clusters of the documents.",
);
