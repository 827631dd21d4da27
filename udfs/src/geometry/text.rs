//! Well-known text.

use std::borrow::Cow;
use std::str::FromStr;

use geo_traits::{
    GeometryCollectionTrait, GeometryTrait, GeometryType, MultiLineStringTrait, MultiPointTrait,
    MultiPolygonTrait,
};
use wkb::reader::{Dimension, Wkb};
use wkb::writer::{WriteOptions, write_geometry};
use wkt::Wkt;

use super::Kind;

/// As in WKB. The parser would follow any depth, and overflow the stack.
const MAX_DEPTH: usize = 128;

/// Without the prefix of PostGIS's extended form.
fn plain(text: &str) -> &str {
    let text = text.trim();
    text.split_once(';')
        .filter(|(prefix, _)| prefix.get(..5).is_some_and(|it| it.eq_ignore_ascii_case("SRID=")))
        .map_or(text, |it| it.1)
}

/// With the tag of a third or fourth coordinate, which the extended form leaves out.
fn tagged(text: &str) -> Cow<'_, str> {
    let first_vertex = text.split([',', ')']).next().and_then(|it| it.rsplit_once('('));
    let tag = match first_vertex.map(|it| it.1.split_whitespace().count()) {
        Some(3) => " Z(",
        Some(4) => " ZM(",
        _ => return text.into(),
    };
    let pieces = text.split_inclusive('(').flat_map(|piece| {
        let before = piece.trim_end_matches('(');
        let word = before.rsplit(',').next().map(str::trim).filter(|it| !it.is_empty());
        if word.and_then(Kind::named).is_some() { [before, tag] } else { [piece, ""] }
    });
    pieces.collect::<String>().into()
}

/// Whether it starts as a geometry does.
pub fn is_wkt(text: &str) -> bool {
    let mut words = plain(text).split(|it: char| !it.is_ascii_alphabetic());
    let word = words.next().unwrap_or("").trim_end_matches(['Z', 'M']);
    Kind::named(word).is_some()
        && (text.contains('(') || words.any(|it| it.eq_ignore_ascii_case("EMPTY")))
}

/// An error completes "it is ...".
pub(super) fn to_wkb(text: &str, wkb: &mut Vec<u8>) -> Result<(), String> {
    let (text, mut depth) = (plain(text), 0_usize);
    for (at, byte) in text.bytes().enumerate().filter(|it| b"()".contains(&it.1)) {
        depth = if byte == b'(' { depth + 1 } else { depth.saturating_sub(1) };
        if depth > MAX_DEPTH {
            return Err(format!("nested over {MAX_DEPTH} deep, which is the limit"));
        } else if depth == 0 && at + 1 < text.len() {
            return Err("not WKT (text follows its last bracket)".into());
        }
    }
    let geometry = Wkt::<f64>::from_str(&tagged(text)).map_err(|why| format!("not WKT ({why})"))?;
    write_geometry(wkb, &geometry, &WriteOptions::default())
        .map_err(|why| format!("not WKT ({why})"))
}

/// The crate's writer panics for an empty member of a multi form, so it is given one member at a time.
pub(super) fn from_wkb(geometry: &Wkb) -> Result<String, String> {
    let members: Result<Vec<_>, _> = match geometry.as_type() {
        GeometryType::MultiPoint(all) => all.points().map(|it| unnamed(&it)).collect(),
        GeometryType::MultiLineString(all) => all.line_strings().map(unnamed).collect(),
        GeometryType::MultiPolygon(all) => all.polygons().map(unnamed).collect(),
        GeometryType::GeometryCollection(all) => all.geometries().map(from_wkb).collect(),
        _ => Ok(Vec::new()),
    };
    let members = members?;
    if members.is_empty() {
        return written(geometry);
    }
    let name = format!("{:?}", geometry.geometry_type()).to_uppercase();
    let tag = match geometry.dimension() {
        Dimension::Xy => "",
        Dimension::Xyz => " Z",
        Dimension::Xym => " M",
        Dimension::Xyzm => " ZM",
    };
    Ok(format!("{name}{tag}({})", members.join(",")))
}

fn unnamed(member: &impl GeometryTrait<T = f64>) -> Result<String, String> {
    written(member).map(|text| text.find('(').map_or("EMPTY", |at| &text[at..]).into())
}

fn written(geometry: &impl GeometryTrait<T = f64>) -> Result<String, String> {
    let mut text = String::new();
    wkt::to_wkt::write_geometry(&mut text, geometry)
        .map_err(|why| format!("a geometry that has no text ({why})"))?;
    Ok(text)
}
