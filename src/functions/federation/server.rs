//! `pknn owner`: serves sessions over mutual TLS.

use std::convert::Infallible;
use std::future::ready;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{DataFusionError, Result, config_datafusion_err, exec_datafusion_err};
use datafusion::prelude::SessionContext;
use futures::{Stream, stream};
use tokio::net::TcpListener;
use tonic::body::Body;
use tonic::server::Grpc;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Certificate, Server, ServerTlsConfig};
use tonic::{Status, Streaming};
use tower::service_fn;

use super::files::{MAX_TIMEOUT_SECONDS, OwnerFile};
use super::holdings::Holdings;
use super::identity::Identity;
use super::messages::{Ask, Reply, Request};
use super::owner::{Owner, log_event};
use super::session::Session;
use super::wire::{MAX_MESSAGE_BYTES, PATH, Postcard};
use crate::common::root_cause;
use crate::io::read::FileTable;

/// A querier may be waiting for the others, but one that is silent for this long has gone.
const PATIENCE: Duration = Duration::from_secs(2 * MAX_TIMEOUT_SECONDS as u64);
const QUERIES_PER_CONNECTION: u32 = 256;

/// Serves the owner that the file at `path` describes, until dropped.
pub async fn serve(ctx: &SessionContext, path: &Path) -> Result<()> {
    let file = OwnerFile::read(path)?;
    let own = &file.owners[file.position().map_err(DataFusionError::Configuration)?];
    let identity = Identity::read(&file.key, &own.certificate)?;
    let state = ctx.state();
    let input = FileTable::open(&state, "owner: ", &file.data, &Default::default())
        .await?
        .into_input(&file.data)?;
    let holdings = Holdings::load(&state, input, &file).await?;
    let listener = TcpListener::bind(&file.listen)
        .await
        .map_err(|error| exec_datafusion_err!("cannot listen on {}: {error}", file.listen))?;
    let (name, rows, address) = (&file.name, holdings.len(), listener.local_addr()?);
    log::info!(target: "pknn", "'{name}' holds {rows} rows, and is listening on {address}");
    serve_on(listener, Arc::new(Owner::new(file, identity, holdings))).await
}

pub(super) async fn serve_on(listener: TcpListener, owner: Arc<Owner>) -> Result<()> {
    let queriers: Vec<_> = owner.file.queriers.iter().map(|it| it.certificate.pem()).collect();
    let tls = ServerTlsConfig::new()
        .identity(owner.identity.for_tls())
        .client_ca_root(Certificate::from_pem(queriers.join("\n")))
        .timeout(PATIENCE);
    let server = Server::builder()
        .max_concurrent_streams(QUERIES_PER_CONNECTION)
        .http2_keepalive_interval(Some(PATIENCE))
        .tls_config(tls)
        .map_err(|error| config_datafusion_err!("cannot set up TLS: {}", root_cause(&error)))?;
    let service = service_fn(move |request| route(owner.clone(), request));
    let connections = TcpIncoming::from(listener).with_nodelay(Some(true));
    let served = server.serve_with_incoming(service, connections).await;
    served.map_err(|error| exec_datafusion_err!("the owner stopped: {}", root_cause(&error)))
}

async fn route(
    owner: Arc<Owner>,
    request: http::Request<Body>,
) -> Result<http::Response<Body>, Infallible> {
    if request.uri().path() != PATH {
        return Ok(Status::unimplemented(format!("its protocol is {PATH}")).into_http());
    }
    let converse =
        service_fn(move |request| ready(converse(&owner, request).map(tonic::Response::new)));
    let mut grpc = Grpc::new(Postcard::default()).max_decoding_message_size(MAX_MESSAGE_BYTES);
    Ok(grpc.streaming(converse, request).await)
}

fn converse(
    owner: &Arc<Owner>,
    request: tonic::Request<Streaming<Request>>,
) -> Result<impl Stream<Item = Result<Reply, Status>> + use<>, Status> {
    // TLS alone would also admit any certificate that a querier has signed.
    let chain = request.peer_certs().unwrap_or_default();
    let mut queriers = owner.file.queriers.iter();
    let querier = queriers
        .find(|querier| chain.first().is_some_and(|own| own[..] == *querier.certificate.der()))
        .ok_or_else(|| Status::unauthenticated("it does not know this querier's certificate"))?;
    let start = (Session::new(owner.clone(), querier.name.clone()), request.into_inner());
    Ok(stream::try_unfold(start, |(mut session, mut requests)| async move {
        let request = tokio::time::timeout(PATIENCE, requests.message()).await.unwrap_or(Ok(None));
        let request = request.inspect_err(|status| {
            log_event(&session.querier, format_args!("is cut off: {}", status.message()));
        });
        let (reply, session) = match request? {
            None => return Ok(None),
            Some(request @ Request { ask: Ask::Open(_) | Ask::Unite { .. }, .. }) => {
                let heavy = tokio::task::spawn_blocking(move || (session.answer(request), session));
                heavy.await.map_err(|_| Status::internal("the query failed"))?
            }
            Some(request) => (session.answer(request), session),
        };
        Ok(Some((reply, (session, requests))))
    }))
}
