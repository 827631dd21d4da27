//! Streams the rows with their clusters.

use std::sync::Arc;

use arrow::array::Int64Array;
use datafusion::error::Result;
use pknn_kernels::density::NO_ELEMENT;
use serde::{Deserialize, Serialize};

use super::links::{Assignment, assignment};
use super::numbers::cluster_numbers;
use crate::density::locations::{cell_and_position, emit_members};
use crate::input::Leftovers;
use crate::lanes::{Lane, Step};
use crate::per_row::PerRow;
use crate::search::Search;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct EmitClusters {
    /// With none, no row is usable.
    pub search: Option<Search>,
    pub output: PerRow,
    pub leftovers: Leftovers,
}

impl Step for EmitClusters {
    const NAME: &str = "EmitClustersExec";
    type Report = ();

    fn run(&self, lane: &Lane) -> Result<()> {
        if let Some(search) = &self.search {
            for home in search.directory.cells_of(lane.id) {
                let mut numbers = Vec::new();
                for numbered in lane.drain_chunks(cluster_numbers(home), usize::MAX) {
                    let numbered = numbered?;
                    numbers.resize(numbered.keys.len(), 0);
                    for (&key, number) in numbered.keys.iter().zip(numbered.numbers) {
                        numbers[cell_and_position(key).1] = number;
                    }
                }
                let Assignment { parts, is_core } = lane.take_all(assignment(home))?;
                let clusters: Int64Array = parts
                    .iter()
                    .map(|&part| (part != NO_ELEMENT).then(|| numbers[part as usize]))
                    .collect();
                emit_members(
                    lane,
                    search,
                    home,
                    &self.output,
                    &[Arc::new(clusters), Arc::new(is_core)],
                )?;
            }
        }
        self.output.emit_leftovers(lane, &self.leftovers)
    }
}
