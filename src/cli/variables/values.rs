//! What `--set` gave.

use datafusion::common::{DataFusionError, plan_datafusion_err};

/// Names and values. A later one wins.
pub(in crate::cli) type Variables = [(String, String)];

#[derive(Clone, Debug)]
pub(super) struct Variable {
    pub name: String,
    pub value: String,
}

pub(super) fn lookup<'a>(name: &str, variables: &'a Variables) -> Option<&'a str> {
    variables.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.as_str())
}

pub(super) fn not_set(name: &str) -> DataFusionError {
    plan_datafusion_err!("${name} has no value. Pass --set {name}=...")
}

/// JSON's grammar has no `007`, `+47` or `inf`. An integer beyond 64 bits would lose digits.
pub(super) fn is_number(value: &str) -> bool {
    value.trim() == value
        && value.parse::<serde_json::Number>().is_ok()
        && (value.contains(['.', 'e', 'E'])
            || value.parse::<i64>().is_ok()
            || value.parse::<u64>().is_ok())
}
