//! Runs the lanes on other processes, through datafusion-distributed.

mod channels;
mod codec;
mod own_token;
mod roster;
mod security;
mod settings;
mod team;
mod worker;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::prelude::SessionContext;

pub(crate) use channels::root_cause;
pub use security::Security;
pub(crate) use security::is_loopback;
pub use worker::Worker;

use crate::lanes::Attached;

/// Steps travel in an encoding that only the same release reads.
const VERSION: &str = concat!("pknn ", env!("CARGO_PKG_VERSION"));

/// Makes this session the head of a cluster: its pknn functions run on the [`Worker`]s at `urls`.
///
/// If all are on loopback and `security` has no token, it takes the one that this user's workers make.
/// Nothing is contacted until a query runs. The rest of a query still runs in this process.
pub fn use_workers(
    ctx: &SessionContext,
    urls: &[impl AsRef<str>],
    security: Security,
) -> Result<()> {
    let roster = roster::Roster::new(urls, security)?;
    ctx.state_ref().write().config_mut().set_extension(Arc::new(Attached(Arc::new(roster))));
    Ok(())
}
