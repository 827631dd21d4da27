//! Reads well-known binary, and checks the headers that the `wkb` crate takes on trust.

use std::ops::RangeInclusive;

use geo_traits::{
    GeometryCollectionTrait, GeometryTrait, GeometryType, MultiLineStringTrait, MultiPointTrait,
    MultiPolygonTrait,
};
use wkb::reader::{Wkb, read_wkb};

use super::Kind;

/// From CircularString to Triangle. The crate keeps three bits of a code, so it takes most of them for other kinds.
const CURVES_AND_SURFACES: RangeInclusive<u32> = 8..=17;
const Z_AND_M_FLAGS: u32 = 0xc000_0000;
const SRID_FLAG: u32 = 0x2000_0000;

#[derive(Clone, Copy, PartialEq)]
struct Header {
    byte_order: u8,
    /// The code without its flags, or the thousands that stand for z and m.
    kind: u32,
    has_srid: bool,
}

impl Header {
    fn of(wkb: &[u8]) -> Option<Self> {
        let &[byte_order, ref code @ ..] = wkb.first_chunk::<5>()?;
        let code = match byte_order {
            0 => u32::from_be_bytes(*code),
            1 => u32::from_le_bytes(*code),
            _ => return None,
        };
        let plain = code & !(Z_AND_M_FLAGS | SRID_FLAG);
        let kind = if plain < 4000 { plain % 1000 } else { plain };
        Some(Self { byte_order, kind, has_srid: code & SRID_FLAG != 0 })
    }
}

/// A header that cannot be read is left for the crate to refuse.
fn check_kind(wkb: &[u8]) -> Result<(), String> {
    match Header::of(wkb).map(|header| header.kind) {
        None => Ok(()),
        Some(kind) if Kind::ALL.iter().any(|it| *it as u32 == kind) => Ok(()),
        Some(kind) if CURVES_AND_SURFACES.contains(&kind) => Err(format!(
            "a curve or a surface (WKB type {kind}), which must first be made into lines or polygons"
        )),
        Some(kind) => Err(format!("not WKB (no geometry has the type {kind})")),
    }
}

/// An error completes "it is ...".
pub(super) fn read(bytes: &[u8]) -> Result<Wkb<'_>, String> {
    check_kind(bytes)?;
    let geometry = read_wkb(bytes).map_err(|why| format!("not WKB ({why})"))?;
    check_members(&geometry).map(|()| geometry)
}

fn check_members(geometry: &Wkb) -> Result<(), String> {
    let is_member = |wkb: &[u8], kind: Kind| {
        let byte_order = geometry.buf()[0];
        Header::of(wkb) == Some(Header { byte_order, kind: kind as u32, has_srid: false })
    };
    let are_sound = match geometry.as_type() {
        GeometryType::MultiPoint(all) => (0..all.num_points() as u64)
            .all(|at| is_member(&all.buf()[all.point_offset(at) as usize..], Kind::Point)),
        GeometryType::MultiLineString(all) => {
            all.line_strings().all(|it| is_member(it.buf(), Kind::LineString))
        }
        GeometryType::MultiPolygon(all) => {
            all.polygons().all(|it| is_member(it.buf(), Kind::Polygon))
        }
        GeometryType::GeometryCollection(all) => {
            return all.geometries().try_for_each(|it| {
                check_kind(it.buf())?;
                check_members(it)
            });
        }
        _ => true,
    };
    are_sound.then_some(()).ok_or_else(|| {
        let kind = geometry.geometry_type();
        format!("not WKB (a {kind:?} has a member of another kind or byte order, or with an SRID)")
    })
}
