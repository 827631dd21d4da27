//! Rows without an id get the same numbers with any threads, however they reach a call.

use crate::command::stdout_of;
use crate::fixtures::{run, session};

const ROWS: &str = "(SELECT x0 AS x, x1 AS y FROM random_points(3000, 2, clusters => 5))";

#[tokio::test(flavor = "multi_thread")]
async fn an_inner_call_passes_its_rows_on_in_their_order() {
    let pairs =
        |input: &str| format!("SELECT * FROM pknn({input}, 1, features => ['x', 'y'], id => NULL)");
    let plain = run(&session(1, 8192), &pairs(ROWS)).await.pairs();
    for inner in [
        format!("dbscan({ROWS}, 2)"),
        format!("lof({ROWS}, 5)"),
        format!("balance({ROWS}, 3)"),
        format!("kmeans({ROWS}, 3)"),
        format!("kmeans({ROWS}, model => kmeans_fit({ROWS}, 2))"),
        "(SELECT x0 AS x, x1 AS y FROM lof(random_points(3000, 2, clusters => 5), 5))".into(),
    ] {
        assert!(run(&session(3, 100), &pairs(&inner)).await.pairs() == plain, "{inner}");
    }
}

#[test]
fn the_order_holds_under_a_tight_memory_limit() {
    let rows = "(SELECT x0 AS x, x1 AS y FROM random_points(60000, 2))";
    let model = |input: &str, limit| {
        let sql = format!("SELECT center FROM kmeans_fit({input}, 2, max_iter => 1)");
        stdout_of(&["--memory-limit", limit, "-c", &sql])
    };
    assert_eq!(model(&format!("dbscan({rows}, 0.05)"), "5M"), model(rows, "1G"));
}

#[test]
fn a_created_table_has_one_order() {
    let rows = "(SELECT x0 AS x, x1 AS y FROM random_points(20000, 2))";
    for query in [
        format!("SELECT * FROM {rows} WHERE x > 100"),
        format!("SELECT round(x) AS x, max(y) AS y FROM {rows} GROUP BY 1"),
        format!("SELECT x, y FROM dbscan({ROWS}, 2)"),
        format!("SELECT x, distance AS y FROM pknn({ROWS}, 2, keep => 'x')"),
    ] {
        let script = format!(
            "CREATE TABLE t AS {query}; SELECT center FROM kmeans_fit(t, 4, features => ['x', 'y'], max_iter => 1)"
        );
        let [one, three] =
            ["1", "3"].map(|threads| stdout_of(&["--threads", threads, "-c", &script]));
        assert_eq!(one, three, "{query}");
    }
}
