//! Lets a sink write to a [`Staging`], as if that were its object store.

use std::fmt;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{FutureExt, TryFutureExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};

use super::staging::Staging;

pub(super) const NO_VERSION: PutResult = PutResult { e_tag: None, version: None };

#[derive(Debug)]
pub(super) struct StagingStore {
    pub inner: Arc<dyn ObjectStore>,
    pub staging: Arc<dyn Staging>,
    pub failure: Failure,
}

/// The first reason why a write failed, which DataFusion's text sinks do not pass on.
#[derive(Clone, Debug, Default)]
pub(super) struct Failure(Arc<OnceLock<String>>);

impl Failure {
    pub fn reason(&self) -> Option<&String> {
        self.0.get()
    }

    fn keep(&self, error: impl Into<datafusion::error::DataFusionError>) -> Error {
        let reason = error.into().message().into_owned();
        Error::Generic { store: "COPY", source: self.0.get_or_init(|| reason).clone().into() }
    }
}

#[derive(Debug)]
struct Watched(Box<dyn MultipartUpload>, Failure);

#[async_trait]
impl MultipartUpload for Watched {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        let failure = self.1.clone();
        self.0.put_part(part).map_err(move |error| failure.keep(error)).boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.0.complete().await.map_err(|error| self.1.keep(error))
    }

    /// The staging discards all its files together.
    async fn abort(&mut self) -> Result<()> {
        Ok(())
    }
}

impl fmt::Display for StagingStore {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for StagingStore {
    async fn put_opts(&self, path: &Path, payload: PutPayload, _: PutOptions) -> Result<PutResult> {
        self.staging.put(path, payload).await.map_err(|error| self.failure.keep(error))?;
        Ok(NO_VERSION)
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let upload = self.staging.create(path).await.map_err(|error| self.failure.keep(error))?;
        Ok(Box::new(Watched(upload, self.failure.clone())))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.inner.get_opts(location, options).await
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
