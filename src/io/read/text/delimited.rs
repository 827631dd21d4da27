//! CSV and TSV. A row is never skipped on a guess: what does not fit the header is an error.

use std::collections::{HashMap, HashSet};
use std::io::{Cursor, Read};
use std::iter;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use csv::StringRecord;
use datafusion::common::{Result, plan_err};
use pknn_udfs::TextOptions;

use super::cells::Cells;
use super::column_types::{Evidence, parse};
use super::pieces::{Allowance, Piece, Pieces};
use super::quoting::Dialect;
use super::splitter::Splitter;

use crate::io::read::formats::extension;
use crate::io::read::stored::StoredFile;

/// As Parquet has it, so that it is taken for no feature.
const PANDAS_INDEX: &str = "__index_level_0__";
const SNIFFED_BYTES: u64 = 64 << 10;

pub(in crate::io::read) struct Delimited {
    header: Header,
    rows: Box<dyn Iterator<Item = Result<Piece>>>,
    allowance: Allowance,
}

/// All that it takes to read a piece of a file's rows.
struct Header {
    dialect: Dialect,
    options: TextOptions,
    /// Without unnamed ones at the end.
    names: Vec<String>,
    line: u64,
}

fn is_empty(record: &StringRecord) -> bool {
    record.as_slice().trim_start().is_empty()
}

impl Header {
    /// Gives the rest of the piece, if the header is in it.
    fn find(&mut self, mut piece: Piece) -> Result<Option<Piece>> {
        let (mut first, is_row) = (StringRecord::new(), self.options.header == Some(false));
        let mut records = Splitter::new(&piece, self.dialect);
        while records.next(&mut first)? {
            self.line = records.line;
            if is_row {
                self.names = (1..=first.len()).map(|at| format!("column_{at}")).collect();
                return Ok(Some(piece));
            }
            if !is_empty(&first) {
                self.take_names(&first)?;
                return Ok(Some(piece.split_off(records.end())));
            }
        }
        Ok(None)
    }

    fn take_names(&mut self, first: &StringRecord) -> Result<()> {
        let line = self.line;
        self.names = first.iter().map(|name| name.trim().into()).collect();
        while self.names.pop_if(|name| name.is_empty()).is_some() {}
        if self.names[0].is_empty() {
            self.names[0] = PANDAS_INDEX.into();
        }
        let is_number = |name: &&String| name.replace(',', ".").parse().is_ok_and(f64::is_finite);
        if let Some(number) =
            self.names.iter().find(is_number).filter(|_| self.options.header.is_none())
        {
            return plan_err!(
                "line {line} holds the number {number}. Pass header => false if it is a row, or header => true if it names the columns."
            );
        }
        let mut seen = HashSet::new();
        match self.names.iter().find(|name| !seen.insert(name.to_lowercase())) {
            Some(name) => plan_err!(
                "line {line} names two columns {name:?}. Rename one, or pass header => false or skip_rows => ... if it is no header."
            ),
            None => Ok(()),
        }
    }

    fn cells<'a>(&self, piece: &'a Piece) -> Result<Cells<'a>> {
        let columns = self.names.len();
        if let Some(cells) = Cells::of_plain(piece, self.dialect, columns) {
            return Ok(cells);
        }
        // Without ids, a row of empty cells stays, or the rows after it would get other numbers.
        let keeps_empty_rows = !self.names.iter().any(|name| self.options.is_id(name));
        let (mut records, mut record) = (Splitter::new(piece, self.dialect), StringRecord::new());
        let mut cells = Cells::new(columns);
        while records.next(&mut record)? {
            if !is_empty(&record) {
                self.check_width(&record, &records)?;
                cells.push(record.iter(), records.line);
            } else if keeps_empty_rows {
                cells.push(iter::repeat(""), records.line);
            }
        }
        Ok(cells)
    }

    fn check_width(&self, record: &StringRecord, records: &Splitter) -> Result<()> {
        let (columns, cells) = (self.names.len(), record.len());
        if cells >= columns && record.iter().skip(columns).all(|cell| cell.trim().is_empty()) {
            return Ok(());
        }
        let (line, first, delimiter) =
            (records.line, self.line, char::from(self.dialect.delimiter));
        let layout = format!(
            "If a title stands above the header, pass skip_rows => {}. For another separator, pass delimiter => ...",
            line - 1
        );
        let advice = records.escape_advice().unwrap_or(&layout);
        plan_err!(
            "split at {delimiter:?}, line {line} has {cells} cells, but line {first} has {columns}. {advice}"
        )
    }
}

impl Delimited {
    pub fn open(file: &StoredFile, options: &TextOptions, allowance: Allowance) -> Result<Self> {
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
        let first_line = 1 + options.skip_rows as u64;
        let mut pieces = Pieces::new(
            Cursor::new(start).chain(text),
            Some(dialect),
            first_line,
            allowance.record_bytes,
        );
        let mut header = Header { dialect, options: options.clone(), names: Vec::new(), line: 0 };
        let first = pieces.find_map(|piece| piece.and_then(|it| header.find(it)).transpose());
        Ok(Self {
            rows: Box::new(first.transpose()?.map(Ok).into_iter().chain(pieces)),
            header,
            allowance,
        })
    }

    /// What the cells of each column are, and the number of rows.
    pub fn survey(self) -> Result<(Vec<(String, Evidence)>, usize)> {
        let Self { header, rows: pieces, allowance } = self;
        let blank = header.names.iter().map(|name| Evidence::new(header.options.is_key(name)));
        let (names, blank) = (header.names.clone(), Vec::from_iter(blank));
        let (mut columns, mut rows) = (blank.clone(), 0);
        let survey = move |piece| {
            let (cells, mut columns) = (header.cells(&piece)?, blank.clone());
            for (at, column) in columns.iter_mut().enumerate() {
                for row in 0..cells.rows() {
                    column.add(cells.get(row, at), cells.line(row), header.options.notation);
                }
            }
            Ok((columns, cells.rows()))
        };
        for surveyed in allowance.map(pieces, survey) {
            let (later, more) = surveyed?;
            columns.iter_mut().zip(&later).for_each(|(column, later)| column.absorb(later));
            rows += more;
        }
        Ok((names.into_iter().zip(columns).collect(), rows))
    }

    /// A batch for each piece, of those `wanted` columns that the file has.
    pub fn batches(self, wanted: &Schema) -> impl Iterator<Item = Result<RecordBatch>> + use<> {
        let Self { header, rows: pieces, allowance } = self;
        let places: HashMap<_, _> =
            header.names.iter().map(|name| name.to_lowercase()).zip(0..).collect();
        let found = wanted
            .fields()
            .iter()
            .filter_map(|field| Some((field.clone(), *places.get(&field.name().to_lowercase())?)));
        let (fields, positions): (Vec<_>, Vec<usize>) = found.unzip();
        let schema = Arc::new(Schema::new(fields));
        allowance.map(pieces, move |piece| {
            let cells = header.cells(&piece)?;
            let columns = schema.fields().iter().zip(&positions).map(|(field, &at)| {
                let column = (0..cells.rows()).map(|row| cells.get(row, at));
                parse(column, field.data_type(), header.options.notation)
            });
            let options = RecordBatchOptions::new().with_row_count(Some(cells.rows()));
            Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect(), &options)?)
        })
    }
}
