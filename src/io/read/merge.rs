//! One schema for files whose columns differ in order or width.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::binary::comparison_coercion;
use object_store::path::Path;
use pknn_udfs::geometry::{REPROJECT, check_same_crs};
use pknn_udfs::{Vocabulary, item_of, value_type, with_wide_keys};

/// A column that a file lacks is NULL there.
pub(super) fn merge<'a>(files: impl Iterator<Item = (&'a Path, &'a Schema)>) -> Result<Schema> {
    let (mut columns, mut count) = (Vec::<(Field, &Path, usize)>::new(), 0);
    let mut positions = HashMap::new();
    for (file, schema) in files {
        count += 1;
        for field in schema.fields() {
            let at = *positions.entry(field.name()).or_insert(columns.len());
            match columns.get_mut(at) {
                Some((known, first, holders)) => {
                    (*known, *holders) = (unite(known, first, field, file)?, *holders + 1);
                }
                None => columns.push((Field::clone(field), file, 1)),
            }
        }
    }
    let mut partial = HashMap::new();
    for (field, file, _) in columns.iter_mut().filter(|(.., holders)| *holders < count) {
        field.set_nullable(true);
        if let Some((other, first)) =
            partial.insert(field.name().to_lowercase(), (field.name().clone(), *file))
        {
            let name = field.name();
            return plan_err!("/{first} has a column '{other}', which /{file} spells '{name}'.");
        }
    }
    Ok(Schema::new(
        columns.into_iter().map(|(field, ..)| with_wide_keys(field)).collect::<Vec<_>>(),
    ))
}

/// Where two files' columns of one name meet: `known` was first seen in `first`.
fn unite(known: &Field, first: &Path, field: &Field, file: &Path) -> Result<Field> {
    let Some(wider) = widen(known, field) else {
        let (name, [a, b]) = (field.name(), [known.data_type(), field.data_type()]);
        return plan_err!("'{name}' is {a} in /{first}, but {b} in /{file}.");
    };
    if let Err([a, b]) = check_same_crs(known, field) {
        let name = field.name();
        return plan_err!("'{name}' is in {a} in /{first}, but in {b} in /{file}. {REPROJECT}");
    }
    // Vectors of several vocabularies are refused only by a call that measures them.
    Ok(Vocabulary::of([known, field]).mark(wider))
}

/// Has the metadata of `a`, if it has any.
fn widen(a: &Field, b: &Field) -> Option<Field> {
    let metadata = if a.metadata().is_empty() { b.metadata() } else { a.metadata() };
    let field = Field::new(a.name(), wider_type(a, b)?, a.is_nullable() || b.is_nullable());
    Some(field.with_metadata(metadata.clone()))
}

fn wider_type(a: &Field, b: &Field) -> Option<DataType> {
    use DataType::*;
    let (own, other) = (value_type(a), value_type(b));
    let both = |test: fn(&DataType) -> bool| test(own) && test(other);
    let item = || Some(Arc::new(widen(item_of(own)?, item_of(other)?)?));
    Some(match (own, other) {
        _ if a.data_type() == b.data_type() || other.is_null() => a.data_type().clone(),
        (Null, _) => b.data_type().clone(),
        (Struct(own), Struct(other)) => Struct(wider_fields(own, other)?),
        (List(_), List(_)) => List(item()?),
        (FixedSizeList(_, size), FixedSizeList(_, same)) if size == same => {
            FixedSizeList(item()?, *size)
        }
        _ if both(|it| item_of(it).is_some()) => LargeList(item()?),
        // DataFusion would put a long integer in a short float.
        _ if both(DataType::is_numeric) && (own.is_floating() || other.is_floating()) => Float64,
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
    })
}

/// A struct's fields are matched by name, as columns are.
fn wider_fields(own: &Fields, other: &Fields) -> Option<Fields> {
    let optional = |field: &Field| Some(field.clone().with_nullable(true));
    let shared = own.iter().map(|field| match other.find(field.name()) {
        Some((_, namesake)) => widen(field, namesake),
        None => optional(field),
    });
    let gained = other.iter().filter(|field| own.find(field.name()).is_none());
    shared.chain(gained.map(|field| optional(field))).collect()
}
