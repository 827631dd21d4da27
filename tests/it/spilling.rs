//! A memory limit changes where rows wait, and never the result.

use std::time::Duration;

use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::SessionContext;

use crate::command::{failure, pknn, success};
use crate::fixtures::{Outcome, error_of, run, session, session_in};
use crate::oracle::Rules;
use crate::resources::until_released;
use crate::workers::{Log, signal};

pub const SMALL_LIMIT: usize = 2 << 20;

pub fn limited(bytes: usize, disks: DiskManagerBuilder) -> SessionContext {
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
async fn too_few_pivots_are_raised_and_a_cell_far_over_its_share_is_cut() {
    let call = "SELECT * FROM pknn(random_points(60000, 2), 2, pivots => 1)";
    assert!(spilled(SMALL_LIMIT, call).await.counter("cells") > 10);
    // A lattice that reaches the outliers has one pivot near all the other rows.
    let far = "(SELECT id, x0 + CASE id % 50 WHEN 0 THEN 1e9 ELSE 0 END AS x0, x1 FROM random_points(60000, 2))";
    let call = format!("SELECT * FROM pknn({far}, 2, pivot_strategy => 'lattice')");
    assert!(spilled(SMALL_LIMIT, &call).await.counter("cells") > 10);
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
    spilled(SMALL_LIMIT, "SELECT * FROM pknn(random_points(45000, 2), 200) WHERE id % 900 = 0")
        .await;
}

#[tokio::test]
async fn two_tables_that_overlap_or_lie_far_apart() {
    for shift in [0, 5000] {
        let queries =
            format!("(SELECT id, x0 + {shift} AS x0, x1 FROM random_points(50000, 2, seed => 1))");
        spilled(
            SMALL_LIMIT,
            &format!("SELECT * FROM pknn_join({queries}, random_points(30000, 2), 2)"),
        )
        .await;
    }
}

#[tokio::test]
async fn one_huge_group_beside_many_tiny_ones_standardized() {
    let input =
        "(SELECT *, CASE WHEN id % 2 = 0 THEN id / 8 END AS g FROM random_points(40000, 2))";
    spilled(
        SMALL_LIMIT,
        &format!("SELECT * FROM pknn({input}, 2, partition_by => 'g', standardize => true)"),
    )
    .await;
}

#[tokio::test]
async fn float32_vectors_under_cosine() {
    let axes: Vec<_> = (0..64).map(|axis| format!("x{axis} - 500")).collect();
    let vector = format!("arrow_cast([{}], 'FixedSizeList(64, Float32)')", axes.join(", "));
    let input = format!("(SELECT id, {vector} AS v FROM random_points(5000, 64, clusters => 5))");
    spilled(SMALL_LIMIT, &format!("SELECT * FROM pknn({input}, 3, metric => 'cosine')")).await;
}

#[tokio::test]
async fn lists_longer_than_memory_arrive_in_order() {
    let queries = "(SELECT value AS id, value * 9.0 AS x0, 0.0 AS x1 FROM range(3))";
    let base =
        "(SELECT id, round(x0 / 500) AS x0, 0.0 AS x1 FROM random_points(60000, 2, clusters => 0))";
    let ctx = session(2, 8192);
    let table = async |input| run(&ctx, &format!("SELECT * FROM {input}")).await.table();
    let (asked, held) = (table(queries).await, table(base).await);
    let ties = Rules { includes_ties: true, ..Rules::nearest(3) };
    for rules in [ties, Rules { k: None, max_distance: Some(16.5), ..ties }] {
        let sql = format!("SELECT * FROM pknn_join({queries}, {base}, {})", rules.arguments());
        assert!(
            spilled(SMALL_LIMIT, &sql).await.pairs() == rules.join(&asked, Some(&held), |_| true)
        );
    }
}

#[tokio::test]
async fn a_radius_join_of_ten_billion_pairs_streams() {
    let ctx = limited(8 << 20, DiskManagerBuilder::default());
    let sql = "SELECT * FROM pknn(random_points(100000, 2), max_distance => 1e9, pivots => 1) LIMIT 150000";
    assert_eq!(run(&ctx, sql).await.pairs().len(), 150_000);
    until_released(&ctx).await;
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
    assert!(
        error.contains(
            "k = 5000, with 2 features and 8 bytes of id and kept columns, needs 40.7 MB"
        ),
        "{error}"
    );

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
