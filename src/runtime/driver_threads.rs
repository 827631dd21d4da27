//! The threads that run partitions. One that is done waits a while for the next round.

use std::time::Duration;
use std::{io, thread};

use parking_lot::{Condvar, Mutex};

/// A partition polls its input's whole plan, which may be deep.
const STACK_BYTES: usize = 64 << 20;
const PATIENCE: Duration = Duration::from_secs(1);

type Job = Box<dyn FnOnce() + Send>;

struct Waiting {
    threads: usize,
    /// Never more than the threads.
    jobs: Vec<Job>,
}

static WAITING: Mutex<Waiting> = Mutex::new(Waiting { threads: 0, jobs: Vec::new() });
static POSTED: Condvar = Condvar::new();

/// Starts `job` at once, since it may be what every other is waiting for.
pub(super) fn spawn(job: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let mut waiting = WAITING.lock();
    if waiting.jobs.len() < waiting.threads {
        waiting.jobs.push(Box::new(job));
        POSTED.notify_one();
        return Ok(());
    }
    drop(waiting);
    let builder = thread::Builder::new().name("pknn-partition".into()).stack_size(STACK_BYTES);
    let serve = move || {
        job();
        while let Some(job) = next_job() {
            job();
        }
    };
    builder.spawn(serve).map(drop)
}

fn next_job() -> Option<Job> {
    let mut waiting = WAITING.lock();
    waiting.threads += 1;
    POSTED.wait_while_for(&mut waiting, |waiting| waiting.jobs.is_empty(), PATIENCE);
    waiting.threads -= 1;
    waiting.jobs.pop()
}
