//! GeoJSON as JSON lines: each feature's id and properties, and then its geometry as WKB in hexadecimal.

use std::io::{self, BufRead, Cursor, Read};

use arrow::datatypes::{DataType, Field};
use pknn_udfs::geometry::{Kind, WkbWriter};
use serde_json::Value;

use super::json_values::{Values, invalid};
use crate::common::MAX_NESTING;
use crate::io::read::marks::geometry;

pub(super) const GEOMETRY: &str = "geometry";

type Members = Vec<[Vec<u8>; 2]>;

/// Reads collections of features, single features or bare geometries, one after another.
pub(super) struct Features {
    values: Values<Box<dyn BufRead>>,
    is_in_collection: bool,
    /// As GeoJSON named it until 2016, and GDAL still does.
    crs: Option<Value>,
    count: u64,
    line: Cursor<Vec<u8>>,
}

fn member<'a>(members: &'a Members, key: &str) -> Option<&'a [u8]> {
    let is_it = |quoted: &[u8]| quoted.get(1..quoted.len() - 1) == Some(key.as_bytes());
    members.iter().find(|it| is_it(&it[0]) && it[1] != b"null").map(|it| &it[1][..])
}

impl Features {
    pub fn new(text: Box<dyn BufRead>, most_bytes: usize) -> Self {
        Self {
            values: Values { text, most_bytes },
            is_in_collection: false,
            crs: None,
            count: 0,
            line: Cursor::default(),
        }
    }

    /// Once all have been read.
    pub fn field(&self) -> Field {
        geometry(
            Field::new(GEOMETRY, DataType::Binary, true),
            "wkb",
            self.crs.clone().unwrap_or("OGC:CRS84".into()),
            "planar",
        )
    }

    fn next_feature(&mut self) -> io::Result<Option<Members>> {
        loop {
            let is_closing = self.is_in_collection;
            if is_closing && !self.values.takes(b']')? {
                return Values::of(&self.values.value()?).members().map(Some);
            } else if !is_closing && self.values.peek()?.is_none() {
                return Ok(None);
            } else if !is_closing {
                self.values.expect(b'{')?;
            }
            let mut members = Members::new();
            self.is_in_collection = false;
            while !self.is_in_collection && !self.values.takes(b'}')? {
                let key = self.values.value()?;
                match &key[..] {
                    b"\"features\"" => {
                        self.is_in_collection = self.values.expect(b'[').map(|()| true)?
                    }
                    _ => members.push([key, self.values.value()?]),
                }
            }
            if let Some(crs) = member(&members, "crs") {
                self.crs = Some(serde_json::from_slice::<Value>(crs)?["properties"]["name"].take());
            }
            if !is_closing && !self.is_in_collection {
                return Ok(Some(members));
            }
        }
    }
}

fn line_of(feature: &Members) -> io::Result<Vec<u8>> {
    let properties = member(feature, "properties")
        .map(|it| Values::of(it).members())
        .transpose()?
        .unwrap_or_default();
    if member(&properties, GEOMETRY).is_some() {
        return Err(invalid("a property is called 'geometry', as the feature's own column is"));
    }
    let id = member(feature, "id").filter(|_| properties.iter().all(|it| it[0] != b"\"id\""));
    let mut line = id.map_or(b"{".into(), |id| [b"{\"id\":", id, b","].concat());
    properties.iter().for_each(|[key, value]| line.extend([key, &b":"[..], value, b","].concat()));
    line.extend(b"\"geometry\":");
    let shape = match member(feature, "type") {
        Some(b"\"Feature\"") => {
            member(feature, GEOMETRY).map(|it| Values::of(it).members()).transpose()?
        }
        _ => Some(feature.clone()),
    };
    match shape {
        None => line.extend(b"null"),
        Some(shape) => {
            let mut wkb = WkbWriter::default();
            write_geometry(&shape, 0, &mut wkb)?;
            let digits = wkb.0.iter().flat_map(|byte| {
                [byte >> 4, byte & 15].map(|it| b"0123456789abcdef"[usize::from(it)])
            });
            line.extend([b'"'].into_iter().chain(digits).chain([b'"']));
        }
    }
    line.extend(b"}\n");
    Ok(line)
}

fn write_geometry(shape: &Members, depth: usize, wkb: &mut WkbWriter) -> io::Result<()> {
    let name = member(shape, "type").and_then(|it| serde_json::from_slice::<String>(it).ok());
    let kind = name
        .and_then(|it| Kind::named(&it))
        .ok_or_else(|| invalid("its geometry has no known type"))?;
    let key = if kind == Kind::GeometryCollection { "geometries" } else { "coordinates" };
    let text = member(shape, key).ok_or_else(|| invalid(format!("its geometry has no {key}")))?;
    if kind != Kind::GeometryCollection {
        // The first position tells.
        let first = text.split(|&it| it == b']').next().unwrap_or_default();
        return write_coordinates(
            kind,
            first.iter().filter(|&&it| it == b',').count() > 1,
            &mut Values::of(text),
            wkb,
        );
    } else if depth == MAX_NESTING {
        return Err(invalid(format!(
            "its geometry nests over {MAX_NESTING} deep, which is the limit"
        )));
    }
    wkb.header(kind, [false; 2]);
    write_list(&mut Values::of(text), wkb, |values, wkb| {
        write_geometry(&Values::of(&values.value()?).members()?, depth + 1, wkb)
    })
}

type Text<'a> = Values<&'a [u8]>;

/// Its count, and then each item.
fn write_list(
    values: &mut Text,
    wkb: &mut WkbWriter,
    item: impl Fn(&mut Text, &mut WkbWriter) -> io::Result<()>,
) -> io::Result<()> {
    values.expect(b'[')?;
    let (start, mut count) = (wkb.0.len(), 0_u32);
    wkb.count(0);
    while !values.takes(b']')? {
        item(values, wkb)?;
        count += 1;
    }
    wkb.0[start..][..size_of::<u32>()].copy_from_slice(&count.to_le_bytes());
    Ok(())
}

fn write_coordinates(
    kind: Kind,
    has_z: bool,
    values: &mut Text,
    wkb: &mut WkbWriter,
) -> io::Result<()> {
    wkb.header(kind, [has_z, false]);
    match kind.member() {
        Some(member) => {
            write_list(values, wkb, |values, wkb| write_coordinates(member, has_z, values, wkb))
        }
        None => write_vertices(kind.depth(), has_z, values, wkb),
    }
}

fn write_vertices(
    depth: usize,
    has_z: bool,
    values: &mut Text,
    wkb: &mut WkbWriter,
) -> io::Result<()> {
    if depth > 0 {
        return write_list(values, wkb, |values, wkb| {
            write_vertices(depth - 1, has_z, values, wkb)
        });
    }
    values.expect(b'[')?;
    let (mut position, mut count) = ([f64::NAN; 4], 0);
    while !values.takes(b']')? {
        let number = str::from_utf8(&values.value()?).ok().and_then(|it| it.parse().ok());
        position[count.min(3)] = number.ok_or_else(|| invalid("a coordinate is no number"))?;
        count += 1;
    }
    wkb.numbers(position.into_iter().take(2 + usize::from(has_z)));
    if count == 1 { Err(invalid("a position has only one number")) } else { Ok(()) }
}

impl Read for Features {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.fill_buf()?.is_empty() {
            self.count += 1;
            let line = self.next_feature().and_then(|it| it.as_ref().map(line_of).transpose());
            let line = line
                .map_err(|why| invalid(format!("feature {} is not GeoJSON: {why}.", self.count)))?;
            self.line = Cursor::new(line.unwrap_or_default());
        }
        self.line.read(buffer)
    }
}
