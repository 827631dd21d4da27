//! Weights, holes, categories and silhouettes, beside plain SQL and copies of rows.

use crate::fixtures::{run, session};
use crate::per_row::same_within;

type Numbers = Vec<Vec<Option<f64>>>;

async fn numbers(sql: &str) -> Numbers {
    run(&session(3, 100), sql).await.numbers()
}

fn assert_close(found: &Numbers, expected: &Numbers, sql: &str) {
    assert!(
        !found.is_empty() && found.len() == expected.len(),
        "{sql}: {} rows, not {}",
        found.len(),
        expected.len()
    );
    for (a, b) in found.iter().zip(expected) {
        let is_close = |(a, b): (&Option<f64>, &Option<f64>)| {
            a.zip(*b).map_or(a == b, |(a, b)| (a - b).abs() <= 1e-7 * (1.0 + b.abs()))
        };
        assert!(a.iter().zip(b).all(is_close), "{sql}: {a:?}, not {b:?}");
    }
}

fn weighted(rows: usize, dims: usize) -> String {
    format!(
        "(SELECT *, (id * 7 + 3) % 5 AS w, id % 3 AS g FROM random_points({rows}, {dims}, clusters => 3))"
    )
}

fn copies(table: &str) -> String {
    format!("(SELECT t.* FROM {table} t JOIN range(5) r ON r.value < t.w)")
}

#[tokio::test]
async fn a_whole_weight_is_that_many_copies_in_a_fit() {
    let init = "init => (SELECT id, [x0, x1] AS center FROM random_points(3, 2, clusters => 3)), max_iter => 6, tol => 0";
    let fits = [
        ("kmeans", "inertia", 15_000),
        ("fuzzy_kmeans", "0", 15_000),
        ("dirichlet", "weight, covariance[2]", 400),
    ];
    for (function, own, rows) in fits {
        let table = weighted(rows, 2);
        for options in ["", ", standardize => true", ", partition_by => 'g'"] {
            let sql = |input: &str, weight| {
                format!(
                    "SELECT size, center[1], center[2], {own} FROM {function}_fit({input}, features => ['x0', 'x1'], {init}{options}{weight}) ORDER BY 2"
                )
            };
            let ours = sql(&table, ", weight => 'w'");
            assert_close(&numbers(&ours).await, &numbers(&sql(&copies(&table), "")).await, &ours);
        }
    }
}

#[tokio::test]
async fn weights_of_one_change_nothing() {
    let table = "(SELECT *, 1 AS w FROM random_points(700, 2))";
    for call in ["kmeans(t, 5", "fuzzy_kmeans(t, 5", "dirichlet(t", "dbscan(t, 3"] {
        let sql = |weight| {
            format!(
                "WITH t AS {table} SELECT id, cluster_id FROM {call}, features => ['x0', 'x1']{weight}) ORDER BY id"
            )
        };
        assert_eq!(numbers(&sql(", weight => 'w'")).await, numbers(&sql("")).await, "{call}");
    }
}

#[tokio::test]
async fn a_whole_weight_is_that_many_copies_in_dbscan() {
    for dims in [2, 40] {
        let table = weighted(1500, dims);
        let features = Vec::from_iter((0..dims).map(|axis| format!("x{axis}")));
        let features = format!("features => {}", pknn_udfs::sql_list(features));
        let eps = numbers(&format!("SELECT median(distance) FROM pknn({table}, 6, {features})"))
            .await[0][0]
            .unwrap();
        for options in ["", ", condition => neighbor_g <> g"] {
            // Copies would not meet that condition among themselves.
            let weight = if options.is_empty() { "w" } else { "least(w, 1)" };
            let table = format!("(SELECT * REPLACE ({weight} AS w) FROM {table})");
            let sql = |input: &str, weight| {
                format!(
                    "SELECT DISTINCT id, CAST(is_core AS INT), CASE WHEN cluster_id IS NOT NULL THEN min(id) OVER (PARTITION BY cluster_id) END
                     FROM dbscan({input}, {eps}, min_samples => {}, {features}{options}{weight}) WHERE w > 0 ORDER BY id",
                    if options.is_empty() { 9 } else { 3 }
                )
            };
            let found = numbers(&sql(&table, ", weight => 'w'")).await;
            assert!([0.0, 1.0].iter().all(|&core| found.iter().any(|row| row[1] == Some(core))));
            assert_eq!(found, numbers(&sql(&copies(&table), "")).await, "{dims} {options}");
        }
    }
}

fn with_holes(rows: usize, seed: u64) -> String {
    format!(
        "(SELECT id, CASE WHEN id % 7 > 0 THEN x0 END AS a, CASE WHEN id % 5 > 0 THEN x1 / 9 ELSE 'NaN'::DOUBLE END AS b, id % 2 AS g,
            nullif(chr(CAST(97 + id % {} AS INT)), 'b') AS c, id % 3 = 0 AS d FROM random_points({rows}, 2, clusters => 0, seed => {seed}))",
        4 + seed
    )
}

#[tokio::test]
async fn a_join_fills_scales_and_then_counts_categories_as_plain_sql_does() {
    let (base, queries) = (with_holes(300, 0), with_holes(60, 1));
    for (metric, standardizes, groups) in
        [("euclidean", true, ""), ("manhattan", true, "g"), ("euclidean", false, "g")]
    {
        let (same_group, partition_by) =
            if groups.is_empty() { ("0", "") } else { ("g", ", partition_by => 'g'") };
        let [sa, sb] = ["a", "b"]
            .map(|it| if standardizes { format!("stddev_pop({it})") } else { "1".into() });
        let gaps = "(q.a - r.a) / sa, (q.b - r.b) / sb";
        let differing = "CAST((q.c IS DISTINCT FROM r.c) AS INT) + CAST((q.d <> r.d) AS INT)";
        let distance = match metric {
            "euclidean" => format!("sqrt(pow(distance([{gaps}], [0, 0]), 2) + {differing})"),
            _ => format!("distance([{gaps}], [0, 0], 'manhattan') + {differing}"),
        };
        let filled = |table: &str| {
            format!(
                "(SELECT id, k, c, d, coalesce(a, ma) AS a, coalesce(nanvl(b, mb), mb) AS b FROM (SELECT *, {same_group} AS k FROM {table}) JOIN means ON k = mk)"
            )
        };
        let plain = format!(
            "WITH means AS (SELECT k AS mk, avg(a) AS ma, avg(b) FILTER (WHERE NOT isnan(b)) AS mb FROM (SELECT *, {same_group} AS k FROM {base}) GROUP BY k),
                r AS {}, q AS {}, scales AS (SELECT k, {sa} AS sa, {sb} AS sb FROM r GROUP BY k),
                pairs AS (SELECT q.id, {distance} AS gap FROM q JOIN r ON q.k = r.k JOIN scales ON scales.k = r.k)
             SELECT id, gap FROM pairs QUALIFY row_number() OVER (PARTITION BY id ORDER BY gap) <= 4 ORDER BY 1, 2",
            filled(&base),
            filled(&queries)
        );
        let ours = format!(
            "SELECT id, distance FROM pknn_join({queries}, {base}, 4, features => ['a', 'b'], missing => 'mean', categorical => ['c', 'd'],
                metric => '{metric}', standardize => {standardizes}{partition_by}) ORDER BY id, rank"
        );
        assert_close(&numbers(&ours).await, &numbers(&plain).await, &ours);
    }
}

#[tokio::test]
async fn a_stored_model_keeps_its_means_and_categories() {
    let (folder, table) = (tempfile::tempdir().unwrap(), with_holes(900, 0));
    for (options, ending) in
        [("", "parquet"), (", standardize => true", "json"), (", partition_by => 'g'", "json")]
    {
        let arguments = format!(
            "4, features => ['a', 'b'], missing => 'mean', categorical => ['c', 'd']{options}"
        );
        let (ctx, path) = (session(2, 100), folder.path().join(format!("model.{ending}")));
        let (path, columns) = (path.display(), "SELECT id, cluster_id, distance FROM");
        run(&ctx, &format!("COPY (SELECT * FROM kmeans_fit({table}, {arguments})) TO '{path}'"))
            .await;
        let fitted = numbers(&format!("{columns} kmeans({table}, {arguments}) ORDER BY id")).await;
        assert!(fitted.iter().all(|row| row[1].is_some()));
        assert_eq!(
            numbers(&format!("{columns} kmeans({table}, model => '{path}') ORDER BY id")).await,
            fitted
        );
        let again = numbers(&format!(
            "{columns} kmeans({table}, {arguments}, init => '{path}') ORDER BY id"
        ))
        .await;
        assert_close(&again, &fitted, &arguments);
    }
}

#[tokio::test]
async fn silhouettes_are_those_of_all_pairs_and_a_sample_comes_close() {
    let table = "(SELECT id, x0 / 6 - 80 AS x, x1 / 20 AS y, id % 2 AS g, CASE WHEN id = 5 THEN 9 WHEN id % 11 > 0 THEN CAST(x0 / 300 AS INT) END AS label
        FROM random_points(900, 2, clusters => 0))";
    for metric in ["euclidean", "manhattan", "cosine", "haversine"] {
        let plain = format!(
            "WITH t AS {table}, means AS (SELECT p.id, p.label = q.label AS is_own, avg(distance([p.x, p.y], [q.x, q.y], '{metric}')) AS mean
                FROM t p JOIN t q ON p.g = q.g AND p.id <> q.id GROUP BY p.id, p.label, q.label),
             ends AS (SELECT id, min(mean) FILTER (WHERE is_own) AS a, min(mean) FILTER (WHERE NOT is_own) AS b FROM means GROUP BY id)
             SELECT id, CASE WHEN a IS NULL AND b IS NOT NULL THEN 0 ELSE (b - a) / greatest(a, b) END FROM ends ORDER BY id"
        );
        let ours = |size| {
            format!(
                "SELECT id, silhouette FROM silhouette({table}, 'label', features => ['x', 'y'], metric => '{metric}', partition_by => 'g', sample_size => {size}) ORDER BY id"
            )
        };
        let (exact, sampled) = (numbers(&ours(450)).await, numbers(&ours(2)).await);
        assert_close(&exact, &numbers(&plain).await, metric);
        let mean = |rows: &Numbers| rows.iter().filter_map(|row| row[1]).sum::<f64>() / 900.0;
        assert!(exact != sampled && (mean(&exact) - mean(&sampled)).abs() < 0.05, "{metric}");
    }
}

#[tokio::test]
async fn spilled_and_on_workers() {
    let table = format!("(SELECT *, id % 4 / 3.0 AS w FROM {})", with_holes(16_000, 0));
    let arguments =
        "features => ['a', 'b'], missing => 'mean', categorical => 'c', standardize => true";
    same_within(
        3 << 20,
        [
            format!("SELECT id, cluster_id, distance FROM kmeans({table}, 3, {arguments}, weight => 'w', max_iter => 3)"),
            format!("SELECT id, cluster_id FROM dbscan({table}, 0.05, {arguments}, weight => 'w', partition_by => 'g')"),
            format!("SELECT id, silhouette FROM silhouette({table}, 'd', {arguments}, sample_size => 200)"),
        ],
    )
    .await;
}

#[tokio::test]
async fn parts_get_their_shares_of_every_class_and_a_seed_varies_them() {
    let table = "(SELECT id, x0, x1, CAST(sqrt(id % 25) AS INT) AS class, CAST(sqrt(id * 30) AS INT) AS patient FROM random_points(2000, 2, clusters => 0))";
    let ways = [
        ("features => 'class'", 2.0),
        ("features => ['class', 'x0']", 12.0),
        ("features => 'class', block_rows => 4", 12.0),
        ("features => 'class', method => 'load'", 12.0),
        ("features => 'class', block_by => 'patient'", 20.0),
    ];
    for (arguments, slack) in ways {
        let mut splits = Vec::new();
        for seed in ["", ", seed => 1", ", seed => 2"]
            .into_iter()
            .take(if arguments.contains("load") { 1 } else { 3 })
        {
            let call = format!("balance({table}, shares => [0.7, 0.2, 0.1], {arguments}{seed})");
            let sql = format!(
                "SELECT part, count(*), sum(count(*)) OVER (PARTITION BY class) FROM (SELECT part, unnest([class, -1]) AS class FROM {call}) GROUP BY class, part"
            );
            let counts = numbers(&sql).await;
            assert_eq!(counts.len(), 18, "{call}");
            for row in counts {
                let [part, rows, all] = [0, 1, 2].map(|at| row[at].unwrap());
                assert!(
                    (rows - all * [0.7, 0.2, 0.1][part as usize]).abs() <= slack,
                    "{call}: {row:?}"
                );
            }
            let split = numbers(&format!("SELECT id, part FROM {call} ORDER BY id")).await;
            let differs =
                |other: &Numbers| other.iter().zip(&split).filter(|(a, b)| a != b).count() > 200;
            assert!(splits.iter().all(differs), "{call}");
            splits.push(split);
        }
    }
    let spread = format!(
        "SELECT max(n) - min(n) FROM (SELECT class, count(*) AS n FROM (SELECT part, unnest([class, -1]) AS class FROM balance({table}, 7, features => 'class', seed => 3))
         GROUP BY class, part) GROUP BY class"
    );
    assert!(numbers(&spread).await.iter().all(|row| row[0] <= Some(1.0)));
}
