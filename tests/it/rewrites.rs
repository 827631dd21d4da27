//! A join in plain SQL gives the all-pairs plan's rows, or its error.

use datafusion::physical_plan::displayable;
use datafusion::prelude::SessionContext;
use pknn_kernels::random::Draws;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use crate::command::{failure, pknn, stdout_of};
use crate::fixtures::{block_on, error_of, run, seeded, session, try_run};
use crate::per_row::same_everywhere;

/// Each with the direction in which it is nearest first, and comparisons that limit it.
const MEASURES: &[(&str, &str, &[&str])] = &[
    ("distance([a.x, a.y], [b.x, b.y])", "ASC", &["<= 1", "< 1", "= 0", "<= a.r", "< b.r", "< 0"]),
    ("distance(b.v, a.v, 'manhattan')", "ASC", &["<= 2", "< 2"]),
    ("distance(a.v, b.v, 'cosine')", "ASC", &["<= 0.2"]),
    ("distance(a.v, b.v, 'haversine')", "ASC", &["< 150000"]),
    ("distance(a.v, b.v, 'inner_product')", "ASC", &["<= -2"]),
    ("distance(a.id, b.id, 'hamming')", "ASC", &["<= 1"]),
    ("1 - distance(a.v, b.v, 'cosine')", "DESC", &[">= 0.8"]),
    ("array_distance(a.v, b.v)", "ASC", &["<= 1", "< 2"]),
    ("cosine_distance(a.v, b.v)", "ASC", &["<= 0", "< 0.2"]),
    ("inner_product([a.x, a.y], [b.x, b.y])", "DESC", &[">= 2"]),
];
const TESTS: &[&str] = &[
    "a.kind = b.kind",
    "a.id < b.id",
    "b.id <> a.id",
    "b.r >= a.r - 0.5",
    "(a.id + b.id) % 2 = 0",
    "b.kind <> 'x'",
    "a.r > 0",
];

/// `uid` is unique, and `id` is not.
fn table(name: &str, rows: usize, oddity: &str, seed: u64) -> String {
    let mut draws = Draws::new(seed, 0, 0);
    let mut pick =
        |choices: &[&str]| choices[(draws.uniform() * choices.len() as f64) as usize].to_owned();
    let mut row = |uid: usize| {
        let [x, y] =
            [(); 2].map(|()| pick(&["0", "1", "2", "-1", "0.5", "1", "2", "3", "-2", oddity]));
        let (id, kind, r) = (
            pick(&["1", "2", "3", "4", "5", "6", "NULL"]),
            pick(&["'x'", "'y'", "'y'", "NULL"]),
            pick(&["0", "1", "1.5", "NULL"]),
        );
        format!(
            "({}, {id}::INT, {x}::DOUBLE, {y}::DOUBLE, {kind}::TEXT, {r}::DOUBLE)",
            uid * 7 % 31
        )
    };
    let values = Vec::from_iter((0..rows.max(1)).map(&mut row)).join(", ");
    format!(
        "CREATE TABLE {name} AS SELECT *, CASE WHEN x IS NOT NULL THEN [x, y] END AS v FROM (VALUES {values}) t(uid, id, x, y, kind, r) LIMIT {rows}"
    )
}

/// Sorted, as text. Also whether a search is in its plan.
async fn outcome(ctx: &SessionContext, sql: &str) -> (Result<Vec<String>, String>, bool) {
    let plan = async { ctx.sql(sql).await?.create_physical_plan().await }.await;
    let is_rewritten = plan
        .is_ok_and(|plan| displayable(&*plan).indent(false).to_string().contains("PknnJoinExec"));
    let rows = try_run(ctx, sql).await.map(|found| {
        let mut lines = Vec::from_iter(
            found
                .text()
                .lines()
                .filter(|it| it.starts_with('|'))
                .skip(1)
                .map(|it| it.replace(' ', "")),
        );
        lines.sort();
        lines
    });
    (rows.map_err(|error| error.find_root().to_string()), is_rewritten)
}

/// A query, and one that DataFusion can run for the same rows.
fn queries() -> impl Strategy<Value = [String; 2]> {
    let shape =
        (0..6, select(&["JOIN", "LEFT JOIN"][..]), 1..5usize, 0..4usize, any::<[bool; 2]>());
    (select(MEASURES), any::<prop::sample::Index>(), subsequence(TESTS, 0..3), shape).prop_map(
        |((measure, direction, limits), limit, mut tests, (form, join, k, ties, [has_limit, is_by_id]))| {
            let limit = format!("{measure} {}", limit.get(limits));
            // A radius of the right side's leaves a left join no way to search.
            let limit = if form > 1 || join != "JOIN" { limit.replace("< b.r", "< a.r") } else { limit };
            tests.extend((form < 2 || has_limit).then_some(&limit[..]));
            let on = ["true"].into_iter().chain(tests).collect::<Vec<_>>().join(" AND ");
            // Without a key for ties, any of the tied rows may come.
            let (ties, selected) = [("", "b.uid > -1"), (", b.kind, b.uid DESC", "b.uid"), (", b.id", "b.id"), (", b.id DESC NULLS FIRST", "b.id")][ties];
            let order = format!("{measure} {direction} NULLS LAST{ties}");
            let ranked = |columns: &str, key: &str| format!("SELECT {columns} FROM a {join} b ON {on} QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY {order}) <= {k}");
            let pairs = format!("SELECT a.uid AS p, b.uid AS q, b.kind, {measure} AS d FROM a {join} b ON {on}");
            match form {
                0 => [pairs.clone(), pairs],
                1 => [(); 2].map(|()| format!("WITH pairs AS (SELECT a.uid AS p, b.uid AS q, {measure} AS d FROM a, b WHERE {on}) SELECT p, count(*), min(d) FROM pairs GROUP BY p")),
                2 | 3 => [(); 2].map(|()| match is_by_id {
                    true => ranked(&format!("a.id, {measure}"), "a.id"),
                    false => ranked(&format!("a.uid, {selected} AS q, {measure}"), "a.uid"),
                }),
                _ => [
                    format!("SELECT a.uid, n.* FROM a {join} LATERAL (SELECT {selected} AS q, {measure} AS d FROM b WHERE {on} ORDER BY {order} LIMIT {k}) n ON true"),
                    ranked(&format!("a.uid, {selected} AS q, {measure}"), "a.uid"),
                ],
            }
        },
    )
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn generated_queries_give_the_plain_plans_rows(
        [sql, plain] in queries(), rows in [0..14usize, 0..14usize], oddity in select(&["1", "NULL", "NULL", "'NaN'", "'inf'", "1e200"][..]),
        threads in 1..4usize, batch_rows in select(&[3, 8192][..]), seed: u64,
    ) {
        let ctx = session(threads, batch_rows);
        let (found, expected) = block_on(async {
            run(&ctx, &table("a", rows[0], oddity, seed)).await;
            run(&ctx, &table("b", rows[1], oddity, !seed)).await;
            let found = outcome(&ctx, &sql).await;
            run(&ctx, "SET pknn.rewrite_joins = false").await;
            (found, outcome(&ctx, &plain).await)
        });
        prop_assert!(found.1 && !expected.1, "{sql}\n{:?}", found.0);
        // Which of several bad values is met first depends on the threads.
        prop_assert_eq!(found.0.as_ref().ok(), expected.0.as_ref().ok(), "{}\n{:?}", sql, found.0);
    }
}

async fn small_tables() -> SessionContext {
    let ctx = session(2, 8192);
    run(&ctx, "CREATE TABLE a(id INT, kind INT, v DOUBLE[]) AS VALUES (1, 1, [0]), (2, 2, [0, 0]), (3, 0, [9])").await;
    run(&ctx, "CREATE TABLE b(id INT, kind INT, v DOUBLE[]) AS VALUES (7, 1, [1]), (8, 2, [3, 4])")
        .await;
    ctx
}

#[tokio::test]
async fn errors_are_the_plain_plans() {
    let ctx = small_tables().await;
    let by_kind = "SELECT b.id FROM a JOIN b ON a.kind = b.kind AND distance(a.v, b.v) < 9";
    assert_eq!(outcome(&ctx, by_kind).await, (Ok(vec!["|7|".into(), "|8|".into()]), true));
    assert!(
        error_of(&ctx, "SELECT b.id FROM a JOIN b ON distance(a.v, b.v) < 9")
            .await
            .contains("distance: one vector has")
    );
    let (dividing, is_rewritten) = outcome(
        &ctx,
        "SELECT b.id FROM a JOIN b ON b.id / a.kind > 0 AND distance([a.id], [b.id]) < 1",
    )
    .await;
    assert!(dividing.unwrap_err().contains("Divide by zero") && !is_rewritten);
}

#[tokio::test]
async fn what_cannot_be_rewritten_says_what_to_write() {
    let ctx = small_tables().await;
    for tail in ["DESC LIMIT 2", "NULLS FIRST LIMIT 2", "LIMIT 2 OFFSET 1"] {
        let sql = format!(
            "SELECT * FROM a, LATERAL (SELECT id FROM b ORDER BY distance(a.v, b.v, 'cosine') {tail}) n"
        );
        assert!(error_of(&ctx, &sql).await.contains("pknn_join(queries, base, "), "{sql}");
    }
    assert!(
        error_of(&ctx, "SELECT id FROM a ORDER BY v <=> [1.0]")
            .await
            .contains("distance(a, b, 'cosine')")
    );
}

#[tokio::test]
async fn views_parameters_and_data_frames_are_rewritten() {
    use datafusion::functions_nested::distance::array_distance_udf;
    use datafusion::prelude::{JoinType, col, lit, make_array};
    let ctx = small_tables().await;
    run(
        &ctx,
        "CREATE VIEW pairs AS SELECT a.id, b.id AS other, distance([a.id], [b.id]) AS d FROM a, b",
    )
    .await;
    run(&ctx, "PREPARE near(DOUBLE) AS SELECT * FROM pairs WHERE d <= $1").await;
    let ranked = "SELECT id, other, d FROM (SELECT *, row_number() OVER (PARTITION BY other ORDER BY d) AS n FROM pairs) WHERE n = 1 AND other = 7";
    for sql in ["EXECUTE near(4)", ranked] {
        assert_eq!(outcome(&ctx, sql).await, (Ok(vec!["|3|7|4.0|".into()]), true), "{sql}");
    }
    let is_near = array_distance_udf()
        .call(["a.id", "b.id"].map(|it| make_array(vec![col(it)])).into())
        .lt_eq(lit(4.0));
    let pairs = ctx
        .table("a")
        .await
        .unwrap()
        .join_on(ctx.table("b").await.unwrap(), JoinType::Inner, [is_near])
        .unwrap();
    assert!(
        displayable(&*pairs.clone().create_physical_plan().await.unwrap())
            .indent(false)
            .to_string()
            .contains("PknnJoinExec")
    );
    assert_eq!(pairs.count().await.unwrap(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn spilled_and_on_workers() {
    let rows = |seed| {
        format!(
            "(SELECT id, id % 3 AS kind, CASE WHEN id % 900 > 0 THEN x0 END AS x, x1 AS y FROM random_points(25000, 2, seed => {seed}))"
        )
    };
    let (a, b, distance) = (rows(1), rows(2), "distance([a.x, a.y], [b.x, b.y])");
    let [nearest, _] = same_everywhere([
        format!("SELECT a.id, n.* FROM {a} a, LATERAL (SELECT id AS other, {distance} AS d FROM {b} b WHERE b.kind = a.kind ORDER BY d, id LIMIT 2) n"),
        format!("SELECT a.id, b.id AS other FROM {a} a LEFT JOIN {b} b ON {distance} < 9 AND a.id < b.id"),
    ])
    .await;
    assert_eq!(
        (nearest.len(), &nearest[..2]),
        (50_000, &[vec![Some(0.0), Some(0.0), None], vec![Some(0.0), Some(3.0), None]][..])
    );
}

#[test]
fn nearest_by_is_a_lateral_join() {
    let tables = "CREATE TABLE a(id INT, v FLOAT[]) AS VALUES (1, [1, 0]), (2, NULL); CREATE TABLE b(id INT, v FLOAT[]) AS VALUES (7, [2, 0]), (8, [1, 0.5]), (9, NULL)";
    let script =
        |join: &str| format!("{tables}; SELECT a.id, b.id AS other FROM a {join} ORDER BY 1, 2");
    for (join, expected) in [
        ("JOIN b EXACT NEAREST 5 BY DISTANCE distance(a.v, b.v)", "1,7\n1,8\n"),
        ("LEFT JOIN b NEAREST BY DISTANCE array_distance(a.v, b.v) WHERE a.id > 0", "1,8\n2,\n"),
        (
            "JOIN (SELECT * FROM b) AS b APPROX NEAREST 1 BY SIMILARITY 1 - cosine_distance(a.v, b.v)",
            "1,7\n",
        ),
    ] {
        assert_eq!(
            stdout_of(&["--format", "csv", "-c", &script(join)]),
            format!("id,other\n{expected}"),
            "{join}"
        );
    }
    assert!(
        failure(pknn(&["-c", &script("NEAREST 1 BY DISTANCE 1")]).output().unwrap())
            .contains("must follow the table of a JOIN")
    );
}
