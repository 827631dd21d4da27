//! Opens a path or a registered table. A relation planner has no session but a table function
//! does, so the planner calls this one.

use std::sync::Arc;

use datafusion::catalog::{Session, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{Result, TableReference, plan_datafusion_err, plan_err};

use super::blocking::wait_for;
use crate::input::FileTable;

pub(crate) const OPEN_INPUT: &str = "__pknn_open_input";
pub(super) const PATH: &str = "path";
pub(super) const TABLE: &str = "table";

/// Takes the calling function's name, then [`PATH`] or [`TABLE`], then the path or quoted name.
#[derive(Debug)]
pub(crate) struct OpenInput;

impl TableFunctionImpl for OpenInput {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let texts: Option<Vec<&str>> =
            args.exprs().iter().map(|expr| expr.as_literal()?.try_as_str()?).collect();
        match texts.as_deref() {
            Some(&[function, PATH, path]) => Ok(Arc::new(wait_for(FileTable::open(args.session(), function, path))?)),
            Some(&[function, TABLE, name]) => wait_for(find_table(args.session(), name))?.ok_or_else(|| {
                plan_datafusion_err!("{function}: there is no table, view or CTE {name}. A path needs single quotes.")
            }),
            _ => plan_err!("{OPEN_INPUT} is internal to pknn."),
        }
    }
}

async fn find_table(session: &dyn Session, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
    let defaults = &session.config_options().catalog;
    let name = TableReference::parse_str(name)
        .resolve(&defaults.default_catalog, &defaults.default_schema);
    match session
        .catalog_list()
        .catalog(&name.catalog)
        .and_then(|catalog| catalog.schema(&name.schema))
    {
        Some(schema) => schema.table(&name.table).await,
        None => Ok(None),
    }
}
