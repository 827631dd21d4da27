//! Splits delimited text into records, and knows the line of each.

use std::io::{self, Cursor, Read};

use csv::{ErrorKind, ReaderBuilder, StringRecord};
use datafusion::common::{Result, plan_err};
use pknn_udfs::TextOptions;

use super::quoting::Dialect;
use crate::io::read::formats::extension;
use crate::io::read::stored::StoredFile;

const SNIFFED_BYTES: u64 = 64 << 10;

pub(super) struct Splitter {
    reader: csv::Reader<Recorder>,
    pub dialect: Dialect,
    skipped_lines: u64,
    /// Where the last record starts.
    pub line: u64,
}

/// Keeps the bytes that the parser has taken, from those of its last record on.
struct Recorder {
    text: Box<dyn Read + Send>,
    kept: Vec<u8>,
    /// Positions in the text.
    kept_from: u64,
    needed_from: u64,
}

impl Read for Recorder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.kept.drain(..(self.needed_from - self.kept_from) as usize);
        self.kept_from = self.needed_from;
        let read = self.text.read(buffer)?;
        self.kept.extend_from_slice(&buffer[..read]);
        Ok(read)
    }
}

impl Splitter {
    pub fn open(file: &StoredFile, options: &TextOptions) -> Result<Self> {
        let (mut text, mut start) = (file.text(options)?, Vec::new());
        text.by_ref().take(SNIFFED_BYTES).read_to_end(&mut start)?;
        let sniff = || {
            let sniffed = csv_nose::Sniffer::new().sniff_bytes(&start).ok()?.dialect.delimiter;
            b",;\t| ".contains(&sniffed).then_some(sniffed)
        };
        let is_tsv = extension(file.path()).0.is_some_and(|it| it == "tsv");
        let dialect = Dialect {
            delimiter: options.delimiter.or(is_tsv.then_some(b'\t')).or_else(sniff).unwrap_or(b','),
            quote: options.quote.unwrap_or(Some(b'"')),
            escape: options.escape,
            is_quote_given: options.quote.is_some(),
        };
        let text = Box::new(Cursor::new(start).chain(text));
        let reader = ReaderBuilder::new()
            .delimiter(dialect.delimiter)
            .quoting(dialect.quote.is_some())
            .quote(dialect.quote.unwrap_or_default())
            .escape(dialect.escape)
            .has_headers(false)
            .flexible(true)
            .from_reader(Recorder { text, kept: Vec::new(), kept_from: 0, needed_from: 0 });
        Ok(Self { reader, dialect, skipped_lines: options.skip_rows as u64, line: 0 })
    }

    /// The last record as it is written, after the line ends before it.
    fn written(&self) -> (&[u8], &[u8]) {
        let Recorder { kept, kept_from, needed_from, .. } = self.reader.get_ref();
        let [start, end] = [*needed_from, self.reader.position().byte()].map(|it| it - kept_from);
        let bytes = &kept[start as usize..end as usize];
        bytes.split_at(bytes.iter().take_while(|it| matches!(it, b'\r' | b'\n')).count())
    }

    pub fn escape_advice(&self) -> Option<&'static str> {
        self.dialect.escape_advice(self.written().1)
    }

    /// Passes over blank lines, though not over a row of empty cells.
    pub fn next(&mut self, record: &mut StringRecord) -> Result<bool> {
        loop {
            let before = self.reader.position().clone();
            self.reader.get_mut().needed_from = before.byte();
            let outcome = self.reader.read_record(record).map_err(csv::Error::into_kind);
            let (line_ends, written) = self.written();
            let blank_lines = line_ends.iter().filter(|&&it| it == b'\n').count() as u64;
            let line = self.skipped_lines + before.line() + blank_lines;
            match outcome {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(ErrorKind::Io(error)) => return Err(error.into()),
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
