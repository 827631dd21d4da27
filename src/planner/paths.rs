//! `FROM 'path'` in the command, read as a function's input is.

use std::sync::Arc;

use arrow::datatypes::FieldRef;
use async_trait::async_trait;
use datafusion::catalog::{DynamicFileCatalog, TableProvider, UrlTableFactory};
use datafusion::common::{Result, plan_err};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement;

use super::path_filters::{PathFilters, is_path};
use crate::io::read::FileTable;

#[derive(Debug)]
struct Paths {
    state: SessionState,
    filters: PathFilters,
}

/// A folder's columns come from the files that the statement's filters leave. If it cannot be
/// planned with those, as when it names a column that only other days have, they come from all.
pub(super) async fn plan_with_paths(
    state: &SessionState,
    statement: &Statement,
) -> Result<LogicalPlan> {
    let filters = PathFilters::of(statement);
    let is_narrowed = !filters.is_empty();
    match plan(state, statement.clone(), filters).await {
        Err(error) if is_narrowed => {
            plan(state, statement.clone(), PathFilters::default()).await.or(Err(error))
        }
        outcome => outcome,
    }
}

async fn plan(
    state: &SessionState,
    statement: Statement,
    filters: PathFilters,
) -> Result<LogicalPlan> {
    let paths = Arc::new(Paths { state: state.clone(), filters });
    let catalogs = Arc::new(DynamicFileCatalog::new(state.catalog_list().clone(), paths));
    let builder = SessionStateBuilder::new_from_existing(state.clone());
    let builder = builder.with_session_id(state.session_id().into()).with_catalog_list(catalogs);
    builder.build().statement_to_plan(statement).await
}

#[async_trait]
impl UrlTableFactory for Paths {
    /// Also asked about every name that is no table, such as a CTE's or a function's.
    async fn try_new(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if !is_path(name) {
            return Ok(None);
        }
        let uses = |folders: &[FieldRef]| self.filters.on_folders(&self.state, name, folders);
        let options = Default::default();
        match FileTable::open_for(&self.state, "", name, &options, Some(&uses)).await {
            Ok(table) => Ok(Some(Arc::new(table))),
            Err(error) if error.message().contains(" => ") => plan_err!(
                "{}\nFROM takes no arguments: give the path to the function, or use CREATE EXTERNAL TABLE with OPTIONS.",
                error.message()
            ),
            Err(error) => Err(error),
        }
    }
}
