//! From a column's values to its bins, and the quantiles that cut it.

use std::collections::{BTreeSet, HashMap};

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, exec_err};
use pknn_kernels::balance::quantiles::{ROUNDS, Search, key_of, narrow};
use pknn_kernels::balance::{Grid, bins_of};
use pknn_udfs::balance::{Axis, Cuts, MAX_AXIS_BINS};
use serde::{Deserialize, Serialize};

use crate::common::numbers;
use crate::rows::{BLOCK_BYTES, Payload};
use crate::runtime::{Coordinator, Mailbox, Partition, Step, mailbox};

/// How to find each row's bins.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Binning {
    pub axes: Vec<Axis>,
    /// Each axis's position in the payload.
    pub columns: Vec<usize>,
}

/// The finite values of an axis that may still be a quantile.
fn candidates(axis: usize, round: u32) -> Mailbox<Vec<u64>> {
    mailbox!("quantiles").cell(axis as u32).part(round)
}

fn texts(column: &ArrayRef) -> Result<ArrayRef> {
    Ok(cast(column, &DataType::LargeUtf8)?)
}

pub(super) fn check_categories(function: &str, axis: &Axis, count: usize) -> Result<()> {
    if count > MAX_AXIS_BINS {
        let name = &axis.name;
        return exec_err!(
            "{function}: '{name}' has over {MAX_AXIS_BINS} different values, which are too many bins."
        );
    }
    Ok(())
}

impl Binning {
    /// Adds to each axis's `categories`, and keeps the values that quantiles are found among.
    pub fn survey(
        &self,
        partition: &Partition,
        payload: &Payload,
        categories: &mut [BTreeSet<String>],
    ) -> Result<()> {
        for (axis, (Axis { cuts, .. }, &at)) in self.axes.iter().zip(&self.columns).enumerate() {
            match cuts {
                Cuts::Edges(_) => {}
                Cuts::Quantiles(_) => {
                    let values = numbers::<Float64Type>(&payload.0[at], f64::NAN)?;
                    let keys = values.iter().copied().filter(|x| x.is_finite()).map(key_of);
                    partition.keep(candidates(axis, 0), &keys.collect())?;
                }
                Cuts::Categories(_) => {
                    for text in texts(&payload.0[at])?.as_string::<i64>().iter().flatten() {
                        if !categories[axis].contains(text) {
                            categories[axis].insert(text.into());
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Turns every axis of quantiles into edges.
    pub async fn find_edges(&mut self, coordinator: &Coordinator) -> Result<()> {
        let searches = self.axes.iter().enumerate().filter_map(|(at, axis)| match axis.cuts {
            Cuts::Quantiles(bins) => Some((at, Search::new(bins))),
            _ => None,
        });
        let mut searches: Vec<_> = searches.collect();
        // A few axes at a time bound the counts that partitions report.
        for searches in searches.chunks_mut(NarrowQuantiles::AXES) {
            for round in 0..ROUNDS {
                let prefixes = searches.iter().map(|(axis, it)| (*axis, it.prefixes())).collect();
                let reports = coordinator.run(NarrowQuantiles { round, prefixes }).await?;
                for (at, (_, search)) in searches.iter_mut().enumerate() {
                    let sum = |digit| reports.iter().map(|counts| counts[at][digit]).sum();
                    search.advance(&(0..reports[0][at].len()).map(sum).collect::<Vec<u64>>());
                }
            }
        }
        searches.iter().for_each(|(axis, it)| self.axes[*axis].cuts = Cuts::Edges(it.edges()));
        Ok(())
    }

    /// Gives rows their bin in each of the grid's tables.
    pub fn binner(&self, grid: &Grid) -> impl Fn(&Payload) -> Result<Vec<Vec<u32>>> {
        let lookups = self.axes.iter().map(|axis| match &axis.cuts {
            Cuts::Categories(names) => names.iter().map(String::as_str).zip(0..).collect(),
            _ => HashMap::new(),
        });
        let lookups: Vec<HashMap<&str, u32>> = lookups.collect();
        move |payload| {
            let axes = self.axes.iter().zip(&self.columns).zip(&lookups);
            let columns = axes.map(|((axis, &at), lookup)| match &axis.cuts {
                Cuts::Edges(edges) => {
                    Ok(bins_of(&numbers::<Float64Type>(&payload.0[at], f64::NAN)?, edges))
                }
                _ => {
                    let bin = |text: Option<&str>| {
                        text.and_then(|it| lookup.get(it).copied()).unwrap_or(lookup.len() as u32)
                    };
                    Ok(texts(&payload.0[at])?.as_string::<i64>().iter().map(bin).collect())
                }
            });
            Ok(grid.combine(&columns.collect::<Result<Vec<_>>>()?))
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct NarrowQuantiles {
    round: u32,
    /// With their axis.
    prefixes: Vec<(usize, Vec<u64>)>,
}

impl NarrowQuantiles {
    const AXES: usize = 4;
}

impl Step for NarrowQuantiles {
    const NAME: &str = "QuantilesExec";
    type Report = Vec<Vec<u64>>;

    fn run(&self, partition: &Partition) -> Result<Self::Report> {
        let count = |(axis, prefixes): &(usize, Vec<u64>)| {
            let mut counts = Vec::new();
            narrow(&mut Vec::new(), prefixes, self.round, &mut counts);
            for keys in partition.drain_chunks(candidates(*axis, self.round), BLOCK_BYTES / 4) {
                let mut keys = keys?;
                narrow(&mut keys, prefixes, self.round, &mut counts);
                if self.round + 1 < ROUNDS && !keys.is_empty() {
                    partition.keep(candidates(*axis, self.round + 1), &keys)?;
                }
            }
            Ok(counts)
        };
        self.prefixes.iter().map(count).collect()
    }
}
