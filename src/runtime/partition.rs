//! A partition as a step sees it: mailboxes, messages, threads and output.

use std::iter;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use pknn_kernels::partition::rows_by_pivot;
use serde::{Deserialize, Serialize};

use super::driver::Driver;
use super::executor::{Executor, Resident, for_reading};
use super::mailboxes::{Concatenator, Outbox, decode, encode};
use super::metrics::Counts;
use super::portions::{is_plain_scan, reading_batch_size};
use super::shuffle::{Contents, message};
use super::step::StepExec;
use super::{Block, Counter, Mailbox, PartitionId, concat_blocks};
use crate::common::{fit_batch, with_trailer};
use crate::runtime::Progress;

const BYTES_SHUFFLED: Counter = Counter("bytes_shuffled");
/// Larger messages save no more time, and fall out of cache.
const OUTBOX_BYTES: usize = 1 << 20;

/// Follows a step's report, with what the coordinator needs to check and describe the round.
#[derive(Serialize, Deserialize)]
pub(super) struct Envelope {
    pub sent: u64,
    pub counts: Counts,
}

pub(crate) struct Partition<'a> {
    pub id: PartitionId,
    pub(super) executor: &'a Executor,
    pub(super) operator: &'a StepExec,
    driver: &'a Driver,
    outbox: Mutex<Outbox>,
    sent: AtomicU64,
    pub(super) counts: Mutex<Counts>,
}

impl<'a> Partition<'a> {
    pub(super) fn new(
        id: PartitionId,
        executor: &'a Executor,
        operator: &'a StepExec,
        driver: &'a Driver,
    ) -> Self {
        Self {
            id,
            executor,
            operator,
            driver,
            outbox: Mutex::default(),
            sent: AtomicU64::new(0),
            counts: Mutex::default(),
        }
    }

    pub(super) fn resident(&self) -> &Resident {
        let partitions = self.operator.run.per_executor;
        &self.executor.partitions(partitions)[self.id.0 % partitions]
    }

    pub fn count(&self, Counter(name): Counter, amount: usize) {
        *self.counts.lock().entry(name.into()).or_default() += amount as u64;
    }

    /// Tells a progress bar that the step has done so many more rows.
    pub fn advance(&self, rows: usize) {
        if let Some(progress) = Progress::of(self.executor.context.session_config()) {
            progress.advance(self.operator.run.id.0, rows);
        }
    }

    pub fn check_cancelled(&self) -> Result<()> {
        self.driver.check_cancelled()
    }

    pub fn threads(&self) -> usize {
        self.executor.threads.current_num_threads()
    }

    /// Runs `work` on the session's threads, where idle ones can help through rayon.
    pub fn compute<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.check_cancelled()?;
        self.executor.threads.install(work)
    }

    /// Each item is a task of its own: under `install`, a thread that waits for one partition's tasks
    /// takes up another's, and both partitions stall until it is done.
    pub fn compute_each<I: Send, T: Send>(
        &self,
        items: Vec<I>,
        work: impl Fn(I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.check_cancelled()?;
        let mut results: Vec<_> = items.iter().map(|_| None).collect();
        self.executor.threads.in_place_scope(|scope| {
            for (item, result) in items.into_iter().zip(&mut results) {
                scope.spawn(|_| *result = Some(work(item)));
            }
        });
        results.into_iter().flatten().collect()
    }

    /// Adds a block to one of this partition's own mailboxes.
    pub fn keep<B: Block>(&self, mailbox: Mailbox<B>, block: &B) -> Result<()> {
        self.check_cancelled()?;
        let bytes = encode(block)?;
        self.resident().store.lock().put(mailbox.address, &bytes)
    }

    /// The block is there by the next round.
    pub fn send<B: Block>(&self, to: PartitionId, mailbox: Mailbox<B>, block: &B) -> Result<()> {
        if to == self.id {
            return self.keep(mailbox, block);
        }
        let bytes = encode(block)?;
        self.count(BYTES_SHUFFLED, bytes.len());
        let partitions = self.operator.run.per_executor;
        if to.0 / partitions == self.id.0 / partitions {
            // In one process, the shuffle would only add copies.
            self.check_cancelled()?;
            return self.executor.partitions(partitions)[to.0 % partitions]
                .store
                .lock()
                .put(mailbox.address, &bytes);
        }
        self.sent.fetch_add(1, Ordering::Relaxed);
        let mut outbox = self.outbox.lock();
        outbox.add(to, mailbox.address, &bytes)?;
        if outbox.bytes >= self.executor.workspace().wave_bytes().min(OUTBOX_BYTES) {
            self.post(std::mem::take(&mut outbox))?;
        }
        Ok(())
    }

    /// Sends each of some rows `to` the place of its bucket. `take` makes a block of a bucket's rows.
    pub fn scatter<B: Block>(
        &self,
        buckets: impl IntoIterator<Item = u32>,
        to: impl Fn(u32) -> (PartitionId, Mailbox<B>),
        mut take: impl FnMut(Vec<u32>) -> Result<B>,
    ) -> Result<()> {
        let buckets = Vec::from_iter(buckets);
        let count = buckets.iter().max().map_or(0, |&last| last as usize + 1);
        for (bucket, rows) in
            (0..).zip(rows_by_pivot(&buckets, count)).filter(|it| !it.1.is_empty())
        {
            let (partition, mailbox) = to(bucket);
            self.send(partition, mailbox, &take(rows)?)?;
        }
        Ok(())
    }

    fn post(&self, outbox: Outbox) -> Result<()> {
        let messages = outbox
            .into_messages()
            .map(|(to, body)| message(self.operator.run.routes[to.0], Contents::Blocks, body));
        self.driver.output(messages.collect::<Result<_>>()?)
    }

    /// Removes the mailbox's blocks as they are read.
    pub fn drain<B: Block>(&self, mailbox: Mailbox<B>) -> impl Iterator<Item = Result<B>> {
        let next = move || {
            self.check_cancelled()?;
            let bytes = self.resident().store.lock().take(mailbox.address)?;
            bytes.map(decode).transpose()
        };
        iter::from_fn(move || next().transpose()).fuse()
    }

    /// As [`drain`](Self::drain), but the blocks stay.
    pub fn read<B: Block>(&self, mailbox: Mailbox<B>) -> impl Iterator<Item = Result<B>> {
        let mut position = 0;
        let mut next = move || {
            self.check_cancelled()?;
            let bytes = self.resident().store.lock().read(mailbox.address, &mut position)?;
            bytes.map(decode).transpose()
        };
        iter::from_fn(move || next().transpose())
    }

    /// As [`drain`](Self::drain), joined into blocks that just reach `bytes`.
    pub fn drain_chunks<B: Block>(
        &self,
        mailbox: Mailbox<B>,
        bytes: usize,
    ) -> impl Iterator<Item = Result<B>> {
        let mut blocks = self.drain(mailbox);
        let mut next = move || {
            let held = self.resident().store.lock().len(mailbox.address);
            let mut concatenator = Concatenator::new(held.min(bytes.saturating_mul(2)));
            while concatenator.bytes < bytes.max(1)
                && let Some(block) = blocks.next().transpose()?
            {
                concatenator.add(&block)?;
            }
            concatenator.finish()
        };
        iter::from_fn(move || next().transpose())
    }

    /// Removes all of a mailbox that is not empty, as one block.
    pub fn take_all<B: Block>(&self, mailbox: Mailbox<B>) -> Result<B> {
        self.drain_chunks(mailbox, usize::MAX).next().unwrap_or_else(|| Err(missing(mailbox)))
    }

    /// As [`take_all`](Self::take_all), but the blocks stay.
    pub fn read_all<B: Block>(&self, mailbox: Mailbox<B>) -> Result<B> {
        let blocks = self.read(mailbox).collect::<Result<Vec<_>>>()?;
        if blocks.is_empty() { Err(missing(mailbox)) } else { concat_blocks(blocks) }
    }

    pub fn discard<B>(&self, mailbox: Mailbox<B>) {
        self.resident().store.lock().discard(mailbox.address);
    }

    pub fn holds<B>(&self, mailbox: Mailbox<B>) -> bool {
        self.parts(mailbox).contains(&mailbox.address.part)
    }

    /// The parts of the mailbox's cell that hold blocks.
    pub fn parts<B>(&self, mailbox: Mailbox<B>) -> Vec<u32> {
        self.resident().store.lock().parts(mailbox.address)
    }

    /// Reserves memory for a part of what the partition is to [`hold`](Self::hold), if there is room.
    pub fn pin(&self, bytes: usize) -> Result<bool> {
        self.resident().store.lock().pin(bytes)
    }

    /// Keeps one value as it is, for rows that every round reads: a mailbox copies.
    pub fn hold<T: Send + 'static>(&self, value: T) {
        *self.resident().held.lock() = Some(Box::new(value));
    }

    pub fn held<T: 'static>(&self) -> Result<MappedMutexGuard<'_, T>> {
        MutexGuard::try_map(self.resident().held.lock(), |held| held.as_mut()?.downcast_mut())
            .map_err(|_| internal_datafusion_err!("the partition holds nothing of that type"))
    }

    /// This partition's share of the step's input, each batch with the number of the input's partition.
    pub fn input(&self) -> Result<impl Iterator<Item = Result<(usize, RecordBatch)>>> {
        let plan = self
            .operator
            .input
            .clone()
            .ok_or_else(|| internal_datafusion_err!("the step has no input"))?;
        let partitions =
            self.operator.run.share(self.id.0, plan.output_partitioning().partition_count());
        // Partitions of a join or a shuffle wait for each other; a scan's would only add buffers.
        let at_once = is_plain_scan(&plan).then_some(1);
        let context = self.operator.input_context.get_or_init(|| {
            Arc::new(for_reading(
                &self.executor.context,
                reading_batch_size(&plan, self.batch_size()),
            ))
        });
        let streams = stream::iter(partitions).map(move |partition| {
            let batches = stream::iter([plan.execute(partition, context.clone())]).try_flatten();
            batches.map_ok(move |batch| (partition, batch))
        });
        let mut batches = streams.flatten_unordered(at_once);
        Ok(iter::from_fn(move || self.driver.next(&mut batches)))
    }

    pub fn batch_size(&self) -> usize {
        self.executor.context.session_config().batch_size()
    }

    pub fn result_schema(&self) -> SchemaRef {
        self.operator.schema()
    }

    /// Streams part of the result. Only the last step may.
    pub fn emit(&self, batches: Vec<RecordBatch>) -> Result<()> {
        let (schema, mut fitted) = (self.result_schema(), Vec::new());
        for batch in batches {
            fit_batch(batch, &schema, self.batch_size(), &mut fitted)?;
        }
        self.driver.output(fitted)
    }

    pub(super) fn finish(&self, report: Vec<u8>) -> Result<()> {
        let counts = std::mem::take(&mut *self.counts.lock());
        let envelope =
            with_trailer(report, &Envelope { sent: self.sent.load(Ordering::Relaxed), counts })?;
        if self.operator.is_last {
            *self.resident().last_report.lock() = Some(envelope);
            return Ok(());
        }
        self.post(std::mem::take(&mut self.outbox.lock()))?;
        self.driver.output(vec![message(
            self.operator.run.routes[self.id.0],
            Contents::Report,
            Buffer::from_vec(envelope),
        )?])
    }
}

fn missing<B>(mailbox: Mailbox<B>) -> DataFusionError {
    internal_datafusion_err!("the mailbox {} is empty", mailbox.name)
}
