//! Worker processes on loopback, and ways to follow and disturb them.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use crate::command::pknn;

pub fn signal(process: &Child, name: &str) {
    let sent =
        Command::new("sh").args(["-c", "kill -s $0 $1", name, &process.id().to_string()]).status();
    assert!(sent.unwrap().success());
}

/// A process's standard error, line by line.
pub struct Log(Receiver<String>);

impl Log {
    pub fn of(process: &mut Child) -> Self {
        let (lines, (sender, receiver)) =
            (BufReader::new(process.stderr.take().unwrap()).lines(), channel());
        // Keeps reading after the test has lost interest, so that the process never blocks.
        std::thread::spawn(move || {
            lines.map_while(Result::ok).for_each(|line| drop(sender.send(line)))
        });
        Self(receiver)
    }

    /// The next line that holds `text`.
    pub fn wait_for(&self, text: &str) -> String {
        let mut lines = std::iter::from_fn(|| self.0.recv_timeout(Duration::from_secs(90)).ok());
        lines.find(|line| line.contains(text)).unwrap_or_else(|| panic!("no line holds '{text}'"))
    }

    pub fn so_far(&self) -> String {
        self.0.try_iter().collect()
    }
}

pub struct WorkerProcess {
    pub process: Child,
    pub log: Log,
    pub url: String,
}

impl WorkerProcess {
    pub fn command(flags: &[&str]) -> Command {
        let mut command = pknn(&["worker", "--listen", "127.0.0.1:0", "--verbose"]);
        command.args(flags);
        command
    }

    pub fn start(flags: &[&str]) -> Self {
        Self::spawn(&mut Self::command(flags))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut process = command.spawn().unwrap();
        let log = Log::of(&mut process);
        let url = log.wait_for("listening on").rsplit(' ').next().unwrap().to_owned();
        Self { process, log, url }
    }
}

impl Drop for WorkerProcess {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn urls(workers: &[WorkerProcess]) -> Vec<String> {
    workers.iter().map(|worker| worker.url.clone()).collect()
}

/// The command as a coordinator that prints CSV.
pub fn coordinator(workers: &[WorkerProcess], sql: &str) -> Command {
    pknn(&["--workers", &urls(workers).join(","), "--format", "csv", "-c", sql])
}
