//! Deletes what an unfinished `COPY` wrote, even if the statement is dropped.

use std::sync::Arc;

use futures::StreamExt;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};

#[derive(Debug)]
pub(super) struct UnfinishedFiles {
    pub store: Arc<dyn ObjectStore>,
    pub paths: Vec<String>,
    /// A folder, and the suffix of the files that workers may have left in it.
    pub sweep: Option<(Path, String)>,
}

impl UnfinishedFiles {
    /// Best effort, since the error that led here matters more.
    pub fn delete(&mut self) -> impl Future<Output = ()> + use<> {
        let (store, mut paths, sweep) =
            (self.store.clone(), std::mem::take(&mut self.paths), self.sweep.take());
        async move {
            if let Some((folder, suffix)) = sweep {
                let mut objects = store.list(Some(&folder));
                while let Some(Ok(object)) = objects.next().await {
                    paths.extend(
                        Some(object.location.to_string()).filter(|path| path.ends_with(&suffix)),
                    );
                }
            }
            // The last added go first: they are the ones with real names.
            for path in paths.iter().rev().filter_map(|path| Path::parse(path).ok()) {
                let _ = store.delete(&path).await;
            }
        }
    }
}

impl Drop for UnfinishedFiles {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(self.delete());
        }
    }
}
