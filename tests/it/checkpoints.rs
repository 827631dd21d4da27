//! A fit that is cut off goes on from where it was, and ends with the same model.

use std::sync::Arc;

use object_store::ObjectStoreExt;
use object_store::memory::InMemory;

use crate::command::{pknn, stdout_of, success};
use crate::fixtures::{error_of, run, session};
use crate::workers::{Log, WorkerProcess, coordinator};

const ITERATIONS: usize = 60;

fn long_fit(function: &str, more: &str) -> String {
    if function == "lda" {
        return format!(
            "SELECT * FROM lda_fit('data/articles.parquet', {more} max_iter => {}, tol => 0) ORDER BY 1, 2",
            5 * ITERATIONS
        );
    }
    format!(
        "SELECT * FROM {function}_fit(random_points(20000, 2, clusters => 9), {more} max_iter => {ITERATIONS}, tol => 0) ORDER BY cluster_id"
    )
}

#[test]
fn a_killed_fit_resumes() {
    for (function, k) in
        [("kmeans", "30,"), ("fuzzy_kmeans", "5,"), ("dirichlet", ""), ("lda", "4,")]
    {
        let folder = tempfile::tempdir().unwrap();
        let sql =
            long_fit(function, &format!("{k} checkpoint => '{}/saved',", folder.path().display()));
        let command = || pknn(&["--verbose", "--format", "csv", "-c", &sql]);
        let mut first = command().spawn().unwrap();
        Log::of(&mut first).wait_for("iteration 4");
        first.kill().unwrap();
        first.wait().unwrap();

        let second = command().args(["--threads", "3"]).output().unwrap();
        let log = String::from_utf8_lossy(&second.stderr).into_owned();
        assert!(
            log.contains("resuming from the checkpoint") && !log.contains("iteration 3\n"),
            "{log}"
        );
        assert_eq!(success(second), stdout_of(&["--format", "csv", "-c", &long_fit(function, k)]));
    }
}

#[test]
fn a_lost_worker_costs_at_most_one_iteration() {
    let (sql, mut workers) =
        (long_fit("kmeans", "30,"), [(); 2].map(|()| WorkerProcess::start(&["--threads", "1"])));
    let mut query = coordinator(&workers, &sql).arg("--verbose").spawn().unwrap();
    let log = Log::of(&mut query);
    log.wait_for("iteration 4");
    workers[1].process.kill().unwrap();
    assert_eq!(
        success(query.wait_with_output().unwrap()),
        stdout_of(&["--format", "csv", "-c", &sql])
    );
    let rest = log.so_far();
    assert!(
        rest.contains("running again")
            && rest.matches(", iteration ").count() <= ITERATIONS - 4 + 2,
        "{rest}"
    );
}

#[tokio::test]
async fn a_checkpoint_of_anything_else_is_refused_by_name() {
    let (ctx, store) = (session(2, 8192), Arc::new(InMemory::new()));
    ctx.register_object_store(&"s3://bucket".parse().unwrap(), store.clone());
    let call =
        |call: &str| format!("SELECT cluster_id FROM {call}, checkpoint => 's3://bucket/fit/')");
    let same = call("kmeans_fit(random_points(99, 2), 3");
    assert!(run(&ctx, &same).await.counter("passes") > 0);
    assert_eq!(run(&ctx, &call("kmeans(random_points(99, 2), 3")).await.counter("passes"), 0);
    for (other, reason) in [
        ("kmeans_fit(random_points(99, 2), 4", "was made with k => 3, not 4"),
        ("kmeans_fit(random_points(99, 2), 3, seed => -1", "was made with seed => 0, not -1"),
        (
            "kmeans_fit(random_points(99, 2), 3, features => 'x1'",
            "features => ['x0', 'x1'], not ['x1']",
        ),
        (
            "kmeans_fit(random_points(99, 2), init => kmeans_fit(random_points(9, 2), 3)",
            "init => (none), not",
        ),
        ("fuzzy_kmeans_fit(random_points(99, 2), 3", "is of kmeans, not fuzzy_kmeans"),
        ("kmeans_fit(random_points(98, 2), 3", "is of other data, with 99 usable rows and not 98"),
        ("kmeans_fit(random_points(99, 2, seed => 1), 3", "is of other data"),
    ] {
        let error = error_of(&ctx, &call(other)).await;
        assert!(
            error.contains("the checkpoint in 's3://bucket/fit/'") && error.contains(reason),
            "{error}"
        );
    }

    let path = "fit/checkpoint.pknn".into();
    let whole = store.get(&path).await.unwrap().bytes().await.unwrap();
    for (bytes, reason) in [
        (whole.slice(..whole.len() - 1), "is damaged"),
        (whole.slice(..9), "is damaged"),
        ("{\"format_version\":3}\n".into(), "has format version 3, and this pknn reads up to 2"),
    ] {
        store.put(&path, bytes.into()).await.unwrap();
        assert!(error_of(&ctx, &same).await.contains(reason), "{reason}");
    }
}

/// A copy of one of `tests/stored/`, and the argument that names it.
fn stored(sample: &str) -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(
        format!("tests/stored/{sample}.checkpoint"),
        folder.path().join("checkpoint.pknn"),
    )
    .unwrap();
    let argument = format!("checkpoint => '{}'", folder.path().display());
    (folder, argument)
}

#[tokio::test]
async fn an_lda_checkpoint_of_version_1_keeps_its_default_max_df() {
    let (ctx, (_folder, checkpoint)) = (session(2, 8192), stored("v1/lda"));
    let fit = async |more: &str| {
        let call = format!(
            "lda_fit('data/articles.parquet', 3, restarts => 2, max_iter => 30, tol => 0, {more})"
        );
        run(&ctx, &format!("SELECT topic_id, round(weight, 6) FROM {call}")).await
    };
    let (resumed, repeated) = (fit(&checkpoint).await, fit(&checkpoint).await);
    assert!((1..30).contains(&resumed.counter("passes")) && repeated.counter("passes") == 0);
    let expected = fit("max_df => 1.0").await.numbers();
    assert!(resumed.numbers() == expected && repeated.numbers() == expected);
}

#[tokio::test]
async fn a_checkpoint_of_version_2_resumes() {
    let (ctx, (_folder, checkpoint)) = (session(2, 8192), stored("v2/dirichlet"));
    let fit = |more: &str| {
        format!(
            "SELECT size, round(center[1], 6) FROM dirichlet_fit(random_points(9000, 2, clusters => 3, noise => 0), max_iter => 200, tol => 0, {more})"
        )
    };
    let resumed = run(&ctx, &fit(&checkpoint)).await;
    assert!((1..200).contains(&resumed.counter("passes")));
    assert_eq!(resumed.numbers(), run(&ctx, &fit("seed => 0")).await.numbers());
}
