//! Where a block goes: to a partition, and into one of its mailboxes.

use std::marker::PhantomData;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Counts across executors: an executor's partitions are consecutive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct PartitionId(pub usize);

/// So many buckets, of which each partition owns an even run.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Buckets {
    pub count: usize,
    pub partitions: usize,
}

impl Buckets {
    pub fn of_hash(self, hash: u64) -> u32 {
        (hash % self.count as u64) as u32
    }

    pub fn owned_by(self, partition: PartitionId) -> Range<u32> {
        let start = |partition: usize| (partition * self.count).div_ceil(self.partitions) as u32;
        start(partition.0)..start(partition.0 + 1)
    }

    pub fn owner(self, bucket: u32) -> PartitionId {
        PartitionId(bucket as usize * self.partitions / self.count)
    }

    /// Each bucket's owner, and its part of `mailbox` there.
    pub fn parts_of<B>(self, mailbox: Mailbox<B>) -> impl Fn(u32) -> (PartitionId, Mailbox<B>) {
        move |bucket| (self.owner(bucket), mailbox.part(bucket))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Address {
    /// A hash of the name.
    pub topic: u64,
    pub cell: u32,
    pub part: u32,
}

/// A queue of blocks of type `B`.
pub(crate) struct Mailbox<B> {
    pub name: &'static str,
    pub address: Address,
    /// Whether it stays with its cell, and not with the thread that works on that.
    pub is_of_a_cell: bool,
    block: PhantomData<fn() -> B>,
}

impl<B> Mailbox<B> {
    pub const fn named(name: &'static str) -> Self {
        // FNV-1a, which can run at compile time.
        let (mut topic, mut at) = (0xcbf2_9ce4_8422_2325_u64, 0);
        while at < name.len() {
            topic = (topic ^ name.as_bytes()[at] as u64).wrapping_mul(0x100_0000_01b3);
            at += 1;
        }
        Self {
            name,
            address: Address { topic, cell: 0, part: 0 },
            is_of_a_cell: false,
            block: PhantomData,
        }
    }

    pub fn cell(mut self, cell: u32) -> Self {
        (self.address.cell, self.is_of_a_cell) = (cell, true);
        self
    }

    pub fn part(mut self, part: u32) -> Self {
        self.address.part = part;
        self
    }

    /// The same queue, for a use in which it holds other blocks.
    pub fn of_type<C>(self) -> Mailbox<C> {
        Mailbox {
            name: self.name,
            address: self.address,
            is_of_a_cell: self.is_of_a_cell,
            block: PhantomData,
        }
    }
}

impl<B> Clone for Mailbox<B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B> Copy for Mailbox<B> {}

/// Declares a mailbox. Its name need only be unique in its file.
macro_rules! mailbox {
    ($name:literal) => {
        const { $crate::runtime::Mailbox::named(concat!(module_path!(), "::", $name)) }
    };
}

pub(crate) use mailbox;
