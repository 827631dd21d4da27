//! Gives staged files their real names once every writer has succeeded.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, collect,
};
use futures::StreamExt;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};

use super::stage::Written;
use super::staging_store::{StagedFile, delete, hidden_paths, hidden_suffix};
use crate::lanes::{HeadExec, read_notes};
use crate::operator::{operator_methods, properties};

/// Emits the count of rows, as the sink would.
#[derive(Clone, Debug)]
pub(crate) struct CommitExec {
    tag: u128,
    target: ListingTableUrl,
    writer: Vec<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
}

impl CommitExec {
    pub fn new(
        tag: u128,
        target: ListingTableUrl,
        schema: SchemaRef,
        writer: Arc<dyn ExecutionPlan>,
    ) -> Self {
        Self { tag, target, writer: vec![writer], properties: properties(schema, 1) }
    }

    async fn run(self, context: Arc<TaskContext>) -> Result<RecordBatch> {
        let store = context.runtime_env().object_store(&self.target)?;
        let rows = self.write_and_rename(&store, context).await;
        if self.writer[0].is::<HeadExec>() {
            self.sweep(&store).await;
        }
        Ok(RecordBatch::try_new(self.schema(), vec![Arc::new(UInt64Array::from(vec![rows?]))])?)
    }

    async fn write_and_rename(
        &self,
        store: &Arc<dyn ObjectStore>,
        context: Arc<TaskContext>,
    ) -> Result<u64> {
        let mut written: Vec<Written> = Vec::new();
        for batch in collect(self.writer[0].clone(), context).await? {
            written.extend(read_notes(&batch)?);
        }
        let rows = written.iter().map(|written| written.rows).sum();
        let files: Vec<_> = written.into_iter().flat_map(|written| written.files).collect();
        for (done, StagedFile { hidden, real }) in files.iter().enumerate() {
            let rename = async { store.rename(&Path::parse(hidden)?, &Path::parse(real)?).await };
            if let Err(error) = rename.await {
                // Only a folder gets several files, and their names are new, so none replaced another.
                let renamed = files[..done].iter().map(|file| file.real.clone());
                delete(store.clone(), renamed.chain(hidden_paths(&files[done..])).collect()).await;
                let hint = if self.writer[0].is::<HeadExec>() {
                    " The head and its workers must share this folder."
                } else {
                    ""
                };
                return Err(exec_datafusion_err!("cannot finish writing /{real}: {error}.{hint}"));
            }
        }
        Ok(rows)
    }

    /// Deletes what workers finished in attempts that failed elsewhere.
    async fn sweep(&self, store: &Arc<dyn ObjectStore>) {
        let (suffix, mut objects) =
            (hidden_suffix(self.tag), store.list(Some(self.target.prefix())));
        while let Some(Ok(object)) = objects.next().await {
            if object.location.as_ref().ends_with(&suffix) {
                // Best effort, as the file is hidden.
                let _ = store.delete(&object.location).await;
            }
        }
    }
}

impl DisplayAs for CommitExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        if format == DisplayFormatType::TreeRender { Ok(()) } else { write!(f, "CommitExec") }
    }
}

impl ExecutionPlan for CommitExec {
    operator_methods!(writer);

    fn name(&self) -> &str {
        "CommitExec"
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            futures::stream::once(self.clone().run(context)),
        )))
    }
}
