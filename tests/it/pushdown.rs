//! A filter that goes down into a call changes no row, and saves work.

use datafusion::prelude::SessionContext;
use pknn_kernels::random::Draws;

use crate::cluster::coordinator_of;
use crate::fixtures::{run, session};
use crate::workers::{WorkerProcess, urls};

/// `t` has equal and unusable rows, a group of fewer than k, and NULL and both zeros as groups.
/// `u` is the same without an id.
async fn with_tables(ctx: SessionContext, rows: usize) -> SessionContext {
    let columns = "CASE WHEN id % 41 > 0 THEN round(x0 / 40) END AS x0, round(x1 / 10) AS x1, CASE WHEN id < 4 THEN 9 ELSE nullif(id % 4, 3) END AS g,
        CASE id % 3 WHEN 0 THEN 0.0 WHEN 1 THEN -0.0 ELSE 1.0 END AS f, CAST(id * 7 % 100 AS INT) AS c";
    for (table, id) in [("t", "id,"), ("u", "")] {
        let rows = format!(
            "SELECT {id} {columns} FROM (SELECT * FROM random_points({rows}, 2, clusters => 5) ORDER BY id LIMIT {rows})"
        );
        run(&ctx, &format!("CREATE VIEW {table} AS {rows}")).await;
    }
    ctx
}

async fn filters_change_nothing(ctx: &SessionContext, seed: u64, cases: usize) {
    let mut draws = Draws::new(seed, 0, 0);
    let mut pick =
        |choices: &[&'static str]| choices[(draws.uniform() * choices.len() as f64) as usize];
    let mut kept = 0;
    for _ in 0..cases {
        let (first, second) = (pick(&["t", "u"]), pick(&["t", "u"]));
        let function = pick(&["pknn", "pknn", "pknn_join", "lof", "reference", "dbscan"]);
        let groups = pick(&["", "g", "g", "f"]);
        let keep = ["c", "g", "f"]
            .map(|it| format!("'{it}'"))
            .into_iter()
            .filter(|it| it[1..2] != *groups);
        let limits = format!(
            "{}, keep => [{}], keep_unmatched => {}",
            pick(&[
                "4",
                "3, include_ties => true",
                "max_distance => 1.5",
                "5, max_distance => 1",
                "4, support => 'cell'"
            ]),
            Vec::from_iter(keep).join(", "),
            pick(&["true", "false"]),
        );
        let mut call = match function {
            "pknn" => format!("pknn({first}, {limits}"),
            "pknn_join" => format!("pknn_join({first}, {second}, {limits}"),
            "lof" => format!("lof({first}, 4"),
            "reference" => format!("lof({first}, 4, reference => {second}"),
            _ => format!("dbscan({first}, 1.2"),
        };
        if !groups.is_empty() {
            call += &format!(", partition_by => '{groups}'");
        }
        call += &format!(
            ", features => ['x0', 'x1'], standardize => {}, pivots => {})",
            pick(&["false", "false", "true"]),
            pick(&["1", "7"])
        );
        let on_rows = [
            "c < 9",
            "c = 14",
            "c % 2 = 0",
            "g = 1",
            "g = 9",
            "g IS NULL",
            "g <> 0",
            "g IN (0, 2) OR c > 90",
            "f >= 0",
            "c > 2.5",
        ];
        let on_pairs = [
            "rank <= 2",
            "rank = 1",
            "rank < 1",
            "rank <= 4",
            "rank > 2",
            "rank < 9",
            "id < 30",
            "id = 77",
            "neighbor_c < 50",
            "true",
        ];
        let second =
            if function.starts_with("pknn") { pick(&on_pairs) } else { pick(&["true", "x0 > 3"]) };
        let filter = format!("({}) AND {second}", pick(&[&on_rows[..], &["true"; 3]].concat()));
        let found = run(ctx, &format!("SELECT * FROM {call} WHERE {filter}")).await.numbers();
        let above = format!("SELECT * FROM (SELECT * FROM {call} LIMIT 100000000) WHERE {filter}");
        assert!(found == run(ctx, &above).await.numbers(), "{call} WHERE {filter}");
        kept += usize::from(!found.is_empty());
    }
    assert!(2 * kept > cases);
}

#[tokio::test(flavor = "multi_thread")]
async fn in_one_process() {
    filters_change_nothing(&with_tables(session(3, 97), 500).await, 1, 70).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn on_workers() {
    let workers = [(); 2].map(|()| WorkerProcess::start(&["--threads", "1"]));
    filters_change_nothing(&with_tables(coordinator_of(&urls(&workers)), 300).await, 2, 8).await;
}

#[tokio::test]
async fn a_filter_that_could_fail_sees_only_the_result() {
    let ctx = session(1, 100);
    run(&ctx, "CREATE TABLE t(id INT, x DOUBLE, n INT, s TEXT) AS VALUES (1, 0, 2, '2'), (2, 1, 1, '1'), (3, NULL, 0, 'none')").await;
    for filter in ["2 / n = 1", "2 % n = 0 AND id = 1", "CAST(s AS INT) = 2"] {
        let sql = format!(
            "SELECT id FROM pknn_join(t, t, 1, features => 'x', keep => ['n', 's']) WHERE {filter}"
        );
        assert_eq!(run(&ctx, &sql).await.numbers(), [[Some(1.0)]], "{filter}");
    }
}

#[tokio::test]
async fn filters_save_work_in_exact_calls_only() {
    let ctx = with_tables(session(1, 8192), 2000).await;
    for (call, filter, counter, share) in [
        ("pknn(t, 9, F)", "id = 77", "distances_computed", 0.1),
        ("pknn(t, 9, F, pivots => 40)", "id = 77", "bounds_sent", 0.2),
        ("pknn(u, 9, F, keep => ['c', 'f'])", "c = 14 AND f > 0", "distances_computed", 0.5),
        ("pknn(t, 90, F)", "rank <= 1", "distances_computed", 0.6),
        ("pknn_join(t, t, 1, F)", "id < 20", "rows", 0.51),
        ("pknn_join(u, u, 1, F, partition_by => 'g')", "g = 1", "rows", 0.3),
        ("lof(u, F, partition_by => 'g')", "g = 1", "rows", 0.3),
        ("lof(t, F, reference => t)", "c < 10", "rows", 0.6),
        ("dbscan(t, 1, F, partition_by => 'g')", "g IS NULL", "rows", 0.3),
        ("lof(t, F)", "id < 20", "rows", 1.0),
        ("lsh_knn(t, 1, F, partition_by => 'g')", "g = 1", "rows", 1.0),
        ("kmeans(t, 2, F, partition_by => 'g')", "g = 1", "rows", 1.0),
    ] {
        let sql = format!("SELECT * FROM {}", call.replace('F', "features => ['x0', 'x1']"));
        let all = run(&ctx, &sql).await.counter(counter) as f64;
        let done = run(&ctx, &format!("{sql} WHERE {filter}")).await.counter(counter) as f64 / all;
        assert!(
            if share < 1.0 { done < share } else { done == 1.0 },
            "{sql} WHERE {filter}: {done}"
        );
    }
}
