//! Connections to workers. The token and version are added here, so no plan or setting holds them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::common::{Result, config_datafusion_err};
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{ChannelResolver, WorkerChannel};
use http::{HeaderValue, Request, header};
use parking_lot::Mutex;
use tonic::body::Body;
use tonic::transport::{Channel, Endpoint};
use tower::util::MapRequest;
use url::Url;

use super::Security;
use crate::common::root_cause;

/// Steps travel in an encoding that only the same release reads.
pub(super) const VERSION: &str = concat!("pknn ", env!("CARGO_PKG_VERSION"));
pub(super) const VERSION_HEADER: &str = "x-pknn-version";

/// A peer that says nothing for this long is taken for dead.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// Pings only free what a dead peer's calls hold; the coordinator's own checks notice it sooner.
pub(super) const PING_TIMEOUT: Duration = Duration::from_secs(30);
/// What a stream may have in flight.
pub(super) const STREAM_WINDOW: u32 = 2 << 20;
/// Far above any sum of streams, so that a slow stream cannot hold up the others.
pub(super) const CONNECTION_WINDOW: u32 = 1 << 30;

/// One connection to each worker, made at its first use.
#[derive(Clone)]
pub(super) struct Channels {
    security: Security,
    open: Arc<Mutex<HashMap<Url, Channel>>>,
}

impl Channels {
    pub fn new(security: Security) -> Self {
        Self { security, open: Arc::default() }
    }

    pub fn endpoint(&self, url: &Url) -> Result<Endpoint> {
        let unusable = |error: tonic::transport::Error| {
            config_datafusion_err!("cannot call {url}: {}", root_cause(&error))
        };
        let endpoint = Endpoint::from_shared(url.to_string())
            .map_err(unusable)?
            .connect_timeout(PATIENCE)
            .http2_keep_alive_interval(PATIENCE)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW);
        match self.security.client_tls(url)? {
            Some(tls) => endpoint.tls_config(tls.timeout(PATIENCE)).map_err(unusable),
            None => Ok(endpoint),
        }
    }

    pub fn client(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let mut open = self.open.lock();
        if !open.contains_key(url) {
            open.insert(url.clone(), self.endpoint(url)?.connect_lazy());
        }
        let authorization = self.security.authorization();
        let introduce = move |mut request: Request<Body>| {
            request.headers_mut().insert(VERSION_HEADER, HeaderValue::from_static(VERSION));
            request
                .headers_mut()
                .extend(authorization.clone().map(|token| (header::AUTHORIZATION, token)));
            request
        };
        Ok(create_worker_client(BoxCloneSyncChannel::new(MapRequest::new(
            open[url].clone(),
            introduce,
        ))))
    }
}

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        self.client(url)
    }
}
