//! The first step of every algorithm: lanes read the input and keep its usable rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use datafusion::common::hash_utils::create_hashes;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::physical_plan::repartition::REPARTITION_RANDOM_STATE;
use futures::TryStreamExt;
use pknn_kernels::random::hash;
use pknn_udfs::RowLayout;
use serde::{Deserialize, Serialize};

use super::convert::usable_rows;
use super::{Rows, Source};
use crate::lanes::{Counter, Head, Lane, Mailbox, Step, Topic, bytes_of, concat_blocks};

/// The rows that a lane read.
pub(crate) const SCANNED: Mailbox<Rows> = Mailbox::new(Topic::Scanned);
/// One in [`THINNING`] of them, so that sampling need not read spilled rows back.
pub(crate) const THINNED: Mailbox<Rows> = Mailbox::new(Topic::Thinned);
pub(crate) const THINNING: u64 = 256;

/// Wide batches are cut to about this size before they are converted.
const BLOCK_BYTES: usize = 256 << 10;
/// Thinned rows wait until there are this many bytes of them.
const THINNED_BLOCK_BYTES: usize = 16 << 10;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Scan {
    layout: RowLayout,
    first_partition: usize,
    seed: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct ScanReport {
    usable_rows: u64,
    bytes: u64,
    /// Usable or not.
    rows_by_partition: BTreeMap<usize, u64>,
}

/// What the lanes hold after the scan.
pub(crate) struct Loaded {
    pub rows: u64,
    pub bytes: u64,
    /// Present if the rows' numbers are provisional.
    pub numbering: Option<Numbering>,
}

impl Scan {
    pub async fn load(head: &Head, source: &Source, seed: u64) -> Result<Loaded> {
        let (mut portions, mut reports) =
            (head.portions(&source.plan, source.layout.id.is_none())?, Vec::new());
        while let Some(portion) = portions.try_next().await? {
            let step = Self {
                layout: source.layout.clone(),
                first_partition: portion.first_partition,
                seed,
            };
            reports.extend(head.run_over(step, portion).await?);
        }
        let rows = reports.iter().map(|report| report.usable_rows).sum();
        let bytes = reports.iter().map(|report| report.bytes).sum();
        let mut counts = BTreeMap::new();
        for (partition, count) in reports.into_iter().flat_map(|report| report.rows_by_partition) {
            *counts.entry(partition).or_default() += count;
        }
        let unusable = counts.values().sum::<u64>() - rows;
        if unusable > 0 {
            let function = &source.layout.function;
            log::warn!(target: "pknn", "{function}: unusable rows, with a NULL, NaN or infinite feature: {unusable}");
        }
        Ok(Loaded {
            rows,
            bytes,
            numbering: source.layout.id.is_none().then(|| Numbering::new(&counts)),
        })
    }
}

impl Step for Scan {
    const NAME: &str = "ScanExec";
    type Report = ScanReport;

    fn run(&self, lane: &Lane) -> Result<ScanReport> {
        let mut report = ScanReport::default();
        let mut thinned: Vec<Rows> = Vec::new();
        for batch in lane.input()? {
            let (partition, batch) = batch.map_err(|error| match &self.layout.path {
                Some(path) => exec_datafusion_err!(
                    "{}: cannot read '{path}': {}",
                    self.layout.function,
                    error.find_root().message()
                ),
                None => error,
            })?;
            let partition = self.first_partition + partition;
            for batch in cut(&batch) {
                let read = report.rows_by_partition.entry(partition).or_default();
                let rows =
                    usable_rows(&batch, &self.layout, Numbering::provisional(partition, *read))?;
                *read += batch.num_rows() as u64;
                lane.count(Counter::UnusableRows, batch.num_rows() - rows.len());
                lane.count(Counter::Rows, rows.len());
                if rows.len() == 0 {
                    continue;
                }
                report.usable_rows += rows.len() as u64;
                report.bytes += rows.bytes() as u64;
                lane.keep(SCANNED, &rows)?;

                let keys = (0..).zip(sample_key(&rows, self.seed)?);
                let chosen: Vec<u32> = keys
                    .filter(|&(_, key)| key <= u64::MAX / THINNING)
                    .map(|(row, _)| row)
                    .collect();
                if !chosen.is_empty() {
                    thinned.push(rows.take(chosen)?);
                }
                if thinned.iter().map(Rows::bytes).sum::<usize>() >= THINNED_BLOCK_BYTES {
                    lane.keep(THINNED, &concat_blocks(std::mem::take(&mut thinned))?)?;
                }
            }
        }
        if !thinned.is_empty() {
            lane.keep(THINNED, &concat_blocks(thinned)?)?;
        }
        Ok(report)
    }
}

fn cut(batch: &RecordBatch) -> impl Iterator<Item = RecordBatch> {
    let (rows, bytes) = (batch.num_rows(), batch.columns().iter().map(bytes_of).sum::<usize>());
    let step = rows.div_ceil(bytes.div_ceil(BLOCK_BYTES).max(1)).max(1);
    (0..rows).step_by(step).map(move |first| batch.slice(first, step.min(rows - first)))
}

/// A uniform number for each row; a sample is the rows whose numbers are lowest.
pub(crate) fn sample_key(rows: &Rows, seed: u64) -> Result<Vec<u64>> {
    let mut keys = vec![0; rows.len()];
    create_hashes([&rows.ids], REPARTITION_RANDOM_STATE.random_state(), &mut keys)?;
    // Ids may repeat, so the first coordinate counts too.
    for (key, point) in keys.iter_mut().zip(rows.points().rows()) {
        *key = hash(*key ^ seed, point[0].to_bits());
    }
    Ok(keys)
}

/// Numbers the rows of a parallel scan as a sequential read would.
///
/// While scanning, a row's number is its partition above its position. Once every partition's
/// length is known, [`finish`](Self::finish) closes the gaps.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Numbering {
    partition_starts: Vec<i64>,
}

impl Numbering {
    const POSITION_BITS: u32 = 40;

    fn provisional(partition: usize, position: u64) -> i64 {
        ((partition as i64) << Self::POSITION_BITS) + position as i64
    }

    pub(super) fn is_final(number: i64) -> bool {
        number >> Self::POSITION_BITS == 0
    }

    fn new(rows_by_partition: &BTreeMap<usize, u64>) -> Self {
        let (mut partition_starts, mut start) = (Vec::new(), 0);
        for (&partition, &rows) in rows_by_partition {
            partition_starts.resize(partition + 1, start);
            start += rows as i64;
        }
        Self { partition_starts }
    }

    pub fn finish(&self, rows: Rows) -> Rows {
        let numbers: Int64Array = rows.ids.as_primitive::<Int64Type>().unary(|number| {
            let position = number & ((1 << Self::POSITION_BITS) - 1);
            self.partition_starts[(number >> Self::POSITION_BITS) as usize] + position
        });
        Rows { ids: Arc::new(numbers), ..rows }
    }
}
