//! One version of a file. Every read checks that the store still holds that version.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};
use object_store::path::Path;
use object_store::{
    GetOptions, GetResult, OBJECT_STORE_COALESCE_DEFAULT, ObjectMeta, ObjectStore, coalesce_ranges,
};

pub(super) const CHANGED: &str = "the file changed while the statement ran. Run it again.";
/// For a panic in a decoder, which trusts some of what a file says.
pub(super) const DAMAGED: &str = "the data is damaged.";

#[derive(Clone, Debug)]
pub(super) struct StoredFile {
    pub store: Arc<dyn ObjectStore>,
    pub meta: ObjectMeta,
    pub is_local: bool,
}

/// A listing and a download may quote one tag differently, and round one time differently.
pub(super) fn is_same_version(a: &ObjectMeta, b: &ObjectMeta) -> bool {
    let tags = [a, b].map(|it| Some(it.e_tag.as_ref()?.trim_start_matches("W/").trim_matches('"')));
    let times = [a, b].map(|it| it.last_modified);
    a.size == b.size
        && match tags {
            [Some(a), Some(b)] => a == b,
            _ if times.iter().any(|it| it.timestamp_subsec_nanos() == 0) => {
                times[0].timestamp() == times[1].timestamp()
            }
            _ => times[0] == times[1],
        }
}

/// The same error, with the name of its file.
pub(super) fn blame(path: &Path, error: &DataFusionError) -> DataFusionError {
    exec_datafusion_err!("in /{path}, {}", error.find_root().message())
}

impl StoredFile {
    pub fn path(&self) -> &Path {
        &self.meta.location
    }

    pub async fn get(&self, range: Option<Range<u64>>) -> Result<GetResult> {
        match self.store.get_opts(self.path(), GetOptions::new().with_range(range)).await {
            Ok(found) if is_same_version(&found.meta, &self.meta) => Ok(found),
            Ok(_) | Err(object_store::Error::NotFound { .. }) => exec_err!("{CHANGED}"),
            Err(error) => Err(error.into()),
        }
    }

    pub async fn range(&self, range: Range<u64>) -> Result<Bytes> {
        self.check(&range)?;
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        Ok(self.get(Some(range)).await?.bytes().await?)
    }

    pub async fn ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        ranges.iter().try_for_each(|range| self.check(range))?;
        let gap = if self.is_local { 0 } else { OBJECT_STORE_COALESCE_DEFAULT };
        coalesce_ranges(ranges, |range| self.range(range), gap).await
    }

    fn check(&self, range: &Range<u64>) -> Result<()> {
        if range.start > range.end || range.end > self.meta.size {
            return exec_err!("the bytes {range:?} are called for, which the file lacks.");
        }
        Ok(())
    }
}
