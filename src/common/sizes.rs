//! How much memory rows take.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, OffsetSizeTrait, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool};

/// The pool's limit, or else a number beyond any machine that is safe to multiply.
pub(crate) fn memory_limit(pool: &dyn MemoryPool) -> usize {
    const UNLIMITED: usize = usize::MAX >> 8;
    match pool.memory_limit() {
        MemoryLimit::Finite(limit) => limit.min(UNLIMITED),
        _ => UNLIMITED,
    }
}

/// The bytes of a value, if all of that type take the same.
pub(crate) fn fixed_width(data_type: &DataType) -> Option<usize> {
    match data_type {
        DataType::FixedSizeList(item, size) => {
            Some(fixed_width(item.data_type())?.saturating_mul(*size as usize))
        }
        DataType::FixedSizeBinary(size) => Some(*size as usize),
        DataType::Boolean | DataType::Null => Some(1),
        _ => data_type.primitive_width(),
    }
}

/// The bytes that the array's own rows take, even if it is a slice of a larger one.
pub(crate) fn bytes_of(array: &ArrayRef) -> usize {
    bytes_in(array, 0..array.len())
}

/// The bytes that the batch's own rows take, even if it is a slice of a larger one.
pub fn batch_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(bytes_of).sum()
}

/// The bytes of the array's largest value.
pub(crate) fn widest_value(array: &ArrayRef) -> usize {
    if fixed_width(array.data_type()).is_some() {
        return bytes_in(array, 0..array.len().min(1));
    }
    let widest = match array.as_string_opt::<i64>() {
        Some(texts) => texts.offsets().lengths().max().map(|bytes| bytes + size_of::<i64>()),
        None => (0..array.len()).map(|row| bytes_in(array, row..row + 1)).max(),
    };
    widest.unwrap_or(0)
}

fn bytes_in(array: &dyn Array, rows: Range<usize>) -> usize {
    /// Without `items`, the offsets count bytes.
    fn spanned<O: OffsetSizeTrait>(
        offsets: &[O],
        rows: Range<usize>,
        items: Option<&dyn Array>,
    ) -> usize {
        let span = offsets[rows.start].as_usize()..offsets[rows.end].as_usize();
        rows.len() * size_of::<O>() + items.map_or(span.len(), |items| bytes_in(items, span))
    }
    fn viewed(views: &[u128]) -> usize {
        /// A view holds so short a text itself.
        const INLINE: usize = 12;
        let lengths = views.iter().map(|&view| view as u32 as usize);
        size_of_val(views) + lengths.filter(|&length| length > INLINE).sum::<usize>()
    }
    let count = rows.len();
    let values = match array.data_type() {
        DataType::Null => 0,
        DataType::Boolean => count.div_ceil(8),
        DataType::Utf8 => spanned(array.as_string::<i32>().offsets(), rows, None),
        DataType::LargeUtf8 => spanned(array.as_string::<i64>().offsets(), rows, None),
        DataType::Binary => spanned(array.as_binary::<i32>().offsets(), rows, None),
        DataType::LargeBinary => spanned(array.as_binary::<i64>().offsets(), rows, None),
        DataType::Utf8View => viewed(&array.as_string_view().views()[rows]),
        DataType::BinaryView => viewed(&array.as_binary_view().views()[rows]),
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            spanned(lists.offsets(), rows, Some(lists.values()))
        }
        DataType::LargeList(_) => {
            let lists = array.as_list::<i64>();
            spanned(lists.offsets(), rows, Some(lists.values()))
        }
        DataType::Map(..) => {
            spanned(array.as_map().offsets(), rows, Some(array.as_map().entries()))
        }
        &DataType::FixedSizeList(_, size) => {
            let items = rows.start * size as usize..rows.end * size as usize;
            bytes_in(array.as_fixed_size_list().values(), items)
        }
        DataType::Struct(_) => {
            array.as_struct().columns().iter().map(|member| bytes_in(member, rows.clone())).sum()
        }
        DataType::Dictionary(..) => {
            let (keys, values) =
                (array.as_any_dictionary().keys(), array.as_any_dictionary().values());
            bytes_in(keys, rows) + bytes_in(values, 0..count.min(values.len()))
        }
        other => match fixed_width(other) {
            Some(width) => count * width,
            None => array.get_buffer_memory_size().div_ceil(array.len().max(1)) * count,
        },
    };
    values + array.nulls().map_or(0, |_| count.div_ceil(8))
}
