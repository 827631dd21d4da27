//! One schema for files whose columns differ in order or width.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::binary::comparison_coercion;
use object_store::ObjectMeta;
use pknn_udfs::{item_of, value_type, with_wide_keys};

/// A column that a file lacks is NULL there.
pub(super) fn merge<'a>(files: impl Iterator<Item = (&'a ObjectMeta, Schema)>) -> Result<Schema> {
    let (mut columns, mut count) = (Vec::<(Field, &ObjectMeta, usize)>::new(), 0);
    let mut positions = HashMap::new();
    for (object, schema) in files {
        count += 1;
        for field in schema.fields() {
            let at = *positions.entry(field.name().clone()).or_insert(columns.len());
            if at == columns.len() {
                columns.push((Field::clone(field), object, 0));
            }
            let (known, first, holders) = &mut columns[at];
            let Some(wider) = widen(known, field) else {
                let (name, [a, b]) = (field.name(), [known.data_type(), field.data_type()]);
                return plan_err!(
                    "'{name}' is {a} in /{}, but {b} in /{}.",
                    first.location,
                    object.location
                );
            };
            (*known, *holders) = (wider, *holders + 1);
        }
    }
    let mut partial = HashMap::new();
    for (field, object, _) in columns.iter_mut().filter(|(.., holders)| *holders < count) {
        field.set_nullable(true);
        if let Some((other, first)) =
            partial.insert(field.name().to_lowercase(), (field.name().clone(), &object.location))
        {
            return plan_err!(
                "/{first} has a column '{other}', which /{} spells '{}'.",
                object.location,
                field.name()
            );
        }
    }
    Ok(Schema::new(
        columns.into_iter().map(|(field, ..)| with_wide_keys(field)).collect::<Vec<_>>(),
    ))
}

fn widen(a: &Field, b: &Field) -> Option<Field> {
    let (own, other) = (value_type(a), value_type(b));
    let both = |test: fn(&DataType) -> bool| test(own) && test(other);
    let data_type = match (item_of(own), item_of(other)) {
        _ if a.data_type() == b.data_type() || other.is_null() => a.data_type().clone(),
        _ if own.is_null() => b.data_type().clone(),
        (Some(own), Some(other)) => DataType::LargeList(Arc::new(widen(own, other)?)),
        // DataFusion would put a long integer in a short float.
        _ if both(DataType::is_numeric) && (own.is_floating() || other.is_floating()) => {
            DataType::Float64
        }
        _ => {
            let kinds = [
                DataType::is_numeric,
                DataType::is_string,
                DataType::is_binary,
                DataType::is_temporal,
                DataType::is_nested,
            ];
            comparison_coercion(own, other)
                .filter(|_| own == other || kinds.into_iter().any(both))?
        }
    };
    let metadata =
        b.metadata().clone().into_iter().chain(a.metadata().clone()).collect::<HashMap<_, _>>();
    Some(
        Field::new(a.name(), data_type, a.is_nullable() || b.is_nullable()).with_metadata(metadata),
    )
}
