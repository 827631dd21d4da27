//! The manual's examples run, and its reference is the one that the argument tables give.

use std::fs;

use pknn::signatures;
use pknn_udfs::TEXT_FILE_ARGUMENTS;

use crate::command::pknn;

#[test]
fn the_reference_is_current() {
    let functions: Vec<_> = signatures().map(|function| function.help()).collect();
    let page = format!(
        "# Argument reference\n\nGenerated from the tables that check the arguments; `pknn_functions()` lists the same.\n\
         A function's leading arguments may go by position, and the rest go by name.\n\n{}\n\
         ## Text files\n\nEvery function that has an input also takes these.\n\n{}",
        functions.join("\n"),
        TEXT_FILE_ARGUMENTS.iter().map(|argument| argument.help()).collect::<String>()
    );
    if std::env::var_os("PKNN_WRITE_REFERENCE").is_some() {
        fs::write("docs/reference.md", &page).unwrap();
    }
    assert!(
        fs::read_to_string("docs/reference.md").unwrap() == page,
        "set PKNN_WRITE_REFERENCE=1 to renew it"
    );
}

#[test]
fn every_sql_example_runs() {
    let folder = tempfile::tempdir().unwrap();
    // A tenth of the places keeps it quick.
    let sample = format!(
        "COPY (SELECT * FROM 'data/points.parquet' WHERE id % 10 = 0) TO '{}/data/points.parquet'",
        folder.path().display()
    );
    crate::command::stdout_of(&["-c", &sample]);
    fs::copy("data/articles.parquet", folder.path().join("data/articles.parquet")).unwrap();
    let mut examples = 0;
    for page in glob::glob("docs/*.md").unwrap().map(Result::unwrap).chain(["README.md".into()]) {
        for block in fs::read_to_string(&page).unwrap().split("```sql\n").skip(1) {
            let sql = block.split("```").next().unwrap();
            let output =
                pknn(&["--format", "csv", "-c", sql]).current_dir(&folder).output().unwrap();
            let rows = output.stdout.split(|&byte| byte == b'\n').count();
            assert!(
                output.status.success() && rows > 2,
                "{}: {sql}{}",
                page.display(),
                String::from_utf8_lossy(&output.stderr)
            );
            examples += 1;
        }
    }
    assert!(examples > 5);
}
