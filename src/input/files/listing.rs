//! Finds the files that a path means.

use std::sync::Arc;

use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::datasource::listing::ListingTableUrl;
use futures::TryStreamExt;
use glob::{MatchOptions, Pattern};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use url::Url;

use super::formats::Format;

/// What Hive and Spark call the folder of rows whose key is NULL.
const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

pub(super) fn parse_path(path: &str) -> Result<ListingTableUrl> {
    if path.is_empty() {
        return plan_err!("the path is empty.");
    }
    // A name such as `report [1].csv` is no pattern if it exists.
    let existing = std::path::absolute(path).ok().filter(|path| path.exists());
    let to_url = |path: std::path::PathBuf| match path.is_dir() {
        true => Url::from_directory_path(path).ok(),
        false => Url::from_file_path(path).ok(),
    };
    if let Some(url) = existing.and_then(to_url) {
        return ListingTableUrl::parse(url);
    }
    // DataFusion knows only local patterns. The web cannot be listed.
    let pattern =
        path.find(['*', '?', '[']).filter(|_| path.contains("://") && !path.starts_with("http"));
    match pattern.and_then(|at| path[..at].rfind('/')).map(|at| path.split_at(at + 1)) {
        Some((folder, pattern)) => {
            let pattern = Pattern::new(pattern).map_err(|error| plan_datafusion_err!("{error}"))?;
            ListingTableUrl::try_new(
                ListingTableUrl::parse(folder)?.get_url().clone(),
                Some(pattern),
            )
        }
        None => ListingTableUrl::parse(path),
    }
}

/// The data files at `url`, sorted. Below a folder, names that start with `_` or `.` are a
/// writer's bookkeeping.
pub(super) async fn list_files(
    store: &Arc<dyn ObjectStore>,
    url: &ListingTableUrl,
) -> Result<(Vec<ObjectMeta>, Format)> {
    if !url.is_collection() {
        match store.head(url.prefix()).await {
            Ok(object) if object.size == 0 => return plan_err!("the file is empty."),
            Ok(object) => return Ok((vec![object], Format::named(url.prefix()))),
            Err(object_store::Error::NotFound { .. }) if !url.scheme().starts_with("http") => {}
            Err(error) => return Err(error.into()),
        }
    }
    let mut objects: Vec<ObjectMeta> = store.list(Some(url.prefix())).try_collect().await?;
    objects.retain(|object| {
        let parts: Vec<_> = url.strip_prefix(&object.location).into_iter().flatten().collect();
        let is_hidden =
            parts.iter().any(|part| part.starts_with(['_', '.']) && !part.contains('='));
        let is_wanted = match url.get_glob() {
            Some(glob) => glob.matches_with(
                &parts.join("/"),
                MatchOptions { require_literal_separator: true, ..MatchOptions::new() },
            ),
            None => Format::found(&object.location).is_some(),
        };
        is_wanted && !is_hidden && object.size > 0
    });
    objects.sort_by(|a, b| a.location.cmp(&b.location));
    let Some(first) = objects.first().map(|object| &object.location) else {
        return plan_err!("no such file, and no data file matches it or lies below it.");
    };
    let format = Format::named(first);
    if let Some(other) = objects.iter().find(|object| Format::named(&object.location) != format) {
        return plan_err!(
            "/{first} and /{} are of different formats. Choose one with a pattern, such as 'folder/**/*.parquet'.",
            other.location
        );
    }
    Ok((objects, format))
}

/// The `name=value` folders between `url` and the file.
pub(super) fn folder_keys(
    url: &ListingTableUrl,
    object: &ObjectMeta,
) -> Vec<(String, ScalarValue)> {
    let mut parts: Vec<_> = url.strip_prefix(&object.location).into_iter().flatten().collect();
    parts.pop();
    let keys = parts.into_iter().filter_map(|folder| folder.split_once('='));
    keys.map(|(name, value)| {
        let text = percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned();
        (name.to_owned(), ScalarValue::Utf8((value != NULL_FOLDER).then_some(text)))
    })
    .collect()
}
