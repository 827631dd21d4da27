//! `pknn_functions()`: every function's arguments, from the tables that check them.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::common::Result;

use crate::help::{default_value, description};
use crate::{Argument, Signature};

pub static SIGNATURE: Signature = Signature {
    name: "pknn_functions",
    summary: "Lists the arguments of every function.",
    positional: 0,
    arguments: &[],
};

pub fn table(functions: &[&Signature]) -> Result<RecordBatch> {
    let column = |value: fn(&Signature, &Argument) -> Option<String>| {
        let values = functions
            .iter()
            .flat_map(|function| function.all_arguments().map(move |it| value(function, it)));
        Arc::new(StringArray::from(values.collect::<Vec<_>>())) as ArrayRef
    };
    Ok(RecordBatch::try_from_iter([
        ("function_name", column(|function, _| Some(function.name.into()))),
        ("argument", column(|_, argument| Some(argument.name.into()))),
        ("default_value", column(|_, argument| default_value(argument))),
        ("description", column(|_, argument| Some(description(argument)))),
    ])?)
}
