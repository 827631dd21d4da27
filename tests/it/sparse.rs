//! Sparse vectors give what their dense form gives, which other tests hold to brute force.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, ListArray, RecordBatch, StructArray};
use arrow::datatypes::{Float64Type, Int32Type};
use pknn_kernels::random::hash;
use proptest::prelude::*;
use proptest::sample::select;

use crate::families::Family;
use crate::fixtures::{block_on, run, seeded, session, write_parquet};
use crate::per_row::{same_everywhere, same_within};

/// `id, g, dense, sparse`. One value in `thinning` stays, and the indices fall.
fn batch(family: Family, [rows, dims]: [usize; 2], thinning: u64, seed: u64) -> RecordBatch {
    let mut values = family.generate(rows, dims, seed);
    for (at, x) in values.iter_mut().enumerate() {
        *x = if hash(x.to_bits(), (at % dims) as u64).is_multiple_of(thinning) { *x } else { 0.0 };
    }
    values.iter_mut().step_by(53 * dims).for_each(|x| *x = f64::NAN);
    let entries =
        || values.chunks(dims).map(|row| row.iter().enumerate().rev().filter(|(_, x)| **x != 0.0));
    let indices = entries().map(|row| Some(row.map(|(axis, _)| Some(axis as i32))));
    let listed = entries().map(|row| Some(row.map(|(_, &x)| Some(x))));
    let sparse = StructArray::try_from(vec![
        ("size", Arc::new(Int32Array::from(vec![dims as i32; rows])) as ArrayRef),
        ("indices", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(indices))),
        ("values", Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(listed))),
    ]);
    let dense = values.chunks(dims).map(|row| Some(row.iter().copied().map(Some)));
    let ids = || (0..rows as i64).map(|row| row * 7919 % 100_003);
    RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from_iter_values(ids())) as ArrayRef),
        (
            "g",
            Arc::new(Int64Array::from_iter_values(
                ids().map(|id| if id % 4 > 0 { 0 } else { id % 100 }),
            )),
        ),
        ("dense", Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(dense))),
        ("sparse", Arc::new(sparse.unwrap())),
    ])
    .unwrap()
}

const SEARCHES: [&str; 8] = [
    "SELECT * FROM pknn(t, 3",
    "SELECT * FROM pknn(t, 2, include_ties => true, partition_by => 'g'",
    "SELECT * FROM pknn(t, max_distance => 0.6",
    "SELECT * FROM pknn_join((SELECT * FROM t WHERE g > 0), t, 4, keep_unmatched => true",
    "SELECT id, k_distance, lrd, lof FROM lof(t, 4",
    "SELECT id, lof FROM lof(t, 3, include_ties => false, reference => (SELECT * FROM t WHERE g = 0)",
    "SELECT id, cluster_id, is_core FROM dbscan(t, 0.6, min_samples => 3",
    "SELECT id, cluster_id, is_core FROM dbscan(t, 1, partition_by => 'g'",
];

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn searches_equal_the_dense_ones(
        family in select(&Family::ALL), search in select(&SEARCHES), metric in select(&["euclidean", "cosine"]),
        rows in 0..420usize, (dims, thinning) in select(&[(3, 2), (12, 4), (150, 60)]), pivots in 1..6usize, seed: u64,
    ) {
        let ctx = session(3, 100);
        ctx.register_batch("t", batch(family, [rows, dims], thinning, seed)).unwrap();
        let [dense, sparse] = ["dense", "sparse"].map(|features| {
            block_on(run(&ctx, &format!("{search}, features => '{features}', metric => '{metric}', pivots => {pivots})"))).numbers()
        });
        prop_assert_eq!(dense, sparse);
    }
}

#[tokio::test]
async fn the_scalar_distance_equals_the_dense_one() {
    let ctx = session(2, 64);
    ctx.register_batch("t", batch(Family::MixedScales, [60, 20], 4, 0)).unwrap();
    for metric in ["euclidean", "manhattan", "chebyshev", "cosine"] {
        let mut all = Vec::new();
        for pair in ["a.dense, b.dense", "a.sparse, b.sparse", "a.dense, b.sparse"] {
            all.push(
                run(
                    &ctx,
                    &format!("SELECT a.id, b.id, distance({pair}, '{metric}') FROM t a, t b"),
                )
                .await
                .numbers(),
            );
        }
        assert!(all[0].len() == 3600 && all.iter().all(|each| *each == all[0]), "{metric}");
    }
}

#[tokio::test]
async fn results_are_the_same_spilled_and_on_workers() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rows.parquet");
    write_parquet(&path, &batch(Family::Uniform, [11_000, 24], 8, 1), 1000);
    let (rows, features) = (format!("'{}'", path.display()), "features => 'sparse'");
    let fit = format!("{rows}, 5, {features}, max_iter => 3, partition_by => 'g'");
    let [sparse, dense, ..] = same_everywhere([
        format!("SELECT * FROM pknn({rows}, 2, {features}, metric => 'cosine')"),
        format!("SELECT * FROM pknn({rows}, 2, features => 'dense', metric => 'cosine')"),
        format!("SELECT id, lof FROM lof({rows}, 3, {features}, include_ties => false)"),
        format!("SELECT id, cluster_id FROM dbscan({rows}, 0.1, {features})"),
    ])
    .await;
    write_parquet(&path, &batch(Family::Uniform, [40_000, 24], 8, 1), 1000);
    let [fitted, applied, ..] = same_within(7 << 20, [
        format!("SELECT id, cluster_id, distance FROM kmeans({fit})"),
        format!("SELECT id, cluster_id, distance FROM kmeans({rows}, model => kmeans_fit({fit}))"),
        format!("SELECT id, memberships[1] FROM fuzzy_kmeans({fit})"),
        format!(
            "SELECT id, cluster_id, probability FROM dirichlet({rows}, {features}, max_iter => 3)"
        ),
    ])
    .await;
    assert!(sparse == dense && fitted == applied);
}

#[tokio::test]
async fn a_stored_model_labels_sparse_rows_as_its_fit_does() {
    let ctx = session(2, 300);
    ctx.register_batch("t", batch(Family::Uniform, [900, 200], 30, 2)).unwrap();
    for (function, arguments, measure) in [
        ("kmeans", "9, metric => 'cosine'", "distance"),
        ("fuzzy_kmeans", "4, metric => 'cosine'", "memberships[3]"),
        ("dirichlet", "alpha => 2", "probability"),
    ] {
        let arguments = format!("{arguments}, features => 'sparse', max_iter => 4");
        let labels = |arguments: &str| {
            format!("SELECT id, cluster_id, {measure} FROM {function}(t, {arguments})")
        };
        let applied = run(&ctx, &labels(&format!("model => {function}_fit(t, {arguments})"))).await;
        assert!(applied.numbers() == run(&ctx, &labels(&arguments)).await.numbers(), "{function}");
    }
}
