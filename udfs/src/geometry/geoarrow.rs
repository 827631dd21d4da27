//! GeoArrow's own layouts, written as WKB.

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, LargeListArray, UnionArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};

use super::{Kind, WkbWriter};
use crate::{as_lists, item_of};

/// Lists of lists, down to the vertices.
pub(super) enum Native {
    /// x, y, and then any z and m.
    Separated(Vec<Float64Array>, [bool; 2]),
    Interleaved(LargeListArray, Float64Array, bool),
    List(LargeListArray, Box<Self>),
    /// Each type's id, with its kind.
    Union(UnionArray, Vec<(i8, Kind, Self)>),
}

fn floats(column: &dyn Array) -> Option<Float64Array> {
    let column =
        cast(column, &DataType::Float64).ok().filter(|_| column.data_type().is_numeric())?;
    Some(column.as_primitive::<Float64Type>().clone())
}

fn number(column: &Float64Array, at: usize) -> f64 {
    if column.is_valid(at) { column.value(at) } else { f64::NAN }
}

fn range(lists: &LargeListArray, row: usize) -> std::ops::Range<usize> {
    lists.value_offsets()[row] as usize..lists.value_offsets()[row + 1] as usize
}

impl Native {
    /// None if the column has no such layout.
    pub fn new(column: &dyn Array) -> Option<Self> {
        if let Some(points) = column.as_struct_opt() {
            let axis = |name| points.column_by_name(name).and_then(|it: &ArrayRef| floats(it));
            let [z, m] = [axis("z"), axis("m")];
            let has = [z.is_some(), m.is_some()];
            return Some(Self::Separated(
                [axis("x")?, axis("y")?].into_iter().chain(z).chain(m).collect(),
                has,
            ));
        }
        if let (Some(union), DataType::Union(fields, _)) =
            (column.as_union_opt(), column.data_type())
        {
            // Tens give the dimensions.
            let member = |(id, _)| {
                Some((
                    id,
                    *Kind::ALL.get(usize::try_from(id % 10 - 1).ok()?)?,
                    Self::new(union.child(id))?,
                ))
            };
            return Some(Self::Union(
                union.clone(),
                fields.iter().map(member).collect::<Option<_>>()?,
            ));
        }
        let (is_measured, lists) =
            (item_of(column.data_type())?.name() == "xym", as_lists(column).ok()?);
        Some(match floats(lists.values()) {
            Some(values) => Self::Interleaved(lists, values, is_measured),
            None => Self::List(lists.clone(), Self::new(lists.values())?.into()),
        })
    }

    /// Whether its vertices have a z, and an m.
    fn dimensions(&self) -> [bool; 2] {
        match self {
            Self::Separated(_, has) => *has,
            Self::Interleaved(lists, _, is_measured) => {
                let width = (0..lists.len())
                    .find(|&row| lists.is_valid(row))
                    .map_or(2, |row| range(lists, row).len());
                [width > 2 && !is_measured, width > 3 || (width == 3 && *is_measured)]
            }
            Self::List(_, items) => items.dimensions(),
            Self::Union(_, members) => members.first().map_or([false; 2], |it| it.2.dimensions()),
        }
    }

    /// Gives none if the layout is not that of the `kind`, which only a union does without.
    pub fn write(&self, kind: Option<Kind>, row: usize, wkb: &mut WkbWriter) -> Option<()> {
        if let Self::Union(union, members) = self {
            let (_, kind, member) = members.iter().find(|it| it.0 == union.type_id(row))?;
            return member.write(Some(*kind), union.value_offset(row), wkb);
        }
        let (kind, dimensions) = (kind?, self.dimensions());
        wkb.header(kind, dimensions);
        match self {
            Self::List(lists, items) if kind as u8 > Kind::Polygon as u8 => {
                wkb.count(range(lists, row).len());
                range(lists, row).try_for_each(|item| items.write(kind.member(), item, wkb))
            }
            _ => self.write_vertices(
                kind.depth(),
                row,
                2 + dimensions.iter().filter(|it| **it).count(),
                wkb,
            ),
        }
    }

    fn write_vertices(
        &self,
        depth: usize,
        row: usize,
        width: usize,
        wkb: &mut WkbWriter,
    ) -> Option<()> {
        match self {
            Self::Separated(axes, _) if depth == 0 => {
                wkb.numbers(axes.iter().map(|axis| number(axis, row)))
            }
            Self::Interleaved(lists, values, _)
                if depth == 0 && range(lists, row).len() == width =>
            {
                wkb.numbers(range(lists, row).map(|at| number(values, at)))
            }
            Self::List(lists, items) if depth > 0 => {
                wkb.count(range(lists, row).len());
                return range(lists, row)
                    .try_for_each(|item| items.write_vertices(depth - 1, item, width, wkb));
            }
            _ => return None,
        }
        Some(())
    }
}
