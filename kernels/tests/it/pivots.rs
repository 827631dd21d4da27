use pknn_kernels::pivots::{CellShape, Pivots, Surroundings, balanced_pivots, rows_by_pivot};
use pknn_kernels::random::ZipfClusters;
use pknn_kernels::tree::{Boxes, tree_order};
use pknn_kernels::{BoundingBox, InstructionSet, Points};
use proptest::prelude::*;
use proptest::sample::select;

use crate::families::Family;
use crate::{plain_distance, seeded};

/// The pivot and the rows, in tree order, of each cell that has rows.
fn cells(points: Points, pivots: &Pivots) -> Vec<(Vec<f64>, Vec<f64>)> {
    let rows =
        rows_by_pivot(&pivots.nearest(points, InstructionSet::best()), pivots.points().len());
    let cells = pivots.points().rows().zip(rows).filter(|(_, rows)| !rows.is_empty());
    let cells = cells.map(|(pivot, rows)| {
        let values = points.take(&rows);
        let cell = Points::new(&values, points.dims());
        (pivot.to_vec(), cell.take(&tree_order(cell, &|a, b| a.cmp(&b))))
    });
    cells.collect()
}

/// Checks that each row's k-distance ball is said to cross every cell with a row inside it.
fn check_crossings(values: &[f64], pivots: &[f64], dims: usize, k: usize) {
    let cells = cells(Points::new(values, dims), &Pivots::distinct(Points::new(pivots, dims)));
    let points = |cell: usize| Points::new(&cells[cell].1, dims);
    let bounds: Vec<_> = (0..cells.len()).map(|cell| BoundingBox::around(points(cell))).collect();
    let shapes: Vec<_> =
        cells.iter().zip(&bounds).map(|((pivot, _), bounds)| CellShape { pivot, bounds }).collect();
    for home in 0..cells.len() {
        let surroundings = Surroundings::new(&shapes, home);
        let border = surroundings.border(&Boxes::new(points(home)), k);
        for (row, center) in points(home).rows().enumerate() {
            let mut distances: Vec<_> =
                points(home).rows().map(|other| plain_distance(center, other)).collect();
            distances.sort_by(f64::total_cmp);
            let radius = distances.get(k).copied().unwrap_or(f64::INFINITY);
            let crossed: Vec<_> = surroundings.crossed(center, radius).collect();
            for other in (0..cells.len()).filter(|&other| other != home) {
                if points(other).rows().any(|point| plain_distance(center, point) <= radius) {
                    assert!(crossed.contains(&other), "{center:?} misses cell {other}");
                    assert!(
                        border.iter().any(|run| run.contains(&row)),
                        "{center:?} is off the border"
                    );
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn no_ball_misses_a_cell_that_it_reaches(
        family in select(&Family::ALL), rows in 1..250usize, dims in prop_oneof![1..3usize, 3..9usize],
        pivots in prop_oneof![1..6usize, 6..71usize], k in 1..8usize, seed: u64,
    ) {
        check_crossings(&family.generate(rows, dims, seed), &family.generate(pivots, dims, seed ^ 1), dims, k);
    }
}

#[test]
fn the_thesis_counterexamples_keep_their_neighbours() {
    check_crossings(&[3.0, 2.0, 1.0, 4.0], &[1.0, 3.0], 1, 1);
    check_crossings(&[2.0, 1.0, 0.0, 4.0], &[4.0, 0.0], 1, 1);
    check_crossings(&[45.0, 49.0, 51.0, 52.0, 0.0, 1.0, 100.0], &[0.0, 100.0], 1, 1);
    check_crossings(&[8.0, 7.0, 6.0, 4.0].map(|x| 1e9 + x), &[1e9 + 9.0, 1e9 + 4.0], 1, 1);
    check_crossings(&[0.6, 0.2, 0.4, 0.0], &[0.0, 0.4], 1, 1);
    check_crossings(&[0.0, 4.0, 7.0, 8.0], &[0.0, 9.0], 1, 1);
    check_crossings(&[0.0, 1.0, 10.0, 11.0, 12.0], &[0.0, 10.0], 1, 2);
    check_crossings(&[0.0, 5.0, 1.0, 6.0], &[0.0, 0.0], 1, 1);
}

#[test]
fn every_instruction_set_finds_the_nearest_of_few_or_many_pivots() {
    for (count, dims) in [(1, 2), (7, 1), (40, 2), (40, 5), (1500, 3)] {
        let pivots = Pivots::distinct(Points::new(&Family::Uniform.generate(count, dims, 1), dims));
        let values = Family::Uniform.generate(5003, dims, 2);
        let rows = Points::new(&values, dims);
        let nearest = |row| {
            let distances = pivots.points().rows().map(|pivot| plain_distance(row, pivot));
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
    let cells = cells(points, &balanced_pivots(points.slice(0..10_000), 50));
    let fullest = cells.iter().map(|(_, values)| values.len() / 2).max().unwrap();
    assert_eq!(cells.len(), 50);
    assert!(fullest < 2 * 40_000 / 50, "{fullest} rows");
}

#[test]
fn equal_rows_get_one_pivot() {
    assert_eq!(balanced_pivots(Points::new(&[3.0; 500], 2), 20).points().values(), [3.0, 3.0]);
}
