//! A `model` or `init` table, read whole. Other tools may have changed its types and its order.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array, make_comparator};
use arrow::compute::{CastOptions, cast_with_options, concat_batches, sort_to_indices};
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type};
use arrow::util::display::array_value_to_string;
use datafusion::catalog::Session;
use datafusion::common::{Result, plan_err};
use datafusion::physical_plan::collect;
use parking_lot::Mutex;
use pknn_udfs::model_table::{FORMAT_VERSION, Stamp};
use pknn_udfs::{Input, Side, position_of, value_type};

use crate::common::Plan;
use crate::rows::group_keys;
use crate::runtime::snapshot;

/// A session extension that collects snapshots of the tables' plans, for `EXPLAIN ANALYZE`.
#[derive(Default)]
pub(crate) struct TablesRead(pub Mutex<Vec<Plan>>);

pub(crate) struct Table {
    pub function: String,
    /// What messages call it.
    name: &'static str,
    batch: RecordBatch,
}

impl Table {
    pub async fn read(
        session: &dyn Session,
        input: &Input,
        function: &str,
        name: &'static str,
    ) -> Result<Self> {
        let plan = session.create_physical_plan(&input.plan).await?;
        let batch =
            concat_batches(&plan.schema(), &collect(plan.clone(), session.task_ctx()).await?)?;
        if let Some(tables) = session.config().get_extension::<TablesRead>() {
            tables.0.lock().push(snapshot(&plan));
        }
        let table = Self { function: function.into(), name, batch };
        if table.batch.num_rows() == 0 {
            return table.refuse("has no rows");
        }
        if table.has(Stamp::FormatVersion) {
            let version = table.integer(Stamp::FormatVersion)?;
            if !(1..=FORMAT_VERSION).contains(&version) {
                return table.refuse(&format!(
                    "has format_version {version}, and this pknn reads up to {FORMAT_VERSION}. Use a newer pknn"
                ));
            }
        }
        Ok(table)
    }

    /// Fails unless it is a model that `function` can apply.
    pub fn check_algorithm(&self, function: &str) -> Result<()> {
        if let Some(column) =
            [Stamp::FormatVersion, Stamp::Algorithm].into_iter().find(|&it| !self.has(it))
        {
            return self.refuse(&format!(
                "has no column '{}', so it is no model. Keep every column of {function}_fit",
                Field::from(column).name()
            ));
        }
        match self.text(Stamp::Algorithm)? {
            fitted_by if fitted_by == *function => Ok(()),
            fitted_by => self.refuse(&format!("is a {fitted_by} model, not a {function} model")),
        }
    }

    pub fn refuse<T>(&self, why: &str) -> Result<T> {
        plan_err!("{}: {} {why}.", self.function, self.name)
    }

    pub fn find(&self, name: &str) -> Option<&ArrayRef> {
        let names = self.batch.schema_ref().fields().iter().map(|field| field.name());
        Some(self.batch.column(position_of(name, names)?))
    }

    pub fn has(&self, column: impl Into<Field>) -> bool {
        self.find(column.into().name()).is_some()
    }

    /// For a setting that is NULL where it does not apply, and that JSON then leaves out.
    pub fn is_set(&self, column: impl Into<Field>) -> bool {
        self.find(column.into().name()).is_some_and(|it| it.logical_null_count() < it.len())
    }

    fn named(&self, name: &str) -> Result<&ArrayRef> {
        self.find(name).map_or_else(|| self.refuse(&format!("has no column '{name}'")), Ok)
    }

    pub fn cast(&self, name: &str, data_type: &DataType) -> Result<ArrayRef> {
        let (values, options) =
            (self.named(name)?, CastOptions { safe: false, ..Default::default() });
        cast_with_options(values, data_type, &options).or_else(|_| {
            self.refuse(&format!(
                "has a '{name}' of type {}, which does not convert to {data_type}",
                values.data_type()
            ))
        })
    }

    /// In the type that a fit gives it, and without NULLs.
    pub fn column(&self, column: impl Into<Field>) -> Result<ArrayRef> {
        let field = column.into();
        let values = self.cast(field.name(), field.data_type())?;
        if values.null_count() > 0 {
            return self.refuse(&format!("has a NULL in '{}'", field.name()));
        }
        Ok(values)
    }

    /// A column that is the same in every row.
    pub fn shared(&self, column: impl Into<Field>) -> Result<ArrayRef> {
        let field = column.into();
        let values = self.column(field.clone())?;
        let order = make_comparator(&values, &values, Default::default())?;
        if (1..values.len()).any(|row| order(0, row).is_ne()) {
            return self
                .refuse(&format!("mixes several models: its rows differ in '{}'", field.name()));
        }
        Ok(values)
    }

    pub fn text(&self, column: impl Into<Field>) -> Result<String> {
        Ok(array_value_to_string(&self.shared(column)?, 0)?)
    }

    /// The position of the column's text in `names`.
    pub fn choice(&self, column: impl Into<Field>, names: &[&str]) -> Result<usize> {
        let field = column.into();
        let name = self.text(field.clone())?;
        match names.iter().position(|&known| known == name) {
            Some(at) => Ok(at),
            None => self.refuse(&format!("has the unknown {} '{name}'", field.name())),
        }
    }

    pub fn integer(&self, column: impl Into<Field>) -> Result<i64> {
        Ok(self.shared(column)?.as_primitive::<Int64Type>().value(0))
    }

    pub fn number(&self, column: impl Into<Field>) -> Result<f64> {
        Ok(self.shared(column)?.as_primitive::<Float64Type>().value(0))
    }

    pub fn names(&self, column: impl Into<Field>) -> Result<Vec<String>> {
        let names = self.shared(column)?.as_list::<i32>().value(0);
        Ok(names.as_string::<i32>().iter().flatten().map(String::from).collect())
    }

    /// The rows of each group, by the key that the group has in `side`, and in the order of
    /// `order`. Without `names` of groups, all rows have the empty key.
    pub fn groups(
        &self,
        side: &mut Side,
        names: &[String],
        order: Option<&ArrayRef>,
    ) -> Result<HashMap<Vec<u8>, Vec<usize>>> {
        let order = match order {
            Some(order) => sort_to_indices(order, None, None)?,
            None => UInt32Array::from_iter_values(0..self.batch.num_rows() as u32),
        };
        let mut keys = None;
        if !names.is_empty() {
            let own = names.iter().map(|name| {
                let field = Field::new(name, self.named(name)?.data_type().clone(), true);
                Ok(value_type(&field).clone())
            });
            let common = side.compare_groups_with(&own.collect::<Result<Vec<_>>>()?, self.name)?;
            let columns =
                names.iter().zip(&common).map(|(name, data_type)| self.cast(name, data_type));
            keys = Some(group_keys(&columns.collect::<Result<Vec<_>>>()?)?);
        }
        let mut groups: HashMap<Vec<u8>, Vec<usize>> = HashMap::new();
        for row in order.values().iter().map(|&row| row as usize) {
            let key = keys.as_ref().map_or(&[][..], |keys| keys.value(row));
            groups.entry(key.to_vec()).or_default().push(row);
        }
        Ok(groups)
    }
}
