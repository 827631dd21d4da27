//! The flags of `pknn federation`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use datafusion::error::Result;
use datafusion::prelude::SessionContext;

use crate::federation::{Geometry, Member, MethodName, MetricName, Setup, infer_metric, make_key};

#[derive(Debug, Subcommand)]
pub(super) enum Action {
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

    /// [default: haversine for degrees, or else euclidean]
    #[arg(long, value_enum)]
    metric: Option<MetricName>,

    /// The methods that owners answer
    #[arg(long, value_enum, value_delimiter = ',', default_value = "approximate,exact")]
    methods: Vec<MethodName>,

    /// Once for each owner
    #[arg(long, required = true, value_name = "NAME,HOST:PORT,DATA", value_parser = parse_member)]
    owner: Vec<Member>,

    /// The certificate of an owner, or of 'querier', that made its own key. Beyond loopback, every owner must
    #[arg(long, value_name = "NAME=FILE", value_parser = super::flags::parse_assignment)]
    certificate: Vec<(String, String)>,

    /// Accept that each of two owners can tell what the other gave
    #[arg(long)]
    allow_fewer_than_three_owners: bool,
}

impl Action {
    pub async fn run(&self, ctx: &SessionContext) -> Result<()> {
        match self {
            Self::Keygen { dir } => make_key(dir),
            Self::Init(flags) => {
                let metric = match flags.metric {
                    Some(metric) => metric,
                    None => infer_metric(&ctx.state(), &flags.features, &flags.owner).await?,
                };
                flags.setup(metric).write(&flags.dir)
            }
        }
    }
}

impl InitFlags {
    fn setup(&self, metric: MetricName) -> Setup {
        let certificates = self.certificate.iter().map(|(name, path)| (name.clone(), path.into()));
        Setup {
            geometry: Geometry { features: self.features.clone(), metric },
            share: self.share.clone(),
            methods: self.methods.clone(),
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
