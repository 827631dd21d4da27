//! A `condition` as it was written. It can be planned only once its call's inputs are open.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, ParamValues, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, Volatility, lit};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{self, ExprWithAlias, visit_expressions};
use pknn_udfs::Written;

#[derive(Clone, Debug)]
pub(crate) struct Syntax {
    pub expr: ast::Expr,
    /// Of its parameters, once they are known.
    pub values: Option<ParamValues>,
}

impl Syntax {
    pub fn new(expr: ast::Expr) -> Box<Self> {
        Box::new(Self { expr, values: None })
    }

    fn each<T: Ord>(&self, pick: impl Fn(&ast::Expr) -> Option<T>) -> BTreeSet<T> {
        let mut all = BTreeSet::new();
        let _ = visit_expressions(&self.expr, |expr| {
            all.extend(pick(expr));
            ControlFlow::<()>::Continue(())
        });
        all
    }

    /// Those that still lack values.
    pub(super) fn parameters(&self) -> BTreeSet<String> {
        self.each(|expr| match expr {
            ast::Expr::Value(ast::ValueWithSpan {
                value: ast::Value::Placeholder(name), ..
            }) if self.values.is_none() => Some(name.clone()),
            _ => None,
        })
    }

    pub(super) fn reads_the_clock(&self, session: &SessionState) -> bool {
        let called = self.each(|expr| {
            if let ast::Expr::Function(call) = expr {
                Some(call.name.to_string().to_lowercase())
            } else {
                None
            }
        });
        called
            .iter()
            .filter_map(|name| session.scalar_functions().get(name))
            .any(|it| it.signature().volatility == Volatility::Stable)
    }

    pub(super) fn written(&self, session: &SessionState) -> Written {
        let normalizer =
            IdentNormalizer::new(session.config_options().sql_parser.enable_ident_normalization);
        let names = self.each(|expr| match expr {
            ast::Expr::Identifier(name) => Some(normalizer.normalize(name.clone())),
            ast::Expr::CompoundIdentifier(names) => {
                Some(normalizer.normalize(names.first()?.clone()))
            }
            _ => None,
        });
        let (syntax, session) = (self.clone(), session.clone());
        let plan = move |schema: &DFSchema| {
            let expr = session.create_logical_expr_from_sql_expr(
                ExprWithAlias { expr: syntax.expr.clone(), alias: None },
                schema,
            )?;
            match &syntax.values {
                Some(values) => settled(&session, with_values(expr, values)?, schema),
                None => settled(&session, expr, schema),
            }
        };
        Written { names: names.into_iter().collect(), plan: Arc::new(plan) }
    }
}

fn with_values(expr: Expr, values: &ParamValues) -> Result<Expr> {
    let fill = |expr: Expr| {
        let Expr::Placeholder(placeholder) = &expr else { return Ok(Transformed::no(expr)) };
        let (value, metadata) = values.get_placeholders_with_values(&placeholder.id)?.into_inner();
        Ok(Transformed::yes(Expr::Literal(value, metadata)))
    };
    expr.transform_up(fill).data()
}

/// One whose columns have no qualifiers.
pub(super) fn written(session: &SessionState, expr: Expr) -> Written {
    let (names, session) = (
        BTreeSet::from_iter(expr.column_refs().into_iter().map(|it| it.name.clone())),
        session.clone(),
    );
    Written {
        names: names.into_iter().collect(),
        plan: Arc::new(move |schema| settled(&session, expr.clone(), schema)),
    }
}

/// With casts for its types, and its constants worked out. One with parameters is only being tried.
fn settled(session: &SessionState, expr: Expr, schema: &DFSchema) -> Result<Expr> {
    if expr.exists(|it| Ok(matches!(it, Expr::Placeholder(_))))? {
        return Ok(lit(true));
    }
    let context = SimplifyContext::builder()
        .with_schema(Arc::new(schema.clone()))
        .with_config_options(session.config_options().clone())
        .with_query_execution_start_time(session.execution_props().query_execution_start_time);
    let simplifier = ExprSimplifier::new(context.build());
    simplifier.simplify(simplifier.coerce(expr, schema)?)
}
