//! Finds out what an input's schema does not say.

use std::any::Any;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::{MemTable, source_as_provider};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::functions_table::generate_series::GenerateSeriesTable;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::collect;
use pknn_udfs::lineage::parents;
use pknn_udfs::random_points::RandomPointsCall;
use pknn_udfs::{Clues, parse_vector, value_type};

use super::table::CallTable;
use crate::common::wait_for;
use crate::io::read::FileTable;

/// A column of text is judged by so many rows.
const PEEKED_ROWS: usize = 256;

/// Reads some rows only if the call `infers_features`.
pub(super) fn clues(
    session: &SessionState,
    plan: &LogicalPlan,
    infers_features: bool,
) -> Result<Clues> {
    let scans = |test: fn(&dyn TableProvider) -> bool| {
        plan.exists(|node| Ok(table_of(node).is_some_and(|table| test(&*table))))
    };
    let fields = plan.schema().fields();
    let texts =
        (0..fields.len()).filter(|&at| infers_features && value_type(&fields[at]).is_string());
    let mut text_vectors = text_vectors(session, plan, texts.map(|at| (at, at)).collect())?;
    text_vectors.sort_unstable();
    Ok(Clues {
        text_vectors,
        reads_text_files: scans(|table| {
            table.downcast_ref::<FileTable>().is_some_and(FileTable::is_text)
        })?,
        has_calls: scans(|table| table.is::<CallTable>())?,
    })
}

pub(super) fn table_of(plan: &LogicalPlan) -> Option<Arc<dyn TableProvider>> {
    let LogicalPlan::TableScan(scan) = plan else { return None };
    source_as_provider(&scan.source).ok()
}

/// Whether its first rows cost little. A host's own table may be readable only once.
fn can_peek(node: &LogicalPlan) -> bool {
    use LogicalPlan::*;
    let Some(table) = table_of(node) else {
        return matches!(
            node,
            Projection(_)
                | SubqueryAlias(_)
                | Filter(_)
                | Limit(_)
                | Union(_)
                | Values(_)
                | EmptyRelation(_)
        );
    };
    table.is::<FileTable>()
        || table.is::<ListingTable>()
        || table.is::<MemTable>()
        || table.is::<GenerateSeriesTable>()
        || table
            .downcast_ref::<CallTable>()
            .is_some_and(|it| (&*it.call as &dyn Any).is::<RandomPointsCall>())
}

/// Each of `columns` is a position in the input, and the one in `plan` that it takes its values from.
fn text_vectors(
    session: &SessionState,
    plan: &LogicalPlan,
    columns: Vec<(usize, usize)>,
) -> Result<Vec<usize>> {
    if columns.is_empty() {
        return Ok(Vec::new());
    }
    if plan.exists(|node| Ok(!can_peek(node)))? {
        let mut found = Vec::new();
        for input in plan.inputs() {
            let inherited = columns.iter().flat_map(|&(own, at)| {
                let parents = parents(plan, at).into_iter().filter(|it| std::ptr::eq(it.0, input));
                parents.map(move |(_, at)| (own, at))
            });
            found.extend(text_vectors(session, input, inherited.collect())?);
        }
        return Ok(found);
    }
    let selected = columns.iter().enumerate().map(|(number, &(_, at))| {
        Expr::from(plan.schema().qualified_field(at)).alias(format!("pknn.text_{number}"))
    });
    let head = LogicalPlanBuilder::from(plan.clone())
        .project(selected)?
        .limit(0, Some(PEEKED_ROWS))?
        .build()?;
    let mut session = session.clone();
    let execution = &mut session.config_mut().options_mut().execution;
    execution.target_partitions = 1;
    let read =
        async { collect(session.create_physical_plan(&head).await?, session.task_ctx()).await };
    // The call's own read will meet any error again, and word it better.
    let batches = wait_for(read).unwrap_or_default();
    let holds_vectors =
        |number: usize| are_vectors(batches.iter().map(|batch| batch.column(number)));
    Ok(columns
        .iter()
        .enumerate()
        .filter(|&(number, _)| holds_vectors(number))
        .map(|(_, it)| it.0)
        .collect())
}

/// Whether most of the cells that are not empty spell a list of two or more numbers.
fn are_vectors<'a>(columns: impl Iterator<Item = &'a ArrayRef>) -> bool {
    let (mut cells, mut vectors) = (0, 0);
    for column in columns.filter_map(|column| cast(column, &DataType::LargeUtf8).ok()) {
        for cell in column.as_string::<i64>().iter().flatten().filter(|cell| !cell.is_empty()) {
            cells += 1;
            vectors += usize::from(parse_vector(cell).is_some_and(|vector| vector.len() > 1));
        }
    }
    2 * vectors > cells
}
