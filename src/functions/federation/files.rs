//! `federation.toml` and `owner.toml`. Paths in them are relative to the file.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use datafusion::common::{Result, config_datafusion_err};
use pknn_kernels::Metric;
use pknn_udfs::federation::{ADDED_COLUMNS, Method};
use pknn_udfs::is_latitude_first;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Refusal;
use super::identity::Certificate;

pub(super) const FORMAT_VERSION: i64 = 2;
pub(super) const MAX_OWNERS: usize = 64;
pub(super) const MAX_TIMEOUT_SECONDS: f64 = 60.0;
const MAX_ROW_BYTES: usize = 65_536;
/// For the rows of one answer, which every owner masks in full.
pub(super) const MAX_ANSWER_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum MetricName {
    Euclidean,
    Haversine,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum MethodName {
    Approximate,
    Exact,
}

impl MethodName {
    pub(super) fn all() -> Vec<Self> {
        vec![Self::Approximate, Self::Exact]
    }

    pub(super) fn of(method: Method) -> Self {
        match method {
            Method::Approximate { .. } => Self::Approximate,
            Method::Exact => Self::Exact,
        }
    }
}

/// What a point means, on which all parties must agree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Geometry {
    pub features: Vec<String>,
    pub metric: MetricName,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Party {
    pub name: String,
    /// Of an owner, in the querier's file.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub address: String,
    pub certificate: Certificate,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FederationFile {
    pub format_version: i64,
    pub features: Vec<String>,
    pub metric: MetricName,
    pub timeout_seconds: f64,
    pub key: PathBuf,
    pub certificate: Certificate,
    pub owners: Vec<Party>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OwnerFile {
    pub format_version: i64,
    pub name: String,
    pub listen: String,
    pub data: String,
    pub features: Vec<String>,
    pub metric: MetricName,
    /// As the functions' argument.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub use_z: Option<bool>,
    pub share: Vec<String>,
    /// Version 1 had no such list, and allowed both.
    #[serde(default = "MethodName::all")]
    pub methods: Vec<MethodName>,
    pub row_bytes: usize,
    pub max_k: usize,
    pub queries_per_second: f64,
    #[serde(default)]
    pub allow_fewer_than_three_owners: bool,
    pub key: PathBuf,
    pub queriers: Vec<Party>,
    pub owners: Vec<Party>,
}

impl Geometry {
    /// A point is in the order of the features, while haversine takes the longitude first.
    pub(super) fn as_measured(&self, point: &[f64]) -> Vec<f64> {
        let swaps =
            self.metric == MetricName::Haversine && is_latitude_first(&self.features) == Some(true);
        if swaps { point.iter().rev().copied().collect() } else { point.to_vec() }
    }

    pub(super) fn metric(&self) -> Metric {
        match self.metric {
            MetricName::Euclidean => Metric::Euclidean,
            MetricName::Haversine => Metric::Haversine,
        }
    }
}

impl FederationFile {
    pub fn read(path: &Path) -> Result<Self> {
        let mut file = read(path, Self::check)?;
        file.key = path.with_file_name(&file.key);
        Ok(file)
    }

    pub fn geometry(&self) -> Geometry {
        Geometry { features: self.features.clone(), metric: self.metric }
    }

    pub fn check(&self) -> Result<(), Refusal> {
        if !(0.001..=MAX_TIMEOUT_SECONDS).contains(&self.timeout_seconds) {
            return Err(format!("timeout_seconds must be from 0.001 to {MAX_TIMEOUT_SECONDS}"));
        }
        for Party { name, address, .. } in &self.owners {
            if !address.parse().is_ok_and(|it: http::uri::Authority| it.port_u16().is_some()) {
                return Err(format!("the address of '{name}' must be HOST:PORT, not '{address}'"));
            }
        }
        check_owners(&self.owners)
    }
}

impl OwnerFile {
    pub fn read(path: &Path) -> Result<Self> {
        let mut file = read(path, Self::check)?;
        file.key = path.with_file_name(&file.key);
        if file.format_version == 1 {
            file.use_z.get_or_insert(false);
        }
        if !is_url(&file.data) {
            file.data = path.with_file_name(&file.data).to_string_lossy().into();
        }
        Ok(file)
    }

    pub fn geometry(&self) -> Geometry {
        Geometry { features: self.features.clone(), metric: self.metric }
    }

    pub fn position(&self) -> Result<usize, Refusal> {
        let position = self.owners.iter().position(|owner| owner.name == self.name);
        position.ok_or_else(|| format!("'{}' is not among the owners", self.name))
    }

    pub fn check(&self) -> Result<(), Refusal> {
        check_owners(&self.owners)?;
        self.position()?;
        let mut names = HashSet::from(ADDED_COLUMNS.map(String::from));
        let why = if self.owners.len() < 3 && !self.allow_fewer_than_three_owners {
            "with fewer than three owners, each can tell what the other gave. To accept that, every owner sets allow_fewer_than_three_owners".into()
        } else if let Some(name) = self.share.iter().find(|it| !names.insert(it.to_lowercase())) {
            format!("the result would have two columns named '{name}'")
        } else if self.features.is_empty() || self.methods.is_empty() || self.queriers.is_empty() {
            "features, methods and queriers must not be empty".into()
        } else if !(16..=MAX_ROW_BYTES).contains(&self.row_bytes) {
            format!("row_bytes must be from 16 to {MAX_ROW_BYTES}")
        } else if !(1..=MAX_ANSWER_BYTES / self.row_bytes).contains(&self.max_k) {
            format!("max_k must be from 1 to {}", MAX_ANSWER_BYTES / self.row_bytes)
        } else if !(self.queries_per_second > 0.0 && self.queries_per_second.is_finite()) {
            "queries_per_second must be a number above 0".into()
        } else {
            return Ok(());
        };
        Err(why)
    }
}

pub(super) fn is_url(data: &str) -> bool {
    data.contains("://")
}

fn check_owners(owners: &[Party]) -> Result<(), Refusal> {
    if !(1..=MAX_OWNERS).contains(&owners.len()) {
        return Err(format!("a federation has 1 to {MAX_OWNERS} owners, not {}", owners.len()));
    }
    for (at, Party { name, certificate, .. }) in owners.iter().enumerate() {
        for other in &owners[..at] {
            if other.name.eq_ignore_ascii_case(name) {
                return Err(format!("two owners are named '{name}'"));
            }
            if other.certificate.der() == certificate.der() {
                return Err(format!("'{}' and '{name}' have the same certificate", other.name));
            }
        }
    }
    Ok(())
}

fn read<T: DeserializeOwned>(path: &Path, check: fn(&T) -> Result<(), Refusal>) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format_version: i64,
    }
    fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Refusal> {
        toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or("");
            format!("line {}: {}", before.matches('\n').count() + 1, error.message())
        })
    }
    let file = std::fs::read_to_string(path).map_err(|error| error.to_string()).and_then(|text| {
        match parse::<Versioned>(&text)?.format_version {
            1..=FORMAT_VERSION => parse(&text).and_then(|file| check(&file).map(|()| file)),
            version => Err(format!(
                "it has format_version {version}, and this pknn reads up to {FORMAT_VERSION}"
            )),
        }
    });
    file.map_err(|why| config_datafusion_err!("cannot use {}: {why}.", path.display()))
}
