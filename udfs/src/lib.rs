//! What pknn's SQL functions are: their arguments, checks and output schemas.
//!
//! Internal to `pknn`: nothing here is a stable interface.

mod arguments;
pub mod balance;
pub mod clustering;
mod columns;
mod crs;
pub mod density;
mod dictionaries;
mod distance;
mod exact_numbers;
mod features;
pub mod federation;
pub mod geometry;
mod groups;
mod help;
mod ids;
mod inference;
mod input;
pub mod lineage;
mod measure;
mod metrics;
pub mod model_table;
mod names;
pub mod neighbors;
mod pairing;
mod per_row;
mod pknn_functions;
pub mod random_points;
mod rows;
mod signature;
mod space;
mod sparse;
pub mod text;
mod text_files;
mod vocabulary;

use arrow::datatypes::SchemaRef;

pub use arguments::{Arguments, Value};
pub use columns::{
    is_added, mark_added, mark_almost_numeric, mark_folder, sql_list, value_type, why_not_numeric,
};
pub use dictionaries::{widen_labels, with_wide_keys};
pub use distance::scalar_functions;
pub use exact_numbers::why_inexact;
pub use features::{Features, Height, as_lists, item_of, parse_vector};
pub use groups::groups_of;
pub use input::{Clues, Input};
pub use metrics::{check_dims, metric_name};
pub use names::{is_latitude, is_latitude_first, is_longitude};
pub use rows::{Axes, RowLayout, Side};
pub use signature::{Argument, Kind, Signature};
pub use space::{MAX_PIVOTS, Space, Support};
pub use sparse::{SparseColumn, sparse_array};
pub use text_files::{Notation, TEXT_FILE_ARGUMENTS, TextOptions};
pub use vocabulary::{SHARE_A_VOCABULARY, Vocabulary};

/// Every table function.
pub static FUNCTIONS: &[&Signature] = &[
    &neighbors::SELF_JOIN,
    &neighbors::JOIN,
    &neighbors::HASHED_SELF_JOIN,
    &neighbors::HASHED_JOIN,
    &density::LOF,
    &density::DBSCAN,
    &clustering::KMEANS,
    &clustering::KMEANS_FIT,
    &clustering::FUZZY_KMEANS,
    &clustering::FUZZY_KMEANS_FIT,
    &clustering::DIRICHLET,
    &clustering::DIRICHLET_FIT,
    &text::VECTORIZE,
    &text::VECTORIZE_FIT,
    &text::LDA,
    &text::LDA_FIT,
    &balance::BALANCE,
    &balance::BALANCE_FIT,
    &balance::BALANCE_REPORT,
    &federation::FEDERATED_KNN,
    &random_points::SIGNATURE,
    &pknn_functions::SIGNATURE,
];

/// A call whose arguments have passed every check.
#[derive(Clone, Debug)]
pub enum Job {
    Neighbors(Box<neighbors::NeighborsJob>),
    Lof(Box<density::LofJob>),
    Dbscan(Box<density::DbscanJob>),
    Fit(Box<clustering::FitJob>),
    Apply(Box<clustering::ApplyJob>),
    Text(Box<text::TextJob>),
    ApplyText(Box<text::ApplyTextJob>),
    Balance(Box<balance::BalanceJob>),
    Federated(federation::FederatedJob),
    RandomPoints(random_points::RandomPointsJob),
    /// An answer that is known while planning.
    Constant(arrow::array::RecordBatch),
}

/// The schema of a job that runs on lanes, by any kind of reference.
macro_rules! schema_of {
    ($job:expr, $($borrow:tt)+) => {
        match $job {
            Job::Neighbors(job) => Some($($borrow)+ job.schema),
            Job::Lof(job) => Some($($borrow)+ job.schema),
            Job::Dbscan(job) => Some($($borrow)+ job.schema),
            Job::Fit(job) => Some($($borrow)+ job.schema),
            Job::Apply(job) => Some($($borrow)+ job.schema),
            Job::Text(job) => Some($($borrow)+ job.schema),
            Job::ApplyText(job) => Some($($borrow)+ job.schema),
            Job::Balance(job) => Some($($borrow)+ job.schema),
            Job::Federated(_) | Job::RandomPoints(_) | Job::Constant(_) => None,
        }
    };
}

impl Job {
    /// None unless it runs on lanes.
    pub fn schema(&self) -> Option<&SchemaRef> {
        schema_of!(self, &)
    }

    pub fn schema_mut(&mut self) -> Option<&mut SchemaRef> {
        schema_of!(self, &mut)
    }
}
