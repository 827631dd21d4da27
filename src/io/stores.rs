//! Object stores on demand.

use std::sync::Arc;

use datafusion::common::{Result, config_err};
use datafusion::execution::object_store::{DefaultObjectStoreRegistry, ObjectStoreRegistry};
use object_store::ObjectStore;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use url::{Position, Url};

use super::connector::Connector;

/// Makes an S3, Google, Azure or web store when a URL first needs it, from the usual environment variables.
#[derive(Debug, Default)]
pub struct CloudStores(DefaultObjectStoreRegistry);

impl ObjectStoreRegistry for CloudStores {
    fn register_store(
        &self,
        url: &Url,
        store: Arc<dyn ObjectStore>,
    ) -> Option<Arc<dyn ObjectStore>> {
        self.0.register_store(url, store)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        self.0.get_store(url).or_else(|_| {
            let store = connect(url)?;
            self.0.register_store(url, store.clone());
            Ok(store)
        })
    }
}

fn connect(url: &Url) -> Result<Arc<dyn ObjectStore>> {
    let (root, http) = (&url[..Position::BeforePath], Connector::default());
    Ok(match url.scheme() {
        "s3" | "s3a" => {
            Arc::new(AmazonS3Builder::from_env().with_url(root).with_http_connector(http).build()?)
        }
        "gs" => Arc::new(
            GoogleCloudStorageBuilder::from_env()
                .with_url(root)
                .with_http_connector(http)
                .build()?,
        ),
        "az" => Arc::new(
            MicrosoftAzureBuilder::from_env().with_url(root).with_http_connector(http).build()?,
        ),
        "http" | "https" => http.web_store(url)?,
        scheme => return config_err!("{scheme}:// is none of s3://, gs://, az:// and https://."),
    })
}
