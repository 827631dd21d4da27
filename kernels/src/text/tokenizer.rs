//! Splits a document into terms: its words without the stop words, and runs of those.

use std::collections::BTreeSet;

use icu_normalizer::ComposingNormalizerBorrowed;
use serde::{Deserialize, Serialize};
use unicode_segmentation::UnicodeSegmentation;

use super::english;
use super::terms::Terms;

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
    /// The words of each stop word that a text does not split into just itself, such as `e-mail`.
    pub stop_runs: Vec<Vec<String>>,
}

impl Splitting {
    pub fn new(ngrams: [usize; 2], stop_words: StopWords) -> Self {
        let mut stop_runs = BTreeSet::new();
        if let StopWords::Listed(listed) = &stop_words {
            for folded in listed.iter().map(|word| fold(word)) {
                let run: Vec<_> = folded.unicode_words().map(String::from).collect();
                if run.first().is_some_and(|first| *first != folded) {
                    stop_runs.insert(run);
                }
            }
        }
        Self { ngrams, stop_words, stop_runs: stop_runs.into_iter().collect() }
    }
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
    /// Their words are joined by spaces.
    stop_runs: Terms,
    /// These two spare most words a search among the runs.
    run_starts: Terms,
    run_lengths: BTreeSet<usize>,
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
        let runs = &splitting.stop_runs;
        Self {
            stop_words,
            stop_runs: runs.iter().map(|run| run.join(" ")).collect(),
            run_starts: runs.iter().filter_map(|run| run.first()).collect(),
            run_lengths: runs.iter().map(Vec::len).collect(),
            words: Words { ngrams: splitting.ngrams, ..Words::default() },
        }
    }

    /// By Unicode's word boundaries (Standard Annex 29).
    pub fn split(&mut self, text: &str) -> &Words {
        let text = fold(text);
        if self.stop_runs.is_empty() {
            return self.take(text.unicode_words());
        }
        let (words, mut dropped_until) = (text.unicode_words().collect::<Vec<_>>(), 0);
        let kept = (0..words.len()).filter(|&at| {
            dropped_until = dropped_until.max(at + self.longest_stop_run(&words[at..]));
            at >= dropped_until
        });
        let kept: Vec<_> = kept.map(|at| words[at]).collect();
        self.take(kept.into_iter())
    }

    /// How many of the first `words` make one, or 0.
    fn longest_stop_run(&self, words: &[&str]) -> usize {
        if self.run_starts.find(words[0]).is_none() {
            return 0;
        }
        let is_run = |&length: &usize| self.stop_runs.find(&words[..length].join(" ")).is_some();
        self.run_lengths.range(..=words.len()).copied().rfind(is_run).unwrap_or(0)
    }

    /// Takes ready tokens as they are.
    pub fn take<'a>(&mut self, tokens: impl Iterator<Item = &'a str>) -> &Words {
        let Self { stop_words, words: Words { text, starts, .. }, .. } = self;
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
