//! Each part's rows in each bin, and their J by its definition.

use serde::{Deserialize, Serialize};

use super::grid::Grid;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Counts {
    pub grid: Grid,
    /// By part, and then bin.
    pub rows: Vec<Vec<u64>>,
    pub blocks: u64,
    pub largest_block: u64,
}

/// The bins that have a pseudo-count: every interval, and NULL or a category once a row has it.
/// So a value that comes late changes no earlier choice.
pub(super) struct LiveBins {
    by_axis: Vec<Vec<bool>>,
    pub on_axis: Vec<usize>,
}

impl LiveBins {
    pub fn add(&mut self, grid: &Grid, bin: usize) {
        for (axis, bin) in grid.place(bin) {
            self.on_axis[axis] +=
                usize::from(!std::mem::replace(&mut self.by_axis[axis][bin], true));
        }
    }
}

impl Counts {
    pub fn new(grid: Grid, parts: usize) -> Self {
        let rows = (0..parts).map(|_| vec![0; grid.bins()]).collect();
        Self { grid, rows, blocks: 0, largest_block: 0 }
    }

    pub fn sizes(&self) -> Vec<u64> {
        self.rows.iter().map(|bins| bins[..self.grid.first_table_bins()].iter().sum()).collect()
    }

    pub(super) fn total(&self, bin: usize) -> u64 {
        self.rows.iter().map(|bins| bins[bin]).sum()
    }

    pub(super) fn live(&self) -> LiveBins {
        let by_axis = self.grid.fixed_bins();
        let on_axis = by_axis.iter().map(|bins| bins.iter().filter(|&&it| it).count()).collect();
        let mut live = LiveBins { by_axis, on_axis };
        let filled = (0..self.grid.bins()).filter(|&bin| self.total(bin) > 0);
        filled.for_each(|bin| live.add(&self.grid, bin));
        live
    }

    /// Those that a model lists, in order.
    pub fn live_bins(&self) -> Vec<usize> {
        let LiveBins { by_axis, .. } = self.live();
        let is_live =
            |&bin: &usize| self.grid.place(bin).iter().all(|&(axis, own)| by_axis[axis][own]);
        (0..self.grid.bins()).filter(is_live).collect()
    }

    /// Each part's share of J, in which a stratum counts by its share of the rows.
    pub fn divergences(&self) -> Vec<f64> {
        let (live, parts) = (self.live_bins(), self.rows.len() as f64);
        let (all_rows, mut shares) = (self.sizes().iter().sum::<u64>(), vec![0.0; self.rows.len()]);
        for stratum in self.grid.strata() {
            let position = |end| live.partition_point(|&bin| bin < end);
            let bins = &live[position(stratum.bins.start)..position(stratum.bins.end)];
            let sizes: Vec<u64> =
                self.rows.iter().map(|own| own[stratum.bins.clone()].iter().sum()).collect();
            let weight = sizes.iter().sum::<u64>() as f64 / all_rows.max(1) as f64;
            for &bin in bins {
                let share = |(own, size): (&Vec<u64>, &u64)| {
                    (own[bin] + 1) as f64 / (size + bins.len() as u64) as f64
                };
                let ps: Vec<_> = self.rows.iter().zip(&sizes).map(share).collect();
                // About their means, the sum over pairs is linear in the parts, and nothing cancels.
                let (logs, ps) =
                    (centered(ps.iter().map(|&p| libm::log(p)).collect()), centered(ps));
                let products: Vec<_> = ps.iter().zip(logs).map(|(p, log)| p * log).collect();
                let all: f64 = products.iter().sum();
                shares
                    .iter_mut()
                    .zip(products)
                    .for_each(|(share, own)| *share += weight * (parts * own + all));
            }
        }
        shares
    }
}

/// Equal values give exactly 0.
fn centered(values: Vec<f64>) -> Vec<f64> {
    let mean = values.iter().map(|x| x - values[0]).sum::<f64>() / values.len() as f64;
    values.iter().map(|x| x - values[0] - mean).collect()
}
