//! The command's DataFusion session, and its credentials.

use std::sync::Arc;

use datafusion::common::{Result, config_datafusion_err};
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};

use super::flags::{Flags, read_text};
use super::variables::Coercions;
use crate::Security;
use crate::standalone::{self, CloudStores, Progress};

/// Of what the process may use. The rest is for what no pool counts, and for others.
const DEFAULT_MEMORY_SHARE: f64 = 0.6;
const TOKEN_VARIABLE: &str = "PKNN_TOKEN";

pub(super) fn open(flags: &Flags) -> Result<SessionContext> {
    let mut disks = DiskManagerBuilder::default().with_max_temp_directory_size(u64::MAX);
    if let Some(folder) = &flags.temp_dir {
        disks.set_mode(DiskManagerMode::Directories(vec![folder.clone()]));
    }
    let runtime = RuntimeEnvBuilder::new()
        .with_disk_manager_builder(disks)
        // An external table would otherwise keep its first list of files.
        .with_object_list_cache_limit(0)
        .with_object_store_registry(Arc::new(CloudStores::default()));

    let runtime = runtime.build_arc().map_err(|error| match &flags.temp_dir {
        Some(folder) => config_datafusion_err!(
            "cannot use the temporary folder {}: {}",
            folder.display(),
            error.message()
        ),
        None => error,
    })?;

    let mut config = SessionConfig::new().with_target_partitions(flags.threads());
    if !flags.quiet {
        config.set_extension(Arc::new(Progress::default()));
    }
    let ctx = standalone::session(config, runtime)?;
    if let Some(limit) = flags.memory_limit.or_else(default_memory_limit) {
        crate::limit_memory(&ctx, limit)?;
    }
    if let Some(rule) = Coercions::of(&flags.set) {
        ctx.add_analyzer_rule(Arc::new(rule));
    }
    if !flags.workers.is_empty() {
        crate::use_workers(&ctx, &flags.workers, security(flags)?)?;
    }
    Ok(ctx)
}

fn default_memory_limit() -> Option<usize> {
    super::memory::allowed_bytes().map(|bytes| (bytes as f64 * DEFAULT_MEMORY_SHARE) as usize)
}

/// No flag takes the token itself, since other users can read a command line.
pub(super) fn security(flags: &Flags) -> Result<Security> {
    let mut security = Security::default();
    let from_file = flags.token_file.as_deref().map(read_text).transpose()?;
    if let Some(token) =
        from_file.or_else(|| Some(std::env::var_os(TOKEN_VARIABLE)?.to_string_lossy().into_owned()))
    {
        security = security.with_token(&token)?;
    }
    if let Some(path) = &flags.tls_ca {
        security = security.with_ca_certificate(read_text(path)?);
    }
    Ok(if flags.insecure { security.allow_insecure() } else { security })
}
