//! The values of one call, checked against its signature.

use std::collections::HashMap;
use std::fmt::Display;

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use datafusion::common::{
    DataFusionError, Result, ScalarValue, internal_datafusion_err, plan_datafusion_err,
};
use log::Level;

use crate::signature::Omitted;
use crate::{Argument, Input, Kind, Signature, Written};

#[derive(Clone, Debug)]
pub enum Value {
    /// An id that is no column.
    Null,
    Input(Box<Input>),
    Integer(i64),
    Number(f64),
    Boolean(bool),
    Text(String),
    Texts(Vec<String>),
    Numbers(Vec<f64>),
    NumberLists(Vec<Vec<f64>>),
    Range([i64; 2]),
    Condition(Written),
}

impl Value {
    /// A single constant, as a model's description spells it.
    pub(crate) fn sql(&self) -> Option<String> {
        match self {
            Self::Text(choice) => Some(format!("'{choice}'")),
            Self::Number(number) => Some(number.to_string()),
            Self::Boolean(flag) => Some(flag.to_string()),
            _ => None,
        }
    }
}

impl Argument {
    /// The constant as this argument's value, if it is one that the argument allows.
    pub fn accept(&self, constant: &ScalarValue) -> Option<Value> {
        match self.kind {
            Kind::Input | Kind::Condition => None,
            Kind::Integer(least, most) => {
                integer(constant).filter(|x| (least..=most).contains(x)).map(Value::Integer)
            }
            Kind::Number(least, most) => {
                number(constant).filter(|x| (least..=most).contains(x)).map(Value::Number)
            }
            Kind::Above(floor, most) => {
                number(constant).filter(|&x| floor < x && x <= most).map(Value::Number)
            }
            Kind::Choice(choices) => {
                let choice = text(constant)?.to_ascii_lowercase();
                choices.contains(&choice.as_str()).then_some(Value::Text(choice))
            }
            Kind::Boolean => match constant {
                ScalarValue::Boolean(flag) => flag.map(Value::Boolean),
                _ => None,
            },
            Kind::Column if constant.is_null() && self.name.ends_with("id") => Some(Value::Null),
            Kind::Text | Kind::Path | Kind::Column => text(constant).map(Value::Text),
            Kind::Columns => {
                let names = text(constant).map(|name| vec![name]).or_else(|| items(constant, text));
                names.filter(|names| !names.is_empty()).map(Value::Texts)
            }
            Kind::Range(least, most) => {
                let [first, last] = items(constant, integer)?.try_into().ok()?;
                [least, first, last, most].is_sorted().then_some(Value::Range([first, last]))
            }
            Kind::Frequency => match number(constant).filter(|&x| x >= 0.0)? {
                share if share <= 1.0 && !constant.data_type().is_integer() => {
                    Some(Value::Number(share))
                }
                _ => integer(constant).map(Value::Integer),
            },
            Kind::Bins(most) => {
                let count = integer(constant).filter(|x| (1..=most).contains(x));
                let lists = || items(constant, numbers).map(Value::NumberLists);
                count.map(Value::Integer).or(numbers(constant).map(Value::Numbers)).or_else(lists)
            }
            Kind::Point => numbers(constant).filter(|it| !it.is_empty()).map(Value::Numbers),
            Kind::Words(name) => match text(constant) {
                Some(text) => text.eq_ignore_ascii_case(name).then_some(Value::Text(text)),
                None => items(constant, text).map(Value::Texts),
            },
        }
    }

    /// Whether it is a table that is read whole before the input is.
    pub fn is_model(&self) -> bool {
        ["model", "init"].contains(&self.name)
    }

    /// A value with which to find the result's columns before the real one is known. None if those
    /// may depend on it.
    pub fn stand_in(&self) -> Option<Value> {
        self.omitted.value().or_else(|| match self.kind {
            Kind::Integer(least, most) => Some(Value::Integer(1.clamp(least, most))),
            Kind::Number(least, most) | Kind::Above(least, most) => {
                Some(Value::Number(1_f64.clamp(least, most)))
            }
            Kind::Frequency => Some(Value::Number(1.0)),
            Kind::Bins(_) => Some(Value::Integer(1)),
            Kind::Boolean => Some(Value::Boolean(false)),
            Kind::Choice(&[first, ..]) | Kind::Words(first) => Some(Value::Text(first.into())),
            // One that may be left out is written, not read.
            Kind::Path if matches!(self.omitted, Omitted::Inferred) => {
                Some(Value::Text(".".into()))
            }
            _ => None,
        })
    }

    /// `written` is the value as the query spells it.
    pub fn refusal(&self, function: &str, written: &str) -> DataFusionError {
        plan_datafusion_err!(
            "{function}: {} cannot be {written}. It must be {}.",
            self.name,
            self.kind.allowed()
        )
    }
}

impl Omitted {
    fn value(self) -> Option<Value> {
        Some(match self {
            Self::Error | Self::Inferred => return None,
            Self::Integer(integer) => Value::Integer(integer),
            Self::Number(number) => Value::Number(number),
            Self::Boolean(flag) => Value::Boolean(flag),
            Self::Range(first, last) => Value::Range([first, last]),
            Self::Choice(choice) => Value::Text(choice.into()),
        })
    }
}

fn integer(constant: &ScalarValue) -> Option<i64> {
    // `1e6` is a natural way to write a count, and arrives as a float.
    let is_whole = constant.data_type().is_integer() || number(constant)?.fract() == 0.0;
    let ScalarValue::Int64(integer) = constant.cast_to(&DataType::Int64).ok()? else { return None };
    integer.filter(|_| is_whole)
}

fn number(constant: &ScalarValue) -> Option<f64> {
    match constant.cast_to(&DataType::Float64) {
        Ok(ScalarValue::Float64(number)) if constant.data_type().is_numeric() => number,
        _ => None,
    }
}

fn numbers(constant: &ScalarValue) -> Option<Vec<f64>> {
    items(constant, |item| number(item).filter(|x| x.is_finite()))
}

fn text(constant: &ScalarValue) -> Option<String> {
    constant.try_as_str().flatten().map(String::from)
}

fn items<T>(constant: &ScalarValue, item: fn(&ScalarValue) -> Option<T>) -> Option<Vec<T>> {
    let items = constant.to_array().ok()?.as_list_opt::<i32>()?.iter().next()??;
    (0..items.len()).map(|at| item(&ScalarValue::try_from_array(&items, at).ok()?)).collect()
}

/// The values that were given, and the defaults of those that were not.
#[derive(Clone, Debug)]
pub struct Arguments {
    pub function: &'static str,
    values: HashMap<&'static str, Value>,
    given: Vec<&'static str>,
    table: &'static [Argument],
    /// Whether the call is checked only for its columns, and will be again before it runs.
    pub is_trial: bool,
}

impl Arguments {
    pub fn new(signature: &Signature, given: Vec<(&'static str, Value)>) -> Self {
        let defaults =
            signature.arguments.iter().filter_map(|it| Some((it.name, it.omitted.value()?)));
        let names = given.iter().map(|(name, _)| *name).collect();
        Self {
            function: signature.name,
            values: defaults.chain(given).collect(),
            given: names,
            table: signature.arguments,
            is_trial: false,
        }
    }

    /// Tells the user of a choice or a doubt.
    pub(crate) fn log(&self, level: Level, message: impl Display) {
        if !self.is_trial {
            log::log!(target: "pknn", level, "{}: {message}", self.function);
        }
    }

    /// Whether the function returns a model, and not the rows.
    pub(crate) fn returns_model(&self) -> bool {
        self.function.ends_with("_fit")
    }

    /// None for a default.
    pub fn given(&self, name: &str) -> Option<&Value> {
        self.values.get(name).filter(|_| self.given.contains(&name))
    }

    pub fn takes(&self, name: &str) -> bool {
        self.table.iter().any(|argument| argument.name == name)
    }

    pub(crate) fn allows(&self, name: &str, choice: &str) -> bool {
        let has_it = |kind| matches!(kind, Kind::Choice(choices) if choices.contains(&choice));
        self.table.iter().any(|argument| argument.name == name && has_it(argument.kind))
    }

    pub(crate) fn set(&mut self, name: &'static str, value: Value) {
        self.values.insert(name, value);
    }

    pub(crate) fn optional<T: FromValue>(&self, name: &str) -> Option<T> {
        self.values.get(name).and_then(T::from_value)
    }

    /// The one of `values` that stands where the argument's text stands in `names`.
    pub(crate) fn choice<T: Copy>(&self, name: &str, names: &[&str], values: &[T]) -> Option<T> {
        let text: String = self.optional(name)?;
        names.iter().position(|&known| known == text).map(|at| values[at])
    }

    /// For an argument that is required or has a default.
    pub(crate) fn get<T: FromValue>(&self, name: &str) -> Result<T> {
        self.optional(name)
            .ok_or_else(|| internal_datafusion_err!("{} has no '{name}'", self.function))
    }
}

pub(crate) trait FromValue: Sized {
    fn from_value(value: &Value) -> Option<Self>;
}

macro_rules! from_value {
    ($target:ty, $pattern:pat => $result:expr) => {
        impl FromValue for $target {
            fn from_value(value: &Value) -> Option<Self> {
                match value {
                    $pattern => $result,
                    _ => None,
                }
            }
        }
    };
}

from_value!(Input, Value::Input(input) => Some(input.as_ref().clone()));
from_value!(usize, Value::Integer(integer) => usize::try_from(*integer).ok());
from_value!(u32, Value::Integer(integer) => u32::try_from(*integer).ok());
from_value!(u64, Value::Integer(integer) => Some(integer.cast_unsigned()));
from_value!(f64, Value::Number(number) => Some(*number));
from_value!(bool, Value::Boolean(flag) => Some(*flag));
from_value!(String, Value::Text(text) => Some(text.clone()));
from_value!([usize; 2], Value::Range(ends) => Some(ends.map(|end| end as usize)));
from_value!(Vec<f64>, Value::Numbers(numbers) => Some(numbers.clone()));
from_value!(Vec<String>, Value::Texts(texts) => Some(texts.clone()));
