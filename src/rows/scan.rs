//! The first step of every algorithm: partitions read an input and keep its usable rows.

use std::collections::BTreeMap;

use arrow::array::{AsArray, RecordBatch};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use pknn_udfs::{Features, RowLayout};
use serde::{Deserialize, Serialize};

use super::categories::Categories;
use super::convert::Converter;
use super::dimensions::Dimensions;
use super::intake::{Intake, Totals};
use super::packing::pack;
use super::payload::{admit, read_payload};
use super::shapes::admit_shapes;
use super::standardize::unscaled;
use super::{Loaded, Numbering, Payload, Reading, Rows, Source};
use crate::common::{batch_bytes, slices};
use crate::runtime::{Coordinator, InputBatch, Mailbox, Partition, Step, mailbox};

/// Wide batches are cut to about this size before they are converted.
pub(crate) const BLOCK_BYTES: usize = 256 << 10;
/// Every row of an input of text. Their only total is their weight.
pub(crate) const DOCUMENTS: Mailbox<Payload> = mailbox!("documents");

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Scan {
    reading: Reading,
    first_partition: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ScanReport {
    totals: Totals,
    dimensions: Dimensions,
    categories: Categories,
    /// Usable or not.
    rows_by_partition: BTreeMap<usize, u64>,
    /// The bytes of the payload's largest value, and its column's name.
    widest_column: Option<(usize, String)>,
}

impl Scan {
    pub(super) async fn load(coordinator: &Coordinator, source: &Source) -> Result<Loaded> {
        let (reading, is_numbered) = (&source.reading, source.reading.layout.id.is_none());
        let (mut totals, mut counts, mut carried) = (Totals::default(), BTreeMap::new(), None);
        let (mut dimensions, mut categories) = (Dimensions::default(), Categories::default());
        let step = |first_partition| Self { reading: reading.clone(), first_partition };
        let review = |reports: Vec<ScanReport>| {
            for report in reports {
                totals.add(report.totals);
                dimensions.merge(report.dimensions, reading)?;
                categories.merge(report.categories, &reading.layout)?;
                carried = report.widest_column.max(carried.take());
                for (input_partition, count) in report.rows_by_partition {
                    *counts.entry(input_partition).or_default() += count;
                }
            }
            Ok(())
        };
        coordinator.read(&source.plan, is_numbered, step, review).await?;
        let numbering = is_numbered.then(|| Numbering::new(&counts));
        let (rows_read, dims) =
            (counts.values().sum::<u64>() - totals.filtered_rows, dimensions.dims(reading));
        Ok(Loaded {
            totals,
            rows_read,
            dims,
            dimensions,
            categories,
            numbering,
            scaling: None,
            widest_column: carried.map(|it| it.1),
        })
    }
}

impl Step for Scan {
    const NAME: &str = "ScanExec";
    type Report = ScanReport;

    fn run(&self, partition: &Partition) -> Result<ScanReport> {
        let (reading, mut intake) = (&self.reading, Intake::new(partition, &self.reading));
        let mut others = Totals::default();
        let input: Box<dyn Iterator<Item = _>> = match reading.layout.features {
            // Documents stay in order, for a result that does.
            Features::Text(_) => Box::new(partition.input()?),
            _ => Box::new(partition.shared_input()),
        };
        let read =
            convert(partition, input, reading, self.first_partition, |mut rows, mut finite| {
                if reading.is_filtered {
                    others.filtered_rows += apply_filter(&mut rows, &mut finite)? as u64;
                }
                if let Features::Text(_) = reading.layout.features {
                    others.weight += rows.payload.bytes() as u64;
                    return partition.keep(DOCUMENTS, &rows.payload);
                }
                if let Some(finite) = finite {
                    rows = intake.drop_unusable(rows, finite)?;
                }
                match rows.len() {
                    0 => Ok(()),
                    _ if reading.is_rescaled() => partition.keep(unscaled(reading.role), &rows),
                    _ => intake.accept(rows),
                }
            })?;
        let mut totals = intake.finish()?;
        totals.add(others);
        Ok(ScanReport { totals, ..read })
    }
}

/// Drops the last column of the payload, and the rows in which it is false. Returns how many.
fn apply_filter(rows: &mut Rows, finite: &mut Option<Vec<u32>>) -> Result<usize> {
    let (all, Some(passes)) = (rows.len(), rows.payload.0.pop()) else { return Ok(0) };
    let passing = Vec::from_iter(passes.as_boolean().values().set_indices_u32());
    if let Some(finite) = finite {
        *finite =
            finite.iter().filter_map(|row| Some(passing.binary_search(row).ok()? as u32)).collect();
    }
    *rows = rows.subset(passing)?;
    Ok(all - rows.len())
}

/// Visits the partition's share of the step's input, with the rows that are finite, unless all are.
pub(crate) fn read_rows(
    partition: &Partition,
    reading: &Reading,
    first_partition: usize,
    visit: impl FnMut(Rows, Option<Vec<u32>>) -> Result<()>,
) -> Result<ScanReport> {
    convert(partition, partition.input()?, reading, first_partition, visit)
}

fn convert(
    partition: &Partition,
    input: impl Iterator<Item = Result<InputBatch>>,
    reading: &Reading,
    first_partition: usize,
    mut visit: impl FnMut(Rows, Option<Vec<u32>>) -> Result<()>,
) -> Result<ScanReport> {
    let (mut converter, mut rows_by_partition) = (Converter::new(reading), BTreeMap::new());
    let mut widest_column = None;
    for read in input {
        let read = read.map_err(|error| naming_the_path(error, &reading.layout))?;
        let (input_partition, mut position) = (first_partition + read.partition, read.position);
        for batch in cut(read.batch) {
            let (mut rows, finite) =
                converter.rows(&batch, Numbering::provisional(input_partition, position))?;
            widest_column = admit(partition, reading, &batch, &rows.payload)?.max(widest_column);
            admit_shapes(partition, reading, &rows)?;
            if reading.packed > 0 {
                let packed = pack(&rows.payload.0[1..=reading.packed])?;
                rows.payload.0.splice(1..=reading.packed, [packed]);
            }
            position += batch.num_rows() as u64;
            *rows_by_partition.entry(input_partition).or_default() += batch.num_rows() as u64;
            visit(rows, finite)?;
            partition.advance(batch.num_rows());
        }
    }
    Ok(ScanReport {
        totals: Totals::default(),
        dimensions: converter.dimensions,
        categories: converter.categories,
        rows_by_partition,
        widest_column,
    })
}

/// The partition's share of the step's input, without features. Its rows' numbers give only their order.
pub(crate) fn read_payload_only(
    partition: &Partition,
    reading: &Reading,
) -> Result<impl Iterator<Item = Result<Payload>>> {
    let (mut read, layout) = (0, &reading.layout);
    Ok(partition.input()?.flat_map(move |batch| match batch {
        Ok(InputBatch { batch, partition: input_partition, .. }) => {
            let payload = cut(batch).map(|batch| {
                let first = Numbering::provisional(input_partition, read);
                read += batch.num_rows() as u64;
                let payload = read_payload(&batch, layout, first)?;
                admit(partition, reading, &batch, &payload).map(|_| payload)
            });
            payload.collect()
        }
        Err(error) => vec![Err(naming_the_path(error, layout))],
    }))
}

fn naming_the_path(error: DataFusionError, layout: &RowLayout) -> DataFusionError {
    let Some(path) = &layout.path else { return error };
    let why = error.find_root().message();
    exec_datafusion_err!("{}: cannot read '{path}': {why}", layout.function)
}

/// A piece in which large values have come together is cut again.
fn cut(batch: RecordBatch) -> std::vec::IntoIter<RecordBatch> {
    let (rows, pieces) = (batch.num_rows(), batch_bytes(&batch).div_ceil(BLOCK_BYTES));
    let mut all = Vec::new();
    for piece in slices(batch, rows.div_ceil(pieces.max(1)).max(1)) {
        match piece.num_rows() > 1 && batch_bytes(&piece) > 4 * BLOCK_BYTES {
            true => all.extend(cut(piece)),
            false => all.push(piece),
        }
    }
    all.into_iter()
}
