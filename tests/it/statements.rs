//! The statement around a function gives its unlimited answer under a tight memory limit.

use std::path::Path;

use arrow::util::display::array_value_to_string;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;
use parquet::file::metadata::ParquetMetaDataReader;

use crate::fixtures::{Outcome, error_of, run, session};
use crate::fuzzing::cases;
use crate::resources::until_released;

const LIMIT: usize = 3 << 20;
/// Too many to sort, group or hash within the limit.
const ROWS: &str = "(SELECT value AS id, value * 7919 % 30011 AS a, nullif(value % 997, 0) AS b, arrow_cast(lpad((value * 31 % 20011)::TEXT, 20, 'x'), 'Utf8View') AS t FROM range(40000))";

fn limited(bytes: usize, threads: usize) -> SessionContext {
    let ctx = session(threads, 8192);
    pknn::limit_memory(&ctx, bytes).unwrap();
    // So small a limit would leave one partition.
    ctx.state_ref().write().config_mut().options_mut().execution.target_partitions = threads;
    ctx
}

fn lines(outcome: &Outcome) -> Vec<String> {
    let rows = outcome.batches.iter().flat_map(|batch| {
        (0..batch.num_rows()).map(|row| {
            let cells = batch.columns().iter().map(|it| array_value_to_string(it, row).unwrap());
            cells.collect::<Vec<_>>().join("|")
        })
    });
    rows.collect()
}

fn spill_count(plan: &dyn ExecutionPlan) -> usize {
    let own = plan.metrics().and_then(|metrics| metrics.spill_count()).unwrap_or(0);
    own + plan.children().into_iter().map(|child| spill_count(&**child)).sum::<usize>()
}

/// Rows must come in the same order if the statement ends in one.
async fn check(ctx: &SessionContext, sql: &str) -> Outcome {
    let outcome = run(ctx, sql).await;
    let [mut found, mut expected] = [&outcome, &run(&session(2, 8192), sql).await].map(lines);
    if !sql.rsplit(')').next().unwrap().contains("ORDER BY") {
        found.sort();
        expected.sort();
    }
    assert!(!found.is_empty() && found == expected, "{sql}");
    until_released(ctx).await;
    outcome
}

#[tokio::test]
async fn fuzzed_statements_around_each_function() {
    const POINTS: &str = "random_points(12000, 2)";
    const TEXTS: &str =
        "(SELECT id, concat('w', id % 97, ' v', id % 13) AS text FROM random_points(12000, 2))";
    // Each has an id, a whole number and a measure.
    let calls = [
        format!("id, neighbor_id AS n, distance AS m FROM pknn({POINTS}, 2)"),
        format!(
            "id, neighbor_id AS n, distance AS m FROM pknn_join({POINTS}, random_points(500, 2, seed => 1), 2)"
        ),
        format!("id, neighbor_id AS n, distance AS m FROM lsh_knn({POINTS}, 2)"),
        format!("id, id % 50 AS n, lof AS m FROM lof({POINTS}, 4)"),
        format!("id, cluster_id AS n, x0 AS m FROM dbscan({POINTS}, 1)"),
        format!("id, cluster_id AS n, distance AS m FROM kmeans({POINTS}, 5, max_iter => 2)"),
        format!(
            "id, cluster_id AS n, memberships[1] AS m FROM fuzzy_kmeans({POINTS}, 3, max_iter => 2)"
        ),
        format!("id, cluster_id AS n, x1 AS m FROM dirichlet({POINTS}, max_iter => 1)"),
        format!("id, part AS n, x0 AS m FROM balance({POINTS}, 4)"),
        format!("id, id % 9 AS n, vector['values'][1] AS m FROM vectorize({TEXTS})"),
        format!("id, topic_id AS n, topic_weights[1] AS m FROM lda({TEXTS}, 2, max_iter => 1)"),
    ];
    let statements = [
        "SELECT * FROM r ORDER BY m DESC, id, n",
        "SELECT * FROM r ORDER BY pad, n, m LIMIT 9000",
        "SELECT pad, n, count(*), max(m) FROM r GROUP BY pad, n",
        "SELECT DISTINCT pad, m FROM r ORDER BY 2, 1",
        "SELECT r.*, p.x0 FROM r JOIN (SELECT *, repeat('p', 99) || id AS q FROM random_points(12000, 2)) p ON p.id = r.id AND length(q || pad) > 0",
        "SELECT * FROM r QUALIFY row_number() OVER (PARTITION BY n ORDER BY m, id) <= 2",
        "SELECT pad, lag(m) OVER w, max(n) OVER (w ROWS 2 PRECEDING) FROM r WINDOW w AS (ORDER BY id, n)",
        "SELECT pad, count(*) OVER (PARTITION BY id / 7) FROM r",
    ];
    let mut spills = 0;
    let pairs = calls.iter().cycle().zip(statements.iter().cycle());
    for (mut fuzzer, (call, statement)) in cases(calls.len() as u64).zip(pairs) {
        let threads = *fuzzer.pick(&[1, 2, 4]);
        let sql = format!("WITH r AS (SELECT lpad(id::TEXT, 150, '.') AS pad, {call}) {statement}");
        let outcome =
            check(&limited((2 << 20) * threads + fuzzer.below(1 << 20), threads), &sql).await;
        spills += spill_count(&*outcome.plan);
    }
    assert!(spills > 0);
}

#[tokio::test]
async fn a_join_that_does_not_fit_is_merged_with_the_same_rows() {
    let other = "(SELECT value * 2 AS id, nullif(value % 30000, 5) AS a, CASE WHEN value % 2 = 0 THEN 0.0 ELSE -0.0 END + value / 2 AS f FROM range(40000))";
    let joins = [
        "SELECT l.t, r.id FROM l JOIN r ON l.a = r.a",
        "SELECT l.t, r.id FROM l LEFT JOIN r ON l.a = r.a AND l.id < r.id",
        "SELECT l.t, r.id FROM l FULL JOIN r ON l.id = r.id AND l.b IS NOT DISTINCT FROM r.a % 997",
        "SELECT l.t, r.id FROM l RIGHT JOIN r ON -(l.a::DOUBLE) = -r.f",
        "SELECT t FROM l WHERE EXISTS (SELECT 1 FROM r WHERE r.a = l.a AND r.id <> l.id)",
        "SELECT t FROM l WHERE NOT EXISTS (SELECT 1 FROM r WHERE r.id = l.a)",
        "SELECT t FROM l WHERE b = 1 OR EXISTS (SELECT 1 FROM r WHERE r.id = l.a)",
        "SELECT r.id, l.t FROM l JOIN (SELECT * FROM r ORDER BY id LIMIT 39999) r ON l.a = r.a ORDER BY r.id, t",
        "SELECT count(*) FROM (SELECT 1 FROM l JOIN (SELECT a FROM r UNION ALL SELECT id FROM r) u ON l.a = u.a LIMIT 12345)",
    ];
    for (join, threads) in joins.into_iter().zip([1, 2, 3].into_iter().cycle().skip(1)) {
        let sql = format!("WITH l AS {ROWS}, r AS {other} {join}");
        assert!(
            check(&limited(2 << 20, threads), &sql).await.counter("merged_partitions") > 0,
            "{join}"
        );
    }
    let sql = format!("WITH l AS {ROWS}, r AS {other} {}", joins[1]);
    assert_eq!(check(&limited(64 << 20, 2), &sql).await.counter("merged_partitions"), 0);
}

#[tokio::test]
async fn rows_that_are_far_wider_than_any_estimate() {
    let rows = "(SELECT value AS id, repeat(md5(value::TEXT), 100) AS t FROM range(8000))";
    for query in [
        "SELECT md5(t) FROM (SELECT t FROM r GROUP BY t)",
        "SELECT id, left(t, 9) FROM r ORDER BY t",
    ] {
        check(&limited(8 << 20, 2), &format!("WITH r AS {rows} {query}")).await;
    }
}

#[tokio::test]
async fn what_cannot_spill_is_refused_by_name() {
    let ctx = limited(LIMIT, 2);
    for (columns, cause) in [
        ("ntile(4) OVER (ORDER BY t)", "the window ntile"),
        ("max(t) OVER ()", "the window max"),
        ("array_agg(array_repeat(id, 30))", "median or array_agg"),
    ] {
        let error = error_of(&ctx, &format!("SELECT {columns} FROM {ROWS}")).await;
        assert!(error.contains(cause) && error.contains("eeds over"), "{error}");
    }
    let large = "(SELECT *, repeat('ab ', CASE id WHEN 7 THEN 4000000 ELSE 1 END) AS note FROM random_points(20, 2))";
    for call in [
        format!("lof({large}, 3)"),
        format!("pknn({large}, 3, keep => 'note')"),
        format!("vectorize({large})"),
    ] {
        let error = error_of(&ctx, &format!("SELECT * FROM {call}")).await;
        assert!(
            error.contains("'note' holds 11.4 MB in the row with id 7, which needs"),
            "{error}"
        );
    }
    let error =
        error_of(&ctx, "SELECT * FROM balance(random_points(9000, 1), 4096, bins => 4000)").await;
    assert!(
        error.contains("the counts of 4096 parts") && error.contains("they need 750"),
        "{error}"
    );
}

#[tokio::test]
async fn clusters_of_rows_that_carry_much_are_the_same() {
    let texts =
        "(SELECT *, id % 3 AS g, repeat('x', 2000) || id AS note FROM random_points(3000, 2))";
    for call in [
        format!("kmeans({texts}, 4, features => ['x0', 'x1'])"),
        format!("kmeans({texts}, 4, partition_by => 'g', standardize => true)"),
        format!("dirichlet({texts}, features => ['x0', 'x1'], max_iter => 2)"),
    ] {
        check(&limited(LIMIT, 2), &format!("SELECT * FROM {call}")).await;
    }
}

#[tokio::test]
async fn many_columns_come_back_as_they_went_in() {
    let types = ["BIGINT", "REAL", "TEXT", "DATE", "DOUBLE", "SMALLINT", "TIMESTAMP", "INT"];
    let column =
        |at: usize| format!("nullif(id + {at}, id * 2)::INT::{} AS c{at}", types[at % types.len()]);
    let columns: Vec<_> = (0..40).map(column).collect();
    let input = format!(
        "(SELECT id, nullif(x0, x0 * (id % 9)) AS x0, x1, {} FROM random_points(900, 2))",
        columns.join(", ")
    );
    let expected = lines(
        &run(&session(1, 8192), &format!("SELECT * FROM {input} WHERE id > 3 ORDER BY id")).await,
    );
    for (call, added) in [
        ("kmeans(t, 3,", "cluster_id, distance"),
        ("lof(t, 3,", "k_distance, lrd, lof"),
        ("lof(t, 3, reference => random_points(50, 2),", "k_distance, lrd, lof"),
        ("dbscan(t, 5,", "cluster_id, is_core"),
    ] {
        let sql = format!(
            "WITH t AS {input} SELECT * EXCEPT ({added}) FROM {call} features => ['x0', 'x1']) WHERE id > 3 ORDER BY id"
        );
        assert!(lines(&run(&limited(LIMIT, 2), &sql).await) == expected, "{call}");
    }
}

fn row_groups(path: &Path) -> Vec<i64> {
    let footer = ParquetMetaDataReader::new().parse_and_finish(&std::fs::File::open(path).unwrap());
    footer.unwrap().row_groups().iter().map(|group| group.total_byte_size()).collect()
}

#[tokio::test]
async fn row_groups_are_cut_by_bytes_and_a_large_one_is_read_from_disk() {
    let folder = tempfile::tempdir().unwrap();
    let [cut, whole] = ["cut.parquet", "whole.parquet"].map(|name| folder.path().join(name));
    // The first rows say nothing of the others' width.
    let rows = "SELECT id, CASE WHEN id >= 5000 THEN array_repeat(x0, 200) END AS v, lpad(id::TEXT, 30, '.') AS t FROM random_points(8000, 2) ORDER BY id";
    let options = "OPTIONS (compression 'uncompressed', dictionary_enabled false)";
    run(&limited(LIMIT, 2), &format!("COPY ({rows}) TO '{}' {options}", cut.display())).await;
    run(&session(2, 8192), &format!("COPY ({rows}) TO '{}' {options}", whole.display())).await;
    assert!(row_groups(&cut).iter().all(|&bytes| bytes < 1 << 20));
    assert!(matches!(row_groups(&whole)[..], [bytes] if bytes > 4 << 20));

    let sums = "count(*), max(t), sum(id), min(v[200])";
    let expected = lines(&run(&session(1, 8192), &format!("SELECT {sums} FROM ({rows})")).await);
    for path in [cut, whole] {
        let sql = format!("SELECT {sums} FROM balance('{}', 2, features => 'id')", path.display());
        assert_eq!(lines(&check(&limited(LIMIT, 2), &sql).await), expected);
    }
}

#[tokio::test]
async fn many_folders_each_get_one_file_in_the_order_of_the_query() {
    for format in ["PARQUET", "CSV"] {
        let (folder, ctx) = (tempfile::tempdir().unwrap(), limited(LIMIT, 2));
        let target =
            format!("'{}/' STORED AS {format} PARTITIONED BY (p)", folder.path().display());
        let sql =
            format!("COPY (SELECT id, t, b % 70 AS p FROM {ROWS} ORDER BY id DESC) TO {target}");
        assert_eq!(lines(&run(&ctx, &sql).await), ["40000"]);
        let files = glob::glob(&format!("{}/*/*", folder.path().display())).unwrap();
        assert_eq!(files.count(), 71);

        let (file, plain) =
            (glob::glob(&format!("{}/p=33/*", folder.path().display())), session(1, 8192));
        let sql =
            format!("SELECT id, t FROM '{}'", file.unwrap().next().unwrap().unwrap().display());
        let expected = format!("SELECT id, t FROM {ROWS} WHERE b % 70 = 33 ORDER BY id DESC");
        let plain = plain.enable_url_table();
        assert_eq!(lines(&run(&plain, &sql).await), lines(&run(&plain, &expected).await));
    }
}
