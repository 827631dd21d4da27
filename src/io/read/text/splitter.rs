//! Splits delimited text into records, and knows the line of each.

use csv::{ReaderBuilder, StringRecord};
use datafusion::common::{Result, plan_err};

use super::pieces::Piece;
use super::quoting::Dialect;

pub(super) struct Splitter<'a> {
    piece: &'a Piece,
    reader: csv::Reader<&'a [u8]>,
    dialect: Dialect,
    /// Where the last record starts, with the line ends before it.
    start: usize,
    /// Of the last record.
    pub line: u64,
}

impl<'a> Splitter<'a> {
    pub fn new(piece: &'a Piece, dialect: Dialect) -> Self {
        let reader = ReaderBuilder::new()
            .delimiter(dialect.delimiter)
            .quoting(dialect.quote.is_some())
            .quote(dialect.quote.unwrap_or_default())
            .escape(dialect.escape)
            .has_headers(false)
            .flexible(true)
            .from_reader(&piece.bytes[..]);
        Self { piece, reader, dialect, start: 0, line: 0 }
    }

    /// Where the last record ends, before any line end.
    pub fn end(&self) -> usize {
        let is_line_end = |byte: &&u8| matches!(byte, b'\r' | b'\n');
        let read = &self.piece.bytes[..self.reader.position().byte() as usize];
        read.len() - read.iter().rev().take_while(is_line_end).count()
    }

    /// The last record as it is written, after the line ends before it.
    fn written(&self) -> (&[u8], &[u8]) {
        let bytes = &self.piece.bytes[self.start..self.reader.position().byte() as usize];
        bytes.split_at(bytes.iter().take_while(|it| matches!(it, b'\r' | b'\n')).count())
    }

    pub fn escape_advice(&self) -> Option<&'static str> {
        self.dialect.escape_advice(self.written().1)
    }

    /// Passes over blank lines, though not over a row of empty cells.
    pub fn next(&mut self, record: &mut StringRecord) -> Result<bool> {
        loop {
            let before = self.reader.position().clone();
            self.start = before.byte() as usize;
            let outcome = self.reader.read_record(record);
            let (line_ends, written) = self.written();
            let blank_lines = line_ends.iter().filter(|&&it| it == b'\n').count() as u64;
            let line = self.piece.line + before.line() - 1 + blank_lines;
            match outcome {
                Ok(true) => {}
                Ok(false) => return Ok(false),

                Err(_) => {
                    return plan_err!(
                        "line {line} is not UTF-8. Name the file's encoding, as in encoding => 'windows-1252'."
                    );
                }
            }
            if let Some(doubt) = self.dialect.doubt(written, line, record.len()) {
                return plan_err!("{doubt}");
            }
            let has_cells = record.len() > 1 && self.dialect.delimiter != b' ';
            if has_cells || !written.trim_ascii().is_empty() {
                self.line = line;
                return Ok(true);
            }
        }
    }
}
