//! Tells what a file is that no reader here takes.

/// How much of a file's start is needed.
pub(super) const TELLING_BYTES: u64 = 1024;

const WITH_GEOPANDAS: &str = "Convert it, as with geopandas.read_file(path).to_parquet(..).";
const CONVERT: &str = "Convert it to Parquet.";

pub(super) fn is_geojson(start: &[u8]) -> bool {
    let text: String = String::from_utf8_lossy(start).split_whitespace().collect();
    text.trim_start_matches('\u{feff}').starts_with('{')
        && (text.contains(r#""type":"FeatureCollection""#)
            || text.contains(r#""features":[{"geometry":"#))
}

/// What a file with this start is, and what to do, as the end of a sentence that begins "it is".
pub(super) fn identify(start: &[u8]) -> Option<String> {
    let begins = |magic: &[u8]| start.starts_with(magic);
    let is_text = start.iter().all(|byte| !byte.is_ascii_control() || b"\t\r\n".contains(byte));
    let (kind, remedy) = match () {
        () if begins(b"PAR1") || begins(b"PARE") => return None,
        () if is_geojson(start) => ("GeoJSON under another name", "End its name in .geojson."),
        () if begins(b"SQLite format 3") => match start.get(68..70) {
            Some(b"GP") => ("a GeoPackage", WITH_GEOPANDAS),
            _ => ("an SQLite database", CONVERT),
        },
        () if begins(b"\0\0\x27\x0a") => ("a shapefile", WITH_GEOPANDAS),
        () if begins(b"fgb\x03") => ("FlatGeobuf", WITH_GEOPANDAS),
        () if begins(b"\x93NUMPY") => ("a NumPy array (.npy)", "End its name in .npy."),
        () if begins(b"PK\x03\x04") => {
            ("a ZIP archive, such as an Excel or .npz file", "Save its table as Parquet or CSV.")
        }
        () if begins(b"\x89HDF") => ("HDF5", CONVERT),
        () if begins(b"Obj\x01") => ("Avro", CONVERT),
        () if begins(b"ORC") && !is_text => ("ORC", CONVERT),
        () if begins(b"ARROW1") => ("Arrow under another name", "End its name in .arrow."),
        () if begins(b"\x1f\x8b") => (
            "compressed with gzip",
            "Unpack it or, if it is text, end its name in .csv.gz or .jsonl.gz.",
        ),
        () if begins(b"version https://git-lfs") => {
            ("a Git LFS pointer", "Fetch the data with git lfs pull.")
        }
        () if is_text => ("text", "If it is CSV or JSON, end its name in .csv or .json."),
        () => return None,
    };
    Some(format!("{kind}, which cannot be read as it stands. {remedy}"))
}
