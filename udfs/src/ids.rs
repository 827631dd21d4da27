//! Chooses the column that names a row.

use arrow::array::{make_comparator, new_empty_array};
use datafusion::common::{Result, plan_err};
use log::Level;

use crate::columns::{Columns, is_added, is_folder};
use crate::names::{is_added_key, is_key};
use crate::rows::INPUT;
use crate::{Arguments, Input, Side, Value};

impl Columns<'_> {
    /// None if rows are to be numbered.
    pub fn id(&self, arguments: &Arguments) -> Result<Option<usize>> {
        let own = arguments.given(self.naming.id);
        // A second table follows the first one's `id` only as far as it must.
        let is_second = matches!(self.naming.argument, "base" | "reference");
        let follows = is_second && (own.is_none() || self.naming.id == "id");
        let at = match own.or(arguments.given("id")) {
            Some(Value::Text(name)) => match (self.lookup(name)?, self.lookup("id")) {
                (None, Ok(Some(at))) if follows => Some(at),
                _ => Some(self.find(name, self.naming.id)?),
            },
            Some(_) if follows && !first_has_id(arguments) => self.lookup("id")?,
            Some(_) => None,
            None => self.lookup("id")?,
        };
        if let Some(field) = at.map(|at| &self.fields[at]) {
            let (name, data_type) = (field.name(), field.data_type());
            let empty = new_empty_array(data_type);
            if make_comparator(&empty, &empty, Default::default()).is_err() {
                return plan_err!(
                    "{}: '{name}' cannot be the id: its type, {data_type}, has no order.",
                    self.function
                );
            }
        }
        Ok(at)
    }

    /// For a function that returns ids: row numbers must not pass for a key's values.
    pub fn check_numbering(&self, arguments: &Arguments, side: &Side) -> Result<()> {
        let (function, argument, table) = (self.function, self.naming.id, self.naming.table);
        if side.layout.id.is_some() {
            return Ok(());
        }
        let mut taken = [&side.layout.groups[..], side.layout.features.columns()].concat();
        for name in arguments.optional::<Vec<String>>("keep").unwrap_or_default() {
            taken.extend(self.lookup(&name)?);
        }
        let mut keys = self.positions(|field| {
            let name = field.name();
            let is_ours = is_added_key(name) || (is_added(field) && name.starts_with("neighbor_"));
            is_key(name) && !is_ours && !is_folder(field)
        });
        keys.retain(|&at| {
            !taken.contains(&at) && !arguments.condition_names(self.fields[at].name())
        });
        if keys.is_empty() || arguments.given(argument).or(arguments.given("id")).is_some() {
            arguments
                .log(Level::Info, format!("{table} has no id, so its rows are numbered from 0"));
            return Ok(());
        }
        let offers = keys
            .iter()
            .map(|&at| format!("{argument} => '{}'", self.fields[at].name().replace('\'', "''")));
        plan_err!(
            "{function}: {table} has no column 'id', but {} may name its rows.\nPass {}, or {argument} => NULL to number the rows from 0.",
            self.list(&keys),
            offers.collect::<Vec<_>>().join(" or ")
        )
    }
}

fn first_has_id(arguments: &Arguments) -> bool {
    let first = arguments.optional::<Input>("queries").or(arguments.optional("input"));
    first.is_some_and(|first| {
        first.plan.schema().fields().iter().any(|field| field.name().eq_ignore_ascii_case("id"))
    })
}

impl Arguments {
    /// The id of the call's `input`, unless its rows are numbered.
    pub fn id_column(&self) -> Result<Option<usize>> {
        let input: Input = self.get(if self.takes("input") { "input" } else { "queries" })?;
        Columns::new(self, INPUT, input.plan.schema().fields()).id(self)
    }
}
