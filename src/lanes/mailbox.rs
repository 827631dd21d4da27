//! The names of lanes, and of the places where a lane keeps blocks.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

/// Counts across sites: a site's lanes are consecutive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct LaneId(pub usize);

/// Every kind of block that any algorithm keeps, listed once so that no two share a mailbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Topic {
    Unscaled,
    Scanned,
    Thinned,
    Unmatched,
    Routed,
    Indexed,
    RoutedQueries,
    ArrangedQueries,
    OpenLeaves,
    Bounds,
    Support,
    SentSupport,
    IndexedSupport,
    SortedRuns,
    Members,
    EarlyLists,
    WaitingLists,
    Densities,
    SupportReaches,
    SupportLrds,
    Parts,
    CoreSupport,
    Assignment,
    PartNames,
    UnsortedNames,
    RankedNames,
    ClusterNumbers,
    Scalings,
    Gathered,
    SmallGroups,
    Dealt,
    Chunks,
    ChunkLabels,
    Documents,
    PartialCounts,
    KeptTerms,
    HashedRows,
    HashedQueries,
    WaitingQueries,
    Answers,
    Quantiles,
    Pieces,
    Deals,
    GroupSizes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Address {
    pub topic: Topic,
    pub cell: u32,
    pub part: u32,
}

/// A queue of blocks of type `B`.
pub(crate) struct Mailbox<B> {
    pub(super) address: Address,
    block: PhantomData<fn() -> B>,
}

impl<B> Mailbox<B> {
    pub const fn new(topic: Topic) -> Self {
        Self { address: Address { topic, cell: 0, part: 0 }, block: PhantomData }
    }

    pub fn cell(mut self, cell: u32) -> Self {
        self.address.cell = cell;
        self
    }

    pub fn part(mut self, part: u32) -> Self {
        self.address.part = part;
        self
    }
}

impl<B> Clone for Mailbox<B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B> Copy for Mailbox<B> {}
