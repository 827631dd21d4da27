//! HTTP for object stores: a download fails when it falls silent, however long it takes.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::common::{Result, plan_datafusion_err};
use http::Uri;
use http_body::{Body, Frame, SizeHint};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService, ReqwestConnector,
};
use object_store::http::HttpBuilder;
use object_store::{ClientConfigKey, ClientOptions, ObjectStore};
use tokio::time::{Sleep, sleep, timeout};
use url::{Position, Url};

/// An upload's progress cannot be seen, so it gets the time that it would take at this rate.
const SLOWEST_UPLOAD_BYTES_PER_SECOND: u64 = 16 << 10;

/// Takes the client's timeout as the longest silence, and not as the longest request.
#[derive(Debug, Default)]
pub(super) struct Connector {
    /// Where every request goes, if the store has only one object.
    link: Option<Uri>,
}

impl Connector {
    pub fn web_store(self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        let builder = HttpBuilder::new()
            .with_url(&url[..Position::BeforePath])
            .with_client_options(ClientOptions::new().with_allow_http(url.scheme() == "http"));
        Ok(Arc::new(builder.with_http_connector(self).build()?))
    }
}

/// Sends `url` as it was written, since a signature covers its spelling. The store itself never
/// sees the query string, and so cannot quote it in an error.
pub(super) fn store_for_link(url: &Url) -> Result<Arc<dyn ObjectStore>> {
    let link = url.as_str().parse().map_err(|error| plan_datafusion_err!("{error}."))?;
    Connector { link: Some(link) }.web_store(url)
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let patience = options.get_config_value(&ClientConfigKey::Timeout);
        let patience = patience.map_or(Ok(Duration::MAX), |it| humantime::parse_duration(&it));
        let patience = patience.map_err(|error| object_store::Error::Generic {
            store: "HTTP",
            source: error.into(),
        })?;
        let client =
            ReqwestConnector::default().connect(&options.clone().with_timeout_disabled())?;
        Ok(HttpClient::new(Service { client, patience, link: self.link.clone() }))
    }
}

#[derive(Debug)]
struct Service {
    client: HttpClient,
    patience: Duration,
    link: Option<Uri>,
}

fn silence(patience: Duration) -> HttpError {
    let error = std::io::Error::other(format!("nothing arrived for {patience:?}"));
    HttpError::new(HttpErrorKind::Timeout, error)
}

#[async_trait]
impl HttpService for Service {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if let Some(link) = &self.link {
            *request.uri_mut() = link.clone();
        }
        let sending = request.body().content_length() as u64 / SLOWEST_UPLOAD_BYTES_PER_SECOND;
        let wait = self.patience.saturating_add(Duration::from_secs(sending));
        let response = timeout(wait, self.client.execute(request)).await;
        let watched = |body| Watched { body, patience: self.patience, timer: None };
        Ok(response.map_err(|_| silence(wait))??.map(|body| HttpResponseBody::new(watched(body))))
    }
}

struct Watched {
    body: HttpResponseBody,
    patience: Duration,
    /// Runs only while the reader waits, so that a busy reader is not taken for a silent server.
    timer: Option<Pin<Box<Sleep>>>,
}

impl Body for Watched {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) {
            self.timer = None;
            return Poll::Ready(frame);
        }
        let patience = self.patience;
        ready!(self.timer.get_or_insert_with(|| Box::pin(sleep(patience))).as_mut().poll(context));
        Poll::Ready(Some(Err(silence(patience))))
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use object_store::client::HttpRequestBody;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    const PATIENCE: Duration = Duration::from_millis(500);
    const LENGTH: usize = 30;

    /// From a server that sends `sent` of its bytes, one by one, in three times the patience.
    async fn download(sent: usize) -> Result<Bytes, HttpError> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        tokio::spawn(async move {
            let (mut socket, _) = listener.accept().await.unwrap();
            assert!(socket.read(&mut [0; 1024]).await.unwrap() > 0);
            let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {LENGTH}\r\n\r\n");
            socket.write_all(head.as_bytes()).await.unwrap();
            for _ in 0..sent {
                sleep(PATIENCE / 10).await;
                socket.write_all(b"x").await.unwrap();
            }
            std::future::pending::<()>().await;
        });
        let options = ClientOptions::new().with_allow_http(true).with_timeout(PATIENCE);
        let request = http::Request::get(url).body(HttpRequestBody::empty()).unwrap();
        let client = Connector::default().connect(&options).unwrap();
        client.execute(request).await?.into_body().bytes().await
    }

    /// Both ends share one thread, so a slow machine delays them alike.
    #[tokio::test]
    async fn only_silence_ends_a_download() {
        let (slow, stalled) = tokio::join!(download(LENGTH), download(1));
        assert_eq!(slow.unwrap().len(), LENGTH);
        assert_eq!(stalled.unwrap_err().kind(), HttpErrorKind::Timeout);
    }
}
