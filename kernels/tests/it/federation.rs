//! The owners' shares, with the sums taken in the clear.

use std::f64::consts::TAU;

use pknn_kernels::federation::{Budgets, Contribution, scale, scale_terms};
use pknn_kernels::random::Draws;

/// How many rows each owner gives. `lists` are their nearest distances.
fn shares(lists: &[Vec<f64>], k: usize, rounds: usize, draws: &mut Draws) -> Vec<usize> {
    let terms = lists.iter().map(|list| scale_terms(list));
    let scale = scale(terms.fold([0, 0], |[a, b], [c, d]| [a + c, b + d]));
    let mut owners: Vec<_> = lists.iter().map(|list| Contribution::new(list, scale, 2.0)).collect();
    let mut budgets = Budgets::new(k, rounds);
    while let Some(budget) = budgets.next(owners.iter().map(Contribution::taken).sum()) {
        let total: u128 = owners.iter().map(|owner| owner.weight(budget)).sum();
        let first = (draws.uniform() * total as f64) as u128 % total;
        owners.iter_mut().fold(first, |carry, owner| owner.take(budget, total, carry));
    }
    owners.iter().map(Contribution::taken).collect()
}

#[test]
fn the_toy_example_has_the_slides_shares() {
    let squares = [[0, 1, 1, 2, 2, 2, 4, 4], [0, 1, 1, 1, 1, 5, 5, 8], [1, 1, 2, 2, 5, 8, 8, 8]];
    let lists = squares.map(|list| list.map(|square| f64::from(square).sqrt()).to_vec());
    for seed in 0..50 {
        assert_eq!(shares(&lists, 8, 1, &mut Draws::new(seed, 0, 0)), [4, 2, 2]);
        assert_eq!(shares(&lists, 8, 2, &mut Draws::new(seed, 0, 0)), [3, 3, 2]);
    }
}

#[derive(Clone, Copy, Debug)]
enum Layout {
    Mixed,
    Skewed,
    Strips,
}

fn rows_of(layout: Layout, owner: usize, owners: usize, draws: &mut Draws) -> Vec<[f64; 2]> {
    let spots = [(); 3].map(|()| [draws.uniform(), draws.uniform()]);
    let row = |row: usize| {
        let [u, v] = [draws.uniform(), draws.uniform()];
        let ([x, y], radius) = (spots[row % 3], 0.08 * (-2.0 * (1.0 - u).ln()).sqrt());
        match layout {
            Layout::Mixed => [u, v],
            Layout::Skewed => [x + radius * (TAU * v).cos(), y + radius * (TAU * v).sin()],
            Layout::Strips => [(owner as f64 + u) / owners as f64, v],
        }
    };
    (0..60_000 / owners).map(row).collect()
}

/// For k of 16, 64 and 256 in turn, at 1, 4 and 8 rounds. It is a mean over five sets of rows,
/// since one set's hot spots move it by more than the margin.
fn accuracies(layout: Layout, owners: usize) -> [[f64; 3]; 3] {
    const SETS: u64 = 5;
    const QUERIES: usize = 60;
    let mut sums = [[0.0; 3]; 3];
    for set in 0..SETS {
        let mut draws = Draws::new(set, layout as u64, owners as u64);
        let rows: Vec<_> = (0..owners).map(|at| rows_of(layout, at, owners, &mut draws)).collect();
        for query in 0..QUERIES {
            let [x, y] = rows[query % owners][query].map(|x| x + 0.01 * (draws.uniform() - 0.5));
            let nearest = rows.iter().map(|rows| {
                let mut squares: Vec<_> =
                    rows.iter().map(|[a, b]| (a - x) * (a - x) + (b - y) * (b - y)).collect();
                let (nearest, ..) = squares.select_nth_unstable_by(256, f64::total_cmp);
                nearest.sort_by(f64::total_cmp);
                nearest.iter().map(|square| square.sqrt()).collect()
            });
            let nearest: Vec<Vec<f64>> = nearest.collect();
            let mut all = nearest.concat();
            all.sort_by(f64::total_cmp);
            for (sums, k) in sums.iter_mut().zip([16, 64, 256]) {
                let lists: Vec<_> = nearest.iter().map(|list| list[..k].to_vec()).collect();
                for (sum, rounds) in sums.iter_mut().zip([1, 4, 8]) {
                    let given = lists.iter().zip(shares(&lists, k, rounds, &mut draws));
                    let given: Vec<_> = given.flat_map(|(list, rows)| &list[..rows]).collect();
                    assert_eq!(given.len(), k);
                    *sum += given.iter().filter(|&&&it| it <= all[k - 1]).count() as f64 / k as f64;
                }
            }
        }
    }
    sums.map(|sums| sums.map(|sum| sum / (SETS as usize * QUERIES) as f64))
}

#[test]
fn accuracy_is_that_of_an_independent_simulation() {
    use Layout::*;
    for (layout, owners, thousandths) in [
        (Mixed, 3, [[890, 933, 914], [940, 966, 975], [972, 984, 989]]),
        (Mixed, 6, [[798, 823, 840], [899, 920, 939], [949, 958, 971]]),
        (Mixed, 10, [[718, 714, 770], [862, 870, 887], [928, 935, 946]]),
        (Skewed, 3, [[953, 966, 968], [970, 981, 984], [961, 983, 989]]),
        (Skewed, 6, [[906, 936, 934], [938, 961, 969], [913, 959, 975]]),
        (Skewed, 10, [[862, 889, 896], [894, 932, 945], [850, 926, 950]]),
        (Strips, 3, [[983, 990, 994], [962, 984, 991], [930, 970, 982]]),
        (Strips, 6, [[954, 978, 988], [904, 958, 975], [842, 930, 958]]),
        (Strips, 10, [[920, 967, 978], [854, 936, 962], [759, 884, 927]]),
    ] {
        let found = accuracies(layout, owners);
        let mut pairs = found.as_flattened().iter().zip(thousandths.as_flattened());
        assert!(
            pairs.all(|(found, &expected)| *found >= f64::from(expected) / 1000.0 - 0.03),
            "{layout:?}, {owners} owners: {found:.3?}"
        );
    }
}
