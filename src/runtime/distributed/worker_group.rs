//! The workers of one attempt: task i always runs on member i, and all are watched.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{
    SendableRecordBatchStream, SessionState, SessionStateBuilder, TaskContext,
};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{
    DistributedExt, DistributedLeafExec, NetworkCoalesceExec, NetworkShuffleExec, RouteTasksEvent,
    RouteTasksEventResponse, SessionStateBuilderExt, WorkerResolver,
};
use futures::future::{BoxFuture, Shared, join_all};
use futures::{FutureExt, StreamExt, stream};
use url::Url;

use super::channels::Channels;
use super::codec::Codec;
use super::greeting::{Absence, greet, name_of};
use super::settings;
use crate::common::Plan;
use crate::runtime::placement::{Placement, WorkerLost};

const CHECK_EVERY: Duration = Duration::from_secs(1);
/// For each connection. These buffers count against the memory pool, but cannot be refused.
const NETWORK_BUFFER_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Member {
    pub url: Url,
    pub instance: String,
}

/// Checks that the members are still the processes that they were.
#[derive(Clone)]
struct Watch {
    members: Arc<[Member]>,
    channels: Channels,
}

impl Watch {
    async fn find_lost(&self) -> Option<WorkerLost> {
        let checks = self.members.iter().map(|member| async {
            let cause = match greet(&self.channels, &member.url).await {
                Ok(instance) if instance == member.instance => return None,
                Ok(_) => "has restarted".into(),
                Err(Absence::Silent(cause) | Absence::Refused(cause)) => cause,
            };
            Some(WorkerLost { worker: name_of(&member.url), cause })
        });
        join_all(checks).await.into_iter().flatten().next()
    }

    async fn until_lost(self) -> WorkerLost {
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            if let Some(lost) = self.find_lost().await {
                return lost;
            }
        }
    }
}

pub(super) struct WorkerGroup {
    watch: Watch,
    /// Ends if a member dies or freezes, whatever the query is waiting for.
    loss: Shared<BoxFuture<'static, WorkerLost>>,
    /// The coordinator's own: a distributed outer session would distribute the rest of the query too.
    session: SessionState,
}

impl WorkerGroup {
    pub fn new(
        members: Vec<Member>,
        channels: Channels,
        codec: Codec,
        context: &TaskContext,
    ) -> Result<Self> {
        let urls = Urls(members.iter().map(|member| member.url.clone()).collect());
        let session = SessionStateBuilder::new()
            .with_config(SessionConfig::new())
            .with_runtime_env(context.runtime_env())
            .with_query_planner(Arc::new(Prepared))
            .with_distributed_planner()
            .with_distributed_worker_resolver(urls.clone())
            .with_distributed_route_tasks_handler(move |event: RouteTasksEvent| {
                Some(Ok(RouteTasksEventResponse::new(
                    urls.0.iter().cycle().take(event.task_count).cloned().collect(),
                )))
            })
            .with_distributed_channel_resolver(channels.clone())
            .with_distributed_user_codec(codec)
            .with_distributed_passthrough_headers(settings::to_headers(
                context.session_config().options(),
            )?)?
            .with_distributed_metrics_collection(false)?
            // Coordinates hardly compress.
            .with_distributed_compression(None)?
            .with_distributed_shuffle_batch_size(1)?
            .with_distributed_worker_connection_buffer_budget_bytes(NETWORK_BUFFER_BYTES)?
            .build();
        let watch = Watch { members: members.into(), channels };
        Ok(Self { loss: watch.clone().until_lost().boxed().shared(), watch, session })
    }

    /// A broken connection's error names no worker, so each error prompts a check of them all.
    fn watched(&self, batches: SendableRecordBatchStream) -> SendableRecordBatchStream {
        let schema = batches.schema();
        let watched = stream::try_unfold(
            (batches, self.loss.clone(), self.watch.clone()),
            |(mut batches, loss, watch)| async {
                let lost = tokio::select! {
                    biased;
                    next = batches.next() => match next.transpose() {
                        Ok(batch) => return Ok(batch.map(|batch| (batch, (batches, loss, watch)))),
                        Err(error) => watch.find_lost().await.ok_or(error)?,
                    },
                    lost = loss.clone() => lost,
                };
                Err(DataFusionError::External(Box::new(lost)))
            },
        );
        Box::pin(RecordBatchStreamAdapter::new(schema, watched))
    }
}

#[async_trait]
impl Placement for WorkerGroup {
    fn executors(&self) -> usize {
        self.watch.members.len()
    }

    /// datafusion-distributed would run a stage of one task on the coordinator.
    fn tasks(&self) -> usize {
        self.executors().max(2)
    }

    fn by_task(&self, plans: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(DistributedLeafExec::try_new(plans[0].clone(), plans)?))
    }

    fn shuffle(&self, repartition: Plan) -> Result<Plan> {
        Ok(Arc::new(NetworkShuffleExec::try_new(repartition, self.tasks())?))
    }

    async fn execute(&self, plan: Plan) -> Result<Vec<SendableRecordBatchStream>> {
        let gathered = CoalescePartitionsExec::new(Arc::new(NetworkCoalesceExec::try_new(
            plan,
            self.tasks(),
            1,
        )?));
        let mut session = self.session.clone();
        session.config_mut().set_extension(Arc::new(gathered));
        let plan = session
            .query_planner()
            .create_physical_plan(&LogicalPlanBuilder::empty(false).build()?, &session)
            .await?;
        Ok(vec![self.watched(plan.execute(0, session.task_ctx())?)])
    }
}

#[derive(Clone)]
struct Urls(Vec<Url>);

impl WorkerResolver for Urls {
    fn get_urls(&self) -> Result<Vec<Url>> {
        Ok(self.0.clone())
    }
}

/// Hands the distributed planner a finished plan, left in the session, out of the optimiser's reach.
#[derive(Debug)]
struct Prepared;

#[async_trait]
impl QueryPlanner for Prepared {
    async fn create_physical_plan(&self, _: &LogicalPlan, session: &dyn Session) -> Result<Plan> {
        let plan = session.config().get_extension::<CoalescePartitionsExec>();
        Ok(plan.ok_or_else(|| DataFusionError::Internal("no plan was prepared".into()))?)
    }
}
