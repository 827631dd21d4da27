//! Which files of a folder are read, and `name=value` folders.

use std::fs;

use tempfile::TempDir;

use crate::command::{failure, pknn, success};

/// Where the command runs.
struct Place(TempDir);

impl Place {
    fn with(files: &[(&str, &str)]) -> Self {
        let place = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| place.write(name, text));
        place
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn output(&self, sql: &str) -> std::process::Output {
        pknn(&["--quiet", "--format", "csv", "-c", sql]).current_dir(&self.0).output().unwrap()
    }

    /// The rows of the last result, whose first column is called `v`.
    fn rows(&self, sql: &str) -> String {
        let text = success(self.output(sql));
        let rows = text.lines().rev().take_while(|line| line.split(',').next() != Some("v"));
        rows.collect::<Vec<_>>().into_iter().rev().collect::<Vec<_>>().join(" ")
    }

    fn error(&self, sql: &str) -> String {
        failure(self.output(sql))
    }
}

const ONE: &str = "id,x\n1,0.5\n";

#[test]
fn a_table_format_is_refused_from_above_and_from_inside() {
    for (sign, format) in [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/00001-5f2b.metadata.json", "Iceberg"),
    ] {
        let place = Place::with(&[("lake/t/data/day=1/a.csv", ONE), ("lake/plain/a.csv", ONE)]);
        place.write(&format!("lake/t/{sign}"), "{}");
        for path in ["lake/", "lake/t", "lake/t/data/day=1/", "lake/**/*.csv"] {
            let error = place.error(&format!("SELECT * FROM '{path}'"));
            assert!(error.contains(format) && error.contains("current rows"), "{error}");
        }
        for path in ["lake/t/data/day=1/a.csv", "lake/pl*/*.csv"] {
            assert_eq!(place.rows(&format!("SELECT id AS v FROM '{path}'")), "1");
        }
    }
}

#[test]
fn no_file_that_may_hold_rows_is_passed_over() {
    let skipped = [
        "README",
        "readme.txt",
        "LICENSE-MIT",
        "notes.md",
        "a.csv.crc",
        "_SUCCESS",
        ".a.csv",
        "a.csv#1",
        "_temporary/0/b.csv",
        ".staging/day=1/b.csv",
    ];
    let place = Place::with(&[("t/a.csv", ONE), ("t/license_plates.csv", ONE), ("t/empty.x", "")]);
    skipped.iter().for_each(|name| place.write(&format!("t/{name}"), "words"));
    let count = "SELECT count(*) AS v FROM 't/'";
    assert_eq!(place.rows(count), "2");
    for name in ["b.txt", "b.csv.bak", "deep/b.snappy", "b.json", "shop#7"] {
        place.write(&format!("t/{name}"), ONE);
        assert!(place.error(count).contains(&format!("t/{name} ")), "{name}");
        assert_eq!(place.rows("SELECT count(*) AS v FROM 't/**/*.csv'"), "2");
        fs::remove_file(place.0.path().join("t").join(name)).unwrap();
    }
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("gone.csv", place.0.path().join("t/c.csv")).unwrap();
        assert!(place.error(count).contains("t/c.csv is a link to nothing"));
    }
}

#[test]
fn whole_numbers_are_integers_unless_they_are_codes_or_dates() {
    for (values, expected) in [
        (["9", "31", "-2"], "Int64,31"),
        (["9", "31", "__HIVE_DEFAULT_PARTITION__"], "Int64,31"),
        (["09", "31", "10"], "Utf8,31"),
        (["20260105", "20260131", "20251231"], "Utf8,20260131"),
        (["20260105", "20269999", "3"], "Int64,20269999"),
        (["9", "31", "x"], "Utf8,x"),
    ] {
        let place = Place::with(&[]);
        values.iter().for_each(|value| place.write(&format!("t/day={value}/a.csv"), ONE));
        let sql = "SELECT arrow_typeof(max(day)) AS v, max(day) FROM 't/'";
        assert_eq!(place.rows(sql), expected);
    }
}

#[test]
fn folder_names_are_decoded() {
    let values = ["a%2Fb%3D%25", "__HIVE_DEFAULT_PARTITION__", "", "50%", "é #1"];
    let place = Place::with(&[("t/blank.csv", "id,x,my key\n")]);
    values.iter().for_each(|value| place.write(&format!("t/my%20key={value}/a.csv"), ONE));
    for path in ["t", "t/", "t/my*=*/*.csv", "t/*=*", "t/*/"] {
        let sql = format!(
            "SELECT coalesce('<' || \"my key\" || '>', 'NULL') AS v FROM '{path}' ORDER BY 1"
        );
        let sql = sql.replace("'t'", "'./t'");
        assert_eq!(place.rows(&sql), "<50%> <> <a/b=%> <é #1> NULL", "{path}");
    }
    place.write("t/loose.csv", ONE);
    assert!(place.error("SELECT * FROM 't/'").contains("loose.csv takes the columns []"));
}

/// Three days of `id, x`, where the first has the type that `first_x` gives it.
fn days(names: [&str; 3], first_x: &str, ending: &str) -> Place {
    let place = Place::with(&[]);
    let copies = names.iter().zip([first_x, "x", "x"]).map(|(day, x)| {
        let rows = format!("SELECT id, {x} AS x FROM (VALUES (1, 0.5), (2, 2.0)) AS t(id, x)");
        format!("COPY ({rows}) TO 't/day={day}/a.{ending}';")
    });
    success(place.output(&copies.collect::<String>()));
    place
}

#[test]
fn a_folder_that_a_filter_rules_out_is_not_opened() {
    for (names, ending, filters) in [
        (["1", "9", "31"], "parquet", ["day = 31", "day = '31'", "day > 9 AND x > 0"]),
        (["1", "9", "31"], "csv", ["day IN (31, 32)", "t.day BETWEEN 10 AND 40", "day + 1 = 32"]),
        (
            ["2026-01-03", "2026-01-04", "2026-01-05"],
            "parquet",
            ["day = '2026-01-05'", "day::DATE > DATE '2026-01-06' - 2", "day LIKE '%5'"],
        ),
    ] {
        // If the first day were opened, `x` would be text, or an error.
        let place = days(names, "'text'", ending);
        place.write(&format!("t/day={}/b.{ending}", names[1]), "PAR1,\"and no more");
        place.write(&format!("t/day={}/c.unknown", names[1]), "?");
        for filter in filters {
            let rows = format!("(SELECT * FROM 't/' AS t WHERE {filter})");
            let sql = format!("SELECT distance AS v FROM pknn({rows}, 1)");
            assert_eq!(place.rows(&sql), "1.5 1.5", "{filter}");
        }
        let error = place.error(&format!("SELECT * FROM 't/' WHERE day >= '{}'", names[1]));
        assert!(error.contains(&format!("day={}/b.{ending}", names[1])), "{error}");
    }
}

#[test]
fn a_filter_through_a_view_or_on_no_folder_still_works() {
    let place = days(["1", "9", "31"], "x", "parquet");
    place.write("t/day=9/b.parquet", "PAR1 and no more");
    success(place.output("COPY (SELECT 3 AS id, 'old' AS note) TO 't/day=1/b.parquet'"));
    for (sql, expected) in [
        ("CREATE VIEW w AS SELECT * FROM 't/'; SELECT sum(x) AS v FROM w WHERE day = 31", "2.5"),
        ("SELECT count(x) AS v FROM 't/' WHERE day = 32", "0"),
        ("SELECT count(*) AS v FROM lof((SELECT * FROM 't/' WHERE day = 32), 1)", "0"),
        ("SELECT count(*) AS v, count(note) FROM 't/' WHERE day = 31", "2,0"),
        (
            "SELECT count(*) AS v FROM 't/' a, 't/' b WHERE a.day = 1 AND b.day = 31 AND a.id = b.id",
            "2",
        ),
    ] {
        assert_eq!(place.rows(sql), expected, "{sql}");
    }
}

#[test]
fn a_column_of_the_files_wins_over_a_folder_of_its_name() {
    let place =
        Place::with(&[("t/day=4/a.csv", "id,day\n1,4\n"), ("t/day=5/a.csv", "id,day\n2.5,4\n")]);
    assert_eq!(place.rows("SELECT sum(id) AS v FROM 't/' WHERE day = 4"), "3.5");
}

#[test]
fn views_and_external_tables_see_the_files_that_are_there_now() {
    for ending in ["parquet", "csv", "json", "arrow"] {
        let place = Place::with(&[]);
        let copy = |x: &str, name| format!("COPY (SELECT {x} AS x) TO 't/{name}.{ending}';");
        let start = format!(
            "{} CREATE VIEW plain AS SELECT * FROM 't/';
             CREATE VIEW scored AS SELECT * FROM lof('t/', 1);
             CREATE EXTERNAL TABLE outside STORED AS {ending} LOCATION 't/';",
            copy("1", "a")
        );
        let sums = "SELECT (SELECT sum(x) FROM plain) AS v, (SELECT sum(x) FROM scored) AS w, sum(x) FROM outside;";
        let changes = [copy("20", "b"), copy("300", "a")].concat();
        assert_eq!(place.rows(&format!("{start} {sums} {changes} {sums}")), "320,320,320");
        let error = place.error(&format!("{start} {} SELECT * FROM plain", copy("0.5", "c")));
        assert!(error.contains(&format!("c.{ending} is new, and its 'x' does not fit")), "{error}");
    }
}
