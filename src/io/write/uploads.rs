//! Stages objects as uploads that are not yet completed, so that publishing them copies nothing.
//!
//! Only the process that began an upload can complete it. So a worker completes its own under
//! hidden names, and the coordinator has the store copy those.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::common::{Result, exec_err};
use futures::{FutureExt, StreamExt, stream};
use object_store::path::Path;
use object_store::{
    MultipartUpload, ObjectStore, ObjectStoreExt, PutPayload, PutResult, UploadPart,
};
use parking_lot::Mutex;

use super::staging::{Staging, Tag, put_in_one_part};
use super::staging_store::NO_VERSION;

pub(super) const REQUESTS_AT_ONCE: usize = 16;
/// S3 copies at most 5 GB, and Parquet is seldom larger than the rows in memory.
const COPIED_FILE_LIMIT: usize = 2 << 30;
const COPY_POLL: Duration = Duration::from_millis(250);
const COPY_PATIENCE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Writing {
    /// It may replace an object, so it is never deleted.
    File,
    Folder,
    FolderOnWorker,
}

#[derive(Debug)]
pub(super) struct Uploads {
    store: Arc<dyn ObjectStore>,
    tag: Tag,
    writing: Writing,
    pending: Mutex<Vec<(Path, Pending)>>,
}

#[derive(Debug)]
enum Pending {
    Bytes(PutPayload),
    Upload(Held),
    Hidden,
}

/// An upload that its writer cannot complete.
#[derive(Clone, Debug)]
struct Held(Arc<Mutex<Option<Box<dyn MultipartUpload>>>>);

impl Held {
    fn take(&self) -> Option<Box<dyn MultipartUpload>> {
        self.0.lock().take()
    }
}

#[async_trait]
impl MultipartUpload for Held {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        match &mut *self.0.lock() {
            Some(upload) => upload.put_part(part),
            // It has been discarded, and its writer is about to be.
            None => std::future::ready(Ok(())).boxed(),
        }
    }

    async fn complete(&mut self) -> object_store::Result<PutResult> {
        Ok(NO_VERSION)
    }

    async fn abort(&mut self) -> object_store::Result<()> {
        Ok(())
    }
}

impl Uploads {
    pub fn new(store: Arc<dyn ObjectStore>, tag: Tag, writing: Writing) -> Self {
        Self { store, tag, writing, pending: Mutex::default() }
    }

    fn hidden(&self, path: &Path) -> Path {
        path.parent().unwrap_or_default().join(self.tag.hide(path.filename().unwrap_or("")))
    }

    /// Returns the paths that now show, or else takes them back.
    async fn finish_all(&self) -> Result<Vec<Path>> {
        let pending = std::mem::take(&mut *self.pending.lock());
        let paths: Vec<_> = pending.iter().map(|(path, _)| path.clone()).collect();
        // None is cancelled, since a request in flight could land after the deletes.
        let finishes = stream::iter(pending).map(|(path, pending)| self.finish(path, pending));
        let outcomes: Vec<_> = finishes.buffer_unordered(REQUESTS_AT_ONCE).collect().await;
        if let Err(error) = outcomes.into_iter().collect::<Result<()>>() {
            if self.writing != Writing::File {
                let _ = delete(&*self.store, paths).await;
            }
            return Err(error);
        }
        Ok(paths)
    }

    async fn finish(&self, path: Path, pending: Pending) -> Result<()> {
        match pending {
            Pending::Bytes(payload) => drop(self.store.put(&path, payload).await?),
            Pending::Upload(held) => {
                if let Some(mut upload) = held.take()
                    && let Err(error) = upload.complete().await
                {
                    let _ = upload.abort().await;
                    return Err(error.into());
                }
            }
            Pending::Hidden => self.copy(&self.hidden(&path), &path).await?,
        }
        Ok(())
    }

    /// Azure answers before a large copy is done, and shows an empty blob meanwhile.
    async fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        let size = self.store.head(from).await?.size;
        self.store.copy(from, to).await?;
        let started = std::time::Instant::now();
        while self.store.head(to).await?.size != size {
            if started.elapsed() > COPY_PATIENCE {
                return exec_err!("the store has not finished copying /{to}");
            }
            tokio::time::sleep(COPY_POLL).await;
        }
        Ok(())
    }

    async fn all_exist(&self, paths: &[Path]) -> bool {
        for path in paths {
            if self.store.head(path).await.is_err() {
                return false;
            }
        }
        true
    }

    fn abort_all(&self) -> impl Future<Output = ()> + use<> {
        let pending = std::mem::take(&mut *self.pending.lock());
        stream::iter(pending).for_each_concurrent(REQUESTS_AT_ONCE, |(_, pending)| async move {
            if let Pending::Upload(held) = pending
                && let Some(mut upload) = held.take()
            {
                let _ = upload.abort().await;
            }
        })
    }
}

/// Tries them all, and returns the first error.
pub(super) async fn delete(store: &dyn ObjectStore, paths: Vec<Path>) -> object_store::Result<()> {
    let outcomes: Vec<_> = store.delete_stream(stream::iter(paths).map(Ok).boxed()).collect().await;
    let mut errors = outcomes.into_iter().filter_map(Result::err);
    errors.find(|error| !matches!(error, object_store::Error::NotFound { .. })).map_or(Ok(()), Err)
}

#[async_trait]
impl Staging for Uploads {
    async fn create(&self, path: &Path) -> Result<Box<dyn MultipartUpload>> {
        let is_hidden = self.writing == Writing::FolderOnWorker;
        let path = if is_hidden { self.hidden(path) } else { path.clone() };
        let held = Held(Arc::new(Mutex::new(Some(self.store.put_multipart(&path).await?))));
        self.pending.lock().push((path, Pending::Upload(held.clone())));
        Ok(Box::new(held))
    }

    /// One small file waits in memory. A folder may have too many for that.
    async fn put(&self, path: &Path, payload: PutPayload) -> Result<()> {
        if self.writing != Writing::File {
            return put_in_one_part(self.create(path).await?, payload).await;
        }
        self.pending.lock().push((path.clone(), Pending::Bytes(payload)));
        Ok(())
    }

    fn file_limit(&self) -> usize {
        if self.writing == Writing::FolderOnWorker { COPIED_FILE_LIMIT } else { usize::MAX }
    }

    async fn hand_over(&self) -> Result<()> {
        self.finish_all().await.map(drop)
    }

    fn adopt(&self, path: &Path) -> Result<()> {
        self.pending.lock().push((path.clone(), Pending::Hidden));
        Ok(())
    }

    async fn publish(&self, old: Vec<Path>) -> Result<()> {
        let new = self.finish_all().await?;
        let Err(error) = delete(&*self.store, old.clone()).await else { return Ok(()) };
        // A deleted object cannot be brought back, so after the first only the new ones are whole.
        if self.all_exist(&old).await && delete(&*self.store, new).await.is_ok() {
            return Err(error.into());
        }
        exec_err!(
            "the new files are whole, but old ones remain beside them, so run it again: {error}"
        )
    }

    async fn discard(&self) {
        self.abort_all().await;
    }
}

impl Drop for Uploads {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(self.abort_all());
        }
    }
}
