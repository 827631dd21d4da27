//! The table functions: a folder for each family, and the one list of them.

mod approximate;
mod balance;
mod clustering;
mod density;
#[cfg(feature = "federation")]
pub(crate) mod federation;
mod function;
mod generated;
mod model_table;
mod neighbors;
mod prediction;
mod row_order;
mod silhouette;
mod text;

use std::sync::Arc;

use pknn_udfs as udfs;
use pknn_udfs::Signature;

use self::function::Check;
use crate::runtime::{StepKind, StepLists};

pub(crate) use function::{CheckedCall, Function, Planned, Selection};
pub(crate) use model_table::TablesRead;
pub(crate) use row_order::{RowOrder, plain_columns};

static FUNCTIONS: &[Function] = &[
    function(&udfs::neighbors::SELF_JOIN, neighbors::STEPS, neighbors::check),
    function(&udfs::neighbors::JOIN, neighbors::STEPS, neighbors::check),
    function(&udfs::neighbors::HASHED_SELF_JOIN, approximate::STEPS, approximate::check),
    function(&udfs::neighbors::HASHED_JOIN, approximate::STEPS, approximate::check),
    function(&udfs::density::LOF, density::lof::STEPS, density::lof::check),
    function(&udfs::density::DBSCAN, density::dbscan::STEPS, density::dbscan::check),
    function(&udfs::density::DEDUP, density::dedup::STEPS, density::dedup::check),
    function(&udfs::hierarchy::HDBSCAN, density::hierarchy::STEPS, density::hierarchy::check),
    function(&udfs::hierarchy::HDBSCAN_TREE, density::hierarchy::STEPS, density::hierarchy::check),
    function(&udfs::hierarchy::SPANNING_TREE, density::hierarchy::STEPS, density::hierarchy::check),
    function(&udfs::hierarchy::OPTICS, density::hierarchy::STEPS, density::hierarchy::check),
    function(&udfs::prediction::CLASSIFY, prediction::STEPS, prediction::check),
    function(&udfs::prediction::REGRESS, prediction::STEPS, prediction::check),
    function(&udfs::clustering::KMEANS, clustering::STEPS, clustering::check),
    function(&udfs::clustering::KMEANS_FIT, clustering::STEPS, clustering::check),
    function(&udfs::clustering::FUZZY_KMEANS, clustering::STEPS, clustering::check),
    function(&udfs::clustering::FUZZY_KMEANS_FIT, clustering::STEPS, clustering::check),
    function(&udfs::clustering::DIRICHLET, clustering::STEPS, clustering::check),
    function(&udfs::clustering::DIRICHLET_FIT, clustering::STEPS, clustering::check),
    function(&udfs::silhouette::SILHOUETTE, silhouette::STEPS, silhouette::check),
    function(&udfs::text::VECTORIZE, text::STEPS, text::check),
    function(&udfs::text::VECTORIZE_FIT, text::STEPS, text::check),
    function(&udfs::text::LDA, text::STEPS, text::check),
    function(&udfs::text::LDA_FIT, text::STEPS, text::check),
    function(&udfs::balance::BALANCE, balance::STEPS, balance::check),
    function(&udfs::balance::BALANCE_FIT, balance::STEPS, balance::check),
    function(&udfs::balance::BALANCE_REPORT, balance::STEPS, balance::check),
    #[cfg(feature = "federation")]
    function(&udfs::federation::FEDERATED_KNN, &[], federation::check),
    function(&udfs::random_points::SIGNATURE, &[], generated::check_random_points),
    function(&udfs::pknn_functions::SIGNATURE, &[], |_, _| generated::catalog(signatures())),
];

const fn function(signature: &'static Signature, steps: StepLists, check: Check) -> Function {
    Function { signature, steps, check }
}

/// The function of this name, in any case.
pub(crate) fn find(name: &str) -> Option<&'static Function> {
    FUNCTIONS.iter().find(|function| function.signature.name.eq_ignore_ascii_case(name))
}

/// Every table function's name, arguments and help.
pub fn signatures() -> impl Iterator<Item = &'static Signature> {
    FUNCTIONS.iter().map(|function| function.signature)
}

/// Some are listed more than once.
pub(crate) fn all_steps() -> Arc<[StepKind]> {
    FUNCTIONS.iter().flat_map(|function| function.steps.concat()).collect()
}

#[test]
fn a_worker_can_tell_steps_apart_by_name() {
    let steps = all_steps();
    assert!(steps.iter().all(|a| steps.iter().all(|b| (a.name == b.name) == (a.id == b.id))));
}
