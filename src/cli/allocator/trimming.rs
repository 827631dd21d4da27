//! Gives free memory back when the process holds more than its limit, or waits for its next query.
//!
//! glibc keeps the small blocks that one step has freed, though the next may want only arrays.

use std::time::{Duration, Instant};
use std::{fs, io, thread};

use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::prelude::SessionContext;

const PAUSE: Duration = Duration::from_millis(40);
/// It rests so many times as long as it has worked.
const REST: u32 = 10;
const IDLE: Duration = Duration::from_secs(1);

pub(in crate::cli) fn watch(ctx: SessionContext) -> io::Result<()> {
    let watch = move || {
        let mut last_use = Instant::now();
        loop {
            let (pool, started) = (ctx.runtime_env().memory_pool.clone(), Instant::now());
            let is_idle = pool.reserved() == 0 && last_use.elapsed() > IDLE;
            let is_over =
                |bytes| matches!(pool.memory_limit(), MemoryLimit::Finite(it) if bytes > it);
            if is_idle || own_bytes().is_some_and(is_over) {
                super::trim();
            }
            if is_idle || pool.reserved() > 0 {
                last_use = started;
            }
            thread::sleep(PAUSE.max(REST * started.elapsed()));
        }
    };
    thread::Builder::new().name("pknn-trim".into()).spawn(watch).map(drop)
}

/// Those that are resident, and of no file. See proc(5).
fn own_bytes() -> Option<usize> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<usize>().ok()? << 10)
}
