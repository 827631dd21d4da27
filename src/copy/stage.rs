//! Runs a file sink with its writes staged, and says what it wrote.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::UInt64Type;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::object_store::{ObjectStoreRegistry, ObjectStoreUrl};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, collect,
};
use object_store::ObjectStore;
use serde::{Deserialize, Serialize};
use url::Url;

use super::Target;
use super::staging_store::{StagedFile, StagingStore};
use crate::lanes::{note, note_schema, with_config};
use crate::operator::{operator_methods, properties};

#[derive(Serialize, Deserialize)]
pub(super) struct Written {
    pub rows: u64,
    pub files: Vec<StagedFile>,
}

/// Emits one [`Written`].
#[derive(Clone, Debug)]
pub(crate) struct StageExec {
    /// Marks the statement's hidden files.
    pub tag: u128,
    sink: Vec<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
}

impl StageExec {
    pub fn new(tag: u128, sink: Arc<dyn ExecutionPlan>) -> Self {
        Self { tag, sink: vec![sink], properties: properties(note_schema(), 1) }
    }

    async fn write(self, context: Arc<TaskContext>) -> Result<RecordBatch> {
        let target =
            Target::of(&self.sink[0]).ok_or_else(|| internal_datafusion_err!("no file sink"))?;
        let url = target.url.object_store();
        let runtime = context.runtime_env();

        let staging = Arc::new(StagingStore::new(runtime.object_store(&url)?, self.tag));
        let registry =
            Overlay { url, store: staging.clone(), rest: runtime.object_store_registry.clone() };
        let runtime = Arc::new(RuntimeEnv {
            object_store_registry: Arc::new(registry),
            ..RuntimeEnv::clone(&runtime)
        });
        let context = with_config(&context, context.session_config().clone()).with_runtime(runtime);

        match collect(self.sink[0].clone(), Arc::new(context)).await {
            Ok(counts) => {
                let rows = counts
                    .iter()
                    .flat_map(|batch| batch.column(0).as_primitive::<UInt64Type>().values())
                    .sum();
                note(&Written { rows, files: staging.hand_over() })
            }
            Err(error) => {
                staging.abandon().delete().await;
                Err(error)
            }
        }
    }
}

/// The session's stores, with one replaced.
#[derive(Debug)]
struct Overlay {
    url: ObjectStoreUrl,
    store: Arc<dyn ObjectStore>,
    rest: Arc<dyn ObjectStoreRegistry>,
}

impl ObjectStoreRegistry for Overlay {
    fn register_store(
        &self,
        url: &Url,
        store: Arc<dyn ObjectStore>,
    ) -> Option<Arc<dyn ObjectStore>> {
        self.rest.register_store(url, store)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        if url.as_str() == self.url.as_str() {
            Ok(self.store.clone())
        } else {
            self.rest.get_store(url)
        }
    }
}

impl DisplayAs for StageExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        if format == DisplayFormatType::TreeRender { Ok(()) } else { write!(f, "StageExec") }
    }
}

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
