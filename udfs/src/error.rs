//! `error('text')`, with which a script asserts.

use std::sync::Arc;

use arrow::array::{AsArray, NullArray};
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

pub(crate) fn function() -> Arc<ScalarUDF> {
    // Volatile, so that the planner does not call it in a branch that no row takes.
    Arc::new(Fail(Signature::exact(vec![DataType::Utf8], Volatility::Volatile)).into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Fail(Signature);

impl ScalarUDFImpl for Fail {
    fn name(&self) -> &str {
        "error"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Null)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        match call.args[0].to_array(call.number_rows)?.as_string::<i32>().iter().next() {
            Some(message) => exec_err!("{}", message.unwrap_or("error(NULL) was reached.")),
            None => Ok(ColumnarValue::Array(Arc::new(NullArray::new(0)))),
        }
    }
}
