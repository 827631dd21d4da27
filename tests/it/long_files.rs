//! Files that several threads read give what one thread would.

use std::fs;

use arrow::datatypes::DataType;

use crate::fixtures::{error_of, run, session};

/// Enough for several pieces.
const ROWS: usize = 12_000;
const FILLER: &str = "so many words that a few thousand rows are several pieces";

/// Each row's number is half its `x`, and one row far down makes that a fraction.
fn file(header: &str, row: impl Fn(usize, String) -> String) -> String {
    let x = |at: usize| if at == ROWS - 9 { format!("{}.0", 2 * at) } else { (2 * at).to_string() };
    [header.to_owned()].into_iter().chain((0..ROWS).map(|at| row(at, x(at)))).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_keep_their_order_and_every_one_has_a_say_in_the_types() {
    let (ctx, folder) = (session(3, 1000), tempfile::tempdir().unwrap());
    let quoted = |at: usize, x| match at % 5000 {
        ..300 => format!("{x},\"{FILLER}\n1,\"\"2\"\"\r\n\"\r\n\r\n"),
        _ => format!("{x},\"{FILLER}\"\r\n"),
    };
    for (name, text) in [
        ("plain.csv", file("x,note\n", |_, x| format!("{x},{FILLER}\n"))),
        ("quoted.csv", file("x,note\r\n", quoted)),
        ("returns.tsv", file("x\tnote\r", |_, x| format!("{x}\t{FILLER}\r"))),
        ("lines.jsonl", file("", |_, x| format!("{{\"x\": {x}, \"note\": \"{FILLER}\"}}\n"))),
    ] {
        let path = folder.path().join(name);
        fs::write(&path, text).unwrap();
        let call = format!("pknn('{}', 1, features => 'x', keep => ['x', 'note'])", path.display());
        let sql = format!(
            "SELECT count(*), max(x) FROM {call} WHERE 2 * id = x AND note LIKE '{FILLER}%'"
        );
        let found = run(&ctx, &sql).await;
        assert_eq!(found.numbers(), [[ROWS, 2 * ROWS - 2].map(|it| Some(it as f64))], "{name}");
        assert_eq!(found.batches[0].column(1).data_type(), &DataType::Float64, "{name}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_error_names_the_first_bad_line() {
    let (ctx, folder) = (session(3, 1000), tempfile::tempdir().unwrap());
    let spoilt = |good: String, bad: &str, at: usize| {
        if at % 9000 == 8999 || at == ROWS - 1 { bad.into() } else { good }
    };
    for (name, text, expected) in [
        (
            "a.csv",
            file("x,note\n", |at, x| spoilt(format!("{x},\"{FILLER}\n\"\n"), "1\n", at)),
            "line 18000 has 1 cells",
        ),
        (
            "b.csv",
            file("x,note\n", |at, x| spoilt(format!("{x},{FILLER}\n"), "?,\n", at)),
            "line 9001 has \"?\"",
        ),
        (
            "c.jsonl",
            file("", |at, x| {
                spoilt(format!("{{\"x\": {x}, \"note\": \"{FILLER}\"}}\n"), "{\n", at)
            }),
            "line 9000 is not",
        ),
    ] {
        let path = folder.path().join(name);
        fs::write(&path, text).unwrap();
        let error = error_of(
            &ctx,
            &format!("SELECT * FROM pknn('{}', 1, features => 'x')", path.display()),
        )
        .await;
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subquery_of_parquet_is_numbered_in_order_by_any_threads() {
    let (ctx, folder) = (session(3, 100), tempfile::tempdir().unwrap());
    let path = folder.path().join("a.parquet").display().to_string();
    run(&ctx, "SET datafusion.optimizer.repartition_file_min_size = 1").await;
    let rows = "SELECT value AS x FROM range(3000) ORDER BY x DESC";
    run(&ctx, &format!("COPY ({rows}) TO '{path}' OPTIONS (max_row_group_size 200)")).await;
    run(&ctx, &format!("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{path}'")).await;
    for (rest, rows) in [("", 1000), ("LIMIT 700", 700)] {
        let input = format!("(SELECT x / 3 AS y FROM t WHERE x % 3 = 0 {rest})");
        let sql = format!("SELECT count(*) FROM pknn({input}, 1, keep => 'y') WHERE id + y = 999");
        assert_eq!(run(&ctx, &sql).await.numbers(), [[Some(rows.into())]], "{rest}");
    }
}
