//! The rows of one piece of delimited text, each with a cell for every column.

use std::borrow::Cow;

use memchr::{memchr_iter, memchr2_iter};

use super::pieces::Piece;
use super::quoting::Dialect;

pub(super) struct Cells<'a> {
    /// Row after row, with one byte between two cells.
    text: Cow<'a, str>,
    /// Where each cell starts, and where one more would.
    starts: Vec<usize>,
    lines: Vec<u64>,
    columns: usize,
    /// If some cells still have it at both ends.
    quote: Option<char>,
}

impl<'a> Cells<'a> {
    pub fn new(columns: usize) -> Self {
        Self { text: Cow::default(), starts: vec![0], lines: Vec::new(), columns, quote: None }
    }

    pub fn push<'b>(&mut self, cells: impl Iterator<Item = &'b str>, line: u64) {
        for cell in cells.take(self.columns) {
            self.text.to_mut().extend([cell, "\n"]);
            self.starts.push(self.text.len());
        }
        self.lines.push(line);
    }

    /// Splits a piece without the CSV parser, which is several times as fast. Gives none unless each line is
    /// a whole row that is not blank, and any quotes enclose cells that would need none.
    pub fn of_plain(piece: &'a Piece, dialect: Dialect, columns: usize) -> Option<Self> {
        let whole = str::from_utf8(&piece.bytes).ok()?;
        let text = whole.trim_start_matches(['\r', '\n']);
        let line = piece.line + whole[..whole.len() - text.len()].matches('\n').count() as u64;
        let text = text.trim_end_matches(['\r', '\n']);
        let (bytes, mut starts, mut left) = (text.as_bytes(), vec![0], columns);
        memchr_iter(b'\r', bytes).all(|at| bytes[at + 1] == b'\n').then_some(())?;
        for at in memchr2_iter(dialect.delimiter, b'\n', bytes) {
            ((left == 1) == (bytes[at] == b'\n')).then_some(())?;
            left = if left == 1 { columns } else { left - 1 };
            starts.push(at + 1);
        }
        starts.push((left == 1).then_some(text.len() + 1)?);
        let lines = (line..).take((starts.len() - 1) / columns).collect();
        let mut cells = Self { text: text.into(), starts, lines, columns, quote: None };
        let quotes = dialect.quote.map_or(0, |quote| memchr_iter(quote, bytes).count());
        if quotes > 0 {
            cells.quote = dialect.quote.filter(|_| dialect.escape.is_none()).map(char::from);
            let enclosed = (0..cells.starts.len() - 1).filter_map(|at| cells.unquoted(at));
            (2 * enclosed.count() == quotes).then_some(())?;
        }
        let is_filled = |row| (0..columns).any(|column| !cells.get(row, column).is_empty());
        (0..cells.rows()).all(is_filled).then_some(cells)
    }

    pub fn rows(&self) -> usize {
        self.lines.len()
    }

    pub fn line(&self, row: usize) -> u64 {
        self.lines[row]
    }

    #[inline]
    fn written(&self, at: usize) -> &str {
        &self.text[self.starts[at]..self.starts[at + 1] - 1]
    }

    #[inline]
    fn unquoted(&self, at: usize) -> Option<&str> {
        let quote = self.quote?;
        self.written(at).strip_prefix(quote)?.trim_end_matches('\r').strip_suffix(quote)
    }

    /// Without white space at its ends.
    #[inline]
    pub fn get(&self, row: usize, column: usize) -> &str {
        let at = row * self.columns + column;
        let cell = self.unquoted(at).unwrap_or_else(|| self.written(at));
        match cell.as_bytes() {
            [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic() => cell,
            _ => cell.trim(),
        }
    }
}
