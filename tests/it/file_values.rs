//! Values and marks keep their meaning from Parquet and Arrow files to the table.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, FixedSizeBinaryArray, FixedSizeListArray, Float64Array, Int64Array, RecordBatch,
    RecordBatchOptions, StringArray,
};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::ipc::writer::FileWriter;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::command::{failure, pknn, success};
use crate::fixtures::{run, session, write_parquet};

const ENDINGS: [&str; 2] = ["parquet", "arrow"];

fn write(path: &Path, batch: &RecordBatch) {
    if path.extension().unwrap() == "parquet" {
        return write_parquet(path, batch, 2);
    }
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut writer = FileWriter::try_new(File::create(path).unwrap(), batch.schema_ref()).unwrap();
    writer.write(batch).unwrap();
    writer.finish().unwrap();
}

async fn batch_from(sql: &str) -> RecordBatch {
    let frame = session(1, 8192).sql(sql).await.unwrap();
    let schema = frame.schema().inner().clone();
    frame.collect().await.unwrap().pop().unwrap_or_else(|| RecordBatch::new_empty(schema))
}

/// What the command prints, or its error, for `sql` over a folder `t` of these parts.
fn query(parts: &[RecordBatch], ending: &str, sql: &str) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    for (at, part) in parts.iter().enumerate() {
        write(&folder.path().join(format!("t/{at}.{ending}")), part);
    }
    query_in(folder.path(), sql)
}

fn query_in(folder: &Path, sql: &str) -> Result<String, String> {
    let output = pknn(&["--quiet", "--format", "csv", "-c", sql]).current_dir(folder).output();
    match output.unwrap() {
        output if output.status.success() => {
            Ok(success(output).lines().skip(1).collect::<Vec<_>>().join(" "))
        }
        output => Err(failure(output)),
    }
}

#[tokio::test]
async fn empty_parts_have_no_say_and_a_struct_may_gain_a_field() {
    let no_columns = RecordBatchOptions::new().with_row_count(Some(0));
    let parts = [
        RecordBatch::try_new_with_options(Schema::empty().into(), vec![], &no_columns).unwrap(),
        batch_from("SELECT 'guess' AS id, 1 AS s WHERE false").await,
        batch_from("SELECT 1 AS id, {a: 1} AS s, [{a: 1}] AS l").await,
        batch_from("SELECT 2 AS id, {b: 'new', a: 2.5} AS s, [{a: 2, b: 3}] AS l").await,
    ];
    for ending in ENDINGS {
        let sql = "SELECT id, s['a'], s['b'], l[1]['b'] FROM 't/' ORDER BY id";
        assert_eq!(query(&parts, ending, sql).unwrap(), "1,1.0,, 2,2.5,new,3");
        assert_eq!(query(&parts[..2], ending, "SELECT count(id) FROM 't/'").unwrap(), "0");
    }
}

#[tokio::test]
async fn widening_rounds_no_whole_number() {
    for wrap in ["N", "[N]", "{n: N}"] {
        let part = async |id: &str| {
            batch_from(&format!("SELECT {} AS key, 1 AS x", wrap.replace('N', id))).await
        };
        for ending in ENDINGS {
            let exact = [part("9007199254740992").await, part("1.5").await];
            assert!(query(&exact, ending, "SELECT key FROM 't/'").unwrap().contains("1.5"));
            let rounded = [part("9007199254740993").await, part("1.5").await];
            let error = query(&rounded, ending, "SELECT key FROM 't/'").unwrap_err();
            assert!(
                error.contains(&format!("0.{ending}, 'key' holds 9007199254740993")),
                "{error}"
            );
            assert_eq!(query(&rounded, ending, "SELECT sum(x) FROM 't/'").unwrap(), "2");
        }
    }
}

#[test]
fn a_pandas_range_index_is_a_column() {
    let part = |range: &str| {
        let index = format!(r#"{{"index_columns": [{{"kind": "range", "name": "id", {range}}}]}}"#);
        let x: ArrayRef = Arc::new(Float64Array::from(vec![0.0, 1.0, 5.0, 7.0, 7.5]));
        let batch = RecordBatch::try_from_iter([("x", x)]).unwrap();
        let schema =
            Schema::clone(&batch.schema()).with_metadata([("pandas".into(), index)].into());
        batch.with_schema(schema.into()).unwrap()
    };
    let pairs = "SELECT id, neighbor_id FROM pknn('t/', 1) ORDER BY id";
    for ending in ENDINGS {
        let rising = [part(r#""start": 1, "stop": 6, "step": 1"#)];
        assert_eq!(query(&rising, ending, pairs).unwrap(), "1,2 2,1 3,4 4,5 5,4");
        let falling = [part(r#""start": 50, "stop": 1, "step": -10"#)];
        let sql = "SET datafusion.execution.parquet.pushdown_filters = true;
            SELECT id + 1, x FROM 't/' WHERE id < 35 AND x < 7.2 ORDER BY id";
        assert_eq!(query(&falling, ending, sql).unwrap(), "21,7.0 31,5.0");
        // Another tool has dropped rows, and kept the metadata.
        let stale = [part(r#""start": 1, "stop": 9, "step": 1"#)];
        assert_eq!(query(&stale, ending, pairs).unwrap(), "0,1 1,0 2,3 3,4 4,3");
    }
}

fn write_int96(path: &Path, julian_day: u32, nanoseconds: u32) {
    let schema = parse_message_type("message m { required group s { required int96 until; } }");
    let file = File::create(path).unwrap();
    let mut writer =
        SerializedFileWriter::new(file, schema.unwrap().into(), Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let value = Int96::from(vec![nanoseconds, 0, julian_day]);
    column.typed::<Int96Type>().write_batch(&[value], None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.close().unwrap();
}

#[test]
fn an_int96_time_never_wraps_round() {
    let folder = tempfile::tempdir().unwrap();
    let sql = "SELECT s['until'] FROM 'a.parquet'";
    write_int96(&folder.path().join("a.parquet"), 2_451_545, 123_456_789);
    assert_eq!(query_in(folder.path(), sql).unwrap(), "2000-01-01T00:00:00.123456789");
    for (day, date) in [(5_373_484, "9999-12-31"), (1_721_426, "0001-01-01")] {
        write_int96(&folder.path().join("a.parquet"), day, 0);
        let error = query_in(folder.path(), sql).unwrap_err();
        assert!(error.contains("a.parquet, 's.until' holds a time outside"), "{error}");
        let remedy = error[error.find("SET").unwrap()..].trim_end_matches(['.', '\n']);
        assert_eq!(
            query_in(folder.path(), &format!("{remedy}; {sql}")),
            Ok(format!("{date}T00:00:00"))
        );
    }
}

#[test]
fn a_file_that_is_no_parquet_is_named_for_what_it_is() {
    let long_footer = [&b"PAR1"[..], &[b'x'; 100], &9999u32.to_le_bytes(), b"PAR1"].concat();
    let geopackage = [&b"SQLite format 3"[..], &[0; 53], b"GPKG"].concat();
    let geojson = b"{\n \"type\": \"FeatureCollection\", \"features\": []}";
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes, expected) in [
        ("a.parquet", &long_footer[..], "a.parquet is not a sound Parquet file"),
        ("b.parquet", b"PAR1", "b.parquet is not a sound Parquet file"),
        ("a.gpkg", &geopackage, "a GeoPackage"),
        ("a.geo", geojson, "GeoJSON"),
        ("a.npy", b"\x93NUMPY\x01\0v\0{'descr': '<f8'}", "its header is damaged"),
        ("a.bin", b"\x93NUMPY\x01\0v\0{'descr': '<f8'}", "a NumPy array"),
        ("a.data", b"x,y\n1,2\n3,4\n5,6\n", "end its name in .csv"),
    ] {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        let error =
            query_in(folder.path(), &format!("SELECT * FROM pknn('{name}', 1)")).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn extension_types_and_marks_survive_files_that_differ() {
    let extension = |name: &str, details: &str| {
        let keys = ["ARROW:extension:name", "ARROW:extension:metadata"].map(String::from);
        keys.into_iter().zip([name.into(), details.into()]).collect::<HashMap<_, String>>()
    };
    let part = |item: &str| {
        let item = Arc::new(Field::new(item, DataType::Float64, false));
        let points =
            FixedSizeListArray::new(item, 2, Arc::new(Float64Array::from(vec![1.0, 2.0])), None);
        let uuids = FixedSizeBinaryArray::try_from_iter([[7u8; 16]].into_iter()).unwrap();
        let columns: [(_, ArrayRef, _); 4] = [
            ("p", Arc::new(points), extension("geoarrow.point", r#"{"crs":"EPSG:32631"}"#)),
            ("u", Arc::new(uuids), extension("arrow.uuid", "")),
            ("j", Arc::new(StringArray::from(vec!["{}"])), extension("arrow.json", "")),
            ("n", Arc::new(Int64Array::from(vec![1])), [("unit".into(), "m".into())].into()),
        ];
        let fields = columns.iter().map(|(name, column, metadata)| {
            Field::new(*name, column.data_type().clone(), true).with_metadata(metadata.clone())
        });
        let schema = Schema::new(fields.collect::<Vec<_>>());
        RecordBatch::try_new(schema.into(), columns.map(|(_, column, _)| column).into()).unwrap()
    };
    for ending in ENDINGS {
        let (folder, written) = (tempfile::tempdir().unwrap(), part("xy"));
        write(&folder.path().join(format!("a.{ending}")), &written);
        write(&folder.path().join(format!("b.{ending}")), &part("element"));
        let sql = format!("SELECT * FROM lof('{}', 1, features => 'n')", folder.path().display());
        let read = run(&session(2, 8192), &sql).await.batches[0].schema();
        for (read, written) in read.fields().iter().zip(written.schema().fields()) {
            assert_eq!(read.data_type(), written.data_type());
            let marks = written.metadata().iter().filter(|(_, value)| !value.is_empty());
            marks.for_each(|(key, value)| assert_eq!(read.metadata().get(key), Some(value)));
        }
    }
}

#[test]
fn a_stored_score_is_no_feature() {
    let folder = tempfile::tempdir().unwrap();
    let pairs = |input| format!("SELECT * FROM pknn({input}, 1) ORDER BY id");
    let expected = query_in(folder.path(), &pairs("random_points(30, 2)")).unwrap();
    for ending in ENDINGS {
        let copy = format!("COPY (SELECT * FROM lof(random_points(30, 2), 3)) TO 'a.{ending}'");
        query_in(folder.path(), &copy).unwrap();
        let stored = format!("SELECT * FROM pknn('a.{ending}', 1) ORDER BY id");
        assert_eq!(query_in(folder.path(), &stored).unwrap(), expected);
    }
}
