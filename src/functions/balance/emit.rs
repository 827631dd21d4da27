//! The last step of `balance`: each row with its part.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use datafusion::common::{Result, internal_datafusion_err};
use pknn_kernels::balance::{Assignment, Grid, Splits};
use pknn_kernels::lists_ending_at;
use serde::{Deserialize, Serialize};

use super::axes::Binning;
use super::deal::Blocking;
use super::known::KnownBlocks;
use super::order::CHUNKS;
use super::waves::DEALS;
use crate::rows::PerRow;
use crate::runtime::{Partition, Step};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct EmitParts {
    pub binning: Binning,
    pub grid: Grid,
    pub blocking: Blocking,
    pub known: Arc<KnownBlocks>,
    pub splits: Splits,
    pub columns: PerRow,
}

impl EmitParts {
    fn follow_splits(&self, deal: Assignment, ends: &[usize], bins: &[u32]) -> Vec<i64> {
        let (mut first_seats, mut seats) = (deal.seats.into_iter(), HashMap::new());
        let mut parts = Vec::with_capacity(bins.len());
        for ((rows, part), splits_before) in
            lists_ending_at(ends).zip(deal.parts).zip(deal.splits_before)
        {
            seats.clear();
            for &bin in &bins[rows] {
                let seat = seats.entry(bin).or_insert_with(|| first_seats.next().unwrap_or(0));
                parts.push(self.splits.last_part(part, splits_before, bin, *seat).into());
                *seat += 1;
            }
        }
        parts
    }
}

impl Step for EmitParts {
    const NAME: &str = "EmitPartsExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        let (bins_of, mut deals) = (self.binning.binner(&self.grid), partition.drain(DEALS));
        for (chunk, payload) in partition.drain(CHUNKS).enumerate() {
            let (payload, deal) = (
                payload?,
                deals.next().ok_or_else(|| internal_datafusion_err!("a chunk has no parts"))??,
            );
            let ends = self.blocking.ends(partition.id, chunk, &payload)?;
            let parts = if self.splits.is_empty() {
                let (known, mut dealt) =
                    (self.known.parts(&payload, &ends)?, deal.parts.into_iter());
                lists_ending_at(&ends)
                    .zip(known.into_iter().filter_map(|part| part.or_else(|| dealt.next())))
                    .flat_map(|(rows, part)| rows.map(move |_| part.into()))
                    .collect()
            } else {
                self.follow_splits(deal, &ends, &bins_of(&payload)?[0])
            };
            let parts: ArrayRef = Arc::new(Int64Array::from(parts));
            self.columns.emit_batch(partition, &payload, Some(&[parts]))?;
        }
        Ok(())
    }
}
