//! The token that one user's processes share on one machine when none is given. Without it, every
//! other user could have a worker read and write that user's files.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use datafusion::common::{Result, config_datafusion_err};
use tempfile::NamedTempFile;
use uuid::Uuid;

/// Where it may be, the better place first.
fn coordinates() -> impl Iterator<Item = PathBuf> {
    let runtime = std::env::var_os("XDG_RUNTIME_DIR").map(|it| Path::new(&it).join("pknn_token"));
    let home = std::env::home_dir().map(|home| home.join(".pknn_token"));
    runtime.into_iter().chain(home).filter(|path| path.is_absolute())
}

pub(super) fn for_worker() -> Result<String> {
    let mut causes = Vec::new();
    for path in coordinates() {
        match read_or_make(&path) {
            Ok(token) => {
                log::debug!(target: "pknn", "the token is in {}", path.display());
                return Ok(token);
            }
            Err(error) => causes.push(format!("{}: {error}", path.display())),
        }
    }
    let causes = if causes.is_empty() { "HOME is not set".into() } else { causes.join("; ") };
    Err(config_datafusion_err!(
        "cannot keep a token ({causes}). Give one with PKNN_TOKEN or --token-file."
    ))
}

/// A coordinator that starts together with its workers may be the first to need it. One that gets none
/// hears so from them.
pub(super) fn for_coordinator() -> Option<String> {
    let existing =
        coordinates().filter(|path| path.exists()).find_map(|path| read_or_make(&path).ok());
    existing.or_else(|| for_worker().ok())
}

/// The file appears whole, and of several processes that start at once the first wins.
fn read_or_make(path: &Path) -> io::Result<String> {
    let mut fresh = NamedTempFile::new_in(path.with_file_name("."))
        .map_err(|error| io::Error::from(error.kind()))?;
    writeln!(fresh, "{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())?;
    fresh.as_file().sync_all()?;
    let private = fresh.as_file().metadata()?;
    match fresh.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => Err(failed.error),
        _ => {
            let file = fs::File::open(path)?;
            if !is_as_private(&file.metadata()?, &private) {
                return Err(io::Error::other("another user may know it, so delete it"));
            }
            io::read_to_string(file)
        }
    }
}

#[cfg(unix)]
fn is_as_private(file: &fs::Metadata, private: &fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    file.uid() == private.uid() && file.mode() & 0o077 == 0
}

#[cfg(not(unix))]
fn is_as_private(_: &fs::Metadata, _: &fs::Metadata) -> bool {
    true
}
