//! The result of `optics`: a bar for each position, in which clusters are valleys.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use arrow::datatypes::{Fields, Float64Type, Int64Type};
use datafusion::error::Result;
use pknn_kernels::MAX_MAGNITUDE;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::axes::{Axis, Drawn, chart, colour, tick};
use super::columns::last_named;
use super::groups::group_labels;
use crate::common::numbers;

/// Of one group; the page has fewer pixels.
const MOST_BARS: i64 = 2048;

pub(super) fn reachability_columns(fields: &Fields) -> Option<[usize; 2]> {
    let columns = [last_named(fields, &["position"])?, last_named(fields, &["reachability"])?];
    columns.iter().all(|&at| fields[at].data_type().is_numeric()).then_some(columns)
}

pub(super) struct Reachability {
    columns: [usize; 2],
    groups: Vec<usize>,
    /// How many positions a bar stands for, by the greatest of them.
    width: i64,
    /// Groups are drawn side by side.
    bars: BTreeMap<Vec<String>, BTreeMap<i64, f64>>,
}

impl Reachability {
    pub fn of(fields: &Fields, groups: &[usize]) -> Option<Self> {
        Some(Self {
            columns: reachability_columns(fields)?,
            groups: groups.into(),
            width: 1,
            bars: BTreeMap::new(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.bars.is_empty()
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let positions = numbers::<Int64Type>(batch.column(self.columns[0]), -1)?;
        let heights = numbers::<Float64Type>(batch.column(self.columns[1]), 0.0)?;
        let raise = |bars: &mut BTreeMap<i64, f64>, at, height: f64| {
            bars.entry(at).and_modify(|known| *known = known.max(height)).or_insert(height);
        };
        let rows =
            group_labels(batch, &self.groups)?.into_iter().zip(positions.iter().zip(&heights));
        for (group, (&position, &height)) in
            rows.filter(|(_, it)| *it.0 >= 0 && it.1.abs() <= MAX_MAGNITUDE)
        {
            while position / self.width >= MOST_BARS {
                self.width *= 2;
                for bars in self.bars.values_mut() {
                    std::mem::take(bars)
                        .into_iter()
                        .for_each(|(at, height)| raise(bars, at / 2, height));
                }
            }
            raise(self.bars.entry(group).or_default(), position / self.width, height);
        }
        Ok(())
    }

    pub fn draw<B: DrawingBackend>(&self, page: &DrawingArea<B, Shift>) -> Drawn<B> {
        let (width, mut bars, mut start) = (self.width as f64, Vec::new(), 0.0);
        for (group, own) in self.bars.values().enumerate() {
            bars.extend(
                own.iter().map(|(&at, &height)| (start + at as f64 * width, height, group)),
            );
            start = bars.last().map_or(start, |last| last.0 + width);
        }
        // A few outliers would flatten all the valleys.
        let mut heights = Vec::from_iter(bars.iter().map(|it| it.1));
        heights.sort_by(f64::total_cmp);
        let (most, usual) = (heights[heights.len() - 1], heights[heights.len() * 9 / 10]);
        let top = 1.03 * if usual > 0.0 { most.min(4.0 * usual) } else { most }.max(1e-100);
        let x = Axis { name: "position", range: 0.0..start, tick: &tick };
        let mut chart =
            chart(page, x, Axis { name: "reachability", range: 0.0..top, tick: &tick })?;
        let bar = |(left, height, group): (f64, f64, usize)| {
            Rectangle::new(
                [(left, 0.0), (left + width, height.clamp(0.0, top))],
                colour(group).filled(),
            )
        };
        chart.draw_series(bars.into_iter().map(bar)).map(drop)
    }
}
