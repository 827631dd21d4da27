//! Asks a worker who it is.

use datafusion::error::Result;
use datafusion_distributed::GetWorkerInfoRequest;
use url::Url;

use super::channels::{Channels, PATIENCE, VERSION};
use super::security::certificate_advice;
use super::worker::{INSTANCE_SEPARATOR, REFUSAL};
use crate::common::root_cause;

pub(super) enum Absence {
    /// Dead, frozen or unreachable; the others can do without it.
    Silent(String),
    /// Set up wrongly, which the user should hear about.
    Refused(String),
}

/// Returns what tells its process from a restarted one.
pub(super) async fn greet(channels: &Channels, url: &Url) -> Result<String, Absence> {
    let call = async { channels.client(url)?.get_worker_info(GetWorkerInfoRequest {}).await };
    let Ok(answer) = tokio::time::timeout(PATIENCE, call).await else {
        return Err(Absence::Silent(format!(
            "has not answered for {} seconds",
            PATIENCE.as_secs()
        )));
    };
    let identity = answer.map_err(|error| {
        let message = root_cause(&error);
        match message.split_once(REFUSAL) {
            Some((_, reason)) => Absence::Refused(format!(
                "refuses this coordinator: {}",
                reason.split('"').next().unwrap_or(reason)
            )),
            None => Absence::Silent(
                certificate_advice(url, &message)
                    .unwrap_or_else(|| format!("cannot be reached ({message})")),
            ),
        }
    })?;
    let (version, instance) =
        identity.version.split_once(INSTANCE_SEPARATOR).unwrap_or((&identity.version, ""));
    if version != VERSION {
        return Err(Absence::Refused(format!(
            "runs '{version}', but this coordinator runs '{VERSION}'"
        )));
    }
    Ok(instance.into())
}

pub(super) fn name_of(url: &Url) -> String {
    url.origin().ascii_serialization()
}
