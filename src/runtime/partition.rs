//! A partition as a step sees it. Its mailboxes are in `mail`, and its threads in `morsels`.

use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, human_readable_size, internal_datafusion_err, resources_err};
use datafusion::physical_plan::ExecutionPlan;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use super::driver::Driver;
use super::executor::{Executor, Resident};
use super::mailboxes::{Address, Outbox};
use super::metrics::Counts;
use super::shuffle::{Contents, message};
use super::step::StepExec;
use super::{Counter, PartitionId, Progress};
use crate::common::{fit_batch, with_trailer};

/// Larger messages save no more time, and fall out of cache.
const OUTBOX_BYTES: usize = 1 << 20;

/// Follows a step's report, with what the coordinator needs to check and describe the round.
#[derive(Serialize, Deserialize)]
pub(super) struct Envelope {
    pub sent: u64,
    pub counts: Counts,
}

/// What a partition has sent and counted in one round.
#[derive(Default)]
pub(super) struct Ledger {
    outbox: Mutex<Outbox>,
    sent: AtomicU64,
    pub counts: Mutex<Counts>,
}

pub(crate) struct Partition<'a> {
    pub id: PartitionId,
    /// Of the cell that it is working on: itself, unless it is helping a sibling.
    pub(super) cell_owner: PartitionId,
    pub(super) executor: &'a Executor,
    pub(super) operator: &'a StepExec,
    pub(super) driver: &'a Driver,
    pub(super) ledger: &'a Ledger,
}

impl Partition<'_> {
    pub(super) fn resident(&self) -> &Resident {
        self.resident_of(self.id)
    }

    /// Of a partition in this process.
    pub(super) fn resident_of(&self, id: PartitionId) -> &Resident {
        let partitions = self.operator.run.per_executor;
        &self.executor.partitions(partitions)[id.0 % partitions]
    }

    pub fn count(&self, Counter(name): Counter, amount: usize) {
        *self.ledger.counts.lock().entry(name.into()).or_default() += amount as u64;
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

    /// Sends an encoded block to a partition of another process.
    pub(super) fn send_away(&self, to: PartitionId, address: Address, block: &[u8]) -> Result<()> {
        self.ledger.sent.fetch_add(1, Ordering::Relaxed);
        let mut outbox = self.ledger.outbox.lock();
        outbox.add(to, address, block)?;
        if outbox.bytes >= self.executor.workspace().wave_bytes().min(OUTBOX_BYTES) {
            self.post(std::mem::take(&mut outbox))?;
        }
        Ok(())
    }

    fn post(&self, outbox: Outbox) -> Result<()> {
        let messages = outbox
            .into_messages()
            .map(|(to, body)| message(self.operator.run.routes[to.0], Contents::Blocks, body));
        self.driver.output(messages.collect::<Result<_>>()?)
    }

    /// Reserves memory for a part of what the partition is to [`hold`](Self::hold), if there is room.
    pub fn pin(&self, bytes: usize) -> Result<bool> {
        self.resident().store.lock().pin(bytes)
    }

    /// Fails if memory is too small for a row that takes so many `bytes` to work on.
    pub fn admit_row(&self, bytes: usize, describe: impl FnOnce() -> Result<String>) -> Result<()> {
        let Err(needed) = self.executor.admit_row(bytes) else { return Ok(()) };
        let [needed, free] = [needed, self.executor.free_at_start].map(human_readable_size);
        resources_err!(
            "{}, which needs {needed} of free memory, but the memory limit leaves {free}. Raise the limit, or leave that column or row out.",
            describe()?
        )
    }

    /// Keeps one value that steps change in place, and that never spills.
    pub fn hold<T: Send + 'static>(&self, value: T) {
        *self.resident().held.lock() = Some(Box::new(value));
    }

    pub fn held<T: 'static>(&self) -> Result<MappedMutexGuard<'_, T>> {
        MutexGuard::try_map(self.resident().held.lock(), |held| held.as_mut()?.downcast_mut())
            .map_err(|_| internal_datafusion_err!("the partition holds nothing of that type"))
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
        let counts = std::mem::take(&mut *self.ledger.counts.lock());
        let envelope = with_trailer(
            report,
            &Envelope { sent: self.ledger.sent.load(Ordering::Relaxed), counts },
        )?;
        if self.operator.is_last {
            *self.resident().last_report.lock() = Some(envelope);
            return Ok(());
        }
        self.post(std::mem::take(&mut self.ledger.outbox.lock()))?;
        self.driver.output(vec![message(
            self.operator.run.routes[self.id.0],
            Contents::Report,
            Buffer::from_vec(envelope),
        )?])
    }
}
