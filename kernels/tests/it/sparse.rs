//! Sparse rows against their dense form, and topics against their definition.

use pknn_kernels::clustering::{Covariance, Labeler, Labelled, Method, Task};
use pknn_kernels::index::{Inverted, NeighborIndex, SparseQueries, inverted_order};
use pknn_kernels::points::SparseMatrix;
use pknn_kernels::random::{Draws, hash};
use pknn_kernels::{InstructionSet, Matrix, Metric, Neighbors, Vectors, Wanted};
use proptest::prelude::*;
use proptest::sample::select;

use crate::clustering::{centers_of, dense, fit, task};
use crate::families::Family;
use crate::{embedded, name, plain, seeded};

const METRICS: [Metric; 2] = [Metric::Euclidean, Metric::Cosine];

/// Keeps one value in `thinning`, by the value, so that equal rows stay equal.
fn thinned(family: Family, [rows, dims]: [usize; 2], thinning: u64, seed: u64) -> Vec<f64> {
    let values = family.generate(rows, dims, seed).into_iter().enumerate();
    let is_kept =
        |at: usize, x: f64| hash(x.to_bits(), (at % dims) as u64).is_multiple_of(thinning);
    values.map(|(at, x)| if is_kept(at, x) { x } else { 0.0 }).collect()
}

/// Topic `t` uses only the terms that leave `t` after division by `topics`, and document `d` takes
/// `purity` of its words from topic `d % topics`.
fn documents([topics, terms, rows]: [usize; 3], purity: f64, seed: u64) -> Vec<f64> {
    let (mut draws, mut counts) = (Draws::new(seed, 0, 0), vec![0.0; rows * terms]);
    for (row, counts) in counts.chunks_mut(terms).enumerate() {
        for _ in 0..60 {
            let [kind, other, rank] = [(); 3].map(|()| draws.uniform());
            let topic = if kind < purity { row % topics } else { (other * topics as f64) as usize };
            counts[(rank * rank * (terms / topics) as f64) as usize * topics + topic] += 1.0;
        }
    }
    counts
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn an_inverted_index_gives_brute_force(
        family in select(&Family::ALL[..]), metric in select(&METRICS[..]), rows in select(&[1, 9, 300][..]),
        (dims, thinning) in select(&[(1, 1), (6, 2), (40, 6), (200, 90)][..]), k in select(&[1, 3, 40, usize::MAX][..]),
        ties: bool, has_radius: bool, is_own: bool, seed: u64,
    ) {
        let values = thinned(family, [rows, dims], thinning, seed);
        let raw: Vec<_> = values.chunks(dims).filter(|row| plain::is_usable(name(metric), row)).map(<[f64]>::to_vec).collect();
        prop_assume!(!raw.is_empty());
        let all = SparseMatrix::of_dense(&embedded(metric, &raw).concat(), dims);
        let order = inverted_order(all.view(), &|a, b| a.cmp(&b));
        let (rows, id) = (all.view().take(&order), |row: usize| order[row] as usize);
        let distance = |a: usize, b: usize| plain::distance(name(metric), &raw[id(a)], &raw[id(b)]);
        let asked = raw.len().min(40);
        let radii: Vec<_> = (0..asked).map(|query| if has_radius { distance(query, raw.len() - 1) } else { f64::INFINITY }).collect();

        let queries = SparseQueries { points: rows.view().slice(0..asked), radii: Some(&radii), first_own_row: is_own.then_some(0) };
        let (mut found, wanted) = (Neighbors::default(), Wanted { ties, ..Wanted::nearest(k) });
        Inverted::open(rows.view(), metric).search((rows.view(), &|a, b| id(a).cmp(&id(b))), queries, wanted, &mut found).unwrap();
        prop_assert_eq!(found.ends.len(), asked);
        for (query, list) in found.lists().enumerate() {
            let others = (0..raw.len()).filter(|&row| !is_own || row != query).map(|row| (distance(query, row), id(row)));
            let mut expected: Vec<_> = others.filter(|other| other.0 <= radii[query]).collect();
            expected.sort_by(|a, b| a.partial_cmp(b).unwrap());
            if let Some(&(kth, _)) = expected.get(k - 1) {
                expected.truncate(if ties { expected.partition_point(|other| other.0 <= kth) } else { k });
            }
            let list: Vec<_> = list.map(|at| (found.distances[at], id(found.rows[at] as usize))).collect();
            prop_assert_eq!(list, expected);
        }
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn sparse_iterations_follow_the_dense_ones(
        method in select(&[Method::KMeans, Method::Fuzzy { fuzziness: 2.0 }, Method::Fuzzy { fuzziness: 1.1 }][..]),
        metric in select(&METRICS[..]), offset in select(&[0.0, 1e7][..]), k in 1..20usize, seed: u64,
    ) {
        prop_assume!(offset == 0.0 || metric == Metric::Euclidean);
        let mut values = thinned(Family::Uniform, [350, 90], 12, seed);
        values.iter_mut().step_by(90).zip(1..).for_each(|(x, row)| *x = offset + 1.0 / f64::from(row));
        let values = embedded(metric, &values.chunks(90).map(<[f64]>::to_vec).collect::<Vec<_>>()).concat();
        let [of_dense, of_sparse] = [false, true].map(|is_sparse| {
            let (rows, init) = (Matrix::new(values.clone(), 90, is_sparse), Matrix::new(values[..k * 90].to_vec(), 90, is_sparse));
            let mut task = Task { init: Some(init), ..task(method, k, rows.view()) };
            (task.settings.max_iter, task.settings.tol, task.settings.metric) = (3, 0.0, metric);
            fit(&task, rows.view(), 2, true)
        });
        prop_assert!(centers_of(&of_dense).iter().zip(centers_of(&of_sparse)).all(|(a, b)| (a - b).abs() < 1e-6));
        prop_assert!(method != Method::KMeans || of_dense.sizes == of_sparse.sizes);
    }

    #[test]
    fn a_sparse_fit_is_finite_and_has_the_same_bits_everywhere(
        family in select(&Family::ALL[..]), rows in select(&[1, 3, 30, 430][..]), k in 1..12usize, shares in 2..6usize, seed: u64,
        method in select(&[
            Method::KMeans, Method::Fuzzy { fuzziness: 1.3 }, Method::Lda { alpha: 1e-9, eta: 1e-9 }, Method::Lda { alpha: 0.3, eta: 2.0 },
            Method::Dirichlet { alpha: 1.0, covariance: Covariance::Spherical },
        ][..]),
    ) {
        let values = match method {
            Method::Lda { .. } => documents([4, 40, rows], 0.7, seed),
            _ => thinned(family, [rows, 40], 5, seed),
        };
        let rows = Matrix::new(values, 40, true);
        let mut task = task(method, k, rows.view());
        task.settings.max_iter = 5;
        let expected = fit(&task, rows.view(), 1, true);
        prop_assert!(centers_of(&expected).iter().chain(&expected.model.covariances).all(|x| x.is_finite()));
        prop_assert_eq!(expected.sizes.iter().sum::<f64>(), rows.len() as f64);
        for (set, keeps_hints) in InstructionSet::all().into_iter().zip([false, true, true]) {
            task.instructions = set;
            prop_assert_eq!(&fit(&task, rows.view(), shares, keeps_hints), &expected);
        }
    }
}

#[test]
fn a_sparse_mixture_finds_the_subjects_and_labels_dense_rows_alike() {
    let values = documents([6, 600, 1200], 0.9, 0);
    let rows = Matrix::new(values.clone(), 600, true);
    let method = Method::Dirichlet { alpha: 1.0, covariance: Covariance::Spherical };
    let found = fit(&task(method, 0, rows.view()), rows.view(), 1, true);
    // A subject's common terms vary more than its rare ones, so it may take a few round clusters.
    assert!((6..=18).contains(&found.sizes.len()));

    let (mut model, mut labels) = (found.model.clone(), [Labelled::default(), Labelled::default()]);
    Labeler::new(&model, 0).label(rows.view(), &[], &mut labels[0]);
    model.centers = Matrix::new(centers_of(&found), 600, false);
    Labeler::new(&model, 0).label(dense(&values, 600), &[], &mut labels[1]);
    assert_eq!(labels[0].clusters, labels[1].clusters);
    let subjects =
        std::collections::BTreeSet::from_iter(labels[0].clusters.iter().zip((0..6).cycle()));
    assert_eq!(subjects.len(), found.sizes.len(), "no cluster mixes subjects");
}

#[test]
fn lda_recovers_planted_topics_from_any_seed() {
    let rows = Matrix::new(documents([10, 300, 1000], 0.6, 1), 300, true);
    for seed in 0..4 {
        let mut task = task(Method::Lda { alpha: 0.1, eta: 0.01 }, 10, rows.view());
        (task.settings.seed, task.settings.tol, task.settings.metric) =
            (seed, 1e-4, Metric::Cosine);
        let topics = centers_of(&fit(&task, rows.view(), 1, true));
        for planted in 0..10 {
            let shares =
                topics.chunks(300).map(|topic| topic[planted..].iter().step_by(10).sum::<f64>());
            assert_eq!(shares.filter(|&share| share > 0.7).count(), 1, "{seed} {planted}");
        }
    }
}

/// Blei, Ng and Jordan's fixed point, equations 6 and 7.
#[test]
fn topic_weights_solve_the_variational_equations() {
    let digamma = |x: f64| (libm::lgamma(x + 1e-6) - libm::lgamma(x - 1e-6)) / 2e-6;
    let (counts, alpha) = (documents([3, 30, 50], 0.5, 2), 0.4);
    let rows = SparseMatrix::of_dense(&counts, 30);
    let rows = Vectors::Sparse(rows.view());
    let (found, mut labelled) =
        (fit(&task(Method::Lda { alpha, eta: 0.1 }, 3, rows), rows, 1, true), Labelled::default());
    Labeler::new(&found.model, 0).label(rows, &[], &mut labelled);
    let topics = centers_of(&found);
    for (counts, shares) in counts.chunks(30).zip(labelled.measures.chunks(3)) {
        let total = 60.0 + 3.0 * alpha;
        let pull = |topic: usize, term: usize| {
            topics[topic * 30 + term] * digamma(shares[topic] * total).exp()
        };
        for (topic, share) in shares.iter().enumerate() {
            let taken = (0..30).map(|term| {
                counts[term] * pull(topic, term)
                    / (0..3).map(|other| pull(other, term)).sum::<f64>()
            });
            assert!(((alpha + taken.sum::<f64>()) / total - share).abs() < 2e-3);
        }
    }
}
