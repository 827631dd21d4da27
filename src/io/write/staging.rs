//! What it takes to keep a statement's files out of sight until all of them are whole.

use std::fmt::Debug;

use async_trait::async_trait;
use datafusion::common::Result;
use object_store::path::Path;
use object_store::{MultipartUpload, PutPayload};

/// Dropping it discards what has not been published or handed over.
#[async_trait]
pub(super) trait Staging: Debug + Send + Sync {
    /// Completing the upload does not yet show the file.
    async fn create(&self, path: &Path) -> Result<Box<dyn MultipartUpload>>;

    async fn put(&self, path: &Path, payload: PutPayload) -> Result<()> {
        put_in_one_part(self.create(path).await?, payload).await
    }

    /// How many bytes of rows a folder's file may take, and still be published.
    fn file_limit(&self) -> usize {
        usize::MAX
    }

    /// The size of the parts that a file is written in, if not the session's.
    fn part_bytes(&self) -> Option<usize> {
        None
    }

    /// On a worker: leaves the files under their hidden names, for the coordinator to adopt.
    async fn hand_over(&self) -> Result<()>;

    fn adopt(&self, path: &Path) -> Result<()>;

    /// Shows every file and removes `old`, or else does neither.
    async fn publish(&self, old: Vec<Path>) -> Result<()>;

    /// Best effort, since the error that led here matters more.
    async fn discard(&self);
}

pub(super) async fn put_in_one_part(
    mut upload: Box<dyn MultipartUpload>,
    payload: PutPayload,
) -> Result<()> {
    if payload.content_length() > 0 {
        upload.put_part(payload).await?;
    }
    upload.complete().await?;
    Ok(())
}

/// Marks the hidden files of one statement.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tag(pub u128);

impl Tag {
    pub fn suffix(self) -> String {
        format!(".{:032x}.partial", self.0)
    }

    /// Keeps only the start of `name`, which may already be as long as a name can be.
    pub fn hide(self, name: &str) -> String {
        let start: String = name.chars().filter(char::is_ascii_alphanumeric).take(64).collect();
        format!(".{start}{}", self.suffix())
    }
}
