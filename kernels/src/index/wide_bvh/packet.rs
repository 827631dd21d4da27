//! Takes 16 neighbouring queries through the BVH as a *packet*, one in each f32 lane.
//!
//! They measure from the centre of their own box. Each lane keeps its k + 1 least squares sorted,
//! tagged with their rows in the low bits. Where that leaves the k-th place in doubt, or the queries
//! lie too far apart, the [`KdTree`](crate::index::kd_tree::KdTree)'s own search takes over.

use super::frame::{Children, ERROR, ERROR_PER_AXIS, FAR, MAX_TIERS, Scale};
use super::nodes::{Hierarchy, LEAST_UNIT, WIDTH};
use crate::index::kd_tree::{KdTreeView, LEAF, Node};
use crate::index::search::{Neighbor, Neighbors, Queries, TooManyPairs, Wanted};
use crate::metric::{sphere, squared_distance};
use crate::points::{EMPTY_SIDE, Points, enclose};
use crate::simd::{F32s, GROUP, NarrowVector, Simd, Vector, dispatch};

/// With more, so many rows lie near the k-th place that it is often in doubt.
pub(super) const MAX_K: usize = 32;
/// The most leaves, and nodes, that a packet visits.
const MAX_VISITS: usize = 128;
const TAG_BITS: u32 = (MAX_VISITS * LEAF) as u32 - 1;
/// Two squares err by `ERROR` each, and their tags move each by up to twice that.
const RIVAL_FACTOR: f32 = (1.0 + 6.5 * ERROR) as f32;
/// With more lanes in doubt, the whole packet searches again.
const MAX_DOUBTFUL: u32 = 3;
/// These are ranked one by one, nearest first, to set the limit.
const FIRST_LEAVES: usize = 4;
const MAX_WAITING: usize = 64;
/// Rows that are ranked together, to hide the latency of each step.
const BATCH: usize = 4;
/// Only places have rows of this width here, and only their leading axes count.
const SPHERE: usize = sphere::WIDTH;
/// Chords must differ by [`sphere::SLACK`] for distances to. For h = 2⁻¹⁶, which `RIVAL_FACTOR` has to spare,
/// (chord + slack)² ≤ (1 + h) chord² + (1 + 1/h) slack².
const SPHERE_ERROR: f64 = 65_537.0 * sphere::SLACK * sphere::SLACK;
/// About 6 mm, in which that error is small.
const LEAST_SPHERE_UNIT: f64 = 1e-9;

impl Hierarchy {
    pub(super) fn search_in_packets(
        &self,
        tree: KdTreeView,
        queries: Queries,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Result<(), TooManyPairs> {
        macro_rules! compiled_for {
            ($dims:tt) => {
                dispatch!(tree.instructions, simd => search::<_, $dims>(simd, self, tree, queries, wanted, out))
            };
        }
        match tree.points.dims() {
            2 => compiled_for!(2),
            3 => compiled_for!(3),
            4 => compiled_for!(4),
            5 => compiled_for!(5),
            SPHERE => compiled_for!(SPHERE),
            _ => tree.search(queries, wanted, out),
        }
    }
}

#[inline(always)]
fn search<S: Simd, const DIMS: usize>(
    simd: S,
    bvh: &Hierarchy,
    tree: KdTreeView,
    queries: Queries,
    wanted: Wanted,
    out: &mut Neighbors,
) -> Result<(), TooManyPairs> {
    let (len, mut first, mut failures) = (queries.points.len(), 0, 0);
    let mut packet = Packet::<S, DIMS>::new(simd, tree, wanted.k);
    // Ties, or scattered queries, seldom come alone.
    while first < len && failures < 2 {
        let size = WIDTH - queries.first_own_row.map_or(0, |row| (row + first) % WIDTH);
        let members = queries.slice(first..len.min(first + size));
        first += size;
        packet.start(members);
        let doubtful = packet.visit(bvh).map_or(u32::MAX, |()| packet.doubtful());
        out.distances_computed += (packet.visits * LEAF * WIDTH) as u64;
        if doubtful.count_ones() > MAX_DOUBTFUL {
            failures += 1;
            tree.search(members, wanted, out)?;
            continue;
        }
        failures = 0;
        let first_list = out.ends.len();
        packet.list(members.points.values().as_chunks().0, out);
        for lane in (0..members.points.len()).filter(|lane| doubtful >> lane & 1 == 1) {
            let (mut found, ends) = (Neighbors::default(), &mut out.ends[first_list + lane..]);
            tree.search(members.slice(lane..lane + 1), wanted, &mut found)?;
            let list = ends[0] - wanted.k..ends[0];
            // With ties, the true list may be longer.
            ends.iter_mut().for_each(|end| *end += found.rows.len() - wanted.k);
            out.rows.splice(list.clone(), found.rows);
            out.distances.splice(list, found.distances);
            out.distances_computed += found.distances_computed;
        }
        wanted.check(out.rows.len())?;
    }
    if first < len { tree.search(queries.slice(first..len), wanted, out) } else { Ok(()) }
}

struct Packet<'a, S: Simd, const DIMS: usize> {
    simd: S,
    tree: KdTreeView<'a>,
    sides: [[f64; 2]; DIMS],
    center: [f64; DIMS],
    unit: f64,
    inverse: f64,
    axes: [F32s<S>; DIMS],
    /// If the queries are rows of the tree, each one's leaf, and its place there.
    own: Option<(usize, F32s<S>)>,
    slots: Vec<F32s<S>>,
    /// Where a row stops being a rival for the k-th place.
    limit: F32s<S>,
    waiting: [F32s<S>; MAX_WAITING],
    waiting_rows: usize,
    /// The leaves that tags count through.
    visited: [u32; MAX_VISITS],
    visits: usize,
    separations: sphere::Separations,
}

impl<'a, S: Simd, const DIMS: usize> Packet<'a, S, DIMS> {
    const AXES: usize = if DIMS == SPHERE { sphere::AXES } else { DIMS };

    #[inline(always)]
    fn new(simd: S, tree: KdTreeView<'a>, k: usize) -> Self {
        let zero = simd.splat_narrow(0.0);
        Self {
            simd,
            tree,
            sides: [EMPTY_SIDE; DIMS],
            center: [0.0; DIMS],
            unit: 1.0,
            inverse: 1.0,
            axes: [zero; DIMS],
            own: None,
            slots: vec![zero; k + 1],
            limit: zero,
            waiting: [zero; MAX_WAITING],
            waiting_rows: 0,
            visited: [0; MAX_VISITS],
            visits: 0,
            separations: Default::default(),
        }
    }

    /// Lanes past the last query repeat it.
    #[inline(always)]
    fn start(&mut self, queries: Queries) {
        let (points, last) =
            (queries.points.values().as_chunks::<DIMS>().0, queries.points.len() - 1);
        self.sides = [EMPTY_SIDE; DIMS];
        enclose(Points::new(queries.points.values(), DIMS), &mut self.sides);
        self.unit = if DIMS == SPHERE { LEAST_SPHERE_UNIT } else { LEAST_UNIT };
        for (center, [low, high]) in self.center.iter_mut().zip(self.sides) {
            *center = low + (high - low) / 2.0;
            self.unit = self.unit.max(*center - low).max(high - *center);
        }
        self.inverse = 1.0 / self.unit;
        for (axis, vector) in self.axes[..Self::AXES].iter_mut().enumerate() {
            let mut offsets = [0.0; WIDTH];
            for (lane, offset) in offsets.iter_mut().enumerate() {
                *offset =
                    ((points[lane.min(last)][axis] - self.center[axis]) * self.inverse) as f32;
            }
            *vector = self.simd.load_narrow(offsets);
        }
        self.own = None;
        if let Some(row) = queries.first_own_row {
            let places = std::array::from_fn(|lane| (row % LEAF + lane.min(last)) as f32);
            self.own = Some((row / LEAF, self.simd.load_narrow(places)));
        }
        (self.limit, self.visits) = (self.simd.splat_narrow(f32::INFINITY), 0);
        self.slots.fill(self.limit);
        self.waiting_rows = 0;
    }

    /// Gives up after too many visits.
    #[inline(always)]
    fn visit(&mut self, bvh: &Hierarchy) -> Option<()> {
        let (mut path, mut reach) = ([Children::default(); MAX_TIERS], f64::INFINITY);
        let (mut height, mut node) = (bvh.tiers.len() - 1, 0);
        for _ in 0..MAX_VISITS {
            let (scale, gaps) = self.open(bvh, height, node);
            if height > 0 {
                path[height] = Children::new(node, scale, gaps.lanes());
            } else {
                let mut leaves = u32::MAX;
                if self.visits < FIRST_LEAVES {
                    let mut nearest = Children::new(node, scale, gaps.lanes());
                    while let Some(leaf) =
                        nearest.next(reach).filter(|_| self.visits < FIRST_LEAVES)
                    {
                        self.scan(leaf)?;
                        self.rank_waiting();
                        leaves ^= 1 << (leaf % WIDTH);
                    }
                    reach = self.reach();
                }
                leaves &= gaps.below(self.simd.splat_narrow(scale.bar(reach)));
                self.scan_at_once(node, leaves)?;
                (reach, height) = (self.reach(), 1);
            }
            node = loop {
                if height == bvh.tiers.len() {
                    return Some(());
                }
                match path[height].next(reach) {
                    Some(child) => break child,
                    None => height += 1,
                }
            };
            height -= 1;
        }
        None
    }

    /// True squares from here up are of no use to any lane.
    #[inline(always)]
    fn reach(&self) -> f64 {
        f64::from(self.limit.greatest()) * self.unit * self.unit
    }

    /// With few branches, each of which would be a toss-up. `leaves` has a bit for each.
    #[inline(always)]
    fn scan_at_once(&mut self, node: usize, mut leaves: u32) -> Option<()> {
        let mut reached = 0u32;
        while leaves != 0 {
            let lane = leaves.trailing_zeros();
            leaves &= leaves - 1;
            reached |= u32::from(self.reaches(node * WIDTH + lane as usize)) << lane;
        }
        while reached != 0 {
            self.scan(node * WIDTH + reached.trailing_zeros() as usize)?;
            reached &= reached - 1;
            if self.waiting_rows > MAX_WAITING - LEAF - BATCH || reached == 0 {
                self.rank_waiting();
            }
        }
        Some(())
    }

    /// Gives the squared gaps between the packet's box and the node's.
    #[inline(always)]
    fn open(&self, bvh: &Hierarchy, height: usize, node: usize) -> (Scale, F32s<S>) {
        let (simd, tier) = (self.simd, &bvh.tiers[height]);
        let (center, inverse) = (tier.center(node, Self::AXES), tier.nodes[node].inverse);
        let (sides, zero) =
            (&tier.sides[node * Self::AXES..][..Self::AXES], simd.splat_narrow(0.0));
        let mut squares = zero;
        for axis in 0..Self::AXES {
            let [low, high] = self.sides[axis].map(|x| narrow(x, center[axis], inverse));
            let above = simd.load_narrow(sides[axis][0].0) - high;
            let gap =
                above.max(simd.splat_narrow(low) - simd.load_narrow(sides[axis][1].0)).max(zero);
            squares = gap.mul_add(gap, squares);
        }
        (Scale::of(tier.nodes[node], Self::AXES), squares)
    }

    /// A box's square is never above that of a row in it, since it rounds in the same order.
    #[inline(always)]
    fn reaches(&self, leaf: usize) -> bool {
        let (simd, sides) = (self.simd, &self.tree.boxes.sides(Node::leaf_of(leaf * LEAF))[..DIMS]);
        let mut squares = simd.splat_narrow(0.0);
        for (axis, &query) in self.axes[..Self::AXES].iter().enumerate() {
            let [low, high] = sides[axis].map(|x| narrow(x, self.center[axis], self.inverse));
            let gap = query - query.max(simd.splat_narrow(low)).min(simd.splat_narrow(high));
            squares = gap.mul_add(gap, squares);
        }
        squares.any_below(self.limit)
    }

    /// Rows that the last leaf lacks are far away.
    #[inline(always)]
    fn offsets(&self, leaf: usize) -> [[f32; DIMS]; LEAF] {
        let (simd, mut offsets) = (self.simd, [[FAR as f32; DIMS]; LEAF]);
        let values = &self.tree.points.values()[leaf * LEAF * DIMS..];
        let Some(values) = values.get(..LEAF * DIMS) else {
            for (at, (offset, &x)) in offsets.as_flattened_mut().iter_mut().zip(values).enumerate()
            {
                *offset = narrow(x, self.center[at % DIMS], self.inverse);
            }
            return offsets;
        };
        let (wide, narrowed) =
            (values.as_chunks::<GROUP>().0, offsets.as_flattened_mut().as_chunks_mut().0);
        for (at, narrowed) in narrowed.iter_mut().enumerate() {
            let mut halves = [simd.splat(0.0); 2];
            for (number, half) in (2 * at..).zip(&mut halves) {
                let centers =
                    std::array::from_fn(|lane| self.center[(number * GROUP + lane) % DIMS]);
                *half = (simd.load(wide[number]) - simd.load(centers)) * self.inverse;
            }
            let offsets = simd.narrow(halves[0], halves[1]).min(simd.splat_narrow(FAR as f32));
            *narrowed = *offsets.max(simd.splat_narrow(-FAR as f32)).lanes();
        }
        offsets
    }

    /// Lets the rows wait that some lane has use for.
    #[inline(always)]
    fn scan(&mut self, leaf: usize) -> Option<()> {
        *self.visited.get_mut(self.visits)? = leaf as u32;
        let (simd, offsets, first_tag) = (self.simd, self.offsets(leaf), self.visits * LEAF);
        let (own, axes, limit) = (self.own.filter(|own| own.0 == leaf), self.axes, self.limit);
        let mut waiting_rows = self.waiting_rows;
        for (place, row) in offsets.iter().enumerate() {
            let mut square = (axes[0] - row[0]) * (axes[0] - row[0]);
            for (&query, &x) in axes[1..Self::AXES].iter().zip(&row[1..]) {
                square = (query - x).mul_add(query - x, square);
            }
            if let Some((_, places)) = own {
                let apart = places - place as f32;
                square = (apart * apart).if_below(
                    simd.splat_narrow(0.5),
                    simd.splat_narrow(1e36),
                    square,
                );
            }
            self.waiting[waiting_rows % MAX_WAITING] =
                square.with_bits(TAG_BITS, (first_tag + place) as u32);
            waiting_rows += usize::from(square.any_below(limit));
        }
        (self.waiting_rows, self.visits) = (waiting_rows, self.visits + 1);
        Some(())
    }

    #[inline(always)]
    fn rank_waiting(&mut self) {
        let rows = std::mem::take(&mut self.waiting_rows);
        self.waiting[rows..][..BATCH].fill(self.simd.splat_narrow(f32::INFINITY));
        for mut squares in
            self.waiting.as_chunks::<BATCH>().0[..rows.div_ceil(BATCH)].iter().copied()
        {
            for slot in &mut self.slots {
                let mut kept = *slot;
                for square in &mut squares {
                    (kept, *square) = (kept.min(*square), kept.max(*square));
                }
                *slot = kept;
            }
        }
        let slack = if DIMS == SPHERE { SPHERE_ERROR * self.inverse * self.inverse } else { 0.0 };
        let error = (3.0 * Self::AXES as f64 * ERROR_PER_AXIS + slack) as f32;
        self.limit = (self.slots[self.slots.len() - 2] + error) * RIVAL_FACTOR;
    }

    /// One bit for each lane whose k rows are not certain.
    #[inline(always)]
    fn doubtful(&self) -> u32 {
        let clamped = self.simd.splat_narrow((FAR * FAR / 2.0) as f32);
        self.slots[self.slots.len() - 1].below(self.limit) | clamped.below(self.limit)
    }

    /// Appends k rows for each query, even where they are in doubt.
    #[inline(always)]
    fn list(&mut self, queries: &[[f64; DIMS]], out: &mut Neighbors) {
        let (points, k) = (self.tree.points.values().as_chunks::<DIMS>().0, self.slots.len() - 1);
        let (start, last) = (out.rows.len(), points.len() - 1);
        out.rows.resize(start + queries.len() * k, 0);
        out.distances.resize(out.rows.len(), 0.0);
        let (rows, distances) = (&mut out.rows[start..], &mut out.distances[start..]);
        self.separations.resize(if DIMS == SPHERE { rows.len() } else { 0 });
        let lists = rows.chunks_exact_mut(k).zip(distances.chunks_exact_mut(k));
        for ((lane, query), (rows, squares)) in queries.iter().enumerate().zip(lists) {
            for (rank, ((row, square), slot)) in
                rows.iter_mut().zip(squares).zip(&self.slots).enumerate()
            {
                let tag = (slot.lanes()[lane % WIDTH].to_bits() & TAG_BITS) as usize;
                let at = last.min(self.visited[tag / LEAF] as usize * LEAF + tag % LEAF);
                *row = at as u32;
                match DIMS {
                    SPHERE => self.separations.set(lane * k + rank, query, &points[at]),
                    _ => *square = squared_distance(query, &points[at]),
                }
            }
        }
        // Apart, so that these are done a vector at a time.
        match DIMS {
            SPHERE => self.separations.measure(distances),
            _ => distances.iter_mut().for_each(|distance| *distance = distance.sqrt()),
        }
        let mut descents = 0;
        for (earlier, later) in distances.iter().zip(&distances[1..]) {
            descents += usize::from(earlier >= later);
        }
        for end in (1..queries.len()).map(|lane| lane * k) {
            descents -= usize::from(distances[end - 1] >= distances[end]);
        }
        if descents > 0 {
            let lists = rows.chunks_exact_mut(k).zip(distances.chunks_exact_mut(k));
            for (rows, distances) in lists.filter(|(_, it)| !it.is_sorted_by(|a, b| a < b)) {
                sort(rows, distances, self.tree);
            }
        }
        out.ends.extend((1..queries.len() + 1).map(|lane| start + lane * k));
    }
}

#[inline(always)]
fn narrow(x: f64, center: f64, inverse: f64) -> f32 {
    ((x - center) * inverse).clamp(-FAR, FAR) as f32
}

#[cold]
fn sort(rows: &mut [u32], distances: &mut [f64], tree: KdTreeView) {
    let neighbor = |(&row, &distance)| Neighbor { row, distance };
    let mut list: Vec<_> = rows.iter().zip(&*distances).map(neighbor).collect();
    list.sort_unstable_by(|a, b| a.compare(b, tree.ids));
    for (at, Neighbor { row, distance }) in list.into_iter().enumerate() {
        (rows[at], distances[at]) = (row, distance);
    }
}
