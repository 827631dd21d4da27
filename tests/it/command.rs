//! The `pknn` program, as a shell would run it.

use std::io::{Read, Write};
use std::process::{Command, Output, Stdio};

const THREE_ROWS: &str =
    "SELECT * FROM pknn((SELECT * FROM (VALUES (0.0), (1.0), (3.5)) t(x)), 1) ORDER BY id";
const THREE_ROWS_CSV: &str = "id,neighbor_id,rank,distance\n0,1,1,1.0\n1,0,1,1.0\n2,1,1,2.5\n";

pub fn pknn(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_pknn"));
    command
        .args(args)
        .env_remove("PKNN_TOKEN")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8(bytes.to_vec()).unwrap()
}

pub fn success(output: Output) -> String {
    assert!(output.status.success(), "{}", text(&output.stderr));
    text(&output.stdout)
}

pub fn stdout_of(args: &[&str]) -> String {
    success(pknn(args).output().unwrap())
}

/// The one message of a run that must fail.
pub fn failure(output: Output) -> String {
    let message = text(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{message}");
    assert!(message.starts_with("error: ") && message.lines().count() <= 2, "{message}");
    assert!(!message.contains("Internal") && !message.contains("panic"), "{message}");
    message
}

#[test]
fn the_readme_command_prints_ten_neighbours_in_metres_without_a_warning() {
    let output =
        pknn(&["-c", "SELECT * FROM pknn('data/points.parquet', 5) LIMIT 10"]).output().unwrap();
    let notes = text(&output.stderr);
    assert_eq!(
        notes,
        "note: pknn: using features => ['lon', 'lat'], metric => 'haversine', in metres\n"
    );
    assert_eq!(success(output).lines().filter(|line| line.starts_with('|')).count(), 11);
}

#[test]
fn statements_come_from_a_flag_a_file_or_standard_input() {
    let script = format!(
        "-- a comment; not a statement\nCREATE VIEW v AS {THREE_ROWS};\nSELECT * FROM v ORDER BY id;"
    );
    assert_eq!(stdout_of(&["--format", "csv", "--threads", "3", "-c", &script]), THREE_ROWS_CSV);

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}{}", script.replace('\n', "\r\n"))).unwrap();
    assert_eq!(
        stdout_of(&["--format", "csv", "-f", file.path().to_str().unwrap()]),
        THREE_ROWS_CSV
    );

    let mut child = pknn(&["--format", "csv"]).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    assert_eq!(success(child.wait_with_output().unwrap()), THREE_ROWS_CSV);
}

#[test]
fn formats_keep_nulls_lists_and_empty_results() {
    let (row, none) = ("SELECT NULL AS a, [1, 2] AS b", "SELECT 1 AS a WHERE false");
    assert_eq!(stdout_of(&["--format", "csv", "-c", row]), "a,b\n,\"[1,2]\"\n");
    assert_eq!(stdout_of(&["--format", "json", "-c", row]), "[{\"a\":null,\"b\":[1,2]}]\n");
    assert_eq!(stdout_of(&["--format", "csv", "-c", none]), "a\n");
    assert_eq!(stdout_of(&["--format", "json", "-c", none]), "[]\n");
    assert!(stdout_of(&["-c", none]).contains("| a |"));
}

#[test]
fn copy_writes_parquet_that_reads_back() {
    let folder = tempfile::tempdir().unwrap();
    let script = format!("COPY ({THREE_ROWS}) TO 'out.parquet'; SELECT * FROM 'out.parquet'");
    let output = pknn(&["--format", "csv", "-c", &script]).current_dir(&folder).output().unwrap();
    assert!(text(&output.stderr).contains("note: COPY: 3 rows\n"));
    assert_eq!(success(output), THREE_ROWS_CSV);
    let insert = "CREATE TABLE t (a INT); INSERT INTO t VALUES (7); SELECT * FROM t";
    assert_eq!(stdout_of(&["--format", "json", "-c", insert]), "[{\"a\":7}]\n");
}

#[test]
fn json_tells_infinity_and_nan_from_null_at_any_depth() {
    let sql = "SELECT 'inf'::DOUBLE AS a, ['-inf'::REAL, 0.1::REAL, NULL] AS b, {c: ['NaN'::DOUBLE]} AS c,
        arrow_cast('inf'::DOUBLE, 'Dictionary(Int32, Float64)') AS d";
    assert_eq!(
        stdout_of(&["--format", "json", "-c", sql]).trim(),
        r#"[{"a":"Infinity","b":["-Infinity",0.1,null],"c":{"c":["NaN"]},"d":"Infinity"}]"#
    );
    let list = stdout_of(&["--format", "csv", "-c", "SELECT ['inf'::DOUBLE] AS a"]);
    assert_eq!(list, "a\n\"[\"\"Infinity\"\"]\"\n");
}

#[test]
fn nulls_sort_last_in_both_directions() {
    let scores =
        "lof((VALUES (0, 0.0), (1, NULL), (2, 1.0), (3, 2.0), (4, 9.0)), 2, id => 'column1')";
    let ids = |order: &str| {
        let sql = format!("SELECT column1 FROM {scores} ORDER BY {order}");
        Vec::from_iter(stdout_of(&["--format", "csv", "-c", &sql]).lines().skip(1)).concat()
    };
    assert_eq!(ids("lof DESC LIMIT 1"), "4");
    assert_eq!(ids("column2"), "02341");
    assert_eq!(ids("rank() OVER (ORDER BY column2 DESC)"), "43201");
    assert_eq!(ids("column2 DESC NULLS FIRST"), "14320");
}

#[test]
fn explain_lists_the_steps_and_analyze_their_counters() {
    let query = "SELECT * FROM pknn('data/points.parquet', 5, pivots => 9)";
    let plan = stdout_of(&["-c", &format!("EXPLAIN {query}")]);
    for part in [
        "k=5, features=[lon, lat]",
        "SampleExec",
        "RouteExec",
        "InitialSearchExec",
        "SupportExec",
        "SupplementalSearchExec",
    ] {
        assert!(plan.contains(part), "{plan}");
    }
    let analyzed = stdout_of(&["-c", &format!("EXPLAIN ANALYZE {query}")]);
    for part in [
        "cells=9",
        " rows=50.00 K",
        "early_rows=",
        "bounds_sent=",
        "support_rows=",
        "distances_computed=",
        "unusable_rows=0",
        "elapsed=",
    ] {
        assert!(analyzed.contains(part), "{analyzed}");
    }
}

#[test]
fn unusable_rows_are_counted_in_a_warning() {
    let output =
        pknn(&["-c", "SELECT * FROM pknn((VALUES (0.0), (NULL), ('NaN'::DOUBLE), (1.0)), 1)"])
            .output()
            .unwrap();
    assert!(
        text(&output.stderr)
            .contains("warning: pknn: unusable rows, with a NULL, NaN or infinite feature: 2")
    );
}

#[test]
fn each_mistake_gets_one_plain_message() {
    let folder = tempfile::tempdir().unwrap();
    let mut bytes = std::fs::read("data/points.parquet").unwrap();
    std::fs::write(folder.path().join("points.parquet"), &bytes).unwrap();
    std::fs::write(folder.path().join("cut.parquet"), &bytes[..1000]).unwrap();
    bytes[4..5000].fill(0xff);
    std::fs::write(folder.path().join("damaged.parquet"), &bytes).unwrap();
    for (from, expected) in [
        ("pknn('missing.parquet', 5)", "cannot read 'missing.parquet': no such file"),
        ("pknn('cut.parquet', 5)", "cut.parquet is not a sound Parquet file"),
        ("pknn('damaged.parquet', 5)", "cannot read 'damaged.parquet'"),
        ("pknn('points.parquet', 5, pivot => 3)", "unknown argument 'pivot'"),
        ("pknn('points.parquet', 5, features => ['x'])", "no column 'x'"),
        ("pknn('points.parquet', 0)", "k cannot be 0"),
        ("pknn((SELECT 'a' AS name), 5, features => ['name'])", "'name' holds text"),
        ("pknn('points.parquet', 5", "Expected"),
    ] {
        let output = pknn(&["--quiet", "-c", &format!("SELECT * FROM {from}")])
            .current_dir(&folder)
            .output()
            .unwrap();
        assert!(output.stdout.is_empty());
        let message = failure(output);
        assert!(message.contains(expected), "{message}");
    }
    assert!(failure(pknn(&["-f", "missing.sql"]).output().unwrap()).contains("missing.sql"));
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let mut child =
        pknn(&["--format", "csv", "-c", "SELECT * FROM random_points(1e10, 2)"]).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{}", text(&output.stderr));
}

#[test]
fn a_closed_pipe_stops_only_the_printing() {
    let folder = tempfile::tempdir().unwrap();
    let script = "SELECT * FROM random_points(1e10, 2); SELECT 1; COPY (SELECT 7 AS a) TO 'a.csv'";
    for (ending, status) in [("", 0), ("; SELECT 1 / 0", 1)] {
        let mut command = pknn(&["--format", "csv", "-c", &format!("{script}{ending}")]);
        let mut child = command.current_dir(&folder).spawn().unwrap();
        drop(child.stderr.take());
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(status));
        let written = folder.path().join("a.csv");
        assert_eq!(std::fs::read_to_string(&written).unwrap(), "a\n7\n");
        std::fs::remove_file(written).unwrap();
    }
}

#[test]
fn a_set_value_stays_a_value() {
    let run = |value: &str, sql| {
        stdout_of(&["--format", "json", "--set", &format!("V={value}"), "-c", sql])
    };
    for text in ["it's", "''", "\\'), ('b", "'; SELECT 1; --", "007", "$V", "1 + 1", ""] {
        let expected = format!("[{{\"a\":{}}}]\n", serde_json::json!(text));
        assert_eq!(run(text, "SELECT $V AS a"), expected);
        assert_eq!(run(text, "SELECT '${V}' AS a -- $W"), expected);
        assert_eq!(run(text, "SELECT column1 AS a FROM lof((VALUES ($V, 1.0)))"), expected);
    }
    assert_eq!(run("-2", "SELECT 1-$V AS a, 'x$V/$VV$' AS b"), "[{\"a\":3,\"b\":\"x-2/$VV$\"}]\n");
    assert!(failure(pknn(&["-c", "SELECT $DAY"]).output().unwrap()).contains("--set DAY="));
}

#[test]
fn a_plot_has_axes_a_legend_and_labels_that_stay_text() {
    let folder = tempfile::tempdir().unwrap();
    let plot =
        |name, sql| pknn(&["--plot", name, "-c", sql]).current_dir(&folder).output().unwrap();
    let sql = "SELECT id, x0 AS \"<b>&\", x1, CASE WHEN id < 9 THEN '</text>' END AS part, lof FROM lof(random_points(300, 2))";
    assert_eq!(success(plot("a.svg", sql)), "");
    let svg = std::fs::read_to_string(folder.path().join("a.svg")).unwrap();
    for text in
        ["&lt;b&gt;&amp;", "\nx1\n", "&lt;/text&gt; (9)", "none (291)", "\nlof\n", "300 rows"]
    {
        assert!(svg.contains(text), "{text}");
    }
    success(plot("b.PNG", "SELECT 1e100 AS x, 0 AS y"));
    assert!(std::fs::read(folder.path().join("b.PNG")).unwrap().starts_with(b"\x89PNG"));
    assert!(failure(plot("c.png", "SELECT 'a', 1")).contains("two numeric columns"));
    assert!(failure(plot("c.png", "SELECT 1 AS x, 'nan'::DOUBLE AS y")).contains("no row"));
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 2);
}
