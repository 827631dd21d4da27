//! NumPy's `.npy` files. A 2-d array is a table of one column, with a vector for each row.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, FixedSizeListArray, RecordBatch, make_array};
use arrow::buffer::MutableBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Result, exec_datafusion_err, exec_err};

use super::stored::StoredFile;

const COLUMN: &str = "vector";
const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy itself refuses a longer one.
const MOST_HEADER_BYTES: u64 = 10_000;
const BATCH_BYTES: usize = 2 << 20;

#[derive(Debug, PartialEq)]
struct Header {
    item: DataType,
    /// Of an item, in bytes.
    width: usize,
    is_swapped: bool,
    is_by_column: bool,
    rows: usize,
    dims: usize,
    /// Where the values begin.
    start: u64,
}

/// The text that follows a key of the header, which is a Python dictionary.
fn value_of<'a>(header: &'a str, key: &str) -> Option<&'a str> {
    Some(header.split_once(&format!("'{key}'"))?.1.trim_start().strip_prefix(':')?.trim_start())
}

fn item_type(code: &str) -> Option<DataType> {
    use DataType::*;
    let types = [
        ("f2", Float16),
        ("f4", Float32),
        ("f8", Float64),
        ("b1", Boolean),
        ("i1", Int8),
        ("i2", Int16),
        ("i4", Int32),
        ("i8", Int64),
        ("u1", UInt8),
        ("u2", UInt16),
        ("u4", UInt32),
        ("u8", UInt64),
    ];
    types.into_iter().find(|it| it.0 == code).map(|it| it.1)
}

impl Header {
    fn read(file: &mut (impl Read + Seek)) -> Result<Self> {
        let damaged = || exec_datafusion_err!("it is not a .npy file, or its header is damaged.");
        let mut bytes = Vec::new();
        file.take(MOST_HEADER_BYTES).read_to_end(&mut bytes)?;
        let (text, length) = match *bytes.strip_prefix(MAGIC).ok_or_else(damaged)? {
            [1, _, a, b, ref text @ ..] => (text, u32::from_le_bytes([a, b, 0, 0])),
            [2 | 3, _, a, b, c, d, ref text @ ..] => (text, u32::from_le_bytes([a, b, c, d])),
            _ => return Err(damaged()),
        };
        let start = (bytes.len() - text.len()) as u64 + u64::from(length);
        let text = String::from_utf8_lossy(text.get(..length as usize).ok_or_else(damaged)?);
        let [description, order, shape] =
            ["descr", "fortran_order", "shape"].map(|key| value_of(&text, key));
        let code = description
            .ok_or_else(damaged)?
            .strip_prefix('\'')
            .and_then(|it| it.split('\'').next()?.split_at_checked(1));
        let Some((byte_order, item)) =
            code.and_then(|(order, code)| Some((order, item_type(code)?)))
        else {
            return exec_err!(
                "the array does not hold plain numbers. Save it with astype('float32')."
            );
        };
        let shape =
            shape.and_then(|it| it.strip_prefix('(')?.split_once(')')).ok_or_else(damaged)?.0;
        let sides = shape.split(',').map(str::trim).filter(|it| !it.is_empty());
        let sides = sides.map(|side| side.trim_end_matches('L').parse().map_err(|_| damaged()));
        let [rows, dims] = sides.collect::<Result<Vec<usize>>>()?[..] else {
            return exec_err!(
                "the array's shape is ({shape}), but it must be 2-d, with a vector in each row. Save it with reshape(len(array), -1)."
            );
        };
        let width = item.primitive_width().unwrap_or(1);
        if dims == 0 || dims.saturating_mul(width) > BATCH_BYTES {
            return exec_err!(
                "the array's rows have {dims} values, and a row must have from 1 to {}.",
                BATCH_BYTES / width
            );
        }
        let (size, expected) = (
            file.seek(SeekFrom::End(0))?,
            (rows as u64).saturating_mul((dims * width) as u64).saturating_add(start),
        );
        if size != expected {
            let cause = if size < expected {
                "It was cut short"
            } else {
                "Several arrays may have been saved to it"
            };
            return exec_err!("it has {size} bytes, but its header says {expected}. {cause}.");
        }
        let is_swapped = byte_order == if cfg!(target_endian = "little") { ">" } else { "<" };
        Ok(Self {
            item,
            width,
            is_swapped,
            is_by_column: order.ok_or_else(damaged)?.starts_with("True"),
            rows,
            dims,
            start,
        })
    }

    fn field(&self) -> Field {
        Field::new(
            COLUMN,
            DataType::new_fixed_size_list(self.item.clone(), self.dims as i32, true),
            true,
        )
    }

    fn vectors(&self, file: &mut (impl Read + Seek), rows: Range<usize>) -> Result<ArrayRef> {
        let (width, len) = (self.width, rows.len() * self.dims);
        let mut read = |first: usize, out: &mut [u8]| {
            file.seek(SeekFrom::Start(self.start + (first * width) as u64))?;
            file.read_exact(out)
        };
        let mut bytes = MutableBuffer::from_len_zeroed(len * width);
        if self.is_by_column {
            let mut column = vec![0; rows.len() * width];
            for axis in 0..self.dims {
                read(axis * self.rows + rows.start, &mut column)?;
                for (row, value) in
                    bytes.chunks_exact_mut(self.dims * width).zip(column.chunks_exact(width))
                {
                    row[axis * width..][..width].copy_from_slice(value);
                }
            }
        } else {
            read(rows.start * self.dims, &mut bytes)?;
        }
        if self.is_swapped {
            bytes.chunks_exact_mut(width).for_each(<[u8]>::reverse);
        }
        let stored =
            if self.item == DataType::Boolean { DataType::UInt8 } else { self.item.clone() };
        let items = cast(
            &make_array(ArrayData::builder(stored).len(len).add_buffer(bytes.into()).build()?),
            &self.item,
        )?;
        let item = Arc::new(Field::new_list_field(self.item.clone(), true));
        Ok(Arc::new(FixedSizeListArray::try_new(item, self.dims as i32, items, None)?))
    }
}

pub(super) fn describe(file: &StoredFile) -> Result<(Schema, usize)> {
    let header = Header::read(&mut file.seekable()?)?;
    Ok((Schema::new(vec![header.field()]), header.rows))
}

pub(super) fn read(file: &StoredFile) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
    let mut file = file.seekable()?;
    let header = Header::read(&mut file)?;
    let (schema, step) =
        (Arc::new(Schema::new(vec![header.field()])), BATCH_BYTES / (header.dims * header.width));
    Ok((0..header.rows).step_by(step).map(move |first| {
        let vectors = header.vectors(&mut file, first..header.rows.min(first + step))?;
        Ok(RecordBatch::try_new(schema.clone(), vec![vectors])?)
    }))
}

#[test]
fn fuzzed_headers_are_read_or_refused() {
    let text = "{'descr': '>i2', 'fortran_order': True, 'shape': (3, 2), }\n";
    let file = |text: &[u8]| {
        std::io::Cursor::new([MAGIC, &[1, 0, text.len() as u8, 0], text, &[7; 12]].concat())
    };
    let expected = Header {
        item: DataType::Int16,
        width: 2,
        is_swapped: true,
        is_by_column: true,
        rows: 3,
        dims: 2,
        start: 10 + text.len() as u64,
    };
    assert_eq!(Header::read(&mut file(text.as_bytes())).unwrap(), expected);
    for mut fuzzer in crate::common::fuzzing::cases(3000) {
        let mut text = text.as_bytes().to_vec();
        fuzzer.splice_marks(&mut text);
        let mut file = file(&text);
        if let Ok(header) = Header::read(&mut file) {
            assert_eq!(header.vectors(&mut file, 0..header.rows).unwrap().len(), header.rows);
        }
    }
}
