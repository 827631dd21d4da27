use pknn_kernels::index::kd_tree::Boxes;
use pknn_kernels::partition::{CellShape, Pivots, Strategy, Surroundings, rows_by_pivot};
use pknn_kernels::random::ZipfClusters;
use pknn_kernels::{BoundingBox, InstructionSet, Kernel, Metric, Points, Stored};
use proptest::sample::select;
use proptest::{prop_assume, prop_oneof, proptest};

use crate::families::Family;
use crate::{embedded, plain, seeded, usable_rows};

/// The pivot and the rows, in tree order, of each cell that has rows.
fn cells(points: Points, pivots: &Pivots) -> Vec<(Vec<f64>, Vec<f64>)> {
    let rows =
        rows_by_pivot(&pivots.nearest(points, InstructionSet::best()), pivots.points().len());
    let cells = pivots.points().rows().zip(rows).filter(|(_, rows)| !rows.is_empty());
    let cells = cells.map(|(pivot, rows)| {
        let values = points.take(&rows);
        let cell = Points::new(&values, points.dims());
        let arranged = Kernel::KdTree.arrange(Stored::Wide(cell), &|a, b| a.cmp(&b));
        (pivot.to_vec(), cell.take(&arranged.order))
    });
    cells.collect()
}

/// Checks that every row inside another cell's k-distance ball is reached by both kinds of bound.
fn check_bounds(metric: Metric, rows: &[Vec<f64>], pivots: &[Vec<f64>], k: usize) {
    let (rows, pivots) = (embedded(metric, rows), embedded(metric, pivots).concat());
    let (dims, axes) = (rows[0].len(), metric.axes(rows[0].len()));
    let pivots = Pivots::distinct(Points::new(&Points::new(&pivots, dims).leading(axes), axes));
    let cells = cells(Points::new(&rows.concat(), dims), &pivots);
    let points = |cell: usize| Points::new(&cells[cell].1, dims);
    let bounds: Vec<_> = (0..cells.len()).map(|cell| BoundingBox::around(points(cell))).collect();
    let shape = |cell: usize| CellShape {
        number: cell as u32,
        pivot: &cells[cell].0,
        bounds: &bounds[cell],
    };
    let others = |home| (0..cells.len()).filter(move |&other| other != home);
    let around = |home: usize| Surroundings::new(metric, &cells[home].0, others(home).map(shape));

    let (mut areas, mut needed) = (vec![None; cells.len()], vec![Vec::new(); cells.len()]);
    for (home, area) in areas.iter_mut().enumerate() {
        let surroundings = around(home);
        let enough =
            |rows: std::ops::Range<usize>, _| if rows.len() > k { 0.0 } else { f64::INFINITY };
        let border = surroundings.border(&Boxes::new(points(home)), f64::INFINITY, enough);
        for (row, center) in points(home).rows().enumerate() {
            let mut distances: Vec<_> =
                points(home).rows().map(|other| metric.distance(center, other)).collect();
            distances.sort_by(f64::total_cmp);
            let radius = distances.get(k).copied().unwrap_or(f64::INFINITY);
            let crossed: Vec<_> = surroundings.crossed(center, metric.reach(radius)).collect();
            for other in others(home) {
                for point in
                    points(other).rows().filter(|point| metric.distance(center, point) <= radius)
                {
                    assert!(crossed.contains(&(other as u32)), "{center:?} misses cell {other}");
                    assert!(
                        border.iter().any(|run| run.contains(&row)),
                        "{center:?} is off the border"
                    );
                    surroundings.cover(area, center, metric.reach(radius));
                    needed[other].push((home as u32, point));
                }
            }
        }
    }
    for (home, needed) in needed.into_iter().enumerate() {
        let surroundings = around(home);
        let supported = surroundings.supported(&areas, true).collect::<Vec<_>>();
        for (asker, row) in needed {
            assert!(
                supported.iter().any(|cell| cell.number() == asker && cell.holds(row)),
                "{row:?} is outside {asker}'s area"
            );
        }
    }
}

proptest! {
    #![proptest_config(seeded(2500))]

    #[test]
    fn no_bound_misses_a_row_that_it_reaches(
        family in select(&Family::ALL), metric in select(crate::GEOMETRIC), rows in 1..200usize,
        dims in prop_oneof![1..3usize, 3..9usize], pivots in prop_oneof![3 => 1..6usize, 1 => 6..71usize],
        k in 1..8usize, seed: u64,
    ) {
        let rows = usable_rows(family, metric, [rows, dims], false, seed);
        let pivots = usable_rows(family, metric, [pivots, dims], false, seed ^ 1);
        prop_assume!(!rows.is_empty() && !pivots.is_empty());
        check_bounds(metric, &rows, &pivots, k);
    }
}

#[test]
fn the_thesis_counterexamples_keep_their_neighbours() {
    let on_a_line = |rows: &[f64], pivots: [f64; 2], k| {
        let rows: Vec<_> = rows.iter().map(|&x| vec![x]).collect();
        check_bounds(Metric::Euclidean, &rows, &pivots.map(|x| vec![x]), k);
    };
    on_a_line(&[3.0, 2.0, 1.0, 4.0], [1.0, 3.0], 1);
    on_a_line(&[2.0, 1.0, 0.0, 4.0], [4.0, 0.0], 1);
    on_a_line(&[45.0, 49.0, 51.0, 52.0, 0.0, 1.0, 100.0], [0.0, 100.0], 1);
    on_a_line(&[8.0, 7.0, 6.0, 4.0].map(|x| 1e9 + x), [1e9 + 9.0, 1e9 + 4.0], 1);
    on_a_line(&[0.6, 0.2, 0.4, 0.0], [0.0, 0.4], 1);
    on_a_line(&[0.0, 4.0, 7.0, 8.0], [0.0, 9.0], 1);
    on_a_line(&[0.0, 1.0, 10.0, 11.0, 12.0], [0.0, 10.0], 2);
    on_a_line(&[0.0, 5.0, 1.0, 6.0], [0.0, 0.0], 1);

    let in_a_plane = |metric, rows: [[u8; 2]; 4], pivots: [[u8; 2]; 2]| {
        let widen = |row: [u8; 2]| row.map(f64::from).to_vec();
        check_bounds(metric, &rows.map(widen), &pivots.map(widen), 1);
    };
    in_a_plane(Metric::Manhattan, [[9, 2], [9, 0], [7, 1], [3, 2]], [[0, 1], [1, 3]]);
    in_a_plane(Metric::Cosine, [[3, 1], [1, 6], [3, 2], [7, 8]], [[9, 5], [5, 9]]);
}

#[test]
fn every_instruction_set_finds_the_nearest_of_few_or_many_pivots() {
    for (count, dims) in [(1, 2), (7, 1), (40, 2), (40, 5), (1500, 3)] {
        let pivots = Pivots::distinct(Points::new(&Family::Uniform.generate(count, dims, 1), dims));
        let values = Family::Uniform.generate(5003, dims, 2);
        let rows = Points::new(&values, dims);
        let nearest = |row| {
            let distances =
                pivots.points().rows().map(|pivot| plain::distance("euclidean", row, pivot));
            (0u32..).zip(distances).min_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0
        };
        let expected: Vec<u32> = rows.rows().map(nearest).collect();
        for instructions in InstructionSet::all() {
            assert_eq!(pivots.nearest(rows, instructions), expected);
        }
    }
}

#[test]
fn balanced_cells_of_skewed_data_stay_near_the_mean() {
    let generator = ZipfClusters::new(100, 1e-4, 0);
    let mut values = vec![0.0; 2 * 40_000];
    (0..).zip(values.chunks_mut(2)).for_each(|(id, row)| generator.fill(id, row));
    let points = Points::new(&values, 2);
    let cells = cells(points, &Strategy::Balanced.choose(points.slice(0..10_000), 50));
    let fullest = cells.iter().map(|(_, values)| values.len() / 2).max().unwrap();
    assert_eq!(cells.len(), 50);
    assert!(fullest < 2 * 40_000 / 50, "{fullest} rows");
}

#[test]
fn equal_rows_get_one_pivot() {
    for strategy in Strategy::ALL {
        assert_eq!(strategy.choose(Points::new(&[3.0; 500], 2), 20).points().values(), [3.0, 3.0]);
    }
}

#[test]
fn lattice_and_sparse_pivots_ignore_density() {
    let line = [0.0, 0.1, 0.2, 0.3, 5.0, 8.0];
    let pivots = |strategy: Strategy, count| {
        strategy.choose(Points::new(&line, 1), count).points().values().to_vec()
    };
    assert_eq!(pivots(Strategy::Lattice, 4), [1.0, 3.0, 5.0, 7.0]);
    assert_eq!(pivots(Strategy::Sparse, 3), [0.0, 5.0, 8.0]);
    assert_eq!(pivots(Strategy::Random, 3), [0.0, 0.1, 0.2]);
}
