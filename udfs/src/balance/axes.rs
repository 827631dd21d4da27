//! The columns that are balanced, and how each is cut into bins.

use arrow::datatypes::DataType;
use datafusion::common::{Result, plan_err};
use log::Level;
use pknn_kernels::balance::{Grid, MAX_BINS, MAX_COUNTS};
use serde::{Deserialize, Serialize};

use super::Settings;
use crate::columns::{Columns, sql_list, value_type};
use crate::rows::INPUT;
use crate::{Arguments, Side, Value};

pub const MAX_AXIS_BINS: usize = 10_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Axis {
    pub name: String,
    pub cuts: Cuts,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cuts {
    /// Becomes edges once the rows are read.
    Quantiles(usize),
    Edges(Vec<f64>),
    /// Sorted. Those of the rows are added once they are read.
    Categories(Vec<String>),
}

pub fn grid_of(function: &str, settings: &Settings) -> Result<Grid> {
    let axes = settings.axes.iter().map(|axis| match &axis.cuts {
        &Cuts::Quantiles(bins) => (bins, true),
        Cuts::Edges(edges) => (edges.len() + 1, true),
        Cuts::Categories(names) => (names.len(), false),
    });
    let axes: Vec<_> = axes.collect();
    match Grid::new(&axes, settings.features).filter(|it| it.bins() * settings.parts <= MAX_COUNTS)
    {
        Some(grid) => Ok(grid),
        None => plan_err!(
            "{function}: columns of {:?} bins, and one each for NULL, make too many bins for {} parts. The limit is {MAX_BINS} bins, and {MAX_COUNTS} over all parts.",
            axes.iter().map(|(bins, _)| bins).collect::<Vec<_>>(),
            settings.parts
        ),
    }
}

/// The axes, their columns, and how many are features. `key` has another call.
pub(super) fn choose(
    arguments: &Arguments,
    side: &Side,
    key: Option<usize>,
    stored: Option<&Settings>,
) -> Result<(Vec<Axis>, Vec<usize>, usize)> {
    let (function, columns) = (arguments.function, side.columns(arguments.function, INPUT));
    let (held_features, held_given) = stored.map(|it| it.axes.split_at(it.features)).unzip();
    let given = named(arguments, &columns, "given", held_given)?.unwrap_or_default();
    let features = match named(arguments, &columns, "features", held_features)? {
        Some(features) => features,
        None => {
            let taken = Vec::from_iter(given.iter().chain(&key).chain(&side.layout.id).copied());
            let features = columns.inferred_features(&taken, &side.input.clues)?.columns().to_vec();
            arguments.log(Level::Info, format!("using features => {}", columns.list(&features)));
            features
        }
    };
    let (all, features) = ([&features[..], &given].concat(), features.len());
    let mut cuts = numeric_cuts(
        arguments,
        features,
        all.iter().filter(|&&at| value_type(&columns.fields[at]).is_numeric()).count(),
    )?;
    let mut axes = Vec::new();
    for (axis, &at) in all.iter().enumerate() {
        let (name, kind) = (columns.fields[at].name().clone(), value_type(&columns.fields[at]));
        let held = stored.map(|it| &it.axes[axis].cuts);
        let own = match kind {
            _ if all[..axis].contains(&at) => {
                return plan_err!("{function}: '{name}' is listed twice.");
            }
            _ if kind.is_numeric() => cuts.next().unwrap_or(Cuts::Quantiles(1)),
            _ if kind.is_string() || *kind == DataType::Boolean => Cuts::Categories(Vec::new()),
            DataType::Null => held.cloned().unwrap_or(Cuts::Categories(Vec::new())),
            _ => {
                return plan_err!(
                    "{function}: '{name}' holds {kind}, not numbers, text or booleans. Cast it in a subquery."
                );
            }
        };
        let cuts = match (held, &own) {
            (None, _) => own,
            (Some(held @ Cuts::Categories(_)), Cuts::Categories(_)) => held.clone(),
            (Some(held @ Cuts::Edges(edges)), Cuts::Quantiles(_) | Cuts::Edges(_)) => {
                if arguments.given("bins").is_some()
                    && own != *held
                    && own != Cuts::Quantiles(edges.len() + 1)
                {
                    return plan_err!(
                        "{function}: the model has other bins: it cuts '{name}' at {edges:?}. Leave bins out."
                    );
                }
                held.clone()
            }
            _ => {
                return plan_err!(
                    "{function}: '{name}' holds {kind}, but the model has other bins for it. Cast it in a subquery."
                );
            }
        };
        axes.push(Axis { name, cuts });
    }
    Ok((axes, all, features))
}

/// The columns that an argument names, which must be the model's if there is one.
fn named(
    arguments: &Arguments,
    columns: &Columns,
    argument: &str,
    held: Option<&[Axis]>,
) -> Result<Option<Vec<usize>>> {
    let find = |names: &[String]| {
        names.iter().map(|name| columns.find(name, argument)).collect::<Result<Vec<_>>>()
    };
    let own = arguments.optional::<Vec<String>>(argument).map(|names| find(&names)).transpose()?;
    let Some(held) = held else { return Ok(own) };
    let (function, names) =
        (arguments.function, held.iter().map(|axis| axis.name.clone()).collect::<Vec<_>>());
    let found = names.iter().map(|name| match columns.lookup(name)? {
        Some(at) => Ok(at),
        None => plan_err!(
            "{function}: the model has bins for '{name}', but the input has no such column."
        ),
    });
    match found.collect::<Result<Vec<_>>>()? {
        found if own.is_none_or(|own| own == found) => Ok(Some(found)),
        _ => plan_err!(
            "{function}: the model has other bins, of {argument} => {}. Leave {argument} out.",
            sql_list(names)
        ),
    }
}

/// The quantiles of each numeric column, with so many `features`.
pub fn default_bins(features: usize) -> usize {
    match features {
        2 => 6,
        3 => 4,
        _ => 10,
    }
}

/// One for each numeric column.
fn numeric_cuts(
    arguments: &Arguments,
    features: usize,
    numeric: usize,
) -> Result<impl Iterator<Item = Cuts>> {
    let function = arguments.function;
    let lists = match arguments.given("bins") {
        Some(Value::Numbers(edges)) => vec![edges.clone(); numeric],
        Some(Value::NumberLists(lists)) if lists.len() == numeric => lists.clone(),
        Some(Value::NumberLists(lists)) => {
            return plan_err!(
                "{function}: bins has {} lists, but features and given have {numeric} numeric columns.",
                lists.len()
            );
        }
        _ => {
            let bins = arguments.optional("bins").unwrap_or(default_bins(features));
            return Ok(vec![Cuts::Quantiles(bins); numeric].into_iter());
        }
    };
    if let Some([a, b]) = lists.iter().flat_map(|edges| edges.array_windows()).find(|[a, b]| a >= b)
    {
        return plan_err!(
            "{function}: the edges in bins must be sorted and distinct, but {a} comes before {b}."
        );
    }
    Ok(lists.into_iter().map(Cuts::Edges).collect::<Vec<_>>().into_iter())
}
