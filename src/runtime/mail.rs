//! How a step keeps, sends and reads blocks.

use std::iter;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use parking_lot::MutexGuard;
use pknn_kernels::partition::rows_by_pivot;

use super::mailboxes::{Concatenator, Cursor, Parcel, Store, encode};
use super::{Block, Counter, Mailbox, Partition, PartitionId, concat_blocks};

const BYTES_SHUFFLED: Counter = Counter("bytes_shuffled");

impl Partition<'_> {
    fn store_of<B>(&self, mailbox: Mailbox<B>) -> MutexGuard<'_, Store> {
        self.resident_of(if mailbox.is_of_a_cell { self.cell_owner } else { self.id }).store.lock()
    }

    /// Adds a block to one of this partition's own mailboxes.
    pub fn keep<B: Block>(&self, mailbox: Mailbox<B>, block: &B) -> Result<()> {
        self.check_cancelled()?;
        let parcel = Parcel::new(block)?;
        self.store_of(mailbox).put(mailbox.address, parcel)
    }

    /// As [`keep`](Self::keep), for a long block that takes the place of many short ones.
    pub fn keep_in_pieces<B: Block>(&self, mailbox: Mailbox<B>, block: &B) -> Result<()> {
        self.check_cancelled()?;
        let parcel = Parcel::in_pieces(block)?;
        self.store_of(mailbox).put(mailbox.address, parcel)
    }

    /// The block is there by the next round.
    pub fn send<B: Block>(&self, to: PartitionId, mailbox: Mailbox<B>, block: &B) -> Result<()> {
        self.check_cancelled()?;
        let per_executor = self.operator.run.per_executor;
        if to.0 / per_executor != self.id.0 / per_executor {
            let bytes = encode(&block.columns())?;
            self.count(BYTES_SHUFFLED, bytes.len());
            return self.send_away(to, mailbox.address, &bytes);
        }
        let parcel = Parcel::new(block)?;
        if to != self.cell_owner {
            self.count(BYTES_SHUFFLED, parcel.bytes());
        }
        self.resident_of(to).store.lock().put(mailbox.address, parcel)
    }

    /// The partition of this process that keeps what all of them share of the mailbox.
    pub fn keeper<B>(&self, mailbox: Mailbox<B>) -> PartitionId {
        let count = self.operator.run.per_executor;
        PartitionId(self.id.0 / count * count + mailbox.address.cell as usize % count)
    }

    /// Sends one copy of the block to each process, to be [read](Self::read_shared) by all its partitions.
    pub fn share<B: Block>(&self, mailbox: Mailbox<B>, block: &B) -> Result<()> {
        let (run, own) = (&self.operator.run, self.keeper(mailbox).0);
        let keepers = (own % run.per_executor..run.partitions()).step_by(run.per_executor);
        keepers.map(PartitionId).try_for_each(|keeper| self.send(keeper, mailbox, block))
    }

    pub fn read_shared<B: Block>(&self, mailbox: Mailbox<B>) -> impl Iterator<Item = Result<B>> {
        self.read_at(Some(self.keeper(mailbox)), mailbox)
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

    fn take<B: Block>(&self, mailbox: Mailbox<B>) -> Result<Option<B>> {
        self.check_cancelled()?;
        let parcel = self.store_of(mailbox).take(mailbox.address)?;
        parcel.map(Parcel::open).transpose()
    }

    /// Removes blocks until they reach `bytes`, and joins them.
    fn take_chunk<B: Block>(&self, mailbox: Mailbox<B>, bytes: usize) -> Result<Option<B>> {
        let held = self.store_of(mailbox).bytes(mailbox.address);
        let mut concatenator = Concatenator::new(held.min(bytes.saturating_mul(2)));
        while concatenator.bytes < bytes.max(1)
            && let Some(block) = self.take(mailbox)?
        {
            concatenator.add(&block)?;
        }
        concatenator.finish()
    }

    /// Removes the mailbox's blocks as they are read.
    pub fn drain<B: Block>(&self, mailbox: Mailbox<B>) -> impl Iterator<Item = Result<B>> {
        iter::from_fn(move || self.take(mailbox).transpose()).fuse()
    }

    /// As [`drain`](Self::drain), but the blocks stay.
    pub fn read<B: Block>(&self, mailbox: Mailbox<B>) -> impl Iterator<Item = Result<B>> {
        self.read_at(None, mailbox)
    }

    fn read_at<B: Block>(
        &self,
        keeper: Option<PartitionId>,
        mailbox: Mailbox<B>,
    ) -> impl Iterator<Item = Result<B>> {
        let mut cursor = Cursor::default();
        let mut next = move || {
            self.check_cancelled()?;
            let store = keeper
                .map_or_else(|| self.store_of(mailbox), |it| self.resident_of(it).store.lock());
            let parcel = { store }.read(mailbox.address, &mut cursor)?;
            parcel.map(Parcel::open).transpose()
        };
        iter::from_fn(move || next().transpose())
    }

    /// As [`drain`](Self::drain), joined into blocks that just reach `bytes`.
    pub fn drain_chunks<B: Block>(
        &self,
        mailbox: Mailbox<B>,
        bytes: usize,
    ) -> impl Iterator<Item = Result<B>> {
        iter::from_fn(move || self.take_chunk(mailbox, bytes).transpose()).fuse()
    }

    /// As [`drain_chunks`](Self::drain_chunks), and then from the same mailbox of each sibling.
    pub fn drain_shared<B: Block>(
        &self,
        mailbox: Mailbox<B>,
        bytes: usize,
    ) -> impl Iterator<Item = Result<B>> {
        self.own_and_siblings().flat_map(move |id| {
            let sibling = Partition { id, cell_owner: id, ..*self };
            iter::from_fn(move || sibling.take_chunk(mailbox, bytes).transpose())
        })
    }

    /// Removes all of a mailbox that is not empty, as one block.
    pub fn take_all<B: Block>(&self, mailbox: Mailbox<B>) -> Result<B> {
        self.take_chunk(mailbox, usize::MAX)?.ok_or_else(|| missing(mailbox))
    }

    /// As [`take_all`](Self::take_all), but the blocks stay.
    pub fn read_all<B: Block>(&self, mailbox: Mailbox<B>) -> Result<B> {
        let blocks = self.read(mailbox).collect::<Result<Vec<_>>>()?;
        if blocks.is_empty() { Err(missing(mailbox)) } else { concat_blocks(blocks) }
    }

    pub fn discard<B>(&self, mailbox: Mailbox<B>) {
        self.store_of(mailbox).discard(mailbox.address);
    }

    pub fn holds<B>(&self, mailbox: Mailbox<B>) -> bool {
        self.store_of(mailbox).bytes(mailbox.address) > 0
    }

    /// The parts of the mailbox's cell that hold blocks.
    pub fn parts<B>(&self, mailbox: Mailbox<B>) -> Vec<u32> {
        self.store_of(mailbox).parts(mailbox.address)
    }

    /// Keeps what was built from the mailbox's blocks, until they change or memory runs short.
    pub fn keep_derived<B, T: Send + Sync + 'static>(
        &self,
        mailbox: Mailbox<B>,
        value: Arc<T>,
        bytes: usize,
    ) {
        self.store_of(mailbox).keep_derived(mailbox.address, value, bytes);
    }

    pub fn derived<B, T: Send + Sync + 'static>(&self, mailbox: Mailbox<B>) -> Option<Arc<T>> {
        self.store_of(mailbox).derived(mailbox.address)?.downcast().ok()
    }
}

fn missing<B>(mailbox: Mailbox<B>) -> DataFusionError {
    internal_datafusion_err!("the mailbox {} is empty", mailbox.name)
}
