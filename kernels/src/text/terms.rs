//! Sets of terms, packed into one string.

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::random::hash_bytes;

/// Distinct terms, numbered as they came.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    text: String,
    ends: Vec<usize>,
    /// Each number is beside half of its term's hash, so that growing reads no term.
    numbers: HashTable<(u32, u32)>,
}

fn term_in<'a>(text: &'a str, ends: &[usize], number: u32) -> &'a str {
    let number = number as usize;
    &text[number.checked_sub(1).map_or(0, |before| ends[before])..ends[number]]
}

fn short_hash(term: &str) -> u32 {
    hash_bytes(term.as_bytes()) as u32
}

/// The table reads both ends of a hash.
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Terms {
    /// What a term takes beside its text, with room for the lists to double.
    pub const BYTES_PER_TERM: usize = 64;

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.text.capacity() + self.len() * Self::BYTES_PER_TERM
    }

    pub fn term(&self, number: u32) -> &str {
        term_in(&self.text, &self.ends, number)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.len() as u32).map(|number| self.term(number))
    }

    pub fn find(&self, term: &str) -> Option<u32> {
        let hash = short_hash(term);
        let is_term = |&(other, number): &(u32, u32)| other == hash && self.term(number) == term;
        self.numbers.find(spread(hash), is_term).map(|&(_, number)| number)
    }

    /// Adds the term if it is new.
    pub fn number(&mut self, term: &str) -> u32 {
        let (Self { text, ends, numbers }, hash) = (self, short_hash(term));
        let is_term =
            |&(other, number): &(u32, u32)| other == hash && term_in(text, ends, number) == term;
        match numbers.entry(spread(hash), is_term, |&(hash, _)| spread(hash)) {
            Entry::Occupied(entry) => entry.get().1,
            Entry::Vacant(entry) => {
                entry.insert((hash, ends.len() as u32));
                text.push_str(term);
                ends.push(text.len());
                ends.len() as u32 - 1
            }
        }
    }
}

impl<S: AsRef<str>> FromIterator<S> for Terms {
    fn from_iter<I: IntoIterator<Item = S>>(all: I) -> Self {
        let mut terms = Self::default();
        for term in all {
            terms.number(term.as_ref());
        }
        terms
    }
}

impl Serialize for Terms {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'a> Deserialize<'a> for Terms {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<&str>::deserialize(deserializer).map(Self::from_iter)
    }
}

/// In how many documents each term is.
#[derive(Default)]
pub struct TermCounts {
    terms: Terms,
    /// Each with the last document that it was counted for.
    counts: Vec<(u64, u64)>,
    /// Numbers the document that is being read.
    document: u64,
}

impl TermCounts {
    pub fn next_document(&mut self) {
        self.document += 1;
    }

    /// Counts `documents` more, unless the term has been counted since [`next_document`](Self::next_document).
    pub fn add(&mut self, term: &str, documents: u64) {
        let number = self.terms.number(term) as usize;
        match self.counts.get_mut(number) {
            None => self.counts.push((documents, self.document)),
            Some((_, last)) if *last == self.document => {}
            Some(count) => *count = (count.0 + documents, self.document),
        }
    }

    pub fn bytes(&self) -> usize {
        self.terms.bytes()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.terms.iter().zip(self.counts.iter().map(|&(count, _)| count))
    }
}
