//! Reads a column of geometries in any encoding.

use arrow::array::{Array, AsArray, BinaryViewArray, StringViewArray};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use geo_traits::{
    CoordTrait, Dimensions, GeometryCollectionTrait, GeometryTrait, GeometryType, LineStringTrait,
    MultiLineStringTrait, MultiPointTrait, MultiPolygonTrait, PointTrait, PolygonTrait,
};
use pknn_kernels::shapes::{MAX_VERTICES, Outline, Role};
use wkb::reader::Wkb;

use super::geoarrow::Native;
use super::{Kind, WkbWriter, binary, text};

const NOWHERE: [f64; 3] = [f64::NAN; 3];

/// What a row is, where it should be a geometry.
#[derive(Debug)]
pub struct Malformed(pub String);

impl Malformed {
    /// For a function that knows no row's id.
    pub fn in_call_of(self, function: &str) -> DataFusionError {
        exec_datafusion_err!("{function}: a geometry is {}.", self.0)
    }
}

enum Encoded {
    Wkb(BinaryViewArray),
    Wkt(StringViewArray),
    Native(Option<Native>, Option<Kind>),
}

pub struct Geometries {
    encoded: Encoded,
    nulls: Option<NullBuffer>,
    scratch: WkbWriter,
}

impl Geometries {
    /// `encoding` is GeoArrow's name, without which lists are points.
    pub fn new(column: &dyn Array, encoding: Option<&str>) -> Result<Self> {
        let kind = crate::plain_type(column.data_type());
        let encoded = if kind.is_binary() || kind.is_null() {
            Encoded::Wkb(cast(column, &DataType::BinaryView)?.as_binary_view().clone())
        } else if kind.is_string() {
            Encoded::Wkt(cast(column, &DataType::Utf8View)?.as_string_view().clone())
        } else {
            Encoded::Native(Native::new(column), encoding.map_or(Some(Kind::Point), Kind::named))
        };
        Ok(Self { encoded, nulls: column.logical_nulls(), scratch: WkbWriter::default() })
    }

    /// None for NULL, or for an empty text, which is how CSV holds one.
    pub fn wkb(&mut self, row: usize) -> Result<Option<Wkb<'_>>, Malformed> {
        self.scratch.0.clear();
        let bytes = match &self.encoded {
            _ if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => return Ok(None),
            Encoded::Wkb(column) => column.value(row),
            Encoded::Wkt(column) if column.value(row).is_empty() => return Ok(None),
            Encoded::Wkt(column) => text::to_wkb(column.value(row), &mut self.scratch.0)
                .map(|()| &self.scratch.0)
                .map_err(Malformed)?,
            Encoded::Native(native, kind) => {
                match native.as_ref().and_then(|it| it.write(*kind, row, &mut self.scratch)) {
                    Some(()) => &self.scratch.0,
                    None => return Err(Malformed("not laid out as its GeoArrow type says".into())),
                }
            }
        };
        binary::read(bytes).map(Some).map_err(Malformed)
    }

    /// In place of what the `outline` holds. Returns the row's kind and any z of a point, or none for NULL.
    pub fn read(
        &mut self,
        row: usize,
        outline: &mut Outline,
    ) -> Result<Option<(Kind, f64)>, Malformed> {
        outline.clear();
        let Some(geometry) = self.wkb(row)? else { return Ok(None) };
        let kind = trace(&geometry, outline);
        if outline.vertices.len() > MAX_VERTICES {
            return Err(Malformed(format!(
                "a shape of over {MAX_VERTICES} vertices, which is the limit"
            )));
        }
        let point =
            if let GeometryType::Point(point) = geometry.as_type() { point.coord() } else { None };
        let z = point
            .filter(|it| matches!(it.dim(), Dimensions::Xyz | Dimensions::Xyzm))
            .and_then(|it| it.nth(2));
        Ok(Some((kind, z.unwrap_or(f64::NAN))))
    }
}

fn trace(geometry: &Wkb, outline: &mut Outline) -> Kind {
    fn point(point: &impl PointTrait<T = f64>, outline: &mut Outline) {
        outline.add(Role::Point, point.coord().map(|it| [it.x(), it.y()]).into_iter());
    }
    fn path(role: Role, line: &impl LineStringTrait<T = f64>, outline: &mut Outline) {
        outline.add(role, line.coords().map(|it| [it.x(), it.y()]));
    }
    fn polygon(polygon: &impl PolygonTrait<T = f64>, outline: &mut Outline) {
        if let Some(shell) = polygon.exterior().filter(|it| it.num_coords() > 0) {
            path(Role::Shell, &shell, outline);
            polygon.interiors().for_each(|hole| path(Role::Hole, &hole, outline));
        }
    }
    match geometry.as_type() {
        GeometryType::Point(it) => point(it, outline),
        GeometryType::LineString(it) => path(Role::Line, it, outline),
        GeometryType::Polygon(it) => polygon(it, outline),
        GeometryType::MultiPoint(all) => all.points().for_each(|it| point(&it, outline)),
        GeometryType::MultiLineString(all) => {
            all.line_strings().for_each(|it| path(Role::Line, &it, outline))
        }
        GeometryType::MultiPolygon(all) => all.polygons().for_each(|it| polygon(&it, outline)),
        GeometryType::GeometryCollection(all) => {
            all.geometries().for_each(|it| _ = trace(it, outline))
        }
        GeometryType::Rect(_) | GeometryType::Triangle(_) | GeometryType::Line(_) => {}
    }
    Kind::ALL[geometry.geometry_type() as usize]
}

/// Each row's x, y and z. What a row lacks is NaN, as all three are for a NULL or an empty point.
/// `other` is given a row that is no point, and says where it is.
pub fn point_coordinates(
    column: &dyn Array,
    encoding: Option<&str>,
    mut other: impl FnMut(usize, Result<(Kind, &mut Outline), Malformed>) -> Result<[f64; 2]>,
) -> Result<Vec<[f64; 3]>> {
    if let Some(points) = column.as_struct_opt() {
        let axis = |name| {
            points
                .column_by_name(name)
                .filter(|it| it.data_type().is_numeric())
                .map(|it| cast(it, &DataType::Float64))
                .transpose()
        };
        let axes = [axis("x")?, axis("y")?, axis("z")?];
        let axes =
            axes.each_ref().map(|axis| axis.as_ref().map(|it| it.as_primitive::<Float64Type>()));
        let point = |row| {
            axes.map(|axis| {
                axis.filter(|it| it.is_valid(row) && points.is_valid(row))
                    .map_or(f64::NAN, |it| it.value(row))
            })
        };
        return Ok((0..points.len()).map(point).collect());
    }
    let (mut geometries, mut outline) = (Geometries::new(column, encoding)?, Outline::default());
    let point = |row| match geometries.read(row, &mut outline).transpose() {
        None => Ok(NOWHERE),
        Some(Ok((Kind::Point, z))) => {
            Ok(outline.vertices.first().map_or(NOWHERE, |&[x, y]| [x, y, z]))
        }
        Some(read) => {
            other(row, read.map(|(kind, _)| (kind, &mut outline))).map(|[x, y]| [x, y, f64::NAN])
        }
    };
    (0..column.len()).map(point).collect()
}
