//! The server that holds partitions for any number of coordinators.

use std::net::SocketAddr;
use std::sync::Arc;

use datafusion::common::{Result, config_datafusion_err, exec_datafusion_err};
use datafusion::prelude::SessionContext;
use datafusion_distributed::{DistributedExt, WorkerQueryContext};
use tokio::net::TcpListener;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Status};

use super::channels::{
    CONNECTION_WINDOW, Channels, PATIENCE, PING_TIMEOUT, STREAM_WINDOW, VERSION, VERSION_HEADER,
};
use super::codec::Codec;
use super::{Security, settings};
use crate::common::root_cause;
use crate::runtime::step::StepKind;

/// Starts the reason for a refusal, which reaches the coordinator only as text.
pub(super) const REFUSAL: &str = "pknn refusal: ";
/// Between the version and a value that is new with each process.
pub(super) const INSTANCE_SEPARATOR: &str = ", instance ";

#[derive(Debug)]
pub(crate) struct WorkerServer {
    listener: TcpListener,
    server: Server,
    security: Security,
}

impl WorkerServer {
    pub async fn bind(address: SocketAddr, security: Security) -> Result<Self> {
        let security = security.for_listening_on(address)?;
        let mut server = Server::builder()
            .http2_keepalive_interval(Some(PATIENCE))
            .http2_keepalive_timeout(Some(PING_TIMEOUT))
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW);
        if let Some(tls) = security.server_tls() {
            server = server.tls_config(tls.timeout(PATIENCE)).map_err(|error| {
                config_datafusion_err!(
                    "cannot use the TLS certificate and key: {}",
                    root_cause(&error)
                )
            })?;
        }
        let listener = TcpListener::bind(address)
            .await
            .map_err(|error| exec_datafusion_err!("cannot listen on {address}: {error}"))?;
        Ok(Self { listener, server, security })
    }

    pub fn url(&self) -> Result<String> {
        let scheme = if self.security.server_tls().is_some() { "https" } else { "http" };
        Ok(format!("{scheme}://{}", self.listener.local_addr()?))
    }

    /// `steps` are those of all functions.
    pub async fn serve(mut self, ctx: &SessionContext, steps: Arc<[StepKind]>) -> Result<()> {
        let (security, threads) = (self.security, ctx.copied_config().target_partitions());
        let channels = Channels::new(security.clone());
        let build_session = move |query: WorkerQueryContext| {
            let mut builder = query.builder;
            builder
                .scalar_functions()
                .get_or_insert_default()
                .extend(pknn_udfs::scalar_functions());
            // Before the session is built, since some functions keep a copy of the time zone.
            let options = builder.config().get_or_insert_default().options_mut();
            options.execution.target_partitions = threads;
            let session = settings::apply(&query.headers, options).map(|()| {
                builder
                    .with_distributed_user_codec(Codec(steps.clone()))
                    .with_distributed_channel_resolver(channels.clone())
                    .build()
            });
            std::future::ready(session)
        };
        let service = datafusion_distributed::Worker::from_session_builder(build_session)
            .with_runtime_env(ctx.runtime_env())
            .with_version(format!("{VERSION}{INSTANCE_SEPARATOR}{}", uuid::Uuid::new_v4()))
            .into_worker_server();
        let guarded = InterceptedService::new(service, move |request| admit(&security, request));
        let connections = TcpIncoming::from(self.listener).with_nodelay(Some(true));
        let served = self.server.add_service(guarded).serve_with_incoming(connections).await;
        served.map_err(|error| exec_datafusion_err!("the worker stopped: {}", root_cause(&error)))
    }
}

fn admit(security: &Security, request: Request<()>) -> Result<Request<()>, Status> {
    let header = |name: &str| request.metadata().get(name);
    if !security.admits(header(http::header::AUTHORIZATION.as_str()).map(|token| token.as_bytes()))
    {
        return Err(Status::unauthenticated(format!("{REFUSAL}the token is missing or wrong")));
    }
    match header(VERSION_HEADER)
        .and_then(|version| version.to_str().ok())
        .unwrap_or("another program")
    {
        VERSION => Ok(request),
        other => Err(Status::failed_precondition(format!(
            "{REFUSAL}the worker runs '{VERSION}', but its caller runs '{other}'"
        ))),
    }
}
