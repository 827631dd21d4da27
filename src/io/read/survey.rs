//! What each file holds, and the columns of the table that they make together.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema};
use datafusion::catalog::Session;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::stats::Precision;
use datafusion::common::{DFSchema, Result, Statistics, exec_err, plan_err};
use futures::FutureExt;
use object_store::path::Path;
use pknn_udfs::TextOptions;

use super::formats::Format;
use super::merge::merge;
use super::stored::{DAMAGED, StoredFile, blame};
use super::text::{Allowance, Delimited, Evidence, LongIntegers, describe_json};
use super::{ipc, npy, parquet};

#[derive(Debug)]
pub(super) struct Survey {
    /// All of them, but for Arrow, where it only tells some from none.
    pub rows: usize,
    pub schema: Schema,
    /// For each column, about the bytes of a row, where that is known.
    pub widths: Vec<Option<u32>>,
    /// For each column of a delimited file.
    cells: Vec<Evidence>,
    long_integers: LongIntegers,
}

impl Survey {
    fn new(schema: Schema, rows: usize) -> Self {
        Self {
            rows,
            schema,
            widths: Vec::new(),
            cells: Vec::new(),
            long_integers: LongIntegers::default(),
        }
    }

    /// An error names the file.
    pub async fn of(
        session: &dyn Session,
        file: StoredFile,
        format: Format,
        options: &TextOptions,
        allowance: Allowance,
    ) -> Result<Self> {
        let (path, options) = (file.path().clone(), options.clone());
        if format == Format::Parquet {
            let described =
                AssertUnwindSafe(parquet::describe(session, &file)).catch_unwind().await;
            let (schema, rows, widths) =
                described.unwrap_or_else(|_| exec_err!("in /{path}, {DAMAGED}"))?;
            return Ok(Self { widths, ..Self::new(schema, rows) });
        }
        let survey =
            SpawnedTask::spawn_blocking(move || Self::read(&file, format, &options, allowance))
                .await;
        survey.unwrap_or_else(|_| exec_err!("{DAMAGED}")).map_err(|error| blame(&path, &error))
    }

    fn read(
        file: &StoredFile,
        format: Format,
        options: &TextOptions,
        allowance: Allowance,
    ) -> Result<Self> {
        let width = |bytes: usize, rows: usize| u32::try_from(bytes / rows.max(1)).ok();
        Ok(match format {
            Format::Delimited => {
                let (columns, rows) = Delimited::open(file, options, allowance)?.survey()?;
                let fields = columns.iter().map(|(name, cells)| cells.field(name, rows > 0));
                let schema = Schema::new(fields.collect::<Vec<_>>());
                let widths = columns.iter().map(|(_, cells)| width(cells.bytes, rows)).collect();
                let cells = columns.into_iter().map(|(_, cells)| cells).collect();
                Self { cells, widths, ..Self::new(schema, rows) }
            }
            Format::Json => {
                let (schema, bytes, long_integers, rows) = describe_json(file, options, allowance)?;
                let widths = bytes.into_iter().map(|bytes| width(bytes, rows)).collect();
                Self { long_integers, widths, ..Self::new(schema, rows) }
            }
            _ => {
                let describe = if format == Format::Npy { npy::describe } else { ipc::describe };
                let (schema, rows) = describe(file)?;
                Self::new(schema, rows)
            }
        })
    }

    fn columns_of_cells(&self) -> impl Iterator<Item = (&String, &Evidence)> {
        self.schema.fields().iter().map(|field| field.name()).zip(&self.cells)
    }

    /// For a file that had no say in the `table`'s types, which were taken from `origin` and others.
    pub fn check_fits(&self, path: &Path, table: &Schema, origin: &Path) -> Result<()> {
        let misfit = if self.cells.is_empty() {
            let both = merge([(origin, table), (path, &self.schema)].into_iter())?;
            let both = self.long_integers.keep_digits(&both);
            let differs = |(a, b): &(&FieldRef, &FieldRef)| {
                !DFSchema::datatype_is_logically_equal(a.data_type(), b.data_type())
            };
            table.fields().iter().zip(both.fields()).find(differs).map(|(field, _)| field)
        } else {
            let own: HashMap<_, _> =
                self.columns_of_cells().map(|(name, cells)| (name.to_lowercase(), cells)).collect();
            table.fields().iter().find(|field| {
                own.get(&field.name().to_lowercase()).is_some_and(|it| !it.fits(field.data_type()))
            })
        };
        match misfit.map(|field| (field.name(), field.data_type())) {
            Some((name, data_type)) => plan_err!(
                "/{path} is new, and its '{name}' does not fit {data_type}, the type in the earlier files. Run the statement, or make the view, again."
            ),
            None => Ok(()),
        }
    }
}

/// A part without rows has no say, since its writer may have had to guess its types.
pub(super) fn columns(files: &[(&Path, &Survey)]) -> Result<Schema> {
    let filled: Vec<_> = files.iter().filter(|(_, survey)| survey.rows > 0).collect();
    let Some((_, first)) = filled.first() else {
        let schemas = files.iter().map(|(_, survey)| &survey.schema);
        let widest = schemas.max_by_key(|schema| schema.fields().len());
        return Ok(widest.cloned().unwrap_or_else(Schema::empty));
    };
    if !first.cells.is_empty() {
        return Ok(columns_of_cells(filled.iter().map(|(_, survey)| *survey)));
    }
    let mut long_integers = LongIntegers::default();
    filled.iter().for_each(|(_, survey)| long_integers.extend(&survey.long_integers));
    let schema = merge(filled.iter().map(|&&(path, survey)| (path, &survey.schema)))?;
    Ok(long_integers.keep_digits(&schema))
}

/// Headers match in any case, and every cell of every file has a say in its column's type.
fn columns_of_cells<'a>(files: impl Iterator<Item = &'a Survey>) -> Schema {
    let (mut columns, mut positions) = (Vec::<(&String, Evidence)>::new(), HashMap::new());
    for (name, cells) in files.flat_map(Survey::columns_of_cells) {
        let at = *positions.entry(name.to_lowercase()).or_insert(columns.len());
        match columns.get_mut(at) {
            Some((_, known)) => known.absorb(cells),
            None => columns.push((name, cells.clone())),
        }
    }
    Schema::new(columns.iter().map(|(name, cells)| cells.field(name, true)).collect::<Vec<_>>())
}

/// Of a scan of some files. A column's size is as if every row group were as wide as its widest, since
/// batches are sized by it.
pub(super) fn statistics(table: &Schema, files: &[Arc<Survey>]) -> Statistics {
    let mut widest = HashMap::<_, Option<u32>>::new();
    for survey in files {
        for (field, &width) in survey.schema.fields().iter().zip(&survey.widths) {
            let most = widest.entry(field.name().to_lowercase()).or_insert(width);
            *most = most.zip(width).map(|(most, width)| most.max(width));
        }
    }
    let rows = files.iter().map(|survey| survey.rows).sum();
    let mut statistics = Statistics::new_unknown(table).with_num_rows(Precision::Inexact(rows));
    for (field, column) in table.fields().iter().zip(&mut statistics.column_statistics) {
        if let Some(&Some(width)) = widest.get(&field.name().to_lowercase()) {
            column.byte_size = Precision::Inexact(rows.saturating_mul(width as usize));
        }
    }
    statistics
}
