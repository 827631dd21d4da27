//! Both ends of a cluster, which know the steps of every function.

use std::net::SocketAddr;

use datafusion::error::Result;
use datafusion::prelude::SessionContext;

use crate::functions::all_steps;
use crate::runtime::distributed::{Security, WorkerServer, attach_workers};

/// Makes this session the coordinator of a cluster: its pknn functions run on the [`Worker`]s at `urls`.
///
/// If all are on loopback and `security` has no token, it takes the one that this user's workers make.
/// Nothing is contacted until a query runs. The rest of a query still runs in this process.
pub fn use_workers(
    ctx: &SessionContext,
    urls: &[impl AsRef<str>],
    security: Security,
) -> Result<()> {
    attach_workers(ctx.state_ref().write().config_mut(), urls, security, all_steps())
}

/// A worker that is bound to its address, and ready to [`serve`](Self::serve).
#[derive(Debug)]
pub struct Worker(WorkerServer);

impl Worker {
    /// On an address other than loopback, `security` must have a token and an identity, or allow
    /// their absence. On loopback it needs neither: the worker then keeps a token in a private file
    /// under `$XDG_RUNTIME_DIR` or `$HOME`, where the same user's coordinators find it.
    pub async fn bind(address: SocketAddr, security: Security) -> Result<Self> {
        WorkerServer::bind(address, security).await.map(Self)
    }

    /// The URL to give to [`use_workers`], if coordinators know this machine by the
    /// bound address.
    pub fn url(&self) -> Result<String> {
        self.0.url()
    }

    /// Serves until dropped, with the memory pool, temporary folders, object stores and
    /// `target_partitions` of `ctx`.
    pub async fn serve(self, ctx: &SessionContext) -> Result<()> {
        self.0.serve(ctx, all_steps()).await
    }
}
