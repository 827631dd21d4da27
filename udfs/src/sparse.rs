//! Sparse vectors as SQL holds them: `struct<size, indices, values>`, or Spark ML's struct, which
//! also has a `type`.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, Int64Array, LargeListArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Fields, Float64Type, Int64Type};
use datafusion::error::Result;
use pknn_kernels::points::SparseMatrix;

use crate::features::item_of;
use crate::{as_lists, value_type};

const MAX_SIZE: i64 = 1 << 32;
/// Spark's `type` for a vector that lists every value, and has no size or indices.
const SPARK_DENSE: i64 = 1;

pub(crate) fn sparse_type() -> DataType {
    let list = |name, item| Field::new(name, DataType::new_list(item, true), true);
    DataType::Struct(Fields::from(vec![
        Field::new("size", DataType::Int64, true),
        list("indices", DataType::Int64),
        list("values", DataType::Float64),
    ]))
}

pub(crate) fn is_sparse(data_type: &DataType) -> bool {
    let DataType::Struct(fields) = data_type else { return false };
    let holds = |name, wanted: fn(&DataType) -> bool| {
        let item = fields.find(name).and_then(|(_, field)| item_of(field.data_type()));
        // The items of `[]` have no type.
        item.map(|item| value_type(item)).is_some_and(|item| wanted(item) || item.is_null())
    };
    fields.find("size").is_some_and(|(_, size)| size.data_type().is_integer())
        && holds("indices", DataType::is_integer)
        && holds("values", DataType::is_numeric)
}

/// An empty row becomes NULL.
pub fn sparse_array(rows: SparseMatrix) -> Result<ArrayRef> {
    let (dims, len) = (rows.view().dims(), rows.view().len());
    let (starts, axes, values) = rows.into_parts();
    let offsets = OffsetBuffer::<i64>::new(starts.into_iter().map(|start| start as i64).collect());
    let nulls: NullBuffer = offsets.lengths().map(|entries| entries > 0).collect();
    let list = |items: ArrayRef| -> Result<ArrayRef> {
        let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
        Ok(Arc::new(LargeListArray::try_new(item, offsets.clone(), items, Some(nulls.clone()))?))
    };
    let (fields, columns, _) = StructArray::try_from(vec![
        (
            "size",
            Arc::new(Int64Array::new(vec![dims as i64; len].into(), Some(nulls.clone())))
                as ArrayRef,
        ),
        ("indices", list(Arc::new(Int64Array::from_iter_values(axes.into_iter().map(i64::from))))?),
        ("values", list(Arc::new(Float64Array::from(values)))?),
    ])?
    .into_parts();
    Ok(Arc::new(StructArray::try_new(fields, columns, Some(nulls))?))
}

/// A column of sparse vectors, in any types that `is_sparse` accepts.
pub struct SparseColumn {
    nulls: Option<NullBuffer>,
    kinds: Option<Int64Array>,
    sizes: Int64Array,
    indices: LargeListArray,
    values: LargeListArray,
}

impl SparseColumn {
    pub fn new(column: &dyn Array) -> Result<Self> {
        let parts = column.as_struct();
        let integers =
            |part: &ArrayRef| Result::<_>::Ok(cast(part, &DataType::Int64)?.as_primitive().clone());
        let lists = |name: &str, item| -> Result<LargeListArray> {
            // Only the items of these rows, which may be a slice.
            let lists = as_lists(&parts[name])?;
            let (first, last) = (lists.offsets()[0], lists.offsets()[lists.len()]);
            let items =
                cast(&lists.values().slice(first as usize, (last - first) as usize), &item)?;
            let offsets = OffsetBuffer::from_lengths(lists.offsets().lengths());
            Ok(LargeListArray::try_new(
                Field::new_list_field(item, true).into(),
                offsets,
                items,
                lists.nulls().cloned(),
            )?)
        };
        let kinds = parts.column_by_name("type").filter(|kinds| kinds.data_type().is_integer());
        Ok(Self {
            nulls: parts.nulls().cloned(),
            kinds: kinds.map(integers).transpose()?,
            sizes: integers(&parts["size"])?,
            indices: lists("indices", DataType::Int64)?,
            values: lists("values", DataType::Float64)?,
        })
    }

    pub fn rows(&self) -> usize {
        self.sizes.len()
    }

    pub fn entries(&self) -> usize {
        self.values.values().len()
    }

    /// Writes the row's `entries` in order, with NaN for a NULL, and returns its size; none for a
    /// NULL vector. Fails with what is wrong.
    pub fn read(&self, row: usize, entries: &mut Vec<(u32, f64)>) -> Result<Option<usize>, String> {
        entries.clear();
        let is_dense = self
            .kinds
            .as_ref()
            .is_some_and(|kinds| kinds.is_valid(row) && kinds.value(row) == SPARK_DENSE);
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
            || self.values.is_null(row)
            || (!is_dense && (self.sizes.is_null(row) || self.indices.is_null(row)))
        {
            return Ok(None);
        }
        let range = |lists: &LargeListArray| {
            lists.offsets()[row] as usize..lists.offsets()[row + 1] as usize
        };
        let values = self.values.values().as_primitive::<Float64Type>();
        let values = range(&self.values)
            .map(|at| if values.is_valid(at) { values.value(at) } else { f64::NAN });
        let size = if is_dense { values.len() as i64 } else { self.sizes.value(row) };
        if !(1..=MAX_SIZE).contains(&size) {
            return Err(format!("the size is {size}. It must be from 1 to {MAX_SIZE}"));
        }
        if is_dense {
            entries.extend((0..).zip(values));
            return Ok(Some(size as usize));
        }
        let (indices, positions) =
            (self.indices.values().as_primitive::<Int64Type>(), range(&self.indices));
        if positions.len() != values.len() {
            return Err(format!(
                "there are {} indices, but {} values",
                positions.len(),
                values.len()
            ));
        }
        for (at, value) in positions.zip(values) {
            match indices.is_valid(at).then(|| indices.value(at)) {
                Some(index) if (0..size).contains(&index) => entries.push((index as u32, value)),
                index => {
                    let index = index.map_or("NULL".into(), |index| index.to_string());
                    return Err(format!(
                        "the index {index} is out of range. With a size of {size}, indices run from 0 to {}",
                        size - 1
                    ));
                }
            }
        }
        if !entries.is_sorted_by(|a, b| a.0 < b.0) {
            entries.sort_unstable_by_key(|&(index, _)| index);
            if let Some([(index, _), _]) = entries.array_windows().find(|[a, b]| a.0 == b.0) {
                return Err(format!("the index {index} is repeated"));
            }
        }
        Ok(Some(size as usize))
    }
}
