//! Finds the files that a path means. None that may hold rows is passed over in silence.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, plan_err};
use futures::TryStreamExt;
use glob::MatchOptions;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};

use super::formats::{Format, extension};
use super::location::Location;
use super::table_formats::{Tables, check_above};

#[derive(Debug)]
pub(super) struct Listing {
    pub format: Format,
    /// Sorted, so that every scan numbers the rows alike.
    pub files: Vec<Listed>,
}

#[derive(Debug)]
pub(super) struct Listed {
    pub meta: ObjectMeta,
    /// Why it cannot be read, which matters only if a filter does not rule out its folder.
    pub flaw: Option<String>,
}

impl Listing {
    pub async fn of(location: &Location) -> Result<Self> {
        if let Some(meta) = one_file(location).await? {
            if meta.size == 0 {
                return plan_err!("the file is empty.");
            }
            let format = Format::named(&meta.location);
            return Ok(Self { format, files: vec![Listed { meta, flaw: None }] });
        }
        check_above(location).await?;
        let (mut files, mut tables) = (Vec::new(), Tables::default());
        let mut objects = location.store.list(Some(location.url.prefix()));
        while let Some(meta) = objects.try_next().await? {
            tables.note(&meta.location);
            if meta.size > 0 && is_wanted(location, &meta.location) {
                files.push(Listed { meta, flaw: None });
            }
        }
        files.extend(unlisted(location).await?);
        files.sort_by(|a, b| a.meta.location.cmp(&b.meta.location));
        files.iter().try_for_each(|file| tables.check(&file.meta.location))?;
        if files.is_empty() {
            return plan_err!("no such file, and no data file matches it or lies below it.");
        }
        Ok(Self::of_one_format(files, location.url.get_glob().is_some()))
    }

    /// Of the format that most files have. Any other is a flaw.
    fn of_one_format(mut files: Vec<Listed>, is_pattern: bool) -> Self {
        let format_of = |path: &Path| match is_pattern {
            true => Some(Format::named(path)),
            false => Format::found(path),
        };
        let mut counts = HashMap::new();
        for path in files.iter().filter(|it| it.flaw.is_none()).map(|it| &it.meta.location) {
            if let Some(format) = format_of(path) {
                counts.entry(format).or_insert((0, path)).0 += 1;
            }
        }
        let commonest = counts.into_iter().max_by_key(|&(_, tally)| tally);
        let (format, example) = commonest
            .map_or((Format::Parquet, Path::default()), |(format, (_, path))| {
                (format, path.clone())
            });
        let advice = format!(
            "Choose the files with a pattern, such as 'folder/**/*.{}'",
            extension(&example).0.as_deref().unwrap_or("parquet")
        );
        for file in files.iter_mut().filter(|it| it.flaw.is_none()) {
            let path = &file.meta.location;
            file.flaw = match format_of(path) {
                Some(own) if own == format => None,
                Some(_) => {
                    Some(format!("/{example} and /{path} are of different formats. {advice}."))
                }
                None => Some(format!(
                    "/{path} has no known ending, and may hold rows. {advice}, or start its name with _ to have it skipped."
                )),
            };
        }
        Self { format, files }
    }
}

async fn one_file(location: &Location) -> Result<Option<ObjectMeta>> {
    let (store, path) = (&location.store, location.url.prefix());
    if location.is_link() {
        // A link is signed for GET alone.
        return Ok(Some(store.get(path).await?.meta));
    }
    if location.url.is_collection() {
        return Ok(None);
    }
    match store.head(path).await {
        Ok(meta) => Ok(Some(meta)),
        Err(object_store::Error::NotFound { .. }) if !location.is_web() => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// A writer's bookkeeping or unfinished work. A partition's name may start with `_` too.
fn is_hidden(name: &str, is_folder: bool) -> bool {
    name.starts_with('.') || name.starts_with('_') && !(is_folder && name.contains('='))
}

fn is_companion(name: &str) -> bool {
    let lower = name.to_lowercase();
    let is_notice = ["README", "LICENSE"].iter().any(|notice| {
        name.starts_with(notice) || lower.split('.').next() == Some(&notice.to_lowercase())
    });
    let has_data_ending = name.contains('.') && Format::found(&Path::from(name)).is_some();
    is_notice && !has_data_ending || lower.ends_with(".md") || lower.ends_with(".crc")
}

/// Whether a read of a folder passes over the file that has these `names` below it.
pub(crate) fn is_skipped(names: &[&str]) -> bool {
    let Some((name, folders)) = names.split_last() else { return true };
    is_hidden(name, false) || is_companion(name) || folders.iter().any(|it| is_hidden(it, true))
}

fn is_wanted(location: &Location, path: &Path) -> bool {
    let parts = location.parts(path);
    if is_skipped(&parts) {
        return false;
    }
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    // A pattern that matches a `name=value` folder means all of it.
    let mut ends = (0..parts.len()).filter(|&at| at + 1 == parts.len() || parts[at].contains('='));
    let glob = location.url.get_glob().as_ref();
    glob.is_none_or(|glob| ends.any(|end| glob.matches_with(&parts[..=end].join("/"), options)))
}

/// What the local store leaves out of its listing without a word.
async fn unlisted(location: &Location) -> Result<Vec<Listed>> {
    let Some(root) = location.local_path().filter(|it| it.is_dir()) else { return Ok(Vec::new()) };
    let found = SpawnedTask::spawn_blocking(move || walk(root));
    let found = found.await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))??;
    let mut files = Vec::new();
    for (path, why) in found {
        let path = Path::from_absolute_path(path)?;
        if is_wanted(location, &path) {
            let flaw = Some(format!("/{path} {why}"));
            let last_modified = Default::default();
            let meta =
                ObjectMeta { location: path, last_modified, size: 0, e_tag: None, version: None };
            files.push(Listed { meta, flaw });
        }
    }
    Ok(files)
}

/// The store's own listing has by now refused any loop of links.
fn walk(root: PathBuf) -> Result<Vec<(PathBuf, &'static str)>> {
    let (mut folders, mut found) = (vec![root], Vec::new());
    while let Some(folder) = folders.pop() {
        let entries = match folder.read_dir() {
            // Another program is replacing that partition.
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            entries => entries?,
        };
        for entry in entries {
            let entry = entry?;
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            let kind = match entry.file_type()? {
                link if link.is_symlink() => path.metadata().map(|target| target.file_type()),
                plain => Ok(plain),
            };
            match kind {
                _ if is_hidden(&name, true) => {}
                Err(_) => found.push((path, "is a link to nothing. Mend it or remove it.")),
                Ok(kind) if kind.is_dir() => folders.push(path),
                Ok(kind) if !kind.is_file() => found.push((path, "is no plain file.")),
                Ok(_) if is_taken_for_staged(&name) => {
                    found.push((path, "cannot be opened, since its name ends in # and a number."));
                }
                Ok(_) => {}
            }
        }
    }
    Ok(found)
}

/// The store writes `a.parquet` as `a.parquet#1`, and so passes over `shop#1` too.
fn is_taken_for_staged(name: &str) -> bool {
    name.split_once('#').is_some_and(|(stem, end)| {
        !stem.contains('.') && !end.is_empty() && end.bytes().all(|it| it.is_ascii_digit())
    })
}
