//! What a search for the lightest edge out of each component is asked.
//!
//! An edge weighs its ends' *mutual reachability*: the greatest of their distance and their core distances.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

/// Some rows of a graph.
#[derive(Clone, Copy)]
pub struct Vertices<'a> {
    pub cores: &'a [f64],
    /// These settle ties. Without any, every lightest edge is as good as another.
    pub ranks: &'a [u64],
    pub components: &'a [u32],
}

impl Vertices<'_> {
    pub fn slice(self, rows: std::ops::Range<usize>) -> Self {
        Self {
            cores: &self.cores[rows.clone()],
            ranks: self.ranks.get(rows.clone()).unwrap_or_default(),
            components: &self.components[rows],
        }
    }

    #[inline(always)]
    pub fn rank(self, row: u32) -> u64 {
        self.ranks.get(row as usize).copied().unwrap_or(0)
    }
}

/// For each component, the greatest weight that could still be its lightest edge's. Threads lower them together.
pub struct Ceilings {
    /// Weights order as their bits do, and anything negative is below them all.
    bits: Vec<AtomicI64>,
    settles_ties: bool,
}

impl Ceilings {
    /// The weight of a component that seeks no edge.
    pub const EXEMPT: f64 = -1.0;

    /// From the lightest edges known.
    pub fn new(weights: impl Iterator<Item = f64>, settles_ties: bool) -> Self {
        let bits = weights.map(|weight| AtomicI64::new(Self::under(weight, settles_ties)));
        Self { bits: bits.collect(), settles_ties }
    }

    #[inline(always)]
    fn under(weight: f64, settles_ties: bool) -> i64 {
        let is_kept = settles_ties || weight == f64::INFINITY;
        if is_kept { weight } else { weight.next_down() }.to_bits() as i64
    }

    #[inline(always)]
    pub fn of(&self, component: u32) -> f64 {
        f64::from_bits(self.bits[component as usize].load(Relaxed) as u64)
    }

    /// The component has an edge of this weight.
    #[inline(always)]
    pub fn lower(&self, component: u32, weight: f64) {
        self.bits[component as usize].fetch_min(Self::under(weight, self.settles_ties), Relaxed);
    }
}

/// What one row's search found among the rows of other components.
#[derive(Clone, Copy, Debug)]
pub struct Reached {
    /// Of its lightest edge under the ceiling; infinite if it has none.
    pub weight: f64,
    pub row: u32,
    /// None of its edges to them is lighter.
    pub floor: f64,
}

impl Reached {
    pub const NOTHING: Self = Self { weight: f64::INFINITY, row: 0, floor: f64::INFINITY };

    /// Returns whether the edge is now the lightest.
    #[inline(always)]
    pub fn offer(&mut self, weight: f64, row: u32, held: Vertices) -> bool {
        let is_lighter =
            weight < self.weight || (weight == self.weight && held.rank(row) < held.rank(self.row));
        if is_lighter {
            (self.weight, self.row) = (weight, row);
        }
        is_lighter
    }
}

/// The rows that search, with all those of their table.
#[derive(Clone, Copy)]
pub struct Seekers<'a> {
    pub vertices: Vertices<'a>,
    /// Rising.
    pub rows: &'a [u32],
    /// If the table holds the rows searched, where those start.
    pub first_own_row: Option<usize>,
}
