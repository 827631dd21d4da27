//! Takes one query at a time through the BVH, with a leaf's rows in the lanes: in more than a few
//! dimensions, neighbouring queries need few of the same leaves.

use super::frame::{Children, ERROR, FAR, MAX_TIERS, Scale};
use super::nodes::{Hierarchy, LEVELS_PER_NODE, WIDTH, WideNode};
use crate::index::kd_tree::{KdTreeView, LEAF};
use crate::index::search::{
    Base, Candidate, Candidates, Context, Neighbors, Queries, TooManyPairs, Wanted,
};
use crate::metric::squared_distance;
use crate::points::Stored;
use crate::simd::{F32s, F64s, GROUP, Simd, Vector, dispatch};

/// From afar, f32 cannot tell a node's rows apart. After so many such nodes, the kd-tree takes over.
const MAX_BLURRED: usize = 16;

impl Hierarchy {
    pub(super) fn search_singly(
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
    let context = Context::new(base, queries, wanted);
    let (candidates, vectors) = (Candidates::new(simd, &context), base.rows.dims().div_ceil(GROUP));
    let (query, offsets) = (vec![simd.splat(0.0); vectors], vec![0.0; vectors * GROUP]);
    let mut walk =
        Walk::<S, DIMS> { simd, bvh, context, candidates, query, offsets, leaves_scanned: 0 };
    let (mut at, mut last) = (0, None);
    while at < queries.points.len() {
        let (query, radius) = (queries.points.row(at), queries.radius(at));
        if last.replace((query, radius)) != last {
            walk.candidates.start(query, radius, &context);
            if !walk.visit(query)? {
                // The next are probably as far away.
                let group = at..queries.points.len().min(at + 4 * GROUP);
                (at, last) = (group.end, None);
                tree.search(queries.slice(group), wanted, out)?;
                continue;
            }
            walk.candidates.finish(&context);
        }
        out.push_others(
            walk.candidates.found(),
            queries.first_own_row.map(|row| row + at),
            wanted,
        )?;
        at += 1;
    }
    out.distances_computed += walk.leaves_scanned * LEAF as u64;
    Ok(())
}

/// `DIMS` is a row's width, or 0 when only known at run time.
struct Walk<'a, S: Simd, const DIMS: usize> {
    simd: S,
    bvh: &'a Hierarchy,
    context: Context<'a>,
    candidates: Candidates<'a, S>,
    query: Vec<F64s<S>>,
    /// The query, as the node that was last opened measures it.
    offsets: Vec<f32>,
    leaves_scanned: u64,
}

impl<S: Simd, const DIMS: usize> Walk<'_, S, DIMS> {
    #[inline(always)]
    fn dims(&self) -> usize {
        if DIMS == 0 { self.context.base.rows.dims() } else { DIMS }
    }

    /// Returns whether it finished.
    #[inline(always)]
    fn visit(&mut self, query: &[f64]) -> Result<bool, TooManyPairs> {
        for (vector, values) in self.query.iter_mut().zip(query.chunks(GROUP)) {
            *vector =
                self.simd.load(std::array::from_fn(|lane| values[lane.min(values.len() - 1)]));
        }
        let (tiers, mut path) = (&self.bvh.tiers, [Children::default(); MAX_TIERS]);
        let (mut height, mut node, mut is_first) = (tiers.len() - 1, 0, true);
        let mut blurred = 0;
        loop {
            let WideNode { unit, is_pile, .. } = tiers[height].nodes[node];
            blurred += usize::from(height == 0 && self.candidates.limit * ERROR > unit * unit);
            if blurred > MAX_BLURRED {
                return Ok(false);
            }
            if is_pile && self.settles_pile(query, height, node) {
                height += 1;
            } else {
                let (scale, squares) = self.open(height, node);
                if height > 0 {
                    path[height] = Children::new(node, scale, squares.lanes());
                } else {
                    if std::mem::take(&mut is_first) {
                        self.scan_in_order(node, scale, squares);
                    } else {
                        self.scan_at_once(node, scale, squares);
                    }
                    height = 1;
                }
            }
            self.context.wanted.check(self.candidates.rows_held())?;
            node = loop {
                if height == tiers.len() {
                    return Ok(true);
                }
                match path[height].next(self.candidates.limit) {
                    Some(child) => break child,
                    None => height += 1,
                }
            };
            height -= 1;
        }
    }

    /// Gives the squared lengths to the node's boxes.
    #[inline(always)]
    fn open(&mut self, height: usize, node: usize) -> (Scale, F32s<S>) {
        let (simd, dims, tier) = (self.simd, self.dims(), &self.bvh.tiers[height]);
        let WideNode { inverse, .. } = tier.nodes[node];
        let (vectors, far) = (dims.div_ceil(GROUP), simd.splat(FAR));
        let centers = tier.centers[node * dims..][..vectors * GROUP].as_chunks().0;
        let offsets = self.offsets[..vectors * GROUP].as_chunks_mut::<GROUP>().0;
        for ((offsets, &query), &center) in offsets.iter_mut().zip(&self.query).zip(centers) {
            let offset = ((query - simd.load(center)) * inverse).min(far).max(simd.splat(-FAR));
            offsets.copy_from_slice(&simd.narrow(offset, offset).lanes()[..GROUP]);
        }
        let offsets = &self.offsets[..dims];
        let mut sums = [simd.splat_narrow(0.0); 2];
        for (&offset, [low, high]) in offsets.iter().zip(&tier.sides[node * dims..][..dims]) {
            let offset = simd.splat_narrow(offset);
            let gap = offset - offset.max(simd.load_narrow(low.0)).min(simd.load_narrow(high.0));
            sums = [sums[1], gap.mul_add(gap, sums[0])];
        }
        (Scale::of(tier.nodes[node], dims), sums[0] + sums[1])
    }

    /// Its rows are sorted by id, so without ties the first k will do.
    #[cold]
    fn settles_pile(&mut self, query: &[f64], height: usize, node: usize) -> bool {
        let square = squared_distance(query, self.bvh.tiers[height].center(node, self.dims()));
        let is_beyond = square >= self.candidates.limit;
        if is_beyond || self.context.wanted.ties {
            return is_beyond;
        }
        let size = LEAF << (LEVELS_PER_NODE * (height as u32 + 1));
        let rows = node * size..self.context.base.rows.len().min((node + 1) * size);
        for row in rows.take(self.context.wanted.k) {
            self.candidates
                .offer(Candidate { lower: square, upper: square, row: row as u32 }, &self.context);
        }
        true
    }

    /// The first leaves set the limit.
    #[inline(always)]
    fn scan_in_order(&mut self, node: usize, scale: Scale, boxes: F32s<S>) {
        let mut leaves = Children::new(node, scale, boxes.lanes());
        while let Some(leaf) = leaves.next(self.candidates.limit) {
            let squares = self.squares(leaf);
            self.offer(leaf, scale, &squares);
        }
    }

    /// Few later leaves hold a neighbour, so all are measured before any branch depends on one.
    #[inline(always)]
    fn scan_at_once(&mut self, node: usize, scale: Scale, boxes: F32s<S>) {
        let bar = self.simd.splat_narrow(scale.bar(self.candidates.limit));
        let (mut leaves, mut hits) = (boxes.below(bar), 0u32);
        while leaves != 0 {
            let lane = leaves.trailing_zeros();
            leaves &= leaves - 1;
            hits |= u32::from(self.squares(node * WIDTH + lane as usize).any_below(bar)) << lane;
        }
        while hits != 0 {
            let leaf = node * WIDTH + hits.trailing_zeros() as usize;
            hits &= hits - 1;
            let squares = self.squares(leaf);
            self.offer(leaf, scale, &squares);
        }
    }

    #[inline(always)]
    fn squares(&mut self, leaf: usize) -> F32s<S> {
        let (simd, dims) = (self.simd, self.dims());
        self.leaves_scanned += 1;
        let mut sums = [simd.splat_narrow(0.0); 2];
        for (&offset, axis) in
            self.offsets[..dims].iter().zip(&self.bvh.rows[leaf * dims..][..dims])
        {
            let difference = simd.load_narrow(axis.0) - offset;
            sums = [sums[1], difference.mul_add(difference, sums[0])];
        }
        sums[0] + sums[1]
    }

    #[inline(always)]
    fn offer(&mut self, leaf: usize, scale: Scale, squares: &F32s<S>) {
        let mut lanes = squares.below(self.simd.splat_narrow(scale.bar(self.candidates.limit)));
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize % WIDTH;
            lanes &= lanes - 1;
            self.candidates
                .offer(scale.candidate(squares.lanes()[lane], leaf * LEAF + lane), &self.context);
        }
    }
}
