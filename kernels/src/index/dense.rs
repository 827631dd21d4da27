//! Chooses, arranges and opens the index of some dense rows.

use serde::{Deserialize, Serialize};

use super::blocks::{Blocks, block_order};
use super::kd_tree::{Boxes, KdTree, kd_order};
use super::pca_bounds::PcaBounds;
use super::search::{
    Arrangement, Base, IdOrder, NeighborIndex, Neighbors, Queries, TooManyPairs, Wanted,
};
use super::wide_bvh::WideBvh;
use crate::points::{Points, Stored};

/// How dense rows are arranged, which settles the indexes that can search them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kernel {
    KdTree,
    /// Only for metrics with a euclidean norm.
    Blocks,
}

impl Kernel {
    pub fn arrange(self, rows: Stored, ids: IdOrder) -> Arrangement {
        match self {
            Self::KdTree => Arrangement {
                order: kd_order(Points::new(&rows.widen(), rows.dims()), ids),
                block_ends: Vec::new(),
            },
            Self::Blocks => block_order(rows, ids),
        }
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
    Other(Box<dyn NeighborIndex>),
}

impl Index {
    /// Takes one pass over rows that are already arranged.
    pub fn open(rows: Stored, block_ends: &[u32]) -> Self {
        let structure = if block_ends.is_empty() {
            Structure::KdTree(WideBvh::new(KdTree::new(rows)))
        } else if let Some(bounds) = PcaBounds::new(rows, block_ends) {
            Structure::Other(Box::new(bounds))
        } else {
            Structure::Other(Box::new(Blocks::new(rows, block_ends)))
        };
        let dims = rows.dims();
        let per_row = match (&structure, rows) {
            (Structure::KdTree(_), Stored::Wide(_)) => WideBvh::bytes_per_row(dims),
            (Structure::KdTree(_), _) => WideBvh::bytes_per_row(dims) + dims * size_of::<f64>(),
            // Blocks hold the rows in f32, and PCA bounds up to three quarters as much again.
            (Structure::Other(_), _) => 2 * dims * size_of::<f32>() + 2 * size_of::<f64>(),
        };
        Self { structure, bytes: rows.len() * per_row }
    }

    /// The most that it takes beside its rows.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn kd_tree(&self) -> Option<&KdTree> {
        match &self.structure {
            Structure::KdTree(bvh) => Some(&bvh.tree),
            Structure::Other(_) => None,
        }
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
            Structure::Other(index) => index.search(base, queries, wanted, out),
        }
    }
}
