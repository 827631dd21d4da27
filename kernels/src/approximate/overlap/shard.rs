//! Searches many cells at once, with one code for each row and one shortlist for each query.
//!
//! That leaves the cells that are too large to try all pairs, and the queries that overflow. The
//! caller searches those by an index of each cell.

use rayon::prelude::*;

use super::cells::{CellKey, Cells, Members};
use crate::index::codes::{Admission, Codes, Frame, Joining, Shortlists};
use crate::index::{Base, Context, Neighbors, Queries, Wanted};
use crate::points::Points;
use crate::simd::InstructionSet;
use crate::simd::bytes::TILE;

/// A larger cell is mostly one pile, or one crowd.
const MOST_ROWS: usize = 16 << 10;
const MOST_SEEDING_ROWS: usize = 2048;

/// Rows of the base.
pub struct Shard<'a> {
    members: Members<'a>,
    frame: Frame,
    codes: Codes,
    cells: Cells,
    /// Rising.
    oversized: Vec<CellKey>,
}

/// Some queries of a shard.
pub struct Shortlisted<'a> {
    shard: &'a Shard<'a>,
    members: Members<'a>,
    /// None if the queries are the shard's own rows.
    apart: Option<(Codes, Cells)>,
    /// The cell of each query's first label.
    homes: Cells,
    lists: Option<Shortlists>,
}

impl<'a> Shard<'a> {
    pub fn new(members: Members<'a>) -> Self {
        let frame = Frame::around(members.rows);
        let all = Vec::from_iter(0..members.rows.len() as u32);
        let (codes, cells) = rayon::join(
            || frame.code_in_parallel(members.rows, &all),
            || Cells::new(members, usize::MAX),
        );
        let oversized =
            cells.iter().filter(|(_, rows)| rows.len() > MOST_ROWS).map(|(key, _)| key).collect();
        Self { members, frame, codes, cells, oversized }
    }

    /// For `queries`, or else its own rows, that want their k nearest others within a length. The
    /// lists take at most `most_bytes`, and are of no use once it `is_cancelled`.
    pub fn shortlist(
        &'a self,
        queries: Option<Members<'a>>,
        (k, length): (usize, f64),
        most_bytes: usize,
        is_cancelled: &(dyn Fn() -> bool + Sync),
    ) -> Shortlisted<'a> {
        let apart = queries.map(|queries| {
            let all = Vec::from_iter(0..queries.rows.len() as u32);
            (self.frame.code_in_parallel(queries.rows, &all), Cells::new(queries, usize::MAX))
        });
        let members = queries.unwrap_or(self.members);
        let mut all =
            Shortlisted { shard: self, members, apart, homes: Cells::new(members, 1), lists: None };
        let k = k.saturating_add(queries.is_none().into());
        all.lists = Shortlists::new(all.codes(), k, self.frame.reach(length), most_bytes);
        all.lists.iter().for_each(|lists| all.fill(lists, is_cancelled));
        all
    }

    fn is_oversized(&self, key: CellKey) -> bool {
        !self.oversized.is_empty() && self.oversized.binary_search(&key).is_ok()
    }

    /// The rows of each cell.
    pub fn cells(&self) -> impl Iterator<Item = &[u32]> {
        self.cells.iter().map(|(_, rows)| rows)
    }
}

impl Shortlisted<'_> {
    fn codes(&self) -> &Codes {
        self.apart.as_ref().map_or(&self.shard.codes, |(codes, _)| codes)
    }

    fn cells(&self) -> &Cells {
        self.apart.as_ref().map_or(&self.shard.cells, |(_, cells)| cells)
    }

    fn fill(&self, lists: &Shortlists, is_cancelled: &(dyn Fn() -> bool + Sync)) {
        let (shard, instructions) = (self.shard, InstructionSet::best());
        let joining = Joining { queries: self.codes(), base: &shard.codes, lists, instructions };
        let searched = |cells: &Cells| {
            let all = (0..cells.len()).filter(|&at| !shard.is_oversized(cells.cell(at).0));
            Vec::from_iter(all).into_par_iter().with_max_len(8).filter(|_| !is_cancelled())
        };
        searched(&self.homes).for_each(|at| {
            let (key, queries) = self.homes.cell(at);
            let rows = shard.cells.rows_of(key);
            queries.chunks(TILE).for_each(|queries| {
                joining.seed(queries, &rows[..rows.len().min(MOST_SEEDING_ROWS)])
            });
        });
        let first_shared =
            || FirstShared { all: self, key: (0, 0), lanes: Vec::new(), marked: Vec::new() };
        searched(self.cells()).for_each_init(first_shared, |admission, at| {
            let (key, queries) = self.cells().cell(at);
            admission.key = key;
            match self.apart {
                None => joining.join_mutually(queries, std::iter::empty(), admission),
                Some(_) => joining.join(queries, shard.cells.rows_of(key), admission),
            }
        });
    }

    /// All the queries, in an order in which they share many of their rows with the next.
    pub fn order(&self) -> &[u32] {
        self.homes.all_rows()
    }

    /// Appends each query's list, which is empty if it has overflowed. Returns those that have.
    pub fn measure(
        &self,
        base: Base,
        queries: &[u32],
        radius: f64,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Vec<u32> {
        const QUERIES_AT_ONCE: usize = 16;
        let (wanted, mut overflowed) = (Wanted { most_pairs: usize::MAX, ..wanted }, Vec::new());
        for queries in queries.chunks(QUERIES_AT_ONCE) {
            let values = self.members.rows.take(queries.iter().copied());
            let points = Points::new(&values, base.rows.dims());
            let own_row = |query: u32| self.apart.is_none().then_some(query as usize);
            let context = Context::new(
                base,
                Queries { points, radii: None, first_own_row: own_row(0) },
                wanted,
            );
            for (&query, point) in queries.iter().zip(points.rows()) {
                let error = (&self.shard.frame, self.codes().error(query));
                let measure = |lists: &Shortlists| {
                    lists.measure(query as usize, error, |row| row, (point, radius), &context)
                };
                let list = self.lists.as_ref().and_then(measure);
                overflowed.extend(list.is_none().then_some(query));
                out.push_others(&list.unwrap_or_default(), own_row(query), wanted)
                    .expect("pairs have no limit");
            }
        }
        overflowed
    }

    /// The rows of each cell that is still to be searched, with the queries that must.
    pub fn leftovers(
        &self,
        has_overflowed: impl Fn(u32) -> bool,
    ) -> impl Iterator<Item = (&[u32], Vec<u32>)> {
        self.cells().iter().filter_map(move |(key, queries)| {
            let is_oversized = self.shard.is_oversized(key);
            let queries: Vec<_> = queries
                .iter()
                .copied()
                .filter(|&query| is_oversized || has_overflowed(query))
                .collect();
            let rows = if queries.is_empty() { &[] } else { self.shard.cells.rows_of(key) };
            (!rows.is_empty()).then_some((rows, queries))
        })
    }

    /// How many pairs it has tried.
    pub fn products(&self) -> usize {
        let pairs = self.cells().iter().filter(|it| !self.shard.is_oversized(it.0));
        let pairs: usize =
            pairs.map(|(key, queries)| queries.len() * self.shard.cells.rows_of(key).len()).sum();
        self.lists.as_ref().map_or(0, |_| if self.apart.is_none() { pairs / 2 } else { pairs })
    }
}

/// Lets a pair meet only in the first cell that it shares.
struct FirstShared<'a> {
    all: &'a Shortlisted<'a>,
    key: CellKey,
    /// For each earlier label, a bit for each lane that has it.
    lanes: Vec<u64>,
    marked: Vec<u16>,
}

impl Admission for FirstShared<'_> {
    fn begin(&mut self, queries: &[u32]) {
        let (group, own) = self.key;
        self.marked.drain(..).for_each(|label| self.lanes[usize::from(label)] = 0);
        self.lanes.resize(self.lanes.len().max(own.into()), 0);
        for (lane, &query) in queries.iter().enumerate() {
            for &label in self.all.members.labels_of(query) {
                if label < own && !self.all.shard.is_oversized((group, label)) {
                    self.lanes[usize::from(label)] |= 1 << lane;
                    self.marked.push(label);
                }
            }
        }
    }

    fn lanes_for(&self, row: u32) -> u64 {
        let labels = self.all.shard.members.labels_of(row).iter();
        !labels.fold(0, |met, &label| met | self.lanes.get(usize::from(label)).unwrap_or(&0))
    }
}
