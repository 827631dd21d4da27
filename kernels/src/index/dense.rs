//! Chooses, arranges and opens the index of some dense rows.

use serde::{Deserialize, Serialize};

use super::bits::BitScan;
use super::blocks::{Blocks, block_order};
use super::inner_product::InnerProducts;
use super::kd_tree::{Boxes, KdTree, kd_order};
use super::search::{
    Allowed, Arrangement, Base, Ceilings, IdOrder, NeighborIndex, Neighbors, Queries, Reached,
    Seekers, TooManyPairs, Vertices, Wanted, lists_ending_at,
};
use super::wide::Wide;
use super::wide_bvh::WideBvh;
use crate::metric::Metric;
use crate::points::{Points, Stored};

/// Fewer rows are not worth cutting into blocks.
const LEAST_ROWS_FOR_BLOCKS: usize = 256;

/// How dense rows are arranged, which settles the indexes that can search them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kernel {
    /// For the geometric metrics.
    KdTree,
    /// For those but haversine, and for inner products.
    Blocks,
    /// For bits.
    ById,
    /// For rows that no index will search.
    Unordered,
    /// For lines and polygons, and the points that are joined with them. They have an index of their own.
    Shapes,
}

impl Kernel {
    /// For rows that boxes cannot rule out.
    pub fn for_scans(metric: Metric) -> Self {
        match metric {
            Metric::Haversine => Self::KdTree,
            Metric::Hamming | Metric::Jaccard => Self::ById,
            _ => Self::Blocks,
        }
    }

    /// Itself, or a tree if the `rows` are few.
    pub fn for_rows(self, metric: Metric, rows: usize) -> Self {
        let is_tree = self == Self::Blocks && rows < LEAST_ROWS_FOR_BLOCKS && metric.is_geometric();
        if is_tree { Self::KdTree } else { self }
    }

    pub fn arrange(self, rows: Stored, ids: IdOrder) -> Arrangement {
        let order = match self {
            Self::KdTree | Self::Shapes => kd_order(Points::new(&rows.widen(), rows.dims()), ids),
            Self::Blocks => return block_order(rows, ids),
            Self::ById => {
                let mut order = Vec::from_iter(0..rows.len() as u32);
                order.sort_by(|&a, &b| ids(a as usize, b as usize));
                order
            }
            Self::Unordered => (0..rows.len() as u32).collect(),
        };
        Arrangement { order, block_ends: Vec::new() }
    }
}

/// The fastest index for the way that its rows are arranged.
pub struct Index {
    structure: Structure,
    bytes: usize,
}

enum Structure {
    /// Apart, since cells and DBSCAN also walk its kd-tree.
    KdTree(WideBvh),
    Wide(Wide),
    Other(Box<dyn NeighborIndex>),
}

impl Index {
    /// Takes one pass over rows that are already arranged.
    pub fn open(rows: Stored, metric: Metric, block_ends: &[u32]) -> Self {
        let ends = Vec::from_iter(block_ends.iter().map(|&end| end as usize));
        let blocks = Vec::from_iter(lists_ending_at(&ends));
        let structure = match metric {
            Metric::Hamming | Metric::Jaccard => Structure::Other(Box::new(BitScan::new(rows))),
            Metric::InnerProduct => Structure::Other(Box::new(InnerProducts::new(rows, &blocks))),
            _ if blocks.is_empty() => Structure::KdTree(WideBvh::new(KdTree::new(rows))),
            _ => match Wide::new(rows, metric, &blocks) {
                Some(wide) => Structure::Wide(wide),
                None => Structure::Other(Box::new(Blocks::new(rows, metric, &blocks))),
            },
        };
        let dims = rows.dims();
        let per_row = match (&structure, rows) {
            (Structure::KdTree(_), Stored::Wide(_)) => WideBvh::bytes_per_row(dims),
            (Structure::KdTree(_), _) => WideBvh::bytes_per_row(dims) + dims * size_of::<f64>(),
            // Blocks hold the rows in f32, and the others less.
            _ => dims * size_of::<f32>() + 4 * size_of::<f64>(),
        };
        Self { structure, bytes: rows.len() * per_row }
    }

    /// The most that it takes beside its rows.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The same index, but quick to give each of its own rows the `k` nearest others within `radius`,
    /// or fewer, since it has tried each pair once for both. Gives none where that saves nothing, or
    /// takes over `most_bytes`. Once it `is_cancelled`, the index is of no use.
    pub fn joined(
        &self,
        base: Base,
        (k, radius): (usize, f64),
        most_bytes: usize,
        is_cancelled: &(dyn Fn() -> bool + Sync),
    ) -> Option<Self> {
        let Structure::Wide(wide) = &self.structure else { return None };
        let wide = wide.joined(base, (k.saturating_add(1), radius), most_bytes, is_cancelled)?;
        Some(Self { structure: Structure::Wide(wide), bytes: self.bytes })
    }

    pub(crate) fn kd_tree(&self) -> Option<&KdTree> {
        if let Structure::KdTree(bvh) = &self.structure { Some(&bvh.tree) } else { None }
    }

    /// If it is a kd-tree.
    pub fn boxes(&self) -> Option<&Boxes> {
        self.kd_tree().map(|tree| &tree.boxes)
    }

    /// Appends each query's list. Fastest when consecutive queries lie close together.
    pub fn search(
        &self,
        base: Base,
        queries: Queries,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Result<(), TooManyPairs> {
        if base.rows.is_empty() {
            out.push_empty(queries.points.len());
            return Ok(());
        }
        match &self.structure {
            Structure::KdTree(bvh) => bvh.search(base, queries, wanted, out),
            Structure::Wide(wide) => wide.search(base, queries, wanted, out),
            Structure::Other(index) => index.search(base, queries, wanted, out),
        }
    }

    /// As [`search`](Self::search), among the rows that are `allowed`. Gives none unless it is a tree.
    pub fn search_allowed(
        &self,
        base: Base,
        queries: Queries,
        allowed: Allowed,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Option<Result<(), TooManyPairs>> {
        Some(
            self.kd_tree()?
                .with_view(base, |tree| tree.search_allowed(queries, allowed, wanted, out)),
        )
    }

    /// Each seeker's lightest edge to one of its rows, which are `held`. Gives none unless it is a tree.
    pub fn lightest_edges(
        &self,
        (base, held): (Base, Vertices),
        seekers: (Stored, Seekers),
        ceilings: &Ceilings,
        is_cancelled: &(dyn Fn() -> bool + Sync),
    ) -> Option<Vec<Reached>> {
        Some(
            self.kd_tree()?
                .with_view(base, |tree| tree.lightest_edges(held, seekers, ceilings, is_cancelled)),
        )
    }

    /// Each query's k nearest rows within `radius`. One that is an `own_row` finds itself too.
    pub(crate) fn nearest_within(
        &self,
        base: Base,
        points: Points,
        own_row: impl Fn(usize) -> Option<usize>,
        (k, radius): (usize, f64),
    ) -> Neighbors {
        let (radii, mut found) = (vec![radius; points.len()], Neighbors::default());
        let (queries, wanted) =
            (Queries { points, radii: Some(&radii), first_own_row: None }, Wanted::nearest(k));
        let outcome = match &self.structure {
            Structure::Wide(wide) => {
                (wide.lists(base, queries, own_row, wanted, &mut found.distances_computed))
                    .map(|lists| lists.iter().for_each(|list| found.push_list(list)))
            }
            _ => self.search(base, queries, wanted, &mut found),
        };
        outcome.expect("lists of at most k have no limit");
        found
    }
}
