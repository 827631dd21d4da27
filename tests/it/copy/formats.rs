//! Whatever can be read can be written, with its types.

use std::collections::HashMap;
use std::fs::{self, File};
use std::sync::Arc;

use arrow::array::{ArrayRef, FixedSizeBinaryArray, Float64Array, RecordBatch, StringArray};
use arrow::datatypes::{Field, Schema};
use arrow::ipc::reader::FileReader;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::LogicalType;

use super::file_names;
use crate::fixtures::{error_of, run, session};

const ROWS: &str = "SELECT value AS id, value + 0.5 AS x, 'a,\t\"é' AS name FROM range(7)";

#[tokio::test]
async fn every_ending_has_its_formats_bytes_and_reads_back() {
    let (ctx, folder) = (session(2, 3), tempfile::tempdir().unwrap());
    let expected = run(&ctx, ROWS).await.text();
    let formats: [(&str, &[u8]); 6] = [
        ("parquet parq PQ geoparquet", b"PAR1"),
        ("csv txt dat", b"id,x,name\n0,0.5,"),
        ("tsv tab", b"id\tx\tname\n0\t0.5\t"),
        ("json jsonl ndjson", b"{\"id\":0,\"x\":0.5,"),
        ("arrow feather ipc", b"ARROW1"),
        ("arrows", b"\xff\xff\xff\xff"),
    ];
    let compressed: [(&str, &[u8]); 4] = [
        ("csv.gz TSV.GZIP jsonl.gz arrow.gz", b"\x1f\x8b"),
        ("tsv.bz2 json.bz2", b"BZh"),
        ("txt.xz arrows.xz", b"\xfd7zXZ"),
        ("ndjson.zst csv.zstd feather.zst", b"\x28\xb5\x2f\xfd"),
    ];
    for (endings, start) in formats.into_iter().chain(compressed) {
        for (ending, slash) in endings.split(' ').flat_map(|it| [(it, ""), (it, "/")]) {
            let path = format!("{}/{}.{ending}{slash}", folder.path().display(), slash.len());
            run(&ctx, &format!("COPY ({ROWS}) TO '{path}'")).await;
            assert!(slash == "/" || fs::read(&path).unwrap().starts_with(start), "{path}");
            let read = format!("SELECT id, x, name FROM lof('{path}', 1) ORDER BY id");
            assert_eq!(run(&ctx, &read).await.text(), expected, "{path}");
        }
    }
}

#[tokio::test]
async fn stored_as_and_options_work_with_the_name() {
    let (ctx, folder) = (session(2, 3), tempfile::tempdir().unwrap());
    let copy = |name: &str, rest: &str| {
        format!("COPY (SELECT 1 AS a, 2 AS b) TO '{}/{name}' {rest}", folder.path().display())
    };
    for (name, rest, start) in [
        ("a.out", "STORED AS TSV", &b"a\tb\n"[..]),
        ("b.tsv", "STORED AS CSV", b"a\tb\n"),
        ("c.tsv", "OPTIONS (delimiter ';', mode 'overwrite')", b"a;b\n"),
        ("d.gz", "STORED AS CSV", b"\x1f\x8b"),
    ] {
        run(&ctx, &copy(name, rest)).await;
        assert!(fs::read(folder.path().join(name)).unwrap().starts_with(start), "{name}");
    }
    run(&ctx, &copy("e/", "STORED AS TSV OPTIONS (compression 'gzip')")).await;
    assert!(file_names(&folder.path().join("e"))[0].ends_with(".tsv.gz"));
    for (name, rest, expected) in [
        ("f.gz", "", "names no format"),
        ("f.parquet.gz", "", "compressed inside"),
        ("f.csv.gz", "OPTIONS (compression 'xz')", "names another"),
    ] {
        assert!(error_of(&ctx, &copy(name, rest)).await.contains(expected), "{name}");
    }
}

#[tokio::test]
async fn an_order_on_an_unwritten_column_and_an_infinity_survive() {
    let (ctx, folder) = (session(4, 1), tempfile::tempdir().unwrap());
    let path = folder.path().join("a.jsonl");
    let query = "SELECT 1.0 / value AS x FROM range(3) ORDER BY (value + 1) % 3";
    run(&ctx, &format!("COPY ({query}) TO '{}'", path.display())).await;
    assert_eq!(
        fs::read_to_string(path).unwrap(),
        "{\"x\":0.5}\n{\"x\":\"Infinity\"}\n{\"x\":1.0}\n"
    );
}

fn with_extension_types() -> RecordBatch {
    let uuids = FixedSizeBinaryArray::try_from_iter((0..3).map(|byte| [byte; 16])).unwrap();
    let columns: [(_, _, ArrayRef); 4] = [
        ("id", Some("arrow.uuid"), Arc::new(uuids)),
        ("doc", Some("arrow.json"), Arc::new(StringArray::from(vec!["{}"; 3]))),
        ("own", Some("acme.tag"), Arc::new(StringArray::from(vec!["t"; 3]))),
        ("x", None, Arc::new(Float64Array::from(vec![0.0, 1.0, 3.0]))),
    ];
    let fields = columns.iter().map(|(name, extension, column)| {
        let keys = |it| [("ARROW:extension:name", it), ("ARROW:extension:metadata", "")];
        let pairs = extension.iter().flat_map(|&it| keys(it)).map(|(k, v)| (k.into(), v.into()));
        Field::new(*name, column.data_type().clone(), true).with_metadata(HashMap::from_iter(pairs))
    });
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    RecordBatch::try_new(schema, columns.map(|(_, _, column)| column).into()).unwrap()
}

async fn check_extension_types(as_file: bool) {
    let (ctx, folder) = (session(2, 2), tempfile::tempdir().unwrap());
    let root = folder.path().display();
    ctx.register_batch("t", with_extension_types()).unwrap();
    run(&ctx, &format!("COPY t TO '{root}/in.parquet'")).await;
    let t = if as_file { format!("'{root}/in.parquet'") } else { "t".into() };
    let queries = [
        format!("SELECT *, 1 AS k FROM lof({t}, 1) ORDER BY x"),
        format!("SELECT *, 1 AS k, distance AS lof FROM pknn({t}, 1, keep => ['doc', 'own'])"),
    ];
    for query in queries {
        let rest = "STORED AS PARQUET PARTITIONED BY (k) OPTIONS (mode 'overwrite')";
        run(&ctx, &format!("COPY ({query}) TO '{root}/out/' {rest}")).await;
        run(&ctx, &format!("COPY ({query}) TO '{root}/out.arrow'")).await;
        let part = fs::read_dir(folder.path().join("out/k=1")).unwrap().next().unwrap().unwrap();
        let parquet =
            ParquetRecordBatchReaderBuilder::try_new(File::open(part.path()).unwrap()).unwrap();
        let arrow = FileReader::try_new(File::open(folder.path().join("out.arrow")).unwrap(), None);
        for schema in [parquet.schema(), &arrow.unwrap().schema()] {
            let field = |name| schema.field_with_name(name).unwrap();
            assert_eq!(
                ["id", "doc", "own"].map(|name| field(name).extension_type_name()),
                ["arrow.uuid", "arrow.json", "acme.tag"].map(Some)
            );
            assert!(pknn_udfs::is_added(field("lof")));
        }
        let stored = parquet.parquet_schema().columns();
        let logical = |name| stored.iter().find(|it| it.name() == name).unwrap().logical_type_ref();
        assert_eq!(
            ["id", "doc"].map(logical),
            [Some(&LogicalType::Uuid), Some(&LogicalType::Json)]
        );
    }
}

#[tokio::test]
async fn a_tables_extension_types_and_marks_are_written() {
    check_extension_types(false).await;
}

#[tokio::test]
async fn a_files_extension_types_pass_through() {
    check_extension_types(true).await;
}
