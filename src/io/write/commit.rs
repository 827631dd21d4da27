//! Publishes the staged files once every writer has succeeded.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::datasource::file_format::parquet::ParquetSink;
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, collect,
};
use object_store::path::Path;
use tokio::sync::RwLock;

use super::demux::{Files, Written};
use super::existing::{Folder, Mode, Policy};
use super::sinks::{file_sink, is_single_file, sink_of};
use super::stage::{Stage, StageExec};
use super::staging::Tag;
use super::sweep::Sweep;
use super::uploads::Writing;
use crate::common::{Plan, operator_methods, properties, read_notes};

/// Shared by the statements that are publishing their files.
static COMMITS: RwLock<()> = RwLock::const_new(());

/// For a process that is about to exit: waits for the writes that are publishing their files, and lets no more begin.
pub async fn finish_commits() {
    static CLOSED: tokio::sync::OnceCell<()> = tokio::sync::OnceCell::const_new();
    CLOSED.get_or_init(|| async { std::mem::forget(COMMITS.write().await) }).await;
}

/// Emits the count of rows, as the sink would.
#[derive(Clone, Debug)]
pub(crate) struct CommitExec {
    tag: Tag,
    policy: Policy,
    /// For its configuration.
    sink: Plan,
    /// A sink of no rows, for a folder that would otherwise have no file.
    blank: Option<Plan>,
    /// The sink, or a coordinator whose workers end in it.
    writer: Vec<Plan>,
    has_workers: bool,
    properties: Arc<PlanProperties>,
}

impl CommitExec {
    pub(super) fn new(sink: Plan, policy: Policy, blank: Option<Plan>) -> Self {
        let (tag, properties) = (Tag(uuid::Uuid::new_v4().as_u128()), properties(sink.schema(), 1));
        Self {
            tag,
            policy,
            writer: vec![sink.clone()],
            has_workers: false,
            sink,
            blank,
            properties,
        }
    }

    /// None unless `plan` is a sink of files, as that of an `INSERT` into an external table is.
    pub fn appending(plan: &Plan) -> Option<Self> {
        let policy = Policy { mode: Mode::Append, depth: 0 };
        file_sink(plan).map(|_| Self::new(plan.clone(), policy, None))
    }

    /// The same with each worker writing its own rows, if they can. Only a folder has room for
    /// many writers, and formats other than Parquet lose options on the way.
    /// `join` makes one operator of a source and those that follow it.
    pub fn on_workers(
        &self,
        join: fn(&Plan, &[Plan]) -> Result<Option<Plan>>,
    ) -> Result<Option<Self>> {
        let Some(exec) = self.writer[0].downcast_ref::<DataSinkExec>() else { return Ok(None) };
        let sink: &dyn DataSink = exec.sink();
        if !sink.is::<ParquetSink>() || is_single_file(sink_of(&self.sink)?.config()) {
            return Ok(None);
        }
        let mut source = exec.input();
        if source.is::<CoalescePartitionsExec>() && source.fetch().is_none() {
            source = source.children()[0];
        }
        let writer = join(
            source,
            &[
                Arc::new(CoalescePartitionsExec::new(source.clone())),
                self.writer[0].clone(),
                Arc::new(StageExec::new(self.tag.0, self.writer[0].clone())),
            ],
        )?;
        Ok(writer.map(|writer| Self { writer: vec![writer], has_workers: true, ..self.clone() }))
    }

    async fn run(self, context: Arc<TaskContext>) -> Result<RecordBatch> {
        let config = sink_of(&self.sink)?.config();
        let (root, name) = (config.table_paths[0].prefix(), config.original_url.as_str());
        let writing = if is_single_file(config) { Writing::File } else { Writing::Folder };
        let stage = Stage::new(&self.sink, self.tag, writing, &context)?;
        let folder = Folder { store: stage.store.clone(), root, name, policy: self.policy };
        let sweep = Sweep::new(stage.store.clone(), root, self.has_workers.then_some(self.tag));

        let staged = match writing {
            Writing::File => self.write(&stage, &context).await.map(|it| (it.rows, Vec::new())),
            _ => self.write_folder(&stage, &folder, &context).await,
        };
        let (rows, old) = match staged {
            Ok(staged) => staged,
            Err(error) => {
                stage.staging.discard().await;
                sweep.run().await;
                return Err(error);
            }
        };

        let under_way = COMMITS.read().await;
        // A task of its own, so that dropping the query cannot stop it halfway.
        let commit = tokio::spawn(async move {
            let outcome = stage.staging.publish(old).await;
            drop(under_way);
            sweep.run().await;
            outcome
        });
        let outcome = commit.await.map_err(|it| DataFusionError::ExecutionJoin(Box::new(it)))?;
        outcome.map_err(|error| {
            let hint = if self.has_workers {
                " The coordinator and its workers must share this folder."
            } else {
                ""
            };
            exec_datafusion_err!("cannot finish writing '{name}': {}.{hint}", error.message())
        })?;
        Ok(RecordBatch::try_new(self.schema(), vec![Arc::new(UInt64Array::from(vec![rows]))])?)
    }

    async fn write(&self, stage: &Stage, context: &Arc<TaskContext>) -> Result<Written> {
        if !self.has_workers {
            return stage.write(&self.writer[0], context).await;
        }
        let mut all = Written::default();
        for batch in collect(self.writer[0].clone(), context.clone()).await? {
            for share in read_notes::<Written>(&batch)? {
                all.rows += share.rows;
                all.paths.extend(share.paths);
            }
        }
        parse(&all.paths)?.iter().try_for_each(|path| stage.staging.adopt(path))?;
        Ok(all)
    }

    /// Returns the count of rows, and the files that they replace.
    async fn write_folder(
        &self,
        stage: &Stage,
        folder: &Folder<'_>,
        context: &Arc<TaskContext>,
    ) -> Result<(u64, Vec<Path>)> {
        let Policy { mode, depth } = self.policy;
        if mode == Mode::Refuse {
            // What can be refused already should not wait for a long query.
            folder.replaced_by(&[]).await?;
        }
        let written = self.write(stage, context).await?;
        if written.rows == 0 {
            let empties_folder = depth == 0 && mode != Mode::Append;
            let Some(blank) = &self.blank else { return Ok((0, Vec::new())) };
            if !empties_folder && folder.holds_data().await? {
                if mode == Mode::Overwrite {
                    let name = folder.name;
                    log::warn!(target: "pknn", "there are no rows, so no partition of '{name}' was replaced.");
                }
                return Ok((0, Vec::new()));
            }
            stage.write_files(blank, Files::Blank, context).await?;
        }
        Ok((written.rows, folder.replaced_by(&parse(&written.paths)?).await?))
    }
}

fn parse(paths: &[String]) -> Result<Vec<Path>> {
    Ok(paths.iter().map(Path::parse).collect::<Result<_, _>>()?)
}

impl DisplayAs for CommitExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let Some(config) = file_sink(&self.sink).map(|sink| sink.config()) else { return Ok(()) };
        let scope = config.table_partition_cols.iter().take(self.policy.depth);
        let scope: String = scope.map(|(name, _)| format!("{name}=../")).collect();
        if format != DisplayFormatType::TreeRender {
            write!(f, "CommitExec: ")?;
        }
        match self.policy.mode {
            _ if is_single_file(config) => write!(f, "replaces the file"),
            Mode::Refuse => write!(f, "refuses data in ./{scope}"),
            Mode::Overwrite => write!(f, "replaces ./{scope}"),
            Mode::Append => write!(f, "appends"),
        }
    }
}

impl ExecutionPlan for CommitExec {
    operator_methods!(writer);

    fn name(&self) -> &str {
        "CommitExec"
    }

    /// Lets the optimiser see an `ORDER BY` below, on a column that is not written, and keep it.
    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            futures::stream::once(self.clone().run(context)),
        )))
    }
}
