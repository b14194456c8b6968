//! Makes a bucket's client from the provider's environment variables.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lagline_core::lock;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{BackoffConfig, ObjectStore, RetryConfig};
use url::Url;

use super::client::Client;
use super::{Bucket, explain};

const S3_ENDPOINTS: [&str; 3] = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"];
const AZURE_ENDPOINTS: [&str; 2] = ["AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT"];

/// The client for a `root` such as `s3://bucket`. A process has one for each, which keeps its connections.
pub(super) fn connect(root: &str) -> Result<Arc<dyn Bucket>, String> {
    static CLIENTS: Mutex<BTreeMap<String, Arc<Client>>> = Mutex::new(BTreeMap::new());
    let mut clients = lock(&CLIENTS);
    if let Some(client) = clients.get(root) {
        return Ok(client.clone());
    }
    let client = Arc::new(Client::new(build(root, retries(2, 4))?, build(root, retries(15, 60))?));
    clients.insert(root.into(), client.clone());
    Ok(client)
}

fn retries(max_retries: usize, seconds: u64) -> RetryConfig {
    RetryConfig { backoff: BackoffConfig::default(), max_retries, retry_timeout: Duration::from_secs(seconds) }
}

fn build(root: &str, retries: RetryConfig) -> Result<Arc<dyn ObjectStore>, String> {
    fn shared(store: object_store::Result<impl ObjectStore>) -> Result<Arc<dyn ObjectStore>, String> {
        Ok(Arc::new(store.map_err(|error| explain::wrong_setting(&error))?))
    }

    if root.starts_with("s3") {
        let builder = AmazonS3Builder::from_env().with_url(root).with_retry(retries);
        shared(if is_plain_http(&S3_ENDPOINTS)? { builder.with_allow_http(true) } else { builder }.build())
    } else if root.starts_with("gs") {
        shared(GoogleCloudStorageBuilder::from_env().with_url(root).with_retry(retries).build())
    } else {
        let builder = MicrosoftAzureBuilder::from_env().with_url(root).with_retry(retries);
        shared(if is_plain_http(&AZURE_ENDPOINTS)? { builder.with_allow_http(true) } else { builder }.build())
    }
}

/// Whether the first of these variables that is set asks for HTTP without TLS.
fn is_plain_http(variables: &[&str]) -> Result<bool, String> {
    let Some((name, value)) = variables.iter().find_map(|name| Some((name, std::env::var(name).ok()?))) else {
        return Ok(false);
    };
    match Url::parse(&value).as_ref().map(Url::scheme) {
        Ok("http") => Ok(true),
        Ok("https") => Ok(false),
        _ => Err(format!("{name} must be an address that begins with https:// or http://")),
    }
}
