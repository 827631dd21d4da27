//! Input past any sense is refused by a stated limit, and input within one runs.

use std::process::Command;

use crate::command::{failure, pknn, stdout_of, success};
use crate::fixtures::{error_of, run, session};

fn outcome(script: &str) -> std::process::Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, script).unwrap();
    pknn(&["-q", "--format", "csv", "-f", file.path().to_str().unwrap()]).output().unwrap()
}

fn chain(terms: usize, between: &str, term: impl Fn(usize) -> String) -> String {
    (0..terms).map(term).collect::<Vec<_>>().join(between)
}

#[test]
fn a_statement_has_a_limit_of_depth() {
    let any = |terms| {
        let condition = chain(terms, " OR ", |at| format!("id = {at}"));
        format!("SELECT count(*) AS n FROM random_points(5, 2) WHERE {condition}")
    };
    assert_eq!(success(outcome(&any(990))), "n\n5\n");
    let list = chain(10_000, ", ", |at| at.to_string());
    assert_eq!(success(outcome(&format!("SELECT 3 IN ({list}) AS n"))), "n\ntrue\n");
    let later_ctes = chain(3000, ", ", |at| format!("t{} AS (SELECT * FROM t{at})", at + 1));
    for (script, limit) in [
        (any(50_000), "1000 levels"),
        (
            format!("COPY (SELECT {}) TO 'never.csv'", chain(2000, " + ", |_| "1".into())),
            "1000 levels",
        ),
        (format!("SELECT * FROM lof((SELECT 1{} AS x), 1)", "::INT".repeat(5000)), "1000 levels"),
        (
            format!("EXPLAIN {}", chain(5000, " UNION ALL ", |_| "SELECT 1, 2".into())),
            "1000 levels",
        ),
        (format!("WITH t0 AS (SELECT 1), {later_ctes} SELECT * FROM t3000"), "250 tables"),
        (
            format!(
                "SELECT 1 FROM {}",
                chain(3000, " CROSS JOIN ", |at| format!("range(1) t{at}"))
            ),
            "250 tables",
        ),
        (format!("SELECT NULL::INT{}", "[]".repeat(50_000)), "50 deep"),
        (format!("{} )", any(50_000)), "found: )"),
    ] {
        let error = failure(outcome(&script));
        assert!(error.contains(limit), "{error}");
    }
}

#[test]
fn a_record_has_a_limit_of_size() {
    let (folder, long) = (tempfile::tempdir().unwrap(), "a".repeat(5 << 20));
    for (name, text, line) in [
        ("cell.csv", format!("id,t\n1,b\n2,{long}\n"), 3),
        ("quote.csv", format!("id,t\n1,\"b\n{}", "2,c\n".repeat(2 << 20)), 2),
        ("line.jsonl", format!("{{\"t\": \"b\"}}\n{{\"t\": \"{long}\"}}\n"), 2),
    ] {
        let path = folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        let sql = format!("SELECT max(octet_length(t)) AS n FROM '{}'", path.display());
        let error = failure(pknn(&["--memory-limit", "64M", "-c", &sql]).output().unwrap());
        assert!(
            error.contains(&format!("the record in line {line} is longer than 4.0 MB")),
            "{error}"
        );
        if name == "cell.csv" {
            assert_eq!(
                stdout_of(&["--memory-limit", "128M", "--format", "csv", "-c", &sql]),
                "n\n5242880\n"
            );
        }
    }
}

#[tokio::test]
async fn a_column_has_a_limit_of_nesting() {
    let (ctx, file) = (session(2, 8192), tempfile::NamedTempFile::with_suffix(".jsonl").unwrap());
    let write = |depth: usize| {
        let deep = format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth));
        std::fs::write(
            &file,
            chain(5, "\n", |id| format!("{{\"id\":{id},\"x\":{id},\"d\":{deep}}}")),
        )
        .unwrap();
    };
    let select =
        |columns: &str| format!("SELECT {columns} FROM lof('{}', 2)", file.path().display());
    for (depth, columns) in [(50, "*"), (120, "id, lof")] {
        write(depth);
        assert_eq!(
            run(&ctx, &select(columns)).await.batches.iter().map(|it| it.num_rows()).sum::<usize>(),
            5
        );
    }
    for depth in [51, 120, 5000] {
        write(depth);
        let error = error_of(&ctx, &select("*")).await;
        assert!(error.contains("over 50 deep, which is the limit"), "{error}");
    }
}

#[cfg(unix)]
#[test]
fn a_limit_on_file_size_is_an_error_that_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["out.parquet", "out.csv", "parts/"] {
        let sql = format!(
            "COPY (SELECT * FROM random_points(20000, 2)) TO '{}/{name}'",
            folder.path().display()
        );
        let mut command = Command::new("sh");
        command.args([
            "-c",
            "ulimit -f 20; exec \"$@\"",
            "sh",
            env!("CARGO_BIN_EXE_pknn"),
            "-c",
            &sql,
        ]);
        let error = failure(command.output().unwrap());
        assert!(error.contains("too large"), "{error}");
        assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
    }
}

#[tokio::test]
async fn a_pole_is_one_location() {
    let ctx = session(2, 8192);
    let sql = "SELECT distance([10, 90], [-170, 90], 'haversine'), distance([0, -90], [77, -89], 'haversine') - distance([5, -90], [0, -89], 'haversine')";
    assert_eq!(run(&ctx, sql).await.numbers(), [[Some(0.0); 2]]);
    let pole = "(SELECT value AS id, value / 30.0 - 170 AS lon, 90.0 AS lat FROM range(9000))";
    let found =
        run(&ctx, &format!("SELECT max(neighbor_id), max(distance) FROM pknn({pole}, 3)")).await;
    assert_eq!(found.numbers(), [[Some(3.0), Some(0.0)]]);
    assert!(found.counter("distances_computed") < 9000 * 500);
}

#[test]
fn a_star_alone_gives_what_any_other_does() {
    let call =
        "lof((SELECT id, x0, 'a' AS \"B c\" FROM random_points(9, 1)), 2) AS t WHERE t.id < 4";
    let sorted = |sql: String| {
        let mut lines: Vec<_> = success(outcome(&sql)).lines().map(String::from).collect();
        lines.sort();
        lines
    };
    let expected = sorted(format!("SELECT t.* FROM {call}"));
    assert_eq!(expected.len(), 5);
    assert_eq!(sorted(format!("SELECT * FROM {call}")), expected);
    assert_eq!(
        sorted(format!("COPY (SELECT * FROM {call}) TO '/dev/stdout' STORED AS CSV")),
        expected
    );
}
