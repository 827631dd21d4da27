//! Joins of shapes equal `distance` over all pairs, however they are cut up. `python/tests` has the other oracles.

use crate::command::stdout_of;
use crate::fixtures::{run, session};
use crate::per_row::same_within;

/// Triangles, long and short lines, and points, as WKT in degrees.
fn shapes(rows: usize, seed: u64) -> String {
    let vertex = |east: &str, north: &str| format!("(x + {east}) || ' ' || (y + {north})");
    let [a, b, c] = [vertex("0", "0"), vertex("size", "0.1"), vertex("0.2", "size")];
    format!(
        "(SELECT id, id % 3 AS g, CASE id % 4
            WHEN 0 THEN 'POLYGON((' || {a} || ',' || {b} || ',' || {c} || ',' || {a} || '))'
            WHEN 1 THEN 'LINESTRING(' || {a} || ',' || {b} || ',' || {c} || ')'
            WHEN 2 THEN 'POINT(' || {a} || ')' ELSE 'MULTIPOINT((1 1),(2 2))' END AS wkt
        FROM (SELECT id, round(x0 / 4 - 150, 1) AS x, round(x1 / 9 - 60, 1) AS y, CASE WHEN id % 97 = 1 THEN 30 ELSE 0.5 END AS size
            FROM random_points({rows}, 2, clusters => 0, seed => {seed})))"
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn joins_equal_all_pairs() {
    let ctx = session(3, 8192);
    run(&ctx, "SET pknn.rewrite_joins = false").await;
    for (name, seed) in [("a", 1), ("b", 2)] {
        run(
            &ctx,
            &format!(
                "CREATE TABLE {name} AS SELECT id, g, st_geomfromtext(wkt) AS shape FROM {}",
                shapes(150, seed)
            ),
        )
        .await;
    }
    for (metric, radius) in [("euclidean", 9.0), ("haversine", 9e5)] {
        for (call, other, test) in
            [("pknn(a", "a", "a.id <> b.id"), ("pknn_join(a, b", "b", "true")]
        {
            let pairs = format!(
                "SELECT a.id, b.id AS other, a.g = b.g AS is_kin, distance(a.shape, b.shape, '{metric}') AS d FROM a, {other} b WHERE {test}"
            );
            run(&ctx, &format!("CREATE OR REPLACE TABLE pairs AS {pairs}")).await;
            for (arguments, filter, most) in [
                ("3, pivots => 1".into(), "true".into(), 3),
                ("2, pivots => 7, partition_by => 'g'".into(), "is_kin".into(), 2),
                ("1, pivots => 5, condition => neighbor_g <> g".into(), "NOT is_kin".into(), 1),
                (format!("max_distance => {radius}, pivots => 9"), format!("d <= {radius}"), 999),
            ] {
                let ranked = format!(
                    "SELECT id, other, row_number() OVER (PARTITION BY id ORDER BY d, other) AS rank, d FROM pairs WHERE {filter}"
                );
                let sql = format!(
                    "SELECT id, neighbor_id, rank, distance FROM {call}, {arguments}, metric => '{metric}')"
                );
                let expected = run(&ctx, &format!("SELECT * FROM ({ranked}) WHERE rank <= {most}"))
                    .await
                    .numbers();
                assert!(run(&ctx, &sql).await.numbers() == expected, "{sql}");
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn spilled_and_on_workers() {
    let columns = "SELECT id, neighbor_id, distance, st_x(nearest_point), st_y(nearest_point)";
    let (base, places) = (
        shapes(9000, 1),
        "(SELECT id, x0 / 4 - 150 AS x, x1 / 9 - 60 AS y FROM random_points(3000, 2, clusters => 0))",
    );
    same_within(
        3 << 20,
        [
            format!("{columns} FROM pknn({base}, 2, features => 'wkt', nearest_point => true)"),
            format!("{columns} FROM pknn_join({places}, {base}, 1, base_features => 'wkt', metric => 'haversine', nearest_point => true)"),
        ],
    )
    .await;
}

#[tokio::test]
async fn a_huge_polygon_and_its_copies_are_searched_in_parts() {
    let ring = "SELECT string_agg((500 + r * cos(turn)) || ' ' || (500 + r * sin(turn)), ',' ORDER BY turn)
        FROM (SELECT value * pi() / 20000 AS turn, 300 + 50 * sin(value / 1000.0) AS r FROM range(40000))";
    let base = format!(
        "(SELECT value AS id, st_geomfromtext('POLYGON((' || ({ring}) || '))') AS shape FROM range(5))"
    );
    let sql = format!(
        "SELECT count(*), max(neighbor_id) FROM pknn_join(random_points(5000, 2, clusters => 0), {base}, 2, base_features => 'shape')"
    );
    let found = run(&session(2, 8192), &sql).await;
    assert_eq!(found.numbers(), [[1e4, 1.0].map(Some)]);
    assert!(found.counter("distances_computed") < 10 * 5000);
}

#[test]
fn geometries_are_printed_as_text() {
    let sql = "SELECT st_point(1, 2.5) AS place";
    assert_eq!(stdout_of(&["--format", "csv", "-c", sql]), "place\nPOINT(1 2.5)\n");
    assert!(stdout_of(&["--format", "table", "-c", sql]).contains("| POINT(1 2.5) |"));
}
