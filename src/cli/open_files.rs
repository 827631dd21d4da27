//! Lets the process have as many open files as the system allows. A sort keeps one for each spilled run.

#![allow(unsafe_code)]

/// Best effort, since most statements need few.
pub(super) fn raise_limit() {
    /// macOS refuses more, whatever its hard limit.
    const MOST: libc::rlim_t = if cfg!(target_os = "macos") { 10_240 } else { 1 << 20 };
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls only use the struct that they are given.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max.min(MOST).max(limit.rlim_cur);
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}
