//! Rows by bucket, and the search of some buckets for one query.

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;

use crate::approximate::narrow::{Allowance, estimate, narrow, narrow_rows};
use crate::index::{Base, Neighbor, Neighbors, Shortlist, Wanted};
use crate::metric::Metric;
use crate::points::Stored;
use crate::random::{hash, hash_row};
use crate::simd::{Simd, dispatch, prefetch};

/// In a slot with more entries, equal rows are looked for.
const CROWD: usize = 32;
/// How many candidates ahead a row is fetched.
const LOOKAHEAD: usize = 8;
/// Slots are first cut into this many runs, a power of two.
const RUNS: usize = 256;
const NO_ROW: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
struct Entry {
    key: u64,
    row: u32,
}

/// Entries by the leading bits of their keys.
struct Slots {
    shift: u32,
    starts: Vec<u32>,
    entries: Vec<Entry>,
}

impl Slots {
    fn new(entries: impl Iterator<Item = Entry> + Clone, most: usize) -> Self {
        let shift = u64::BITS - most.max(2).ilog2();
        let slot = |entry: Entry| (entry.key >> shift) as usize;
        // In two passes, each of which writes to few enough places to stay in cache.
        let slots = 1usize << (u64::BITS - shift);
        let run_slots = slots.div_ceil(RUNS);
        let mut run_ends = vec![0; slots / run_slots];
        let run_shift = run_slots.ilog2();
        let mut placed = sort_by_counting(entries, |entry| slot(entry) >> run_shift, &mut run_ends);
        let (mut starts, mut rest, mut runs) = (vec![0; slots + 1], &mut placed[..], Vec::new());
        for (first, end) in [0].iter().chain(&run_ends).zip(&run_ends) {
            runs.extend(rest.split_off_mut(..(end - first) as usize).map(|run| (first, run)));
        }
        starts[1..].par_chunks_mut(run_slots).zip(runs).for_each(|(ends, (first, run))| {
            let within = |entry| slot(entry) & (run_slots - 1);
            let sorted = sort_by_counting(run.iter().copied(), within, ends);
            run.copy_from_slice(&sorted);
            ends.iter_mut().for_each(|end| *end += first);
        });
        Self { shift, starts, entries: placed }
    }

    #[inline(always)]
    fn bounds(&self, key: u64) -> &[u32] {
        &self.starts[(key >> self.shift) as usize..][..2]
    }

    fn crowded(&self) -> impl Iterator<Item = &Entry> {
        let slots =
            self.starts.windows(2).map(|ends| &self.entries[ends[0] as usize..ends[1] as usize]);
        slots.filter(|slot| slot.len() > CROWD).flatten()
    }
}

/// Stable. `ends` starts as a zero for each class, and ends as where its entries end.
fn sort_by_counting(
    entries: impl Iterator<Item = Entry> + Clone,
    class: impl Fn(Entry) -> usize,
    ends: &mut [u32],
) -> Vec<Entry> {
    entries.clone().for_each(|entry| ends[class(entry)] += 1);
    let total = ends.iter_mut().fold(0, |start, end| start + std::mem::replace(end, start));
    let mut sorted = vec![Entry::default(); total as usize];
    entries.for_each(|entry| {
        let cursor = &mut ends[class(entry)];
        sorted[*cursor as usize] = entry;
        *cursor += 1;
    });
    sorted
}

pub struct Buckets<'a> {
    base: Base<'a>,
    slots: Slots,
    /// Chains equal rows in id order, if any are. Only the first is in a bucket.
    next_equal: Vec<u32>,
    center: Vec<f64>,
    narrowed: Cow<'a, [f32]>,
}

impl<'a> Buckets<'a> {
    /// Each row is in the next `counts[row]` of `keys`, at least one. `center` is near most rows.
    pub fn new(base: Base<'a>, center: &[f64], counts: &[u32], keys: &[u64]) -> Self {
        let rows = (0..).zip(counts).flat_map(|(row, &count)| (0..count).map(move |_| row));
        let entries = rows.zip(keys).map(|(row, &key)| Entry { key, row });
        let mut slots = Slots::new(entries.clone(), keys.len());
        let next_equal = chain_equal_rows(base, &slots, counts, keys);
        if !next_equal.is_empty() {
            let mut is_first = vec![true; counts.len()];
            let followers = next_equal.iter().filter(|&&row| row != NO_ROW);
            followers.for_each(|&row| is_first[row as usize] = false);
            drop(slots);
            slots = Slots::new(entries.filter(|entry| is_first[entry.row as usize]), keys.len());
        }
        let (center, narrowed) = match base.rows {
            Stored::Narrow { values, metric: Metric::Euclidean, dims } => {
                (vec![0.0; dims], values.into())
            }
            rows => {
                let mut narrowed = vec![0.0; rows.len() * rows.dims()];
                narrow_rows(rows, 0..rows.len(), (center, 1.0), &mut Vec::new(), &mut narrowed);
                (center.to_vec(), narrowed.into())
            }
        };
        Self { base, slots, next_equal, center, narrowed }
    }

    #[inline(always)]
    fn narrowed(&self, row: u32) -> &[f32] {
        &self.narrowed[row as usize * self.center.len()..][..self.center.len()]
    }
}

/// Gives nothing if crowded slots hold no equal rows.
fn chain_equal_rows(base: Base, slots: &Slots, counts: &[u32], keys: &[u64]) -> Vec<u32> {
    let mut is_crowded = vec![false; counts.len()];
    slots.crowded().for_each(|entry| is_crowded[entry.row as usize] = true);
    let (mut crowded, mut start, mut scratch) = (Vec::new(), 0, [Vec::new(), Vec::new()]);
    for (row, &count) in counts.iter().enumerate() {
        if is_crowded[row] {
            // A key tells groups apart.
            crowded.push((hash(keys[start], hash_row(base.rows.row(row, &mut scratch[0]))), row));
        }
        start += count as usize;
    }
    crowded.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| (base.ids)(a.1, b.1)));
    let (mut next_equal, [first, second]) = (Vec::new(), &mut scratch);
    for pair in crowded.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
        if base.rows.row(pair[0].1, first) == base.rows.row(pair[1].1, second) {
            next_equal.resize(counts.len(), NO_ROW);
            next_equal[pair[0].1] = pair[1].1 as u32;
        }
    }
    next_equal
}

/// One thread's means of searching.
pub struct Searcher<'a> {
    buckets: &'a Buckets<'a>,
    wanted: Wanted,
    max_distance: f64,
    /// A bit for each row that is a candidate already.
    seen: Vec<u64>,
    ranges: Vec<(u64, Range<u32>)>,
    /// Each row follows the bits of its estimate.
    candidates: Vec<(u32, u32)>,
    narrowed: Vec<f32>,
    shortlist: Shortlist,
    scratch: Vec<f64>,
}

impl<'a> Searcher<'a> {
    pub fn new(buckets: &'a Buckets<'a>, wanted: Wanted, max_distance: f64) -> Self {
        Self {
            buckets,
            wanted,
            max_distance,
            seen: vec![0; buckets.base.rows.len().div_ceil(64)],
            ranges: Vec::new(),
            candidates: Vec::new(),
            narrowed: vec![0.0; buckets.center.len()],
            shortlist: Shortlist::default(),
            scratch: Vec::new(),
        }
    }

    /// Appends the list of an embedded query, from the rows of these buckets that it `admits`.
    pub fn search(
        &mut self,
        query: &[f64],
        keys: &[u64],
        admits: &dyn Fn(usize) -> bool,
        out: &mut Neighbors,
    ) {
        self.gather(keys);
        self.shortlist.reset(self.max_distance, self.wanted);
        if !self.candidates.is_empty() {
            dispatch!(self.buckets.base.instructions, simd => self.estimate(simd, query));
            self.verify(query, admits);
        }
        self.shortlist.finish(self.wanted, self.buckets.base.ids);
        out.distances_computed += self.candidates.len() as u64;
        out.push_list(&self.shortlist.found);
    }

    /// In three passes, so that the misses of each overlap.
    fn gather(&mut self, keys: &[u64]) {
        let slots = &self.buckets.slots;
        keys.iter().for_each(|&key| prefetch(slots.bounds(key)));
        self.ranges.clear();
        self.ranges.extend(keys.iter().map(|&key| {
            let bounds = slots.bounds(key);
            prefetch(
                slots.entries.get(bounds[0] as usize..=bounds[0] as usize).unwrap_or_default(),
            );
            (key, bounds[0]..bounds[1])
        }));
        self.candidates.clear();
        for (key, range) in &self.ranges {
            for &Entry { key: other, row } in
                &slots.entries[range.start as usize..range.end as usize]
            {
                let (word, bit) = (row as usize / 64, 1 << (row % 64));
                if other == *key && self.seen[word] & bit == 0 {
                    self.seen[word] |= bit;
                    self.candidates.push((0, row));
                }
            }
        }
        self.candidates.iter().for_each(|&(_, row)| self.seen[row as usize / 64] = 0);
    }

    #[inline(always)]
    fn estimate<S: Simd>(&mut self, simd: S, query: &[f64]) {
        let (buckets, candidates) = (self.buckets, &mut self.candidates);
        candidates.iter().take(LOOKAHEAD).for_each(|&(_, row)| prefetch(buckets.narrowed(row)));
        narrow(query, &buckets.center, 1.0, &mut self.narrowed);
        for at in 0..candidates.len() {
            if let Some(&(_, ahead)) = candidates.get(at + LOOKAHEAD) {
                prefetch(buckets.narrowed(ahead));
            }
            candidates[at].0 =
                estimate(simd, &self.narrowed, buckets.narrowed(candidates[at].1)).to_bits();
        }
    }

    /// Measures the candidates that their estimates do not rule out, the likeliest first.
    fn verify(&mut self, query: &[f64], admits: &dyn Fn(usize) -> bool) {
        let (Buckets { base, next_equal, .. }, wanted) = (self.buckets, self.wanted);
        if wanted.k < self.candidates.len() {
            self.candidates.select_nth_unstable_by_key(wanted.k, |&(estimate, _)| estimate);
        }
        let allowance = Allowance::of(&self.narrowed);
        let bar_at = |radius| allowance.bar(base.metric.reach(radius)).to_bits();
        let mut bar = bar_at(self.max_distance);
        for &(estimate, first) in &self.candidates {
            if estimate > bar {
                continue;
            }
            let distance =
                base.metric.distance(query, base.rows.row(first as usize, &mut self.scratch));
            if distance > self.shortlist.radius {
                continue;
            }
            let next =
                |&row: &u32| next_equal.get(row as usize).copied().filter(|&row| row != NO_ROW);
            let equal =
                std::iter::successors(Some(first), next).filter(|&row| admits(row as usize));
            for row in equal.take(if wanted.ties { usize::MAX } else { wanted.k }) {
                self.shortlist.offer(Neighbor { distance, row }, wanted, base.ids);
            }
            bar = bar_at(self.shortlist.radius);
        }
    }
}
