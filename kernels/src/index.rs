//! An index over rows whose order is most of it: a tree, or blocks.

use std::borrow::Cow;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::blocks::{Blocks, Shadows, block_order};
use crate::fans::Fans;
use crate::tree::{Boxes, Tree, tree_order};
use crate::{
    IdOrder, InstructionSet, Metric, Neighbors, Points, Queries, Stored, TooManyPairs, Wanted,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kernel {
    Tree,
    /// Only for metrics with a euclidean norm.
    Blocks,
}

/// The order that an index needs its rows in.
pub struct Arrangement {
    pub order: Vec<u32>,
    /// Empty for a tree.
    pub block_ends: Vec<u32>,
}

impl Kernel {
    pub fn arrange(self, rows: Stored, ids: IdOrder) -> Arrangement {
        match self {
            Self::Tree => Arrangement {
                order: tree_order(Points::new(&rows.widen(), rows.dims()), ids),
                block_ends: Vec::new(),
            },
            Self::Blocks => block_order(rows, ids),
        }
    }
}

/// The arranged rows that an index was opened on.
#[derive(Clone, Copy)]
pub struct Base<'a> {
    pub rows: Stored<'a>,
    pub ids: IdOrder<'a>,
    pub metric: Metric,
    pub instructions: InstructionSet,
}

pub struct Index(Structure);

enum Structure {
    Tree { widened: Option<Vec<f64>>, boxes: Boxes, fans: OnceLock<Fans> },
    Blocks(Blocks, Option<Box<Shadows>>),
}

impl Index {
    /// Takes one pass over rows that are already arranged.
    pub fn open(rows: Stored, block_ends: &[u32]) -> Self {
        if !block_ends.is_empty() {
            let shadows = Shadows::new(rows).map(Box::new);
            return Self(Structure::Blocks(Blocks::new(rows, block_ends), shadows));
        }
        let values = rows.widen();
        let boxes = Boxes::new(Points::new(&values, rows.dims()));
        let widened = matches!(values, Cow::Owned(_)).then(|| values.into_owned());
        Self(Structure::Tree { widened, boxes, fans: OnceLock::new() })
    }

    /// If it is a tree.
    pub fn boxes(&self) -> Option<&Boxes> {
        match &self.0 {
            Structure::Tree { boxes, .. } => Some(boxes),
            Structure::Blocks(..) => None,
        }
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
        match &self.0 {
            Structure::Blocks(blocks, Some(shadows)) if Shadows::serve(wanted) => {
                shadows.search(blocks, base, queries, wanted, out)
            }
            Structure::Blocks(blocks, _) => blocks.search(base, queries, wanted, out),
            Structure::Tree { fans, .. } => {
                let search = |tree: Tree| {
                    if !Fans::suit(tree, queries, wanted) {
                        return tree.search(queries, wanted, out);
                    }
                    // Built on one thread: in rayon, waiting for others could lead back here.
                    fans.get_or_init(|| Fans::new(tree.points, tree.boxes))
                        .search(tree, queries, wanted, out)
                };
                self.with_tree(base, search).unwrap_or(Ok(()))
            }
        }
    }

    /// Gives none if it is not a tree.
    pub(crate) fn with_tree<T>(&self, base: Base, work: impl FnOnce(Tree) -> T) -> Option<T> {
        let Structure::Tree { widened, boxes, .. } = &self.0 else { return None };
        let values = widened.as_deref().map_or_else(|| base.rows.widen(), Cow::from);
        let Base { ids, metric, instructions, .. } = base;
        Some(work(Tree {
            points: Points::new(&values, base.rows.dims()),
            boxes,
            ids,
            metric,
            instructions,
        }))
    }
}
