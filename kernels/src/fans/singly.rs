//! Takes one query at a time through the fans, with a leaf's rows in the lanes: in more than a few
//! dimensions, neighbouring queries need few of the same leaves.

use super::frame::{Children, ERROR, FAR, MAX_TIERS, Scale};
use super::{Fan, Fans, LEVELS_PER_FAN, WIDTH};
use crate::points::squared_distance;
use crate::prospects::{Prospect, Prospects, Terms};
use crate::simd::{F32s, F64s, GROUP, Simd, Vector, dispatch};
use crate::tree::{LEAF, Tree};
use crate::{Base, Neighbors, Queries, Stored, TooManyPairs, Wanted};

/// From afar, f32 cannot tell a fan's rows apart. After so many such fans, the tree's own search takes over.
const MAX_BLURRED: usize = 16;

impl Fans {
    pub(super) fn search_singly(
        &self,
        tree: Tree,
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
    fans: &Fans,
    tree: Tree,
    queries: Queries,
    wanted: Wanted,
    out: &mut Neighbors,
) -> Result<(), TooManyPairs> {
    let Tree { points, ids, metric, instructions, .. } = tree;
    let base = Base { rows: Stored::Wide(points), ids, metric, instructions };
    let terms = Terms::new(base, queries, wanted);
    let (prospects, vectors) = (Prospects::new(simd, &terms), base.rows.dims().div_ceil(GROUP));
    let (query, offsets) = (vec![simd.splat(0.0); vectors], vec![0.0; vectors * GROUP]);
    let mut walk =
        Walk::<S, DIMS> { simd, fans, terms, prospects, query, offsets, leaves_scanned: 0 };
    let (mut at, mut last) = (0, None);
    while at < queries.points.len() {
        let (query, radius) = (queries.points.row(at), queries.radius(at));
        if last.replace((query, radius)) != last {
            walk.prospects.start(query, radius, &terms);
            if !walk.visit(query)? {
                // The next are probably as far away.
                let group = at..queries.points.len().min(at + 4 * GROUP);
                (at, last) = (group.end, None);
                tree.search(queries.slice(group), wanted, out)?;
                continue;
            }
            walk.prospects.finish(&terms);
        }
        out.push_others(walk.prospects.found(), queries.first_own_row.map(|row| row + at), wanted)?;
        at += 1;
    }
    out.distances_computed += walk.leaves_scanned * LEAF as u64;
    Ok(())
}

/// `DIMS` is a row's width, or 0 when only known at run time.
struct Walk<'a, S: Simd, const DIMS: usize> {
    simd: S,
    fans: &'a Fans,
    terms: Terms<'a>,
    prospects: Prospects<'a, S>,
    query: Vec<F64s<S>>,
    /// The query, as the fan that was last opened measures it.
    offsets: Vec<f32>,
    leaves_scanned: u64,
}

impl<S: Simd, const DIMS: usize> Walk<'_, S, DIMS> {
    #[inline(always)]
    fn dims(&self) -> usize {
        if DIMS == 0 { self.terms.base.rows.dims() } else { DIMS }
    }

    /// Returns whether it finished.
    #[inline(always)]
    fn visit(&mut self, query: &[f64]) -> Result<bool, TooManyPairs> {
        for (vector, values) in self.query.iter_mut().zip(query.chunks(GROUP)) {
            *vector =
                self.simd.load(std::array::from_fn(|lane| values[lane.min(values.len() - 1)]));
        }
        let (tiers, mut path) = (&self.fans.tiers, [Children::default(); MAX_TIERS]);
        let (mut height, mut fan, mut is_first) = (tiers.len() - 1, 0, true);
        let mut blurred = 0;
        loop {
            let Fan { unit, is_pile, .. } = tiers[height].fans[fan];
            blurred += usize::from(height == 0 && self.prospects.limit * ERROR > unit * unit);
            if blurred > MAX_BLURRED {
                return Ok(false);
            }
            if is_pile && self.settles_pile(query, height, fan) {
                height += 1;
            } else {
                let (scale, squares) = self.open(height, fan);
                if height > 0 {
                    path[height] = Children::new(fan, scale, squares.lanes());
                } else {
                    if std::mem::take(&mut is_first) {
                        self.scan_in_order(fan, scale, squares);
                    } else {
                        self.scan_at_once(fan, scale, squares);
                    }
                    height = 1;
                }
            }
            self.terms.wanted.check(self.prospects.rows_held())?;
            fan = loop {
                if height == tiers.len() {
                    return Ok(true);
                }
                match path[height].next(self.prospects.limit) {
                    Some(child) => break child,
                    None => height += 1,
                }
            };
            height -= 1;
        }
    }

    /// Gives the squared lengths to the fan's boxes.
    #[inline(always)]
    fn open(&mut self, height: usize, fan: usize) -> (Scale, F32s<S>) {
        let (simd, dims, tier) = (self.simd, self.dims(), &self.fans.tiers[height]);
        let Fan { inverse, .. } = tier.fans[fan];
        let (vectors, far) = (dims.div_ceil(GROUP), simd.splat(FAR));
        let centers = tier.centers[fan * dims..][..vectors * GROUP].as_chunks().0;
        let offsets = self.offsets[..vectors * GROUP].as_chunks_mut::<GROUP>().0;
        for ((offsets, &query), &center) in offsets.iter_mut().zip(&self.query).zip(centers) {
            let offset = ((query - simd.load(center)) * inverse).min(far).max(simd.splat(-FAR));
            offsets.copy_from_slice(&simd.narrow(offset, offset).lanes()[..GROUP]);
        }
        let offsets = &self.offsets[..dims];
        let mut sums = [simd.splat_narrow(0.0); 2];
        for (&offset, [low, high]) in offsets.iter().zip(&tier.sides[fan * dims..][..dims]) {
            let offset = simd.splat_narrow(offset);
            let gap = offset - offset.max(simd.load_narrow(low.0)).min(simd.load_narrow(high.0));
            sums = [sums[1], gap.mul_add(gap, sums[0])];
        }
        (Scale::of(tier.fans[fan], dims), sums[0] + sums[1])
    }

    /// Its rows are sorted by id, so without ties the first k will do.
    #[cold]
    fn settles_pile(&mut self, query: &[f64], height: usize, fan: usize) -> bool {
        let square = squared_distance(query, self.fans.tiers[height].center(fan, self.dims()));
        let is_beyond = square >= self.prospects.limit;
        if is_beyond || self.terms.wanted.ties {
            return is_beyond;
        }
        let size = LEAF << (LEVELS_PER_FAN * (height as u32 + 1));
        let rows = fan * size..self.terms.base.rows.len().min((fan + 1) * size);
        for row in rows.take(self.terms.wanted.k) {
            self.prospects
                .offer(Prospect { lower: square, upper: square, row: row as u32 }, &self.terms);
        }
        true
    }

    /// The first leaves set the limit.
    #[inline(always)]
    fn scan_in_order(&mut self, fan: usize, scale: Scale, boxes: F32s<S>) {
        let mut leaves = Children::new(fan, scale, boxes.lanes());
        while let Some(leaf) = leaves.next(self.prospects.limit) {
            let squares = self.squares(leaf);
            self.offer(leaf, scale, &squares);
        }
    }

    /// Few later leaves hold a neighbour, so all are measured before any branch depends on one.
    #[inline(always)]
    fn scan_at_once(&mut self, fan: usize, scale: Scale, boxes: F32s<S>) {
        let bar = self.simd.splat_narrow(scale.bar(self.prospects.limit));
        let (mut leaves, mut hits) = (boxes.below(bar), 0u32);
        while leaves != 0 {
            let lane = leaves.trailing_zeros();
            leaves &= leaves - 1;
            hits |= u32::from(self.squares(fan * WIDTH + lane as usize).any_below(bar)) << lane;
        }
        while hits != 0 {
            let leaf = fan * WIDTH + hits.trailing_zeros() as usize;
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
            self.offsets[..dims].iter().zip(&self.fans.rows[leaf * dims..][..dims])
        {
            let difference = simd.load_narrow(axis.0) - offset;
            sums = [sums[1], difference.mul_add(difference, sums[0])];
        }
        sums[0] + sums[1]
    }

    #[inline(always)]
    fn offer(&mut self, leaf: usize, scale: Scale, squares: &F32s<S>) {
        let mut lanes = squares.below(self.simd.splat_narrow(scale.bar(self.prospects.limit)));
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize % WIDTH;
            lanes &= lanes - 1;
            self.prospects
                .offer(scale.prospect(squares.lanes()[lane], leaf * LEAF + lane), &self.terms);
        }
    }
}
