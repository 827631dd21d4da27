//! Chooses the columns that place a row.

use arrow::array::{Array, AsArray, LargeListArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::{Result, internal_err, plan_err};
use serde::{Deserialize, Serialize};

use crate::columns::{Columns, is_added, is_folder, value_type, why_not_numeric};
use crate::geometry::{encoding, is_geometry, may_hold_points};
use crate::metrics::{is_latitude, is_longitude};
use crate::sparse::is_sparse;

pub(crate) const MAX_DIMS: usize = 16_384;

/// Positions of columns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Features {
    Scalars(Vec<usize>),
    Vector(usize),
    Sparse(usize),
    /// Of WKB, or of structs with x and y.
    Point(usize),
    /// Of strings, or lists of them.
    Text(usize),
}

impl Features {
    pub fn columns(&self) -> &[usize] {
        match self {
            Self::Scalars(columns) => columns,
            Self::Vector(column)
            | Self::Sparse(column)
            | Self::Point(column)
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
            Self::Vector(at) => Self::Vector(position(at)),
            Self::Sparse(at) => Self::Sparse(position(at)),
            Self::Point(at) => Self::Point(position(at)),
            Self::Text(at) => Self::Text(position(at)),
        }
    }

    /// Whether float32 holds every value exactly.
    pub fn fit_float32(&self, fields: &Fields) -> bool {
        use DataType::*;
        self.columns().iter().all(|&at| {
            let field = item_of(fields[at].data_type()).unwrap_or(&fields[at]);
            matches!(value_type(field), Float16 | Float32 | Int8 | Int16 | UInt8 | UInt16)
        })
    }

    /// Unless only the rows can tell.
    pub(crate) fn dims(&self, fields: &Fields) -> Option<usize> {
        match (self, fields[self.columns()[0]].data_type()) {
            (Self::Scalars(columns), _) => Some(columns.len()),
            (Self::Point(_), _) => Some(2),
            (_, &DataType::FixedSizeList(_, size)) => usize::try_from(size).ok(),
            _ => None,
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
fn is_any_vector(field: &Field) -> bool {
    is_vector(field.data_type()) || is_sparse(field.data_type()) || is_geometry(field)
}

/// Text that is probably meant as a coordinate.
fn is_misread(field: &Field) -> bool {
    let (name, axis) =
        (field.name(), field.name().trim_end_matches(|it: char| it.is_ascii_digit()));
    let is_coordinate = is_longitude(name)
        || is_latitude(name)
        || ["x", "y", "z"].iter().any(|it| it.eq_ignore_ascii_case(axis));
    why_not_numeric(field).is_some() || is_coordinate && value_type(field).is_string()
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
    fn vector(&self, at: usize) -> Result<Features> {
        let field = &self.fields[at];
        match encoding(field) {
            _ if may_hold_points(field) => Ok(Features::Point(at)),
            _ if is_sparse(field.data_type()) => Ok(Features::Sparse(at)),
            Some(kind) if !is_vector(field.data_type()) => plan_err!(
                "{}: '{}' holds {kind} geometries, and only points can be measured.",
                self.function,
                field.name()
            ),
            _ => Ok(Features::Vector(at)),
        }
    }

    /// The column `name`; or else the only text beside the `id`, or the one called `body`.
    pub fn text(&self, name: Option<&str>, id: Option<usize>) -> Result<Features> {
        let (function, mut texts) = (self.function, self.positions(is_text));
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
        if !is_text(field) {
            return plan_err!(
                "{function}: '{}' holds {}, not text or lists of tokens. Cast it in a subquery.",
                field.name(),
                field.data_type()
            );
        }
        if name.is_none() {
            log::info!(target: "pknn", "{function}: using text => '{}'", field.name().replace('\'', "''"));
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
            if !data_type.is_numeric() {
                let (kind, remedy) = match data_type.is_string() {
                    true => ("text".into(), ", or make vectors of it with vectorize"),
                    false => (data_type.to_string(), ""),
                };
                return plan_err!(
                    "{function}: the feature '{name}' holds {kind}, not numbers. Cast it in a subquery{remedy}."
                );
            }
            if columns.contains(&at) {
                return plan_err!("{function}: the feature '{name}' is listed twice.");
            }
            columns.push(at);
        }
        Ok(Features::Scalars(columns))
    }

    /// `taken` are the columns that have another job.
    pub fn inferred_features(&self, taken: &[usize]) -> Result<Features> {
        let candidates = |wanted: fn(&Field) -> bool| {
            let is_pandas_index = |field: &Field| {
                field.name().starts_with("__index_level_") || field.name() == "Unnamed: 0"
            };
            let mut columns = self.positions(|field| {
                wanted(field) && !is_added(field) && !is_folder(field) && !is_pandas_index(field)
            });
            columns.retain(|at| !taken.contains(at));
            columns
        };
        let argument = self.naming.features;
        let refuse = |why: String| plan_err!("{}: cannot choose {argument}: {why}", self.function);
        match candidates(is_any_vector)[..] {
            [] => {}
            [at] => return self.vector(at),
            ref several => {
                let (all, first) = (self.list(several), self.list(&several[..1]));
                return refuse(format!(
                    "{all} are all vectors or geometries.\nPass one, as in {argument} => {first}."
                ));
            }
        }

        let columns = candidates(|field| value_type(field).is_numeric());
        let all = self.list(&columns);
        if let Some(field) = candidates(is_misread).first().map(|&at| &self.fields[at]) {
            let why = why_not_numeric(field)
                .map_or(". Cast it in a subquery".into(), |why| format!(", since {why}"));
            let otherwise = if columns.is_empty() {
                String::new()
            } else {
                format!("\nTo leave it out, pass {argument} => {all}.")
            };
            return refuse(format!("'{}' holds text{why}.{otherwise}", field.name()));
        }
        if columns.is_empty() {
            return refuse(format!(
                "none of {} is a numeric column to measure by. Pass {argument} => [...].",
                self.list(&self.positions(|_| true))
            ));
        }
        let (integers, fractions): (Vec<_>, Vec<_>) =
            columns.iter().partition(|&&at| value_type(&self.fields[at]).is_integer());
        if !integers.is_empty() && !fractions.is_empty() {
            let (integers, fractions) = (self.list(&integers), self.list(&fractions));
            return refuse(format!(
                "{integers} hold integers, which may be labels or counts, beside the fractional {fractions}.\nPass {argument} => {fractions} or {argument} => {all}."
            ));
        }
        if let Some(&at) = candidates(|field| value_type(field).is_binary()).first() {
            return refuse(format!(
                "the binary column '{}' may be a geometry.\nPass {argument} => {all} to use the numeric columns.",
                self.fields[at].name()
            ));
        }
        Ok(Features::Scalars(columns))
    }
}
