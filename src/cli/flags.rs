//! The command line.

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

const EXAMPLES: &str = "Examples:
  pknn -c \"SELECT * FROM pknn('points.parquet', 5) LIMIT 10\"
  pknn -c \"COPY (SELECT * FROM pknn('points.parquet', 5)) TO 'neighbors.parquet'\"
  pknn -c \"SELECT * FROM pknn_functions()\"";

/// Exact nearest-neighbour joins in SQL. With neither -c nor -f, reads standard input.
#[derive(Debug, Parser)]
#[command(version, after_help = EXAMPLES)]
pub struct Flags {
    /// Statements to run, separated by semicolons
    #[arg(short, long, value_name = "SQL", conflicts_with = "file", allow_hyphen_values = true)]
    pub command: Vec<String>,

    /// A file of statements to run
    #[arg(short, long)]
    pub file: Vec<PathBuf>,

    /// How results are printed
    #[arg(long, value_enum, default_value_t = Format::Table)]
    pub format: Format,

    /// How many threads compute [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,

    /// Print no notes or warnings
    #[arg(short, long)]
    pub quiet: bool,
}

impl Flags {
    pub fn threads(&self) -> usize {
        self.threads.map_or_else(
            || std::thread::available_parallelism().map_or(1, usize::from),
            usize::from,
        )
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    /// One array of objects for each result
    Json,
}
