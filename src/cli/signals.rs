//! Runs the command's work, and leaves no temporary file however it ends.

use std::sync::Arc;
use std::time::Duration;

use datafusion::error::Result;
use datafusion::execution::disk_manager::DiskManager;
use tokio::sync::oneshot;

/// As a shell reports Ctrl-C.
const INTERRUPTED: u8 = 130;
/// For the clean-up that dropping a query starts, such as deleting a half-written file.
const CLEAN_UP: Duration = Duration::from_millis(200);
/// For a main thread that is stuck, such as on a full pipe.
const STUCK: Duration = Duration::from_secs(2);

pub(super) fn run_until_stopped(
    threads: usize,
    disks: Arc<DiskManager>,
    stops_on_ctrl_c: bool,
    work: impl Future<Output = Result<()>>,
) -> Result<u8> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_stack_size(super::STACK_BYTES)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(async {
        let (stop, stopped) = oneshot::channel();
        let (signal, disks) = (stop_signal(stops_on_ctrl_c)?, disks.clone());
        tokio::spawn(async move {
            signal.await;
            let _ = stop.send(());
            tokio::time::sleep(STUCK).await;
            crate::standalone::finish_commits().await;
            remove_temporary_folders(&disks);
            std::process::exit(INTERRUPTED.into());
        });
        let outcome = tokio::select! {
            outcome = work => outcome.map(|()| 0),
            _ = stopped => Ok(INTERRUPTED),
        };
        if outcome.as_ref().ok() != Some(&0) {
            crate::standalone::finish_commits().await;
            tokio::time::sleep(CLEAN_UP).await;
        }
        outcome
    });
    // Partitions may still be stopping, and hold the folders until they have.
    remove_temporary_folders(&disks);
    // Shutting the runtime down would pull it from under those partitions.
    std::mem::forget(runtime);
    outcome
}

fn remove_temporary_folders(disks: &DiskManager) {
    for folder in disks.temp_dir_paths() {
        let _ = std::fs::remove_dir_all(folder);
    }
}

#[cfg(unix)]
fn stop_signal(stops_on_ctrl_c: bool) -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // Once it has a handler, a write past `ulimit -f` fails like any other.
    let _ = signal(SignalKind::from_raw(libc::SIGXFSZ))?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv(), if stops_on_ctrl_c => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal(stops_on_ctrl_c: bool) -> Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { while interrupt.recv().await.is_some() && !stops_on_ctrl_c {} })
}
