//! Splits a document into terms: its words without the stop words, and runs of those.

use icu_normalizer::ComposingNormalizerBorrowed;
use serde::{Deserialize, Serialize};
use unicode_segmentation::UnicodeSegmentation;

use super::{Terms, english};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum StopWords {
    English,
    /// Sorted.
    Listed(Vec<String>),
}

/// All that decides a document's terms.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Splitting {
    /// The fewest and the most words in a term.
    pub ngrams: [usize; 2],
    pub stop_words: StopWords,
}

/// Spells alike what readers take for one word.
fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    ComposingNormalizerBorrowed::new_nfc().normalize(&text.to_lowercase()).replace('’', "'")
}

/// One document's words, each followed by a space, so that a run of them is a slice.
#[derive(Default)]
pub struct Words {
    text: String,
    /// Where each starts, and then where another would.
    starts: Vec<usize>,
    ngrams: [usize; 2],
}

impl Words {
    /// With repeats.
    pub fn terms(&self) -> impl Iterator<Item = &str> {
        let runs =
            (self.ngrams[0]..=self.ngrams[1]).flat_map(|words| self.starts.windows(words + 1));
        runs.map(|run| &self.text[run[0]..run[run.len() - 1] - 1])
    }
}

pub struct Tokenizer {
    stop_words: Terms,
    words: Words,
}

impl Tokenizer {
    pub fn new(splitting: &Splitting) -> Self {
        let stop_words = match &splitting.stop_words {
            StopWords::English => english::STOP_WORDS.split(' ').collect(),
            StopWords::Listed(words) => {
                words.iter().flat_map(|word| [word.clone(), fold(word)]).collect()
            }
        };
        Self { stop_words, words: Words { ngrams: splitting.ngrams, ..Words::default() } }
    }

    /// By Unicode's word boundaries (Standard Annex 29).
    pub fn split(&mut self, text: &str) -> &Words {
        self.take(fold(text).unicode_words())
    }

    /// Takes ready tokens as they are.
    pub fn take<'a>(&mut self, tokens: impl Iterator<Item = &'a str>) -> &Words {
        let Self { stop_words, words: Words { text, starts, .. } } = self;
        text.clear();
        starts.clear();
        starts.push(0);
        let is_stop_word = |word: &str| !stop_words.is_empty() && stop_words.find(word).is_some();
        for word in tokens.filter(|word| !word.is_empty() && !is_stop_word(word)) {
            text.push_str(word);
            text.push(' ');
            starts.push(text.len());
        }
        &self.words
    }
}
