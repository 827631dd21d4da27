//! What a target folder holds already, and which of it a statement replaces.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::{Result, exec_err};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use super::demux::BLANK;
use super::hive::unescape;
use super::uploads::REQUESTS_AT_ONCE;
use crate::io::endings::{Format, split};
use crate::io::read::is_skipped;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Refuse,
    Overwrite,
    Append,
}

/// What a statement does about the data in its folder.
#[derive(Clone, Copy, Debug)]
pub(super) struct Policy {
    pub mode: Mode,
    /// The mode concerns the folders that the statement writes this many levels below the target.
    pub depth: usize,
}

pub(super) struct Folder<'a> {
    pub store: Arc<dyn ObjectStore>,
    pub root: &'a Path,
    /// As the user wrote it.
    pub name: &'a str,
    pub policy: Policy,
}

impl Folder<'_> {
    /// The files that must go when those at `new` come. An error if the mode lets none go.
    pub async fn replaced_by(&self, new: &[Path]) -> Result<Vec<Path>> {
        let top = self.store.list_with_delimiter(Some(self.root)).await?;
        top.common_prefixes.iter().try_for_each(|folder| self.refuse_table_format(folder))?;
        if self.policy.depth > 0 && !new.is_empty() {
            self.warn_of_loose_files(&top.objects).await?;
        }
        let paths = top.objects.into_iter().map(|object| object.location);
        let mut old: BTreeSet<_> = paths.filter(|path| self.is_blank(path)).collect();
        if self.policy.mode == Mode::Append {
            return Ok(old.into_iter().collect());
        }
        let scopes = stream::iter(self.scopes(new).await?);
        let mut objects =
            scopes.flat_map_unordered(REQUESTS_AT_ONCE, |scope| self.store.list(Some(&scope)));
        while let Some(object) = objects.try_next().await? {
            self.refuse_table_format(&object.location)?;
            let is_data = self.is_data(&object).await?;
            if is_data && self.policy.mode == Mode::Refuse {
                return self.refuse(&object.location);
            }
            if is_data || self.is_blank(&object.location) {
                old.insert(object.location);
            }
        }
        Ok(old.into_iter().collect())
    }

    async fn warn_of_loose_files(&self, objects: &[ObjectMeta]) -> Result<()> {
        for object in objects {
            if self.is_data(object).await? {
                log::warn!(target: "pknn", "/{} is in no partition, so it stays.", object.location);
                break;
            }
        }
        Ok(())
    }

    pub async fn holds_data(&self) -> Result<bool> {
        let mut objects = self.store.list(Some(self.root));
        while let Some(object) = objects.try_next().await? {
            if self.is_data(&object).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The folders that the mode concerns, in whatever spelling they have. Others are not listed.
    async fn scopes(&self, new: &[Path]) -> Result<Vec<Path>> {
        let mut folders = vec![self.root.clone()];
        for level in 1..=self.policy.depth {
            let values = |path: &Path| -> Vec<_> {
                self.below_root(path).iter().take(level).map(|name| unescape(name)).collect()
            };
            let written: BTreeSet<_> = new.iter().map(values).collect();
            let mut next = Vec::new();
            for folder in folders {
                let inside = self.store.list_with_delimiter(Some(&folder)).await?.common_prefixes;
                next.extend(inside.into_iter().filter(|it| written.contains(&values(it))));
            }
            folders = next;
        }
        Ok(folders)
    }

    fn below_root<'p>(&self, path: &'p Path) -> Vec<&'p str> {
        path.as_ref().split('/').skip(self.root.parts().count()).collect()
    }

    fn is_blank(&self, path: &Path) -> bool {
        let rest = path.filename().and_then(|name| name.strip_prefix(BLANK));
        let id = rest.and_then(|rest| rest.split_once('_')).map(|(id, _)| id);
        id.is_some_and(|id| uuid::Uuid::try_parse(id).is_ok())
            && !is_skipped(&self.below_root(path))
    }

    /// Whether a read of the folder would take rows from it.
    async fn is_data(&self, object: &ObjectMeta) -> Result<bool> {
        let path = &object.location;
        let name = path.filename().unwrap_or("").to_lowercase();
        if object.size == 0 || is_skipped(&self.below_root(path)) || self.is_blank(path) {
            return Ok(false);
        }
        if name.contains('.') {
            return Ok(Format::found(split(&name).0).is_some());
        }
        // Hive gives its files no ending, but a Makefile has none either.
        Ok(self.store.get_range(path, 0..object.size.min(4)).await? == b"PAR1"[..])
    }

    fn refuse<T>(&self, found: &Path) -> Result<T> {
        let names = self.below_root(found);
        let scope = match self.policy.depth {
            0 => "all its data files",
            _ => "only the partitions that this statement writes",
        };
        exec_err!(
            "'{}' already holds data, such as {}. Add OPTIONS (mode 'overwrite') to replace {scope}, \
             or OPTIONS (mode 'append') to add to them.",
            self.name,
            names.join("/")
        )
    }

    /// Its log would name files that are gone, and not those that are new.
    fn refuse_table_format(&self, path: &Path) -> Result<()> {
        for name in self.below_root(path) {
            let format = match name {
                "_delta_log" => "Delta Lake",
                ".hoodie" => "Hudi",
                _ if name.ends_with(".metadata.json") => "Iceberg",
                _ => continue,
            };
            return exec_err!(
                "'{}' holds a table of {format}, which COPY would damage. Write to another folder.",
                self.name
            );
        }
        Ok(())
    }
}
