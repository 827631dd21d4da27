//! Gives a call's result an order that no thread count changes, where an outer call numbers its rows.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, displayable, execute_stream,
};
use pknn_udfs::{Arguments, Job};

use crate::operator::{operator_methods, properties};
use crate::per_row::ROW_NUMBER;

type Plan = Arc<dyn ExecutionPlan>;

/// What a result is sorted by.
#[derive(Clone, Debug)]
pub(super) enum RowOrder {
    /// The numbers of a per-row function's input, so that the outer call gives each row the same one.
    Numbers,
    /// These columns, and then the others that are read.
    Columns(Vec<usize>),
}

impl RowOrder {
    /// None for a result that has an order already.
    pub fn of(job: &Job, arguments: &Arguments) -> Result<Option<Self>> {
        Ok(match job {
            // By id, rank and neighbour.
            Job::Neighbors(_) => Some(Self::Columns(vec![0, 2, 1])),
            Job::RandomPoints(_) | Job::Constant(_) | Job::Federated(_) => None,
            _ if arguments.function == "vectorize" => None,
            _ if arguments.takes("prefix") => {
                Some(arguments.id_column()?.map_or(Self::Numbers, |id| Self::Columns(vec![id])))
            }
            _ => job.schema().map(|model| Self::Columns(plain_columns(model).collect())),
        })
    }

    /// Adds what it needs to the job's result and to the `columns` to be read. Returns where in
    /// those its keys are.
    pub fn prepare(&self, job: &mut Job, columns: &mut Vec<usize>) -> Vec<usize> {
        let Some(schema) = job.schema_mut() else { return Vec::new() };
        let keys = match self {
            Self::Numbers => {
                let number = Arc::new(Field::new(ROW_NUMBER, DataType::Int64, false));
                *schema = Arc::new(Schema::new([&schema.fields()[..], &[number]].concat()));
                vec![schema.fields().len() - 1]
            }
            Self::Columns(keys) => {
                let ties =
                    plain_columns(schema).filter(|it| columns.contains(it) && !keys.contains(it));
                keys.iter().copied().chain(ties).collect()
            }
        };
        let position = |key| {
            columns.iter().position(|&column| column == key).unwrap_or_else(|| {
                columns.push(key);
                columns.len() - 1
            })
        };
        keys.into_iter().map(position).collect()
    }
}

/// Those that are cheap to sort by.
pub(super) fn plain_columns(schema: &Schema) -> impl Iterator<Item = usize> {
    (0..schema.fields().len()).filter(|&at| !schema.field(at).data_type().is_nested())
}

/// The first `width` columns of a plan of one partition, in the order of its `keys`.
pub(super) fn sorted(plan: Plan, keys: &[usize], width: usize) -> Result<Plan> {
    let schema = plan.schema();
    let column =
        |at: usize| Arc::new(Column::new(schema.field(at).name(), at)) as Arc<dyn PhysicalExpr>;
    let order = LexOrdering::new(keys.iter().map(|&at| PhysicalSortExpr::new_default(column(at))));
    let Some(order) = order else { return Ok(plan) };
    let shown = (0..width).map(|at| (column(at), schema.field(at).name().clone()));
    let plan = ProjectionExec::try_new(shown, Arc::new(SortExec::new(order, plan)))?;
    Ok(Arc::new(InOrderExec::new(Arc::new(plan))))
}

/// Keeps a plan from the optimiser, which drops or spreads an order that no operator asks for.
#[derive(Clone, Debug)]
pub(super) struct InOrderExec {
    plan: Plan,
    properties: Arc<PlanProperties>,
}

impl InOrderExec {
    pub fn new(plan: Plan) -> Self {
        let schema: SchemaRef = plan.schema();
        Self { plan, properties: properties(schema, 1) }
    }
}

impl DisplayAs for InOrderExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let plan = displayable(&*self.plan).indent(false).to_string();
        write!(
            f,
            "{}: {}",
            self.name(),
            plan.lines().map(str::trim).collect::<Vec<_>>().join(" <- ")
        )
    }
}

impl ExecutionPlan for InOrderExec {
    operator_methods!();

    fn name(&self) -> &str {
        "InOrderExec"
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        execute_stream(self.plan.clone(), context)
    }
}
