//! The first step of every algorithm: lanes read an input and keep its usable rows.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use datafusion::common::{Result, exec_datafusion_err};
use futures::TryStreamExt;
use pknn_udfs::{Features, RowLayout};
use serde::{Deserialize, Serialize};

use super::convert::Converter;
use super::intake::{Intake, Totals};
use super::labels::read_labels;
use super::shape::Shape;
use super::standardize::unscaled;
use super::{Labels, Loaded, Numbering, Reading, Rows, Source};
use crate::lanes::{Head, Lane, Mailbox, Step, Topic, bytes_of};

/// Wide batches are cut to about this size before they are converted.
pub(crate) const BLOCK_BYTES: usize = 256 << 10;
/// Every row of an input of text. Their only total is their weight.
pub(crate) const DOCUMENTS: Mailbox<Labels> = Mailbox::new(Topic::Documents);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Scan {
    reading: Reading,
    first_partition: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ScanReport {
    totals: Totals,
    shape: Shape,
    /// Usable or not.
    rows_by_partition: BTreeMap<usize, u64>,
}

impl Scan {
    pub(super) async fn load(head: &Head, source: &Source) -> Result<Loaded> {
        let (reading, is_numbered) = (&source.reading, source.reading.layout.id.is_none());
        let mut portions = head.portions(&source.plan, is_numbered)?;
        let (mut totals, mut counts) = (Totals::default(), BTreeMap::new());
        let mut shape = Shape::default();
        while let Some(portion) = portions.try_next().await? {
            let step = Self { reading: reading.clone(), first_partition: portion.first_partition };
            for report in head.run_over(step, portion).await? {
                totals.add(report.totals);
                shape.merge(report.shape, reading)?;
                for (partition, count) in report.rows_by_partition {
                    *counts.entry(partition).or_default() += count;
                }
            }
        }
        let numbering = is_numbered.then(|| Numbering::new(&counts));
        let (rows_read, dims) = (counts.values().sum(), shape.dims(reading));
        Ok(Loaded { totals, rows_read, dims, shape, numbering, scaling: None })
    }
}

impl Step for Scan {
    const NAME: &str = "ScanExec";
    type Report = ScanReport;

    fn run(&self, lane: &Lane) -> Result<ScanReport> {
        let (reading, mut intake) = (&self.reading, Intake::new(lane, &self.reading));
        let mut documents = Totals::default();
        let read = read_rows(lane, reading, self.first_partition, |mut rows, finite| {
            if let Features::Text(_) = reading.layout.features {
                documents.weight += rows.labels.bytes() as u64;
                return lane.keep(DOCUMENTS, &rows.labels);
            }
            if let Some(finite) = finite {
                rows = intake.drop_unusable(rows, finite)?;
            }
            match rows.len() {
                0 => Ok(()),
                _ if reading.standardizes => lane.keep(unscaled(reading.role), &rows),
                _ => intake.accept(rows),
            }
        })?;
        let mut totals = intake.finish()?;
        totals.add(documents);
        Ok(ScanReport { totals, ..read })
    }
}

/// Visits the lane's share of the step's input, with the rows that are finite, unless all are.
pub(crate) fn read_rows(
    lane: &Lane,
    reading: &Reading,
    first_partition: usize,
    mut visit: impl FnMut(Rows, Option<Vec<u32>>) -> Result<()>,
) -> Result<ScanReport> {
    let (mut converter, layout) = (Converter::new(reading), &reading.layout);
    let mut rows_by_partition = BTreeMap::new();
    for batch in batches(lane, layout)? {
        let (partition, batch) = batch?;
        let partition = first_partition + partition;
        for batch in cut(batch) {
            let read = rows_by_partition.entry(partition).or_default();
            let (rows, finite) =
                converter.rows(&batch, Numbering::provisional(partition, *read))?;
            *read += batch.num_rows() as u64;
            visit(rows, finite)?;
            lane.advance(batch.num_rows());
        }
    }
    Ok(ScanReport { totals: Totals::default(), shape: converter.shape, rows_by_partition })
}

/// The lane's share of the step's input, without features. Its rows' numbers give only their order.
pub(crate) fn read_labels_only(
    lane: &Lane,
    layout: &RowLayout,
) -> Result<impl Iterator<Item = Result<Labels>>> {
    let mut read = 0;
    Ok(batches(lane, layout)?.flat_map(move |batch| match batch {
        Ok((partition, batch)) => {
            let labels = cut(batch).map(|batch| {
                let first = Numbering::provisional(partition, read);
                read += batch.num_rows() as u64;
                read_labels(&batch, layout, first)
            });
            labels.collect()
        }
        Err(error) => vec![Err(error)],
    }))
}

/// Each with its partition.
fn batches(
    lane: &Lane,
    layout: &RowLayout,
) -> Result<impl Iterator<Item = Result<(usize, RecordBatch)>>> {
    Ok(lane.input()?.map(|batch| {
        batch.map_err(|error| match &layout.path {
            Some(path) => exec_datafusion_err!(
                "{}: cannot read '{path}': {}",
                layout.function,
                error.find_root().message()
            ),
            None => error,
        })
    }))
}

fn cut(batch: RecordBatch) -> impl Iterator<Item = RecordBatch> {
    let (rows, bytes) = (batch.num_rows(), batch.columns().iter().map(bytes_of).sum::<usize>());
    let step = rows.div_ceil(bytes.div_ceil(BLOCK_BYTES).max(1)).max(1);
    (0..rows).step_by(step).map(move |first| batch.slice(first, step.min(rows - first)))
}
