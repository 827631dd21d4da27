//! The last step of `balance_fit`.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Int64Array, Int64Builder, ListArray, ListBuilder, StringArray, StringBuilder,
};
use arrow::datatypes::Float64Type;
use datafusion::error::Result;
use pknn_kernels::balance::Counts;
use pknn_udfs::balance::model_table::Column;
use pknn_udfs::balance::{Axis, Settings};
use pknn_udfs::model_table::FORMAT_VERSION;
use serde::{Deserialize, Serialize};

use super::describe_bin;
use crate::common::result_batch;
use crate::functions::balance::known::KnownBlocks;
use crate::runtime::{Partition, Step};

#[derive(Debug, Serialize, Deserialize)]
pub(in crate::functions::balance) struct EmitCounts {
    pub settings: Settings,
    pub counts: Counts,
    pub known: Arc<KnownBlocks>,
    pub columns: Vec<Column>,
}

impl EmitCounts {
    /// For some of a part's `bins`, which the table numbers from `first`.
    fn column(
        &self,
        column: Column,
        part: usize,
        bins: &[usize],
        first: usize,
        total: u64,
    ) -> ArrayRef {
        let Self { settings, counts, .. } = self;
        let integer = |value: Option<u64>| {
            Arc::new(Int64Array::from(vec![value.map(|it| it as i64); bins.len()]))
        };
        let text = |value: Option<&str>| Arc::new(StringArray::from(vec![value; bins.len()]));
        let lists = |item: fn(&Axis, usize) -> Option<String>| {
            let mut lists = ListBuilder::new(StringBuilder::new());
            for &bin in bins {
                lists.append_value(
                    counts
                        .grid
                        .place(bin)
                        .into_iter()
                        .map(|(axis, own)| item(&settings.axes[axis], own)),
                );
            }
            Arc::new(lists.finish())
        };
        match column {
            Column::Part => integer(Some(part as u64)),
            Column::Bin => {
                Arc::new(Int64Array::from_iter_values((first as i64..).take(bins.len())))
            }
            Column::Rows => Arc::new(Int64Array::from_iter_values(
                bins.iter().map(|&bin| counts.rows[part][bin] as i64),
            )),
            Column::BinColumns => lists(|axis, _| Some(axis.name.clone())),
            Column::BinValues => lists(|axis, bin| describe_bin(&axis.cuts, bin)),
            Column::GivenColumns => integer(Some((settings.axes.len() - settings.features) as u64)),
            Column::Algorithm => text(Some("balance")),
            Column::Method => text(Some(&settings.method)),
            Column::BlockRows => {
                integer(Some(settings.block_rows).filter(|_| settings.block_by.is_none()))
            }
            Column::BlockBy => text(settings.block_by.as_deref()),
            Column::Capacity => integer(settings.capacity),
            Column::Blocks => integer(Some(counts.blocks)),
            Column::LargestBlock => integer(Some(counts.largest_block)),
            Column::TotalRows => integer(Some(total)),
            Column::BlockHashes => {
                let mut lists = ListBuilder::new(Int64Builder::new());
                let own = self.known.0.iter().take_while(|_| first == 0);
                let own = own.filter(|&(_, &its)| its as usize == part);
                lists.values().extend(own.map(|(&hash, _)| Some(hash as i64)));
                bins.iter().for_each(|_| lists.append(true));
                Arc::new(lists.finish())
            }
            Column::Shares => {
                let lists = bins.iter().map(|_| Some(settings.shares.iter().copied().map(Some)));
                Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(lists))
            }
            Column::FormatVersion => integer(Some(FORMAT_VERSION as u64)),
        }
    }
}

impl Step for EmitCounts {
    const NAME: &str = "EmitCountsExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        if partition.id.0 > 0 {
            return Ok(());
        }
        let (live, total, step) =
            (self.counts.live_bins(), self.counts.sizes().iter().sum(), partition.batch_size());
        for part in 0..self.counts.rows.len() {
            for (at, bins) in live.chunks(step).enumerate() {
                let columns = self
                    .columns
                    .iter()
                    .map(|&it| Ok(self.column(it, part, bins, at * step, total)));
                partition.emit(vec![result_batch(
                    &partition.result_schema(),
                    bins.len(),
                    columns,
                )?])?;
            }
        }
        Ok(())
    }
}
