//! Runs a file sink with its files staged.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties, execute_input_stream};
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;

use super::demux::{self, Files, Written};
use super::disk::Disk;
use super::encoder::Encoder;
use super::sinks::sink_of;
use super::staging::{Staging, Tag};
use super::staging_store::{Failure, StagingStore};
use super::uploads::{Uploads, Writing};
use crate::common::{Plan, displayed_by_name, note, note_schema, operator_methods, properties};

/// A sink's store, and where its files wait.
pub(super) struct Stage {
    pub store: Arc<dyn ObjectStore>,
    pub staging: Arc<dyn Staging>,
}

impl Stage {
    pub fn new(sink: &Plan, tag: Tag, writing: Writing, context: &TaskContext) -> Result<Self> {
        let url = &sink_of(sink)?.config().table_paths[0];
        let store = context.runtime_env().object_store(url)?;
        // A host may have put a store of its own behind `file:`, such as one confined to a folder.
        let is_disk = url.scheme() == "file"
            && store.to_string().contains(&LocalFileSystem::new().to_string());
        let staging: Arc<dyn Staging> = match url.get_url().to_file_path() {
            Ok(root) if is_disk => Arc::new(Disk::new(tag, root)),
            _ => Arc::new(Uploads::new(store.clone(), tag, writing)),
        };
        Ok(Self { store, staging })
    }

    pub async fn write(&self, plan: &Plan, context: &Arc<TaskContext>) -> Result<Written> {
        self.write_files(plan, Files::UpTo(self.staging.file_limit()), context).await
    }

    pub async fn write_files(
        &self,
        plan: &Plan,
        files: Files,
        context: &Arc<TaskContext>,
    ) -> Result<Written> {
        let (sink, input, failure) = (sink_of(plan)?, plan.children()[0], Failure::default());
        let rows = execute_input_stream(input.clone(), sink.schema().clone(), 0, context.clone())?;

        let store = StagingStore {
            inner: self.store.clone(),
            staging: self.staging.clone(),
            failure: failure.clone(),
        };
        let store = (Arc::new(store) as _, self.staging.part_bytes());
        let (encoder, rows) = Encoder::new(plan, rows, store, context).await?;
        let written = demux::write(&encoder, rows, files).await;
        written.map_err(|error| match failure.reason() {
            Some(why) => {
                exec_datafusion_err!("cannot write '{}': {why}", sink.config().original_url)
            }
            None => error,
        })
    }
}

/// Writes a worker's share of a folder, and emits one [`Written`].
#[derive(Clone, Debug)]
pub(crate) struct StageExec {
    /// Marks the statement's hidden files.
    pub tag: u128,
    sink: Vec<Plan>,
    properties: Arc<PlanProperties>,
}

impl StageExec {
    pub fn new(tag: u128, sink: Plan) -> Self {
        Self { tag, sink: vec![sink], properties: properties(note_schema(), 1) }
    }

    async fn write(self, context: Arc<TaskContext>) -> Result<RecordBatch> {
        let stage = Stage::new(&self.sink[0], Tag(self.tag), Writing::FolderOnWorker, &context)?;
        match stage.write(&self.sink[0], &context).await {
            Ok(written) => stage.staging.hand_over().await.and_then(|()| note(&written)),
            Err(error) => {
                stage.staging.discard().await;
                Err(error)
            }
        }
    }
}

displayed_by_name!(StageExec);

impl ExecutionPlan for StageExec {
    operator_methods!(sink);

    fn name(&self) -> &str {
        "StageExec"
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            futures::stream::once(self.clone().write(context)),
        )))
    }
}
