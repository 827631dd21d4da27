//! Finds the numeric columns that hold classes: a few values, each in several rows.

use std::collections::BTreeSet;

use arrow::datatypes::Float64Type;
use datafusion::error::Result;
use pknn_kernels::balance::Bins;
use pknn_kernels::balance::quantiles::{key_of, value_of};
use pknn_udfs::balance::{Cuts, default_bins};
use serde::{Deserialize, Serialize};

use super::axes::Binning;
use super::order::CHUNKS;
use crate::common::numbers;
use crate::runtime::{Coordinator, Partition, Step};

/// Of the only column. Several have as many as they have quantiles, since their bins multiply.
const MOST_CLASSES: usize = 1000;
const LEAST_ROWS_PER_CLASS: u64 = 2;

impl Binning {
    /// If `may_cut`, each class gets a bin in place of the quantiles, which would lump rare ones together.
    pub async fn find_classes(
        &mut self,
        coordinator: &Coordinator,
        features: usize,
        rows: u64,
        may_cut: bool,
    ) -> Result<Bins> {
        let most = if self.axes.len() == 1 { MOST_CLASSES } else { default_bins(features) };
        let most = most.min((rows / LEAST_ROWS_PER_CLASS) as usize);
        let axes = self.axes.iter_mut().zip(self.columns.iter().copied());
        let (numeric, columns): (Vec<_>, Vec<_>) =
            axes.filter(|(axis, _)| !matches!(axis.cuts, Cuts::Categories(_))).unzip();
        let mut bins =
            Bins { are_classes: true, are_ordered: self.columns == columns && columns.len() == 1 };
        let reports = coordinator.run(ListValues { columns, most }).await?;
        for (at, axis) in numeric.into_iter().enumerate() {
            let keys: BTreeSet<_> = reports.iter().flat_map(|keys| &keys[at]).copied().collect();
            if keys.len() > most {
                bins.are_classes = false;
            } else if may_cut {
                axis.cuts = Cuts::Edges(keys.into_iter().skip(1).map(value_of).collect());
            }
        }
        Ok(bins)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ListValues {
    /// Positions in the payload.
    columns: Vec<usize>,
    most: usize,
}

impl Step for ListValues {
    const NAME: &str = "ListValuesExec";
    /// The keys of each column's finite values, up to one too many.
    type Report = Vec<BTreeSet<u64>>;

    fn run(&self, partition: &Partition) -> Result<Self::Report> {
        let (mut found, mut chunks) =
            (vec![BTreeSet::new(); self.columns.len()], partition.read(CHUNKS));
        while found.iter().any(|keys| keys.len() <= self.most)
            && let Some(payload) = chunks.next().transpose()?
        {
            for (keys, &at) in found.iter_mut().zip(&self.columns) {
                for &value in numbers::<Float64Type>(&payload.0[at], f64::NAN)?.iter() {
                    if keys.len() > self.most {
                        break;
                    }
                    keys.extend(value.is_finite().then(|| key_of(value)));
                }
            }
        }
        Ok(found)
    }
}
