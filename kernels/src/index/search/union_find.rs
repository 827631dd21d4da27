//! A union-find: disjoint sets that several threads can join at once.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// The element of a row that takes no part.
pub const NO_ELEMENT: u32 = u32::MAX;

/// An element's parent is never above it, so a set's root is its least element.
pub struct UnionFind {
    parents: Vec<AtomicU32>,
}

impl UnionFind {
    /// Each element starts in a set of its own.
    pub fn new(elements: usize) -> Self {
        Self { parents: (0..elements as u32).map(AtomicU32::new).collect() }
    }

    #[inline]
    pub fn root(&self, mut element: u32) -> u32 {
        loop {
            let parent = self.parents[element as usize].load(Relaxed);
            let grandparent = self.parents[parent as usize].load(Relaxed);
            if parent == grandparent {
                return parent;
            }
            // Any ancestor is a valid parent, so a race here loses only a shortcut.
            self.parents[element as usize].store(grandparent, Relaxed);
            element = grandparent;
        }
    }

    /// Returns the root of the joined set.
    #[inline]
    pub fn join(&self, mut a: u32, mut b: u32) -> u32 {
        loop {
            (a, b) = (self.root(a), self.root(b));
            let (low, high) = (a.min(b), a.max(b));
            let parent = &self.parents[high as usize];
            if low == high || parent.compare_exchange(high, low, Relaxed, Relaxed).is_ok() {
                return low;
            }
        }
    }
}
