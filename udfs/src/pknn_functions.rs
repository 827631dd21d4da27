//! `pknn_functions()`: every function's arguments, from the tables that check them.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::common::Result;

use crate::signature::Omitted;
use crate::{Argument, Arguments, FUNCTIONS, Job, Kind, Signature};

pub(crate) static SIGNATURE: Signature = Signature {
    name: "pknn_functions",
    summary: "Lists the arguments of every function.",
    positional: 0,
    arguments: &[],
    plan,
};

fn plan(_: &Arguments) -> Result<Job> {
    Ok(Job::Constant(RecordBatch::try_from_iter([
        ("function_name", column(|function, _| Some(function.name.into()))),
        ("argument", column(|_, argument| Some(argument.name.into()))),
        ("default_value", column(|_, argument| default_value(argument))),
        ("description", column(|_, argument| Some(description(argument)))),
    ])?))
}

fn column(value: fn(&Signature, &Argument) -> Option<String>) -> ArrayRef {
    let values = FUNCTIONS
        .iter()
        .flat_map(|function| function.all_arguments().map(move |it| value(function, it)));
    Arc::new(StringArray::from(values.collect::<Vec<_>>()))
}

impl Signature {
    /// In Markdown that also reads well as plain text.
    pub fn help(&self) -> String {
        let positional: Vec<_> =
            self.arguments[..self.positional].iter().map(|it| it.name).collect();
        let arguments: String = self.arguments.iter().map(Argument::help).collect();
        format!("## {}({})\n\n{}\n\n{arguments}", self.name, positional.join(", "), self.summary)
    }
}

impl Argument {
    pub fn help(&self) -> String {
        let default =
            default_value(self).map_or(String::new(), |value| format!(" (default `{value}`)"));
        format!("- `{}`{default}: {}\n", self.name, description(self))
    }
}

fn default_value(argument: &Argument) -> Option<String> {
    match argument.omitted {
        Omitted::Error | Omitted::Inferred => None,
        Omitted::Integer(integer) => Some(integer.to_string()),
        Omitted::Number(share) if matches!(argument.kind, Kind::Frequency) => {
            Some(format!("{share:?}"))
        }
        Omitted::Number(number) => Some(number.to_string()),
        Omitted::Range(first, last) => Some(format!("[{first}, {last}]")),
        Omitted::Boolean(flag) => Some(flag.to_string()),
        Omitted::Choice(choice) => Some(choice.into()),
    }
}

fn description(argument: &Argument) -> String {
    let required = if matches!(argument.omitted, Omitted::Error) { " Required." } else { "" };
    format!("{}{required} Takes {}.", argument.description, argument.kind.allowed())
}
