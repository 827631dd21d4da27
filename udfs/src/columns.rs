//! Finds an input's columns by name, and marks the columns that a function adds.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use datafusion::common::{Result, plan_err};

use crate::Arguments;

/// Field metadata that keeps a function's own columns out of an outer call's features.
const ADDED: &str = "pknn.added";

pub fn mark_added(mut field: Field) -> Field {
    field.metadata_mut().insert(ADDED.into(), "true".into());
    field
}

/// Lets an outer call infer the column at `position`.
pub(crate) fn unmark_added(schema: &Schema, position: usize) -> SchemaRef {
    let mut fields = schema.fields().to_vec();
    Arc::make_mut(&mut fields[position]).metadata_mut().remove(ADDED);
    Arc::new(Schema::new(fields))
}

pub fn is_added(field: &Field) -> bool {
    field.metadata().contains_key(ADDED)
}

/// Field metadata on a column that came from `name=value` folders, which is no feature either.
const FOLDER: &str = "pknn.folder";

pub fn mark_folder(mut field: Field) -> Field {
    field.metadata_mut().insert(FOLDER.into(), "true".into());
    field
}

pub(crate) fn is_folder(field: &Field) -> bool {
    field.metadata().contains_key(FOLDER)
}

/// Field metadata on a file's column of text that is mostly numbers: why it is text, and the remedy.
const ALMOST_NUMERIC: &str = "pknn.almost_numeric";

pub fn mark_almost_numeric(mut field: Field, why: String) -> Field {
    field.metadata_mut().insert(ALMOST_NUMERIC.into(), why);
    field
}

pub fn why_not_numeric(field: &Field) -> Option<&String> {
    field.metadata().get(ALMOST_NUMERIC).filter(|_| value_type(field).is_string())
}

/// What messages call an input, and the arguments that name it and its columns.
#[derive(Clone, Copy)]
pub(crate) struct Naming {
    pub argument: &'static str,
    pub table: &'static str,
    pub id: &'static str,
    pub features: &'static str,
}

pub(crate) struct Columns<'a> {
    pub function: &'static str,
    pub naming: Naming,
    pub fields: &'a Fields,
    /// Whether the function measures distances. To one that does not, a boolean is a category.
    pub measures: bool,
    /// Whether the call would refuse degrees among further features.
    pub infers_metric: bool,
}

impl<'a> Columns<'a> {
    pub fn new(arguments: &Arguments, naming: Naming, fields: &'a Fields) -> Self {
        let infers_metric = arguments.allows("metric", "haversine")
            && ["metric", "standardize"].iter().all(|name| arguments.given(name).is_none());
        Self {
            function: arguments.function,
            naming,
            fields,
            measures: arguments.takes("standardize"),
            infers_metric,
        }
    }

    /// The columns with exactly this name or, failing that, this name in another case.
    fn matches(&self, name: &str) -> Vec<usize> {
        let lower = name.to_lowercase();
        let exact = self.positions(|field| field.name() == name);
        if exact.is_empty() {
            self.positions(|field| field.name().to_lowercase() == lower)
        } else {
            exact
        }
    }

    pub fn positions(&self, wanted: impl Fn(&Field) -> bool) -> Vec<usize> {
        (0..self.fields.len()).filter(|&at| wanted(&self.fields[at])).collect()
    }

    pub fn lookup(&self, name: &str) -> Result<Option<usize>> {
        match self.matches(name)[..] {
            [] => Ok(None),
            [at] => Ok(Some(at)),
            ref several => plan_err!(
                "{}: '{name}' could be any of the columns {}. Give the exact name, or rename them in a subquery.",
                self.function,
                self.list(several)
            ),
        }
    }

    /// `argument` is where the user can give another name.
    pub fn find(&self, name: &str, argument: &str) -> Result<usize> {
        match self.lookup(name)? {
            Some(at) => Ok(at),
            None => plan_err!(
                "{}: {} has no column '{name}'. Its columns are {}. Choose from them with {argument} => ...",
                self.function,
                self.naming.table,
                self.list(&self.positions(|_| true))
            ),
        }
    }

    /// As SQL, ready to paste.
    pub fn list(&self, positions: &[usize]) -> String {
        sql_list(positions.iter().map(|&at| self.fields[at].name()))
    }

    /// A column whose equal values make groups.
    pub fn comparable(&self, name: &str, argument: &str) -> Result<usize> {
        let at = self.find(name, argument)?;
        let data_type = self.fields[at].data_type();
        if !RowConverter::supports_fields(&[SortField::new(data_type.clone())]) {
            return plan_err!(
                "{}: {argument} cannot be '{name}': values of its type, {data_type}, cannot be compared.",
                self.function
            );
        }
        Ok(at)
    }
}

/// Names as SQL, ready to paste.
pub fn sql_list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoted = names.into_iter().map(|name| format!("'{}'", name.as_ref().replace('\'', "''")));
    format!("[{}]", quoted.collect::<Vec<_>>().join(", "))
}

pub fn value_type(field: &Field) -> &DataType {
    plain_type(field.data_type())
}

pub fn plain_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => values,
        plain => plain,
    }
}
