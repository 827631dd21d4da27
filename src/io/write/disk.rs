//! Stages local files under hidden names beside their real ones, and publishes them by renaming.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, exec_datafusion_err};
use object_store::MultipartUpload;
use object_store::local::LocalFileSystem;
use object_store::path::Path as StorePath;
use parking_lot::Mutex;

use super::disk_file::{self, Destination, FileUpload};
use super::staging::{Staging, Tag};

#[derive(Clone, Debug)]
pub(super) struct Disk {
    tag: Tag,
    /// The target, which stays even if it is left empty.
    root: PathBuf,
    made: Arc<Mutex<Made>>,
}

#[derive(Clone, Debug)]
struct Rename {
    from: PathBuf,
    to: PathBuf,
}

/// Removes them when dropped.
#[derive(Debug, Default)]
struct Made {
    files: Vec<Rename>,
    folders: BTreeSet<PathBuf>,
}

impl Made {
    fn keep(&mut self) {
        self.files.clear();
        self.folders.clear();
    }
}

impl Drop for Made {
    fn drop(&mut self) {
        for file in &self.files {
            let _ = fs::remove_file(&file.from);
        }
        for folder in self.folders.iter().rev() {
            let _ = fs::remove_dir(folder);
        }
    }
}

fn local(path: &StorePath) -> Result<PathBuf> {
    Ok(LocalFileSystem::new().path_to_filesystem(path)?)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::other(format!("{}: {error}", path.display()))
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let outcome = tokio::task::spawn_blocking(work).await.map_err(io::Error::from).flatten();
    outcome.map_err(|error| exec_datafusion_err!("{error}"))
}

impl Disk {
    pub fn new(tag: Tag, root: PathBuf) -> Self {
        Self { tag, root, made: Arc::default() }
    }

    fn staged(&self, real: PathBuf) -> Rename {
        let name = self.tag.hide(&real.file_name().unwrap_or_default().to_string_lossy());
        Rename { from: real.with_file_name(name), to: real }
    }

    fn open(&self, path: PathBuf) -> io::Result<File> {
        let (real, replaced) = match disk_file::resolve(path)? {
            Destination::InPlace(file) => return Ok(file),
            Destination::Replace(real, replaced) => (real, replaced),
        };
        let (staged, mut made) = (self.staged(real), self.made.lock());
        let folder = folder_of(&staged.from);
        made.folders.extend(folder.ancestors().take_while(|it| !it.exists()).map(Path::to_owned));
        fs::create_dir_all(folder)?;
        let file = disk_file::create(&staged.from, replaced.as_deref())?;
        made.files.push(staged);
        Ok(file)
    }

    /// The old files step aside last, and are deleted only once nothing can be undone any more.
    fn swap(&self, old: Vec<PathBuf>) -> io::Result<()> {
        let mut made = std::mem::take(&mut *self.made.lock());
        inherit_access(&made.files, &old);
        let aside = old.into_iter().enumerate().map(|(number, from)| Rename {
            to: from.with_file_name(self.tag.hide(&format!("old{number}"))),
            from,
        });
        let aside: Vec<_> = aside.collect();
        let renames = [&made.files[..], &aside].concat();
        rename_all(&renames)?;
        made.keep();
        sync_folders(&renames)?;
        for Rename { to: file, .. } in aside {
            let _ = fs::remove_file(&file);
            let mut folders = folder_of(&file).ancestors().take_while(|it| *it != self.root);
            let _ = folders.try_for_each(fs::remove_dir);
        }
        Ok(())
    }
}

/// From an old file in the same folder or, failing that, the nearest folder that has one below it.
fn inherit_access(new: &[Rename], old: &[PathBuf]) {
    let below: HashMap<_, _> =
        old.iter().flat_map(|file| file.ancestors().map(move |folder| (folder, file))).collect();
    for Rename { from: file, .. } in new {
        let nearest = file.ancestors().find_map(|folder| below.get(folder));
        if let Some(old) = nearest.and_then(|old| fs::metadata(old).ok()) {
            disk_file::inherit_access(file, &old);
        }
    }
}

fn rename_all(renames: &[Rename]) -> io::Result<()> {
    for (done, Rename { from, to }) in renames.iter().enumerate() {
        if let Err(error) = fs::rename(from, to) {
            for Rename { from, to } in renames[..done].iter().rev() {
                let _ = fs::rename(to, from);
            }
            return Err(at(folder_of(to))(error));
        }
    }
    Ok(())
}

/// The folders above are synced too, since they may be new.
fn sync_folders(renames: &[Rename]) -> io::Result<()> {
    let own: BTreeSet<_> = renames.iter().map(|rename| folder_of(&rename.to)).collect();
    let all: BTreeSet<_> = own.iter().flat_map(|folder| folder.ancestors()).collect();
    for folder in all.into_iter().rev() {
        // Windows opens no folder, and Unix none that can only be written.
        let Ok(opened) = File::open(folder) else { continue };
        let outcome = disk_file::sync(&opened);
        if own.contains(folder) {
            outcome.map_err(at(folder))?;
        }
    }
    Ok(())
}

#[async_trait]
impl Staging for Disk {
    async fn create(&self, path: &StorePath) -> Result<Box<dyn MultipartUpload>> {
        let (disk, path) = (self.clone(), local(path)?);
        let file = blocking(move || disk.open(path.clone()).map_err(at(&path))).await?;
        Ok(Box::new(FileUpload::new(file)))
    }

    fn part_bytes(&self) -> Option<usize> {
        Some(1 << 20)
    }

    async fn hand_over(&self) -> Result<()> {
        self.made.lock().keep();
        Ok(())
    }

    fn adopt(&self, path: &StorePath) -> Result<()> {
        self.made.lock().files.push(self.staged(local(path)?));
        Ok(())
    }

    async fn publish(&self, old: Vec<StorePath>) -> Result<()> {
        let (disk, old) = (self.clone(), old.iter().map(local).collect::<Result<_>>()?);
        blocking(move || disk.swap(old)).await
    }

    async fn discard(&self) {
        drop(std::mem::take(&mut *self.made.lock()));
    }
}
