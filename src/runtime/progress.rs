//! How far a session's calls have come, for whoever draws it. Only this process's partitions report.

use std::sync::Arc;
use std::time::Instant;

use datafusion::prelude::SessionConfig;
#[cfg(feature = "cli")]
use indicatif::{HumanCount, HumanDuration};
use parking_lot::Mutex;

/// Set it as an extension of a session's configuration, and that session's calls report to it.
#[derive(Debug, Default)]
pub struct Progress(
    /// Each running call's step, by the call's number, newest last.
    Mutex<Vec<(u128, StepProgress)>>,
);

/// How far one step has come.
#[derive(Clone, Debug)]
pub struct StepProgress {
    pub name: &'static str,
    /// Counts from 1, while one step repeats.
    pub round: usize,
    pub started: Instant,
    pub rows: u64,
    /// A guess: those of the step's input, or else of the last input that was read.
    pub expected_rows: Option<u64>,
    reads_input: bool,
}

#[cfg(feature = "cli")]
impl StepProgress {
    /// The share that is done, and a line about it.
    pub fn describe(&self) -> (f64, String) {
        let mut text = String::new();
        for letter in self.name.trim_end_matches("Exec").chars() {
            text.extend(
                (letter.is_uppercase() && !text.is_empty())
                    .then_some(' ')
                    .into_iter()
                    .chain(letter.to_lowercase()),
            );
        }
        if self.round > 1 {
            text += &format!(" {}", self.round);
        }
        let rows = HumanCount(self.rows);
        match self.expected_rows.filter(|&all| all >= self.rows) {
            _ if self.rows == 0 => (0.0, text),
            Some(all) => {
                let share = self.rows as f64 / all as f64;
                let left =
                    HumanDuration(self.started.elapsed().mul_f64((1.0 / share - 1.0).min(1e9)));
                (share, format!("{text}: {rows} of {} rows, {left:#} left", HumanCount(all)))
            }
            None => (0.0, format!("{text}: {rows} rows")),
        }
    }
}

impl Progress {
    pub fn of(config: &SessionConfig) -> Option<Arc<Self>> {
        config.get_extension()
    }

    /// `input` is the rows of the step's input, if it has one.
    pub(super) fn begin(&self, call: u128, name: &'static str, input: Option<Option<u64>>) {
        let mut calls = self.0.lock();
        let last = calls.extract_if(.., |(other, _)| *other == call).next().map(|(_, step)| step);
        let round = last.as_ref().filter(|it| it.name == name).map_or(1, |it| it.round + 1);
        let known =
            last.and_then(|it| if it.reads_input { Some(it.rows) } else { it.expected_rows });
        let (expected_rows, reads_input) = (input.unwrap_or(known), input.is_some());
        calls.push((
            call,
            StepProgress {
                name,
                round,
                started: Instant::now(),
                rows: 0,
                expected_rows,
                reads_input,
            },
        ));
    }

    pub(super) fn advance(&self, call: u128, rows: usize) {
        if let Some((_, step)) = self.0.lock().iter_mut().find(|(other, _)| *other == call) {
            step.rows += rows as u64;
        }
    }

    pub(super) fn end(&self, call: u128) {
        self.0.lock().retain(|(other, _)| *other != call);
    }

    /// That of the call that began a step last.
    pub fn latest(&self) -> Option<StepProgress> {
        self.0.lock().last().map(|(_, step)| step.clone())
    }
}
