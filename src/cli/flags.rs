//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use log::LevelFilter;

use crate::standalone::{Settings, parse_size};

const EXAMPLES: &str = "Examples:
  pknn -c \"SELECT * FROM pknn('points.parquet', 5) LIMIT 10\"
  pknn --memory-limit 2G -c \"COPY (SELECT * FROM pknn('points.parquet', 5)) TO 'neighbors.parquet'\"
  pknn -c \"SELECT * FROM pknn_functions()\"
  pknn --set DAY=2026-01-05 -c \"SELECT * FROM lof('s3://bucket/day=$DAY/', 20) WHERE lof > 2\"
  pknn --plot clusters.png -c \"SELECT * FROM kmeans('points.csv', 8)\"
  pknn worker --listen 127.0.0.1:7100
  pknn --workers http://127.0.0.1:7100,http://127.0.0.1:7101 -f job.sql";

/// Exact nearest-neighbour joins in SQL. With neither -c nor -f, opens a shell or reads standard input.
#[derive(Debug, Parser)]
#[command(name = "pknn", version, after_help = EXAMPLES)]
pub(super) struct Flags {
    #[command(subcommand)]
    pub mode: Option<Mode>,

    /// Statements to run, separated by semicolons
    #[arg(short, long, value_name = "SQL", conflicts_with = "file", allow_hyphen_values = true)]
    pub command: Vec<String>,

    /// A file of statements to run
    #[arg(short, long)]
    pub file: Vec<PathBuf>,

    /// How results are printed
    #[arg(long, value_enum, default_value_t = Format::Table)]
    pub format: Format,

    /// Fill $NAME in the statements with a value, which never becomes SQL
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment)]
    pub set: Vec<(String, String)>,

    /// Draw the last result as points, coloured by cluster or part and sized by LOF
    #[arg(long, value_name = "OUT.png|svg", value_parser = parse_picture)]
    pub plot: Option<PathBuf>,

    /// The most rows of a result to print on a terminal; a pipe or file gets all
    #[arg(long, value_name = "N", default_value_t = 50)]
    pub max_rows: usize,

    /// Run pknn's functions on these workers
    #[arg(long, value_name = "URL,URL", value_delimiter = ',')]
    pub workers: Vec<String>,

    /// How many threads compute [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=Settings::MOST_THREADS))]
    threads: Option<u16>,

    /// Such as 512M or 2G; rows beyond it go to disk [default: 60% of the machine's memory, or of the cgroup's limit]
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_size)]
    pub memory_limit: Option<usize>,

    /// Where rows beyond the memory limit go [default: the system's temporary folder]
    #[arg(long, global = true, value_name = "DIR")]
    pub temp_dir: Option<PathBuf>,

    /// A file that holds the cluster's token [default: the variable PKNN_TOKEN, or on loopback one that is made for this user]
    #[arg(long, global = true, value_name = "FILE")]
    pub token_file: Option<PathBuf>,

    /// The PEM certificate that signed the workers' certificates
    #[arg(long, global = true, value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,

    /// Allow addresses other than loopback without a token or TLS
    #[arg(long, global = true)]
    pub insecure: bool,

    /// Print no notes, warnings or progress
    #[arg(short, long, global = true)]
    pub quiet: bool,

    /// Stop with exit status 1 after a statement that gave a warning
    #[arg(long)]
    pub fail_on_warning: bool,

    /// Print each step as it starts, with the time
    #[arg(short, long, global = true, conflicts_with = "quiet")]
    verbose: bool,
}

#[derive(Debug, Subcommand)]
pub(super) enum Mode {
    /// Hold rows and compute for other pknn processes
    Worker(WorkerFlags),
    /// Serve one table to a federation
    Owner {
        /// An owner.toml, from `pknn federation init`
        #[arg(long, value_name = "FILE")]
        config: PathBuf,
    },
    /// Set up a federation
    #[command(subcommand)]
    Federation(super::federation::Action),
}

#[derive(Debug, Args)]
pub(super) struct WorkerFlags {
    /// Any address but loopback needs a token and TLS
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:7100")]
    pub listen: SocketAddr,

    /// The worker's PEM certificate
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// The PEM key of that certificate
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(super) enum Format {
    Table,
    Csv,
    /// One array of objects for each result
    Json,
}

impl Flags {
    pub fn threads(&self) -> usize {
        self.threads.map_or_else(
            || std::thread::available_parallelism().map_or(1, usize::from),
            usize::from,
        )
    }

    pub fn settings(&self) -> Settings {
        Settings {
            threads: Some(self.threads()),
            memory_limit: self.memory_limit,
            temp_dir: self.temp_dir.clone(),
            workers: self.workers.clone(),
            token_file: self.token_file.clone(),
            tls_ca: self.tls_ca.clone(),
            insecure: self.insecure,
            tracks_progress: !self.quiet,
        }
    }

    pub fn log_level(&self) -> LevelFilter {
        match (self.quiet, self.verbose) {
            (true, _) => LevelFilter::Off,
            (_, true) => LevelFilter::Debug,
            _ => LevelFilter::Info,
        }
    }
}

fn parse_picture(text: &str) -> Result<PathBuf, &'static str> {
    let is_known = [".png", ".svg"].iter().any(|end| text.to_lowercase().ends_with(end));
    is_known.then(|| text.into()).ok_or("the name must end in .png or .svg")
}

pub(super) fn parse_assignment(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("write a name, then =, then its value")?;
    Ok((name.into(), value.into()))
}
