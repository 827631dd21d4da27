//! What a federation's features mean: the metric that `init` takes for them, and their CRS.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::Session;
use datafusion::common::{Result, config_datafusion_err, plan_err};
use datafusion::logical_expr::logical_plan::table_scan;
use pknn_kernels::Metric;
use pknn_udfs::Input;
use pknn_udfs::federation::default_metric;

use super::files::{MetricName, Party, is_url};
use super::messages::Description;
use super::setup::Member;
use crate::io::read::FileTable;

/// As the functions choose it. Several features are judged by their names. One may be a geometry,
/// so that takes a look at the owners' data, as far as it is on this machine.
pub async fn infer_metric(
    session: &dyn Session,
    features: &[String],
    members: &[Member],
) -> Result<MetricName> {
    let ask = |why: &str| {
        config_datafusion_err!(
            "{why}\nPass --metric haversine for metres between places on the globe, or --metric euclidean to compare the numbers as they are."
        )
    };
    let mut inputs = Vec::new();
    if let [_] = features {
        for Member { data, .. } in members.iter().filter(|member| !is_url(&member.data)) {
            let table = FileTable::open(session, "", data, &Default::default()).await;
            inputs.extend(table.and_then(|table| table.into_input(data)));
        }
    } else {
        let fields =
            features.iter().map(|name| Arc::new(Field::new(name, DataType::Float64, true)));
        let plan =
            table_scan(Some("features"), &Schema::new(Vec::from_iter(fields)), None)?.build()?;
        inputs.push(Input { plan, path: None, clues: Default::default() });
    }
    let metrics = inputs.into_iter().map(|input| default_metric(input, features));
    // An ambiguity's second line offers a function's arguments, and not this command's flags.
    let mut metrics = metrics.collect::<Result<Vec<_>>>().map_err(|error| {
        error.message().split_once("\nPass ").map(|(why, _)| ask(why)).unwrap_or(error)
    })?;
    metrics.dedup();
    match metrics[..] {
        [Metric::Haversine] => {
            log::info!(target: "pknn", "federation: using --metric haversine, in metres");
            Ok(MetricName::Haversine)
        }
        [_] => Ok(MetricName::Euclidean),
        [] => {
            Err(ask("no owner's data can be read here, to see whether the feature is in degrees."))
        }
        _ => Err(ask("only some of the owners' data is in degrees.")),
    }
}

/// Coordinates of different systems cannot be compared as numbers.
pub(super) fn check_one_crs(owners: &[Party], descriptions: &[Description]) -> Result<()> {
    let systems = owners.iter().zip(descriptions);
    let mut systems = systems.filter_map(|(owner, it)| Some((&owner.name, it.crs.as_ref()?)));
    let Some((first, crs)) = systems.next() else { return Ok(()) };
    match systems.find(|(_, other)| *other != crs) {
        Some((second, other)) => plan_err!(
            "federated_knn: owner '{first}' has its points in {crs}, but '{second}' in {other}. One of them must reproject its data."
        ),
        None => Ok(()),
    }
}
