//! `balance`, `balance_fit` and `balance_report`.

mod axes;
pub mod model_table;
mod signatures;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, plan_err};
use pknn_kernels::balance::{MAX_JOINT_FEATURES, MAX_PARTS, Method};
use serde::{Deserialize, Serialize};

use crate::columns::{mark_added, value_type};
use crate::rows::INPUT;
use crate::{Arguments, Input, Side, Value, per_row};

pub use axes::{Axis, Cuts, MAX_AXIS_BINS, default_bins, grid_of};
pub use signatures::{BALANCE, BALANCE_FIT, BALANCE_REPORT};

/// In the order of [`Method`].
pub const METHODS: [&str; 4] = ["guarded", "greedy", "load", "round_robin"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Rows,
    Model,
    Report,
}

/// Its [`Settings`] wait for the model to be read.
#[derive(Clone, Debug)]
pub struct BalanceCall {
    pub form: Form,
    pub side: Side,
    pub model: Option<Input>,
    pub schema: SchemaRef,
    arguments: Arguments,
}

/// All that a model stores beside its counts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// The features, and then the given columns.
    pub axes: Vec<Axis>,
    pub features: usize,
    pub parts: usize,
    /// Empty for equal parts.
    pub shares: Vec<f64>,
    pub method: String,
    pub block_rows: u64,
    pub block_by: Option<String>,
    pub capacity: Option<u64>,
}

impl Settings {
    pub fn method(&self) -> Method {
        let methods = [Method::Guarded, Method::Greedy, Method::Load, Method::RoundRobin];
        methods[METHODS.iter().position(|&name| name == self.method).unwrap_or(0)]
    }
}

pub fn are_shares(shares: &[f64]) -> bool {
    shares.len() <= MAX_PARTS && shares.iter().all(|share| (1e-100..1e100).contains(share))
}

fn key_column(side: &Side, arguments: &Arguments, argument: &str, name: &str) -> Result<usize> {
    side.columns(arguments.function, INPUT).comparable(name, argument)
}

impl BalanceCall {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let form = match arguments.takes("part") {
            true => Form::Report,
            false if arguments.returns_model() => Form::Model,
            false => Form::Rows,
        };
        let side = Side::without_features(arguments)?;
        let schema = match form {
            Form::Rows => per_row::schema(arguments, side.fields(), &[("part", DataType::Int64)])?,
            Form::Model => model_table::schema(),
            Form::Report => {
                let at = key_column(&side, arguments, "part", &arguments.get::<String>("part")?)?;
                let part = value_type(&side.fields()[at]).clone();
                let fields =
                    [("part", part), ("rows", DataType::Int64), ("divergence", DataType::Float64)];
                Arc::new(Schema::new(
                    fields.map(|(name, kind)| mark_added(Field::new(name, kind, true))).to_vec(),
                ))
            }
        };
        let (model, arguments) = (arguments.optional("model"), arguments.clone());
        Ok(Self { form, side, model, schema, arguments })
    }

    pub fn seed(&self) -> Option<u64> {
        self.arguments.optional("seed")
    }

    fn shares(&self, stored: Option<&Settings>) -> Result<Vec<f64>> {
        /// So that thirds can be written as 0.33.
        const SLACK: f64 = 0.0101;
        let function = self.arguments.function;
        let Some(shares) = self.arguments.optional::<Vec<f64>>("shares") else {
            return Ok(stored.map(|it| it.shares.clone()).unwrap_or_default());
        };
        let sum: f64 = shares.iter().sum();
        if !are_shares(&shares) {
            return plan_err!(
                "{function}: shares must be at most {MAX_PARTS} numbers, each above 0."
            );
        }
        if (sum - 1.0).abs() > SLACK
            && (sum - 100.0).abs() > 100.0 * SLACK
            && shares.iter().any(|share| share.fract() != 0.0)
        {
            return plan_err!(
                "{function}: shares add up to {}. They must add up to 1, or be whole numbers.",
                sum as f32
            );
        }
        Ok(shares)
    }

    /// Whether neither the call nor a model says how to cut numbers.
    pub fn infers_bins(&self) -> bool {
        self.model.is_none() && self.arguments.given("bins").is_none()
    }

    /// The call's arguments, over those of its model. Also returns the input's columns for the
    /// axes, and for `block_by` or `part`.
    pub fn settings(
        &self,
        stored: Option<&Settings>,
    ) -> Result<(Settings, Vec<usize>, Option<usize>)> {
        let (arguments, function) = (&self.arguments, self.arguments.function);
        let (block_rows, block_by) =
            match (arguments.given("block_rows"), arguments.optional("block_by"), stored) {
                (Some(_), Some(_), _) => {
                    return plan_err!("{function}: give block_rows or block_by, not both.");
                }
                (None, None, Some(stored)) => (stored.block_rows, stored.block_by.clone()),
                (_, block_by, _) => (arguments.optional("block_rows").unwrap_or(1), block_by),
            };
        let key = match self.form {
            Form::Report => Some(("part", arguments.get("part")?)),
            _ => block_by.clone().map(|name: String| ("block_by", name)),
        };
        let key = key
            .map(|(argument, name)| key_column(&self.side, arguments, argument, &name))
            .transpose()?;
        let (axes, columns, features) = axes::choose(arguments, &self.side, key, stored)?;
        let method = match (arguments.given("method"), stored) {
            (Some(Value::Text(method)), _) | (_, Some(Settings { method, .. })) => method.clone(),
            _ => METHODS[0].into(),
        };
        let capacity = arguments.optional("capacity").or(stored.and_then(|it| it.capacity));
        let shares = self.shares(stored)?;
        let least = stored
            .map(|it| it.parts)
            .or((capacity.is_some() || self.form == Form::Report).then_some(1));
        let Some(parts) =
            arguments.optional("parts").or((!shares.is_empty()).then_some(shares.len())).or(least)
        else {
            return plan_err!(
                "{function}: 'parts' is missing. Give it, shares, a capacity or a model."
            );
        };
        if let Some(held) = least.filter(|&held| parts < held) {
            return plan_err!("{function}: parts is {parts}, but the model already has {held}.");
        }
        if !shares.is_empty() && parts != shares.len() {
            return plan_err!(
                "{function}: parts is {parts}, but there are {} shares.",
                shares.len()
            );
        }
        if !shares.is_empty() && (capacity.is_some() || method == "greedy") {
            let other = if capacity.is_some() { "capacity" } else { "method => 'greedy'" };
            return plan_err!(
                "{function}: shares cannot go with {other}, which settles the sizes by itself."
            );
        }
        if self.seed().is_some() && method == "round_robin" {
            return plan_err!("{function}: method => 'round_robin' leaves a seed nothing to vary.");
        }
        if capacity.is_some() && block_by.is_some() {
            return plan_err!(
                "{function}: a split divides blocks, so capacity cannot go with block_by."
            );
        }
        if capacity.is_some() && features > MAX_JOINT_FEATURES {
            return plan_err!(
                "{function}: capacity takes at most {MAX_JOINT_FEATURES} features, since a split halves their joint bins."
            );
        }
        let settings =
            Settings { axes, features, parts, shares, method, block_rows, block_by, capacity };
        grid_of(function, &settings)?;
        Ok((settings, columns, key))
    }
}
