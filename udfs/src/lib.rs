//! What pknn's SQL functions are: their arguments, checks and output schemas.
//!
//! Internal to `pknn`: nothing here is a stable interface.

mod arguments;
pub mod balance;
pub mod clustering;
mod columns;
pub mod density;
mod dictionaries;
mod distance;
mod features;
pub mod federation;
pub mod geometry;
mod groups;
mod help;
mod input;
mod metrics;
pub mod model_table;
pub mod neighbors;
mod per_row;
mod pknn_functions;
pub mod random_points;
mod rows;
mod signature;
mod space;
mod sparse;
pub mod text;
mod text_files;

pub use arguments::{Arguments, Value};
pub use columns::{is_added, mark_added, mark_almost_numeric, sql_list, value_type};
pub use dictionaries::{widen_labels, with_wide_keys};
pub use distance::scalar_functions;
pub use features::{Features, as_lists, item_of};
pub use groups::groups_of;
pub use input::Input;
pub use metrics::{check_dims, is_latitude, is_longitude, metric_name};
pub use rows::{RowLayout, Side};
pub use signature::{Argument, Kind, Signature};
pub use space::{MAX_PIVOTS, Space, Support};
pub use sparse::{SparseColumn, sparse_array};
pub use text_files::{TEXT_FILE_ARGUMENTS, TextOptions};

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
