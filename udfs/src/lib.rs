//! What pknn's SQL functions are: their arguments, checks and output schemas.
//!
//! Internal to `pknn`: nothing here is a stable interface.

mod arguments;
pub mod balance;
mod bits;
pub mod clustering;
mod columns;
mod condition;
pub mod density;
mod dictionaries;
mod distance;
mod error;
mod exact_numbers;
mod features;
pub mod federation;
pub mod geometry;
mod groups;
mod help;
pub mod hierarchy;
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
pub mod pknn_functions;
pub mod prediction;
pub mod random_points;
mod rows;
mod signature;
pub mod silhouette;
mod space;
mod sparse;
mod struct_fields;
pub mod text;
mod text_files;
mod vector_avg;
mod vocabulary;

use std::sync::Arc;

use datafusion::logical_expr::{AggregateUDF, ScalarUDF};

pub use arguments::{Arguments, Value};
pub use bits::{BitColumns, NOT_64_BITS};
pub use columns::{
    is_added, mark_added, mark_almost_numeric, mark_folder, plain_type, sql_list, value_type,
    why_not_numeric,
};
pub use condition::{Condition, Planning, Term, Written};
pub use dictionaries::{widen_payload, with_wide_keys};
pub use distance::is_distance;
pub use exact_numbers::why_inexact;
pub use features::{Features, Height, as_lists, item_of, parse_vector};

pub use groups::groups_of;
pub use help::scalar_help;
pub use input::{Clues, Input};
pub use metrics::{check_dims, metric_name};
pub use names::{
    is_latitude, is_latitude_first, is_longitude, is_result, is_result_if_marked, position_of,
};
pub use rows::{Axes, RowLayout, Side};
pub use signature::{Argument, Kind, Omitted, Signature};
pub use space::{MAX_PIVOTS, Space, Support};
pub use sparse::{SparseColumn, sparse_array};
pub use struct_fields::is_hidden;
pub use text_files::{Notation, TEXT_FILE_ARGUMENTS, TextOptions};
pub use vocabulary::{SHARE_A_VOCABULARY, Vocabulary};

/// Each is registered unless the host has one of its name.
pub fn scalar_functions() -> Vec<Arc<ScalarUDF>> {
    [distance::functions(), geometry::scalar_functions(), vec![error::function()]].concat()
}

/// Likewise.
pub fn aggregate_functions() -> Vec<Arc<AggregateUDF>> {
    [geometry::aggregate_functions(), vec![vector_avg::function()]].concat()
}
