//! Shared columns travel as text, which is the same whatever width of number an owner stores.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, LargeStringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_datafusion_err, plan_err};
use datafusion::logical_expr::binary::comparison_coercion;
use serde::{Deserialize, Serialize};

use super::files::Party;
use super::messages::Description;
use crate::common::to_bytes;

#[derive(Serialize, Deserialize)]
struct Row<'a> {
    distance: f64,
    #[serde(borrow)]
    values: Vec<Option<&'a str>>,
}

fn convert(column: &dyn Array, data_type: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(column, data_type, &CastOptions { safe: false, ..Default::default() })?)
}

/// One encoded row for each distance.
pub(super) fn encode_rows(columns: &[ArrayRef], distances: &[f64]) -> Result<Vec<Vec<u8>>> {
    let texts = columns.iter().map(|column| convert(column, &DataType::LargeUtf8));
    let texts = texts.collect::<Result<Vec<_>>>()?;
    let mut texts: Vec<_> = texts.iter().map(|texts| texts.as_string::<i64>().iter()).collect();
    let rows = distances.iter().map(|&distance| {
        let values = texts.iter_mut().map(|texts| texts.next().flatten()).collect();
        to_bytes(&Row { distance, values })
    });
    rows.collect()
}

/// The columns of `fields`, and then the rank and the distance.
pub(super) fn decode_rows(rows: &[Vec<u8>], fields: &[Field]) -> Result<Vec<ArrayRef>> {
    let rows = rows.iter().map(|bytes| {
        let row = postcard::from_bytes::<Row>(bytes).ok();
        row.filter(|row| row.values.len() == fields.len())
            .ok_or_else(|| exec_datafusion_err!("federated_knn: an owner sent a damaged row."))
    });
    let mut rows = rows.collect::<Result<Vec<_>>>()?;
    rows.sort_by(|a, b| a.distance.total_cmp(&b.distance));
    let shared = fields.iter().enumerate().map(|(at, field)| {
        let texts: LargeStringArray = rows.iter().map(|row| row.values[at]).collect();
        if field.data_type().is_floating()
            && texts.iter().flatten().filter_map(|text| text.parse::<i128>().ok()).any(is_rounded)
        {
            return exec_err!(
                "federated_knn: '{}' is an integer at one owner and a float at another, which cannot hold all its digits. They must share it in one type.",
                field.name()
            );
        }
        convert(&texts, field.data_type())
    });
    let ranks: ArrayRef = Arc::new(Int64Array::from_iter_values(1..=rows.len() as i64));
    let distances = Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| row.distance)));
    shared.chain([Ok(ranks), Ok(distances as _)]).collect()
}

fn is_rounded(integer: i128) -> bool {
    integer as f64 as i128 != integer
}

/// The columns that every owner shares, in types that hold all their values.
pub(super) fn common_fields(owners: &[Party], descriptions: &[Description]) -> Result<Vec<Field>> {
    let mut names: Vec<&String> = Vec::new();
    for (name, _) in descriptions.iter().flat_map(|description| &description.columns) {
        if !names.iter().any(|known| is_same_name(known, name)) {
            names.push(name);
        }
    }
    let fields = names.into_iter().map(|name| common_field(name, owners, descriptions));
    fields.filter_map(Result::transpose).collect()
}

pub(super) fn is_same_name(a: &str, b: &str) -> bool {
    a.to_lowercase() == b.to_lowercase()
}

fn common_field(name: &str, owners: &[Party], all: &[Description]) -> Result<Option<Field>> {
    let mut common = DataType::Null;
    for (Party { name: owner, .. }, Description { columns, .. }) in owners.iter().zip(all) {
        let Some((_, kind)) = columns.iter().find(|(own, _)| is_same_name(own, name)) else {
            log::warn!(target: "pknn", "federated_knn: '{name}' is left out, since owner '{owner}' does not share it");
            return Ok(None);
        };
        let own: DataType = kind.parse().map_err(|_| {
            plan_datafusion_err!("federated_knn: owner '{owner}' has '{name}' of an unknown type.")
        })?;
        let own = if own.is_string() { DataType::Utf8 } else { own };
        let is_alike = |test: fn(&DataType) -> bool| test(&own) && test(&common);
        let can_widen = is_alike(DataType::is_numeric) || is_alike(DataType::is_temporal);
        common = match comparison_coercion(&common, &own) {
            // DataFusion would put a long integer in a short float.
            Some(wider) if can_widen && wider.is_floating() && own != common => DataType::Float64,
            Some(wider) if can_widen || own == common || own.is_null() || common.is_null() => wider,
            _ => {
                return plan_err!(
                    "federated_knn: '{name}' is {own} at owner '{owner}', but {common} at those before it."
                );
            }
        };
    }
    Ok(Some(Field::new(name, if common.is_null() { DataType::Utf8 } else { common }, true)))
}
