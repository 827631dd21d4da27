//! The nearest shapes, through one tree over large parts of them all.

use std::ops::Range;

use hashbrown::HashMap;

use super::bounds::{Bounds, Node, Tree};
use super::gap::Gap;
use super::globe::TOUCHING;
use super::packed::{Shape, Shapes};
use crate::index::{IdOrder, Neighbor, Neighbors, Queries, TooManyPairs, Wanted};
use crate::random::hash;

/// A shape is entered as up to 2 to this power of parts, of about so many runs or more. More would fit a long line
/// better, but each is tried by a query that has the whole shape within reach.
const MOST_HALVINGS: u32 = 6;
const LEAST_RUNS: u32 = 8;

pub type ShapeQueries<'a> = Queries<'a, Shapes<'a>>;

pub struct ShapeIndex {
    /// Equal shapes are together, by id, and the position of the first stands for them all.
    rows: Vec<u32>,
    /// For each such position, where they end.
    ends: Vec<u32>,
    parts: Tree<(u32, Node)>,
    areas: Tree<u32>,
}

fn add_parts(node: Node, halvings: u32, add: &mut impl FnMut(Node)) {
    match halvings > 0 && node.leaves > LEAST_RUNS {
        true => node.children().into_iter().for_each(|child| add_parts(child, halvings - 1, add)),
        false => add(node),
    }
}

impl ShapeIndex {
    pub fn open(shapes: Shapes, ids: IdOrder) -> Self {
        let key = |row: usize| {
            let shape = shapes.get(row);
            let telling = shape.first.into_iter().chain(shape.corners()[1]);
            (telling.fold(shape.numbers.len() as u64, |all, x| hash(all, x.to_bits())), row as u32)
        };
        let mut keyed = Vec::from_iter((0..shapes.points.len()).map(key));
        keyed.sort_unstable();
        let compare = |a: u32, b: u32| {
            let [a, b] = [a, b].map(|row| shapes.get(row as usize));
            (a.first, a.numbers).partial_cmp(&(b.first, b.numbers)).expect("vertices are finite")
        };
        for alike in keyed.chunk_by_mut(|a, b| a.0 == b.0) {
            alike.sort_by(|a, b| compare(a.1, b.1).then_with(|| ids(a.1 as usize, b.1 as usize)));
        }
        let (mut ends, mut parts, mut areas) =
            (Vec::with_capacity(keyed.len()), Vec::with_capacity(keyed.len()), Vec::new());
        for copies in keyed.chunk_by(|a, b| a.0 == b.0 && compare(a.1, b.1).is_eq()) {
            let (shape, first) = (shapes.get(copies[0].1 as usize), ends.len() as u32);
            add_parts(shape.root(), MOST_HALVINGS, &mut |node| {
                parts.push((shape.bounds(node), (first, node)))
            });
            areas.extend(shape.area().map(|area| (area, first)));
            ends.resize(ends.len() + copies.len(), first + copies.len() as u32);
        }
        let (parts, areas) = (Tree::new(parts), Tree::new(areas));
        Self { rows: keyed.into_iter().map(|it| it.1).collect(), ends, parts, areas }
    }

    pub fn bytes(&self) -> usize {
        2 * size_of_val(&*self.rows) + self.parts.bytes() + self.areas.bytes()
    }

    fn copies(&self, first: u32) -> Range<usize> {
        first as usize..self.ends[first as usize] as usize
    }

    /// Appends each query's list. `shapes` are those that it was opened on.
    pub fn search(
        &self,
        (shapes, ids): (Shapes, IdOrder),
        queries: ShapeQueries,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Result<(), TooManyPairs> {
        let k = wanted.counting_own_row(queries).k;
        let mut search = Search {
            index: self,
            shapes,
            k,
            limit: 0.0,
            found: HashMap::new(),
            changes: 0,
            squares: Vec::new(),
            measured: 0,
        };
        let mut list = Vec::new();
        for at in 0..queries.points.points.len() {
            let (query, radius) = (queries.points.get(at), queries.radius(at));
            search.run(&query, shapes.metric.reach(radius).powi(2));
            list.clear();
            for (&first, &square) in search.found.iter().filter(|it| *it.1 <= search.limit) {
                let distance = query.reported(&search.shape(first), square);
                let copies = self.rows[self.copies(first)].iter().take(if wanted.ties {
                    usize::MAX
                } else {
                    k
                });
                list.extend(
                    copies.filter(|_| distance <= radius).map(|&row| Neighbor { distance, row }),
                );
            }
            list.sort_unstable_by(|a, b| a.compare(b, ids));
            out.push_nearest_others(&list, queries.first_own_row.map(|row| row + at), wanted)?;
        }
        out.distances_computed += search.measured;
        Ok(())
    }
}

struct Search<'a> {
    index: &'a ShapeIndex,
    shapes: Shapes<'a>,
    k: usize,
    /// No greater square is of use.
    limit: f64,
    /// Each shape's least so far.
    found: HashMap<u32, f64>,
    /// To those, since the limit was last lowered.
    changes: usize,
    squares: Vec<f64>,
    measured: u64,
}

impl<'a> Search<'a> {
    #[inline(always)]
    fn shape(&self, first: u32) -> Shape<'a> {
        self.shapes.get(self.index.rows[first as usize] as usize)
    }

    /// So far that no distance beyond can be reported as equal.
    fn past(square: f64, query: &Shape) -> f64 {
        let slack = if query.is_on_globe() { TOUCHING } else { 0.0 };
        (square.sqrt() * (1.0 + 8.0 * f64::EPSILON) + slack).powi(2).max(square)
    }

    fn run(&mut self, query: &Shape, limit: f64) {
        self.found.clear();
        // Clearing takes as long as the longest list so far.
        self.found.shrink_to(256);
        (self.limit, self.changes) = (Self::past(limit, query), 0);
        let ShapeIndex { parts, areas, .. } = self.index;
        if areas.root().is_some() {
            query.path_starts(query.root(), None, |place| {
                let point = Shape::point(place, query.is_on_globe());
                areas.meeting(point.bounds(point.root()), |&first| {
                    if !self.found.contains_key(&first) && self.shape(first).contains(place) {
                        self.note(first, 0.0, query);
                    }
                });
            });
        }
        if let Some(area) = query.area() {
            parts.meeting(area, |&(first, node)| {
                self.shape(first).path_starts(node, Some(area), |place| {
                    if !self.found.contains_key(&first) && query.contains(place) {
                        self.note(first, 0.0, query);
                    }
                });
            });
        }
        if let Some(root) = parts.root() {
            self.descend(query, (query.root(), query.bounds(query.root())), root);
        }
        if self.changes > 0 {
            self.lower_limit(query);
        }
    }

    fn note(&mut self, first: u32, square: f64, query: &Shape) {
        self.found.insert(first, square);
        self.changes += 1;
        if 4 * self.changes >= self.found.len() {
            self.lower_limit(query);
        }
    }

    fn lower_limit(&mut self, query: &Shape) {
        if self.found.len() >= self.k {
            self.squares.clear();
            self.squares.extend(self.found.values());
            let kth = *self.squares.select_nth_unstable_by(self.k - 1, f64::total_cmp).1;
            (self.limit, self.changes) = (self.limit.min(Self::past(kth, query)), 0);
        }
    }

    fn descend(&mut self, query: &Shape, (own, near): (Node, Bounds), node: Node) {
        let parts = &self.index.parts;
        if node.is_leaf() {
            let (first, theirs) = parts.leaves[node.first as usize];
            let known = self.found.get(&first).copied().unwrap_or(f64::INFINITY);
            let mut gap = Gap::within(self.limit.min(known));
            if known > near.square_to(parts.bounds(node)) {
                gap.descend((query, own), (&self.shape(first), theirs));
                self.measured += 1;
            }
            if gap.is_found && gap.square < known {
                self.note(first, gap.square, query);
            }
        } else if own.is_leaf() || near.girth() <= parts.bounds(node).girth() {
            for (square, child) in node.nearer_first(|it| parts.bounds(it).square_to(near)) {
                if square <= self.limit {
                    self.descend(query, (own, near), child);
                }
            }
        } else {
            for (square, child) in
                own.nearer_first(|it| query.bounds(it).square_to(parts.bounds(node)))
            {
                if square <= self.limit {
                    self.descend(query, (child, query.bounds(child)), node);
                }
            }
        }
    }
}
