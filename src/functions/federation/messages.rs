//! What the querier and an owner say to each other. Any change needs a new [`wire::PATH`](super::wire::PATH).

use pknn_kernels::metric::sphere;
use pknn_kernels::{MAX_MAGNITUDE, Metric};
use pknn_udfs::check_dims;
use pknn_udfs::federation::Method;
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::Refusal;
use super::files::{Geometry, Party};
use super::masks::{Masked, Offer};

/// How many thresholds one sum of counts takes.
pub(super) const THRESHOLDS: usize = 15;

pub(super) type Digest = [u8; 32];

/// One query. Owners sign it with their keys, so all of them answer the same one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Terms {
    pub roster: Digest,
    pub geometry: Geometry,
    pub point: Vec<f64>,
    pub k: usize,
    pub method: Method,
    pub columns: Vec<String>,
    pub row_bytes: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Request {
    /// Counts from 0. It picks the masks, so an owner answers each number once.
    pub step: u32,
    pub ask: Ask,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Ask {
    Describe,
    Open(Terms),
    /// Answered by the terms of the scale or, if exact, by the number of candidates.
    Meet(Vec<Offer>),
    Weigh {
        scale: f64,
        budget: usize,
    },
    /// The first owner draws its own carry.
    Take {
        total: u128,
        carry: Option<ByteBuf>,
    },
    Count([u128; THRESHOLDS]),
    /// Only an exact query has a threshold.
    Unite {
        threshold: Option<u128>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Reply {
    Described(Description),
    Opened(Offer),
    Term(Masked),
    /// The carry is sealed for the next owner.
    Took {
        taken: Masked,
        carry: Option<ByteBuf>,
    },
    Refused(Refusal),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Description {
    /// Each shared column's name and Arrow type.
    pub columns: Vec<(String, String)>,
    /// Of coordinates that are compared as numbers, if they name one.
    pub crs: Option<String>,
    pub row_bytes: usize,
}

pub(super) fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Digest {
    let mut context = Context::new(&SHA256);
    for part in parts {
        context.update(&(part.len() as u64).to_le_bytes());
        context.update(part);
    }
    let digest = context.finish();
    std::array::from_fn(|at| digest.as_ref()[at])
}

pub(super) fn roster(owners: &[Party]) -> Digest {
    digest(owners.iter().map(|owner| owner.certificate.der()))
}

pub(super) fn check_point(geometry: &Geometry, point: &[f64]) -> Result<(), Refusal> {
    let features = &geometry.features;
    // One feature may be a vector, whose length only the owners know.
    if features.len() > 1 && point.len() != features.len() {
        return Err(format!("the point needs one number for each of {features:?}"));
    }
    check_dims(geometry.metric(), point.len())?;
    if !point.iter().all(|x| x.abs() <= MAX_MAGNITUDE) {
        return Err(format!("distances overflow beyond a magnitude of {MAX_MAGNITUDE:e}"));
    }
    match geometry.metric() {
        Metric::Haversine => {
            let point = geometry.as_measured(point);
            sphere::check(point[0], point[1])
                .map_err(|(axis, why)| format!("the point has {}, but {why}", point[axis]))
        }
        _ => Ok(()),
    }
}
