//! Calls a table function without SQL.

use std::sync::Arc;

use datafusion::common::{Result, ScalarValue, plan_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::functions_nested::expr_fn::make_array;
use datafusion::logical_expr::{Expr, Literal, lit};
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::sqlparser::ast;

use crate::functions;
use crate::planner::{CallSite, Given, Syntax};

/// Starts a call of the table function of this name. No value is ever parsed as SQL.
///
/// ```no_run
/// # use pknn::datafusion::{error::Result, prelude::DataFrame};
/// # async fn example(places: DataFrame) -> Result<()> {
/// let scored = pknn::call("lof").input(places).arg("k", 20).arg("features", ["x", "y"]).build()?;
/// scored.show().await
/// # }
/// ```
pub fn call(function: &str) -> Call {
    Call { function: function.into(), session: None, arguments: Vec::new() }
}

/// A [`call()`] that is still being given its arguments.
#[derive(Clone, Debug)]
#[must_use]
pub struct Call {
    function: String,
    session: Option<SessionState>,
    arguments: Vec<(Option<String>, Given)>,
}

impl Call {
    /// The next of the function's leading tables: a `DataFrame` or a path.
    pub fn input(self, input: impl Into<Value>) -> Self {
        self.with(None, input.into())
    }

    /// Any argument, under its name in SQL.
    pub fn arg(self, name: &str, value: impl Into<Value>) -> Self {
        self.with(Some(name.into()), value.into())
    }

    /// Where it runs. Without this, in the session of its first `DataFrame`.
    pub fn session(self, ctx: &SessionContext) -> Self {
        Self { session: Some(ctx.state()), ..self }
    }

    fn with(mut self, name: Option<String>, Value(given, session): Value) -> Self {
        self.session = self.session.or(session.map(|session| *session));
        self.arguments.push((name, given));
        self
    }

    /// Checks the call, and returns its result, which is still to be computed. Blocks while it opens a path.
    pub fn build(self) -> Result<DataFrame> {
        let Self { function: name, session, mut arguments } = self;
        let function = functions::find(&name)
            .ok_or_else(|| plan_datafusion_err!("pknn has no function '{name}'."))?;
        let session = session.ok_or_else(|| {
            plan_datafusion_err!("{name}: a call without a DataFrame needs .session(&ctx).")
        })?;
        arguments.sort_by_key(|(name, _)| name.is_some());
        let (names, values): (Vec<_>, Vec<_>) = arguments.into_iter().unzip();
        let arguments = function.signature.bind(&names)?.into_iter().zip(values).collect();
        let plan = CallSite { function, arguments }.plan(Arc::new(session.clone()))?;
        Ok(DataFrame::new(session, plan))
    }
}

/// An argument of a [`Call`]: a `DataFrame`, a number, a boolean, a text, a list, or an expression, which is
/// constant unless it is a `condition`.
#[derive(Clone, Debug)]
pub struct Value(Given, Option<Box<SessionState>>);

impl From<DataFrame> for Value {
    fn from(rows: DataFrame) -> Self {
        let (session, plan) = rows.into_parts();
        Self(Given::Table(plan), Some(Box::new(session)))
    }
}

impl From<Expr> for Value {
    fn from(constant: Expr) -> Self {
        let written = constant.human_display().to_string();
        Self(Given::Value(constant, written), None)
    }
}

/// A `condition` that has been parsed.
impl From<ast::Expr> for Value {
    fn from(condition: ast::Expr) -> Self {
        Self(Given::Condition(Syntax::new(condition)), None)
    }
}

macro_rules! from_literals {
    ($($literal:ty),+) => {$(
        impl From<$literal> for Value {
            fn from(value: $literal) -> Self {
                lit(value).into()
            }
        }
    )+};
}

from_literals!(bool, i32, i64, u32, u64, f32, f64, &str, String, &String, ScalarValue);

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        (count as u64).into()
    }
}

impl<T: Literal> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        make_array(items.into_iter().map(lit).collect()).into()
    }
}

impl<T: Literal, const N: usize> From<[T; N]> for Value {
    fn from(items: [T; N]) -> Self {
        Vec::from(items).into()
    }
}
