//! Runs a rewritten join's plain plan if its call fails before the first row.
//!
//! A call checks all its rows, and a plain plan only those that it pairs. So this one's result, or its error, is
//! the one that counts.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Float64Type, SchemaRef};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties, execute_stream_partitioned};
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt, future, stream};

use super::Settings;
use crate::common::{Plan, displayed_by_name, operator_methods, passes_rows_on, properties};
use crate::runtime::{Executions, merged};

#[derive(Clone, Debug)]
pub(super) struct FallbackExec {
    /// The call, or else the plain plan if the call cannot be planned.
    first: Vec<Plan>,
    /// The column in which NaN stands for NULL.
    filled_distance: Option<usize>,
    plain: Option<Arc<(SessionState, LogicalPlan)>>,
    executions: Arc<Executions>,
    properties: Arc<PlanProperties>,
}

impl FallbackExec {
    pub async fn plan(
        session: &SessionState,
        call: Result<Plan>,
        filled_distance: Option<usize>,
        plain: LogicalPlan,
        schema: SchemaRef,
    ) -> Result<Plan> {
        let (properties, mut session) =
            (properties(schema, session.config().target_partitions()), session.clone());
        session.config_mut().options_mut().extensions.insert(Settings { rewrite_joins: false });
        let (first, filled_distance, plain) = match call {
            Ok(call) => (call, filled_distance, Some(Arc::new((session, plain)))),
            Err(error) => {
                log::debug!(target: "pknn", "a join compares all pairs: {}", error.message());
                (session.create_physical_plan(&plain).await?, None, None)
            }
        };
        Ok(Arc::new(Self {
            first: vec![first],
            filled_distance,
            plain,
            executions: Arc::default(),
            properties,
        }))
    }

    /// Waits for the first row or error.
    async fn start(
        self,
        context: Arc<TaskContext>,
    ) -> Result<Vec<stream::BoxStream<'static, Result<RecordBatch>>>> {
        let streams = |plan| {
            Result::<_>::Ok(Vec::from_iter(
                execute_stream_partitioned(plan, context.clone())?.into_iter().map(|it| {
                    Box::pin(it.try_filter(|batch| future::ready(batch.num_rows() > 0)).peekable())
                }),
            ))
        };
        let (mut all, mut filled_distance) =
            (streams(self.first[0].clone())?, self.filled_distance);
        let firsts: FuturesUnordered<_> = all.iter_mut().map(|it| it.as_mut().peek()).collect();
        let cause = firsts
            .filter_map(future::ready)
            .next()
            .await
            .and_then(|first| Some(first.as_ref().err()?.find_root().message().into_owned()));
        if let Some((cause, plain)) = cause.zip(self.plain.as_ref()) {
            log::warn!(target: "pknn", "a join compares all pairs, since its search failed: {cause}");
            all.clear();
            (all, filled_distance) =
                (streams(plain.0.create_physical_plan(&plain.1).await?)?, None);
        }
        let schema = self.schema();
        let conform = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            let (mut columns, options) = (
                batch.columns().to_vec(),
                RecordBatchOptions::new().with_row_count(Some(batch.num_rows())),
            );
            if let Some(at) = filled_distance.filter(|&at| {
                columns[at].as_primitive::<Float64Type>().values().iter().any(|it| it.is_nan())
            }) {
                columns[at] = Arc::new(
                    columns[at]
                        .as_primitive::<Float64Type>()
                        .unary_opt::<_, Float64Type>(|it| (!it.is_nan()).then_some(it)),
                );
            }
            Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
        };
        Ok(all.into_iter().map(|batches| batches.map(conform.clone()).boxed()).collect())
    }
}

displayed_by_name!(FallbackExec);

impl ExecutionPlan for FallbackExec {
    operator_methods!(first);
    passes_rows_on!();

    fn name(&self) -> &str {
        "FallbackExec"
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (start, partitions) =
            (self.clone().start(context.clone()), self.properties.partitioning.partition_count());
        Ok(merged(
            self.schema(),
            self.executions.streams([partition, partitions], context, start),
            false,
        ))
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        Ok(Arc::new(Self { executions: Arc::default(), ..Self::clone(&self) }))
    }
}
