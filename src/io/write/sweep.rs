//! Deletes the hidden files that workers left, even if the statement is dropped.

use std::sync::Arc;

use futures::StreamExt;
use object_store::ObjectStore;
use object_store::path::Path;

use super::staging::Tag;
use super::uploads::delete;

pub(super) struct Sweep {
    store: Arc<dyn ObjectStore>,
    folder: Path,
    /// None if there is nothing to look for.
    tag: Option<Tag>,
}

impl Sweep {
    pub fn new(store: Arc<dyn ObjectStore>, folder: &Path, tag: Option<Tag>) -> Self {
        Self { store, folder: folder.clone(), tag }
    }

    /// Best effort: what stays is never read as data.
    pub async fn run(mut self) {
        let Some(suffix) = self.tag.take().map(Tag::suffix) else { return };
        let (mut objects, mut left) = (self.store.list(Some(&self.folder)), Vec::new());
        while let Some(Ok(object)) = objects.next().await {
            left.extend(Some(object.location).filter(|path| path.as_ref().ends_with(&suffix)));
        }
        let _ = delete(&*self.store, left).await;
    }
}

impl Drop for Sweep {
    fn drop(&mut self) {
        let Some(tag) = self.tag else { return };
        let (store, folder) = (self.store.clone(), self.folder.clone());
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            // Made inside the task, or a runtime that is shutting down would drop it back into here.
            runtime.spawn(async move { Self { store, folder, tag: Some(tag) }.run().await });
        }
    }
}
