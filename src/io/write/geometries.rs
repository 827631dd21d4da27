//! Geometries are written as WKB to Parquet, and as WKT to text.

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::datasource::file_format::FileFormatFactory;
use datafusion::error::Result;
use datafusion::logical_expr::dml::CopyTo;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use pknn_udfs::geometry::{as_text, as_wkb, encoding};

use crate::io::endings::Format;

/// The rows that the statement writes.
pub(crate) fn with_encoded_geometries(
    copy: &CopyTo,
    factory: &dyn FileFormatFactory,
) -> Result<Arc<LogicalPlan>> {
    let name = copy.output_url.trim_end_matches('/').rsplit('/').next().unwrap_or("");
    // An unknown format is refused later.
    let (format, schema) = (Format::choose(factory, name).ok(), copy.input.schema());
    let encoder = |field: &Field| -> Option<fn(Expr) -> Expr> {
        match (format?, encoding(field)?) {
            (Format::Parquet, "wkb") | (Format::Arrow | Format::ArrowStream, _) => None,
            (Format::Parquet, _) => Some(as_wkb),
            (Format::Csv | Format::Tsv | Format::Json, _) => Some(as_text),
        }
    };
    if schema.fields().iter().all(|field| encoder(field).is_none()) {
        return Ok(copy.input.clone());
    }
    let columns = schema.iter().map(|column @ (table, field)| match encoder(field) {
        Some(encode) => encode(column.into()).alias_qualified(table.cloned(), field.name()),
        None => column.into(),
    });
    Ok(Arc::new(LogicalPlanBuilder::from(copy.input.clone()).project(columns)?.build()?))
}
