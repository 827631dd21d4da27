//! `balance_report`: counts any assignment, and gives each part's share of J.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, new_empty_array};
use datafusion::common::{Result, exec_err};
use pknn_kernels::balance::{Counts, Grid, MAX_COUNTS, MAX_PARTS};
use serde::{Deserialize, Serialize};

use super::axes::Binning;
use super::order::CHUNKS;
use crate::common::result_batch;
use crate::rows::{group_keys, group_values};
use crate::runtime::{Coordinator, Partition, Step};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct CountParts {
    pub binning: Binning,
    pub grid: Grid,
}

impl CountParts {
    fn check(&self, parts: usize) -> Result<()> {
        match MAX_PARTS.min(MAX_COUNTS / self.grid.bins()) {
            most if parts > most => exec_err!(
                "balance_report: the rows have over {most} different parts, which is the limit with these bins."
            ),
            _ => Ok(()),
        }
    }

    /// `columns` are those of the result that the query uses.
    pub async fn report(
        self,
        coordinator: &Coordinator,
        columns: Vec<usize>,
    ) -> Result<EmitReport> {
        let mut by_part: BTreeMap<Vec<u8>, Vec<u64>> = BTreeMap::new();
        for (part, own) in coordinator.run(self.clone()).await?.into_iter().flatten() {
            let all = by_part.entry(part).or_insert_with(|| vec![0; own.len()]);
            all.iter_mut().zip(own).for_each(|(all, own)| *all += own);
            self.check(by_part.len())?;
        }
        let (parts, rows) = by_part.into_iter().unzip();
        let counts = Counts { rows, ..Counts::new(self.grid, 0) };
        let (rows, divergences) =
            coordinator.compute(move || (counts.sizes(), counts.divergences())).await?;
        Ok(EmitReport { parts, rows, divergences, columns })
    }
}

impl Step for CountParts {
    const NAME: &str = "CountPartsExec";
    /// Each part's key, and its rows by bin.
    type Report = HashMap<Vec<u8>, Vec<u64>>;

    fn run(&self, partition: &Partition) -> Result<Self::Report> {
        let (bins_of, mut by_part) = (self.binning.binner(&self.grid), Self::Report::new());
        for payload in partition.drain(CHUNKS) {
            let payload = payload?;
            let (tables, parts) =
                (bins_of(&payload)?, group_keys(&payload.0[payload.0.len() - 1..])?);
            for (row, part) in parts.iter().flatten().enumerate() {
                let counts = match by_part.get_mut(part) {
                    Some(counts) => counts,
                    None => {
                        self.check(by_part.len() + 1)?;
                        by_part.entry(part.into()).or_insert(vec![0; self.grid.bins()])
                    }
                };
                tables.iter().for_each(|bins| counts[bins[row] as usize] += 1);
            }
        }
        Ok(by_part)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct EmitReport {
    parts: Vec<Vec<u8>>,
    rows: Vec<u64>,
    divergences: Vec<f64>,
    columns: Vec<usize>,
}

impl Step for EmitReport {
    const NAME: &str = "EmitReportExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        if partition.id.0 > 0 {
            return Ok(());
        }
        let schema = partition.result_schema();
        let columns = self.columns.iter().zip(schema.fields()).map(|(column, field)| {
            Ok::<ArrayRef, _>(match column {
                0 => group_values(
                    self.parts.iter().map(Vec::as_slice),
                    &[new_empty_array(field.data_type())],
                )?
                .remove(0),
                1 => Arc::new(Int64Array::from_iter_values(
                    self.rows.iter().map(|&rows| rows as i64),
                )),
                _ => Arc::new(Float64Array::from(self.divergences.clone())),
            })
        });
        partition.emit(vec![result_batch(&schema, self.parts.len(), columns)?])
    }
}
