use pknn_kernels::random::hash;
use pknn_kernels::{
    Base, Index, InstructionSet, Kernel, Metric, Neighbors, Points, Queries, Stored, TooManyPairs,
    Wanted,
};
use proptest::prelude::*;
use proptest::sample::select;

use crate::families::Family;
use crate::{embedded, name, plain, seeded, usable_rows};

/// Each neighbour's distance bits and id.
pub type Lists = Vec<Vec<(u64, u64)>>;

pub struct Cell {
    pub metric: Metric,
    /// Raw features, arranged.
    pub rows: Vec<Vec<f64>>,
    ids: Vec<u64>,
    wide: Vec<f64>,
    narrow: Option<Vec<f32>>,
    block_ends: Vec<u32>,
}

impl Cell {
    /// Ids are scrambled, so that no tie is settled by position.
    pub fn new(kernel: Kernel, metric: Metric, rows: Vec<Vec<f64>>, is_narrow: bool) -> Self {
        let of = |rows: Vec<Vec<f64>>, ids, block_ends| {
            let narrow = is_narrow.then(|| rows.iter().flatten().map(|&x| x as f32).collect());
            Self { metric, wide: embedded(metric, &rows).concat(), narrow, rows, ids, block_ends }
        };
        let cell =
            of(rows.clone(), (0..rows.len() as u64).map(|row| hash(1, row)).collect(), Vec::new());
        let arranged = kernel.arrange(cell.stored(), &|a, b| cell.ids[a].cmp(&cell.ids[b]));
        let order = arranged.order.iter().map(|&row| row as usize);
        let (rows, ids) = order.map(|row| (rows[row].clone(), cell.ids[row])).unzip();
        of(rows, ids, arranged.block_ends)
    }

    fn points<'a>(&self, values: &'a [f64]) -> Points<'a> {
        Points::new(values, self.wide.len() / self.rows.len())
    }

    pub fn stored(&self) -> Stored<'_> {
        let (points, metric) = (self.points(&self.wide), self.metric);
        let narrow = |values| Stored::Narrow { values, dims: points.dims(), metric };
        self.narrow.as_deref().map_or(Stored::Wide(points), narrow)
    }

    pub fn own(&self, rows: std::ops::Range<usize>) -> Queries<'_> {
        Queries { points: self.points(&self.wide), radii: None, first_own_row: Some(0) }.slice(rows)
    }

    pub fn with_index<T>(
        &self,
        instructions: InstructionSet,
        work: impl FnOnce(&Index, Base) -> T,
    ) -> T {
        let (rows, ids) = (self.stored(), &|a: usize, b: usize| self.ids[a].cmp(&self.ids[b]));
        work(
            &Index::open(rows, self.metric, &self.block_ends),
            Base { rows, ids, metric: self.metric, instructions },
        )
    }

    fn search(
        &self,
        queries: Queries,
        wanted: Wanted,
        instructions: InstructionSet,
    ) -> Result<(Lists, u64), TooManyPairs> {
        let mut found = Neighbors::default();
        self.with_index(instructions, |index, base| {
            index.search(base, queries, wanted, &mut found)
        })?;
        Ok((self.lists(&found), found.distances_computed))
    }

    pub fn lists(&self, found: &Neighbors) -> Lists {
        let entry = |at: usize| (found.distances[at].to_bits(), self.ids[found.rows[at] as usize]);
        found.lists().map(|list| list.map(entry).collect()).collect()
    }

    pub fn brute_force(
        &self,
        query: &[f64],
        own_row: Option<usize>,
        radius: f64,
        wanted: Wanted,
    ) -> Vec<(u64, u64)> {
        let rows = self.rows.iter().enumerate().filter(|&(row, _)| Some(row) != own_row);
        let all = rows
            .map(|(row, point)| (plain::distance(name(self.metric), query, point), self.ids[row]));
        let mut within: Vec<_> = all.filter(|&(distance, _)| distance <= radius).collect();
        within.sort_by(|a, b| a.partial_cmp(b).unwrap());
        match within.get(wanted.k - 1) {
            Some(&(last, _)) if wanted.ties => within.retain(|&(distance, _)| distance <= last),
            _ => within.truncate(wanted.k),
        }
        within.into_iter().map(|(distance, id)| (distance.to_bits(), id)).collect()
    }

    pub fn check_own(&self, rows: std::ops::Range<usize>, wanted: Wanted) {
        let expected =
            |row: usize| self.brute_force(&self.rows[row], Some(row), f64::INFINITY, wanted);
        self.check(self.own(rows.clone()), wanted, rows.map(expected).collect());
    }

    pub fn check(&self, queries: Queries, wanted: Wanted, expected: Lists) {
        for instructions in InstructionSet::all() {
            let (found, _) = self.search(queries, wanted, instructions).unwrap();
            assert!(found == expected, "{instructions:?}");
        }
    }
}

pub fn any_wanted() -> impl Strategy<Value = Wanted> {
    let k = prop_oneof![6 => 1..12usize, 1 => 12..400usize, 1 => Just(usize::MAX)];
    (k, any::<bool>()).prop_map(|(k, ties)| Wanted { ties, ..Wanted::nearest(k) })
}

/// A kernel, a metric that it serves, and whether rows are f32.
fn any_kernel() -> impl Strategy<Value = (Kernel, Metric, bool)> {
    let trees = (Just(Kernel::KdTree), select(crate::GEOMETRIC));
    let scans = select(&Metric::ALL).prop_map(|metric| (Kernel::for_scans(metric), metric));
    (prop_oneof![trees, scans], proptest::bool::weighted(0.25)).prop_map(
        |((kernel, metric), narrow)| (kernel, metric, narrow && metric != Metric::Haversine),
    )
}

fn any_shape() -> impl Strategy<Value = [usize; 2]> {
    (prop_oneof![1..300usize, 1100..2500usize], prop_oneof![1..4usize, 4..40usize])
        .prop_map(Into::into)
}

proptest! {
    #![proptest_config(seeded(700))]

    #[test]
    fn own_rows_match_brute_force_on_every_instruction_set(
        family in select(&Family::ALL), (kernel, metric, narrow) in any_kernel(), shape in any_shape(),
        wanted in any_wanted(), seed: u64,
    ) {
        let rows = usable_rows(family, metric, shape, narrow, seed);
        prop_assume!(!rows.is_empty());
        let (count, first) = (rows.len(), seed as usize % rows.len());
        Cell::new(kernel, metric, rows, narrow).check_own(first..count.min(first + 45), wanted);
    }

    #[test]
    fn balls_match_brute_force_on_every_instruction_set(
        family in select(&Family::ALL), other in select(&Family::ALL), (kernel, metric, narrow) in any_kernel(),
        shape in any_shape(), wanted in any_wanted(), seed: u64,
    ) {
        let rows = usable_rows(family, metric, shape, narrow, seed);
        prop_assume!(!rows.is_empty());
        let cell = Cell::new(kernel, metric, rows, narrow);
        let centers = [family, other].map(|family| usable_rows(family, metric, [21, shape[1]], false, seed ^ 1)).concat();
        // Each ball ends exactly on a row.
        let edges = cell.rows.iter().cycle().step_by(7);
        let radii: Vec<f64> = centers.iter().zip(edges).map(|(a, b)| plain::distance(name(metric), a, b)).collect();
        let expected = centers.iter().zip(&radii).map(|(center, &r)| cell.brute_force(center, None, r, wanted));
        let values = embedded(metric, &centers).concat();
        let queries = Queries { points: cell.points(&values), radii: Some(&radii), first_own_row: None };
        cell.check(queries, wanted, expected.collect());
    }
}

proptest! {
    #![proptest_config(seeded(80))]

    /// Enough rows for three tiers of the wide BVH.
    #[test]
    fn deep_trees_match_brute_force(
        family in select(&Family::ALL), other in select(&Family::ALL), dims in 2..11usize,
        rows in 4100..9000usize, k in 1..34usize, ties: bool, seed: u64,
    ) {
        let (metric, wanted) = (Metric::Euclidean, Wanted { ties, ..Wanted::nearest(k) });
        let mut values = usable_rows(family, metric, [rows, dims], false, seed);
        // So that a few queries of a team have a tie.
        values.extend_from_within(..rows / 16);
        let cell = Cell::new(Kernel::KdTree, metric, values, false);
        let first = seed as usize % (rows - 40);
        cell.check_own(first..first + 40, wanted);
        let strangers = Cell::new(Kernel::KdTree, metric, usable_rows(other, metric, [3000, dims], false, !seed), false);
        let expected = strangers.rows[..40].iter().map(|row| cell.brute_force(row, None, f64::INFINITY, wanted));
        cell.check(Queries { first_own_row: None, ..strangers.own(0..40) }, wanted, expected.collect());
    }

    #[test]
    fn piles_of_any_size_give_their_lowest_ids(
        sizes in proptest::collection::vec(1..700usize, 2..6), dims in select(&[2, 3, 7][..]), k in 1..6usize,
    ) {
        let piles = sizes.iter().enumerate().flat_map(|(at, &size)| vec![vec![at as f64; dims]; size]);
        let cell = Cell::new(Kernel::KdTree, Metric::Euclidean, piles.collect(), false);
        for row in (0..cell.rows.len()).step_by(97) {
            cell.check_own(row..row + 1, Wanted::nearest(k));
        }
    }
}

#[test]
fn mass_duplicates_cost_a_few_distances_each() {
    let piles = (0..100_000).map(|row| vec![(row % 3) as f64, 1.0]);
    for (kernel, metric) in [
        (Kernel::KdTree, Metric::Euclidean),
        (Kernel::KdTree, Metric::Haversine),
        (Kernel::Blocks, Metric::Cosine),
    ] {
        let cell = Cell::new(kernel, metric, piles.clone().collect(), false);
        let (_, computed) =
            cell.search(cell.own(0..100_000), Wanted::nearest(3), InstructionSet::best()).unwrap();
        assert!(computed < 100 * 100_000, "{computed} distances");
        cell.check_own(33_330..33_340, Wanted::nearest(3));
    }
}

#[test]
fn distant_queries_measure_few_rows() {
    let shifted = |rows, x0| {
        let rows = usable_rows(Family::Uniform, Metric::Euclidean, [rows, 5], false, rows as u64);
        let rows = rows.into_iter().map(|row| [vec![x0], row].concat());
        Cell::new(Kernel::KdTree, Metric::Euclidean, rows.collect(), false)
    };
    let (cell, far, wanted) = (shifted(100_000, 0.0), shifted(2000, 200.0), Wanted::nearest(3));
    let queries = Queries { first_own_row: None, ..far.own(0..40) };
    let (_, computed) = cell.search(queries, wanted, InstructionSet::best()).unwrap();
    assert!(computed < 40 * 10_000, "{computed} distances");
    let expected =
        far.rows[..40].iter().map(|row| cell.brute_force(row, None, f64::INFINITY, wanted));
    cell.check(queries, wanted, expected.collect());
}

#[test]
fn a_pile_beyond_the_radius_is_not_read() {
    let cell = Cell::new(Kernel::KdTree, Metric::Euclidean, vec![vec![1.0; 6]; 5000], false);
    let queries =
        Queries { points: Points::new(&[0.0; 6], 6), radii: Some(&[0.5]), first_own_row: None };
    let wanted = Wanted { ties: true, ..Wanted::nearest(usize::MAX) };
    assert_eq!(cell.search(queries, wanted, InstructionSet::best()).unwrap(), (vec![vec![]], 0));
}

/// Ending the whole search at the first row that is too far from the centre gives 10 the neighbour 14.
#[test]
fn the_pivot_index_stops_in_each_direction_separately() {
    let rows = [10.0, 14.0, -9.0, 20.0, 8.0, -43.0].map(|x| vec![x]);
    Cell::new(Kernel::Blocks, Metric::Euclidean, rows.into(), false)
        .check_own(0..6, Wanted::nearest(1));
}

#[test]
fn a_search_gives_up_beyond_its_budget_of_pairs() {
    for kernel in [Kernel::KdTree, Kernel::Blocks] {
        let rows = usable_rows(Family::Uniform, Metric::Euclidean, [500, 2], false, 0);
        let cell = Cell::new(kernel, Metric::Euclidean, rows, false);
        let within = |most_pairs| {
            let wanted = Wanted { most_pairs, ..Wanted::nearest(usize::MAX) };
            cell.search(cell.own(0..20), wanted, InstructionSet::best()).is_ok()
        };
        assert!(within(20 * 500) && !within(20 * 499 - 1));
    }
}

#[test]
fn ties_at_different_locations_take_few_distances() {
    const ROWS: usize = 20_000;
    let along = |row: usize, axis: usize| (hash(axis as u64, row as u64) >> 40) as f64;
    let scaled = |dims: usize, scale: f64| {
        move |row| (0..dims).map(|axis| along(row, axis) * scale).collect()
    };
    type Row<'a> = &'a dyn Fn(usize) -> Vec<f64>;
    let line = |y: f64| move |row| vec![along(row, 0), y];
    let cases: [(Metric, Row, Option<Row>); 6] = [
        (Metric::Euclidean, &scaled(2, 1e-177), None),
        (Metric::Euclidean, &scaled(8, 1e-177), None),
        (Metric::Haversine, &scaled(2, 1e-177), None),
        (Metric::Haversine, &|row| vec![along(row, 0) / 1e5, 90.0], None),
        (Metric::Chebyshev, &line(0.0), Some(&line(4e6))),
        (Metric::Manhattan, &line(0.0), Some(&line(1e30))),
    ];
    for (at, (metric, row, query)) in cases.into_iter().enumerate() {
        let cell = Cell::new(Kernel::KdTree, metric, (0..ROWS).map(row).collect(), false);
        let strangers = query
            .map(|query| Cell::new(Kernel::KdTree, metric, (0..200).map(query).collect(), false));
        let asking = strangers.as_ref().unwrap_or(&cell);
        let own_row = |row| query.is_none().then_some(row);
        let queries = Queries { first_own_row: own_row(0), ..asking.own(0..200) };
        for wanted in [5, 200].map(Wanted::nearest) {
            let expected = (0..200).map(|row| {
                cell.brute_force(&asking.rows[row], own_row(row), f64::INFINITY, wanted)
            });
            cell.check(queries, wanted, expected.collect());
        }
        let (_, measured) =
            cell.search(queries, Wanted::nearest(5), InstructionSet::best()).unwrap();
        assert!(measured < 200 * ROWS as u64 / 10, "case {at}: {measured}");
    }
}
