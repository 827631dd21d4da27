//! The features of `hamming` and `jaccard`: which columns hold bits, and how they are read.
//!
//! The first bit is the highest of the first byte, as NumPy's `packbits` has it.

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, LargeBinaryArray, LargeListArray,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int16Type};
use datafusion::common::{Result, plan_err};
use pknn_kernels::Metric;

use crate::columns::{Columns, value_type};
use crate::geometry::is_geometry;
use crate::sparse::is_sparse;
use crate::{Features, as_lists, item_of, metric_name};

pub const NOT_64_BITS: &str = "an integer must fit 64 bits";
pub(crate) const BIT_FORMS: &str =
    "a binary column, one integer column, a list of UInt8 as packed bits, or booleans";

fn is_boolean(field: &Field) -> bool {
    *value_type(field) == DataType::Boolean
}

/// A text file's integers beyond Int64 are decimals.
fn is_whole(data_type: &DataType) -> bool {
    data_type.is_integer() || matches!(data_type, DataType::Decimal128(_, 0))
}

fn is_packed(field: &Field, metric: Metric) -> bool {
    match item_of(field.data_type()).map(|item| value_type(item)) {
        // Writers take 128 off each byte to make it signed, which flips one bit of every row alike.
        Some(DataType::Int8) => metric == Metric::Hamming,
        Some(item) => matches!(item, DataType::UInt8 | DataType::Boolean),
        None => value_type(field).is_binary() && !is_geometry(field),
    }
}

/// Whether the column is a row of bits by itself.
pub(crate) fn holds_bits(field: &Field, metric: Metric) -> bool {
    is_packed(field, metric)
        || is_boolean(field)
        || is_whole(value_type(field))
        || field.data_type().is_null()
}

impl Columns<'_> {
    /// The `named` columns, or else the only kind of bits among the `free` ones.
    pub fn bit_features(
        &self,
        metric: Metric,
        named: Option<&[String]>,
        free: Vec<usize>,
    ) -> Result<Features> {
        let (function, argument, name) = (self.function, self.naming.features, metric_name(metric));
        let is_set = |field: &Field| metric == Metric::Jaccard && is_sparse(field.data_type());
        let columns = match named {
            Some(names) => {
                names.iter().map(|name| self.find(name, argument)).collect::<Result<Vec<_>>>()?
            }
            None => {
                let which = |wanted: &dyn Fn(&Field) -> bool| {
                    Vec::from_iter(free.iter().copied().filter(|&at| wanted(&self.fields[at])))
                };
                let (vectors, all) = (
                    which(&|it| is_packed(it, metric) || is_set(it)),
                    which(&|it| holds_bits(it, metric)),
                );
                let chosen = if vectors.is_empty() { all } else { vectors };
                let are_booleans = chosen.iter().all(|&at| is_boolean(&self.fields[at]));
                if chosen.is_empty() || (chosen.len() > 1 && !are_booleans) {
                    let among = self.list(if chosen.is_empty() { &free } else { &chosen });
                    return plan_err!(
                        "{function}: cannot choose {argument} among {among}: {name} takes {BIT_FORMS}.\nPass {argument} => [...]."
                    );
                }
                chosen
            }
        };
        match columns[..] {
            [at] if is_set(&self.fields[at]) => return Ok(Features::Sparse(at)),
            [at] if holds_bits(&self.fields[at], metric) => return Ok(Features::Bits(columns)),
            _ => {}
        }
        if let Some(twice) = (1..columns.len()).find(|&at| columns[..at].contains(&columns[at])) {
            return plan_err!(
                "{function}: the feature '{}' is listed twice.",
                self.fields[columns[twice]].name()
            );
        }
        match columns.iter().map(|&at| &self.fields[at]).find(|field| !is_boolean(field)) {
            None => Ok(Features::Bits(columns)),
            Some(field) => plan_err!(
                "{function}: {name} takes {BIT_FORMS}, but '{}' holds {}{}. Cast it in a subquery.",
                field.name(),
                field.data_type(),
                if columns.len() > 1 { ", among other features" } else { "" }
            ),
        }
    }
}

/// Columns that hold bits.
pub enum BitColumns {
    Booleans(Vec<BooleanArray>),
    BooleanLists(LargeListArray),
    /// As Int16, which holds a byte of either sign.
    ByteLists(LargeListArray),
    Binary(LargeBinaryArray),
    /// With the bytes of their type.
    Integers(Decimal128Array, usize),
}

impl BitColumns {
    pub fn new(columns: &[ArrayRef]) -> Result<Self> {
        let (column, field) = (&columns[0], Field::new("", columns[0].data_type().clone(), true));
        let lists = |item| {
            Result::<LargeListArray>::Ok(
                cast(&as_lists(column)?, &DataType::new_large_list(item, true))?.as_list().clone(),
            )
        };
        Ok(match (item_of(column.data_type()), value_type(&field)) {
            (Some(item), _) if is_boolean(item) => Self::BooleanLists(lists(DataType::Boolean)?),
            (Some(_), _) => Self::ByteLists(lists(DataType::Int16)?),
            (_, binary) if binary.is_binary() => {
                Self::Binary(cast(column, &DataType::LargeBinary)?.as_binary().clone())
            }
            (_, whole) if is_whole(whole) => {
                let bytes = whole.primitive_width().unwrap_or(8).min(8);
                Self::Integers(
                    cast(column, &DataType::Decimal128(38, 0))?.as_primitive().clone(),
                    bytes,
                )
            }
            _ => {
                let booleans = columns
                    .iter()
                    .map(|column| Ok(cast(column, &DataType::Boolean)?.as_boolean().clone()));
                Self::Booleans(booleans.collect::<Result<_>>()?)
            }
        })
    }

    /// Writes a row's `bytes`, and returns its number of bits; none if it has a NULL. Fails with an
    /// integer that is [too long](NOT_64_BITS).
    pub fn read(&self, row: usize, bytes: &mut Vec<u8>) -> Result<Option<usize>, String> {
        bytes.clear();
        let items = |lists: &LargeListArray| {
            let items =
                lists.value_offsets()[row] as usize..lists.value_offsets()[row + 1] as usize;
            let has_null = lists
                .values()
                .nulls()
                .is_some_and(|nulls| items.clone().any(|at| nulls.is_null(at)));
            (lists.is_valid(row) && !has_null).then_some(items)
        };
        Ok(match self {
            Self::Booleans(columns) => (columns.iter().all(|column| column.is_valid(row)))
                .then(|| pack(columns.iter().map(|column| column.value(row)), bytes)),
            Self::BooleanLists(lists) => {
                let bits = lists.values().as_boolean();
                items(lists).map(|items| pack(items.map(|at| bits.value(at)), bytes))
            }
            Self::ByteLists(lists) => items(lists).map(|items| {
                bytes.extend(
                    lists.values().as_primitive::<Int16Type>().values()[items]
                        .iter()
                        .map(|&byte| byte as u8),
                );
                8 * bytes.len()
            }),
            Self::Binary(values) => values.is_valid(row).then(|| {
                bytes.extend(values.value(row));
                8 * bytes.len()
            }),
            Self::Integers(values, _) if values.is_null(row) => None,
            Self::Integers(values, width) => {
                let value = values.value(row);
                if !(i64::MIN.into()..=u64::MAX.into()).contains(&value) {
                    return Err(value.to_string());
                }
                bytes.extend(&value.to_be_bytes()[size_of::<i128>() - width..]);
                Some(8 * width)
            }
        })
    }
}

/// Returns how many there are.
fn pack(bits: impl ExactSizeIterator<Item = bool>, bytes: &mut Vec<u8>) -> usize {
    let count = bits.len();
    bytes.resize(count.div_ceil(8), 0);
    bits.enumerate().for_each(|(at, bit)| bytes[at / 8] |= u8::from(bit) << (7 - at % 8));
    count
}
