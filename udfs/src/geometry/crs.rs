//! Coordinate reference systems: which spellings mean one system, and what its numbers are.

use std::fmt;

use pknn_kernels::random::hash_bytes;
use serde_json::Value;

/// The EPSG codes of systems in degrees, from IOGP's EPSG dataset 11.022. A range may span codes that
/// name no horizontal system.
const GEOGRAPHIC_CODES: &str = include_str!("geographic_codes.txt");
const WGS_84: &str = "EPSG:4326";
const WEB_MERCATOR: &str = "EPSG:3857";

/// Codes and titles of one system. Geometries put longitude first whatever a system's own order,
/// and a height changes no place.
const SYNONYMS: [(&str, &[&str]); 4] = [
    (WGS_84, &["OGC:CRS84", "OGC:CRS84H", "EPSG:4979", "WGS 84", "WGS 84 (CRS84)", "GCS_WGS_1984"]),
    ("EPSG:4269", &["OGC:CRS83", "NAD83"]),
    ("EPSG:4267", &["OGC:CRS27", "NAD27"]),
    (
        WEB_MERCATOR,
        &["EPSG:900913", "EPSG:3785", "ESRI:102100", "ESRI:102113", "WGS 84 / Pseudo-Mercator"],
    ),
];

#[derive(Clone, Debug)]
pub struct Crs {
    /// Such as `EPSG:4326`.
    code: Option<String>,
    title: Option<String>,
    /// Known from a definition, where there is one.
    is_in_degrees: Option<bool>,
}

impl Crs {
    /// From PROJJSON, WKT, a PROJ string, or a code in any of its forms. None if it is unknown.
    pub(crate) fn parse(value: &Value) -> Option<Self> {
        match value {
            Value::Object(_) => Some(Self::of_projjson(value)),
            Value::String(text) => Self::of_text(text),
            Value::Number(code) => Self::of_text(&format!("srid:{code}")),
            _ => None,
        }
    }

    /// Also reads what [`Display`](fmt::Display) writes.
    pub fn of_text(text: &str) -> Option<Self> {
        let text = text.trim();
        if text.is_empty() || text.eq_ignore_ascii_case("srid:0") {
            None
        } else if let Ok(json @ Value::Object(_)) = serde_json::from_str(text) {
            Some(Self::of_projjson(&json))
        } else if text.contains("[\"") {
            Some(Self::of_wkt(text))
        } else if let Some(code) = code_in(text) {
            Some(Self::new(Some(code), None, None))
        } else {
            let is_in_degrees = text.contains("+proj=longlat").then_some(true);
            Some(Self::new(None, Some(text.into()), is_in_degrees))
        }
    }

    fn new(code: Option<String>, title: Option<String>, is_in_degrees: Option<bool>) -> Self {
        let name = code.as_ref().or(title.as_ref()).map_or("", String::as_str);
        let usual = SYNONYMS.iter().find(|(_, synonyms)| synonyms.contains(&name));
        Self { code: usual.map(|(usual, _)| (*usual).into()).or(code), title, is_in_degrees }
    }

    fn of_projjson(json: &Value) -> Self {
        match json["type"].as_str() {
            Some("BoundCRS") => return Self::of_projjson(&json["source_crs"]),
            Some("CompoundCRS") => return Self::of_projjson(&json["components"][0]),
            _ => {}
        }
        let id = json.get("id").unwrap_or(&json["ids"][0]);
        let code = id["authority"].as_str().and_then(|authority| {
            let code = id["code"].as_str().map_or_else(|| id["code"].to_string(), String::from);
            code_in(&format!("{authority}:{code}"))
        });
        let unit = &json["coordinate_system"]["axis"][0]["unit"];
        let is_in_degrees = match unit.as_str().or(unit["name"].as_str()) {
            Some(unit) => Some(unit.to_lowercase().contains("degree")),
            None => json["type"].as_str().map(|kind| kind.ends_with("GeographicCRS")),
        };
        let mut definition = json.clone();
        definition.as_object_mut().map(|members| members.remove("$schema"));
        Self::new(code, Some(title(json["name"].as_str(), &definition.to_string())), is_in_degrees)
    }

    fn of_wkt(text: &str) -> Self {
        // The system's own id comes last, just inside the outermost bracket.
        let last =
            ["ID[", "AUTHORITY["].iter().filter_map(|key| Some(text.rfind(key)? + key.len()));
        let id = last.max().and_then(|at| text[at..].strip_suffix("]]"));
        let id = id.filter(|id| !id.contains(']'));
        let code = id.and_then(|id| code_in(&id.replace(['"', ' '], "").replace(',', ":")));
        let has = |keywords: &[&str]| keywords.iter().any(|keyword| text.contains(keyword));
        let is_in_degrees = has(&["GEOGCS[", "GEOGCRS[", "CS[ellipsoidal"])
            && !has(&["PROJCS[", "PROJCRS[", "UNIT[\"grad"]);
        Self::new(code, Some(title(text.split('"').nth(1), text)), Some(is_in_degrees))
    }

    pub(crate) fn is_in_degrees(&self) -> bool {
        let listed = || {
            let (authority, code) = self.code.as_ref()?.split_once(':')?;
            let code: u32 = code.parse().ok()?;
            let ranges = match authority {
                "EPSG" => GEOGRAPHIC_CODES,
                "ESRI" => "37001-37260 104000-104999",
                _ => "",
            };
            Some(ranges.split_whitespace().any(|range| {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                first.parse().is_ok_and(|first: u32| first <= code)
                    && last.parse().is_ok_and(|last: u32| code <= last)
            }))
        };
        self.is_in_degrees.or_else(listed).unwrap_or(false)
    }

    pub(super) fn is_wgs_84(&self) -> bool {
        self.code.as_deref() == Some(WGS_84)
    }

    /// Its definition, if EPSG has one. Or else the text that it was `given` as, which PROJ also reads.
    pub(super) fn projjson(&self, given: &Value) -> Value {
        let code = self.code.as_deref().and_then(|code| code.strip_prefix("EPSG:")?.parse().ok());
        let spelt = || serde_json::from_str(given.as_str()?).ok();
        code.and_then(definition).or_else(spelt).unwrap_or_else(|| given.clone())
    }

    pub fn is_web_mercator(&self) -> bool {
        self.code.as_deref() == Some(WEB_MERCATOR)
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        match (&self.code, &other.code) {
            (Some(own), Some(other)) => own == other,
            _ => self.title == other.title,
        }
    }
}

impl fmt::Display for Crs {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.code.as_ref().or(self.title.as_ref()).map_or("", String::as_str))
    }
}

fn definition(code: i32) -> Option<Value> {
    let mut crs = serde_json::from_str(epsg_utils::epsg_to_projjson(code).ok()?).ok()?;
    complete(&mut crs);
    Some(crs)
}

/// PROJ needs the axes of a projection's base, which the registry lists only under the base's own code.
fn complete(crs: &mut Value) {
    if let Some(base) = crs.get_mut("base_crs")
        && let Some(own) =
            base["id"]["code"].as_i64().and_then(|code| definition(code.try_into().ok()?))
    {
        *base = own;
    }
    crs.get_mut("components")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
        .for_each(complete);
}

/// PROJ calls every system of one's own "unknown", so those go by their definitions.
fn title(name: Option<&str>, definition: &str) -> String {
    match name {
        None | Some("" | "unknown" | "unnamed") => {
            format!("the unnamed CRS {:016x}", hash_bytes(definition.as_bytes()))
        }
        Some(name) => name.into(),
    }
}

/// From `EPSG:4326`, `srid:4326`, `4326`, an OGC URN or an OGC URL.
fn code_in(text: &str) -> Option<String> {
    let text = text.to_uppercase();
    let parts: Vec<_> = text.split([':', '/']).collect();
    let (authority, code) = match parts[..] {
        ["SRID", code] | [code] if code.parse::<u32>().is_ok() => ("EPSG", code),
        [authority, code] | [.., "CRS", authority, _, code] => (authority, code),
        _ => return None,
    };
    let is_word = |part: &str| !part.is_empty() && part.chars().all(char::is_alphanumeric);
    (is_word(authority) && is_word(code)).then(|| format!("{authority}:{code}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crs(text: &str) -> Crs {
        Crs::of_text(text).unwrap()
    }

    #[test]
    fn spellings_of_one_system_agree() {
        for text in [
            "epsg:4326",
            "OGC:CRS84",
            "srid:4326",
            "urn:ogc:def:crs:OGC:1.3:CRS84",
            "urn:ogc:def:crs:EPSG::4326",
            "http://www.opengis.net/def/crs/EPSG/0/4326",
            r#"{"type": "GeographicCRS", "id": {"authority": "OGC", "code": "CRS84"}}"#,
            r#"{"type": "GeographicCRS", "name": "WGS 84"}"#,
            r#"{"type": "CompoundCRS", "components": [{"id": {"authority": "EPSG", "code": 4326}}]}"#,
            r#"GEOGCS["x",UNIT["degree",0.017,AUTHORITY["EPSG","9122"]],AUTHORITY["EPSG","4326"]]"#,
        ] {
            assert!(crs(text).is_same_as(&crs(WGS_84)) && crs(text).is_in_degrees(), "{text}");
        }
    }

    #[test]
    fn a_code_alone_tells_degrees_from_map_units() {
        for code in [4258, 4269, 4283, 4490, 6318, 6668, 7844] {
            assert!(crs(&format!("EPSG:{code}")).is_in_degrees(), "{code}");
        }
        // 4807 is in grads, and 4978 geocentric.
        for code in [3857, 4087, 4547, 4807, 4978, 27700, 32631] {
            assert!(!crs(&format!("EPSG:{code}")).is_in_degrees(), "{code}");
        }
    }

    #[test]
    fn systems_of_ones_own_differ_by_definition() {
        let own = |meridian: u8| {
            crs(&format!(r#"PROJCRS["unknown",PARAMETER["m",{meridian},ID["EPSG",8802]]]"#))
        };
        assert!(own(3).is_same_as(&own(3)) && !own(3).is_same_as(&own(9)));
        assert!(own(3).is_same_as(&crs(&own(3).to_string())));
    }
}
