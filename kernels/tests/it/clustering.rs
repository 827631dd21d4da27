//! Fits against plain definitions, on every instruction set and however chunks are shared out.

use pknn_kernels::clustering::{
    Chunk, Covariance, Fit, Fitted, Labeler, Labelled, Method, Model, RowCodes, Settings, SumTree,
    Task,
};
use pknn_kernels::random::{Draws, hash};
use pknn_kernels::{InstructionSet, Matrix, Metric, Points, Vectors};
use proptest::prelude::*;
use proptest::sample::select;

use crate::families::Family;
use crate::{embedded, seeded, usable_rows};

const METHODS: [Method; 6] = [
    Method::KMeans,
    Method::Fuzzy { fuzziness: 2.0 },
    Method::Fuzzy { fuzziness: 1.3 },
    Method::Dirichlet { alpha: 1.0, covariance: Covariance::Spherical },
    Method::Dirichlet { alpha: 1.0, covariance: Covariance::Diagonal },
    Method::Dirichlet { alpha: 1.0, covariance: Covariance::Full },
];

pub fn task(method: Method, k: usize, points: Vectors) -> Task {
    let metric = Metric::Euclidean;
    Task {
        settings: Settings { method, metric, k, max_iter: 100, tol: 1e-6, seed: 0, restarts: 1 },
        dims: points.dims(),
        is_sparse: matches!(points, Vectors::Sparse(_)),
        rows: points.len() as u64,
        weight: points.len() as f64,
        scaling: None,
        init: None,
        instructions: InstructionSet::best(),
    }
}

/// Chunks of 100 rows, in `shares` that keep their hints or do not.
pub fn fit(task: &Task, points: Vectors, shares: usize, keeps_hints: bool) -> Fitted {
    let keys: Vec<_> = (0..points.len() as u64).map(|row| hash(1, row)).collect();
    let (mut fit, mut hints) = (Fit::new(task), vec![Vec::new(); points.len().div_ceil(100)]);
    let mut codes = Vec::from_iter(hints.iter().map(|_| RowCodes::default()));
    while let Some(pass) = fit.pass(task) {
        let (sum, mut whole, chunks) =
            (pass.ready(points.len(), task.instructions), SumTree::default(), hints.len());
        for share in 0..shares {
            let mut tree = SumTree::default();
            for number in share * chunks / shares..(share + 1) * chunks / shares {
                let (rows, hints) =
                    (number * 100..points.len().min(number * 100 + 100), &mut hints[number]);
                hints.retain(|_| keeps_hints);
                let codes = if keeps_hints { &mut codes[number] } else { &mut RowCodes::default() };
                tree.add(
                    number as u64,
                    sum(Chunk {
                        rows: points.slice(rows.clone()),
                        keys: &keys[rows],
                        weights: None,
                        hints,
                        codes,
                    }),
                );
            }
            whole.append(tree);
        }
        fit.absorb(task, whole.total().unwrap());
    }
    fit.into_best().unwrap()
}

pub fn dense(values: &[f64], dims: usize) -> Vectors<'_> {
    Vectors::Dense(Points::new(values, dims))
}

/// Every coordinate.
pub fn centers_of(fitted: &Fitted) -> Vec<f64> {
    let centers = fitted.model.centers.view();
    (0..centers.len()).flat_map(|center| centers.dense_row(center).into_owned()).collect()
}

fn nearest(metric: Metric, point: &[f64], centers: &[Vec<f64>]) -> (f64, u32) {
    let ranks = centers.iter().zip(0..).map(|(center, at)| (metric.distance(point, center), at));
    ranks.min_by(|a, b| a.partial_cmp(b).unwrap()).unwrap()
}

fn normal(draws: &mut Draws) -> f64 {
    (0..12).map(|_| draws.uniform()).sum::<f64>() - 6.0
}

/// Blobs on a grid, `stretch` times as long as wide and each turned its own way. Row `r` is in
/// blob `r % blobs`.
fn blobs(blobs: usize, rows_each: usize, dims: usize, stretch: f64, seed: u64) -> Vec<f64> {
    let (mut draws, mut values) = (Draws::new(seed, 0, 0), Vec::new());
    for blob in (0..blobs * rows_each).map(|row| row % blobs) {
        let (long, short) = (normal(&mut draws) * stretch, normal(&mut draws));
        let ((sin, cos), step) = ((blob as f64).sin_cos(), 9.0 * stretch);
        values.push((blob % 7) as f64 * step + long * cos - short * sin);
        values.push((blob / 7) as f64 * step + long * sin + short * cos);
        values.extend((2..dims).map(|_| normal(&mut draws)));
    }
    values
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn labels_are_brute_forces_whatever_the_hints(
        family in select(&Family::ALL[..]), metric in select(&[Metric::Euclidean, Metric::Cosine][..]),
        dims in select(&[1, 2, 3, 8, 19, 70, 150][..]), k in select(&[1, 2, 7, 17, 40, 90][..]), seed: u64,
    ) {
        let centers = usable_rows(family, metric, [k, dims], false, seed);
        let rows = embedded(metric, &usable_rows(family, metric, [300, dims], false, !seed));
        prop_assume!(!centers.is_empty());
        let (weights, covariances) = (Vec::new(), Vec::new());
        let model = Model { method: Method::KMeans, metric, scaling: None, centers: Matrix::new(centers.concat(), dims, false), weights, covariances };
        let centers = embedded(metric, &centers);
        let (distances, labels): (Vec<_>, Vec<_>) = rows.iter().map(|row| nearest(metric, row, &centers)).unzip();
        let wrong = (0..rows.len() as u64).map(|row| (hash(seed, row) % 100) as u32).collect();
        for set in InstructionSet::all() {
            for hints in [&Vec::new(), &labels, &wrong] {
                let mut found = Labelled::default();
                Labeler::with_instructions(&model, usize::MAX, set).label(dense(&rows.concat(), dims), hints, &mut found);
                prop_assert_eq!((&found.clusters, &found.measures), (&labels, &distances));
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn k_means_on_coded_rows_counts_the_nearest_rows_and_is_the_same_everywhere(
        family in select(&Family::ALL[..]), dims in select(&[70, 150][..]), k in 17..70usize, seed: u64,
    ) {
        let values = family.generate(500, dims, seed);
        let (points, mut task) = (dense(&values, dims), task(Method::KMeans, k, dense(&values, dims)));
        task.settings.tol = 0.0;
        let fitted = fit(&task, points, 1, true);
        let centers = Vec::from_iter(centers_of(&fitted).chunks(dims).map(<[f64]>::to_vec));
        let mut sizes = vec![0.0; centers.len()];
        values.chunks(dims).for_each(|row| sizes[nearest(Metric::Euclidean, row, &centers).1 as usize] += 1.0);
        prop_assert_eq!(&sizes, &fitted.sizes);
        for instructions in InstructionSet::all() {
            task.instructions = instructions;
            prop_assert_eq!(centers_of(&fit(&task, points, 3, false)), centers.concat());
        }
    }
}

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn a_fit_is_finite_and_has_the_same_bits_everywhere(
        family in select(&Family::ALL[..]), method in select(&METHODS[..]), rows in select(&[1, 3, 30, 730][..]),
        dims in select(&[1, 2, 9][..]), k in 1..12usize, shares in 2..9usize, seed: u64,
    ) {
        let values = family.generate(rows, dims, seed);
        let (points, mut task) = (dense(&values, dims), task(method, k, dense(&values, dims)));
        task.settings.max_iter = 8;
        let expected = fit(&task, points, 1, true);
        let (Model { weights, covariances, .. }, centers) = (&expected.model, &centers_of(&expected));
        prop_assert!([centers, weights, covariances].into_iter().flatten().all(|x| x.is_finite()), "{expected:?}");
        prop_assert_eq!(expected.sizes.iter().sum::<f64>(), rows as f64);
        for (set, keeps_hints) in InstructionSet::all().into_iter().zip([false, true, true]) {
            task.instructions = set;
            prop_assert_eq!(&fit(&task, points, shares, keeps_hints), &expected);
        }
    }

    #[test]
    fn iterations_follow_the_update_rules(
        fuzziness in select(&[1.0, 1.2, 2.0, 3.5][..]), dims in 1..12usize, k in 1..6usize, seed: u64,
    ) {
        let values = Family::Uniform.generate(450, dims, seed);
        let points = Points::new(&values, dims);
        let mut centers: Vec<_> = points.rows().take(k).map(<[f64]>::to_vec).collect();
        let method = if fuzziness == 1.0 { Method::KMeans } else { Method::Fuzzy { fuzziness } };
        let mut task = Task { init: Some(Matrix::new(centers.concat(), dims, false)), ..task(method, k, Vectors::Dense(points)) };
        (task.settings.max_iter, task.settings.tol) = (4, 0.0);
        for _ in 0..4 {
            let weight = |row: &[f64], own: usize| {
                let (least, label) = nearest(Metric::Euclidean, row, &centers);
                if fuzziness == 1.0 || least == 0.0 {
                    return f64::from(label as usize == own);
                }
                let share = |center: &Vec<f64>| Metric::Euclidean.distance(row, center).powf(-2.0 / (fuzziness - 1.0));
                (share(&centers[own]) / centers.iter().map(share).sum::<f64>()).powf(fuzziness)
            };
            let mean = |own, axis: usize| {
                points.rows().map(|row| weight(row, own) * row[axis]).sum::<f64>() / points.rows().map(|row| weight(row, own)).sum::<f64>()
            };
            centers = (0..k).map(|own| (0..dims).map(|axis| mean(own, axis)).collect()).collect();
        }
        let found = fit(&task, Vectors::Dense(points), 2, true);
        prop_assert_eq!(found.iterations, 4);
        prop_assert!(centers_of(&found).iter().zip(centers.concat()).all(|(a, b)| (a - b).abs() < 1e-11));
    }
}

#[test]
fn empty_clusters_move_to_the_farthest_rows_or_go() {
    let values = [[0.1; 500].as_slice(), &[5.0, 9.0]].concat();
    let points = dense(&values, 1);
    let found = fit(
        &Task {
            init: Some(Matrix::new(vec![100.0; 4], 1, false)),
            ..task(Method::KMeans, 4, points)
        },
        points,
        1,
        true,
    );
    assert!(found.has_converged);
    let mut clusters: Vec<_> = centers_of(&found).into_iter().zip(found.sizes).collect();
    clusters.sort_by(|a, b| a.0.total_cmp(&b.0));
    assert_eq!(clusters[1..], [(5.0, 1.0), (9.0, 1.0)]);
}

#[test]
fn dirichlet_finds_the_blobs() {
    let shapes = [(1, 2000, 2), (3, 500, 2), (15, 200, 2), (15, 200, 10), (35, 100, 2)];
    for (method, (count, rows_each, dims)) in
        METHODS[3..].iter().flat_map(|&method| shapes.map(|shape| (method, shape)))
    {
        for seed in 0..3 {
            let values = blobs(count, rows_each, dims, 1.0, seed);
            let points = dense(&values, dims);
            let found = fit(&task(method, 0, points), points, 1, true);
            assert_eq!(found.sizes.len(), count, "{method:?} {dims} {seed}: {:?}", found.sizes);
            assert!(
                found.has_converged
                    && found.sizes.iter().all(|size| (size - rows_each as f64).abs() <= 2.0)
            );
        }
    }
}

#[test]
fn a_full_covariance_finds_turned_ellipses_and_their_shapes() {
    for seed in 0..5 {
        let values = blobs(15, 400, 2, 5.0, seed);
        let points = dense(&values, 2);
        let found = fit(&task(METHODS[5], 0, points), points, 1, true);
        assert_eq!(found.sizes, [400.0; 15]);
        for &[xx, xy, yx, yy] in found.model.covariances.as_chunks().0 {
            // The variances along the axes are 25 and 1.
            assert!(
                xy == yx && (xx + yy - 26.0).abs() < 6.0 && (xx * yy - xy * xy - 25.0).abs() < 10.0
            );
        }
    }
}
