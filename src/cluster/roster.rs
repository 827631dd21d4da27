//! The workers that a head was given, and which of them answer.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use datafusion::common::{Result, config_datafusion_err, config_err, exec_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;
use datafusion_distributed::GetWorkerInfoRequest;
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use futures::future::join_all;
use url::Url;

use super::channels::{Channels, PATIENCE, root_cause};
use super::codec::Codec;
use super::security::certificate_advice;
use super::team::{Member, Team};
use super::worker::{INSTANCE_SEPARATOR, REFUSAL};
use super::{Security, VERSION};
use crate::lanes::{Placement, WorkerLost, Workers};

#[derive(Debug)]
pub(super) struct Roster {
    urls: Vec<Url>,
    security: Security,
}

impl Roster {
    pub fn new(given: &[impl AsRef<str>], security: Security) -> Result<Self> {
        let mut urls = Vec::new();
        for text in given.iter().map(|text| text.as_ref().trim()) {
            let url = Url::parse(&if text.contains("://") {
                text.into()
            } else {
                format!("http://{text}")
            })
            .ok();
            let is_bare = |url: &Url| {
                url.username().is_empty()
                    && url.password().is_none()
                    && url.path() == "/"
                    && url.query().is_none()
            };
            let url = url.filter(|url| ["http", "https"].contains(&url.scheme()) && is_bare(url));
            // The text is not repeated, since a mistaken URL may hold a secret.
            let url = url.ok_or_else(|| {
                config_datafusion_err!(
                    "worker {} is not given as http://HOST:PORT or https://HOST:PORT.",
                    urls.len() + 1
                )
            })?;
            Channels::new(security.clone()).endpoint(&url)?;
            if urls.contains(&url) {
                return config_err!("the worker {url} is listed twice.");
            }
            urls.push(url);
        }
        if urls.is_empty() {
            return config_err!("the list of workers is empty.");
        }
        Ok(Self { security: security.for_calling(&urls)?, urls })
    }
}

pub(super) enum Absence {
    /// Dead, frozen or unreachable; the others can do without it.
    Silent(String),
    /// Set up wrongly, which the user should hear about.
    Refused(String),
}

/// Asks a worker who it is, and returns what tells its process from a restarted one.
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
                "refuses this head: {}",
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
        return Err(Absence::Refused(format!("runs '{version}', but this head runs '{VERSION}'")));
    }
    Ok(instance.into())
}

pub(super) fn name_of(url: &Url) -> String {
    url.origin().ascii_serialization()
}

#[async_trait]
impl Workers for Roster {
    fn count(&self) -> usize {
        self.urls.len()
    }

    fn can_run(&self, plan: &Arc<dyn ExecutionPlan>) -> bool {
        /// Has a worker's functions, and none that a host added.
        static PLAIN: LazyLock<Arc<TaskContext>> = LazyLock::new(|| {
            let ctx = SessionContext::new();
            crate::register_scalars(&ctx);
            ctx.task_ctx()
        });
        physical_plan_to_bytes_with_extension_codec(plan.clone(), &Codec)
            .and_then(|bytes| physical_plan_from_bytes_with_extension_codec(&bytes, &PLAIN, &Codec))
            .is_ok()
    }

    async fn enlist(
        &self,
        context: &TaskContext,
        lost: &[WorkerLost],
    ) -> Result<Arc<dyn Placement>> {
        let channels = Channels::new(self.security.clone());
        let urls: Vec<_> = self
            .urls
            .iter()
            .filter(|url| lost.iter().all(|lost| lost.worker != name_of(url)))
            .collect();
        let answers = join_all(urls.iter().map(|url| greet(&channels, url))).await;
        let (mut members, mut silent): (Vec<Member>, _) = (Vec::new(), Vec::new());
        for (url, answer) in urls.into_iter().zip(answers) {
            match answer {
                Ok(instance) => members.push(Member { url: url.clone(), instance }),
                Err(Absence::Silent(cause)) => {
                    silent.push(WorkerLost { worker: name_of(url), cause })
                }
                Err(Absence::Refused(cause)) => {
                    return exec_err!("worker {} {cause}.", name_of(url));
                }
            }
        }
        if members.is_empty() {
            let causes: Vec<_> = lost.iter().chain(&silent).map(WorkerLost::to_string).collect();
            return exec_err!("no worker is left: {}.", causes.join("; "));
        }
        for absent in silent {
            log::warn!(target: "pknn", "{absent}; running without it.");
        }
        Ok(Arc::new(Team::new(members, channels, context)?))
    }
}
