//! A dead or frozen worker never gives a wrong answer, and never hangs the query.

use std::io::Read;
use std::thread;

use crate::command::{failure, stdout_of, success};
use crate::copy::file_names;
use crate::workers::{WorkerProcess, coordinator, signal};

const JOIN: &str = "pknn(random_points(60000, 2), 3, pivots => 12)";
const PHASES: [&str; 6] = [
    "ScanExec",
    "SampleExec",
    "RouteExec",
    "InitialSearchExec",
    "SupportExec",
    "SupplementalSearchExec",
];

fn checksum(from: &str) -> String {
    format!(
        "SELECT count(*) AS n, sum(id * rank % 1009 * neighbor_id) AS ids, max(distance) AS far FROM {from}"
    )
}

fn two_workers() -> [WorkerProcess; 2] {
    [(); 2].map(|()| WorkerProcess::start(&["--threads", "1"]))
}

fn survives_in_each_phase(signal_name: &str) {
    let expected = &stdout_of(&["--format", "csv", "-c", &checksum(JOIN)]);
    let disturb = |phase| {
        let workers = two_workers();
        let query = coordinator(&workers, &checksum(JOIN)).spawn().unwrap();
        workers[1].log.wait_for(phase);
        signal(&workers[1].process, signal_name);
        let output = query.wait_with_output().unwrap();
        let warnings = String::from_utf8_lossy(&output.stderr).into_owned();
        assert_eq!(&success(output), expected, "{phase}");
        warnings.contains(&format!("worker {}", workers[1].url))
            && warnings.contains("running again")
    };
    let reruns = thread::scope(|scope| {
        PHASES.map(|phase| scope.spawn(move || disturb(phase))).map(|run| run.join().unwrap())
    });
    // A late signal may find the query already finished.
    assert!(reruns[0], "{reruns:?}");
}

#[test]
fn a_killed_worker_costs_a_rerun() {
    survives_in_each_phase("KILL");
}

#[test]
fn a_frozen_worker_costs_a_rerun() {
    survives_in_each_phase("STOP");
}

#[test]
fn once_rows_are_out_a_lost_worker_fails_the_query_by_name() {
    thread::scope(|scope| {
        for signal_name in ["KILL", "STOP"] {
            scope.spawn(move || {
                let workers = two_workers();
                let mut query = coordinator(
                    &workers,
                    "SELECT rank, id FROM pknn(random_points(30000, 2), 100)",
                )
                .arg("-q")
                .spawn()
                .unwrap();
                query.stdout.as_mut().unwrap().read_exact(&mut [0; 100]).unwrap();
                signal(&workers[0].process, signal_name);
                let message = failure(query.wait_with_output().unwrap());
                assert!(message.contains(&format!("worker {}", workers[0].url)), "{message}");
            });
        }
    });
}

#[test]
fn a_copy_that_loses_a_worker_writes_each_row_once() {
    let (workers, folder) = (two_workers(), tempfile::tempdir().unwrap());
    let copy =
        format!("COPY (SELECT * FROM {JOIN}) TO '{}/' STORED AS PARQUET", folder.path().display());
    let query = coordinator(&workers, &copy).spawn().unwrap();
    workers[1].log.wait_for("SupplementalSearchExec");
    signal(&workers[1].process, "STOP");
    let output = query.wait_with_output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("COPY: 180000 rows"));
    success(output);
    let written = checksum(&format!("'{}/*.parquet'", folder.path().display()));
    assert_eq!(stdout_of(&["-c", &written]), stdout_of(&["-c", &checksum(JOIN)]));
    assert!(file_names(folder.path()).iter().all(|name| !name.ends_with(".partial")));
}

#[test]
fn a_copy_that_fails_on_one_worker_leaves_no_file() {
    let (workers, folder) = (two_workers(), tempfile::tempdir().unwrap());
    let copy = format!(
        "COPY (SELECT 1 / (id - 7) FROM {JOIN}) TO '{}/' STORED AS PARQUET",
        folder.path().display()
    );
    assert!(
        failure(coordinator(&workers, &copy).arg("-q").output().unwrap())
            .contains("Divide by zero")
    );
    assert!(file_names(folder.path()).iter().all(|name| name.starts_with('.')));
}

#[test]
fn with_every_worker_gone_the_error_names_them() {
    let mut workers = two_workers();
    for worker in &mut workers {
        worker.process.kill().unwrap();
        worker.process.wait().unwrap();
    }
    let message = failure(coordinator(&workers, &checksum(JOIN)).arg("-q").output().unwrap());
    assert!(workers.iter().all(|worker| message.contains(&worker.url)), "{message}");
}

#[test]
fn a_killed_client_leaves_nothing_on_the_workers() {
    let workers = [(); 2].map(|()| WorkerProcess::start(&["--memory-limit", "3M"]));
    for (join, phase) in [
        ("pknn(random_points(1e11, 2), 1)", "ScanExec"),
        (JOIN, "RouteExec"),
        (JOIN, "SupplementalSearchExec"),
    ] {
        let mut query = coordinator(&workers, &format!("SELECT * FROM {join}")).spawn().unwrap();
        workers.iter().for_each(|worker| drop(worker.log.wait_for(phase)));
        query.kill().unwrap();
        query.wait().unwrap();
        workers.iter().for_each(|worker| drop(worker.log.wait_for("released")));
    }
    // With so little memory, this fails if any is still held.
    assert!(success(coordinator(&workers, &checksum(JOIN)).output().unwrap()).contains("180000"));
}
