//! The operator that a function call becomes: it runs an algorithm's rounds, then streams its result.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
};
use datafusion::prelude::SessionConfig;
use futures::{TryStreamExt, stream};

use super::attempts::execute;
use super::coordinator::Assignment;
use super::outline::Analysis;
use super::portions::can_read;
use super::{Algorithm, Executions, InOrder, StepLists, merged, workers_of};
use crate::common::{
    Plan, operator_methods, properties, slices, statistics, with_child, with_config,
};

/// A session extension for a statement that has smaller batches. A call sizes its own by their bytes, and so
/// needs only its result cut.
#[derive(Debug)]
pub(crate) struct UsualBatchSize(pub usize);

#[derive(Clone, Debug)]
pub(crate) struct CoordinatorExec {
    assignment: Assignment,
    is_in_order: bool,
    stand_ins: Vec<Plan>,
    executions: Arc<Executions>,
    properties: Arc<PlanProperties>,
}

impl CoordinatorExec {
    /// The algorithm may run no other `steps`.
    pub fn new(
        algorithm: Arc<dyn Algorithm>,
        steps: StepLists,
        schema: SchemaRef,
        config: &SessionConfig,
    ) -> Self {
        let outline = Arc::new(algorithm.outline());
        let is_in_order = outline.keeps_order && config.get_extension::<InOrder>().is_some();
        // Workers' results arrive interleaved. And rows that only this process can read gain
        // nothing from a trip to the workers and back.
        let workers = workers_of(config).filter(|workers| {
            !is_in_order && (!outline.streams_input || can_read(&**workers, &outline.inputs[0]))
        });
        let (analysis, work_tables, tail) =
            (Analysis::new(&outline), Default::default(), Vec::new());
        Self {
            is_in_order,
            stand_ins: analysis.stand_ins(&outline.steps),
            executions: Arc::default(),
            properties: properties(schema.clone(), config.target_partitions()),
            assignment: Assignment {
                algorithm,
                outline,
                steps,
                schema,
                workers,
                work_tables,
                tail,
                analysis,
            },
        }
    }

    /// The plans that its stand-ins show.
    pub fn inputs(&self) -> &[Plan] {
        &self.assignment.outline.inputs
    }

    /// A copy that shares no execution with this one.
    fn fresh(&self) -> Self {
        let (mut copy, outline) = (self.clone(), &self.assignment.outline);
        (copy.executions, copy.assignment.analysis) = (Arc::default(), Analysis::new(outline));
        copy.stand_ins = copy.assignment.analysis.stand_ins(&outline.steps);
        copy
    }

    /// `source` and then `operators`, lowest first, as one, if it is a coordinator whose workers can
    /// run them. Each must be right when run on any share of its input.
    pub fn followed_by(source: &Plan, operators: &[Plan]) -> Result<Option<Plan>> {
        let Some(source) = source.downcast_ref::<Self>() else { return Ok(None) };
        let (Some(workers), Some(top)) = (&source.assignment.workers, operators.last()) else {
            return Ok(None);
        };
        let mut joined = Self { properties: top.properties().clone(), ..source.fresh() };
        let mut plan: Plan = Arc::new(EmptyExec::new(source.schema()));
        for operator in operators {
            plan = with_child(operator, plan)?;
            joined.assignment.tail.push(plan.clone());
        }
        Ok(workers.can_run(&plan).then(|| Arc::new(joined) as Plan))
    }
}

impl DisplayAs for CoordinatorExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let Assignment { algorithm, workers, tail, .. } = &self.assignment;
        // Asked anew, since an execution may have chosen some.
        let mut settings = algorithm.outline().settings;
        settings.extend(workers.as_ref().map(|workers| ("workers", workers.count().to_string())));
        if !tail.is_empty() {
            let names: Vec<_> = tail.iter().map(|operator| operator.name()).collect();
            settings.push(("then_on_workers", format!("[{}]", names.join(", "))));
        }
        let settings: Vec<_> =
            settings.iter().map(|(name, value)| format!("{name}={value}")).collect();
        match format {
            DisplayFormatType::TreeRender => write!(f, "{}", settings.join("\n")),
            _ => write!(f, "{}: {}", self.name(), settings.join(", ")),
        }
    }
}

impl ExecutionPlan for CoordinatorExec {
    operator_methods!(stand_ins);

    fn name(&self) -> &str {
        self.assignment.outline.name
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let partitions = self.properties.partitioning.partition_count();
        let (config, mut own) = (context.session_config(), context.clone());
        let rows = config.batch_size();
        if let Some(usual) = config.get_extension::<UsualBatchSize>() {
            own = Arc::new(with_config(&context, config.clone().with_batch_size(usual.0)));
        }
        let start = execute(self.assignment.clone(), own);
        let streams = self.executions.streams([partition, partitions], context, start);
        let batches = merged(self.schema(), streams, self.is_in_order);
        let batches = batches.map_ok(move |batch| stream::iter(slices(batch, rows).map(Ok)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten())))
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        Ok(Arc::new(self.fresh()))
    }

    fn with_new_state(&self, state: Arc<dyn Any + Send + Sync>) -> Option<Plan> {
        let Assignment { work_tables, outline, .. } = &self.assignment;
        let (work_tables, mut copy) = (work_tables.with(state, &outline.inputs)?, self.fresh());
        copy.assignment.work_tables = work_tables;
        Some(Arc::new(copy))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.assignment.analysis.steps.totals(self.assignment.outline.counters))
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let rows = self.assignment.outline.rows.filter(|_| self.assignment.tail.is_empty());
        Ok(statistics(self, rows, args))
    }
}
