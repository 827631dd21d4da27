//! One local file: where its name leads, who may read it, and its bytes.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use futures::FutureExt;
use object_store::{MultipartUpload, PutPayload, PutResult, UploadPart};
use tokio::sync::oneshot;

use super::staging_store::NO_VERSION;

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

pub(super) enum Destination {
    /// A plain file, with what is known of the one that is there now.
    Replace(PathBuf, Option<Box<Metadata>>),
    /// A FIFO, a device or an open descriptor, which a rename would destroy or miss.
    InPlace(File),
}

/// Follows links one by one, since the last may dangle, and `/dev/stdout` may lead to a plain file.
pub(super) fn resolve(mut path: PathBuf) -> io::Result<Destination> {
    for _ in 0..MOST_LINKS {
        let folder = path.parent().and_then(|it| it.canonicalize().ok()).unwrap_or_default();
        if folder.ends_with("fd") && (folder.starts_with("/proc") || folder.starts_with("/dev")) {
            return open_descriptor(&path).map(Destination::InPlace);
        }
        match fs::symlink_metadata(&path) {
            Ok(found) if found.is_symlink() => path = folder.join(fs::read_link(&path)?),
            Ok(found) if found.is_file() => {
                return Ok(Destination::Replace(path, Some(Box::new(found))));
            }
            Ok(_) => return OpenOptions::new().write(true).open(path).map(Destination::InPlace),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Destination::Replace(path, None));
            }
            Err(error) => return Err(error),
        }
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

fn open_descriptor(path: &Path) -> io::Result<File> {
    // Opened anew it would have an offset of its own, and later output would overwrite ours.
    #[cfg(unix)]
    if path.ends_with("1") {
        return Ok(std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?.into());
    }
    OpenOptions::new().append(true).open(path)
}

/// A new file that is never more open than the one that it is to replace.
pub(super) fn create(path: &Path, replaced: Option<&Metadata>) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    if replaced.is_some() {
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    let file = options.write(true).create_new(true).open(path)?;
    if let Some(replaced) = replaced {
        inherit_access(path, replaced);
    }
    Ok(file)
}

/// Best effort: some file systems have no owners or modes, and only root can give a file away.
#[cfg(unix)]
pub(super) fn inherit_access(path: &Path, old: &Metadata) {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
    let keeps_group = chown(path, Some(old.uid()), Some(old.gid())).is_ok()
        || chown(path, None, Some(old.gid())).is_ok();
    // Another group gets only what everybody had.
    let allowed = if keeps_group { 0o777 } else { 0o707 | ((old.mode() & 0o7) << 3) };
    let _ = fs::set_permissions(path, fs::Permissions::from_mode(old.mode() & allowed));
}

#[cfg(not(unix))]
pub(super) fn inherit_access(_: &Path, _: &Metadata) {}

/// Pipes, devices and some network file systems have nothing to sync.
pub(super) fn sync(file: &File) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, Unsupported};
    match file.sync_all() {
        Err(error) if matches!(error.kind(), InvalidInput | Unsupported) => Ok(()),
        Err(_) if file.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir()) => Ok(()),
        outcome => outcome,
    }
}

/// Lets the disk take the last `bytes` while the query goes on, so that the sync has little left. The
/// advice drops no page that is still dirty.
#[cfg(target_os = "linux")]
fn start_writeback(mut file: &File, bytes: u64) {
    if let Ok(end) = io::Seek::stream_position(&mut file) {
        let _ = rustix::fs::fadvise(
            file,
            end.saturating_sub(bytes),
            None,
            rustix::fs::Advice::DontNeed,
        );
    }
}

/// Each part hands the file to the next, so they land in order even in a pipe.
#[derive(Debug)]
pub(super) struct FileUpload(oneshot::Receiver<File>);

impl FileUpload {
    pub fn new(file: File) -> Self {
        let (first, turn) = oneshot::channel();
        let _ = first.send(file);
        Self(turn)
    }

    fn then(&mut self, work: impl FnOnce(&File) -> io::Result<()> + Send + 'static) -> UploadPart {
        let (next, turn) = oneshot::channel();
        let turn = std::mem::replace(&mut self.0, turn);
        let step = async move {
            let file = turn.await.map_err(|_| io::Error::other("an earlier write failed"))?;
            let file = tokio::task::spawn_blocking(move || work(&file).map(|()| file)).await??;
            let _ = next.send(file);
            Ok(())
        };
        let failed =
            |error: io::Error| object_store::Error::Generic { store: "disk", source: error.into() };
        step.map(move |outcome| outcome.map_err(failed)).boxed()
    }
}

#[async_trait]
impl MultipartUpload for FileUpload {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        self.then(move |mut file| {
            part.iter().try_for_each(|bytes| file.write_all(bytes))?;
            #[cfg(target_os = "linux")]
            start_writeback(file, part.content_length() as u64);
            Ok(())
        })
    }

    async fn complete(&mut self) -> object_store::Result<PutResult> {
        self.then(sync).await?;
        Ok(NO_VERSION)
    }

    async fn abort(&mut self) -> object_store::Result<()> {
        Ok(())
    }
}
