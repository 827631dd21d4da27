//! A call whose model is another call's result.
//!
//! A model's rows say which columns to read, so the call is planned only once it runs. Otherwise
//! planning, and with it `EXPLAIN`, would run the fit.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::catalog::Session;
use datafusion::common::Statistics;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
    execute_stream_partitioned,
};
use futures::StreamExt;

use super::table::CallTable;
use crate::common::{Plan, estimated_rows, operator_methods, properties, state_of, statistics};
use crate::functions::{Selection, TablesRead};
use crate::runtime::{Executions, WorkTables, merged, mirror};

#[derive(Clone, Debug)]
pub(super) struct DeferredExec {
    call: Arc<(CallTable, SessionState, Selection)>,
    /// These only show what is to be read.
    inputs: Vec<Plan>,
    stand_ins: Vec<Plan>,
    /// The call's own plan, and those of its models.
    ran: Arc<OnceLock<Vec<Plan>>>,
    work_tables: WorkTables,
    executions: Arc<Executions>,
    properties: Arc<PlanProperties>,
}

impl DeferredExec {
    pub async fn new(
        table: &CallTable,
        session: &dyn Session,
        selection: Selection,
    ) -> Result<Self> {
        let (schema, mut inputs) = (table.call.schema().project(&selection.columns)?, Vec::new());
        for input in &table.inputs {
            inputs.push(session.create_physical_plan(input).await?);
        }
        Ok(Self {
            call: Arc::new((table.clone(), state_of(session)?.clone(), selection)),
            stand_ins: inputs.iter().map(mirror).collect(),
            inputs,
            ran: Arc::default(),
            work_tables: WorkTables::default(),
            executions: Arc::default(),
            properties: properties(Arc::new(schema), session.config().target_partitions()),
        })
    }

    fn fresh(&self) -> Self {
        Self { ran: Arc::default(), executions: Arc::default(), ..self.clone() }
    }

    fn shown(&self) -> Vec<&Plan> {
        self.ran.get().unwrap_or(&self.stand_ins).iter().collect()
    }
}

impl DisplayAs for DeferredExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let heading = if format == DisplayFormatType::TreeRender { "" } else { "DeferredExec: " };
        write!(f, "{heading}function={}", self.call.0.function.signature.name)
    }
}

impl ExecutionPlan for DeferredExec {
    operator_methods!(stand_ins, shown);

    fn name(&self) -> &str {
        "DeferredExec"
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (Self { call, ran, work_tables, .. }, own_context) = (self.clone(), context.clone());
        let start = async move {
            let (table, mut session, selection) = (&call.0, call.1.clone(), call.2.clone());
            let models = Arc::new(TablesRead::default());
            session.config_mut().set_extension(models.clone());
            let plan = work_tables.ready(&table.plan(&session, selection).await?)?;
            ran.get_or_init(|| [vec![plan.clone()], models.0.lock().clone()].concat());
            Ok(execute_stream_partitioned(plan, own_context)?
                .into_iter()
                .map(StreamExt::boxed)
                .collect())
        };
        let partitions = self.properties.partitioning.partition_count();
        Ok(merged(
            self.schema(),
            self.executions.streams([partition, partitions], context, start),
            false,
        ))
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        Ok(Arc::new(self.fresh()))
    }

    fn with_new_state(&self, state: Arc<dyn Any + Send + Sync>) -> Option<Plan> {
        Some(Arc::new(Self {
            work_tables: self.work_tables.with(state, &self.inputs)?,
            ..self.fresh()
        }))
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let has_a_result_for_each_row =
            self.call.0.function.signature.all_arguments().any(|it| it.name == "prefix");
        let rows =
            self.inputs.first().and_then(estimated_rows).filter(|_| has_a_result_for_each_row);
        Ok(statistics(self, rows, args))
    }
}
