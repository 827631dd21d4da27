//! Chooses a result's columns, and keeps no more of its rows than a picture can show.

use std::collections::HashMap;
use std::ops::Range;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Fields, Float64Type};
use datafusion::common::{Result, exec_err, plan_err};
use pknn_kernels::MAX_MAGNITUDE;
use pknn_kernels::random::{hash, hash_bytes, hash_row};
use pknn_udfs::geometry::is_geometry;
use pknn_udfs::{as_lists, is_added, is_latitude, is_longitude, item_of, value_type};

use crate::input::{coordinates, numbers};

/// With this many marks, those that hide behind others are dropped.
const MOST_MARKS: usize = 1 << 21;
/// A mark is wider than one of these cells.
const CELLS: [usize; 2] = [500, 350];
/// Beyond this, a group is not counted for the legend, and takes its colour from its hash.
const MOST_GROUPS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub at: [f64; 2],
    pub score: f32,
    /// A position in [`Scatter::groups`], or else beyond them.
    pub group: u32,
}

enum Place {
    Columns([usize; 2]),
    Geometry(usize),
    Vector(usize),
}

pub(super) struct Scatter {
    place: Place,
    pub axis_names: [String; 2],
    /// Each column with its name.
    pub colour: Option<(usize, String)>,
    pub size: Option<(usize, String)>,
    /// Each label with its rows. None is NULL's.
    pub groups: Vec<(Option<String>, u64)>,
    positions: HashMap<String, u32>,
    pub marks: Vec<Mark>,
    pub rows: u64,
    unplaced: u64,
}

impl Scatter {
    pub fn new(fields: &Fields) -> Result<Self> {
        let name = |at: usize| fields[at].name().clone();
        let ending_in = |endings: &[&str]| {
            let is_one = |name: &str| {
                endings.iter().any(|end| {
                    name.strip_suffix(end)
                        .is_some_and(|rest| rest.is_empty() || rest.ends_with('_'))
                })
            };
            fields.iter().rposition(|field| is_one(field.name()))
        };
        let (colour, size) = (ending_in(&["cluster_id", "part", "topic_id"]), ending_in(&["lof"]));
        let free: Vec<_> = (0..fields.len())
            .filter(|&at| {
                ![colour, size].contains(&Some(at)) && !name(at).eq_ignore_ascii_case("id")
            })
            .collect();
        let mut numeric: Vec<_> =
            free.iter().copied().filter(|&at| value_type(&fields[at]).is_numeric()).collect();
        numeric.sort_by_key(|&at| {
            (
                !is_longitude(&name(at)),
                !is_latitude(&name(at)),
                is_added(&fields[at]),
                fields[at].data_type().is_integer(),
            )
        });
        let has_own_numbers = numeric.iter().filter(|&&at| !is_added(&fields[at])).count() >= 2;
        let is_vector = |&&at: &&usize| {
            !has_own_numbers
                && item_of(fields[at].data_type()).is_some_and(|item| item.data_type().is_numeric())
        };
        let (place, axis_names) = match (
            free.iter().find(|&&at| is_geometry(&fields[at])),
            free.iter().find(is_vector),
            &numeric[..],
        ) {
            (Some(&at), ..) => {
                (Place::Geometry(at), ["x", "y"].map(|axis| format!("{}: {axis}", name(at))))
            }
            (_, Some(&at), _) => {
                (Place::Vector(at), [1, 2].map(|axis| format!("{}[{axis}]", name(at))))
            }
            (.., &[x, y, ..]) => (Place::Columns([x, y]), [name(x), name(y)]),
            _ => {
                return plan_err!(
                    "--plot needs a result with two numeric columns, a vector or a point geometry."
                );
            }
        };
        let [colour, size] = [colour, size].map(|column| column.map(|at| (at, name(at))));
        let (groups, positions, marks) = (vec![(None, 0)], HashMap::new(), Vec::new());
        Ok(Self { place, axis_names, colour, size, groups, positions, marks, rows: 0, unplaced: 0 })
    }

    fn places(&self, batch: &RecordBatch) -> Result<Vec<[f64; 2]>> {
        let floats = |column: &dyn Array| numbers::<Float64Type>(column, f64::NAN);
        match self.place {
            Place::Columns([x, y]) => Ok(floats(batch.column(x))?
                .iter()
                .zip(&floats(batch.column(y))?)
                .map(|(&x, &y)| [x, y])
                .collect()),
            Place::Geometry(at) => coordinates(batch.column(at), |_, what| {
                exec_err!("--plot draws only points, and a row is {what}.")
            })
            .map(|points| points.into_iter().map(|[x, y, _]| [x, y]).collect()),
            Place::Vector(at) => {
                let lists = as_lists(batch.column(at))?;
                let (items, offsets) = (floats(lists.values())?, lists.value_offsets());
                let first_two = |row: usize| {
                    items[offsets[row] as usize..offsets[row + 1] as usize]
                        .first_chunk()
                        .copied()
                        .filter(|_| lists.is_valid(row))
                };
                Ok((0..lists.len()).map(|row| first_two(row).unwrap_or([f64::NAN; 2])).collect())
            }
        }
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let scores = self
            .size
            .as_ref()
            .map(|(at, _)| numbers::<Float64Type>(batch.column(*at), 0.0))
            .transpose()?;
        let labels = self
            .colour
            .as_ref()
            .map(|(at, _)| arrow::compute::cast(batch.column(*at), &DataType::Utf8View))
            .transpose()?;
        for (row, at) in self.places(batch)?.into_iter().enumerate() {
            if !at.iter().all(|x| x.abs() <= MAX_MAGNITUDE) {
                self.unplaced += 1;
                continue;
            }
            let label = labels
                .as_ref()
                .filter(|it| it.is_valid(row))
                .map(|it| it.as_string_view().value(row));
            let group = label.map_or(0, |label| self.group_of(label));
            self.groups.get_mut(group as usize).into_iter().for_each(|(_, rows)| *rows += 1);
            self.marks.push(Mark {
                at,
                score: scores.as_ref().map_or(0.0, |it| it[row].max(0.0) as f32),
                group,
            });
            self.rows += 1;
        }
        if self.marks.len() > MOST_MARKS {
            self.thin(2);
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
        let (low, high) = self.marks.iter().fold((f64::MAX, f64::MIN), |(low, high), it| {
            (it.at[axis].min(low), it.at[axis].max(high))
        });
        let margin = if low == high { 1.0 } else { (0.03 * (high - low)).max(1e-100) }
            .max(1e-9 * high.abs());
        low - margin..high + margin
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
            self.thin(1);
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
