//! The table functions' signatures, from which the package makes its functions and their stubs.

use pknn::{Argument, Kind, Omitted};
use pyo3::prelude::*;

#[derive(IntoPyObject)]
pub struct Function {
    name: &'static str,
    summary: &'static str,
    positional: usize,
    arguments: Vec<Parameter>,
}

#[derive(IntoPyObject)]
struct Parameter {
    name: &'static str,
    meaning: &'static str,
    annotation: String,
    is_required: bool,
    default: Option<Preset>,
}

#[derive(IntoPyObject)]
enum Preset {
    Integer(i64),
    Number(f64),
    Choice(&'static str),
    Boolean(bool),
    Range(i64, i64),
}

fn parameter(argument: &Argument) -> Parameter {
    let annotation = match argument.kind {
        Kind::Input => "Input".into(),
        Kind::Integer(..) => "int".into(),
        Kind::Number(..) | Kind::Above(..) | Kind::Frequency => "float".into(),
        Kind::Choice(choices) => format!("Literal{choices:?}"),
        Kind::Boolean => "bool".into(),
        Kind::Text | Kind::Column => "str".into(),
        Kind::Condition => "Condition".into(),
        Kind::Path => "str | PathLike[str]".into(),
        Kind::Columns | Kind::Words(_) => "str | Iterable[str]".into(),
        Kind::Range(..) => "Iterable[int]".into(),
        Kind::Point => "Iterable[float]".into(),
        Kind::Bins(_) => "int | Iterable[float] | Iterable[Iterable[float]]".into(),
    };
    let default = match argument.omitted {
        Omitted::Error | Omitted::Inferred => None,
        Omitted::Integer(integer) => Some(Preset::Integer(integer)),
        Omitted::Number(number) => Some(Preset::Number(number)),
        Omitted::Choice(choice) => Some(Preset::Choice(choice)),
        Omitted::Boolean(flag) => Some(Preset::Boolean(flag)),
        Omitted::Range(first, last) => Some(Preset::Range(first, last)),
    };
    let is_required = matches!(argument.omitted, Omitted::Error);
    Parameter { name: argument.name, meaning: argument.meaning(), annotation, is_required, default }
}

#[pyfunction]
pub fn signatures() -> Vec<Function> {
    let function = |it: &pknn::Signature| Function {
        name: it.name,
        summary: it.summary,
        positional: it.positional,
        arguments: it.all_arguments().map(parameter).collect(),
    };
    pknn::signatures().map(function).collect()
}
