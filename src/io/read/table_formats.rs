//! Refuses Delta Lake, Hudi and Iceberg tables, whose folders keep deleted and replaced rows.

use std::collections::HashMap;

use datafusion::common::{Result, plan_err};
use futures::future::{join_all, ready};
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStore;
use object_store::path::Path;

use super::location::Location;

/// Iceberg's table files sort early among its manifests, whose names are random.
const NAMES_SEARCHED: usize = 1000;

#[derive(Clone, Copy)]
pub(super) struct TableFormat {
    name: &'static str,
    /// Beside the table's data.
    folder: &'static str,
    /// Tells the folder from another of its name.
    has_file: Option<fn(&str) -> bool>,
    reader: &'static str,
}

const FORMATS: [TableFormat; 3] = [
    TableFormat {
        name: "a Delta Lake",
        folder: "_delta_log",
        has_file: None,
        reader: "DuckDB's delta_scan or Python's deltalake",
    },
    TableFormat { name: "a Hudi", folder: ".hoodie", has_file: None, reader: "Spark" },
    TableFormat {
        name: "an Iceberg",
        folder: "metadata",
        has_file: Some(is_iceberg_metadata),
        reader: "DuckDB's iceberg_scan or PyIceberg",
    },
];

fn is_iceberg_metadata(name: &str) -> bool {
    name.trim_end_matches(".gz").ends_with(".metadata.json")
        && name.trim_start_matches('v').starts_with(|it: char| it.is_ascii_digit())
}

impl TableFormat {
    fn refuse(&self, root: &str) -> Result<()> {
        let Self { name, reader, .. } = self;
        plan_err!(
            "{root} is {name} table, whose files also hold deleted and replaced rows. Write its current rows to Parquet with a reader of that format, such as {reader}, and pass those."
        )
    }

    fn is_local_root(&self, root: &std::path::Path) -> bool {
        let Ok(files) = root.join(self.folder).read_dir() else { return false };
        let mut names = files.flatten().map(|file| file.file_name());
        self.has_file.is_none_or(|test| names.any(|name| test(&name.to_string_lossy())))
    }

    /// A store may forbid listing above the folder that it was asked for.
    async fn is_root(&self, store: &dyn ObjectStore, root: &Path) -> bool {
        let files = store.list(Some(&root.clone().join(self.folder))).take(NAMES_SEARCHED);
        let found = files.try_any(|file| {
            let name = file.location.filename().unwrap_or("");
            ready(self.has_file.is_none_or(|test| test(name)))
        });
        found.await.unwrap_or(false)
    }
}

/// Fails if the folder is a table's, or lies in one.
pub(super) async fn check_above(location: &Location) -> Result<()> {
    if let Some(folder) = location.local_path() {
        let folder = folder.canonicalize().unwrap_or(folder);
        for root in folder.ancestors() {
            if let Some(format) = FORMATS.iter().find(|format| format.is_local_root(root)) {
                return format.refuse(&root.to_string_lossy());
            }
        }
        return Ok(());
    }
    let mut checks = Vec::new();
    for root in std::iter::successors(location.url.prefix().parent(), Path::parent) {
        for format in FORMATS {
            let root = root.clone();
            checks.push(async move {
                match format.is_root(&*location.store, &root).await {
                    true => format.refuse(&format!("/{root}")),
                    false => Ok(()),
                }
            });
        }
    }
    join_all(checks).await.into_iter().collect()
}

/// The tables that a listing shows, by their folders.
#[derive(Default)]
pub(super) struct Tables(HashMap<String, TableFormat>);

impl Tables {
    pub fn note(&mut self, file: &Path) {
        let file = file.as_ref();
        let (mut start, name) = (0, file.rsplit('/').next().unwrap_or(""));
        for (end, _) in file.match_indices('/') {
            let is_sign = |format: &&TableFormat| {
                format.folder == &file[start..end] && format.has_file.is_none_or(|test| test(name))
            };
            if let Some(&format) = FORMATS.iter().find(is_sign) {
                self.0.insert(file[..start].into(), format);
            }
            start = end + 1;
        }
    }

    /// Fails if the file belongs to one of them.
    pub fn check(&self, file: &Path) -> Result<()> {
        let file = file.as_ref();
        let mut roots = file.match_indices('/').map(|(at, _)| &file[..=at]).chain([""]);
        match roots.find_map(|root| Some((root, self.0.get(root)?))) {
            Some((root, format)) => format.refuse(&format!("/{}", root.trim_end_matches('/'))),
            None => Ok(()),
        }
    }
}
