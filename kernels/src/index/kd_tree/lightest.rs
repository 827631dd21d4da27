//! Each query's lightest edge to another component. The walk passes over any node that lies in the
//! query's own, or whose rows' core distances are all too great.

use std::array::from_fn;
use std::cell::Cell;

use rayon::prelude::*;

use super::boxes::{LEAF, Node};
use super::view::KdTreeView;
use super::walk::{Collector, Walk, specialized};
use crate::index::search::{Ceilings, NO_ELEMENT, Reached, Seekers, Vertices};
use crate::metric::{Margin, Metric, sphere};
use crate::points::{Points, Stored, load_group};
use crate::simd::{F64s, GROUP, Simd, Vector, WideVector, set_bits};

const QUERIES_AT_ONCE: usize = 1024;
/// Queries that are more rows apart share too few nodes to walk together.
const MOST_SPREAD: u32 = 16 * LEAF as u32;

/// What the rows of a node have in common.
#[derive(Clone, Copy)]
struct Summary {
    /// [`NO_ELEMENT`] if they are in several.
    component: u32,
    least_core: f64,
}

#[derive(Clone, Copy)]
struct Task<'a> {
    held: Vertices<'a>,
    nodes: &'a [Summary],
    ceilings: &'a Ceilings,
    seekers: Seekers<'a>,
    /// Those of the seekers' rows.
    points: Points<'a>,
}

impl KdTreeView<'_> {
    /// `table` has the seekers' rows. Once it `is_cancelled`, the result is of no use.
    pub(crate) fn lightest_edges(
        self,
        held: Vertices,
        (table, seekers): (Stored, Seekers),
        ceilings: &Ceilings,
        is_cancelled: &(dyn Fn() -> bool + Sync),
    ) -> Vec<Reached> {
        let own =
            |row: usize| Summary { component: held.components[row], least_core: held.cores[row] };
        let nodes = &self.boxes.fold(own, |a, b| Summary {
            component: if a.component == b.component { a.component } else { NO_ELEMENT },
            least_core: if a.least_core < b.least_core { a.least_core } else { b.least_core },
        });
        let mut reached = vec![Reached::NOTHING; seekers.rows.len()];
        let tasks =
            seekers.rows.par_chunks(QUERIES_AT_ONCE).zip(reached.par_chunks_mut(QUERIES_AT_ONCE));
        tasks.filter(|_| !is_cancelled()).for_each(|(rows, out)| {
            let values = table.take(rows.iter().copied());
            let (points, seekers) =
                (Points::new(&values, table.dims()), Seekers { rows, ..seekers });
            specialized!(search(self, Task { held, nodes, ceilings, seekers, points }, out))
        });
        reached
    }
}

#[inline(always)]
fn search<S: Simd, const METRIC: usize, const DIMS: usize>(
    simd: S,
    tree: KdTreeView,
    task: Task,
    out: &mut [Reached],
) {
    let (mut walk, dims) = (Walk::<S, METRIC, DIMS>::new(simd, tree), tree.points.dims());
    let (metric, Seekers { vertices, rows, first_own_row }) = (Metric::ALL[METRIC], task.seekers);
    let (margin, mut first) = (Margin::new(metric, dims, 0.0), 0);
    while first < rows.len() {
        let near =
            rows[first..].iter().take(GROUP).take_while(|&&row| row - rows[first] < MOST_SPREAD);
        let group = first..first + near.count();
        let lanes: [usize; GROUP] =
            from_fn(|lane| rows[(first + lane).min(group.end - 1)] as usize);
        let components = lanes.map(|row| vertices.components[row]);
        let mut lightest = Lightest::<S, METRIC> {
            simd,
            tree,
            task,
            margin,
            queries: task.points.slice(group.clone()),
            cores: lanes.map(|row| vertices.cores[row]),
            components,
            own: simd.load(components.map(f64::from)),
            limits: [0.0; GROUP],
            limit: simd.splat(0.0),
            least: Cell::new(simd.splat(f64::INFINITY)),
            reached: [Reached::NOTHING; GROUP],
        };
        lightest.review((1 << group.len()) - 1);
        load_group(simd, lightest.queries, 0, &mut walk.axes);
        let start = first_own_row
            .map_or(tree.boxes.root(), |own| Node::leaf_of(lanes[group.len() / 2] - own));
        walk.visit_from(start, &mut lightest);
        let least = lightest.least.get();
        for ((out, reached), &least) in
            out[group.clone()].iter_mut().zip(lightest.reached).zip(least.lanes())
        {
            let estimate = ((least - margin.term) / margin.factor).max(0.0);
            let length = if metric.has_euclidean_norm() { estimate.sqrt() } else { estimate };
            *out = Reached { floor: metric.least_distance_at(length, dims), ..reached };
        }
        first = group.end;
    }
}

struct Lightest<'a, S: Simd, const METRIC: usize> {
    simd: S,
    tree: KdTreeView<'a>,
    task: Task<'a>,
    margin: Margin,
    queries: Points<'a>,
    cores: [f64; GROUP],
    components: [u32; GROUP],
    /// The same, as a vector.
    own: F64s<S>,
    limits: [f64; GROUP],
    limit: F64s<S>,
    /// Of the weights' estimates, over the rows measured and the nodes passed over.
    least: Cell<F64s<S>>,
    reached: [Reached; GROUP],
}

impl<S: Simd, const METRIC: usize> Lightest<'_, S, METRIC> {
    const METRIC: Metric = Metric::ALL[METRIC];

    /// Takes these lanes' limits from their ceilings.
    #[inline(always)]
    fn review(&mut self, lanes: u32) {
        let mut known = (NO_ELEMENT, 0.0, 0.0);
        for lane in set_bits(lanes) {
            if known.0 != self.components[lane] {
                let ceiling = self.task.ceilings.of(self.components[lane]);
                known =
                    (self.components[lane], ceiling, self.margin.beyond_distance(ceiling.max(0.0)));
            }
            self.limits[lane] = if self.cores[lane] <= known.1 { known.2 } else { 0.0 };
        }
        self.limit = self.simd.load(self.limits);
    }

    /// No estimate of an edge to rows of this `component` and `core` is less. Infinite in the lanes of that component.
    #[inline(always)]
    fn weight(&self, estimate: F64s<S>, component: u32, core: f64) -> F64s<S> {
        let core = match Self::METRIC {
            Metric::Euclidean => core * core,
            Metric::Cosine => 2.0 * core,
            Metric::Haversine => {
                // The sine's series, cut where it falls short of the chord.
                let angle = core * (1.0 / sphere::RADIUS);
                (angle - angle * angle * angle * (1.0 / 24.0)).powi(2)
            }
            _ => core,
        };
        let (simd, apart) = (self.simd, (self.own - f64::from(component)).abs());
        simd.splat(0.0).if_below(apart, estimate.max(simd.splat(core)), simd.splat(f64::INFINITY))
    }

    #[inline(always)]
    fn measure(&mut self, lane: usize, row: usize) {
        let (Task { held, ceilings, .. }, component) = (self.task, self.components[lane]);
        let (core, ceiling) = (self.cores[lane].max(held.cores[row]), ceilings.of(component));
        if core > ceiling {
            return;
        }
        let weight =
            core.max(Self::METRIC.distance(self.queries.row(lane), self.tree.points.row(row)));
        if weight <= ceiling && self.reached[lane].offer(weight, row as u32, held) {
            ceilings.lower(component, weight);
            let lanes = 0..self.queries.len();
            self.review(
                lanes.fold(0, |all, lane| {
                    all | u32::from(self.components[lane] == component) << lane
                }),
            );
        }
    }
}

impl<S: Simd, const METRIC: usize> Collector<S> for Lightest<'_, S, METRIC> {
    #[inline(always)]
    fn limit(&self) -> F64s<S> {
        self.limit
    }

    #[inline(always)]
    fn enters(&self, node: Node, gap: F64s<S>) -> bool {
        let Summary { component, least_core } = self.task.nodes[self.tree.boxes.position(node)];
        let weight = self.weight(gap, component, least_core);
        let is_of_use = weight.any_below(self.limit);
        if !is_of_use {
            self.least.set(self.least.get().min(weight));
        }
        is_of_use
    }

    #[inline(always)]
    fn offer<const N: usize>(&mut self, first_row: usize, estimates: [F64s<S>; N]) {
        let held = self.task.held;
        for (row, estimate) in (first_row..).zip(estimates) {
            let weight = self.weight(estimate, held.components[row], held.cores[row]);
            self.least.set(self.least.get().min(weight));
            for lane in set_bits(weight.below(self.limit)) {
                self.measure(lane, row);
            }
        }
    }
}
