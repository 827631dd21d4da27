//! CSV and TSV. A row is never skipped on a guess: what does not fit the header is an error.

use std::collections::HashSet;
use std::io::{Cursor, Read};
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use csv::{ErrorKind, ReaderBuilder, StringRecord};
use datafusion::common::{Result, plan_err};
use pknn_udfs::TextOptions;

use super::bytes::StoredFile;
use super::column_types::{Evidence, parse};
use super::formats::extension;

const SNIFFED_BYTES: u64 = 64 << 10;
/// Follows the file's text as a row. A quote that is left open swallows it.
const END: &str = "\0end";
/// As Parquet has it, so that it is taken for no feature.
const PANDAS_INDEX: &str = "__index_level_0__";

pub(super) struct Delimited {
    reader: csv::Reader<Box<dyn Read + Send>>,
    options: TextOptions,
    delimiter: u8,
    /// Without unnamed ones at the end.
    names: Vec<String>,
    header_line: u64,
    /// The first row, of a file without a header.
    unread: Option<StringRecord>,
    has_ended: bool,
    has_crlf: bool,
}

impl Delimited {
    pub fn open(file: &StoredFile, options: &TextOptions) -> Result<Self> {
        let (mut text, mut start) = (file.text(options)?, Vec::new());
        text.by_ref().take(SNIFFED_BYTES).read_to_end(&mut start)?;
        let sniff = || {
            let sniffed = csv_nose::Sniffer::new().sniff_bytes(&start).ok()?.dialect.delimiter;
            b",;\t| ".contains(&sniffed).then_some(sniffed)
        };
        let is_tsv = extension(&file.path).0.is_some_and(|it| it == "tsv");
        let delimiter =
            options.delimiter.or(is_tsv.then_some(b'\t')).or_else(sniff).unwrap_or(b',');
        let has_crlf = start.contains(&b'\r');
        let end = format!("{}\n{END}", if has_crlf { "\r" } else { "" });
        let text = Cursor::new(start).chain(text).chain(Cursor::new(end));
        let reader = ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(Box::new(text) as _);
        let mut rows = Self {
            reader,
            options: options.clone(),
            delimiter,
            names: Vec::new(),
            header_line: 0,
            unread: None,
            has_ended: false,
            has_crlf,
        };
        rows.read_header()?;
        Ok(rows)
    }

    fn read_header(&mut self) -> Result<()> {
        let mut first = StringRecord::new();
        if !self.next_filled(&mut first)? {
            return Ok(());
        }
        let line = self.line(&first);
        self.header_line = line;
        if self.options.header == Some(false) {
            self.names = (1..=first.len()).map(|at| format!("column_{at}")).collect();
            self.unread = Some(first);
            return Ok(());
        }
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

    /// Of the record just read. Its own position is that of any empty lines before it.
    fn line(&self, record: &StringRecord) -> u64 {
        let inner_ends = record.as_slice().bytes().filter(|&byte| byte == b'\n').count() as u64;
        // The reader stops between a CR and its LF.
        let own_end = u64::from(!self.has_crlf && !record.as_slice().ends_with(END));
        (self.reader.position().line() - inner_ends - own_end).max(1)
            + self.options.skip_rows as u64
    }

    /// The next record that has a value.
    fn next_filled(&mut self, record: &mut StringRecord) -> Result<bool> {
        while !self.has_ended {
            match self.reader.read_record(record).map_err(csv::Error::into_kind) {
                Ok(_) if record.get(0) == Some(END) => self.has_ended = true,
                Ok(true) if !record.as_slice().ends_with(END) => {
                    if !record.as_slice().trim_start().is_empty() {
                        return Ok(true);
                    }
                }
                Ok(_) => {
                    return plan_err!("a quote in line {} is never closed.", self.line(record));
                }
                Err(ErrorKind::Io(error)) => return Err(error.into()),
                Err(_) => {
                    return plan_err!(
                        "line {} is not UTF-8. Name the file's encoding, as in encoding => 'windows-1252'.",
                        self.line(record)
                    );
                }
            }
        }
        Ok(false)
    }

    fn next_row(&mut self, record: &mut StringRecord) -> Result<bool> {
        match self.unread.take() {
            Some(first) => *record = first,
            None if self.next_filled(record)? => {}
            None => return Ok(false),
        }
        let columns = self.names.len();
        if record.len() < columns || record.iter().skip(columns).any(|cell| !cell.trim().is_empty())
        {
            let (line, first, cells, delimiter) =
                (self.line(record), self.header_line, record.len(), char::from(self.delimiter));
            return plan_err!(
                "split at {delimiter:?}, line {line} has {cells} cells, but line {first} has {columns}. If a title stands above the header, pass skip_rows => {}. For another separator, pass delimiter => ...",
                line - 1
            );
        }
        Ok(true)
    }

    /// Adds every cell to its column in `columns`, which other files may share.
    pub fn survey(mut self, columns: &mut Vec<(String, Evidence)>) -> Result<()> {
        let positions = self.names.iter().map(|name| {
            let known =
                columns.iter().position(|(known, _)| known.to_lowercase() == name.to_lowercase());
            known.unwrap_or_else(|| {
                columns.push((name.clone(), Evidence::default()));
                columns.len() - 1
            })
        });
        let (positions, mut record) = (positions.collect::<Vec<_>>(), StringRecord::new());
        while self.next_row(&mut record)? {
            let line = self.line(&record);
            for (&at, cell) in positions.iter().zip(&record) {
                columns[at].1.add(cell.trim(), line, self.options.has_decimal_commas);
            }
        }
        Ok(())
    }

    /// Of those `wanted` columns that the file has.
    pub fn batches(
        mut self,
        wanted: &Schema,
        batch_size: usize,
    ) -> impl Iterator<Item = Result<RecordBatch>> + use<> {
        const BATCH_BYTES: usize = 2 << 20;
        let names: Vec<_> = self.names.iter().map(|name| name.to_lowercase()).collect();
        let found = wanted.fields().iter().filter_map(|field| {
            let lower = field.name().to_lowercase();
            Some((field.clone(), names.iter().position(|name| *name == lower)?))
        });
        let (fields, positions): (Vec<_>, Vec<_>) = found.unzip();
        let (schema, mut records) = (Arc::new(Schema::new(fields)), Vec::new());
        let mut next = move || {
            let (mut rows, mut bytes) = (0, 0);
            while rows < batch_size && bytes < BATCH_BYTES {
                records.resize_with(records.len().max(rows + 1), StringRecord::new);
                if !self.next_row(&mut records[rows])? {
                    break;
                }
                (rows, bytes) = (rows + 1, bytes + records[rows].as_slice().len());
            }
            let columns = schema.fields().iter().zip(&positions).map(|(field, &at)| {
                parse(
                    records[..rows].iter().map(|record| record[at].trim()),
                    field.data_type(),
                    self.options.has_decimal_commas,
                )
            });
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            let batch =
                RecordBatch::try_new_with_options(schema.clone(), columns.collect(), &options)?;
            Ok((rows > 0).then_some(batch))
        };
        std::iter::from_fn(move || next().transpose())
    }
}
