//! A model's `stop_words`: `english`, or a JSON list of the stop words as they were given, and then
//! of the runs that they make, each as a list.
//!
//! The runs are stored and never derived, so that a model drops just what its fit dropped.

use pknn_kernels::text::{Splitting, StopWords};
use serde_json::Value;

pub(super) const ENGLISH: &str = "english";

pub(super) fn describe(splitting: &Splitting) -> String {
    let StopWords::Listed(words) = &splitting.stop_words else { return ENGLISH.into() };
    let runs = splitting.stop_runs.iter().map(|run| Value::from(&run[..]));
    words.iter().map(|word| Value::from(&word[..])).chain(runs).collect::<Value>().to_string()
}

/// Also gives the runs.
pub(super) fn parse(text: &str) -> Option<(StopWords, Vec<Vec<String>>)> {
    if text == ENGLISH {
        return Some((StopWords::English, Vec::new()));
    }
    let entries: Vec<Value> = serde_json::from_str(text).ok()?;
    let (words, runs): (Vec<_>, Vec<_>) = entries.into_iter().partition(Value::is_string);
    let words = serde_json::from_value(words.into()).ok()?;
    Some((StopWords::Listed(words), serde_json::from_value(runs.into()).ok()?))
}
