//! The progress bar, on a terminal, for a statement that takes over a second.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use crate::standalone::Progress;

const DELAY: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(150);
const LENGTH: u64 = 1000;

static SHOWN: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Runs `print` with the bar out of its way.
pub(super) fn aside<T>(print: impl FnOnce() -> T) -> T {
    let bar = SHOWN.lock().clone();
    match bar {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

/// Draws until dropped, on a thread of its own, since planning may block the statement's.
pub(super) struct Meter(Option<(Sender<()>, JoinHandle<()>)>);

impl Meter {
    pub fn start(progress: Option<Arc<Progress>>) -> Self {
        let Some(progress) = progress.filter(|_| io::stderr().is_terminal()) else {
            return Self(None);
        };
        let ((stop, stopped), started) = (channel(), Instant::now());
        let draw = move || {
            let mut wait = DELAY;
            while stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                let (share, message) =
                    progress.latest().map_or((0.0, "running".into()), |step| step.describe());
                let bar = SHOWN.lock().get_or_insert_with(new_bar).clone();
                bar.set_position((share * LENGTH as f64) as u64);
                bar.set_message(format!("{:#} {message}", HumanDuration(started.elapsed())));
                wait = TICK;
            }
            SHOWN.lock().take().inspect(|bar| bar.finish_and_clear());
        };
        Self(Some((stop, thread::spawn(draw))))
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn new_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("[{bar:16}] {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(LENGTH).with_style(style.progress_chars("=> "))
}
