//! The columns of a text file without rows have no type, and DataFusion's `sum` and `avg` refuse those.

use arrow::datatypes::DataType;
use datafusion::common::utils::take_function_args;
use datafusion::error::Result;
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawAggregateExpr, RawWindowExpr,
};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, cast,
};

/// Makes such a column a number. Types are not known yet, so it wraps every column that is summed.
#[derive(Debug)]
pub(super) struct SumsOfUntyped;

fn wrap(function: &str, arguments: &mut [Expr]) {
    if let ("sum" | "avg", [column @ Expr::Column(_)]) = (function, arguments) {
        let number = ScalarUDF::from(Number(Signature::any(1, Volatility::Immutable)));
        *column = number.call(vec![column.clone()]);
    }
}

impl ExprPlanner for SumsOfUntyped {
    fn plan_aggregate(
        &self,
        mut call: RawAggregateExpr,
    ) -> Result<PlannerResult<RawAggregateExpr>> {
        wrap(call.func.name(), &mut call.args);
        Ok(PlannerResult::Original(call))
    }

    fn plan_window(&self, mut call: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        wrap(call.func_def.name(), &mut call.args);
        Ok(PlannerResult::Original(call))
    }
}

/// Has its argument's name, and is gone once the plan is simplified.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Number(Signature);

impl ScalarUDFImpl for Number {
    fn name(&self) -> &str {
        "number"
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let [column] = take_function_args(self.name(), arguments)?;
        Ok(column.schema_name().to_string())
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let [own] = take_function_args(self.name(), types)?;
        Ok(if own.is_null() { DataType::Float64 } else { own.clone() })
    }

    fn simplify(
        &self,
        arguments: Vec<Expr>,
        context: &SimplifyContext,
    ) -> Result<ExprSimplifyResult> {
        let [column] = take_function_args(self.name(), arguments)?;
        let is_untyped = context.get_data_type(&column)?.is_null();
        Ok(ExprSimplifyResult::Simplified(if is_untyped {
            cast(column, DataType::Float64)
        } else {
            column
        }))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [column] = take_function_args(self.name(), &call.args)?;
        column.cast_to(call.return_type(), None)
    }
}
