//! `FROM 'path'` in the command, read as a function's input is.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{DynamicFileCatalog, TableProvider, UrlTableFactory};
use datafusion::error::Result;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionContext;

use crate::input::FileTable;

#[derive(Debug)]
struct Paths(SessionState);

pub(crate) fn with_paths_as_tables(state: SessionState) -> SessionContext {
    let catalogs =
        DynamicFileCatalog::new(state.catalog_list().clone(), Arc::new(Paths(state.clone())));
    SessionStateBuilder::new_from_existing(state)
        .with_catalog_list(Arc::new(catalogs))
        .build()
        .into()
}

#[async_trait]
impl UrlTableFactory for Paths {
    /// Also asked about every name that is no table, such as a CTE's or a function's.
    async fn try_new(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if !name.contains(['.', '/', '\\', '*']) {
            return Ok(None);
        }
        Ok(Some(Arc::new(FileTable::open(&self.0, "", name, &Default::default()).await?)))
    }
}
