//! The workers that a coordinator was given, and which of them answer.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, config_datafusion_err, config_err, exec_err};
use datafusion::execution::TaskContext;
use datafusion::prelude::SessionConfig;
use futures::future::join_all;
use url::Url;

use super::Security;
use super::channels::Channels;
use super::codec::Codec;
use super::greeting::{Absence, greet, name_of};
use super::worker_group::{Member, WorkerGroup};
use crate::common::Plan;
use crate::runtime::placement::{Attached, Placement, WorkerLost, Workers};
use crate::runtime::step::StepKind;

#[derive(Debug)]
struct WorkerList {
    urls: Vec<Url>,
    security: Security,
    codec: Codec,
}

/// `steps` are those of all functions.
pub(crate) fn attach_workers(
    config: &mut SessionConfig,
    urls: &[impl AsRef<str>],
    security: Security,
    steps: Arc<[StepKind]>,
) -> Result<()> {
    config.set_extension(Arc::new(Attached(Arc::new(WorkerList::new(
        urls,
        security,
        Codec(steps),
    )?))));
    Ok(())
}

impl WorkerList {
    fn new(given: &[impl AsRef<str>], security: Security, codec: Codec) -> Result<Self> {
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
        Ok(Self { security: security.for_calling(&urls)?, urls, codec })
    }
}

#[async_trait]
impl Workers for WorkerList {
    fn count(&self) -> usize {
        self.urls.len()
    }

    fn can_run(&self, plan: &Plan) -> bool {
        self.codec.can_carry(plan)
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
        Ok(Arc::new(WorkerGroup::new(members, channels, self.codec.clone(), context)?))
    }
}
