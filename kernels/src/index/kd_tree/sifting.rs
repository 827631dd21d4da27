//! Searches a tree for the nearest rows that are [`Allowed`], passing over the nodes that hold none.

use rayon::prelude::*;

use super::boxes::{Boxes, LEAF, Node};
use super::order::kd_order;
use super::view::KdTreeView;
use super::walk::{Collector, Walk, limits, specialized};
use crate::index::search::{
    Allowed, IdOrder, Key, NO_RANK, Neighbor, Neighbors, Queries, Shortlist, TooManyPairs, Wanted,
    by_value,
};
use crate::metric::{Margin, Metric};
use crate::points::Points;
use crate::simd::{F64s, GROUP, Simd, Vector, WideVector, set_bits};

/// A shorter list is kept in order, so that its radius shrinks with each row.
const MOST_IN_ORDER: usize = 64;
/// Rows wait to be measured, since nearer ones will rule most of them out.
const MOST_WAITING: usize = 256;
const LEAST_SLAB_ROWS: usize = 4 * LEAF;

/// A tree order whose upper levels cut the rows into *slabs* by their `values`, each of about so many rows.
/// A query that admits about as many then meets only two or three.
pub fn slab_order(
    points: Points,
    ids: IdOrder,
    values: &[Option<u64>],
    slab_rows: usize,
) -> Vec<u32> {
    let without = (0..).zip(values).filter(|it| it.1.is_none()).map(|it| it.0);
    let mut order = Vec::from_iter(by_value(values).into_iter().map(|it| it.1).chain(without));
    let arrange = |slab: &mut [u32]| {
        let (rows, values) = (slab.to_vec(), points.take(slab));
        let within = kd_order(Points::new(&values, points.dims()), &|a, b| {
            ids(rows[a] as usize, rows[b] as usize)
        });
        slab.iter_mut().zip(within).for_each(|(row, at)| *row = rows[at as usize]);
    };
    order.par_chunks_mut(slab_rows.max(LEAST_SLAB_ROWS).next_power_of_two()).for_each(arrange);
    order
}

fn spans(key: &Key, boxes: &Boxes) -> Vec<[u32; 2]> {
    let own = |row: usize| {
        if key.ranks[row] == NO_RANK { [NO_RANK, 0] } else { [key.ranks[row], key.ranks[row] + 1] }
    };
    boxes.fold(own, |a, b| [a[0].min(b[0]), a[1].max(b[1])])
}

impl KdTreeView<'_> {
    pub fn search_allowed(
        self,
        queries: Queries,
        allowed: Allowed,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Result<(), TooManyPairs> {
        specialized!(sift(self, queries, allowed, wanted, out))
    }
}

#[inline(always)]
fn sift<S: Simd, const METRIC: usize, const DIMS: usize>(
    simd: S,
    tree: KdTreeView,
    queries: Queries,
    allowed: Allowed,
    wanted: Wanted,
    out: &mut Neighbors,
) -> Result<(), TooManyPairs> {
    let (mut walk, zero) = (Walk::<S, METRIC, DIMS>::new(simd, tree), simd.splat(0.0));
    let mut keys = Vec::new();
    for key in allowed.keys {
        keys.push(KeyLanes {
            ranks: &key.ranks,
            spans: key.spans.get_or_init(|| spans(key, tree.boxes)),
            ends: [zero; 4],
        });
    }
    let mut sifter = Sifter::<S, METRIC, DIMS> {
        simd,
        tree,
        wanted,
        margin: Margin::new(tree.metric, tree.points.dims(), 0.0),
        queries,
        axes: Vec::new(),
        keys,
        floors: [0.0; GROUP],
        too_near: None,
        far_enough: zero,
        limit: zero,
        least: Vec::new(),
        waiting: Vec::new(),
        lists: Default::default(),
        measured: 0,
    };
    for (first, group) in (0..).step_by(GROUP).zip(queries.chunks(GROUP)) {
        let query_of = |lane: usize| lane.min(group.points.len() - 1);
        for (axis, lanes) in walk.axes.iter_mut().enumerate() {
            *lanes = simd.load(std::array::from_fn(|lane| group.points.row(query_of(lane))[axis]));
        }
        sifter.start(group, &walk.axes, allowed, first);
        walk.visit_from(group.first_own_row.map_or(tree.boxes.root(), Node::leaf_of), &mut sifter);
        sifter.measure_waiting();
        for list in &mut sifter.lists[..group.points.len()] {
            if wanted.ties || wanted.k > MOST_IN_ORDER {
                list.finish(wanted, tree.ids);
            }
            out.push_list(&list.found);
        }
        wanted.check(out.rows.len())?;
    }
    out.distances_computed += walk.rows_scanned * GROUP as u64;
    Ok(())
}

struct KeyLanes<'a, S: Simd> {
    ranks: &'a [u32],
    spans: &'a [[u32; 2]],
    /// The starts and ends of each lane's two runs of ranks. An empty run ends at 0.
    ends: [F64s<S>; 4],
}

impl<S: Simd> KeyLanes<'_, S> {
    /// The lanes that admit some rank of the span.
    #[inline(always)]
    fn meeting(&self, simd: S, [start, end]: [f64; 2]) -> u32 {
        let (start, end, [a, b, c, d]) = (simd.splat(start), simd.splat(end), self.ends);
        a.below(end) & start.below(b) | c.below(end) & start.below(d)
    }

    /// The row's estimates, but infinite in the lanes that do not admit it.
    #[inline(always)]
    fn admitted(&self, simd: S, row: usize, estimate: F64s<S>) -> F64s<S> {
        let (rank, never) = (simd.splat(self.ranks[row].into()), simd.splat(f64::INFINITY));
        let [a, b, c, d] = self.ends;
        let second = rank.if_below(c, never, rank.if_below(d, estimate, never));
        rank.if_below(a, never, rank.if_below(b, estimate, never)).min(second)
    }
}

struct Sifter<'a, S: Simd, const METRIC: usize, const DIMS: usize> {
    simd: S,
    tree: KdTreeView<'a>,
    wanted: Wanted,
    margin: Margin,
    /// One group.
    queries: Queries<'a>,
    axes: Vec<F64s<S>>,
    keys: Vec<KeyLanes<'a, S>>,
    floors: [f64; GROUP],
    /// Lower estimates are below the floors.
    too_near: Option<F64s<S>>,
    /// Estimates from here up are above the floors.
    far_enough: F64s<S>,
    limit: F64s<S>,
    /// The least estimates of rows that are surely allowed, in order. Empty for a long list.
    least: Vec<F64s<S>>,
    waiting: Vec<(usize, F64s<S>)>,
    lists: [Shortlist; GROUP],
    measured: usize,
}

impl<'a, S: Simd, const METRIC: usize, const DIMS: usize> Sifter<'a, S, METRIC, DIMS> {
    const METRIC: Metric = Metric::ALL[METRIC];

    /// `first` is the number of the group's first query.
    #[inline(always)]
    fn start(&mut self, group: Queries<'a>, axes: &[F64s<S>], allowed: Allowed, first: usize) {
        let query_of = |lane: usize| first + lane.min(group.points.len() - 1);
        (self.queries, self.measured) = (group, 0);
        for (at, key) in self.keys.iter_mut().enumerate() {
            let mut ends = [[0.0; GROUP]; 4];
            for lane in 0..GROUP {
                let window = allowed.windows_of(query_of(lane))[at];
                let runs = [[window.ranks[0], window.gap[0]], [window.gap[1], window.ranks[1]]];
                let runs = runs.map(|[start, end]| if start < end { [start, end] } else { [0, 0] });
                ends.iter_mut()
                    .zip(runs.as_flattened())
                    .for_each(|(lanes, &end)| lanes[lane] = end.into());
            }
            for (lanes, ends) in key.ends.iter_mut().zip(ends) {
                *lanes = self.simd.load(ends);
            }
        }
        let mut limits = [0.0; GROUP];
        for (lane, radius) in group.group_radii().into_iter().enumerate() {
            self.floors[lane] = allowed.floors[query_of(lane)];
            self.lists[lane].reset(radius, self.wanted);
            let is_open = lane < group.points.len() && allowed.most_rows(first + lane) > 0;
            limits[lane] = if is_open { self.margin.beyond_distance(radius) } else { 0.0 };
        }
        self.limit = self.simd.load(limits);
        self.least.clear();
        if self.wanted.k <= MOST_IN_ORDER {
            let length = self.wanted.k + usize::from(group.first_own_row.is_some());
            self.least.resize(length, self.simd.splat(f64::INFINITY));
        }
        (self.too_near, self.far_enough) = (None, self.simd.splat(0.0));
        if self.floors.iter().any(|&floor| floor > 0.0) {
            let below =
                self.floors.map(|floor| self.margin.within_distance(floor.next_down().max(0.0)));
            self.too_near = Some(self.simd.load(below));
            let above =
                |floor: f64| if floor > 0.0 { self.margin.beyond_distance(floor) } else { 0.0 };
            self.far_enough = self.simd.load(self.floors.map(above));
            self.axes = axes.to_vec();
        }
    }

    /// Of the box's farthest corner.
    #[inline(always)]
    fn far_estimate(&self, node: Node) -> F64s<S> {
        let mut sum = self.simd.splat(0.0);
        for (&query, &[low, high]) in self.axes.iter().zip(self.tree.boxes.sides(node)) {
            sum =
                Walk::<S, METRIC, DIMS>::extend(sum, (query - low).abs().max((query - high).abs()));
        }
        sum
    }

    /// By reported distances and ids, which tell apart the ties that estimates cannot.
    fn may_improve(&self, lane: usize, node: Node) -> bool {
        let (KdTreeView { points, boxes, ids, metric, .. }, list) = (self.tree, &self.lists[lane]);
        let (query, row) =
            (self.queries.points.row(lane), boxes.first_rows_by_id(ids)[boxes.position(node)]);
        let distance = if boxes.is_pile(node) {
            let distance = metric.distance(query, points.row(row as usize));
            if distance < self.floors[lane] { f64::INFINITY } else { distance }
        } else {
            let corner =
                query.iter().zip(boxes.sides(node)).map(|(x, &[low, high])| x.clamp(low, high));
            metric.least_distance(query, &Vec::from_iter(corner))
        };
        // A longer list is in no order, but its k-th is in place since it was last cut.
        let kth = list
            .found
            .get(self.wanted.k - 1)
            .filter(|kth| !self.wanted.ties && kth.distance == list.radius);
        distance < f64::INFINITY
            && distance <= list.radius
            && kth.is_none_or(|kth| Neighbor { distance, row }.compare(kth, ids).is_lt())
    }

    #[inline(always)]
    fn is_among_ties(&self) -> bool {
        self.measured > self.wanted.k.min(MOST_IN_ORDER) * 32 * GROUP + 256
    }

    #[inline(always)]
    fn measure_waiting(&mut self) {
        for at in 0..self.waiting.len() {
            let (row, estimate) = self.waiting[at];
            for lane in set_bits(estimate.below(self.limit)) {
                self.measure(lane, row);
            }
        }
        self.waiting.clear();
        let radii = std::array::from_fn(|lane| self.lists[lane].radius);
        self.limit = self.limit.min(limits(self.simd, self.margin, radii));
    }

    #[inline(always)]
    fn measure(&mut self, lane: usize, row: usize) {
        let (KdTreeView { points, ids, .. }, list, wanted) =
            (self.tree, &mut self.lists[lane], self.wanted);
        let dims = if DIMS == 0 { points.dims() } else { DIMS };
        let distance =
            Self::METRIC.distance(&self.queries.points.row(lane)[..dims], &points.row(row)[..dims]);
        self.measured += 1;
        if distance > list.radius
            || distance < self.floors[lane]
            || self.queries.first_own_row.is_some_and(|first| first + lane == row)
        {
            return;
        }
        let neighbor = Neighbor { distance, row: row as u32 };
        if wanted.ties || wanted.k > MOST_IN_ORDER {
            list.offer(neighbor, wanted, ids);
        } else {
            list.insert(neighbor, wanted.k, ids);
        }
    }
}

impl<S: Simd, const METRIC: usize, const DIMS: usize> Collector<S> for Sifter<'_, S, METRIC, DIMS> {
    #[inline(always)]
    fn limit(&self) -> F64s<S> {
        self.limit
    }

    #[inline(always)]
    fn enters(&self, node: Node, gap: F64s<S>) -> bool {
        let mut lanes = gap.below(self.limit());
        for key in &self.keys {
            if lanes == 0 {
                return false;
            }
            lanes &=
                key.meeting(self.simd, key.spans[self.tree.boxes.position(node)].map(f64::from));
        }
        if let Some(too_near) = self.too_near {
            lanes &= !self.far_estimate(node).below(too_near);
        }

        lanes != 0
            && (!self.is_among_ties() || set_bits(lanes).any(|lane| self.may_improve(lane, node)))
    }

    #[inline(always)]
    fn offer<const N: usize>(&mut self, first_row: usize, estimates: [F64s<S>; N]) {
        for (row, mut estimate) in (first_row..).zip(estimates) {
            for key in &self.keys {
                estimate = key.admitted(self.simd, row, estimate);
            }
            if !estimate.any_below(self.limit) {
                continue;
            }
            self.waiting.push((row, estimate));
            let mut carried =
                estimate.if_below(self.far_enough, self.simd.splat(f64::INFINITY), estimate);
            for kept in &mut self.least {
                (*kept, carried) = (kept.min(carried), kept.max(carried));
            }
        }
        if let Some(last) = self.least.last() {
            self.limit =
                self.limit.min(self.simd.load(last.lanes().map(|it| self.margin.beyond(it))));
        }
        if self.waiting.len() >= MOST_WAITING || self.is_among_ties() {
            self.measure_waiting();
        }
    }
}
