//! DataFusion's own Parquet tables drop what a file says of its columns, such as a geometry's CRS.

use arrow::datatypes::Field;
use datafusion::catalog::TableProvider;
use datafusion::common::Result;
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::listing::ListingTable;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use pknn_udfs::geometry::{REPROJECT, is_marked};
use pknn_udfs::{Vocabulary, value_type};

use super::clues::table_of;
use crate::common::wait_for;
use crate::io::read::FileTable;

/// The same plan, with the marks of the geometries and vectors in such tables.
pub(super) fn with_marks_of_files(
    session: &SessionState,
    plan: LogicalPlan,
) -> Result<LogicalPlan> {
    plan.transform_up(|node| {
        let table = table_of(&node);
        let marked = match table.as_ref().and_then(|table| table.downcast_ref::<ListingTable>()) {
            Some(table) => marked_columns(session, table)?,
            None => Vec::new(),
        };
        if marked.is_empty() {
            return Ok(Transformed::no(node));
        }
        let columns = node.schema().columns().into_iter().map(|column| {
            let Some(field) = marked.iter().find(|field| *field.name() == column.name) else {
                return Expr::Column(column);
            };
            let (relation, marks) = (column.relation.clone(), FieldMetadata::from(field));
            Expr::Column(column).alias_qualified_with_metadata(relation, field.name(), Some(marks))
        });
        Ok(Transformed::yes(LogicalPlanBuilder::from(node).project(columns)?.build()?))
    })
    .data()
}

fn marked_columns(session: &SessionState, table: &ListingTable) -> Result<Vec<Field>> {
    let may_be_marked =
        |field: &Field| value_type(field).is_binary() || value_type(field).is_nested();
    let is_parquet = table.options().format.get_ext() == "parquet";
    let Some(url) = table.table_paths().first() else { return Ok(Vec::new()) };
    if !is_parquet || !table.schema().fields().iter().any(|field| may_be_marked(field)) {
        return Ok(Vec::new());
    }
    let path =
        format!("{}{}", url.as_str(), url.get_glob().as_ref().map_or("", |glob| glob.as_str()));
    let schema = match wait_for(FileTable::open(session, "", &path, &Default::default())) {
        Ok(files) => files.schema(),
        Err(error) if error.message().contains(REPROJECT) => return Err(error),
        // Such a table may hold files that a path would refuse.
        Err(_) => return Ok(Vec::new()),
    };
    let fields = schema.fields().iter().map(|field| Field::clone(field));
    Ok(fields.filter(|field| is_marked(field) || !Vocabulary::of([field]).is_empty()).collect())
}
