//! Partitions, modes and empty results, for a host that only calls `register`.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use datafusion::dataframe::DataFrameWriteOptions;
use datafusion::prelude::SessionContext;
use proptest::prelude::*;
use tempfile::TempDir;

use super::{file_names, ids_by_folder, layout};
use crate::cluster::coordinator_of;
use crate::fixtures::{block_on, error_of, run, seeded, session};
use crate::workers::{WorkerProcess, urls};

const OVERWRITE: &str = "OPTIONS (mode 'overwrite')";
const APPEND: &str = "OPTIONS (mode 'append')";
/// Two clusters, and noise.
const CLUSTERED: &str = "dbscan((SELECT * FROM (VALUES (0, 0.0), (1, 0.1), (2, 5.0), (3, 5.1), (4, 9.0)) t(id, x)), 0.5, min_samples => 2)";

struct Out {
    ctx: SessionContext,
    path: PathBuf,
    _parent: TempDir,
}

impl Out {
    fn new() -> Self {
        let parent = tempfile::tempdir().unwrap();
        Self { ctx: session(2, 3), path: parent.path().join("out"), _parent: parent }
    }

    fn sql(&self, query: &str, rest: &str) -> String {
        format!("COPY ({query}) TO '{}/' STORED AS PARQUET {rest}", self.path.display())
    }

    /// Returns the layout afterwards.
    async fn copy(&self, query: &str, rest: &str) -> String {
        run(&self.ctx, &self.sql(query, rest)).await;
        layout(&self.path)
    }

    async fn error(&self, query: &str, rest: &str) -> String {
        error_of(&self.ctx, &self.sql(query, rest)).await
    }

    async fn read(&self, columns: &str, rest: &str) -> String {
        let path = self.path.display();
        let sql = format!("SELECT {columns} FROM lof('{path}/', 1, features => 'id') {rest}");
        run(&self.ctx, &sql).await.text()
    }
}

#[tokio::test]
async fn noise_has_a_folder_of_its_own() {
    assert_eq!(
        Out::new().copy(&format!("SELECT * FROM {CLUSTERED}"), "PARTITIONED BY (cluster_id)").await,
        "cluster_id=0:[0, 1] cluster_id=1:[2, 3] cluster_id=__HIVE_DEFAULT_PARTITION__:[4]"
    );
}

#[tokio::test]
async fn every_type_of_key_keeps_null_apart() {
    for (value, folder) in [
        ("''", ""),
        ("false", "false"),
        ("0.5", "0.5"),
        ("-1.50::DECIMAL(5, 2)", "-1.50"),
        ("DATE '1970-01-01'", "1970-01-01"),
        ("arrow_cast(DATE '2026-02-01', 'Date64')", "2026-02-01"),
        ("TIMESTAMP '2026-02-01 10:30:00'", "2026-02-01T10%3A30%3A00"),
        ("arrow_cast('a/b=c%', 'Dictionary(Int8, Utf8)')", "a%2Fb%3Dc%25"),
    ] {
        let query =
            format!("SELECT value AS id, CASE WHEN value = 0 THEN {value} END AS k FROM range(2)");
        let out = Out::new();
        out.copy(&query, "PARTITIONED BY (k)").await;
        let expected =
            [(format!("k={folder}"), vec![0]), ("k=__HIVE_DEFAULT_PARTITION__".into(), vec![1])];
        assert_eq!(ids_by_folder(&out.path), expected.into());
    }
}

#[tokio::test]
async fn odd_texts_read_back() {
    let rows =
        "SELECT * FROM (VALUES (0, NULL), (1, ''), (2, 'a/b'), (3, 'a%2Fb'), (4, 'x=y'), (5, '..'),
        (6, ' São 東京 '), (7, 'a' || chr(10) || '#1'), (8, '_*?[+]')) t(id, k)";
    let out = Out::new();
    out.copy(rows, "PARTITIONED BY (k)").await;
    let expected = run(&out.ctx, &format!("SELECT id, k, k IS NULL AS n FROM ({rows})")).await;
    assert_eq!(out.read("id, k, k IS NULL AS n", "ORDER BY id").await, expected.text());
}

#[tokio::test]
async fn mistakes_are_named_and_write_nothing() {
    let out = Out::new();
    for (query, rest, expected) in [
        ("SELECT 1 AS id, [1] AS k", "PARTITIONED BY (k)", "cannot name folders"),
        ("SELECT 1 AS k", "PARTITIONED BY (k)", "leaves no column"),
        ("SELECT 1 AS id, 1 AS k", "PARTITIONED BY (k, k)", "twice"),
        ("SELECT 1 AS id, '__HIVE_DEFAULT_PARTITION__' AS k", "PARTITIONED BY (k)", "as NULL"),
        ("SELECT 1 AS id, repeat('x', 300) AS k", "PARTITIONED BY (k)", "too long"),
        ("SELECT 1 AS id", "OPTIONS (mode 'replace')", "'overwrite' or 'append'"),
    ] {
        let error = out.error(query, rest).await;
        assert!(error.contains(expected), "{error}");
    }
    let to_file = format!("COPY (SELECT 1) TO '{}/a.csv' {APPEND}", out.path.display());
    assert!(error_of(&out.ctx, &to_file).await.contains("cannot append to the file"));
    assert!(!out.path.exists());
}

#[tokio::test]
async fn a_second_copy_needs_a_mode_and_overwriting_removes_only_data() {
    let (out, rows) = (Out::new(), "SELECT value AS id FROM range(2)");
    out.copy(rows, "").await;
    let error = out.error(rows, "").await;
    assert!(error.contains(OVERWRITE) && error.contains(APPEND), "{error}");
    assert_eq!(out.copy(rows, APPEND).await, ":[0, 0, 1, 1]");

    let kept = ["Makefile", "README", "_SUCCESS", "notes.txt", "_tmp/a.csv", ".git/b.json"];
    for name in kept.iter().chain(&["old/a.csv.gz", "old/license_plates.csv", "000000_0"]) {
        fs::create_dir_all(out.path.join(name).parent().unwrap()).unwrap();
        fs::write(out.path.join(name), if *name == "000000_0" { "PAR1" } else { "text" }).unwrap();
    }
    assert!(out.error("SELECT 1 / (value - 8) FROM range(9)", OVERWRITE).await.contains("zero"));
    assert_eq!(layout(&out.path), ":[0, 0, 1, 1]");
    assert_eq!(out.copy("SELECT 7 AS id", OVERWRITE).await, ":[7]");
    assert_eq!(file_names(&out.path).len(), kept.len() + 1);
    assert!(kept.iter().all(|name| out.path.join(name).exists()) && !out.path.join("old").exists());

    fs::create_dir(out.path.join("_delta_log")).unwrap();
    assert!(out.error(rows, OVERWRITE).await.contains("Delta Lake"));
}

#[tokio::test]
async fn a_folder_may_replace_itself() {
    let out = Out::new();
    out.copy("SELECT value AS id, value * 1.0 AS x FROM range(9)", "").await;
    let query = format!("SELECT id + 10 AS id FROM lof('{}/', 2) WHERE id > 6", out.path.display());
    assert_eq!(out.copy(&query, OVERWRITE).await, ":[17, 18]");
}

#[tokio::test]
async fn a_name_is_never_a_pattern() {
    let mut out = Out::new();
    out.copy("SELECT 1 AS id", "").await;
    let parent = out.path.clone();
    out.path.push("run [1]*#?");
    out.copy("SELECT 2 AS id", OVERWRITE).await;
    assert_eq!(layout(&parent), ":[1] run [1]*#?:[2]");
}

#[tokio::test]
async fn a_result_column_is_known_by_its_origin_or_its_name() {
    let (few, plain) = ("random_points(9, 1)", "range(1) t(id)");
    for (key, from, is_result) in [
        ("cluster_id AS k", CLUSTERED, true),
        ("coalesce(cluster_id, -1) AS k", &format!("(SELECT * FROM {CLUSTERED}) c"), true),
        ("lof > 2 AS k", &format!("lof({few}, 2) WHERE id < 5"), true),
        ("p_part AS p_part", &format!("balance({few}, 2, prefix => 'p_')"), true),
        ("rank AS k", &format!("{plain} JOIN pknn({few}, 1) USING (id)"), true),
        ("0 AS part", plain, true),
        ("0 AS old_cluster_id", plain, true),
        ("0 AS body_part", plain, false),
        ("'bolt' AS part", plain, false),
        ("id % 2 AS k", CLUSTERED, false),
    ] {
        let (out, name) = (Out::new(), key.rsplit(' ').next().unwrap());
        let stale = out.path.join(format!("{name}=stale/a.csv"));
        fs::create_dir_all(stale.parent().unwrap()).unwrap();
        fs::write(&stale, "id\n1\n").unwrap();
        let rest = format!("PARTITIONED BY ({name}) {OVERWRITE}");
        out.copy(&format!("SELECT id, {key} FROM {from}"), &rest).await;
        assert_eq!(!stale.exists(), is_result, "{key}");
    }
}

#[tokio::test]
async fn another_writers_spelling_is_the_same_partition() {
    let out = Out::new();
    out.copy("SELECT 1 AS id, 'é :' AS k", "PARTITIONED BY (k)").await;
    fs::rename(out.path.join("k=é %3A"), out.path.join("k=%C3%A9%20:")).unwrap();
    let rest = format!("PARTITIONED BY (k) {OVERWRITE}");
    assert_eq!(out.copy("SELECT 2 AS id, 'é :' AS k", &rest).await, "k=é %3A:[2]");
}

proptest! {
    #![proptest_config(seeded(12))]

    /// Against a map from folders to ids. Day 1 is a prefix of day 10, and must not be taken for it.
    #[test]
    fn any_run_of_statements_leaves_what_the_rules_say(
        (columns, depth) in prop::sample::select(vec![
            (["month", "day"], 2), (["day", "cluster_id"], 1), (["part", "day"], 0),
        ]),
        statements in prop::collection::vec((
            prop::sample::select(vec!["", APPEND, OVERWRITE]),
            prop::collection::vec(prop::array::uniform2(prop::sample::select(vec![1, 10, 2])), 1..5),
        ), 2..6),
    ) {
        let (out, [a, b]) = (Out::new(), columns);
        let (mut expected, mut ids) = (BTreeMap::<String, Vec<i64>>::new(), 0..);
        let scope = |folder: &str| folder.split('/').take(depth).collect::<Vec<_>>().join("/");
        for (mode, keys) in statements {
            let rows: Vec<_> = keys.into_iter().zip(&mut ids).collect();
            let folders: Vec<_> = rows.iter().map(|([x, y], _)| format!("{a}={x}/{b}={y}")).collect();
            let values: Vec<_> = rows.iter().map(|([x, y], id)| format!("({id}, {x}, {y})")).collect();
            let query = format!("SELECT * FROM (VALUES {}) t(id, {a}, {b})", values.join(", "));
            let rest = format!("PARTITIONED BY ({a}, {b}) {mode}");
            let is_in_scope = |old: &String| folders.iter().any(|new| scope(new) == scope(old));
            if mode.is_empty() && expected.keys().any(is_in_scope) {
                prop_assert!(block_on(out.error(&query, &rest)).contains("already holds data"));
            } else {
                block_on(out.copy(&query, &rest));
                expected.retain(|old, _| mode != OVERWRITE || !is_in_scope(old));
                for (folder, (_, id)) in folders.iter().zip(&rows) {
                    expected.entry(folder.clone()).or_default().push(*id);
                }
            }
            prop_assert_eq!(&ids_by_folder(&out.path), &expected);
            prop_assert!(file_names(&out.path).iter().all(|name| name.ends_with(".parquet")));
        }
    }
}

#[tokio::test]
async fn no_rows_make_an_empty_table_and_replace_no_day() {
    let rows = "SELECT value AS id, value AS day, 0 AS cluster_id FROM range(2)";
    let none = format!("{rows} WHERE value < 0");
    for (by, full, is_emptied) in [
        ("", ":[0, 1]", true),
        ("PARTITIONED BY (cluster_id)", "cluster_id=0:[0, 1]", true),
        ("PARTITIONED BY (day)", "day=0:[0] day=1:[1]", false),
    ] {
        let out = Out::new();
        assert_eq!(out.copy(&none, by).await, ":[]");
        assert_eq!(out.copy(&none, &format!("{by} {APPEND}")).await, ":[]");
        assert_eq!(file_names(&out.path).len(), 1);
        assert!(out.read("count(id) + count(day) + count(cluster_id)", "").await.contains("| 0 "));
        assert_eq!(out.copy(rows, by).await, full);
        assert_eq!(out.copy(&none, &format!("{by} {APPEND}")).await, full);
        let left = out.copy(&none, &format!("{by} {OVERWRITE}")).await;
        assert_eq!(left, if is_emptied { ":[]" } else { full });
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_follow_the_same_rules() {
    let workers = [(); 2].map(|()| WorkerProcess::start(&["--threads", "2"]));
    let out = Out { ctx: coordinator_of(&urls(&workers)), ..Out::new() };
    let query = |day, filter| {
        format!(
            "SELECT id, {day} AS day, nullif(rank, 2) AS r FROM pknn(random_points(3, 1), 2) WHERE {filter}"
        )
    };
    let by = format!("PARTITIONED BY (day, r) {OVERWRITE}");
    let plan = run(&out.ctx, &format!("EXPLAIN {}", out.sql(&query(1, "true"), &by))).await.text();
    assert!(plan.contains("StageExec]") && plan.contains("replaces ./day=../"), "{plan}");

    assert_eq!(out.copy(&query(1, "distance < 0"), &by).await, ":[]");
    let first = "day=1/r=1:[0, 1, 2] day=1/r=__HIVE_DEFAULT_PARTITION__:[0, 1, 2]";
    assert_eq!(out.copy(&query(1, "true"), &by).await, first);
    out.copy(&query(2, "true"), &by).await;
    let both = format!("{first} day=2/r=1:[0, 1, 2]");
    assert_eq!(out.copy(&query(2, "rank = 1"), &by).await, both);
    assert!(
        out.error(&query(2, "true"), "PARTITIONED BY (day, r)").await.contains("already holds")
    );
    assert_eq!(layout(&out.path), both);
    assert!(file_names(&out.path).iter().all(|name| name.ends_with(".parquet")));
}

#[tokio::test]
async fn a_dataframe_and_an_insert_append() {
    let out = Out::new();
    let (path, rows) = (format!("{}/", out.path.display()), "SELECT 1 AS id, NULL::BIGINT AS k");
    for _ in 0..2 {
        let options = DataFrameWriteOptions::new().with_partition_by(vec!["k".into()]);
        out.ctx.sql(rows).await.unwrap().write_parquet(&path, options, None).await.unwrap();
    }
    let table = "CREATE EXTERNAL TABLE t(id BIGINT, k BIGINT) STORED AS PARQUET PARTITIONED BY (k)";
    run(&out.ctx, &format!("{table} LOCATION '{path}'")).await;
    run(&out.ctx, &format!("INSERT INTO t {rows}")).await;
    assert_eq!(layout(&out.path), "k=__HIVE_DEFAULT_PARTITION__:[1, 1, 1]");
}
