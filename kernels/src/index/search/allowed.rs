//! Which rows a query may have for neighbours, as far as an index can tell.
//!
//! Each row has a value for each *key*, and a query admits an interval of them. Values are then replaced
//! by their *ranks*, which are small enough for a lane, and count the rows that an interval holds.

use std::sync::OnceLock;

/// The rank of a row without a value, which no query admits.
pub(crate) const NO_RANK: u32 = u32::MAX;

/// Includes both ends.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub least: u64,
    pub most: u64,
    pub except: Option<u64>,
}

impl Interval {
    pub const ALL: Self = Self { least: 0, most: u64::MAX, except: None };
    pub const NONE: Self = Self { least: u64::MAX, most: 0, except: None };
}

/// An [`Interval`], as ranks. Its ends are left out.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub(crate) ranks: [u32; 2],
    /// Within those, and perhaps empty.
    pub(crate) gap: [u32; 2],
}

impl Window {
    pub fn rows(self) -> usize {
        ((self.ranks[1] - self.ranks[0]) - (self.gap[1] - self.gap[0])) as usize
    }

    fn holds(self, rank: u32) -> bool {
        (self.ranks[0]..self.gap[0]).contains(&rank) || (self.gap[1]..self.ranks[1]).contains(&rank)
    }
}

pub struct Key {
    /// Rising.
    values: Vec<u64>,
    /// The row of each of those.
    rows: Vec<u32>,
    /// For each row, how many values are below its own.
    pub(crate) ranks: Vec<u32>,
    /// For each node of the rows' tree, the least rank and one more than the greatest.
    pub(crate) spans: OnceLock<Vec<[u32; 2]>>,
}

/// The rows that have a value, in its order.
pub(crate) fn by_value(values: &[Option<u64>]) -> Vec<(u64, u32)> {
    let mut sorted =
        Vec::from_iter(values.iter().zip(0..).filter_map(|(&value, row)| Some((value?, row))));
    sorted.sort_unstable_by_key(|it| it.0);
    sorted
}

impl Key {
    pub fn new(values: &[Option<u64>]) -> Self {
        let (sorted, mut ranks, mut rank) = (by_value(values), vec![NO_RANK; values.len()], 0);
        for equal in sorted.chunk_by(|a, b| a.0 == b.0) {
            equal.iter().for_each(|&(_, row)| ranks[row as usize] = rank);
            rank += equal.len() as u32;
        }
        let (values, rows) = sorted.into_iter().unzip();
        Self { values, rows, ranks, spans: OnceLock::new() }
    }

    pub fn window(&self, Interval { least, most, except }: Interval) -> Window {
        let below = |value: u64| {
            if value == 0 { 0 } else { self.values.partition_point(|&it| it < value) as u32 }
        };
        let through = |value: u64| value.checked_add(1).map_or(self.values.len() as u32, below);
        let start = below(least);
        let end = through(most).max(start);
        let gap = except.map_or([end; 2], |value| {
            [below(value), through(value)].map(|it| it.clamp(start, end))
        });
        Window { ranks: [start, end], gap }
    }

    /// Whether it could hold a value between the least and the greatest of these.
    pub fn may_meet(&self, Interval { least, most, except }: Interval) -> bool {
        let Some((&low, &high)) = self.values.first().zip(self.values.last()) else { return false };
        least <= high && low <= most && (low != high || except != Some(low))
    }

    /// The rows with the least and the greatest value.
    pub fn extremes(&self) -> impl Iterator<Item = u32> {
        self.rows.first().into_iter().chain(self.rows.last()).copied()
    }
}

/// For some queries.
#[derive(Clone, Copy)]
pub struct Allowed<'a> {
    pub keys: &'a [Key],
    /// For each query, one of each key.
    pub windows: &'a [Window],
    /// The least distance that each query accepts.
    pub floors: &'a [f64],
}

impl<'a> Allowed<'a> {
    #[inline(always)]
    pub fn windows_of(self, query: usize) -> &'a [Window] {
        &self.windows[query * self.keys.len()..][..self.keys.len()]
    }

    pub fn admits(self, query: usize, row: u32) -> bool {
        self.keys
            .iter()
            .zip(self.windows_of(query))
            .all(|(key, window)| window.holds(key.ranks[row as usize]))
    }

    /// No more rows than this are admitted.
    pub fn most_rows(self, query: usize) -> usize {
        let rows = self.windows_of(query).iter().map(|window| window.rows()).min();
        if self.floors[query] == f64::INFINITY { 0 } else { rows.unwrap_or(usize::MAX) }
    }

    /// The admitted rows, found among the [`most_rows`](Self::most_rows).
    pub fn rows(self, query: usize) -> Vec<u32> {
        let narrowest = self.keys.iter().zip(self.windows_of(query)).min_by_key(|it| it.1.rows());
        let Some((key, &Window { ranks, gap })) = narrowest.filter(|_| self.most_rows(query) > 0)
        else {
            return Vec::new();
        };
        let ranks = (ranks[0]..gap[0]).chain(gap[1]..ranks[1]);
        ranks.map(|rank| key.rows[rank as usize]).filter(|&row| self.admits(query, row)).collect()
    }
}
