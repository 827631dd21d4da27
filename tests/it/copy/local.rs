//! Targets that are more than a name: modes, links, pipes and descriptors.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use super::{file_names, layout};
use crate::command::{failure, pknn, success};
use crate::fixtures::{error_of, run, session};

async fn copy_to(path: &Path, rest: &str) {
    run(&session(1, 8), &format!("COPY (SELECT 1 AS id) TO '{}' {rest}", path.display())).await;
}

fn mode_of(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn new_files_keep_the_mode_of_the_old() {
    let folder = tempfile::tempdir().unwrap();
    let only_file = || fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
    for mode in [0o600, 0o664] {
        for target in [&folder.path().join("a.csv"), folder.path()] {
            copy_to(target, "STORED AS CSV OPTIONS (mode 'overwrite')").await;
            fs::set_permissions(only_file(), Permissions::from_mode(mode)).unwrap();
            copy_to(target, "STORED AS CSV OPTIONS (mode 'overwrite')").await;
            assert_eq!(mode_of(&only_file()), mode);
            fs::remove_file(only_file()).unwrap();
        }
    }
}

#[tokio::test]
async fn a_link_stays_and_its_target_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    fs::create_dir(at("runs")).unwrap();
    symlink("runs/last", at("latest.csv")).unwrap();
    symlink("7.csv", at("runs/last")).unwrap();
    // First dangling, and then not.
    for _ in 0..2 {
        copy_to(&at("latest.csv"), "").await;
        assert!(at("latest.csv").is_symlink() && at("runs/last").is_symlink());
        assert_eq!(fs::read_to_string(at("runs/7.csv")).unwrap(), "id\n1\n");
        fs::write(at("runs/7.csv"), "old").unwrap();
    }
    symlink("loop.csv", at("loop.csv")).unwrap();
    let sql = format!("COPY (SELECT 1) TO '{}'", at("loop.csv").display());
    assert!(error_of(&session(1, 8), &sql).await.contains("symbolic links"));
}

#[tokio::test]
async fn a_fifo_gets_every_part_in_order() {
    let (ctx, folder) = (session(1, 500), tempfile::tempdir().unwrap());
    let fifo = folder.path().join("pipe");
    assert!(Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    let sql = format!("COPY (SELECT * FROM range(30000)) TO '{}' STORED AS CSV", fifo.display());
    let reader = std::thread::spawn({
        let fifo = fifo.clone();
        || fs::read_to_string(fifo).unwrap()
    });
    run(&ctx, "SET datafusion.execution.objectstore_writer_buffer_size = 1000").await;
    run(&ctx, &sql).await;
    let text = reader.join().unwrap();
    assert!(text.lines().skip(1).map(|line| line.parse::<i32>().unwrap()).eq(0..30000));
    assert!(fifo.metadata().unwrap().file_type().is_fifo());
}

#[test]
fn standard_output_may_be_a_pipe_or_a_file() {
    let folder = tempfile::tempdir().unwrap();
    // Through a link of our own, so that a fault here cannot replace the machine's /dev/stdout.
    symlink("/dev/fd/1", folder.path().join("stdout")).unwrap();
    let sql = "SELECT 1 AS a; COPY (SELECT 2 AS b) TO 'stdout' STORED AS CSV; SELECT 3 AS c";
    let mut command = pknn(&["--format", "csv", "-c", sql]);
    let piped = success(command.current_dir(&folder).output().unwrap());
    assert!(piped.starts_with("a\n1\nb\n2\n") && piped.ends_with("c\n3\n"), "{piped}");
    let log = folder.path().join("log");
    success(command.stdout(File::create(&log).unwrap()).output().unwrap());
    assert_eq!(fs::read_to_string(log).unwrap(), piped);
}

#[test]
fn a_failed_write_names_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("file"), "").unwrap();
    for ending in ["csv", "json", "parquet", "arrow"] {
        let sql = format!("COPY (SELECT 1) TO 'file/a.{ending}'");
        let message = failure(pknn(&["-c", &sql]).current_dir(&folder).output().unwrap());
        assert!(message.contains("cannot write 'file/a.") && message.contains("Not a directory"));
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_failed_rename_undoes_the_others() {
    let (ctx, folder) = (session(1, 8), tempfile::tempdir().unwrap());
    let copy = |first| {
        let rest = "STORED AS PARQUET PARTITIONED BY (part) OPTIONS (mode 'overwrite')";
        let query = format!("SELECT value + {first} AS id, value AS part FROM range(3)");
        format!("COPY ({query}) TO '{}/' {rest}", folder.path().display())
    };
    run(&ctx, &copy(0)).await;
    // The last file to step aside lies so deep that its hidden name is too long a path.
    let mut deep = folder.path().join("z");
    while deep.as_os_str().len() < 4060 {
        deep.push("z".repeat((4060 - deep.as_os_str().len()).min(200)));
    }
    fs::create_dir_all(&deep).unwrap();
    fs::write(deep.join("a.csv"), "id\n1\n").unwrap();
    let before = file_names(folder.path());
    assert!(error_of(&ctx, &copy(10)).await.contains("cannot finish writing"));
    assert_eq!(file_names(folder.path()), before);
    assert_eq!(layout(folder.path()), "part=0:[0] part=1:[1] part=2:[2]");
}
