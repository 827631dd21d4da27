//! The session that the command and the Python package open.

mod memory;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, config_datafusion_err};
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};

use crate::io::CloudStores;
use crate::runtime::Progress;
use crate::{Security, limit_memory, planner, use_workers};

/// Of what the process may use. The rest is for what no pool counts, and for others.
const DEFAULT_MEMORY_SHARE: f64 = 0.6;
const TOKEN_VARIABLE: &str = "PKNN_TOKEN";

/// What the command's flags of the same names say.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub threads: Option<usize>,
    pub memory_limit: Option<usize>,
    pub temp_dir: Option<PathBuf>,
    pub workers: Vec<String>,
    pub token_file: Option<PathBuf>,
    pub tls_ca: Option<PathBuf>,
    pub insecure: bool,
    /// Whether the session gets a [`Progress`].
    pub tracks_progress: bool,
}

impl Settings {
    pub const MOST_THREADS: i64 = 1024;

    pub fn open(&self) -> Result<SessionContext> {
        let mut disks = DiskManagerBuilder::default().with_max_temp_directory_size(u64::MAX);
        if let Some(folder) = &self.temp_dir {
            disks.set_mode(DiskManagerMode::Directories(vec![folder.clone()]));
        }
        let runtime = RuntimeEnvBuilder::new()
            .with_disk_manager_builder(disks)
            // An external table would otherwise keep its first list of files.
            .with_object_list_cache_limit(0)
            .with_object_store_registry(Arc::new(CloudStores::default()));
        let runtime = runtime.build_arc().map_err(|error| match &self.temp_dir {
            Some(folder) => config_datafusion_err!(
                "cannot use the temporary folder {}: {}",
                folder.display(),
                error.message()
            ),
            None => error,
        })?;

        // 0 stands for one for each core.
        let mut config = SessionConfig::new().with_target_partitions(self.threads.unwrap_or(0));
        if self.tracks_progress {
            config.set_extension(Arc::new(Progress::default()));
        }
        let ctx = planner::session(config, runtime)?;
        let usual =
            || memory::allowed_bytes().map(|bytes| (bytes as f64 * DEFAULT_MEMORY_SHARE) as usize);
        if let Some(limit) = self.memory_limit.or_else(usual) {
            limit_memory(&ctx, limit)?;
        }
        if !self.workers.is_empty() {
            use_workers(&ctx, &self.workers, self.security()?)?;
        }
        Ok(ctx)
    }

    /// No flag takes the token itself, since other users can read a command line.
    pub fn security(&self) -> Result<Security> {
        let mut security = Security::default();
        let from_file = self.token_file.as_deref().map(read_text).transpose()?;
        if let Some(token) = from_file
            .or_else(|| Some(std::env::var_os(TOKEN_VARIABLE)?.to_string_lossy().into_owned()))
        {
            security = security.with_token(&token)?;
        }
        if let Some(path) = &self.tls_ca {
            security = security.with_ca_certificate(read_text(path)?);
        }
        Ok(if self.insecure { security.allow_insecure() } else { security })
    }
}

/// As `execute_logical_plan`, but a memory limit that the statement sets is kept as [`limit_memory`] keeps it.
pub async fn execute_plan(ctx: &SessionContext, plan: LogicalPlan) -> Result<DataFrame> {
    let pool = ctx.runtime_env().memory_pool.clone();
    let frame = ctx.execute_logical_plan(plan).await?;
    let now = ctx.runtime_env().memory_pool.clone();
    if let (false, MemoryLimit::Finite(limit)) = (Arc::ptr_eq(&pool, &now), now.memory_limit()) {
        limit_memory(ctx, limit)?;
    }
    Ok(frame)
}

/// The cause alone, without the names of the layers that passed it on.
pub fn plain_message(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::SQL(error, _) => error.to_string(),
        DataFusionError::NotImplemented(what) => format!("not supported: {what}"),
        root => root.message().into_owned(),
    }
}

/// A file that a setting names.
pub fn read_text(path: &Path) -> Result<String> {
    std::fs::read_to_string(path)
        .map_err(|error| config_datafusion_err!("cannot read {}: {error}", path.display()))
}

/// Units are powers of 1024, however they are spelled.
pub fn parse_size(text: &str) -> Result<usize, String> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let units: [&[&str]; 5] = [
        &["", "b"],
        &["k", "kb", "kib"],
        &["m", "mb", "mib"],
        &["g", "gb", "gib"],
        &["t", "tb", "tib"],
    ];
    match (number.trim().parse::<f64>(), units.iter().position(|names| names.contains(&unit))) {
        (Ok(number), Some(power)) if number > 0.0 => {
            Ok((number * 1024f64.powi(power as i32)) as usize)
        }
        _ => Err("write a size above 0, such as 512M or 2G".into()),
    }
}
