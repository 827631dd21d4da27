//! Finds some true neighbours of a few queries, in one pass over rows in any order.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::narrow::{Allowance, LANES, Panel, STRIP, fold_strip, narrow, narrow_rows, panels};
use crate::index::codes::center_of;
use crate::metric::Metric;
use crate::points::Stored;
use crate::random::hash;
use crate::simd::{InstructionSet, Simd, Vector, dispatch};

/// Each query keeps at most so many values.
const MOST_VALUES: usize = 4096;
/// Rounding leaves a multiple of a row, even in f32, within this cosine distance of it.
const COSINE_ROUNDING: f64 = 1e-12;

/// An embedded row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sampled {
    /// A hash of its id and features.
    pub key: u64,
    /// A hash of its group.
    pub group: u64,
    #[serde(with = "crate::points::packed")]
    pub point: Vec<f64>,
}

/// What the join seeks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Seeking {
    pub metric: Metric,
    pub k: Option<usize>,
    /// May be infinite.
    pub max_distance: f64,
    /// Whether a query is among the rows.
    pub is_self_join: bool,
    /// How many of a query's neighbours to keep. With fewer, less of the base is read.
    pub most_kept: usize,
}

impl Seeking {
    pub(super) fn kept(self, dims: usize) -> usize {
        (MOST_VALUES / dims).clamp(1, self.most_kept).min(self.k.unwrap_or(usize::MAX))
    }

    pub(super) fn is_copy(self, distance: f64) -> bool {
        distance <= if self.metric == Metric::Cosine { COSINE_ROUNDING } else { 0.0 }
    }

    /// The nearest few in this share of the rows are spread as the nearest k are in all.
    pub(super) fn share(self, dims: usize) -> f64 {
        self.k.map_or(1.0, |k| self.kept(dims) as f64 / k as f64)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct TrueNeighbor {
    /// The least are kept: the nearest or, without k, any but copies.
    order: [u64; 2],
    #[serde(with = "crate::points::packed")]
    pub point: Vec<f64>,
}

/// One query's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Nearby {
    pub(super) kept: Vec<TrueNeighbor>,
    /// Without k, how many rows are within the distance.
    pub(super) count: u64,
}

impl Nearby {
    /// Adds what a survey of other rows found.
    pub fn merge(&mut self, other: Self, seeking: Seeking) {
        self.count += other.count;
        self.kept.extend(other.kept);
        self.kept.sort_unstable_by_key(|neighbor| neighbor.order);
        self.kept.truncate(self.kept.first().map_or(0, |first| seeking.kept(first.point.len())));
    }
}

/// Queries of one group, one in each SIMD lane.
struct Tile {
    group: u64,
    queries: Range<usize>,
    panel: Panel,
    allowances: [Allowance; LANES],
    /// A row's estimate must be below its query's to be of use.
    bars: [f32; LANES],
}

pub struct Survey<'a> {
    queries: &'a [Sampled],
    seeking: Seeking,
    center: Vec<f64>,
    tiles: Vec<Tile>,
    pub nearby: Vec<Nearby>,
}

impl<'a> Survey<'a> {
    /// `queries` are in the order of their groups, and there is at least one.
    pub fn new(queries: &'a [Sampled], seeking: Seeking) -> Self {
        let center = center_of(queries.iter().map(|query| &query.point[..]));
        let mut tiles: Vec<Tile> = Vec::new();
        for members in
            queries.chunk_by(|a, b| a.group == b.group).flat_map(|group| group.chunks(LANES))
        {
            let mut narrowed = vec![0.0; members.len() * center.len()];
            let (mut allowances, mut bars) = ([Allowance::default(); LANES], [0.0; LANES]);
            for (lane, out) in narrowed.chunks_exact_mut(center.len()).enumerate() {
                narrow(&members[lane].point, &center, 1.0, out);
                allowances[lane] = Allowance::of(out);
                bars[lane] = allowances[lane].bar(seeking.metric.reach(seeking.max_distance));
            }
            let start = tiles.last().map_or(0, |tile| tile.queries.end);
            let (queries, panel) =
                (start..start + members.len(), panels(&narrowed, center.len()).concat());
            tiles.push(Tile { group: members[0].group, queries, panel, allowances, bars });
        }
        Self { queries, seeking, center, tiles, nearby: vec![Nearby::default(); queries.len()] }
    }

    /// `keys` and `group` give what a [`Sampled`] row would have.
    pub fn scan(&mut self, rows: Stored, keys: &[u64], group: &dyn Fn(usize) -> u64) {
        let most_key = (self.seeking.share(rows.dims()) * u64::MAX as f64) as u64;
        // Hashed again, since the queries of a self-join are the rows of the lowest keys.
        let chosen = (0..rows.len()).filter(|&row| hash(keys[row], 0) <= most_key);
        let mut chosen: Vec<_> = chosen.map(|row| (group(row), row)).collect();
        chosen.sort_unstable();
        let (mut strip, mut scratch) = (vec![0.0; STRIP * rows.dims()], Vec::new());
        for group in chosen.chunk_by(|a, b| a.0 == b.0) {
            let first = self.tiles.partition_point(|tile| tile.group < group[0].0);
            let tiles = first..self.tiles.partition_point(|tile| tile.group <= group[0].0);
            for members in group.chunks(STRIP).filter(|_| !tiles.is_empty()) {
                dispatch!(InstructionSet::best(), simd => {
                    let frame = (&self.center[..], 1.0);
                    narrow_rows(rows, members.iter().map(|&(_, row)| row), frame, &mut scratch, &mut strip);
                    for tile in tiles.clone() {
                        let passed = self.tiles[tile].filter(simd, &strip);
                        for (&(_, row), lanes) in members.iter().zip(passed).filter(|(_, lanes)| *lanes != 0) {
                            self.offer(tile, lanes, keys[row], rows.row(row, &mut scratch));
                        }
                    }
                });
            }
        }
    }

    fn offer(&mut self, tile: usize, lanes: u32, key: u64, point: &[f64]) {
        let (Seeking { metric, k, max_distance, is_self_join, .. }, tile) =
            (self.seeking, &mut self.tiles[tile]);
        let most = self.seeking.kept(point.len());
        for (lane, at) in
            tile.queries.clone().enumerate().filter(|(lane, _)| lanes >> lane & 1 == 1)
        {
            let (query, Nearby { kept, count }) = (&self.queries[at], &mut self.nearby[at]);
            let distance = metric.distance(&query.point, point);
            if distance > max_distance || (is_self_join && key == query.key) {
                continue;
            }
            *count += u64::from(k.is_none());
            if k.is_none() && self.seeking.is_copy(distance) {
                continue;
            }
            let order = [k.map_or(0, |_| distance.to_bits()), hash(key, query.key)];
            let place = kept.partition_point(|other| other.order < order);
            if place < most {
                kept.truncate(most - 1);
                kept.insert(place, TrueNeighbor { order, point: point.to_vec() });
            }
            if let Some(last) = kept.get(most - 1).filter(|_| k.is_some()) {
                // At distance 0, any other row would only stand in for its equal.
                let radius = f64::from_bits(last.order[0]);
                tile.bars[lane] = if radius > 0.0 {
                    tile.allowances[lane].bar(metric.reach(radius))
                } else {
                    0.0
                };
            }
        }
    }
}

impl Tile {
    /// For each row of the strip, a bit for each query that it may be of use to.
    #[inline(always)]
    fn filter<S: Simd>(&self, simd: S, strip: &[f32]) -> [u32; STRIP] {
        let squares = fold_strip(
            simd,
            &self.panel,
            strip,
            #[inline(always)]
            |sum, queries, x| (queries - x).mul_add(queries - x, sum),
        );
        let (bars, mut passed) = (simd.load_narrow(self.bars), [0; STRIP]);
        for (passed, squares) in passed.iter_mut().zip(squares) {
            *passed = squares.below(bars);
        }
        passed
    }
}
