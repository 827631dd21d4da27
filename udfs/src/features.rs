//! The columns that place a row.

use arrow::array::{Array, AsArray, LargeListArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::{Result, internal_err, plan_err};
use serde::{Deserialize, Serialize};

use crate::columns::{Columns, value_type, why_not_numeric};
use crate::geometry::{is_geometry, is_marked, may_hold_points};
use crate::sparse::is_sparse;

pub(crate) const MAX_DIMS: usize = 16_384;

/// Positions of columns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Features {
    Scalars(Vec<usize>),
    /// Of lists, or of texts that spell them or geometries.
    Vector(usize),
    Sparse(usize),
    /// One of bytes, of lists or of integers, or any number of booleans.
    Bits(Vec<usize>),
    /// Of geometries in any encoding, or of structs with x and y.
    Point(usize, Height),
    /// Of strings, or lists of them.
    Text(usize),
}

/// What becomes of a point's z.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Height {
    Counts,
    Ignored,
    /// It is left out, so it must be the same in every row.
    Level,
}

impl Height {
    pub fn dims(self) -> usize {
        2 + usize::from(self == Self::Counts)
    }
}

impl Features {
    pub fn columns(&self) -> &[usize] {
        match self {
            Self::Scalars(columns) | Self::Bits(columns) => columns,
            Self::Vector(column)
            | Self::Sparse(column)
            | Self::Point(column, _)
            | Self::Text(column) => std::slice::from_ref(column),
        }
    }

    pub fn is_sparse(&self) -> bool {
        matches!(self, Self::Sparse(_))
    }

    /// The same columns, each at its `position` in another table.
    pub(crate) fn moved(&self, position: impl Fn(&usize) -> usize) -> Self {
        match self {
            Self::Scalars(columns) => Self::Scalars(columns.iter().map(position).collect()),
            Self::Bits(columns) => Self::Bits(columns.iter().map(position).collect()),
            Self::Vector(at) => Self::Vector(position(at)),
            Self::Sparse(at) => Self::Sparse(position(at)),
            Self::Point(at, height) => Self::Point(position(at), *height),
            Self::Text(at) => Self::Text(position(at)),
        }
    }

    /// Whether float32 holds every value exactly.
    pub fn fit_float32(&self, fields: &Fields) -> bool {
        use DataType::*;
        self.columns().iter().all(|&at| {
            let field = item_of(fields[at].data_type()).unwrap_or(&fields[at]);
            matches!(value_type(field), Boolean | Float16 | Float32 | Int8 | Int16 | UInt8 | UInt16)
        })
    }

    /// For each column, by how much of itself a few steps of arithmetic may have moved a value.
    pub fn roundings(&self, fields: &Fields) -> Vec<f64> {
        let rounding = |&at: &usize| {
            let field = item_of(fields[at].data_type()).unwrap_or(&fields[at]);
            match value_type(field) {
                // Few, since real differences begin just above.
                DataType::Float32 => 2.0 * f64::from(f32::EPSILON),
                exact if exact.is_integer() => 0.0,
                _ => 16.0 * f64::EPSILON,
            }
        };
        self.columns().iter().map(rounding).collect()
    }

    /// Unless only the rows can tell.
    pub(crate) fn dims(&self, fields: &Fields) -> Option<usize> {
        match self {
            Self::Scalars(columns) => Some(columns.len()),
            Self::Point(_, height) => Some(height.dims()),
            Self::Bits(_) => None,
            _ => match *fields[self.columns()[0]].data_type() {
                DataType::FixedSizeList(_, size) => usize::try_from(size).ok(),
                _ => None,
            },
        }
    }
}

pub fn item_of(data_type: &DataType) -> Option<&FieldRef> {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => Some(item),
        FixedSizeList(item, _) => Some(item),
        _ => None,
    }
}

pub(crate) fn is_vector(data_type: &DataType) -> bool {
    item_of(data_type).is_some_and(|item| value_type(item).is_numeric())
}

/// Whether the column places a row by itself.
pub(crate) fn is_any_vector(field: &Field) -> bool {
    is_vector(field.data_type()) || is_sparse(field.data_type()) || is_geometry(field)
}

/// The numbers of a text such as `[1, 2]`, NumPy's `[1. 2.]` or PostgreSQL's `{1,2}`, with NaN for a NULL.
pub fn parse_vector(text: &str) -> Option<Vec<f64>> {
    let inside = |(open, close): (char, char)| text.trim().strip_prefix(open)?.strip_suffix(close);
    let items = [('[', ']'), ('{', '}')].into_iter().find_map(inside)?;
    let number = |item: &str| match item.trim() {
        "null" | "NULL" | "None" => Some(f64::NAN),
        item => item.parse().ok(),
    };
    match items.contains(',') {
        true => items.split(',').map(number).collect(),
        false => items.split_whitespace().map(number).collect(),
    }
}

fn is_text(field: &Field) -> bool {
    value_type(item_of(field.data_type()).map_or(field, |item| item)).is_string()
}

/// Any kind of list as one kind, with the same items.
pub fn as_lists(column: &dyn Array) -> Result<LargeListArray> {
    let Some(item) = item_of(column.data_type()) else {
        return internal_err!("{} is no list", column.data_type());
    };
    Ok(cast(column, &DataType::LargeList(item.clone()))?.as_list().clone())
}

impl Columns<'_> {
    pub fn vector(&self, at: usize) -> Result<Features> {
        let field = &self.fields[at];
        Ok(match () {
            () if may_hold_points(field) || (is_marked(field) && !is_vector(field.data_type())) => {
                Features::Point(at, Height::Ignored)
            }
            () if is_sparse(field.data_type()) => Features::Sparse(at),
            () => Features::Vector(at),
        })
    }

    /// The column `name`; or else the only text beside the `id`, or the one called `body`.
    pub fn text(&self, name: Option<&str>, id: Option<usize>) -> Result<Features> {
        let (function, mut texts) = (self.function, self.positions(is_text));
        if texts.is_empty() {
            // A text file without rows has no types, and any column gives its empty result.
            texts = self.positions(|field| field.data_type().is_null());
            texts.drain(..texts.len().saturating_sub(1));
        }
        texts.retain(|&at| Some(at) != id);
        let at = match (name, &texts[..]) {
            (Some(name), _) => self.find(name, "text")?,
            (None, &[only]) => only,
            (None, []) => {
                return plan_err!(
                    "{function}: none of the columns {} holds text.",
                    self.list(&self.positions(|_| true))
                );
            }
            (None, &[first, ..]) => match self.lookup("body")? {
                Some(at) => at,
                None => {
                    return plan_err!(
                        "{function}: cannot choose text: {} all hold text.\nPass one, as in text => '{}'.",
                        self.list(&texts),
                        self.fields[first].name().replace('\'', "''")
                    );
                }
            },
        };
        let field = &self.fields[at];
        if !is_text(field) && !field.data_type().is_null() {
            return plan_err!(
                "{function}: '{}' holds {}, not text or lists of tokens. Cast it in a subquery.",
                field.name(),
                field.data_type()
            );
        }
        Ok(Features::Text(at))
    }

    pub fn named_features(&self, names: &[String]) -> Result<Features> {
        let function = self.function;
        if names.len() > MAX_DIMS {
            return plan_err!(
                "{function}: {} features are too many. The limit is {MAX_DIMS}.",
                names.len()
            );
        }
        let mut columns = Vec::new();
        for name in names {
            let at = self.find(name, self.naming.features)?;
            let data_type = value_type(&self.fields[at]);
            // Only the rows can tell whether such a column holds vectors.
            if names.len() == 1
                && !is_marked(&self.fields[at])
                && (data_type.is_string() || data_type.is_null())
            {
                return Ok(Features::Vector(at));
            }
            if let Some(why) = why_not_numeric(&self.fields[at]) {
                return plan_err!("{function}: the feature '{name}' holds text, since {why}.");
            }
            if is_any_vector(&self.fields[at]) || may_hold_points(&self.fields[at]) {
                if names.len() > 1 {
                    return plan_err!(
                        "{function}: the feature '{name}' is a vector, so it must be the only one. Join the features into one list in a subquery."
                    );
                }
                return self.vector(at);
            }
            if !(data_type.is_numeric() || matches!(data_type, DataType::Boolean | DataType::Null))
            {
                let kind =
                    if data_type.is_string() { "text".into() } else { data_type.to_string() };
                return plan_err!(
                    "{function}: the feature '{name}' holds {kind}, not numbers. Cast it in a subquery."
                );
            }
            if columns.contains(&at) {
                return plan_err!("{function}: the feature '{name}' is listed twice.");
            }
            columns.push(at);
        }
        Ok(Features::Scalars(columns))
    }
}
