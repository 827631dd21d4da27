//! A call as it was written, in SQL or through [`call`](crate::call()).

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use pknn_udfs::{Argument, Arguments, Input, Kind, TextOptions, Value, widen_payload};

use super::Options;
use super::clues::clues;
use super::conditions::{Syntax, written};
use super::listed_marks::with_marks_of_files;
use super::table::CallTable;
use super::volatile::refuse_repeats;
use crate::common::wait_for;
use crate::functions::Function;
use crate::io::read::FileTable;
use crate::rows::coerced;

/// Is in the error of a call whose columns cannot be told without its parameters.
pub(super) const NEEDS_VALUES: &str = "its columns depend on the values of its parameters";

#[derive(Clone, Debug)]
pub(crate) struct CallSite {
    pub function: &'static Function,
    pub arguments: Vec<(&'static Argument, Given)>,
}

/// What an argument was given.
#[derive(Clone, Debug)]
pub(crate) enum Given {
    /// With its spelling, for messages. For an input, it is a path.
    Value(Expr, String),
    Table(LogicalPlan),
    Condition(Box<Syntax>),
}

/// DataFusion takes scans of one name for the same rows, and would run one subquery for both.
pub(super) fn unique_name(function: &str) -> String {
    static CALLS: AtomicU64 = AtomicU64::new(1);
    format!("{function}_{}", CALLS.fetch_add(1, Ordering::Relaxed))
}

impl CallSite {
    /// Opens the inputs, and checks the call. In a trial, parameters get stand-ins, and nothing is logged.
    pub(super) fn scan(&self, session: &SessionState, is_trial: bool) -> Result<LogicalPlan> {
        let (signature, function) = (self.function.signature, self.function.signature.name);
        self.arguments
            .iter()
            .try_for_each(|(argument, given)| self.refuse_path(session, argument, given))?;
        // Constants first, since some of them say how to read the inputs.
        let (inputs, constants): (Vec<_>, Vec<_>) =
            self.arguments.iter().partition(|(argument, _)| matches!(argument.kind, Kind::Input));
        let (mut given, mut has_stand_ins) = (Vec::new(), false);
        for (argument, value) in constants {
            let condition = match (argument.kind, value) {
                (Kind::Condition, Given::Condition(syntax)) => Some(syntax.written(session)),
                (Kind::Condition, Given::Value(expr, _)) => Some(written(session, expr.clone())),
                _ => None,
            };
            if let Some(condition) = condition {
                given.push((argument.name, Value::Condition(condition)));
                continue;
            }
            let stand_in = argument.stand_in().filter(|_| value.has_parameters());
            has_stand_ins |= stand_in.is_some();
            let accepted = || self.constant(session, argument, value, |it| argument.accept(it));
            given.push((argument.name, stand_in.map_or_else(accepted, Ok)?));
        }
        let constants = Arguments::new(signature, given.clone());
        let options = TextOptions::of(&constants)?;
        let has_model = inputs.iter().any(|(argument, _)| argument.name == "model");
        let infers_features =
            constants.takes("standardize") && constants.given("features").is_none() && !has_model;
        let (mut plans, mut awaits_a_call) = (Vec::new(), false);
        for (argument, value) in inputs {
            let mut input = match value {
                Given::Table(plan) => {
                    Input { plan: plan.clone(), path: None, clues: Default::default() }
                }
                _ => {
                    let path = self.constant(session, argument, value, |it| {
                        Some(it.try_as_str()??.to_owned())
                    })?;
                    wait_for(FileTable::open(session, &format!("{function}: "), &path, &options))?
                        .into_input(&path)?
                }
            };
            input.plan = coerced(session, with_marks_of_files(session, input.plan)?)?;
            input.clues = clues(session, &input.plan, infers_features && argument.name != "init")?;
            awaits_a_call |= argument.is_model() && input.clues.has_calls;
            plans.push(input.plan.clone());
            given.push((argument.name, Value::Input(Box::new(widen_payload(input, &constants)?))));
        }
        refuse_repeats(function, &plans)?;
        let mut arguments = Arguments::new(signature, given);
        arguments.is_trial = is_trial;
        let call =
            (self.function.check)(session, &arguments).map_err(|error| match has_stand_ins {
                true => plan_datafusion_err!(
                    "{}\nIf that is no mistake, {NEEDS_VALUES}.",
                    error.message()
                ),
                false => error,
            })?;
        let order = call.row_order(&arguments)?;
        let table = CallTable {
            function: self.function,
            call,
            order,
            inputs: plans,
            awaits_a_call,
            is_trial,
        };
        LogicalPlanBuilder::scan(unique_name(function), provider_as_source(Arc::new(table)), None)?
            .alias(function)?
            .build()
    }

    fn refuse_path(
        &self,
        session: &SessionState,
        argument: &Argument,
        given: &Given,
    ) -> Result<()> {
        let forbids_paths =
            session.config().get_extension::<Options>().is_some_and(|it| !it.allows_paths);
        match (argument.kind, given) {
            (Kind::Input | Kind::Path, Given::Value(_, written)) if forbids_paths => {
                let (function, name) = (self.function.signature.name, argument.name);
                plan_err!("{function}: {name} cannot be {written}. This session allows no paths.")
            }
            _ => Ok(()),
        }
    }

    fn constant<T>(
        &self,
        session: &SessionState,
        argument: &Argument,
        given: &Given,
        accept: impl Fn(&ScalarValue) -> Option<T>,
    ) -> Result<T> {
        let (function, name) = (self.function.signature.name, argument.name);
        let Given::Value(expr, written) = given else {
            return Err(argument.refusal(
                function,
                if matches!(given, Given::Table(_)) { "a table" } else { "a condition" },
            ));
        };
        if given.has_parameters() {
            return plan_err!(
                "{function}: {name} cannot be {written}, since {NEEDS_VALUES}. Write the value, or use pknn::call."
            );
        }
        let context = SimplifyContext::builder()
            .with_config_options(session.config_options().clone())
            .with_query_execution_start_time(session.execution_props().query_execution_start_time);
        let simplifier = ExprSimplifier::new(context.build());
        let constant = simplifier
            .coerce(expr.clone(), &DFSchema::empty())
            .and_then(|it| simplifier.simplify(it));
        constant
            .ok()
            .and_then(|it| accept(it.as_literal()?))
            .ok_or_else(|| argument.refusal(function, written))
    }
}

impl Given {
    fn has_parameters(&self) -> bool {
        matches!(self, Self::Value(expr, _) if expr.exists(|it| Ok(matches!(it, Expr::Placeholder(_)))).unwrap_or(true))
    }
}
