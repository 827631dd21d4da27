//! Refuses the vectors whose distances DataFusion's functions give as NaN or by underflow, and ours as NULL or in full.
//! The join then [falls back](super::fallback).

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use pknn_udfs::as_lists;

/// The square of a smaller number may lose digits.
const LEAST_FOR_COSINE: f64 = 1e-100;

/// The same numbers, or lists of numbers.
pub(super) fn finite(values: Expr, is_cosine: bool) -> Expr {
    ScalarUDF::from(Finite(Signature::any(1, Volatility::Immutable), is_cosine)).call(vec![values])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Finite(Signature, bool);

impl ScalarUDFImpl for Finite {
    fn name(&self) -> &str {
        "pknn_finite"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let mut numbers: ArrayRef = call.args[0].to_array(1)?;
        if numbers.data_type().is_nested() {
            let lists = as_lists(&numbers)?;
            let offsets = lists.value_offsets();
            numbers = lists
                .values()
                .slice(offsets[0] as usize, (offsets[offsets.len() - 1] - offsets[0]) as usize);
        }
        let is_odd = |x: f64| !x.is_finite() || (self.1 && x != 0.0 && x.abs() < LEAST_FOR_COSINE);
        let odd = match numbers.data_type() {
            DataType::Float32 => numbers
                .as_primitive::<Float32Type>()
                .iter()
                .flatten()
                .map(f64::from)
                .find(|&x| is_odd(x)),
            DataType::Float64 => {
                numbers.as_primitive::<Float64Type>().iter().flatten().find(|&x| is_odd(x))
            }
            _ => None,
        };
        odd.map_or(Ok(call.args.swap_remove(0)), |x| {
            exec_err!("a vector holds {x:e}, which only distance() leaves out")
        })
    }
}
