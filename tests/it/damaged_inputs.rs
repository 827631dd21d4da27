//! Damaged text, folder names, marks and geometries give a result or a plain error.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, Float64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use pknn_udfs::Vocabulary;
use pknn_udfs::geometry::{Crs, is_in_degrees, mark_geometry};

use crate::damage::judge;
use crate::fixtures::{error_of, session, try_run, write_parquet};
use crate::fuzzing::cases;

const POINT: &[u8] = b"\x01\x01\0\0\0\0\0\0\0\0\0\xf0\x3f\0\0\0\0\0\0\0\x40";

#[tokio::test]
async fn fuzzed_text_files() {
    let samples = [
        (
            "csv",
            "id,x,y,note\r\n1,0.5,-2e3,\"a,\"\"b\"\"\nc\"\r\n2,NA,007,é\r\n3,+1,.5,\r\n4,9007199254740993,1.0,\"[1, 2]\"\r\n",
        ),
        ("csv", "\u{feff}x;y;id\n1,5;1.000,25;a\n2,5;-3;b\n\n7;1 234,5;c\n"),
        ("tsv", "id\tv\tt\n1\t[1, 2.5]\t\"5 inch\n2\t[3, null]\t7\"\n3\t[0, 0]\t48°51′\n"),
        (
            "jsonl",
            "{\"id\":1,\"x\":1e3,\"s\":{\"l\":[1,18446744073709551617]}}\n{\"x\":2,\"id\":2,\"t\":\"\\u00e9\"}\n",
        ),
        ("json", "[{\"id\": \"a\", \"v\": [1, 2]},\n {\"id\": \"b\", \"v\": [3.5, 4]}]"),
    ];
    let options = [
        "",
        "",
        "",
        ", header => false",
        ", decimal => ','",
        ", escape => '\\'",
        ", skip_rows => 1",
        ", quote => ''",
    ];
    let (ctx, folder, mut refused, mut count) =
        (session(2, 8192), tempfile::tempdir().unwrap(), 0, 0);
    for mut fuzzer in cases(150) {
        let (ending, text) = fuzzer.pick(&samples);
        let (path, mut bytes) =
            (folder.path().join(format!("t.{ending}")), text.as_bytes().to_vec());
        fuzzer.splice_marks(&mut bytes);
        std::fs::write(&path, bytes).unwrap();
        let more = if ending.starts_with('j') { "" } else { fuzzer.pick(&options) };
        let outcome =
            try_run(&ctx, &format!("SELECT * FROM lof('{}', 1{more})", path.display())).await;
        // That is how a panic in a reader is reported.
        assert!(!outcome.as_ref().is_err_and(|it| it.to_string().contains("the data is damaged")));
        (refused, count) = (refused + judge(outcome), count + 1);
    }
    assert!(0 < refused && refused < count);
}

#[tokio::test]
async fn fuzzed_folder_names_and_marks() {
    let marks = [
        (
            "geo",
            r#"{"columns": {"g": {"encoding": "WKB", "edges": "planar", "crs": {"type": "BoundCRS", "source_crs": {"id": {"authority": "EPSG", "code": 4326}}}}}}"#,
        ),
        (
            "pandas",
            r#"{"index_columns": [{"kind": "range", "name": "id", "start": 9223372036854775800, "stop": 9223372036854775806, "step": 3}, "x"]}"#,
        ),
    ];
    let names = [
        "day=2026-02-01",
        "n=-007",
        "a%3Db=c%2F%E9",
        "k=__HIVE_DEFAULT_PARTITION__",
        "n=9223372036854775807",
    ];
    let (ctx, mut refused, mut count) = (session(1, 8192), 0, 0);
    for mut fuzzer in cases(40) {
        let ((key, mark), name, folder) =
            (fuzzer.pick(&marks), fuzzer.pick(&names), tempfile::tempdir().unwrap());
        let (mark, name) =
            (fuzzer.damaged_text(mark), fuzzer.damaged_text(name).replace(['\0', '/', '.'], ""));
        let mut point = POINT.to_vec();
        if fuzzer.below(2) == 0 {
            fuzzer.damage(&mut point);
        }
        let fields =
            vec![Field::new("g", DataType::Binary, true), Field::new("x", DataType::Float64, true)];
        let schema = Schema::new_with_metadata(fields, HashMap::from([((*key).into(), mark)]));
        let columns: Vec<ArrayRef> = vec![
            Arc::new(BinaryArray::from(vec![POINT, &point])),
            Arc::new(Float64Array::from(vec![1.0, 2.0])),
        ];
        let batch = RecordBatch::try_new(Arc::new(schema), columns).unwrap();
        write_parquet(&folder.path().join(name).join("a.parquet"), &batch, 9);
        let sql = format!("SELECT * FROM lof('{}/', 1, features => 'g')", folder.path().display());
        (refused, count) = (refused + judge(try_run(&ctx, &sql).await), count + 1);
    }
    assert!(0 < refused && refused < count);
}

#[test]
fn fuzzed_systems_and_vocabularies() {
    let samples = [
        r#"PROJCS["WGS 84 / UTM 31N",GEOGCS["WGS 84",UNIT["degree",0.017]],AUTHORITY["EPSG","32631"]]"#,
        r#"{"type": "CompoundCRS", "components": [{"name": "é", "ids": [{"authority": "OGC", "code": "CRS84"}]}]}"#,
        "urn:ogc:def:crs:EPSG::4326",
        "http://www.opengis.net/def/crs/OGC/1.3/CRS84",
        "+proj=longlat +init=epsg:4258",
        "00ff00ff00ff00ff",
    ];
    let mut in_degrees = 0;
    for mut fuzzer in cases(5000) {
        let sample = *fuzzer.pick(&samples);
        let text = fuzzer.damaged_text(sample);
        assert!(
            Crs::of_text(&text)
                .is_none_or(|crs| crs.is_same_as(&crs) && !crs.to_string().is_empty()),
            "{text}"
        );
        let vocabulary = Vocabulary::parse(&text).text();
        assert_eq!(Vocabulary::parse(&vocabulary).text(), vocabulary);
        let details = serde_json::json!({ "crs": text }).to_string();
        in_degrees += usize::from(is_in_degrees(&mark_geometry(
            Field::new("g", DataType::Binary, true),
            "wkb",
            details,
        )));
    }
    assert!(in_degrees > 0);
}

#[tokio::test]
async fn a_shape_is_refused_whatever_its_header_claims() {
    let collection = b"\x01\x07\0\0\0\x01\0\0\0";
    for bytes in [
        b"\x01\x06\0\0\0\xff\xff\xff\xff".to_vec(),
        b"\0\0\0\x03\xeb\xff\xff\xff\xff".to_vec(),
        [&collection.repeat(500_000), POINT].concat(),
        // Its point claims an SRID.
        [b"\x01\x04\0\0\0\x01\0\0\0\x01\x01\0\0\x20", &POINT[5..]].concat(),
    ] {
        let (ctx, column): (_, ArrayRef) =
            (session(1, 8192), Arc::new(BinaryArray::from(vec![&bytes[..]])));
        ctx.register_batch("t", RecordBatch::try_from_iter([("g", column)]).unwrap()).unwrap();
        let error = error_of(&ctx, "SELECT * FROM pknn(t, 1, features => 'g')").await;
        assert!(error.contains("not WKB") && error.contains("in the row with id 0"), "{error}");
    }
}

#[tokio::test]
async fn damaged_shapes_are_measured_or_refused() {
    const WKT: &str = "GEOMETRYCOLLECTION(MULTIPOINT((1 2),(3 4)),MULTIPOLYGON(((0 0,9 0,9 9,0 0),(5 1,8 1,8 4,5 1))),MULTILINESTRING((0 0,1 1)))";
    const GEOJSON: &str = r#"{"type": "FeatureCollection", "features": [{"type": "Feature", "id": 1, "properties": {"a": "b"}, "geometry":
        {"type": "GeometryCollection", "geometries": [{"type": "Polygon", "coordinates": [[[0, 0], [9, 0], [9, 9], [0, 0]]]}]}}]}"#;
    let (ctx, folder, mut measured) = (session(1, 8192), tempfile::tempdir().unwrap(), 0);
    let sound = crate::fixtures::run(&ctx, &format!("SELECT st_geomfromtext('{WKT}')"))
        .await
        .batches
        .remove(0);
    let path = folder.path().join("a.geojson");
    for mut fuzzer in cases(150) {
        let mut wkb = arrow::array::AsArray::as_binary::<i32>(sound.column(0)).value(0).to_vec();
        fuzzer.damage(&mut wkb);
        let digits = String::from_iter(wkb.iter().map(|byte| format!("{byte:02x}")));
        std::fs::write(&path, fuzzer.damaged_text(GEOJSON)).unwrap();
        let text = fuzzer.damaged_text(WKT).replace('\'', "''");
        for shape in [format!("X'{digits}'"), format!("st_geomfromtext('{text}', 4326)")] {
            let sql = format!(
                "SELECT distance(g, st_point(2, 3)), st_astext(g), st_centroid(g) FROM (SELECT {shape} AS g)"
            );
            measured += usize::from(try_run(&ctx, &sql).await.is_ok());
        }
        if let Err(error) =
            try_run(&ctx, &format!("SELECT * FROM pknn('{}', 1)", path.display())).await
        {
            assert!(
                !error.to_string().contains("damaged") && !error.to_string().contains("panic"),
                "{error}"
            );
        }
    }
    assert!(measured > 0);
}
