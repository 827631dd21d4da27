//! Wide rows: `recall` below 1 against the exact result, and both under a memory limit.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, FixedSizeListArray, Float32Array, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field};
use pknn_kernels::random::Draws;

use crate::fixtures::{Outcome, run, session, write_parquet};
use crate::oracle::{Pair, Table};
use crate::per_row::same_within;
use crate::plain::distance;
use crate::spilling::limited;

const DIMS: usize = 50;
const ROWS: usize = 20_000;
const LIMIT: usize = 6 << 20;

/// Rows that fill so many of their `axes`. The first so many are a `crowd` of near copies.
fn embeddings(rows: usize, axes: usize, crowd: usize) -> Table {
    let (mut draws, mut values) = (Draws::new(rows as u64, 0, 0), Vec::new());
    for row in 0..rows {
        let scale = if row < crowd { 1e-4 } else { 1.0 };
        let few = Vec::from_iter((0..axes).map(|_| 0.3 + scale * (2.0 * draws.uniform() - 1.0)));
        values.extend(few.iter().cycle().take(DIMS).map(|&x| f64::from(x as f32)));
    }
    Table::numbered(values, DIMS)
}

/// Returns its path, quoted.
fn write(folder: &Path, table: &Table) -> String {
    let items = Float32Array::from_iter_values(table.values.iter().map(|&x| x as f32));
    let item = Arc::new(Field::new_list_field(DataType::Float32, true));
    let vectors: ArrayRef =
        Arc::new(FixedSizeListArray::new(item, DIMS as i32, Arc::new(items), None));
    let per = |rows: usize| {
        Arc::new(Int64Array::from_iter_values(table.ids.iter().map(|id| id / rows as i64)))
            as ArrayRef
    };
    let columns = [("id", per(1)), ("g", per(ROWS)), ("v", vectors)];
    let path = folder.join(format!("{}.parquet", table.ids.len()));
    write_parquet(&path, &RecordBatch::try_from_iter(columns).unwrap(), 1000);
    format!("'{}'", path.display())
}

/// The results of a `call`, whose last bracket is open, exactly and with a recall of 0.9.
async fn both(columns: &str, call: &str) -> [Outcome; 2] {
    let ctx = session(2, 8192);
    let approximate = run(&ctx, &format!("SELECT {columns} FROM {call}, recall => 0.9)")).await;
    assert!(approximate.counter("labels_per_row") > 0, "{call} ran exactly");
    [run(&ctx, &format!("SELECT {columns} FROM {call})")).await, approximate]
}

fn share_found(exact: &[Pair], found: &[Pair]) -> f64 {
    let found = BTreeSet::from_iter(found.iter().map(|pair| (pair.id, pair.neighbor_id)));
    exact.iter().filter(|pair| found.contains(&(pair.id, pair.neighbor_id))).count() as f64
        / exact.len() as f64
}

#[tokio::test(flavor = "multi_thread")]
async fn joins_reach_the_recall_with_true_distances_and_no_pair_twice() {
    let folder = tempfile::tempdir().unwrap();
    let [base, queries] = [ROWS, ROWS / 2 + 1].map(|rows| embeddings(rows, 9, 0));
    let [b, q] = [&base, &queries].map(|table| write(folder.path(), table));
    for (call, metric, asking) in [
        (format!("pknn({b}, 5"), "euclidean", &base),
        (format!("pknn({b}, max_distance => 0.04"), "cosine", &base),
        (format!("pknn_join({q}, {b}, 3"), "cosine", &queries),
    ] {
        let [exact, found] =
            both("*", &format!("{call}, metric => '{metric}'")).await.map(|it| it.pairs());
        let share = share_found(&exact, &found);
        assert!((0.9..1.0).contains(&share), "{call}: {share}");
        for list in found.chunk_by(|a, b| a.id == b.id) {
            assert!(list.iter().zip(1..).all(|(pair, rank)| pair.rank == rank));
            assert!(list.is_sorted_by(
                |a, b| (a.distance_bits, a.neighbor_id) < (b.distance_bits, b.neighbor_id)
            ));
            let Pair { id, neighbor_id, distance_bits, .. } = list[list.len() - 1];
            assert_eq!(
                distance(metric, asking.row(id as usize), base.row(neighbor_id as usize)).to_bits(),
                distance_bits
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn scores_clusters_and_duplicates_are_nearly_the_exact_ones() {
    let folder = tempfile::tempdir().unwrap();
    let rows = write(folder.path(), &embeddings(ROWS, 7, 300));
    for (columns, call, tolerance) in [
        ("id, lof", format!("lof({rows}, 10"), 0.02),
        ("id, is_core, cluster_id IS NULL", format!("dbscan({rows}, 1.2"), 0.0),
        ("id, duplicate_of", format!("dedup({rows}, 0.8"), 0.0),
        ("id, core_distance, outlier_score", format!("hdbscan({rows}, 50, min_samples => 5"), 0.02),
    ] {
        let [exact, found] = both(columns, &call).await.map(|it| it.numbers());
        let is_close = |(a, b): (&Option<f64>, &Option<f64>)| {
            a.zip(*b).map_or(a == b, |(a, b)| (a - b).abs() <= tolerance)
        };
        let same = exact.iter().zip(&found).filter(|(a, b)| a.iter().zip(*b).all(is_close)).count();
        assert!(found.len() == ROWS && same > ROWS / 10 * 9, "{call}: {same}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn results_are_the_same_spilled_and_on_workers() {
    let folder = tempfile::tempdir().unwrap();
    let [b, q] = [ROWS, ROWS / 2].map(|rows| write(folder.path(), &embeddings(rows, 6, 1500)));
    let mut piled = embeddings(ROWS + 100, 6, 0);
    piled.values.chunks_mut(DIMS).step_by(9).for_each(|row| row.fill(0.5));
    let piled = write(folder.path(), &piled);
    let calls = [
        ("id, neighbor_id, rank, distance", format!("pknn({piled}, 2, partition_by => 'g'")),
        ("*", format!("pknn_join({q}, {b}, 2, metric => 'cosine'")),
        ("id, lof", format!("lof({piled}, 3, features => 'v'")),
        ("id, cluster_id, is_core", format!("dbscan({b}, 0.8")),
    ];
    let queries =
        calls.map(|(columns, call)| format!("SELECT {columns} FROM {call}, recall => 0.8)"));
    for sql in &queries {
        assert!(run(&session(1, 8192), sql).await.counter("labels_per_row") > 0, "{sql}");
    }
    same_within(LIMIT, queries).await;
    // The calling process holds a little for each wide row.
    same_within(2 * LIMIT, [format!("SELECT * FROM spanning_tree({b}, 3, recall => 0.8)")]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crowd_of_near_copies_is_cut_into_cells() {
    let folder = tempfile::tempdir().unwrap();
    let rows = write(folder.path(), &embeddings(2 * ROWS, 6, ROWS));
    let [exact, found] = both("*", &format!("pknn({rows}, 2")).await;
    assert!(share_found(&exact.pairs(), &found.pairs()) >= 0.9);
    assert!(found.counter("distances_computed") < ROWS * ROWS / 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_that_cannot_be_pruned_are_spilled_a_few_times_and_not_once_for_each_cell() {
    let (folder, table) = (tempfile::tempdir().unwrap(), embeddings(ROWS, DIMS, 0));
    let sql = format!("SELECT * FROM pknn({}, 2) WHERE id % 400 = 0", write(folder.path(), &table));
    let found = run(&limited(LIMIT / 2, Default::default()), &sql).await;
    assert_eq!(found.pairs(), table.neighbors_where(2, |id| id % 400 == 0));
    let copies = found.counter("bytes_spilled") / (ROWS * DIMS * size_of::<f32>());
    assert!(
        found.counter("cells") > 20 && (1..8).contains(&copies),
        "{copies} in {}",
        found.counter("cells")
    );
}
