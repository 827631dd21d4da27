//! What the command says of rows that get no result, and of what it chose.

use crate::command::{failure, pknn, success};

const TABLES: &str = "CREATE TABLE old(id INT, g TEXT, x DOUBLE) AS VALUES (1, 'a', 0), (2, 'a', 1), (3, 'b', 1), (4, 'c', NULL);
    CREATE TABLE new(id INT, g TEXT, x DOUBLE) AS VALUES (1, 'a', 0), (2, 'A', 1), (3, 'b', 1), (4, 'c', 1), (5, 'a', NULL), (6, 'a', NULL)";

fn notes_of(call: &str) -> String {
    let output = pknn(&["-c", TABLES, "-c", &format!("SELECT * FROM {call}")]).output().unwrap();
    let notes = String::from_utf8(output.stderr.clone()).unwrap();
    success(output);
    notes
}

#[test]
fn rows_with_nothing_to_meet_are_counted() {
    for (call, warning) in [
        (
            "pknn_join(new, old, 1, partition_by => 'g')",
            "the base has no usable rows of their group: 2",
        ),
        (
            "lsh_join(new, old, 1, partition_by => 'g', standardize => true)",
            "the base has no usable rows of their group: 2",
        ),
        (
            "lof(new, 1, reference => old, partition_by => 'g')",
            "the reference has fewer than two usable rows of their group: 3",
        ),
        (
            "lof(old, 1, partition_by => 'g')",
            "the input has fewer than two usable rows of their group: 1",
        ),
        ("lof(new, 1, reference => (SELECT * FROM old WHERE false))", "the reference is empty: 4"),
        (
            "pknn_join(new, (SELECT * FROM old WHERE id = 4), 1, standardize => true)",
            "the base has no usable rows: 4",
        ),
    ] {
        let notes = notes_of(call);
        assert!(
            notes.contains(&format!("rows without a result, since {warning}\n")),
            "{call}: {notes}"
        );
    }
    assert!(!notes_of("pknn_join(old, new, 1, partition_by => 'g')").contains("without a result"));
}

#[test]
fn each_input_has_its_own_count_of_unusable_rows() {
    let notes = notes_of("pknn_join(new, old, 1)");
    for (table, rows) in [("the query table", 2), ("the base", 1)] {
        let line =
            format!("unusable rows in {table}, with a NULL, NaN or infinite feature: {rows}\n");
        assert!(notes.contains(&line), "{notes}");
    }
}

#[test]
fn numbering_is_noted() {
    assert!(notes_of("pknn(old, 1, id => NULL)").contains("numbered from 0"));
    assert!(notes_of("pknn((SELECT x FROM old), 1)").contains("numbered from 0"));
    assert!(!notes_of("pknn(old, 1)").contains("numbered"));
}

#[test]
fn a_stored_result_is_not_measured_by_its_own_scores() {
    let folder = tempfile::tempdir().unwrap();
    let notes = |sql: &str| {
        String::from_utf8(
            pknn(&["-c", TABLES, "-c", sql]).current_dir(&folder).output().unwrap().stderr,
        )
        .unwrap()
    };
    let again = |columns: &str, file: &str| {
        notes(&format!(
            "COPY (SELECT {columns} FROM kmeans(lof(old, 1), 1)) TO '{file}'; SELECT * FROM pknn('{file}', 1)"
        ))
    };
    assert!(again("*", "all.parquet").contains("using features => ['x']\n"));
    for columns in ["*", "id, x, distance"] {
        let notes = again(columns, "some.csv");
        assert!(notes.contains("earlier call.\nPass features => ['x'] or"), "{notes}");
    }
}

#[test]
fn vectors_as_text_in_a_text_file_are_offered_and_read() {
    let folder = tempfile::tempdir().unwrap();
    for (file, rows) in [
        ("numpy.csv", "id,n,e\n1,5,[0. 0.]\n2,6,\"[3.\n 4.]\"\n"),
        (
            "quoted.jsonl",
            "{\"id\":1,\"n\":5,\"e\":\"[0, 0]\"}\n{\"id\":2,\"n\":6,\"e\":\"[3, 4]\"}\n",
        ),
    ] {
        std::fs::write(folder.path().join(file), rows).unwrap();
        let run = |more| {
            let sql = format!("SELECT max(distance) FROM pknn('{file}', 1{more})");
            pknn(&["--format", "csv", "-c", &sql]).current_dir(&folder).output().unwrap()
        };
        assert!(failure(run("")).contains("Pass features => ['e'] or features => ['n']"), "{file}");
        assert!(success(run(", features => ['e']")).ends_with("\n5.0\n"), "{file}");
    }
}

#[test]
fn a_text_file_without_rows_gives_an_empty_result() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("quiet.csv"), "id,g,x,lon,lat,body\n").unwrap();
    for call in [
        "pknn('quiet.csv', 1, keep => 'body')",
        "pknn_join('quiet.csv', old, 1, partition_by => 'g')",
        "pknn_join(old, 'quiet.csv', 1)",
        "lof((SELECT * FROM 'quiet.csv' WHERE g = 'a'), 1, reference => old, features => 'x')",
        "dbscan('quiet.csv', 500, metric => 'haversine')",
        "kmeans('quiet.csv', model => kmeans_fit(old, 1))",
        "vectorize('quiet.csv')",
        "lda('quiet.csv', 2)",
        "balance('quiet.csv', 2)",
    ] {
        let sql = format!("SELECT count(*), sum(id) IS NULL AND avg(id) IS NULL FROM {call}");
        let output =
            pknn(&["--format", "csv", "-c", TABLES, "-c", &sql]).current_dir(&folder).output();
        assert!(success(output.unwrap()).ends_with("\n0,true\n"), "{call}");
    }
}
