//! `name=value` folders as columns, and the files that a filter on them rules out.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::compute::kernels::cast_utils::Parser;
use arrow::datatypes::{DataType, Date32Type, Field, FieldRef, Schema};
use datafusion::catalog::Session;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use percent_encoding::percent_decode_str;
use pknn_udfs::mark_folder;

use super::listing::Listing;
use super::location::Location;

/// What Hive and Spark call the folder of rows whose key is NULL.
pub(crate) const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

/// The names and values of one file's folders, from the top.
#[derive(Debug)]
pub(super) struct Keys(Vec<(String, Option<String>)>);

impl Keys {
    /// For each listed file.
    pub fn of(location: &Location, listing: &Listing) -> Vec<Self> {
        let decode = |text: &str| match percent_decode_str(text).decode_utf8() {
            Ok(decoded) => decoded.into_owned(),
            Err(_) => text.to_owned(),
        };
        let keys = listing.files.iter().map(|file| {
            let mut folders = location.parts(&file.meta.location);
            // A broken link may have been a folder.
            if file.meta.size > 0 {
                folders.pop();
            }
            let pairs = folders.into_iter().filter_map(|folder| folder.split_once('='));
            let pairs = pairs.filter(|(name, _)| !name.is_empty());
            let key = |(name, value)| (decode(name), (value != NULL_FOLDER).then(|| decode(value)));
            Self(pairs.map(key).collect())
        });
        keys.collect()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    /// The inner None is NULL.
    fn get(&self, name: &str) -> Option<Option<&str>> {
        self.0.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_deref())
    }

    pub fn value(&self, column: &Field) -> Result<ScalarValue> {
        let (name, text) = (column.name(), self.get(column.name()).flatten());
        match text {
            _ if column.data_type().is_string() => Ok(ScalarValue::Utf8(text.map(String::from))),
            Some(text) if !is_integer(text) => plan_err!(
                "{name}={text} is no whole number, as '{name}' was when the view was made. Make the view again."
            ),
            _ => Ok(ScalarValue::Int64(text.and_then(|text| text.parse().ok()))),
        }
    }
}

/// As it would be written again, so that no two folders share a value.
fn is_integer(text: &str) -> bool {
    text.parse::<i64>().is_ok_and(|number| number.to_string() == text)
}

/// Such as `20260105`, perhaps with a time after it.
fn spells_a_date(digits: &str) -> bool {
    [8, 10, 12, 14].contains(&digits.len())
        && ["19", "20", "21"].contains(&&digits[..2])
        && Date32Type::parse(&format!("{}-{}-{}", &digits[..4], &digits[4..6], &digits[6..8]))
            .is_some()
}

/// The columns with these `names`, each once, typed by their values in all of `files`.
pub(super) fn columns<'a>(names: impl Iterator<Item = &'a str>, files: &[Keys]) -> Vec<FieldRef> {
    let mut columns = Vec::<FieldRef>::new();
    for name in names {
        if columns.iter().all(|known| known.name() != name) {
            let values = || files.iter().filter_map(|keys| keys.get(name).flatten());
            let is_number = values().all(is_integer) && !values().all(spells_a_date);
            let data_type = if is_number { DataType::Int64 } else { DataType::Utf8 };
            columns.push(Arc::new(mark_folder(Field::new(name, data_type, true))));
        }
    }
    columns
}

/// For each file, whether its rows may pass all `filters`. Errs towards yes.
pub(super) fn may_pass(
    session: &dyn Session,
    columns: &[FieldRef],
    files: &[Keys],
    filters: &[Expr],
) -> Vec<bool> {
    let mut kept = vec![true; files.len()];
    for filter in filters.iter().filter(|it| !it.is_volatile()) {
        let Ok(passes) = evaluate(session, columns, files, filter) else { continue };
        let names = filter.column_refs();
        let is_needed = |column: &&FieldRef| names.iter().any(|it| it.name() == column.name());
        for ((kept, keys), passes) in kept.iter_mut().zip(files).zip(&passes) {
            let is_known = |it: &FieldRef| keys.get(it.name()).is_some() && keys.value(it).is_ok();
            *kept &= passes == Some(true) || !columns.iter().filter(is_needed).all(is_known);
        }
    }
    kept
}

fn evaluate(
    session: &dyn Session,
    columns: &[FieldRef],
    files: &[Keys],
    filter: &Expr,
) -> Result<BooleanArray> {
    let values = |column: &FieldRef| -> Result<ArrayRef> {
        let texts: StringArray = files.iter().map(|it| it.get(column.name()).flatten()).collect();
        Ok(cast(&texts, column.data_type())?)
    };
    let values = columns.iter().map(values).collect::<Result<_>>()?;
    let batch = RecordBatch::try_new(Arc::new(Schema::new(columns.to_vec())), values)?;
    let schema = Arc::new(DFSchema::try_from(batch.schema())?);
    // Only the simplifier can evaluate `current_date`.
    let context = SimplifyContext::builder()
        .with_schema(schema.clone())
        .with_config_options(session.config().options().clone())
        .with_query_execution_start_time(session.execution_props().query_execution_start_time);
    let simplifier = ExprSimplifier::new(context.build());
    let filter =
        simplifier.simplify(simplifier.coerce(unnormalize_col(filter.clone()), &schema)?)?;
    let passes = session.create_physical_expr(filter, &schema)?.evaluate(&batch)?;
    Ok(cast(&passes.into_array(files.len())?, &DataType::Boolean)?.as_boolean().clone())
}
