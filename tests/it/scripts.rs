//! What a nightly script needs: assertions, warnings that fail, and errors with a place.

use std::fs;

use crate::command::{failure, pknn, stdout_of};

#[test]
fn an_error_names_the_file_and_its_statements_line() {
    let folder = tempfile::tempdir().unwrap();
    let cases = [
        ("SELECT\n  error('too few rows: ' || 3);", "too few rows: 3"),
        ("SELECT nothing;", "nothing"),
        ("SELECT FROM FROM FROM;", "Expected"),
        ("SELECT $UNSET;", "has no value"),
    ];
    for (statement, cause) in cases {
        fs::write(
            folder.path().join("job.sql"),
            format!("SELECT ';\n';\n\n-- Why; and how.\n{statement}\nSELECT 'later';"),
        )
        .unwrap();
        let output = pknn(&["-f", "job.sql"]).current_dir(&folder).output().unwrap();
        assert!(!String::from_utf8_lossy(&output.stdout).contains("later"));
        let message = failure(output);
        assert!(message.starts_with("error: job.sql:5: ") && message.contains(cause), "{message}");
    }
}

#[test]
fn a_warning_can_stop_a_script_even_a_quiet_one() {
    let script = "SELECT count(lof) FROM lof((SELECT nullif(value, 3) AS x FROM range(9)), 2); SELECT 'later'";
    assert!(stdout_of(&["-c", script]).contains("later"));
    let output = pknn(&["--quiet", "--fail-on-warning", "-c", script]).output().unwrap();
    assert!(!String::from_utf8_lossy(&output.stdout).contains("later"));
    assert!(failure(output).contains("unusable rows"));
    assert!(
        stdout_of(&["--fail-on-warning", "-c", &script.replace("3)", "30)")]).contains("later")
    );
}

#[test]
fn verbose_lines_carry_the_time() {
    let output = pknn(&["--verbose", "-c", "SELECT count(*) FROM pknn(random_points(9, 2), 1)"])
        .output()
        .unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    let shape = |line: &str| line[..30].replace(|it: char| it.is_ascii_digit(), "0");
    assert!(
        log.lines().count() > 2
            && log.lines().all(|line| shape(line) == "0000-00-00T00:00:00.000Z note:"),
        "{log}"
    );
}
