//! Lets a list in a `LATERAL` subquery name the columns of the query around it.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, TableFactor, visit_expressions_mut};

/// DataFusion plans `[x, y]` without the columns of the query around it, and `make_array(x, y)` with them.
pub(in crate::planner) fn with_calls_for_lists(mut relation: TableFactor) -> TableFactor {
    if let TableFactor::Derived { lateral: true, subquery, .. } = &mut relation {
        let _ = visit_expressions_mut(subquery, |expr| {
            if let ast::Expr::Array(list) = expr {
                let args =
                    list.elem.drain(..).map(|it| ast::FunctionArg::Unnamed(it.into())).collect();
                *expr = ast::Expr::Function(ast::Function {
                    name: vec![ast::Ident::new("make_array")].into(),
                    args: ast::FunctionArguments::List(ast::FunctionArgumentList {
                        args,
                        duplicate_treatment: None,
                        clauses: Vec::new(),
                    }),
                    uses_odbc_syntax: false,
                    parameters: ast::FunctionArguments::None,
                    filter: None,
                    null_treatment: None,
                    over: None,
                    within_group: Vec::new(),
                });
            }
            ControlFlow::<()>::Continue(())
        });
    }
    relation
}
