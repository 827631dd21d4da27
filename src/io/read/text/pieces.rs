//! Cuts text into pieces of whole records, which threads then parse independently.

use std::io::Read;

use datafusion::common::{Result, human_readable_size, resources_err};
use datafusion::execution::memory_pool::MemoryPool;
use memchr::{memchr, memchr_iter, memchr2, memrchr, memrchr2};

use super::quoting::Dialect;
use crate::common::{Helpers, memory_limit};

/// A piece, and the cells that it splits into, stay in one core's cache.
const PIECE_BYTES: usize = 256 << 10;

/// A record takes several times its bytes to parse, so it may have one part in this many of the memory limit.
const RECORD_SHARE: usize = 16;
/// The least and the most that this comes to.
const RECORD_BYTES: [usize; 2] = [4 << 20, 128 << 20];

/// What a reader of text may use.
#[derive(Clone, Copy)]
pub(in crate::io::read) struct Allowance {
    helpers: Helpers,
    pub(super) record_bytes: usize,
}

impl Allowance {
    pub fn new(helpers: Helpers, pool: &dyn MemoryPool) -> Self {
        let record_bytes =
            (memory_limit(pool) / RECORD_SHARE).clamp(RECORD_BYTES[0], RECORD_BYTES[1]);
        Self { helpers, record_bytes }
    }

    /// As [`Helpers::map`]. It works no more than one longest record ahead.
    pub(super) fn map<T: Send + 'static, P: Iterator<Item = Result<Piece>>, W>(
        self,
        pieces: P,
        work: W,
    ) -> impl Iterator<Item = Result<T>> + use<T, P, W>
    where
        W: Fn(Piece) -> Result<T> + Send + Sync + 'static,
    {
        let most = self.record_bytes as f64 / self.helpers.callers as f64;
        self.helpers.map(pieces, move |piece| piece.bytes.len() as f64 / most, work)
    }
}

/// All but a file's first start with a line end, so that no parser takes their start for a file's.
pub(super) struct Piece {
    pub bytes: Vec<u8>,
    /// Of its first byte.
    pub line: u64,
}

impl Piece {
    /// Removes the bytes from `at` on, as a piece.
    pub fn split_off(&mut self, at: usize) -> Self {
        let bytes = self.bytes.split_off(at);
        Self { bytes, line: self.line + memchr_iter(b'\n', &self.bytes).count() as u64 }
    }
}

pub(super) struct Pieces<R> {
    text: R,
    /// None if each line is a record.
    dialect: Option<Dialect>,
    /// Read already. None once the text has ended or failed.
    rest: Option<Piece>,
    record_bytes: usize,
}

impl<R: Read> Pieces<R> {
    pub fn new(text: R, dialect: Option<Dialect>, first_line: u64, record_bytes: usize) -> Self {
        Self {
            text,
            dialect,
            record_bytes,
            rest: Some(Piece { bytes: Vec::new(), line: first_line }),
        }
    }
}

impl<R> Pieces<R> {
    fn too_long(&self, piece: &Piece) -> Result<Piece> {
        let line = piece.line + u64::from(piece.bytes.starts_with(b"\n"));
        let doubt =
            if self.dialect.is_some() { ", or has a quote that is never closed" } else { "" };
        let [own, most] = [self.record_bytes, RECORD_BYTES[1]].map(human_readable_size);
        resources_err!(
            "the record in line {line} is longer than {own}{doubt}. A record's limit is 1/{RECORD_SHARE} of the memory limit, and at most {most}."
        )
    }
}

impl<R: Read> Iterator for Pieces<R> {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut piece = self.rest.take()?;
        loop {
            // With the line ends before and after it.
            let room = (self.record_bytes + 2).saturating_sub(piece.bytes.len());
            if room == 0 {
                return Some(self.too_long(&piece));
            }
            // Doubling keeps the time for one long record linear.
            let wanted = PIECE_BYTES.max(piece.bytes.len()).min(room);
            piece.bytes.reserve_exact(wanted);
            match self.text.by_ref().take(wanted as u64).read_to_end(&mut piece.bytes) {
                Err(error) => return Some(Err(error.into())),
                Ok(read) if read < wanted => return Some(Ok(piece)),
                Ok(_) => {}
            }
            let end = match self.dialect {
                Some(dialect) => last_record_end(&piece.bytes, dialect),
                None => memrchr(b'\n', &piece.bytes),
            };
            if let Some(end) = end.filter(|&end| end > 0) {
                self.rest = Some(piece.split_off(end));
                return Some(Ok(piece));
            }
        }
    }
}

/// The last line end outside quotes. As in the CSV parser, only a cell's first byte can open one.
fn last_record_end(text: &[u8], dialect: Dialect) -> Option<usize> {
    let line_end = |from: usize, to: usize| Some(from + memrchr2(b'\n', b'\r', &text[from..to])?);
    let (mut last, mut at) = (None, 0);
    while let Some(quote) = dialect.quote
        && let Some(found) = memchr(quote, &text[at..]).map(|found| at + found)
    {
        (last, at) = (line_end(at, found).or(last), found + 1);
        let mut is_open =
            found == 0 || [dialect.delimiter, b'\n', b'\r'].contains(&text[found - 1]);
        while is_open {
            let mark = |rest| memchr2(quote, dialect.escape.unwrap_or(quote), rest);
            let Some(found) = text.get(at..).and_then(mark).map(|found| at + found) else {
                return last;
            };
            is_open = text[found] != quote || text.get(found + 1) == Some(&quote);
            at = found + 1 + usize::from(is_open);
        }
    }
    line_end(at, text.len()).or(last)
}

#[cfg(test)]
mod tests {
    use csv::StringRecord;
    use pknn_kernels::random::Draws;

    use super::super::cells::Cells;
    use super::super::splitter::Splitter;
    use super::*;

    fn records(piece: &Piece, dialect: Dialect) -> Option<Vec<(u64, Vec<String>)>> {
        let (mut splitter, mut record) = (Splitter::new(piece, dialect), StringRecord::new());
        let mut all = Vec::new();
        while splitter.next(&mut record).ok()? {
            all.push((splitter.line, record.iter().map(|cell| cell.trim().into()).collect()));
        }
        Some(all)
    }

    #[test]
    fn cuts_and_plain_splits_agree_with_the_csv_parser() {
        const WORDS: [&str; 12] =
            ["a", "1", ",", ",", "\n", "\r\n", "\r", "\"", "\"b\"", "\\", " ", "c,d\n"];
        let (mut draws, mut cuts, mut plain) = (Draws::new(0, 0, 0), 0, 0);
        let mut below = |limit: usize| (draws.uniform() * limit as f64) as usize;
        for _ in 0..3000 {
            let text: String = (0..below(9)).map(|_| WORDS[below(WORDS.len())]).collect();
            let (quote, escape) =
                ([None, Some(b'"'), Some(b'"')][below(3)], [None, Some(b'\\')][below(2)]);
            let dialect = Dialect { delimiter: b',', quote, escape, is_quote_given: false };
            let mut piece = Piece { bytes: text.clone().into(), line: 1 };
            let whole = records(&piece, dialect);
            if let Some(cells) = Cells::of_plain(&piece, dialect, 2) {
                let row =
                    |row| (cells.line(row), (0..2).map(|at| cells.get(row, at).into()).collect());
                assert_eq!(Some((0..cells.rows()).map(row).collect()), whole, "{text:?}");
                plain += 1;
            }
            if let Some(end) = last_record_end(&piece.bytes[..below(text.len() + 1)], dialect) {
                let rest = piece.split_off(end);
                let parts = records(&piece, dialect).zip(records(&rest, dialect));
                assert_eq!(
                    parts.map(|(first, second)| [first, second].concat()),
                    whole,
                    "{text:?}"
                );
                cuts += 1;
            }
        }
        assert!(cuts > 500 && plain > 50, "{cuts} and {plain}");
    }
}
