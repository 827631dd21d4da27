//! Chooses an input's id and feature columns.

use std::collections::HashMap;

use arrow::array::{make_comparator, new_empty_array};
use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::{Result, plan_err};
use serde::{Deserialize, Serialize};

use crate::signature::Omitted;
use crate::{Argument, Arguments, Input, Kind};

pub(crate) const MAX_DIMS: usize = 16_384;

/// Field metadata that keeps a function's own columns out of an outer call's features.
const ADDED: &str = "pknn.added";

pub(crate) const FEATURES: Argument = Argument {
    name: "features",
    kind: Kind::Columns,
    omitted: Omitted::Inferred,
    description: "The numeric columns that place a row. Left out: every numeric column but the id.",
};

pub(crate) const ID: Argument = Argument {
    name: "id",
    kind: Kind::Column,
    omitted: Omitted::Inferred,
    description: "The column that names a row and settles ties. Left out: the column 'id', or else the row's number from 0.",
};

/// A column that a function adds to its result.
pub(crate) fn added_field(name: &str, data_type: DataType) -> Field {
    Field::new(name, data_type, false).with_metadata(HashMap::from([(ADDED.into(), "true".into())]))
}

/// Where a row's parts are in the batches of an input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowLayout {
    pub function: String,
    /// For messages.
    pub path: Option<String>,
    /// With none, rows are numbered.
    pub id: Option<usize>,
    pub features: Vec<usize>,
}

/// Cuts `input` down to its id and features.
pub(crate) fn select_rows(arguments: &Arguments, input: Input) -> Result<(Input, RowLayout)> {
    let columns = Columns { function: arguments.function, fields: input.plan.schema().fields() };
    let id = columns.id(arguments.optional::<String>(ID.name))?;
    let features = match arguments.optional::<Vec<String>>(FEATURES.name) {
        Some(names) => columns.named_features(&names)?,
        None => columns.inferred_features(id, &input.folder_columns)?,
    };
    if features.len() > MAX_DIMS {
        return plan_err!(
            "{}: {} features are too many. The limit is {MAX_DIMS}.",
            columns.function,
            features.len()
        );
    }

    let mut selected = features.clone();
    let id = id.map(|id| {
        features.iter().position(|&feature| feature == id).unwrap_or_else(|| {
            selected.push(id);
            features.len()
        })
    });
    let layout = RowLayout {
        function: arguments.function.into(),
        path: input.path.clone(),
        id,
        features: (0..features.len()).collect(),
    };
    Ok((input.select(&selected)?, layout))
}

struct Columns<'a> {
    function: &'static str,
    fields: &'a Fields,
}

impl Columns<'_> {
    /// The columns with exactly this name or, failing that, this name in another case.
    fn matches(&self, name: &str) -> Vec<usize> {
        let lower = name.to_lowercase();
        let exact = self.positions(|field| field.name() == name);
        if exact.is_empty() {
            self.positions(|field| field.name().to_lowercase() == lower)
        } else {
            exact
        }
    }

    fn positions(&self, wanted: impl Fn(&Field) -> bool) -> Vec<usize> {
        (0..self.fields.len()).filter(|&at| wanted(&self.fields[at])).collect()
    }

    fn find(&self, name: &str) -> Result<usize> {
        let function = self.function;
        match self.matches(name)[..] {
            [at] => Ok(at),
            [] => plan_err!(
                "{function}: the input has no column '{name}'. Its columns are {}.",
                self.list(&self.positions(|_| true))
            ),
            ref several => plan_err!(
                "{function}: '{name}' could be any of the columns {}. Give the exact name, or rename them in a subquery.",
                self.list(several)
            ),
        }
    }

    /// As SQL, ready to paste.
    fn list(&self, positions: &[usize]) -> String {
        let quoted =
            positions.iter().map(|&at| format!("'{}'", self.fields[at].name().replace('\'', "''")));
        format!("[{}]", quoted.collect::<Vec<_>>().join(", "))
    }

    fn id(&self, name: Option<String>) -> Result<Option<usize>> {
        let at = match name {
            Some(name) => self.find(&name)?,
            None if self.matches(ID.name).is_empty() => return Ok(None),
            None => self.find(ID.name)?,
        };
        let (name, data_type) = (self.fields[at].name(), self.fields[at].data_type());
        let empty = new_empty_array(data_type);
        if make_comparator(&empty, &empty, Default::default()).is_err() {
            return plan_err!(
                "{}: '{name}' cannot be the id: its type, {data_type}, has no order.",
                self.function
            );
        }
        Ok(Some(at))
    }

    fn named_features(&self, names: &[String]) -> Result<Vec<usize>> {
        let function = self.function;
        if names.len() > MAX_DIMS {
            return plan_err!(
                "{function}: {} features are too many. The limit is {MAX_DIMS}.",
                names.len()
            );
        }
        let mut features = Vec::new();
        for name in names {
            let at = self.find(name)?;
            let data_type = value_type(&self.fields[at]);
            if !data_type.is_numeric() {
                let kind =
                    if data_type.is_string() { "text".into() } else { data_type.to_string() };
                return plan_err!(
                    "{function}: the feature '{name}' holds {kind}, not numbers. Cast it in a subquery."
                );
            }
            if features.contains(&at) {
                return plan_err!("{function}: the feature '{name}' is listed twice.");
            }
            features.push(at);
        }
        Ok(features)
    }

    fn inferred_features(
        &self,
        id: Option<usize>,
        folder_columns: &[String],
    ) -> Result<Vec<usize>> {
        let function = self.function;
        let mut features = self.positions(|field| {
            let is_pandas_index = field.name().starts_with("__index_level_");
            let is_added = field.metadata().contains_key(ADDED);
            value_type(field).is_numeric()
                && !is_pandas_index
                && !is_added
                && !folder_columns.contains(field.name())
        });
        features.retain(|&at| Some(at) != id);
        if features.is_empty() {
            return plan_err!(
                "{function}: cannot choose features: none of {} is a numeric column to measure by. Pass features => [...].",
                self.list(&self.positions(|_| true))
            );
        }
        let (integers, fractions): (Vec<_>, Vec<_>) =
            features.iter().partition(|&&at| value_type(&self.fields[at]).is_integer());
        if !integers.is_empty() && !fractions.is_empty() {
            return plan_err!(
                "{function}: cannot choose features: {} hold integers, which may be labels or counts, beside the fractional {}.\nPass features => {} or features => {}.",
                self.list(&integers),
                self.list(&fractions),
                self.list(&fractions),
                self.list(&features)
            );
        }
        if let Some(&at) =
            self.positions(|field| value_type(field).is_binary()).iter().find(|&&at| Some(at) != id)
        {
            return plan_err!(
                "{function}: cannot choose features: the binary column '{}' may be a geometry.\nPass features => {} to use the numeric columns.",
                self.fields[at].name(),
                self.list(&features)
            );
        }
        log::info!(target: "pknn", "{function}: using features => {}", self.list(&features));
        Ok(features)
    }
}

fn value_type(field: &Field) -> &DataType {
    match field.data_type() {
        DataType::Dictionary(_, values) => values,
        plain => plain,
    }
}

/// Whether two features are named like longitude and latitude, in either order.
pub(crate) fn look_geographic(names: &[&str]) -> bool {
    let has_word = |words: &[&str]| {
        names.iter().any(|name| {
            name.to_lowercase()
                .split(|c: char| !c.is_alphabetic())
                .any(|word| words.contains(&word))
        })
    };
    names.len() == 2
        && has_word(&["lon", "lng", "long", "longitude"])
        && has_word(&["lat", "latitude"])
}
