//! A memory limit changes where rows wait, and never the result.

use std::time::Duration;

use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::SessionContext;

use crate::command::{failure, pknn, success};
use crate::fixtures::{Outcome, error_of, run, session, session_in};
use crate::resources::until_released;
use crate::workers::{Log, signal};

const SMALL_LIMIT: usize = 2 << 20;

fn limited(bytes: usize, disks: DiskManagerBuilder) -> SessionContext {
    session_in(
        RuntimeEnvBuilder::new().with_memory_limit(bytes, 1.0).with_disk_manager_builder(disks),
        2,
        8192,
    )
}

/// Checks that `sql` spills and gives the unlimited result.
async fn spilled(bytes: usize, sql: &str) -> Outcome {
    let ctx = limited(bytes, DiskManagerBuilder::default());
    let found = run(&ctx, sql).await;
    assert!(found.counter("bytes_spilled") > 0);
    assert!(found.pairs() == run(&session(2, 8192), sql).await.pairs(), "{sql}");
    until_released(&ctx).await;
    found
}

#[tokio::test]
async fn spilled_rows_give_brute_force() {
    let input = "random_points(70000, 2, noise => 0.01)";
    let found =
        spilled(SMALL_LIMIT, &format!("SELECT * FROM pknn({input}, 3) WHERE id % 499 = 0")).await;
    let table = run(&session(2, 8192), &format!("SELECT * FROM {input}")).await.table();
    assert_eq!(found.pairs(), table.neighbors_where(3, |id| id % 499 == 0));
}

#[tokio::test]
async fn a_third_of_all_rows_at_one_location() {
    let at = |axis| format!("CASE WHEN id % 3 = 0 THEN 500 ELSE {axis} END AS {axis}");
    let input = format!(
        "(SELECT id, {}, {} FROM random_points(60000, 2, clusters => 0))",
        at("x0"),
        at("x1")
    );
    let found = spilled(SMALL_LIMIT, &format!("SELECT * FROM pknn({input}, 3)")).await;
    assert!(found.counter("bounds_sent") < 60_000);
}

#[tokio::test]
async fn one_cell_far_over_its_share_is_cut() {
    let found =
        spilled(SMALL_LIMIT, "SELECT * FROM pknn(random_points(60000, 2), 2, pivots => 1)").await;
    assert!(found.counter("cells") > 10);
}

#[tokio::test]
async fn support_rows_that_outnumber_a_cell_pass_in_chunks() {
    let found =
        spilled(SMALL_LIMIT, "SELECT * FROM pknn(random_points(9000, 8, clusters => 0), 4)").await;
    assert!(found.counter("support_rows") > found.counter("rows"));
}

#[tokio::test]
async fn wide_string_ids() {
    let input =
        "(SELECT lpad(CAST(id AS TEXT), 600, '0') AS id, x0, x1 FROM random_points(4000, 2))";
    let columns = "CAST(id AS BIGINT), CAST(neighbor_id AS BIGINT), rank, distance";
    spilled(SMALL_LIMIT, &format!("SELECT {columns} FROM pknn({input}, 3)")).await;
}

#[tokio::test]
async fn a_large_k() {
    spilled(SMALL_LIMIT, "SELECT * FROM pknn(random_points(6000, 2), 200) WHERE id % 50 = 0").await;
}

#[tokio::test]
async fn queries_share_one_pool() {
    let (ctx, sql) = (
        limited(6 << 20, DiskManagerBuilder::default()),
        "SELECT * FROM pknn(random_points(70000, 2), 1)",
    );
    let (first, second) = tokio::join!(run(&ctx, sql), run(&ctx, sql));
    assert!(first.pairs().len() == 70_000 && first.pairs() == second.pairs());
    until_released(&ctx).await;
}

#[tokio::test]
async fn too_little_memory_or_disk_says_what_is_needed() {
    let (sql, disks) =
        ("SELECT count(*) FROM pknn(random_points(100000, 2), 5)", DiskManagerBuilder::default);
    let error = error_of(&limited(100_000, disks()), sql).await;
    assert!(error.contains("needs 1706.7 KB of free memory"), "{error}");

    let error = error_of(
        &limited(SMALL_LIMIT, disks()),
        "SELECT * FROM pknn(random_points(9000, 2), 5000)",
    )
    .await;
    assert!(error.contains("k = 5000 with ids of 8 bytes needs 40.7 MB"), "{error}");

    let ctx = limited(SMALL_LIMIT, disks().with_max_temp_directory_size(300_000));
    let error = error_of(&ctx, sql).await;
    assert!(
        error.contains("cannot write to the temporary folder") && error.contains("need disk space"),
        "{error}"
    );
    until_released(&ctx).await;

    let error =
        error_of(&limited(SMALL_LIMIT, disks().with_mode(DiskManagerMode::Disabled)), sql).await;
    assert!(error.contains("DiskManager is disabled"), "{error}");
}

#[test]
fn the_command_leaves_no_temporary_file_however_it_ends() {
    let folder = tempfile::tempdir().unwrap();
    let limited = |sql| {
        pknn(&["--memory-limit", "2M", "--temp-dir", folder.path().to_str().unwrap(), "-c", sql])
    };
    let is_clean = || folder.path().read_dir().unwrap().next().is_none();

    let plan = success(
        limited("EXPLAIN ANALYZE SELECT * FROM pknn(random_points(60000, 2), 1)").output().unwrap(),
    );
    assert!(plan.contains("bytes_spilled") && is_clean());
    success(limited("SELECT * FROM pknn(random_points(60000, 2), 1) LIMIT 1").output().unwrap());
    assert!(is_clean());
    failure(
        limited("SELECT sum(1 / (id - 7)) FROM pknn(random_points(60000, 2), 1)")
            .arg("-q")
            .output()
            .unwrap(),
    );
    assert!(is_clean());

    let mut child =
        limited("SELECT * FROM pknn(random_points(1e11, 2), 1)").arg("--verbose").spawn().unwrap();
    Log::of(&mut child).wait_for("ScanExec");
    std::thread::sleep(Duration::from_millis(300));
    signal(&child, "INT");
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert!(is_clean());
}

#[test]
fn a_bad_size_or_folder_is_refused() {
    let output = pknn(&["--memory-limit", "lots", "-c", "SELECT 1"]).output().unwrap();
    assert!(
        output.status.code() == Some(2)
            && String::from_utf8_lossy(&output.stderr).contains("512M or 2G")
    );
    let message =
        failure(pknn(&["--temp-dir", "Cargo.toml/below", "-c", "SELECT 1"]).output().unwrap());
    assert!(message.contains("cannot use the temporary folder Cargo.toml/below"), "{message}");
}
