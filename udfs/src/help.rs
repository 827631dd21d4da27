//! Describes functions and their arguments, for the shell, the reference and `pknn_functions()`.

use crate::signature::Omitted;
use crate::{Argument, Kind, Signature};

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
    /// What it means, without the values that it takes.
    pub fn meaning(&self) -> &'static str {
        self.description
    }

    pub fn help(&self) -> String {
        let default =
            default_value(self).map_or(String::new(), |value| format!(" (default `{value}`)"));
        format!("- `{}`{default}: {}\n", self.name, description(self))
    }
}

pub(crate) fn default_value(argument: &Argument) -> Option<String> {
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

pub(crate) fn description(argument: &Argument) -> String {
    let required = if matches!(argument.omitted, Omitted::Error) { " Required." } else { "" };
    format!("{}{required} Takes {}.", argument.description, argument.kind.allowed())
}

/// The calls and meanings of the scalar and aggregate functions that users write.
pub fn scalar_help() -> &'static [(&'static str, &'static str)] {
    &[
        (
            "distance(a, b[, metric])",
            "The distance between two vectors or geometries, as the joins measure it.",
        ),
        ("error(text)", "Fails the statement with this message, if a row reaches it."),
        ("vector_avg(vector)", "The mean of a group's vectors, axis by axis."),
        ("st_point(x, y[, crs])", "A point."),
        ("st_geomfromtext(wkt[, crs])", "The geometry that a text spells."),
        ("st_astext(geometry)", "A geometry as WKT."),
        ("st_x(point)", "A point's x, or its longitude."),
        ("st_y(point)", "A point's y, or its latitude."),
        ("st_centroid(geometry)", "A geometry's centre of mass."),
        ("st_centroid_agg(geometry)", "The centre of mass of a group's geometries."),
        ("st_convexhull_agg(geometry)", "The convex hull of a group's geometries."),
    ]
}
