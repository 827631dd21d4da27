//! The files that a path means at one moment. Each is opened only when something asks for it.

use std::sync::Arc;

use arrow::datatypes::Fields;
use datafusion::catalog::Session;
use datafusion::common::Result;
use futures::{StreamExt, stream};
use object_store::ObjectMeta;
use object_store::path::Path;
use parking_lot::Mutex;
use pknn_udfs::TextOptions;
use tokio::sync::OnceCell;

use super::folders::Keys;
use super::formats::Format;
use super::listing::Listing;
use super::location::Location;
use super::stored::is_same_version;
use super::survey::Survey;
use super::text::Allowance;
use crate::common::Helpers;

const FOOTERS_AT_ONCE: usize = 32;

/// The error is a sentence that names the file.
pub(super) type Surveyed = Result<Arc<Survey>, String>;

#[derive(Debug)]
pub(super) struct Snapshot {
    pub location: Location,
    pub options: TextOptions,
    pub listing: Listing,
    /// For each file, as is the next.
    pub keys: Vec<Keys>,
    surveys: Vec<OnceCell<Surveyed>>,
}

impl Snapshot {
    pub async fn take(location: Location, options: TextOptions) -> Result<Self> {
        let listing = Listing::of(&location).await?;
        let keys = Keys::of(&location, &listing);
        let flaws = listing.files.iter().map(|it| OnceCell::new_with(it.flaw.clone().map(Err)));
        Ok(Self { location, options, keys, surveys: flaws.collect(), listing })
    }

    /// The files as they are now, with what is known of those that have not changed.
    pub async fn retake(&self) -> Result<Self> {
        let now = Self::take(self.location.clone(), self.options.clone()).await?;
        for (file, survey) in now.listing.files.iter().zip(&now.surveys) {
            if let Some(known) = self.known(&file.meta) {
                // A flaw that the new listing found stands.
                _ = survey.set(Ok(known.clone()));
            }
        }
        Ok(now)
    }

    /// What was found in this version of a file, if it has been opened.
    pub fn known(&self, meta: &ObjectMeta) -> Option<&Arc<Survey>> {
        let files = &self.listing.files;
        let at = files.binary_search_by(|it| it.meta.location.cmp(&meta.location)).ok()?;
        self.surveys[at].get()?.as_ref().ok().filter(|_| is_same_version(&files[at].meta, meta))
    }

    pub fn path(&self, file: usize) -> &Path {
        &self.listing.files[file].meta.location
    }

    /// Opens these of the files, unless that has been done.
    pub async fn survey(&self, session: &dyn Session, files: &[usize]) -> Vec<(usize, Surveyed)> {
        // Most files have the same columns, and there may be very many files.
        let last_fields = &Mutex::new(Fields::empty());
        let share_fields = move |mut survey: Survey| {
            let mut last = last_fields.lock();
            if *last != survey.schema.fields {
                *last = survey.schema.fields.clone();
            }
            survey.schema.fields = last.clone();
            Arc::new(survey)
        };
        let threads = session.config().target_partitions();
        let helpers = Helpers { threads, callers: files.len().max(1) };
        let allowance = Allowance::new(helpers, &*session.runtime_env().memory_pool);
        let survey = |at: usize| async move {
            let open = || async {
                let file = self.location.file(&self.listing.files[at].meta);
                let survey =
                    Survey::of(session, file, self.listing.format, &self.options, allowance).await;
                survey.map(share_fields).map_err(|error| error.find_root().message().into_owned())
            };
            (at, self.surveys[at].get_or_init(open).await.clone())
        };
        let at_once = match self.listing.format {
            Format::Parquet => FOOTERS_AT_ONCE,
            _ => threads,
        };
        stream::iter(files.to_vec()).map(survey).buffered(at_once).collect().await
    }
}
