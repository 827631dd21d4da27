//! Paths, and the numbering of rows that have no id.

use std::path::Path;

use crate::families::Family;
use crate::fixtures::{batch_of, error_of, register_table, run, session, write_parquet};
use crate::oracle::Table;

/// Writes the table's rows without ids, a third to each file.
fn write_thirds(folder: &Path, table: &Table, names: [&str; 3]) {
    let (batch, third) = (batch_of(table).project(&[1, 2]).unwrap(), table.ids.len() / 3);
    for (part, name) in names.into_iter().enumerate().rev() {
        write_parquet(&folder.join(name), &batch.slice(part * third, third), 37);
    }
}

fn lattice_with_a_gap() -> Table {
    let mut table = Table::numbered(Family::Lattice.generate(600, 2, 0), 2);
    table.values[500] = f64::NAN;
    table
}

#[tokio::test]
async fn a_paths_rows_are_numbered_in_sorted_file_order_under_any_parallelism() {
    let (folder, table) = (tempfile::tempdir().unwrap(), lattice_with_a_gap());
    write_thirds(folder.path(), &table, ["a.parquet", "b/nested.PARQUET", "c.parquet"]);
    write_thirds(folder.path(), &table, ["_temporary/0.parquet", ".hidden.parquet", "notes.md"]);
    std::fs::write(folder.path().join("empty.parquet"), "").unwrap();
    for threads in [1, 2, 7] {
        let ctx = session(threads, 50);
        run(&ctx, "SET datafusion.optimizer.repartition_file_min_size = 1").await;
        let found = run(
            &ctx,
            &format!("SELECT * FROM pknn('{}', 3, pivots => 4)", folder.path().display()),
        )
        .await;
        assert_eq!(found.pairs(), table.neighbors(3), "{threads} threads");
    }
}

#[tokio::test]
async fn a_glob_reads_what_a_shell_would() {
    let (folder, table) = (tempfile::tempdir().unwrap(), lattice_with_a_gap());
    write_thirds(folder.path(), &table, ["x/p1.parquet", "x/p2.parquet", "y/p1.parquet"]);
    write_thirds(folder.path(), &table, ["p1.parquet", "x/q.parquet", "x/deeper/p1.parquet"]);
    let sql = format!("SELECT * FROM pknn('{}/*/p?.parquet', 2)", folder.path().display());
    assert_eq!(run(&session(2, 8192), &sql).await.pairs(), table.neighbors(2));
}

#[tokio::test]
async fn hive_folders_are_columns_but_not_features() {
    let (folder, table) = (tempfile::tempdir().unwrap(), lattice_with_a_gap());
    write_thirds(
        folder.path(),
        &table,
        ["day=1/p.parquet", "day=2/p.parquet", "day=3%2F4/p.parquet"],
    );
    let (ctx, path) = (session(2, 8192), folder.path().display());
    assert_eq!(
        run(&ctx, &format!("SELECT * FROM pknn('{path}', 2)")).await.pairs(),
        table.neighbors(2)
    );
    let days = run(&ctx, &format!("SELECT max(id) FROM pknn('{path}', 1, id => 'day')")).await;
    assert!(days.text().contains(" 3/4 "));
}

#[tokio::test]
async fn a_tables_rows_are_numbered_as_one_sequential_read() {
    let (ctx, table) = (session(4, 50), lattice_with_a_gap());
    register_table(&ctx, "t", &table, 5);
    let found = run(&ctx, "SELECT * FROM pknn((SELECT x0, x1 FROM t WHERE id >= 0), 3)").await;
    assert_eq!(found.pairs(), table.neighbors(3));
    assert_eq!((found.counter("rows"), found.counter("unusable_rows")), (599, 1));
}

#[tokio::test]
async fn columns_that_are_not_used_are_not_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("it's wide.parquet");
    write_parquet(&path, &batch_of(&Table::numbered(Family::Uniform.generate(10, 4, 0), 4)), 100);
    let path = path.display().to_string().replace('\'', "''");
    let plan = run(
        &session(2, 8192),
        &format!("EXPLAIN SELECT * FROM pknn('{path}', 1, features => ['x2'])"),
    )
    .await;
    assert!(plan.text().contains("projection=[id, x2]"), "{}", plan.text());
}

#[tokio::test]
async fn a_corrupt_file_in_a_folder_is_named() {
    let folder = tempfile::tempdir().unwrap();
    write_thirds(folder.path(), &lattice_with_a_gap(), ["a.parquet", "b.parquet", "c.parquet"]);
    std::fs::write(folder.path().join("b.parquet"), "PAR1 and then nothing useful").unwrap();
    let error = error_of(
        &session(2, 8192),
        &format!("SELECT * FROM pknn('{}', 1)", folder.path().display()),
    )
    .await;
    assert!(error.contains("b.parquet is not a sound Parquet file"), "{error}");
}
