//! For many queries at once, the rows that codes cannot rule out of their k nearest.
//!
//! Where the queries are the rows, one product serves both sides of a pair. Nothing is measured
//! here, so a query among many near ties *overflows*, and is left to another search.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicU32};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::frame::{Codes, ENDLESS, Frame};
use super::lanes::Lanes;
use crate::index::search::{Candidate, Context, Neighbor, Shortlist};
use crate::simd::bytes::{PANEL, TILE};
use crate::simd::{InstructionSet, Vector, dispatch, set_bits};

/// The reach of a query that has overflowed.
const OVERFLOWED: f32 = -1.0;
/// A list may hold so many rows, and eight for each that is wanted.
const SPARE_ROWS: usize = 512;
/// A seed is the k-th least of so many minima for each row that is wanted.
const MINIMA_PER_WANTED: usize = 4;
/// A cell's rows lie apart in memory, so only this many stay in the cache of pages while tiles meet them.
const ROWS_IN_CACHE: usize = 8 * TILE;
/// With the allocator's own.
const BYTES_PER_LIST: usize = 56;

#[derive(Clone, Copy)]
struct Entry {
    /// The length between the codes, less the row's error.
    lower: f32,
    row: u32,
}

pub(crate) struct Shortlists {
    /// May be `usize::MAX`.
    pub k: usize,
    lists: Vec<Mutex<Vec<Entry>>>,
    /// For each query, the bits of the greatest `lower` that is of use.
    reaches: Vec<AtomicU32>,
    first_capacity: usize,
    /// How many more entries the lists may make room for.
    room: AtomicIsize,
}

impl Shortlists {
    /// No row is of use beyond `reach`. Gives none if `most_bytes` are too few.
    pub fn new(queries: &Codes, k: usize, reach: f32, most_bytes: usize) -> Option<Self> {
        let len = queries.rows.len();
        let first_capacity = if reach < ENDLESS { 4 } else { k.checked_mul(5)? };
        let room = most_bytes.checked_sub(len * BYTES_PER_LIST)? / size_of::<Entry>();
        (room / first_capacity >= len).then(|| Self {
            k,
            lists: (0..len).map(|_| Mutex::default()).collect(),
            reaches: queries
                .rows
                .iter()
                .map(|code| (reach + code.error).to_bits().into())
                .collect(),
            first_capacity,
            room: AtomicIsize::new(room as isize),
        })
    }

    #[inline(always)]
    fn reach(&self, query: u32) -> f32 {
        f32::from_bits(self.reaches[query as usize].load(Relaxed))
    }

    fn list(&self, query: usize) -> MutexGuard<'_, Vec<Entry>> {
        self.lists[query].lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The wanted rows of one query, whose code has this `error`, unless it has overflowed.
    pub fn measure(
        &self,
        own: usize,
        (frame, error): (&Frame, f32),
        row_of: impl Fn(u32) -> u32,
        (query, radius): (&[f64], f64),
        context: &Context,
    ) -> Option<Vec<Neighbor>> {
        let reach = Some(self.reach(own as u32)).filter(|&reach| reach != OVERFLOWED)?;
        let candidate = |entry: &Entry| Candidate {
            lower: frame.square(entry.lower - error),
            upper: f64::INFINITY,
            row: row_of(entry.row),
        };
        let mut candidates: Vec<_> =
            self.list(own).iter().filter(|it| it.lower <= reach).map(candidate).collect();
        let mut shortlist = Shortlist::default();
        shortlist.reset(radius, context.wanted);
        context.measure(query, &mut candidates, &mut shortlist, &mut Vec::new());
        shortlist.finish(context.wanted, context.base.ids);
        Some(shortlist.found)
    }
}

/// Keeps a pair that may meet more than once from being listed again.
pub(crate) trait Admission {
    /// Comes before the lanes of these `queries` meet any row.
    fn begin(&mut self, queries: &[u32]);
    /// A bit for each lane that may meet the row.
    fn lanes_for(&self, row: u32) -> u64;
}

pub(super) struct Everyone;

impl Admission for Everyone {
    fn begin(&mut self, _: &[u32]) {}

    fn lanes_for(&self, _: u32) -> u64 {
        u64::MAX
    }
}

/// Fills shortlists, from any number of threads.
#[derive(Clone, Copy)]
pub(crate) struct Joining<'a> {
    pub queries: &'a Codes,
    pub base: &'a Codes,
    pub lists: &'a Shortlists,
    pub instructions: InstructionSet,
}

impl Joining<'_> {
    /// Gives a tile of queries their first reaches, from some rows that are likely to be near. The
    /// rows are dealt into groups, whose minima are k different rows, and nearly the nearest.
    pub fn seed(&self, queries: &[u32], rows: &[u32]) {
        let k = self.lists.k;
        if rows.len() < k {
            return;
        }
        let mut lanes = Lanes::default();
        lanes.fill(self.queries, queries);
        let mut minima = vec![[f32::INFINITY; TILE]; rows.len().min(MINIMA_PER_WANTED * k)];
        let mut group = 0;
        dispatch!(self.instructions, simd => lanes.for_each_square((simd, self.instructions), self.base, rows, #[inline(always)] |_, squares| {
            for (least, &squares) in minima[group].as_chunks_mut::<PANEL>().0.iter_mut().zip(squares.as_chunks().0) {
                *least = *simd.load_narrow(*least).min(simd.load_narrow(squares)).lanes();
            }
            group = if group + 1 == minima.len() { 0 } else { group + 1 };
        }));
        let (error, mut own) =
            (rows.iter().map(|&row| self.base.error(row)).fold(0.0, f32::max), Vec::new());
        for (lane, &query) in queries.iter().enumerate() {
            own.clear();
            own.extend(minima.iter().map(|least| least[lane].max(0.0).to_bits()));
            let kth = f32::from_bits(*own.select_nth_unstable(k - 1).1).sqrt();
            let reach = self.lists.reach(query).min(kth + error + 2.0 * lanes.errors[lane]);
            self.lists.reaches[query as usize].store(reach.to_bits(), Relaxed);
        }
    }

    /// Offers the `rows` to the `queries`.
    pub fn join(&self, queries: &[u32], rows: &[u32], admission: &mut dyn Admission) {
        for queries in queries.chunks(ROWS_IN_CACHE) {
            let tiles = self.tiles(queries);
            for rows in rows.chunks(ROWS_IN_CACHE) {
                for (lanes, queries) in &tiles {
                    admission.begin(queries);
                    self.meet(lanes, queries, rows, false, admission);
                }
            }
        }
    }

    fn tiles<'q>(&self, queries: &'q [u32]) -> Vec<(Lanes, &'q [u32])> {
        let tile = |queries| {
            let mut lanes = Lanes::default();
            lanes.fill(self.queries, queries);
            (lanes, queries)
        };
        queries.chunks(TILE).map(tile).collect()
    }

    /// Where the queries are the base: offers `members` to each other and themselves, and them and
    /// the `others` each to each.
    pub fn join_mutually<'r>(
        &self,
        members: &[u32],
        others: impl Iterator<Item = &'r [u32]>,
        admission: &mut dyn Admission,
    ) {
        let tiles = self.tiles(members);
        for (first, rows) in (0..).step_by(ROWS_IN_CACHE).zip(members.chunks(ROWS_IN_CACHE)) {
            for (before, (lanes, queries)) in (0..).step_by(TILE).zip(&tiles[first / TILE..]) {
                admission.begin(queries);
                if before < rows.len() {
                    self.meet(lanes, queries, queries, false, admission);
                }
                self.meet(lanes, queries, &rows[..before.min(rows.len())], true, admission);
            }
        }
        for rows in others {
            for (lanes, queries) in &tiles {
                admission.begin(queries);
                self.meet(lanes, queries, rows, true, admission);
            }
        }
    }

    fn meet(
        &self,
        lanes: &Lanes,
        queries: &[u32],
        rows: &[u32],
        is_mutual: bool,
        admission: &dyn Admission,
    ) {
        let (mut reaches, mut open) = ([0.0; TILE], 0);
        for (lane, &query) in queries.iter().enumerate() {
            reaches[lane] = self.lists.reach(query);
            open |= u64::from(reaches[lane] != OVERFLOWED) << lane;
        }
        dispatch!(self.instructions, simd => lanes.for_each_square((simd, self.instructions), self.base, rows, #[inline(always)] |row, squares| {
            let (error, reach) = (self.base.error(row), if is_mutual { self.lists.reach(row) } else { OVERFLOWED });
            let to_lanes = Lanes::within(simd, squares, &reaches, error) & open;
            let to_row = if reach == OVERFLOWED { 0 } else { Lanes::within(simd, squares, &lanes.errors, reach) & lanes.used() };
            if to_lanes | to_row == 0 {
                return;
            }
            let admitted = admission.lanes_for(row);
            let length = |lane: usize| squares[lane].max(0.0).sqrt();
            for lane in set_bits(to_lanes & admitted) {
                let query = queries[lane];
                self.add(query, &mut self.lists.list(query as usize), Entry { lower: length(lane) - error, row });
                reaches[lane] = self.lists.reach(query);
                open &= !(u64::from(reaches[lane] == OVERFLOWED) << lane);
            }
            if to_row & admitted != 0 {
                let mut list = self.lists.list(row as usize);
                for lane in set_bits(to_row & admitted) {
                    self.add(row, &mut list, Entry { lower: length(lane) - lanes.errors[lane], row: queries[lane] });
                }
            }
        }));
    }

    #[inline(always)]
    fn add(&self, query: u32, list: &mut Vec<Entry>, entry: Entry) {
        if list.len() < list.capacity() || self.make_room(query, list) {
            list.push(entry);
        }
    }

    /// Returns false if the query has overflowed.
    #[cold]
    fn make_room(&self, query: u32, list: &mut Vec<Entry>) -> bool {
        let (Shortlists { k, first_capacity, room, reaches, .. }, mut reach) =
            (self.lists, self.lists.reach(query));
        if reach == OVERFLOWED {
            return false;
        } else if list.len() > *k {
            let upper = |entry: &Entry| entry.lower + 2.0 * self.base.error(entry.row);
            let mut uppers: Vec<_> =
                list.iter().map(|entry| upper(entry).max(0.0).to_bits()).collect();
            let kth = f32::from_bits(*uppers.select_nth_unstable(k - 1).1);
            reach = reach.min(kth + 2.0 * self.queries.error(query));
            list.retain(|entry| entry.lower <= reach);
        }
        if list.len() >= list.capacity() / 4 * 3 {
            let more = list.capacity().max(*first_capacity);
            let is_crowded = list.len() > SPARE_ROWS + if *k < usize::MAX { 8 * k } else { 0 };
            if is_crowded || room.fetch_sub(more as isize, Relaxed) < more as isize {
                room.fetch_add(
                    (list.capacity() + if is_crowded { 0 } else { more }) as isize,
                    Relaxed,
                );
                (*list, reach) = (Vec::new(), OVERFLOWED);
            } else {
                list.reserve_exact(list.capacity() + more - list.len());
            }
        }
        reaches[query as usize].store(reach.to_bits(), Relaxed);
        reach != OVERFLOWED
    }
}
