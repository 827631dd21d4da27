//! An object store that writes each file under a hidden name beside its real one.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::unfinished::UnfinishedFiles;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct StagedFile {
    pub hidden: String,
    pub real: String,
}

pub(super) fn hidden_paths(files: &[StagedFile]) -> Vec<String> {
    files.iter().map(|file| file.hidden.clone()).collect()
}

/// How the hidden names of one statement end.
pub(super) fn hidden_suffix(tag: u128) -> String {
    format!(".{tag:032x}.partial")
}

/// Deletes its files when dropped, unless they have been handed over.
#[derive(Debug)]
pub(super) struct StagingStore {
    inner: Arc<dyn ObjectStore>,
    tag: u128,
    files: Mutex<Vec<StagedFile>>,
}

impl StagingStore {
    pub fn new(inner: Arc<dyn ObjectStore>, tag: u128) -> Self {
        Self { inner, tag, files: Mutex::default() }
    }

    pub fn hand_over(&self) -> Vec<StagedFile> {
        std::mem::take(&mut self.files.lock())
    }

    pub fn abandon(&self) -> UnfinishedFiles {
        UnfinishedFiles {
            store: self.inner.clone(),
            paths: hidden_paths(&self.hand_over()),
            sweep: None,
        }
    }

    /// The name leaves out the real one, which may already be as long as a name can be.
    fn stage(&self, real: &Path) -> Path {
        let name = format!(".{}{}", uuid::Uuid::new_v4().simple(), hidden_suffix(self.tag));
        let hidden = real.parent().unwrap_or_default().join(name);
        self.files.lock().push(StagedFile { hidden: hidden.to_string(), real: real.to_string() });
        hidden
    }
}

impl Drop for StagingStore {
    fn drop(&mut self) {
        drop(self.abandon());
    }
}

impl fmt::Display for StagingStore {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for StagingStore {
    async fn put_opts(
        &self,
        location: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.inner.put_opts(&self.stage(location), payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.inner.put_multipart_opts(&self.stage(location), options).await
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.inner.get_opts(location, options).await
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.inner.get_ranges(location, ranges).await
    }

    fn delete_stream(
        &self,
        locations: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.inner.delete_stream(locations)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.inner.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.inner.copy_opts(from, to, options).await
    }
}
