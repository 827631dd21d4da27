//! The rows of the folders that found no file open. DataFusion sorts them by folder, on disk if need be,
//! so that each still gets one file.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::sync::mpsc::{self, Sender};

use crate::common::{batch_bytes, compacted, feed, memory_limit, slices, with_config};

/// The memory limit holds so many of its batches.
const BATCHES: usize = 512;

pub(super) struct Overflow {
    /// Ends in each row's number, which keeps a folder's rows in their order.
    schema: SchemaRef,
    rows: u64,
    batch_size: usize,
    unsorted: Sender<RecordBatch>,
    sorted: SpawnedTask<BoxStream<'static, Result<RecordBatch>>>,
}

impl Overflow {
    /// For rows like the `first`, whose folders are named by the columns at `keys`.
    pub fn new(first: &RecordBatch, keys: &[usize], context: &TaskContext) -> Result<Self> {
        let columns =
            first.schema_ref().fields().iter().map(|it| Field::clone(it).with_nullable(true));
        let number = Field::new("pknn.row_number", DataType::UInt64, false);
        let schema = Arc::new(Schema::new(columns.chain([number]).collect::<Vec<_>>()));
        let key = |at: usize| {
            PhysicalSortExpr::new_default(Arc::new(Column::new(schema.field(at).name(), at)))
        };
        let order = LexOrdering::new(keys.iter().copied().chain([first.num_columns()]).map(key));
        let order = order.ok_or_else(|| internal_datafusion_err!("folders have keys"))?;

        let (limit, config) = (memory_limit(&**context.memory_pool()), context.session_config());
        let width = batch_bytes(first) / first.num_rows().max(1) + size_of::<u64>();
        let batch_size = (limit / BATCHES / width).clamp(1, config.batch_size());
        let mut config = config.clone().with_batch_size(batch_size);
        let for_merging = &mut config.options_mut().execution.sort_spill_reservation_bytes;
        *for_merging = (limit / 16).min(*for_merging);

        let (unsorted, mut batches) = mpsc::channel(1);
        let batches = stream::poll_fn(move |context| batches.poll_recv(context)).map(compacted);
        let sort = SortExec::new(order, feed(EquivalenceProperties::new(schema.clone()), batches));
        let mut sorted = sort.execute(0, Arc::new(with_config(context, config)))?.fuse();
        // It reads all its input before it gives a first batch.
        let sorted =
            SpawnedTask::spawn(
                async move { stream::iter(sorted.next().await).chain(sorted).boxed() },
            );
        Ok(Self { schema, rows: 0, batch_size, unsorted, sorted })
    }

    /// False if the sort has failed, in which case [`finish`](Self::finish) says why.
    pub async fn add(&mut self, batch: RecordBatch) -> Result<bool> {
        let numbers = self.rows..self.rows + batch.num_rows() as u64;
        self.rows = numbers.end;
        let columns =
            [batch.columns(), &[Arc::new(UInt64Array::from_iter_values(numbers))]].concat();
        for batch in slices(RecordBatch::try_new(self.schema.clone(), columns)?, self.batch_size) {
            if self.unsorted.send(batch).await.is_err() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The batches still end in the rows' numbers.
    pub async fn finish(self) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        drop(self.unsorted);
        self.sorted.await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))
    }
}
