//! Well-known text.

use std::str::FromStr;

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
    let geometry = Wkt::<f64>::from_str(text).map_err(|why| format!("not WKT ({why})"))?;
    write_geometry(wkb, &geometry, &WriteOptions::default())
        .map_err(|why| format!("not WKT ({why})"))
}

pub(super) fn from_wkb(geometry: &wkb::reader::Wkb) -> Result<String, String> {
    let mut text = String::new();
    wkt::to_wkt::write_geometry(&mut text, geometry)
        .map_err(|why| format!("a geometry that has no text ({why})"))?;
    Ok(text)
}
