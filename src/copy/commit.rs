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

use object_store::ObjectStoreExt;
use object_store::path::Path;

use super::stage::Written;
use super::staging_store::{StagedFile, hidden_paths, hidden_suffix};
use super::unfinished::UnfinishedFiles;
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
        let sweep =
            self.has_workers().then(|| (self.target.prefix().clone(), hidden_suffix(self.tag)));
        let mut unfinished = UnfinishedFiles { store, paths: Vec::new(), sweep };
        let rows = self.write_and_rename(&mut unfinished, context).await;
        unfinished.delete().await;
        Ok(RecordBatch::try_new(self.schema(), vec![Arc::new(UInt64Array::from(vec![rows?]))])?)
    }

    fn has_workers(&self) -> bool {
        self.writer[0].is::<HeadExec>()
    }

    async fn write_and_rename(
        &self,
        unfinished: &mut UnfinishedFiles,
        context: Arc<TaskContext>,
    ) -> Result<u64> {
        let mut written: Vec<Written> = Vec::new();
        for batch in collect(self.writer[0].clone(), context).await? {
            written.extend(read_notes(&batch)?);
        }
        let rows = written.iter().map(|written| written.rows).sum();
        let files: Vec<_> = written.into_iter().flat_map(|written| written.files).collect();
        unfinished.paths = hidden_paths(&files);
        for StagedFile { hidden, real } in &files {
            // Only a folder gets several files, and their names are new, so none replaces another.
            unfinished.paths.extend((files.len() > 1).then(|| real.clone()));
            let rename =
                async { unfinished.store.rename(&Path::parse(hidden)?, &Path::parse(real)?).await };
            rename.await.map_err(|error| {
                let hint = if self.has_workers() {
                    " The head and its workers must share this folder."
                } else {
                    ""
                };
                exec_datafusion_err!("cannot finish writing /{real}: {error}.{hint}")
            })?;
        }
        unfinished.paths.clear();
        Ok(rows)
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
