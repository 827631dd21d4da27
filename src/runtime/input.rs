//! How partitions read a step's input.

use std::collections::BTreeMap;
use std::iter;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::physical_plan::ExecutionPlanProperties;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::executor::for_reading;
use super::portions::{is_plain_scan, reading_batch_size};
use super::{Partition, PartitionId};

pub(crate) struct InputBatch {
    pub batch: RecordBatch,
    /// The input's partition that holds it, and the rows before it there.
    pub partition: usize,
    pub position: u64,
}

/// One partition's share of the input.
pub(super) type Feed = BoxStream<'static, Result<InputBatch>>;

impl Partition<'_> {
    /// This partition's share of the step's input.
    pub fn input(&self) -> Result<impl Iterator<Item = Result<InputBatch>>> {
        let mut feed = self.feed(self.id)?;
        Ok(iter::from_fn(move || self.driver.next(&mut feed)))
    }

    /// As [`input`](Self::input), for a step that may give any batch to any partition of the process.
    pub fn shared_input(&self) -> impl Iterator<Item = Result<InputBatch>> {
        self.own_and_siblings().flat_map(move |owner| {
            let next = async move || {
                let mut slot = self.resident_of(owner).morsels.feed.lock().await;
                let mut feed = slot.take().map_or_else(|| self.feed(owner), Ok)?;
                // After its end or an error, the others find nothing.
                *slot = Some(stream::empty().boxed());
                let batch = feed.try_next().await?;
                Ok(batch.inspect(|_| *slot = Some(feed)))
            };
            iter::from_fn(move || self.driver.wait_for(next()).flatten().transpose())
        })
    }

    fn feed(&self, owner: PartitionId) -> Result<Feed> {
        let plan = self.operator.input.clone();
        let plan = plan.ok_or_else(|| internal_datafusion_err!("the step has no input"))?;
        let partitions =
            self.operator.run.share(owner.0, plan.output_partitioning().partition_count());
        // Partitions of a join or a shuffle wait for each other; a scan's would only add buffers.
        let at_once = is_plain_scan(&plan).then_some(1);
        let for_plan = || {
            let batch_size = reading_batch_size(&plan, self.batch_size());
            Arc::new(for_reading(&self.executor.context, batch_size))
        };
        let context = self.operator.input_context.get_or_init(for_plan).clone();
        let streams = stream::iter(partitions).map(move |partition| {
            let batches = stream::iter([plan.execute(partition, context.clone())]).try_flatten();
            batches.map_ok(move |batch| (partition, batch))
        });
        let mut read = BTreeMap::<usize, u64>::new();
        let place = move |(partition, batch): (_, RecordBatch)| {
            let rows = read.entry(partition).or_default();
            let position = std::mem::replace(rows, *rows + batch.num_rows() as u64);
            InputBatch { batch, partition, position }
        };
        Ok(streams.flatten_unordered(at_once).map_ok(place).boxed())
    }
}
