//! The querier's connections, which stay open from one query to the next.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use datafusion::common::{Result, config_datafusion_err};
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use http::uri::PathAndQuery;
use parking_lot::Mutex;
use postcard::ser_flavors::Size;
use serde::Serialize;
use tonic::client::Grpc;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Status};

use super::Refusal;
use super::files::{FederationFile, Party};
use super::identity::{Identity, TLS_NAME};
use super::messages::{Digest, Reply, Request, digest};
use super::querier::Link;
use super::wire::{MAX_MESSAGE_BYTES, PATH, Postcard};
use crate::common::root_cause;

/// By the address and both certificates.
static CHANNELS: Mutex<BTreeMap<Digest, Channel>> = Mutex::new(BTreeMap::new());

pub(super) struct Remote {
    owner: Party,
    channel: Digest,
    requests: UnboundedSender<Request>,
    replies: BoxStream<'static, Result<Reply, Status>>,
    timeout: Duration,
    /// Over the whole query, so that an owner who is slow at every step is caught too.
    waited: Duration,
    pub messages: usize,
    pub bytes: usize,
}

impl Remote {
    /// The connections belong to the runtime that first calls this.
    pub fn all(file: &FederationFile, own: &Identity, table_bytes: usize) -> Result<Vec<Self>> {
        let timeout = Duration::from_secs_f64(file.timeout_seconds);
        file.owners.iter().map(|owner| Self::new(owner, own, timeout, table_bytes)).collect()
    }

    pub fn new(
        owner: &Party,
        own: &Identity,
        timeout: Duration,
        table_bytes: usize,
    ) -> Result<Self> {
        let key =
            digest([owner.address.as_bytes(), owner.certificate.der(), own.certificate.der()]);
        let known = CHANNELS.lock().get(&key).cloned();
        let channel = known.map_or_else(|| connect(owner, own), Ok)?;
        CHANNELS.lock().insert(key, channel.clone());

        let mut grpc =
            Grpc::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES + table_bytes);
        let (requests, outgoing) = unbounded();
        let call = async move {
            grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
            let (request, path) = (tonic::Request::new(outgoing), PathAndQuery::from_static(PATH));
            Ok::<_, Status>(grpc.streaming(request, path, Postcard::default()).await?.into_inner())
        };
        let (replies, owner) = (stream::once(call).try_flatten().boxed(), owner.clone());
        let waited = Duration::ZERO;
        Ok(Self { owner, channel: key, requests, replies, timeout, waited, messages: 0, bytes: 0 })
    }

    fn count(&mut self, message: &impl Serialize) {
        self.messages += 1;
        self.bytes += postcard::serialize_with_flavor(message, Size::default()).unwrap_or(0);
    }
}

fn connect(owner: &Party, own: &Identity) -> Result<Channel> {
    let tls = ClientTlsConfig::new()
        .domain_name(TLS_NAME)
        .ca_certificate(Certificate::from_pem(owner.certificate.pem()))
        .identity(own.for_tls());
    let endpoint = Endpoint::from_shared(format!("https://{}", owner.address));
    endpoint.and_then(|it| it.tls_config(tls)).map(|it| it.connect_lazy()).map_err(|error| {
        let (name, why) = (&owner.name, root_cause(&error));
        config_datafusion_err!("federated_knn: cannot call owner '{name}': {why}.")
    })
}

#[async_trait]
impl Link for Remote {
    fn name(&self) -> &str {
        &self.owner.name
    }

    async fn call(&mut self, request: Request) -> Result<Reply, Refusal> {
        self.count(&request);
        // If the stream has closed, its replies say why.
        let _ = self.requests.unbounded_send(request);
        let started = Instant::now();
        let reply =
            tokio::time::timeout(self.timeout.saturating_sub(self.waited), self.replies.next());
        let what = match reply.await {
            Ok(Some(Ok(reply))) => {
                self.waited += started.elapsed();
                self.count(&reply);
                return Ok(reply);
            }
            Ok(Some(Err(status))) => describe_failure(&status),
            Ok(None) => "has ended the query".into(),
            Err(_) => format!("has not answered within {:?} (timeout_seconds)", self.timeout),
        };
        CHANNELS.lock().remove(&self.channel);
        Err(format!("at {} {what}", self.owner.address))
    }
}

fn describe_failure(status: &Status) -> String {
    match (status.code(), root_cause(status)) {
        (
            Code::Unauthenticated | Code::Unimplemented | Code::OutOfRange | Code::InvalidArgument,
            _,
        ) => {
            format!("refuses: {}", status.message())
        }
        (_, cause) if cause.contains("invalid peer certificate") => {
            format!("does not hold the certificate that is pinned for it ({cause})")
        }
        (Code::Unavailable, cause) => format!("cannot be reached: {cause}"),
        // In TLS 1.3, a client learns that its certificate is refused only as the line drops.
        (_, cause) => format!("has stopped, or does not know this querier's certificate ({cause})"),
    }
}
