//! `COPY` is all or nothing, and safe to run again.

mod encodings;
mod folders;
mod formats;
#[cfg(unix)]
mod local;
mod nightly;
mod objects;

use std::collections::BTreeMap;
use std::path::Path;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::command::{failure, pknn, success};
use crate::workers::{Log, signal};

/// Of every file below `folder`, hidden or not.
pub fn file_names(folder: &Path) -> Vec<String> {
    let paths = glob::glob(&format!("{}/**/*", folder.display())).unwrap().map(Result::unwrap);
    paths
        .filter(|path| path.is_file())
        .map(|path| path.file_name().unwrap().to_string_lossy().into())
        .collect()
}

/// Each folder that has Parquet files, with their sorted ids. pknn's own reader has no part in it.
fn ids_by_folder(root: &Path) -> BTreeMap<String, Vec<i64>> {
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    let pattern = format!("{}/**/*.parquet", glob::Pattern::escape(root.to_str().unwrap()));
    for path in glob::glob(&pattern).unwrap().map(Result::unwrap) {
        let folder = path.parent().unwrap().strip_prefix(root).unwrap();
        let ids = folders.entry(folder.to_str().unwrap().to_owned()).or_default();
        let file = ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(path).unwrap());
        for batch in file.unwrap().build().unwrap() {
            ids.extend(batch.unwrap()["id"].as_primitive::<Int64Type>().values());
        }
        ids.sort_unstable();
    }
    folders
}

/// Such as `a=1:[0, 2] a=2:[1]`.
fn layout(root: &Path) -> String {
    let folders = ids_by_folder(root).into_iter().map(|(folder, ids)| format!("{folder}:{ids:?}"));
    folders.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_failed_copy_leaves_nothing_and_keeps_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("old.parquet"), "precious").unwrap();
    // It fails late, when much has been written.
    let query = "SELECT id, id % 3 AS part, 1 / (id - 99000) AS x FROM random_points(100000, 1)";
    for target in [
        "'old.parquet'",
        "'new.csv'",
        "'new.arrow'",
        "'out/' STORED AS PARQUET",
        "'hive/' STORED AS JSON PARTITIONED BY (part)",
    ] {
        let output = pknn(&["--threads", "1", "-c", &format!("COPY ({query}) TO {target}")])
            .current_dir(&folder)
            .output();
        assert!(failure(output.unwrap()).contains("Divide by zero"));
        assert_eq!(file_names(folder.path()), ["old.parquet"], "{target}");
        assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1, "{target}");
    }
    assert_eq!(std::fs::read(folder.path().join("old.parquet")).unwrap(), b"precious");
}

#[test]
fn an_interrupted_copy_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let sql = "COPY (SELECT * FROM pknn(random_points(20000, 2), 5000)) TO 'out.parquet'";
    let mut child = pknn(&["--verbose", "-c", sql]).current_dir(&folder).spawn().unwrap();
    Log::of(&mut child).wait_for("SupplementalSearchExec");
    while file_names(folder.path()).is_empty() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    signal(&child, "INT");
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(file_names(folder.path()), [""; 0]);
}

#[test]
fn a_copy_may_replace_its_own_input() {
    let folder = tempfile::tempdir().unwrap();
    let script = "COPY (SELECT * FROM random_points(50, 2)) TO 'a b.parquet';
        COPY (SELECT * FROM pknn('a b.parquet', 2)) TO 'a b.parquet';
        SELECT max(rank) AS top FROM 'a b.parquet'";
    let output = pknn(&["--format", "csv", "-c", script]).current_dir(&folder).output().unwrap();
    assert!(success(output).ends_with("top\n2\n"));
    assert_eq!(file_names(folder.path()), ["a b.parquet"]);
}

#[test]
fn a_signal_while_files_are_renamed_leaves_all_of_them() {
    let folder = tempfile::tempdir().unwrap();
    let sql = "COPY (SELECT value AS id, value AS k FROM range(300)) TO 'out/' PARTITIONED BY (k)";
    let mut child = pknn(&["-c", sql]).current_dir(&folder).spawn().unwrap();
    let shown = || file_names(folder.path()).iter().filter(|name| !name.starts_with('.')).count();
    while shown() == 0 && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    if child.try_wait().unwrap().is_none() {
        signal(&child, "TERM");
    }
    child.wait().unwrap();
    assert_eq!((shown(), file_names(folder.path()).len()), (300, 300));
}
