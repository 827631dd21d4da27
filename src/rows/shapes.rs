//! Reads geometries: points as coordinates, and lines and polygons also as packed shapes.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Float64Array, LargeListArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, Float64Type};
use datafusion::common::{Result, exec_err, human_readable_size};
use pknn_udfs::geometry::{Malformed, Placing, point_coordinates};
use pknn_udfs::{Axes, Height};

use super::payload::describe_row;
use super::{Payload, Reading, Rows};
use crate::runtime::Partition;

pub(super) fn shape_lists(offsets: Vec<i64>, numbers: Vec<f64>) -> LargeListArray {
    let item = Arc::new(Field::new_list_field(DataType::Float64, false));
    LargeListArray::new(
        item,
        OffsetBuffer::new(offsets.into()),
        Arc::new(Float64Array::from(numbers)),
        None,
    )
}

/// Arrow's own would list every number's position first.
pub(super) fn take_shapes(shapes: &LargeListArray, rows: &[u32]) -> LargeListArray {
    let (ends, all) =
        (shapes.value_offsets(), shapes.values().as_primitive::<Float64Type>().values());
    let each = || {
        rows.iter().map(|&row| &all[ends[row as usize] as usize..ends[row as usize + 1] as usize])
    };
    let (mut offsets, mut numbers) = (vec![0], Vec::with_capacity(each().map(<[f64]>::len).sum()));
    for shape in each() {
        numbers.extend_from_slice(shape);
        offsets.push(numbers.len() as i64);
    }
    shape_lists(offsets, numbers)
}

/// Each row's x, y and z, as [`point_coordinates`] gives them, and its packed shape.
pub(super) fn read_geometries(
    reading: &Reading,
    column: &dyn Array,
    height: Height,
    payload: &Payload,
) -> Result<(Vec<[f64; 3]>, LargeListArray)> {
    let (layout, mut offsets, mut numbers) = (&reading.layout, vec![0], Vec::new());
    let placing = Placing {
        metric: reading.metric,
        has_great_circles: layout.has_great_circles,
        is_web_mercator: layout.axes == Axes::WebMercator,
    };
    let points = point_coordinates(column, layout.encoding.as_deref(), |row, shape| {
        let (kind, outline) = shape.or_else(|Malformed(what)| {
            exec_err!(
                "{}: '{}' is {what} in {}.",
                layout.function,
                reading.feature_name(0),
                describe_row(payload, row, layout)?
            )
        })?;
        let refuse = |why: &str| reading.refuse(payload, row, 0, &format!("a {kind:?}"), why);
        if !layout.takes_shapes {
            return refuse(
                "only points can be measured here. pknn and pknn_join take any shape, and st_centroid makes a point of one",
            );
        } else if reading.standardizes || height == Height::Counts {
            return refuse(
                "lines and polygons are measured as they lie, without standardize or use_z",
            );
        } else if !outline.is_usable() {
            return Ok([f64::NAN; 2]);
        }
        let first = outline.vertices[0];
        offsets.resize(row + 1, numbers.len() as i64);
        placing.pack(outline, &mut numbers).or_else(|why| refuse(&why).map(drop))?;
        Ok(if placing.is_web_mercator { first } else { outline.vertices[0] })
    })?;
    offsets.resize(column.len() + 1, numbers.len() as i64);
    Ok((points, shape_lists(offsets, numbers)))
}

/// Refuses a shape that is too large to work on.
pub(super) fn admit_shapes(partition: &Partition, reading: &Reading, rows: &Rows) -> Result<()> {
    const SMALL_BYTES: usize = 1 << 20;
    let bytes = |row: usize| rows.coordinates.shape_bytes(row..row + 1);
    if rows.coordinates.shape_bytes(0..rows.len()) <= SMALL_BYTES {
        return Ok(());
    }
    let (row, layout) =
        ((0..rows.len()).max_by_key(|&row| bytes(row)).unwrap_or(0), &reading.layout);
    partition.admit_row(bytes(row) * (Reading::LEAST_COPIES - 1), || {
        let (name, size) = (reading.feature_name(0), human_readable_size(bytes(row)));
        Ok(format!(
            "{}: '{name}' holds a shape of {size} in {}",
            layout.function,
            describe_row(&rows.payload, row, layout)?
        ))
    })
}
