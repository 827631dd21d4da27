//! `--set`: a value keeps its meaning, and a name without one never reaches a path.

use std::process::Output;

use crate::command::{failure, pknn, success};

/// The 30th of January to the 3rd of February, as each type that users keep days in.
const DAYS: &str = "CREATE TABLE t AS SELECT d, d::TIMESTAMP AS ts, to_char(d, '%Y%m%d') AS s,
    to_char(d, '%Y%m%d')::INT AS n, 0.5 * value AS x FROM (SELECT DATE '2026-01-30' + value AS d, value FROM range(5))";

fn run(value: &str, script: &str) -> Output {
    pknn(&["-q", "--format", "csv", "--set", &format!("V={value}"), "-c", script]).output().unwrap()
}

/// Each case is an expression, and what it prints.
fn check(value: &str, cases: &[(&str, &str)]) {
    let queries: String = cases.iter().map(|(sql, _)| format!("; SELECT {sql} AS a")).collect();
    let printed = success(run(value, &format!("{DAYS}{queries}")));
    let found = cases.iter().map(|(sql, _)| *sql).zip(printed.lines().skip(1).step_by(2));
    assert_eq!(Vec::from_iter(found), cases);
}

#[test]
fn digits_that_spell_a_date_are_that_date_and_still_a_number() {
    let (date, midnight) = ("2026-02-01", "2026-02-01T00:00:00");
    check(
        "20260201",
        &[
            ("$V::DATE", date),
            ("CAST((${V}) AS DATE)", date),
            ("TRY_CAST($V AS DATE)", date),
            ("arrow_cast($V, 'Date32')", date),
            ("to_date($V)", date),
            ("to_date($V, '%Y%m%d')", date),
            ("to_date($V, '%Y%d%m')", "2026-01-02"),
            ("$V::TIMESTAMP", midnight),
            ("to_timestamp($V)", midnight),
            ("to_timestamp($V, '%Y%m%d')", midnight),
            ("(SELECT count(*) FROM t WHERE d = $V)", "1"),
            ("(SELECT count(*) FROM t WHERE $V <= d)", "3"),
            ("(SELECT count(*) FROM t WHERE d IN ($V, NULL))", "1"),
            ("(SELECT count(*) FROM t WHERE d BETWEEN $V::DATE - 1 AND $V)", "2"),
            ("(SELECT count(*) FROM t WHERE ts::DATE < $V AND s < $V AND n < $V)", "2"),
            ("(SELECT count(*) FROM lof((SELECT x FROM t WHERE d >= $V), 1))", "3"),
            ("$V + 1", "20260202"),
            (
                "(SELECT count(*) FROM (SELECT * FROM random_points(3, 1, seed => $V) LIMIT $V))",
                "3",
            ),
            ("$V::BIGINT::DATE > DATE '9999-01-01'", "true"),
        ],
    );
    check("20260201123005", &[("$V::TIMESTAMP", "2026-02-01T12:30:05")]);
    check("202602011230", &[("to_timestamp($V)", "2026-02-01T12:30:00")]);
    check("260201", &[("to_date($V, '%y%m%d')", date)]);
}

#[test]
fn counts_of_days_and_seconds_stay_counts() {
    check("3650", &[("DATE '2026-02-01' - $V", "2016-02-04")]);
    let noon = "2026-02-01T12:00:00";
    check("1769947200", &[("to_timestamp($V)", noon), ("$V::TIMESTAMP", noon)]);
}

#[test]
fn a_number_that_would_count_from_1970_unasked_is_refused() {
    for (value, query) in [
        ("202602", "SELECT * FROM t WHERE d >= $V"),
        ("20260231", "SELECT $V::DATE"),
        ("2026020112", "SELECT $V::TIMESTAMP"),
        ("1230", "SELECT $V::TIME"),
        ("20260201", "SELECT ($V - 1)::DATE"),
        ("20260201", "SELECT (SELECT $V)::DATE"),
        ("20260201", "CREATE TABLE p AS SELECT $V AS day; SELECT day::DATE FROM p"),
        ("20260201", "WITH p AS (SELECT $V AS day) SELECT * FROM t, p WHERE d = day"),
        ("20260201", "SELECT to_date(day) FROM (VALUES ($V)) p(day)"),
    ] {
        let error = failure(run(value, &format!("{DAYS}; {query}")));
        assert!(error.contains("to_date('$V', '%Y%m%d')"), "{query}: {error}");
    }
}

#[test]
fn no_digit_is_lost() {
    let long = "123456789012345678901234567890";
    check(long, &[("$V", long), ("$V::DECIMAL(38, 0)", long)]);
    check("-1234567890123456.78", &[("CAST($V AS DECIMAL(20, 2))", "-1234567890123456.78")]);
    check(
        "1.10",
        &[
            ("$V::TEXT", "1.10"),
            ("'v' || $V", "v1.10"),
            ("concat('v', $V)", "v1.10"),
            ("$V * 2", "2.2"),
        ],
    );
    let versions = "SELECT count(*) AS n FROM (VALUES ('1.1'), ('1.10')) t(v) WHERE v = ";
    assert!(failure(run("1.10", &format!("{versions} $V"))).contains("Write '$V'"));
    assert_eq!(success(run("1.10", &format!("{versions} '$V'"))), "n\n1\n");
    assert_eq!(success(run("1.10", &format!("{versions} $V::DOUBLE"))), "n\n2\n");
}

#[test]
fn a_name_that_is_not_set_is_refused_before_anything_runs() {
    let folder = tempfile::tempdir().unwrap();
    let run = |flags: &[&str], sql: &str| {
        let script = format!("COPY (SELECT 1 AS x) TO 'first.csv'; {sql}");
        pknn(&["-q", "-c", &script]).args(flags).current_dir(&folder).output().unwrap()
    };
    let copy = "COPY (SELECT 1 AS x) TO '$DAY.parquet'";
    for sql in [
        copy,
        "EXPLAIN COPY (SELECT 1) TO \"out/$DAY.csv\"",
        "SELECT '${DAY}'",
        "SELECT ${DAY}",
        "SELECT 1 AS \"${DAY}\"",
        "SELECT * FROM 'in/$DAY/'",
        "COPY 'in/$DAY/' TO 'out.csv'",
        "CREATE EXTERNAL TABLE t (x INT) STORED AS CSV LOCATION 'in/$DAY/'",
        "SELECT * FROM lof(dbscan('in/' || '$DAY', 1))",
        "SELECT * FROM kmeans('first.csv', 1, checkpoint => 'saved/$DAY')",
        "SELECT * FROM federated_knn('$DAY.toml', [0], 1, method => 'exact')",
    ] {
        let error = failure(run(&[], sql));
        assert!(error.contains("--set DAY="), "{sql}: {error}");
    }
    let error = failure(run(&["--set", "DAY=1"], &copy.replace('\'', "\"")));
    assert!(error.contains("single quotes"), "{error}");
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);

    let texts = "SELECT '$DAY', '${1}', $$${DAY}$$, * FROM lof((VALUES ('$DAY', 1.0)))";
    let printed = success(run(&[], texts));
    assert!(printed.contains("| ${1} ") && printed.contains("| ${DAY} "), "{printed}");
    success(run(&["--set", "DAY=$DAY"], copy));
    assert!(folder.path().join("$DAY.parquet").exists());
}
