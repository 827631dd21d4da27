//! A call that can be checked only once its statement is about to run.
//!
//! A table hides its arguments and inputs from DataFusion. So a call that has parameters, reads the
//! clock, or reads the recursive CTE around it is first a node that shows those, and an analyzer rule
//! makes it a table. `PREPARE` and `CREATE VIEW` store a plan before that rule has run.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use by_address::ByAddress;
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::metadata::ScalarAndMetadata;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, ParamValues, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr::Placeholder;
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, LogicalPlanBuilder, UserDefinedLogicalNodeCore, Volatility, lit,
};
use datafusion::optimizer::AnalyzerRule;
use pknn_udfs::Kind;

use super::call_site::NEEDS_VALUES;
use super::clues::table_of;
use super::recursion::with_equal_marks;
use super::{CallSite, Given};

impl CallSite {
    pub fn plan(self, session: Arc<SessionState>) -> Result<LogicalPlan> {
        let (mut parameters, mut work_tables, mut waits) = (BTreeMap::new(), Vec::new(), false);
        for (argument, given) in &self.arguments {
            match given {
                Given::Value(expr, _) => {
                    waits |= expr.exists(|it| Ok(reads_the_clock(it)))?;
                    parameters.extend(parameters_of(expr, argument.kind)?);
                }
                Given::Condition(syntax) => {
                    waits |= syntax.reads_the_clock(&session);
                    for name in syntax.parameters() {
                        parameters.entry(name).or_insert(None);
                    }
                }
                Given::Table(plan) => {
                    parameters.extend(plan.get_parameter_fields()?);
                    waits |= has_pending_calls(plan)?;
                    let own = open_work_tables(plan);
                    if !own.is_empty() && (argument.is_model() || work_tables.len() + own.len() > 1)
                    {
                        let function = self.function.signature.name;
                        return plan_err!(
                            "{function}: a call can read the recursive CTE around it only once, and not as its model or init."
                        );
                    }
                    work_tables.extend(own);
                }
            }
        }
        if !waits && parameters.is_empty() && work_tables.is_empty() {
            return self.scan(&session, false);
        }
        let schema = self.scan(&session, true)?.schema().clone();
        let names = parameters.keys().cloned().collect();
        let parameters =
            parameters.into_iter().map(|(id, field)| Expr::Placeholder(Placeholder { id, field }));
        let call = ByAddress(Arc::new(Waiting { site: self, session, names, schema }));
        let node = PendingCall { call, parameters: parameters.collect(), work_tables };
        Ok(LogicalPlan::Extension(Extension { node: Arc::new(node) }))
    }
}

fn reads_the_clock(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(it) if it.func.signature().volatility == Volatility::Stable)
}

/// Each with its type, where that is known: `PREPARE` infers those of all its parameters, or of none.
fn parameters_of(argument: &Expr, kind: Kind) -> Result<Vec<(String, Option<FieldRef>)>> {
    let own = match kind {
        Kind::Integer(..) => Some(DataType::Int64),
        Kind::Number(..) | Kind::Above(..) => Some(DataType::Float64),
        Kind::Choice(_) | Kind::Path => Some(DataType::Utf8),
        Kind::Boolean => Some(DataType::Boolean),
        _ => None,
    };
    let (own, mut found) = (own.map(|own| Arc::new(Field::new("", own, true))), Vec::new());
    argument.apply(|expr| {
        if let Expr::Placeholder(Placeholder { id, field }) = expr {
            found.push((id.clone(), field.clone().or(own.clone().filter(|_| expr == argument))));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}

pub(super) fn has_pending_calls(plan: &LogicalPlan) -> Result<bool> {
    let stop_at_one = |node: &LogicalPlan| {
        Ok(PendingCall::of(node).map_or(TreeNodeRecursion::Continue, |_| TreeNodeRecursion::Stop))
    };
    Ok(plan.apply_with_subqueries(stop_at_one)? == TreeNodeRecursion::Stop)
}

/// The scans of recursive CTEs that are defined outside the plan.
fn open_work_tables(plan: &LogicalPlan) -> Vec<LogicalPlan> {
    if table_of(plan).is_some_and(|table| table.is::<CteWorkTable>()) {
        return vec![plan.clone()];
    }
    let scans = plan.inputs().into_iter().flat_map(open_work_tables);
    let is_own = |scan: &LogicalPlan| match (plan, scan) {
        (LogicalPlan::RecursiveQuery(query), LogicalPlan::TableScan(scan)) => {
            scan.table_name.table() == query.name
        }
        _ => false,
    };
    scans.filter(|scan| !is_own(scan)).collect()
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash)]
struct PendingCall {
    call: ByAddress<Arc<Waiting>>,
    /// Placeholders, until DataFusion puts their values here.
    parameters: Vec<Expr>,
    /// They only show DataFusion that the CTE is recursive.
    work_tables: Vec<LogicalPlan>,
}

/// What a pending call is checked from.
#[derive(Debug)]
struct Waiting {
    site: CallSite,
    session: Arc<SessionState>,
    /// Of the parameters.
    names: Vec<String>,
    schema: DFSchemaRef,
}

impl PendingCall {
    fn of(plan: &LogicalPlan) -> Option<&Self> {
        let LogicalPlan::Extension(Extension { node }) = plan else { return None };
        node.as_any().downcast_ref()
    }

    fn bind(&self) -> Result<LogicalPlan> {
        let Waiting { site, session, names, schema } = &*self.call.0;
        let values =
            names.iter().zip(&self.parameters).map(|(name, value)| match value.clone().unalias() {
                Expr::Literal(value, metadata) => {
                    Some((name[1..].to_owned(), ScalarAndMetadata::new(value, metadata)))
                }
                _ => None,
            });
        let Some(values) = values.collect::<Option<_>>().map(ParamValues::Map) else {
            return site.scan(session, true);
        };
        let (mut site, mut session) = (site.clone(), SessionState::clone(session));
        session.mark_start_execution();
        for (_, given) in &mut site.arguments {
            match given {
                Given::Condition(syntax) => syntax.values = Some(values.clone()),
                Given::Table(plan) => *plan = plan.clone().replace_params_with_values(&values)?,
                Given::Value(expr, written) => {
                    *expr = expr
                        .clone()
                        .transform_up(|expr| {
                            let Expr::Placeholder(Placeholder { id, .. }) = &expr else {
                                return Ok(Transformed::no(expr));
                            };
                            let (value, metadata) =
                                values.get_placeholders_with_values(id)?.into_inner();
                            *written += &format!(", with {id} = {value}");
                            Ok(Transformed::yes(Expr::Literal(value, metadata)))
                        })
                        .data()?;
                }
            }
        }
        let plan = site.scan(&session, false)?;
        let (now, then) = (plan.schema().fields(), schema.fields());
        let fits = |(now, then): (&FieldRef, &FieldRef)| {
            now.name() == then.name()
                && now.data_type() == then.data_type()
                && now.is_nullable() <= then.is_nullable()
        };
        if now.len() != then.len() || !now.iter().zip(then).all(fits) {
            let function = site.function.signature.name;
            return plan_err!(
                "{function}: its columns are not those of when it was planned. Plan it again, unless {NEEDS_VALUES}."
            );
        }
        // Under PREPARE the optimiser comes first, and moves a filter without columns into any node.
        let mut plan = LogicalPlanBuilder::from(plan);
        let mut below = self.work_tables.first();
        while let Some(node) = below {
            plan = match node {
                LogicalPlan::Filter(filter) => plan.filter(filter.predicate.clone())?,
                LogicalPlan::EmptyRelation(_) => plan.filter(lit(false))?,
                _ => plan,
            };
            below = node.inputs().first().copied();
        }
        plan.build()
    }
}

impl UserDefinedLogicalNodeCore for PendingCall {
    fn name(&self) -> &str {
        self.call.0.site.function.signature.name
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.work_tables.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.call.0.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.parameters.clone()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "PendingCall: {}", self.name())
    }

    fn with_exprs_and_inputs(
        &self,
        parameters: Vec<Expr>,
        work_tables: Vec<LogicalPlan>,
    ) -> Result<Self> {
        Ok(Self { call: self.call.clone(), parameters, work_tables })
    }
}

#[derive(Debug)]
pub(super) struct BindCalls;

impl AnalyzerRule for BindCalls {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        // The nodes above a call take the marks of its real columns.
        let is_pending = has_pending_calls(&plan)?;
        let bind = |node: LogicalPlan| {
            let node = match PendingCall::of(&node) {
                Some(call) => Transformed::yes(call.bind()?),
                None if is_pending => Transformed::yes(node.recompute_schema()?),
                None => Transformed::no(node),
            };
            Ok(with_equal_marks(&node.data)?.map_or(node, Transformed::yes))
        };
        plan.transform_up_with_subqueries(bind).data()
    }

    fn name(&self) -> &str {
        "pknn_bind_calls"
    }
}
