//! Turns documents into terms, and terms into sparse rows.

mod english;
mod terms;
mod tokenizer;
mod vectorizer;

pub use terms::{TermCounts, Terms};
pub use tokenizer::{Splitting, StopWords, Tokenizer, Words};
pub use vectorizer::{Vectorizer, inverse_frequency};
