//! The flags of `pknn federation`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use datafusion::error::Result;

use crate::federation::{Geometry, Member, MetricName, Plan, make_key};

#[derive(Debug, Subcommand)]
pub(super) enum Setup {
    /// Write DIR/federation.toml for the querier, and DIR/NAME/owner.toml for each owner
    Init(InitFlags),
    /// Write one party's DIR/key.pem, to keep, and DIR/certificate.pem, to hand over
    Keygen { dir: PathBuf },
}

#[derive(Debug, Args)]
pub(super) struct InitFlags {
    dir: PathBuf,

    /// The columns that place a row
    #[arg(long, required = true, value_name = "X,Y", value_delimiter = ',')]
    features: Vec<String>,

    /// The columns that an answer may hold
    #[arg(long, required = true, value_name = "ID,X,Y", value_delimiter = ',')]
    share: Vec<String>,

    #[arg(long, value_enum, default_value_t = MetricName::Euclidean)]
    metric: MetricName,

    /// Once for each owner
    #[arg(long, required = true, value_name = "NAME,HOST:PORT,DATA", value_parser = parse_member)]
    owner: Vec<Member>,

    /// The certificate of an owner, or of 'querier', that made its own key
    #[arg(long, value_name = "NAME=FILE", value_parser = super::flags::parse_assignment)]
    certificate: Vec<(String, String)>,

    /// Accept that each of two owners can tell what the other gave
    #[arg(long)]
    allow_fewer_than_three_owners: bool,
}

impl Setup {
    pub fn run(&self) -> Result<()> {
        match self {
            Self::Keygen { dir } => make_key(dir),
            Self::Init(flags) => flags.plan().write(&flags.dir),
        }
    }
}

impl InitFlags {
    fn plan(&self) -> Plan {
        let certificates = self.certificate.iter().map(|(name, path)| (name.clone(), path.into()));
        Plan {
            geometry: Geometry { features: self.features.clone(), metric: self.metric },
            share: self.share.clone(),
            members: self.owner.clone(),
            certificates: certificates.collect(),
            allows_fewer_than_three: self.allow_fewer_than_three_owners,
        }
    }
}

fn parse_member(text: &str) -> Result<Member, String> {
    match text.splitn(3, ',').collect::<Vec<_>>()[..] {
        [name, address, data] if !data.is_empty() => {
            Ok(Member { name: name.into(), address: address.into(), data: data.into() })
        }
        _ => {
            Err("write it as NAME,HOST:PORT,DATA, such as north,127.0.0.1:7201,north.parquet"
                .into())
        }
    }
}
