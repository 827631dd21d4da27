//! CSV and TSV. A row is never skipped on a guess: what does not fit the header is an error.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use csv::StringRecord;
use datafusion::common::{Result, plan_err};
use pknn_udfs::TextOptions;

use super::column_types::{Evidence, parse};
use super::splitter::Splitter;
use crate::io::read::stored::StoredFile;

/// As Parquet has it, so that it is taken for no feature.
const PANDAS_INDEX: &str = "__index_level_0__";

pub(in crate::io::read) struct Delimited {
    records: Splitter,
    options: TextOptions,
    /// Without unnamed ones at the end.
    names: Vec<String>,
    header_line: u64,
    /// The first row, of a file without a header.
    unread: Option<StringRecord>,
    /// Without ids, a row of empty cells stays, or the rows after it would get other numbers.
    has_ids: bool,
}

fn is_empty(record: &StringRecord) -> bool {
    record.as_slice().trim_start().is_empty()
}

impl Delimited {
    pub fn open(file: &StoredFile, options: &TextOptions) -> Result<Self> {
        let mut rows = Self {
            records: Splitter::open(file, options)?,
            options: options.clone(),
            names: Vec::new(),
            header_line: 0,
            unread: None,
            has_ids: false,
        };
        rows.read_header()?;
        rows.has_ids = rows.names.iter().any(|name| options.is_id(name));
        Ok(rows)
    }

    fn read_header(&mut self) -> Result<()> {
        let (mut first, is_row) = (StringRecord::new(), self.options.header == Some(false));
        loop {
            if !self.records.next(&mut first)? {
                return Ok(());
            }
            if is_row || !is_empty(&first) {
                break;
            }
        }
        let line = self.records.line;
        self.header_line = line;
        if is_row {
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

    fn next_row(&mut self, record: &mut StringRecord) -> Result<bool> {
        let columns = self.names.len();
        loop {
            match self.unread.take() {
                Some(first) => *record = first,
                None if self.records.next(record)? => {}
                None => return Ok(false),
            }
            if !is_empty(record) {
                break;
            }
            if !self.has_ids {
                *record = std::iter::repeat_n("", columns).collect();
                return Ok(true);
            }
        }
        if record.len() < columns || record.iter().skip(columns).any(|cell| !cell.trim().is_empty())
        {
            let (line, first, cells) = (self.records.line, self.header_line, record.len());
            let delimiter = char::from(self.records.dialect.delimiter);
            let layout = format!(
                "If a title stands above the header, pass skip_rows => {}. For another separator, pass delimiter => ...",
                line - 1
            );
            let advice = self.records.escape_advice().unwrap_or(&layout);
            return plan_err!(
                "split at {delimiter:?}, line {line} has {cells} cells, but line {first} has {columns}. {advice}"
            );
        }
        Ok(true)
    }

    /// What the cells of each column are, and the number of rows.
    pub fn survey(mut self) -> Result<(Vec<(String, Evidence)>, usize)> {
        let column = |name: &String| (name.clone(), Evidence::new(self.options.is_key(name)));
        let mut columns: Vec<_> = self.names.iter().map(column).collect();
        let (mut record, mut rows) = (StringRecord::new(), 0);
        while self.next_row(&mut record)? {
            for ((_, cells), cell) in columns.iter_mut().zip(&record) {
                cells.add(cell.trim(), self.records.line, self.options.notation);
            }
            rows += 1;
        }
        Ok((columns, rows))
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
                    self.options.notation,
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
