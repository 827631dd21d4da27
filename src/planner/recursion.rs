//! Lets a recursive CTE take a function's columns in either term.
//!
//! DataFusion wants each column's metadata to be the same in both, and a function marks those that it adds.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, Projection, RecursiveQuery, ReturnFieldArgs,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

/// If `plan` is a recursive CTE, gives its recursive term the marks of the first.
pub(super) fn with_equal_marks(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::RecursiveQuery(query) = plan else { return Ok(None) };
    let (term, mut differs) = (&query.recursive_term, false);
    let columns = term.schema().iter().zip(query.schema.fields()).map(|((table, own), wanted)| {
        let column = Expr::from((table, own));
        let is_marked =
            own.metadata().keys().chain(wanted.metadata().keys()).any(|it| it.starts_with("pknn."));
        if own.metadata() == wanted.metadata() || !is_marked {
            return column;
        }
        differs = true;
        let field = Arc::new(own.as_ref().clone().with_metadata(wanted.metadata().clone()));
        let remark = Remark { field, signature: Signature::any(1, Volatility::Immutable) };
        ScalarUDF::from(remark).call(vec![column]).alias_qualified(table.cloned(), own.name())
    });
    let columns = columns.collect();
    if !differs {
        return Ok(None);
    }
    let recursive_term =
        Arc::new(LogicalPlan::Projection(Projection::try_new(columns, term.clone())?));
    Ok(Some(LogicalPlan::RecursiveQuery(RecursiveQuery { recursive_term, ..query.clone() })))
}

/// Its argument, with other metadata. An alias can only add some.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Remark {
    field: FieldRef,
    signature: Signature,
}

impl ScalarUDFImpl for Remark {
    fn name(&self) -> &str {
        "pknn_remark"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.field.data_type().clone())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(self.field.clone())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        call.args.pop().map_or_else(|| internal_err!("{} takes a column", self.name()), Ok)
    }
}
