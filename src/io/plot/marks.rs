//! Keeps no more of a result's rows than a picture can show.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::datatypes::Float64Type;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::Result;
use pknn_kernels::MAX_MAGNITUDE;
use pknn_kernels::random::{hash, hash_bytes, hash_row};

use super::columns::Columns;
use super::date_line;
use super::strokes::{Kind, Strokes};
use crate::common::numbers;

/// With this many marks, those that hide behind others are dropped.
const MOST_MARKS: usize = 1 << 21;
/// A mark is wider than one of these cells.
const CELLS: [usize; 2] = [500, 350];
/// Beyond this, a group is not counted for the legend, and takes its colour from its hash.
const MOST_GROUPS: usize = 1 << 16;
/// Between the values of a label.
pub(super) const SEPARATOR: &str = ", ";

#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub at: [f64; 2],
    pub score: f32,
    /// A position in [`Scatter::groups`], or else beyond them.
    pub group: u32,
}

pub(super) struct Scatter {
    pub columns: Columns,
    /// Whether the finished marks' longitudes run on past 180.
    pub is_turned: bool,
    /// Each label with its rows. None is NULL's.
    pub groups: Vec<(Option<String>, u64)>,
    positions: HashMap<String, u32>,
    pub marks: Vec<Mark>,
    pub strokes: Strokes,
    /// With so many vertices, they are thinned.
    most_vertices: usize,
    pub rows: u64,
    unplaced: u64,
}

impl Scatter {
    pub fn new(columns: Columns) -> Self {
        let (groups, positions, marks) = (vec![(None, 0)], HashMap::new(), Vec::new());
        Self {
            columns,
            is_turned: false,
            groups,
            positions,
            marks,
            strokes: Strokes::default(),
            most_vertices: MOST_MARKS,
            rows: 0,
            unplaced: 0,
        }
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let scores = self
            .columns
            .size
            .as_ref()
            .map(|(at, _)| numbers::<Float64Type>(batch.column(*at), 0.0))
            .transpose()?;
        let colour = self.columns.colour.iter().flat_map(|(columns, _)| columns);
        let colour: Vec<_> = colour.map(|&at| batch.column(at)).collect();
        let options = FormatOptions::new().with_null("NULL");
        let parts = colour.iter().map(|column| ArrayFormatter::try_new(column, &options));
        let (parts, mut label) = (parts.collect::<Result<Vec<_>, _>>()?, String::new());
        let noise = colour.last().and_then(|labels| labels.logical_nulls());
        // For each row that is a shape, its strokes.
        let mut drawn = HashMap::new();
        let mut draw = |row, outline: &_| {
            let first = self.strokes.all.len();
            self.strokes.add_outline(outline);
            drawn.insert(row, first..self.strokes.all.len());
        };
        let (places, mut far_shapes) = (self.columns.places(batch, &mut draw)?, HashSet::new());
        let far_ends = self.columns.far_ends(batch, |row, outline| {
            self.strokes.add_outline(outline);
            far_shapes.insert(row);
        })?;
        for (row, at) in places.into_iter().enumerate() {
            if !at.iter().all(|x| x.abs() <= MAX_MAGNITUDE) {
                self.unplaced += 1;
                continue;
            }
            let mut group = 0;
            if !parts.is_empty() && noise.as_ref().is_none_or(|noise| noise.is_valid(row)) {
                label.clear();
                parts
                    .iter()
                    .try_for_each(|part| write!(label, "{SEPARATOR}{}", part.value(row)))?;
                group = self.group_of(&label[SEPARATOR.len()..]);
            }
            self.groups.get_mut(group as usize).into_iter().for_each(|(_, rows)| *rows += 1);
            self.rows += 1;
            if let Some(strokes) = drawn.remove(&row) {
                self.strokes.all[strokes].iter_mut().for_each(|stroke| stroke.group = group);
                continue;
            }
            if let Some(&[x, y]) =
                far_ends.as_ref().filter(|_| !far_shapes.contains(&row)).map(|ends| &ends[row])
            {
                // The short way, where that crosses the date line.
                let turns =
                    if self.columns.x_is_longitude { ((at[0] - x) / 360.0).round() } else { 0.0 };
                self.strokes.add(Kind::Pair, &[at, [x + 360.0 * turns, y]]);
            }
            self.marks.push(Mark {
                at,
                score: scores.as_ref().map_or(0.0, |it| it[row].max(0.0) as f32),
                group,
            });
        }
        if self.strokes.vertices > self.most_vertices {
            self.thin_strokes(4);
            self.most_vertices = MOST_MARKS.max(2 * self.strokes.vertices);
        }
        if self.marks.len() > MOST_MARKS {
            // Thinned as it will be drawn, though later rows may yet move the cut.
            let east = self.marks.iter().map(|mark| mark.at[0]).fold(f64::MIN, f64::max);
            self.turn();
            self.thin(2);
            self.marks.iter_mut().filter(|it| it.at[0] > east).for_each(|it| it.at[0] -= 360.0);
            let pairs = self
                .strokes
                .all
                .iter_mut()
                .filter(|it| it.kind == Kind::Pair)
                .map(|pair| &mut pair.paths[0]);
            pairs.filter(|ends| ends[0][0] > east).flatten().for_each(|end| end[0] -= 360.0);
        }
        Ok(())
    }

    fn group_of(&mut self, label: &str) -> u32 {
        match self.positions.get(label) {
            Some(&group) => group,
            None if self.groups.len() == MOST_GROUPS => {
                hash_bytes(label.as_bytes()) as u32 | MOST_GROUPS as u32
            }
            None => {
                self.positions.insert(label.into(), self.groups.len() as u32);
                self.groups.push((Some(label.into()), 0));
                self.groups.len() as u32 - 1
            }
        }
    }

    /// With a margin, and never empty.
    pub fn range(&self, axis: usize) -> Range<f64> {
        let places = self.marks.iter().map(|mark| mark.at).chain(self.strokes.places());
        let (low, high) = places
            .fold((f64::MAX, f64::MIN), |(low, high), at| (at[axis].min(low), at[axis].max(high)));
        let margin = if low == high { 1.0 } else { (0.03 * (high - low)).max(1e-100) }
            .max(1e-9 * high.abs());
        low - margin..high + margin
    }

    /// Joins the marks on both sides of the date line. Returns whether any moved.
    fn turn(&mut self) -> bool {
        // A shape is drawn as its file has it.
        if self.strokes.all.iter().any(|it| it.kind != Kind::Pair) {
            return false;
        }
        let longitudes = self.marks.iter().map(|mark| mark.at[0]);
        let Some(cut) = self.columns.x_is_longitude.then(|| date_line::cut(longitudes)).flatten()
        else {
            return false;
        };
        self.marks.iter_mut().filter(|mark| mark.at[0] < cut).for_each(|mark| mark.at[0] += 360.0);
        let pairs = self.strokes.all.iter_mut().map(|pair| &mut pair.paths[0]);
        pairs.filter(|ends| ends[0][0] < cut).flatten().for_each(|end| end[0] += 360.0);
        true
    }

    fn thin_strokes(&mut self, fineness: usize) {
        self.strokes.thin(&[self.range(0), self.range(1)], CELLS.map(|cells| cells * fineness));
    }

    /// Keeps one mark in each cell of a grid: that of the highest score, or else any, fairly.
    fn thin(&mut self, fineness: usize) {
        let (ranges, sides) = ([self.range(0), self.range(1)], CELLS.map(|cells| cells * fineness));
        let mut cells: Vec<Option<Mark>> = vec![None; (sides[0] + 1) * (sides[1] + 1)];
        for mark in self.marks.drain(..) {
            let [x, y] = [0, 1].map(|axis| {
                ((mark.at[axis] - ranges[axis].start) / (ranges[axis].end - ranges[axis].start)
                    * sides[axis] as f64) as usize
            });
            let held = cells[y * (sides[0] + 1) + x].get_or_insert(mark);
            if mark.depth() > held.depth() {
                *held = mark;
            }
        }
        self.marks.extend(cells.into_iter().flatten());
    }

    /// Puts the marks in the order of drawing. Returns whether there are any.
    pub fn finish(&mut self) -> bool {
        if self.rows > 0 {
            self.is_turned = self.turn();
            self.thin(1);
            self.thin_strokes(2);
            self.strokes.all.sort_by_key(|stroke| stroke.kind);
            self.marks.sort_by_cached_key(Mark::depth);
        }
        if self.rows > 0 && self.unplaced > 0 {
            log::warn!(target: "pknn", "--plot: rows without two finite coordinates: {}", self.unplaced);
        }
        self.rows > 0
    }
}

impl Mark {
    /// Higher is in front. Noise stays behind the clusters.
    fn depth(&self) -> (u32, bool, u64) {
        (self.score.to_bits(), self.group > 0, hash(0, hash_row(&self.at)))
    }
}
