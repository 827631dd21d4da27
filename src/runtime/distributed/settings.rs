//! Carries the coordinator's `datafusion.execution` settings to workers, whose sessions start from defaults.

use datafusion::common::{Result, config_datafusion_err};
use datafusion::config::ConfigOptions;
use http::{HeaderMap, HeaderValue};
use url::form_urlencoded;

const HEADER: &str = "x-pknn-settings";
const FAMILY: &str = "datafusion.execution.";
/// A worker has its own threads. The batch size travels with the lease, since shuffles need one of 1.
const NOT_SENT: [&str; 3] = ["target_partitions", "planning_concurrency", "batch_size"];

fn is_sent(key: &str) -> bool {
    key.strip_prefix(FAMILY).is_some_and(|name| !NOT_SENT.contains(&name))
}

/// Only those that differ from their defaults, as every step's request carries them.
pub(super) fn to_headers(options: &ConfigOptions) -> Result<HeaderMap> {
    let defaults = ConfigOptions::new().entries();
    let changed =
        options.entries().into_iter().filter(|it| is_sent(&it.key) && !defaults.contains(it));
    let pairs = changed.filter_map(|entry| Some((entry.key, entry.value?)));
    let text = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    let value = HeaderValue::try_from(text)
        .map_err(|error| config_datafusion_err!("cannot send the settings: {error}"))?;
    let mut headers = HeaderMap::new();
    headers.insert(HEADER, value);
    Ok(headers)
}

pub(super) fn apply(headers: &HeaderMap, options: &mut ConfigOptions) -> Result<()> {
    let text = headers.get(HEADER).map_or(&[][..], HeaderValue::as_bytes);
    let mut pairs = form_urlencoded::parse(text).filter(|(key, _)| is_sent(key));
    pairs.try_for_each(|(key, value)| options.set(&key, &value))
}
