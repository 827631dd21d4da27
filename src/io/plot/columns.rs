//! Chooses the columns that give a mark its place, its colour and its size.

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{Field, Fields, Float64Type};
use datafusion::common::{Result, plan_err};
use pknn_kernels::shapes::Outline;
use pknn_udfs::geometry::{encoding, is_geometry, is_in_degrees, point_coordinates};
use pknn_udfs::{as_lists, is_added, is_latitude, is_longitude, item_of, value_type};

use crate::common::numbers;

#[derive(Clone, Copy)]
enum Place {
    Columns([usize; 2]),
    Geometry(usize),
    Vector(usize),
}

pub(super) struct Columns {
    place: Place,
    /// In a join, where the other end of a pair is.
    far_end: Option<Place>,
    pub axis_names: [String; 2],
    pub x_is_longitude: bool,
    /// The columns whose values together have one colour, with their names.
    pub colour: Option<(Vec<usize>, String)>,
    pub size: Option<(usize, String)>,
}

/// What a join adds about the other row of a pair.
fn is_neighbors(field: &Field) -> bool {
    field.name().starts_with("neighbor_")
}

/// The last column with one of these names after any prefix, the row's own before its neighbour's.
pub(super) fn last_named(fields: &Fields, endings: &[&str]) -> Option<usize> {
    let is_one = |name: &str| {
        let mut prefixes = endings.iter().filter_map(|end| name.strip_suffix(end));
        prefixes.any(|prefix| prefix.is_empty() || prefix.ends_with('_'))
    };
    let named = (0..fields.len()).filter(|&at| is_one(fields[at].name()));
    named.max_by_key(|&at| !is_neighbors(&fields[at]))
}

pub(super) fn label_column(fields: &Fields) -> Option<usize> {
    last_named(fields, &["cluster_id", "part", "topic_id"])
}

impl Columns {
    /// Equal labels are one cluster only where the `groups` columns are equal too.
    pub fn choose(fields: &Fields, groups: &[usize]) -> Result<Self> {
        let name = |at: usize| fields[at].name().clone();
        let (label, size) = (label_column(fields), last_named(fields, &["lof"]));
        let free: Vec<_> = (0..fields.len())
            .filter(|&at| ![label, size].contains(&Some(at)) && !groups.contains(&at))
            .filter(|&at| !name(at).eq_ignore_ascii_case("id"))
            .collect();
        let without = |unwanted: fn(&Field) -> bool| {
            Vec::from_iter(free.iter().copied().filter(|&at| !unwanted(&fields[at])))
        };
        let candidates = [without(|it| is_neighbors(it) || is_added(it)), free.clone()];
        let Some(place) = candidates.iter().find_map(|columns| Place::among(fields, columns))
        else {
            return plan_err!(
                "--plot needs a result with two numeric columns, a vector or a geometry."
            );
        };
        let (axis_names, x_is_longitude) = match place {
            Place::Columns([x, y]) => ([name(x), name(y)], is_longitude(&name(x))),
            Place::Geometry(at) => {
                (["x", "y"].map(|axis| format!("{}: {axis}", name(at))), is_in_degrees(&fields[at]))
            }
            Place::Vector(at) => ([1, 2].map(|axis| format!("{}[{axis}]", name(at))), false),
        };
        let colour = label.map(|label| {
            let columns = [groups, &[label]].concat();
            let names = Vec::from_iter(columns.iter().map(|&at| name(at))).join(", ");
            (columns, names)
        });
        Ok(Self {
            far_end: place.far_end(fields),
            place,
            axis_names,
            x_is_longitude,
            colour,
            size: size.map(|at| (at, name(at))),
        })
    }

    /// Each row's, or NaN. A line or a polygon goes to `draw`, and has its first vertex for a place.
    pub fn places(
        &self,
        batch: &RecordBatch,
        draw: impl FnMut(usize, &Outline),
    ) -> Result<Vec<[f64; 2]>> {
        self.place.read(batch, draw)
    }

    pub fn far_ends(
        &self,
        batch: &RecordBatch,
        draw: impl FnMut(usize, &Outline),
    ) -> Result<Option<Vec<[f64; 2]>>> {
        self.far_end.map(|place| place.read(batch, draw)).transpose()
    }
}

impl Place {
    fn far_end(self, fields: &Fields) -> Option<Self> {
        let theirs = |at: usize| Some(fields.find(&format!("neighbor_{}", fields[at].name()))?.0);
        let geometry =
            |wanted: fn(&Field) -> bool| fields.iter().position(|it| is_geometry(it) && wanted(it));
        let other = geometry(|it| it.name() == "nearest_point").or_else(|| geometry(is_neighbors));
        match self {
            Self::Geometry(own) => other.filter(|&at| at != own).map(Self::Geometry),
            _ if other.is_some() => other.map(Self::Geometry),
            Self::Columns([x, y]) => Some(Self::Columns([theirs(x)?, theirs(y)?])),
            Self::Vector(at) => {
                theirs(at).filter(|&it| item_of(fields[it].data_type()).is_some()).map(Self::Vector)
            }
        }
    }

    fn read(
        self,
        batch: &RecordBatch,
        mut draw: impl FnMut(usize, &Outline),
    ) -> Result<Vec<[f64; 2]>> {
        let floats = |column: &dyn Array| numbers::<Float64Type>(column, f64::NAN);
        match self {
            Place::Columns([x, y]) => Ok(floats(batch.column(x))?
                .iter()
                .zip(&floats(batch.column(y))?)
                .map(|(&x, &y)| [x, y])
                .collect()),
            Place::Geometry(at) => point_coordinates(
                batch.column(at),
                encoding(batch.schema_ref().field(at)),
                |row, shape| {
                    let outline = shape.map_err(|it| it.in_call_of("--plot"))?.1;
                    if !outline.is_usable() {
                        return Ok([f64::NAN; 2]);
                    }
                    draw(row, outline);
                    Ok(outline.vertices[0])
                },
            )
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

    fn among(fields: &Fields, columns: &[usize]) -> Option<Self> {
        let first =
            |wanted: fn(&Field) -> bool| columns.iter().copied().find(|&at| wanted(&fields[at]));
        let mut numeric = columns.to_vec();
        numeric.retain(|&at| value_type(&fields[at]).is_numeric());
        numeric.sort_by_key(|&at| (is_added(&fields[at]), fields[at].data_type().is_integer()));
        let pair = degrees(fields, &numeric).or(numeric.first_chunk().copied());
        let vector =
            first(|it| item_of(it.data_type()).is_some_and(|item| item.data_type().is_numeric()));
        let has_own_numbers =
            pair.is_some_and(|pair| pair.iter().all(|&at| !is_added(&fields[at])));
        (first(is_geometry).map(Self::Geometry))
            .or(vector.filter(|_| !has_own_numbers).map(Self::Vector))
            .or(pair.map(Self::Columns))
    }
}

/// The first longitude, and the latitude whose name is most like its own, as `pickup_lat` is
/// like `pickup_lon`.
fn degrees(fields: &Fields, numeric: &[usize]) -> Option<[usize; 2]> {
    let x = numeric.iter().copied().find(|&at| is_longitude(fields[at].name()))?;
    let unshared = |&y: &usize| {
        let (a, b) = (fields[x].name().bytes(), fields[y].name().bytes());
        let prefix = a.clone().zip(b.clone()).take_while(|(a, b)| a == b).count();
        let suffix = a.rev().zip(b.clone().rev()).take_while(|(a, b)| a == b).count();
        b.len().saturating_sub(prefix + suffix)
    };
    let latitudes = numeric.iter().copied().filter(|&at| is_latitude(fields[at].name()));
    Some([x, latitudes.min_by_key(unshared)?])
}
