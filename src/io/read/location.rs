//! What a quoted path names: a file, a folder or a pattern, and the store that holds it.

use std::path::PathBuf;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::datasource::listing::ListingTableUrl;
use glob::Pattern;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore};
use url::Url;

use super::stored::StoredFile;
#[cfg(feature = "cloud")]
use crate::io::connector::store_for_link;

const WILDCARDS: [char; 3] = ['*', '?', '['];

#[derive(Clone, Debug)]
pub(super) struct Location {
    pub url: ListingTableUrl,
    pub store: Arc<dyn ObjectStore>,
}

impl Location {
    pub fn parse(session: &dyn Session, path: &str) -> Result<Self> {
        let url = match path.contains("://") {
            _ if path.is_empty() => return plan_err!("the path is empty."),
            true => parse_url(path)?,
            false => parse_local(path)?,
        };
        // Asked even for a link, since a host's stores say which servers its SQL may reach.
        let mut store = session.runtime_env().object_store(url.object_store())?;
        if url.get_url().query().is_some() {
            store = store_for_link(url.get_url())?;
        }
        Ok(Self { url, store })
    }

    pub fn is_web(&self) -> bool {
        is_web(self.url.as_str())
    }

    /// Whether it has a query string, which a worker's stores would leave out.
    pub fn is_link(&self) -> bool {
        self.url.get_url().query().is_some()
    }

    pub fn local_path(&self) -> Option<PathBuf> {
        self.url.get_url().to_file_path().ok().filter(|_| self.url.scheme() == "file")
    }

    pub fn file(&self, meta: &ObjectMeta) -> StoredFile {
        let is_local = self.url.scheme() == "file";
        StoredFile { store: self.store.clone(), meta: meta.clone(), is_local }
    }

    /// The names from this folder down to `path`.
    pub fn parts<'a>(&'a self, path: &'a Path) -> Vec<&'a str> {
        self.url.strip_prefix(path).into_iter().flatten().collect()
    }
}

#[cfg(not(feature = "cloud"))]
fn store_for_link(_: &Url) -> Result<Arc<dyn ObjectStore>> {
    plan_err!("a URL with a query string needs pknn's Cargo feature `cloud`.")
}

/// The path for plans and messages: a query string may hold a signature.
pub(super) fn shown(path: &str) -> &str {
    path.split_once('?').filter(|_| is_web(path)).map_or(path, |(file, _)| file)
}

fn is_web(path: &str) -> bool {
    let scheme = path.split_once("://").map_or("", |(scheme, _)| scheme);
    ["http", "https"].iter().any(|web| web.eq_ignore_ascii_case(scheme))
}

/// One that ends in a slash means the files below the folders that it matches.
fn pattern(text: &str, path: &str) -> Result<Pattern> {
    let below = if path.ends_with('/') { "/**/*" } else { "" };
    Pattern::new(&format!("{}{below}", text.trim_end_matches('/')))
        .map_err(|error| plan_datafusion_err!("{error}"))
}

fn parse_url(path: &str) -> Result<ListingTableUrl> {
    // `#` is part of a name, and starts no fragment.
    let parse = |url: &str| ListingTableUrl::parse(url.replace('#', "%23"));
    let start = path.find("://").map_or(0, |at| at + 3);
    let start = path[start..].find('/').map_or(path.len(), |at| start + at);
    // The web cannot be listed.
    let wildcard = path[start..].find(WILDCARDS).filter(|_| !is_web(path));
    match wildcard.and_then(|at| path[..start + at].rfind('/')).map(|at| path.split_at(at + 1)) {
        Some((folder, rest)) => {
            ListingTableUrl::try_new(parse(folder)?.get_url().clone(), Some(pattern(rest, path)?))
        }
        None => parse(path),
    }
}

/// A name such as `report [1].csv` is no pattern if it exists.
fn parse_local(path: &str) -> Result<ListingTableUrl> {
    let whole = std::path::absolute(path)?;
    let existing = whole.ancestors().find(|it| it.exists()).unwrap_or(&whole);
    let rest = whole.strip_prefix(existing).unwrap_or(&whole).to_string_lossy();
    let (root, glob) = match rest.contains(WILDCARDS) {
        true => (existing, Some(pattern(&rest, path)?)),
        false => (&*whole, None),
    };
    let url =
        if root.is_dir() { Url::from_directory_path(root) } else { Url::from_file_path(root) };
    let url = url.map_err(|()| plan_datafusion_err!("it is no path."))?;
    // Parsing resolves `..`.
    ListingTableUrl::try_new(ListingTableUrl::parse(url)?.get_url().clone(), glob)
}
