//! What the per-row functions share.

use std::sync::Arc;

use arrow::compute::concat_batches;
use datafusion::datasource::MemTable;
use datafusion::physical_plan::displayable;

use crate::cluster::coordinator_of;
use crate::density_oracle::Results;
use crate::fixtures::{batch_of, run, session, write_parquet};
use crate::oracle::Table;
use crate::resources::until_released;
use crate::spilling::{SMALL_LIMIT, limited};
use crate::workers::{WorkerProcess, urls};

/// Checks that each query gives the same bits in memory, spilled, and on workers.
pub async fn same_everywhere<const N: usize>(queries: [String; N]) -> [Results; N] {
    same_within(SMALL_LIMIT, queries).await
}

/// As [`same_everywhere`], for queries that need `limit` bytes.
pub async fn same_within<const N: usize>(limit: usize, queries: [String; N]) -> [Results; N] {
    let twice = format!("{}M", 2 * (limit >> 20));
    let workers = [(); 2].map(|()| WorkerProcess::start(&["--memory-limit", &twice]));
    let (small, mut all) = (limited(limit, Default::default()), Vec::new());
    let mut bytes_spilled = 0;
    for sql in queries {
        let (expected, spilled) =
            (run(&session(3, 8192), &sql).await.numbers(), run(&small, &sql).await);
        assert!(!expected.is_empty() && spilled.numbers() == expected, "spilled: {sql}");
        assert!(
            run(&coordinator_of(&urls(&workers)), &sql).await.numbers() == expected,
            "on workers: {sql}"
        );
        bytes_spilled += spilled.counter("bytes_spilled");
        all.push(expected);
    }
    assert!(bytes_spilled > 0);
    until_released(&small).await;
    all.try_into().unwrap()
}

#[tokio::test]
async fn columns_of_any_type_pass_through() {
    let as_text = |kind| format!("arrow_cast(nullif(CAST(id % 7 AS TEXT), '3'), '{kind}')");
    let columns = [
        as_text("Utf8"),
        as_text("Utf8View"),
        as_text("BinaryView"),
        as_text("Dictionary(Int8, Utf8)"),
        as_text("RunEndEncoded(\"run_ends\": non-null Int32, \"values\": Utf8)"),
        "NULL".into(),
        "id % 2 = 0".into(),
        "CAST(id AS DECIMAL(30, 4))".into(),
        "arrow_cast(id, 'Timestamp(Second, Some(\"Europe/Oslo\"))')".into(),
        "array_repeat(CAST(id AS TEXT), id % 3)".into(),
        "arrow_cast([id, NULL], 'FixedSizeList(2, Int32)')".into(),
        "arrow_cast([id], 'ListView(Int64)')".into(),
        format!("named_struct('a', [[id]], 'b', {})", as_text("Dictionary(Int8, Utf8)")),
        "map(['k'], [CAST(id AS TEXT)])".into(),
    ];
    let columns: String = columns
        .iter()
        .enumerate()
        .map(|(at, column)| format!(", {column} AS \"C.{at}\""))
        .collect();
    let ctx = session(3, 100);
    let input = format!(
        "SELECT id, CASE WHEN id % 11 > 0 THEN x0 END AS x{columns} FROM random_points(700, 1) ORDER BY id"
    );
    let input = run(&ctx, &input).await.batches;
    let expected = concat_batches(&input[0].schema(), &input).unwrap();
    ctx.register_table("t", Arc::new(MemTable::try_new(expected.schema(), vec![input]).unwrap()))
        .unwrap();
    for call in [
        "lof(t",
        "lof(t, reference => t",
        "dbscan(t, 1",
        "dedup(t, 1",
        "hdbscan(t",
        "optics(t",
        "knn_classify(t, 3, target => 'C.1'",
    ] {
        let found = run(&ctx, &format!("SELECT * FROM {call}, features => 'x', pivots => 5)"))
            .await
            .batches;
        let mut found: Vec<_> = found
            .iter()
            .flat_map(|batch| (0..batch.num_rows()).map(|row| batch.slice(row, 1)))
            .collect();
        found.sort_by_key(|row| {
            arrow::array::as_primitive_array::<arrow::datatypes::Int64Type>(row.column(0)).value(0)
        });
        let inputs = Vec::from_iter(0..expected.num_columns());
        let found: Vec<_> = found.iter().map(|row| row.project(&inputs).unwrap()).collect();
        let print =
            |rows: &[_]| arrow::util::pretty::pretty_format_batches(rows).unwrap().to_string();
        assert_eq!(found[0].schema(), expected.schema());
        assert!(print(&found) == print(std::slice::from_ref(&expected)), "{call}");
    }
}

#[tokio::test]
async fn unused_columns_are_not_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("wide.parquet");
    write_parquet(&path, &batch_of(&Table::numbered(vec![0.0; 4], 4)), 1);
    for function in ["lof", "dbscan"] {
        let sql = format!("SELECT x3 FROM {function}('{}', 1, features => 'x1')", path.display());
        let plan = session(1, 8192).sql(&sql).await.unwrap().create_physical_plan().await.unwrap();
        let plan = displayable(plan.as_ref()).indent(false).to_string();
        assert!(plan.contains("projection=[id, x1, x3]"), "{plan}");
    }
}
