//! Saves fits after every pass, and finds them again.
//!
//! The file is a line of JSON that says what is being fitted, and then the fits in postcard.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::catalog::Session;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use pknn_kernels::random::hash_bytes;
use serde::{Deserialize, Serialize};

use super::driver::Fits;
use crate::common::{from_bytes, to_bytes};

/// Later releases read every earlier version.
/// Version 2 only adds stages to a fit, so the fits of version 1 read as they are.
const FORMAT_VERSION: u64 = 2;
const FILE_NAME: &str = "checkpoint.pknn";

/// What a checkpoint belongs to.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Subject {
    pub algorithm: String,
    /// As SQL.
    pub arguments: BTreeMap<String, String>,
    pub rows: u64,
    pub fingerprint: u64,
}

#[derive(Serialize, Deserialize)]
struct Header {
    format_version: u64,
    /// That in which the fits began, which says what the call's defaults were.
    #[serde(default = "version_1")]
    first_version: u64,
    #[serde(flatten)]
    subject: Subject,
    /// Of the fits.
    checksum: u64,
}

fn version_1() -> u64 {
    1
}

struct CheckpointFile {
    /// These two are for messages.
    function: String,
    folder: String,
    store: Arc<dyn ObjectStore>,
    path: Path,
    /// An object store's own writes to a disk do not wait for it.
    local_folder: Option<PathBuf>,
}

pub(super) struct Checkpoint {
    file: CheckpointFile,
    subject: Subject,
    first_version: AtomicU64,
}

/// Whether a call must take the defaults of that version to resume. False for a file that is
/// missing or damaged.
pub(crate) async fn began_in_version_1(
    session: &dyn Session,
    function: &str,
    folder: Option<&str>,
) -> Result<bool> {
    let Some(folder) = folder else { return Ok(false) };
    let file = CheckpointFile::open(session.runtime_env(), function, folder)?;
    let bytes = file.read().await?.unwrap_or_default();
    let line = bytes.split(|&byte| byte == b'\n').next().unwrap_or_default();
    Ok(serde_json::from_slice::<Header>(line).is_ok_and(|header| header.first_version == 1))
}

impl CheckpointFile {
    fn open(runtime: &RuntimeEnv, function: &str, folder: &str) -> Result<Self> {
        let url = ListingTableUrl::parse(folder)?;
        if folder.is_empty() || url.get_glob().is_some() {
            return exec_err!(
                "{function}: checkpoint cannot be '{folder}'. It must name one folder."
            );
        }
        Ok(Self {
            function: function.into(),
            folder: folder.into(),
            store: runtime.object_store(&url)?,
            path: url.prefix().clone().join(FILE_NAME),
            local_folder: (url.scheme() == "file")
                .then(|| url.get_url().to_file_path().ok())
                .flatten(),
        })
    }

    async fn read(&self) -> Result<Option<Vec<u8>>> {
        match async { self.store.get(&self.path).await?.bytes().await }.await {
            Ok(bytes) => Ok(Some(bytes.into())),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.failure("read", error)),
        }
    }

    /// Replaces the file whole, or not at all.
    async fn write(&self, bytes: Vec<u8>) -> Result<()> {
        let Some(folder) = self.local_folder.clone() else {
            let put = self.store.put(&self.path, bytes.into()).await;
            return put.map(drop).map_err(|error| self.failure("write", error));
        };
        let write = move || {
            // One name, so that killed fits leave no more than one file behind.
            let unfinished = folder.join(format!(".{FILE_NAME}.tmp"));
            fs::create_dir_all(&folder)?;
            let mut file = File::create(&unfinished)?;
            file.write_all(&bytes)?;
            file.sync_all()?;
            fs::rename(unfinished, folder.join(FILE_NAME))
        };
        let written = SpawnedTask::spawn_blocking(write)
            .await
            .map_err(|error| self.failure("write", error))?;
        written.map_err(|error| self.failure("write", error))
    }

    fn failure(&self, action: &str, error: impl std::fmt::Display) -> DataFusionError {
        exec_datafusion_err!(
            "{}: cannot {action} the checkpoint in '{}': {error}",
            self.function,
            self.folder
        )
    }
}

impl Checkpoint {
    pub fn open(
        runtime: &RuntimeEnv,
        function: &str,
        folder: &str,
        subject: Subject,
    ) -> Result<Self> {
        let file = CheckpointFile::open(runtime, function, folder)?;
        Ok(Self { file, subject, first_version: FORMAT_VERSION.into() })
    }

    pub async fn read(&self) -> Result<Fits> {
        let CheckpointFile { function, folder, .. } = &self.file;
        let Some(bytes) = self.file.read().await? else { return Ok(Fits::new()) };
        let fits = self.decode(&bytes).map_err(|why| {
            exec_datafusion_err!(
                "{function}: the checkpoint in '{folder}' {why}. Name another folder, or delete {FILE_NAME} there to start again."
            )
        })?;
        let progress = fits.iter().map(|(_, fit)| fit.progress()).min();
        let iterations = progress.map_or(0, |(_, iterations)| iterations);
        log::info!(target: "pknn", "{function}: resuming from the checkpoint in '{folder}', after {iterations} iterations");
        Ok(fits)
    }

    /// Fails with the end of a sentence about the checkpoint.
    fn decode(&self, bytes: &[u8]) -> Result<Fits, String> {
        let damaged = || String::from("is damaged");
        let (line, fits) =
            bytes.split_at(bytes.iter().position(|&byte| byte == b'\n').ok_or_else(damaged)? + 1);
        let header: serde_json::Value = serde_json::from_slice(line).map_err(|_| damaged())?;
        let version = header["format_version"].as_u64().ok_or_else(damaged)?;
        if version > FORMAT_VERSION {
            return Err(format!(
                "has format version {version}, and this pknn reads up to {FORMAT_VERSION}"
            ));
        }
        let Header { subject: stored, checksum, first_version, .. } =
            serde_json::from_value(header).map_err(|_| damaged())?;
        let own = &self.subject;
        if stored.algorithm != own.algorithm {
            return Err(format!("is of {}, not {}", stored.algorithm, own.algorithm));
        }
        for (name, value) in &stored.arguments {
            if let Some(own) = own.arguments.get(name).filter(|own| *own != value) {
                return Err(format!("was made with {name} => {value}, not {own}"));
            }
        }
        if stored.rows != own.rows {
            return Err(format!(
                "is of other data, with {} usable rows and not {}",
                stored.rows, own.rows
            ));
        }
        if stored.fingerprint != own.fingerprint {
            return Err("is of other data: its rows' ids or features differ".into());
        }
        if checksum != hash_bytes(fits) {
            return Err(damaged());
        }
        self.first_version.store(first_version, Ordering::Relaxed);
        from_bytes(fits).map_err(|_| damaged())
    }

    pub async fn write(&self, fits: &Fits) -> Result<()> {
        let fits = to_bytes(fits)?;
        let header = Header {
            format_version: FORMAT_VERSION,
            first_version: self.first_version.load(Ordering::Relaxed),
            subject: self.subject.clone(),
            checksum: hash_bytes(&fits),
        };
        let header =
            serde_json::to_vec(&header).map_err(|error| self.file.failure("write", error))?;
        self.file.write([&header[..], b"\n", &fits].concat()).await
    }
}
