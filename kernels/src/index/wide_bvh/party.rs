//! Takes a *party* of neighbouring queries through the BVH, with a node's boxes or a leaf's rows in the lanes.
//!
//! In more than a few dimensions they need few of the same leaves, but many of the same nodes. So each
//! node is read once, and its work is listed and then done without a branch.

use super::frame::{Children, ERROR, FAR, MAX_TIERS, Scale};
use super::nodes::{Hierarchy, LEVELS_PER_NODE, WIDTH, WideNode};
use crate::index::kd_tree::{KdTreeView, LEAF};
use crate::index::search::{
    Base, Candidate, Candidates, Context, Neighbors, Queries, TooManyPairs, Wanted,
};
use crate::metric::squared_distance;
use crate::points::Stored;
use crate::simd::{F32s, F64s, GROUP, Simd, Vector, dispatch, prefetch, set_bits};

/// A member and a leaf are numbered in one byte.
const PARTY: usize = 16;
/// With more, a query's first node sets no useful limit, so it must take the others in its own order.
const MAX_K_IN_COMPANY: usize = WIDTH * LEAF / 4;
/// From afar, f32 cannot tell a node's rows apart. After so many such nodes, the kd-tree takes over.
const MAX_BLURRED: usize = 16;

/// For each byte, the places of its set bits, one in each byte.
const PLACES: [u64; 256] = {
    let (mut places, mut bits) = ([0; 256], 1usize);
    while bits < places.len() {
        places[bits] = places[bits & (bits - 1)] << 8 | bits.trailing_zeros() as u64;
        bits += 1;
    }
    places
};

impl Hierarchy {
    pub(super) fn search_in_parties(
        &self,
        tree: KdTreeView,
        queries: Queries,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Result<(), TooManyPairs> {
        macro_rules! compiled_for {
            ($dims:literal) => {
                dispatch!(tree.instructions, simd => {
                    search::<_, $dims>(simd, self, tree, queries, wanted, out)
                })
            };
        }
        match tree.points.dims() {
            6 => compiled_for!(6),
            7 => compiled_for!(7),
            8 => compiled_for!(8),
            _ => compiled_for!(0),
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
    let KdTreeView { points, ids, metric, instructions, .. } = tree;
    let base = Base { rows: Stored::Wide(points), ids, metric, instructions };
    let (context, len) = (Context::new(base, queries, wanted), queries.points.len());
    let size = if wanted.k <= MAX_K_IN_COMPANY { PARTY.min(len) } else { 1 };
    let mut party = Party::<S, DIMS>::new(simd, bvh, context, size);
    let (asked, mut first) = (|at| (queries.points.row(at), queries.radius(at)), 0);
    while first < len {
        // A run of equal queries is one member.
        let (mut ends, mut members, mut end) = ([0; PARTY], 0, first);
        while members < size && end < len {
            party.join(members, asked(end));
            end = (end + 1..len).find(|&next| asked(next) != asked(end)).unwrap_or(len);
            ends[members] = end;
            members += 1;
        }
        if !party.visit(members)? {
            // The next are probably as far away.
            end = end.max(first + 4 * GROUP).min(len);
            tree.search(queries.slice(first..end), wanted, out)?;
            members = 0;
        }
        for member in &mut party.members[..members] {
            member.candidates.prepare_to_finish(&context);
        }
        for (member, &end) in party.members.iter_mut().zip(&ends[..members]) {
            let found = member.candidates.finish(&context);
            for query in std::mem::replace(&mut first, end)..end {
                out.push_others(found, queries.first_own_row.map(|row| row + query), wanted)?;
            }
        }
        first = end;
    }
    out.distances_computed += party.leaves_scanned * LEAF as u64;
    Ok(())
}

/// Tells the nodes of all tiers apart.
#[inline(always)]
fn name(height: usize, node: usize) -> u32 {
    (node * MAX_TIERS + height) as u32
}

struct Member<'a, S: Simd> {
    query: &'a [f64],
    candidates: Candidates<'a, S>,

    blurred: usize,
}

/// `DIMS` is a row's width, or 0 when only known at run time.
struct Party<'a, S: Simd, const DIMS: usize> {
    simd: S,
    bvh: &'a Hierarchy,
    context: Context<'a>,
    members: Vec<Member<'a, S>>,
    /// For each member, the node that it has searched alone.
    first_nodes: [u32; PARTY],
    /// These two have the same number of vectors for each member.
    queries: Vec<F64s<S>>,
    /// As the node that the member last opened measures it.
    offsets: Vec<[f32; GROUP]>,
    leaves_scanned: u64,
}

impl<'a, S: Simd, const DIMS: usize> Party<'a, S, DIMS> {
    #[inline(always)]
    fn new(simd: S, bvh: &'a Hierarchy, context: Context<'a>, size: usize) -> Self {
        let (vectors, mut members) = (size * context.base.rows.dims().div_ceil(GROUP), Vec::new());
        for _ in 0..size {
            let candidates = Candidates::new(simd, &context);
            members.push(Member { query: &[], candidates, blurred: 0 });
        }
        let (queries, offsets) = (vec![simd.splat(0.0); vectors], vec![[0.0; GROUP]; vectors]);
        Self {
            simd,
            bvh,
            context,
            members,
            first_nodes: [0; PARTY],
            queries,
            offsets,
            leaves_scanned: 0,
        }
    }

    #[inline(always)]
    fn dims(&self) -> usize {
        if DIMS == 0 { self.context.base.rows.dims() } else { DIMS }
    }

    #[inline(always)]
    fn vectors(&self) -> usize {
        self.dims().div_ceil(GROUP)
    }

    #[inline(always)]
    fn limit(&self, member: usize) -> f64 {
        self.members[member].candidates.limit
    }

    /// The member searches its nearest node, to set its limit.
    #[inline(always)]
    fn join(&mut self, member: usize, (query, radius): (&'a [f64], f64)) {
        let vectors = member * self.vectors()..;
        for (vector, values) in self.queries[vectors].iter_mut().zip(query.chunks(GROUP)) {
            *vector =
                self.simd.load(std::array::from_fn(|lane| values[lane.min(values.len() - 1)]));
        }
        let own = &mut self.members[member];
        (own.query, own.blurred) = (query, 0);
        own.candidates.start(query, radius, &self.context);
        let (mut height, mut node) = (self.bvh.tiers.len() - 1, 0);
        loop {
            let measures = self.bvh.tiers[height].nodes[node];
            if measures.is_pile && self.settles_pile(member, height, node) {
                break;
            }
            let (scale, squares) =
                (Scale::of(measures, self.dims()), self.open(member, height, node));
            if height == 0 {
                self.scan_in_order(member, node, scale, squares);
                break;
            }
            let Some(child) = Children::new(node, scale, squares.lanes()).next(self.limit(member))
            else {
                break;
            };
            (height, node) = (height - 1, child);
        }
        self.first_nodes[member] = name(height, node);
    }

    /// Returns whether it finished.
    #[inline(always)]
    fn visit(&mut self, members: usize) -> Result<bool, TooManyPairs> {
        let (simd, tiers) = (self.simd, &self.bvh.tiers);
        // With each node, a bit for each child that each member had use for.
        let mut path = [(Children::default(), [0u16; PARTY]); MAX_TIERS];
        let (mut height, mut node, mut active) = (tiers.len() - 1, 0, (1u32 << members) - 1);
        loop {
            let measures = tiers[height].nodes[node];
            for (member, first) in self.first_nodes.into_iter().enumerate() {
                active &= !(u32::from(first == name(height, node)) << member);
            }
            for member in set_bits(if measures.is_pile { active } else { 0 }) {
                active ^= u32::from(self.settles_pile(member, height, node)) << member;
            }
            if height > 0 {
                let (scale, none) =
                    (Scale::of(measures, self.dims()), simd.splat_narrow(f32::INFINITY));
                let (mut nearest, mut wanted) = (none, [0; PARTY]);
                for member in set_bits(active) {
                    let squares = self.open(member, height, node);
                    let bar = simd.splat_narrow(scale.bar(self.limit(member)));
                    wanted[member % PARTY] = squares.below(bar) as u16;
                    nearest = nearest.min(squares.if_below(bar, squares, none));
                }
                path[height] = (Children::new(node, scale, nearest.lanes()), wanted);
            } else if self.scan_at_once(active, node, measures) {
                height = 1;
            } else {
                return Ok(false);
            }
            if self.context.wanted.may_overflow() {
                let held = self.members[..members].iter().map(|it| it.candidates.rows_held());
                self.context.wanted.check(held.sum())?;
            }
            let reach = if members == 1 { self.limit(0) } else { f64::INFINITY };
            node = loop {
                if height == tiers.len() {
                    return Ok(true);
                }
                match path[height].0.next(reach) {
                    Some(child) => break child,
                    None => height += 1,
                }
            };
            active = 0;
            for (member, children) in path[height].1.into_iter().enumerate() {
                active |= u32::from(children >> (node % WIDTH) & 1) << member;
            }
            height -= 1;
        }
    }

    /// Gives the squared lengths to the node's boxes.
    #[inline(always)]
    fn open(&mut self, member: usize, height: usize, node: usize) -> F32s<S> {
        let (simd, dims, tier) = (self.simd, self.dims(), &self.bvh.tiers[height]);
        let (vectors, far, inverse) = (self.vectors(), simd.splat(FAR), tier.nodes[node].inverse);
        let centers = tier.centers[node * dims..][..vectors * GROUP].as_chunks().0;
        let (offsets, query) = (
            &mut self.offsets[member * vectors..][..vectors],
            &self.queries[member * vectors..][..vectors],
        );
        for ((offsets, &query), &center) in offsets.iter_mut().zip(query).zip(centers) {
            let offset = ((query - simd.load(center)) * inverse).min(far).max(simd.splat(-FAR));
            offsets.copy_from_slice(&simd.narrow(offset, offset).lanes()[..GROUP]);
        }
        let offsets = &offsets.as_flattened()[..dims];
        let mut sums = [simd.splat_narrow(0.0); 2];
        for (&offset, [low, high]) in offsets.iter().zip(&tier.sides[node * dims..][..dims]) {
            let offset = simd.splat_narrow(offset);
            let gap = offset - offset.max(simd.load_narrow(low.0)).min(simd.load_narrow(high.0));
            sums = [sums[1], gap.mul_add(gap, sums[0])];
        }
        sums[0] + sums[1]
    }

    /// Its rows are sorted by id, so without ties the first k will do.
    #[cold]
    fn settles_pile(&mut self, member: usize, height: usize, node: usize) -> bool {
        let center = self.bvh.tiers[height].center(node, self.dims());
        let Member { query, candidates, .. } = &mut self.members[member];
        let square = squared_distance(query, center);
        let is_beyond = square >= candidates.limit;
        if is_beyond || self.context.wanted.ties {
            return is_beyond;
        }
        let size = LEAF << (LEVELS_PER_NODE * (height as u32 + 1));
        let rows = node * size..self.context.base.rows.len().min((node + 1) * size);
        for row in rows.take(self.context.wanted.k) {
            candidates
                .offer(Candidate { lower: square, upper: square, row: row as u32 }, &self.context);
        }
        true
    }

    #[inline(always)]
    fn scan_in_order(&mut self, member: usize, node: usize, scale: Scale, boxes: F32s<S>) {
        let mut leaves = Children::new(node, scale, boxes.lanes());
        while let Some(leaf) = leaves.next(self.limit(member)) {
            self.leaves_scanned += 1;
            self.offer(member, leaf, scale);
        }
    }

    /// Few of these leaves hold a neighbour, so all are measured before any branch depends on one.
    /// Returns false if a member has met too many blurred nodes, or ties.
    #[inline(always)]
    fn scan_at_once(&mut self, active: u32, node: usize, measures: WideNode) -> bool {
        let (simd, scale) = (self.simd, Scale::of(measures, self.dims()));
        let mut leaves = [0; PARTY];
        let (mut bars, mut most_blurred) = ([0.0; PARTY], 0);
        for member in set_bits(active) {
            let own = &mut self.members[member];
            if own.candidates.rivals > self.context.wanted.most_rivals() {
                return false;
            }
            own.blurred +=
                usize::from(own.candidates.limit * ERROR > measures.unit * measures.unit);
            (most_blurred, bars[member % PARTY]) =
                (own.blurred.max(most_blurred), scale.bar(own.candidates.limit));
            leaves[member % PARTY] =
                self.open(member, 0, node).below(simd.splat_narrow(bars[member % PARTY]));
        }
        if most_blurred > MAX_BLURRED {
            return false;
        }
        for leaf in set_bits(leaves.into_iter().fold(0, |all, own| all | own)) {
            prefetch(&self.bvh.rows[(node * WIDTH + leaf) * self.dims()..][..self.dims()]);
        }
        // No store's address waits for a measurement: where the processor may not speculate past it, as
        // in many virtual machines, every later load would wait too.
        let (mut visits, mut count) = ([0u8; PARTY * WIDTH + GROUP], 0);
        for member in set_bits(active) {
            for half in [0, 8] {
                let (bits, first) =
                    ((leaves[member % PARTY] >> half) as u8, (member * WIDTH + half) as u8);
                let places = PLACES[bits as usize] + u64::from_le_bytes([first; 8]);
                visits[count..][..8].copy_from_slice(&places.to_le_bytes());
                count += bits.count_ones() as usize;
            }
        }
        let parts = |visit: u8| (visit as usize / WIDTH, node * WIDTH + visit as usize % WIDTH);
        for visits in visits[..count].chunks(u32::BITS as usize) {
            let mut hits = 0;
            for (at, &visit) in visits.iter().enumerate() {
                let (member, leaf) = parts(visit);
                hits |= u32::from(
                    self.squares(member, leaf).any_below(simd.splat_narrow(bars[member])),
                ) << at;
            }
            for at in set_bits(hits) {
                let (member, leaf) = parts(visits[at]);
                self.offer(member, leaf, scale);
            }
        }
        self.leaves_scanned += count as u64;
        true
    }

    #[inline(always)]
    fn squares(&self, member: usize, leaf: usize) -> F32s<S> {
        let (simd, dims, vectors) = (self.simd, self.dims(), self.vectors());
        let offsets = &self.offsets[member * vectors..][..vectors].as_flattened()[..dims];
        let mut sums = [simd.splat_narrow(0.0); 2];
        for (&offset, axis) in offsets.iter().zip(&self.bvh.rows[leaf * dims..][..dims]) {
            let difference = simd.load_narrow(axis.0) - offset;
            sums = [sums[1], difference.mul_add(difference, sums[0])];
        }
        sums[0] + sums[1]
    }

    #[inline(always)]
    fn offer(&mut self, member: usize, leaf: usize, scale: Scale) {
        let squares = self.squares(member, leaf);
        let candidates = &mut self.members[member].candidates;
        for lane in set_bits(squares.below(self.simd.splat_narrow(scale.bar(candidates.limit)))) {
            candidates.offer(
                scale.candidate(squares.lanes()[lane % WIDTH], leaf * LEAF + lane),
                &self.context,
            );
        }
    }
}
