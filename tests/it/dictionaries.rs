//! Dictionaries with 8-bit keys, whose batches together hold more values than there are keys.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int8DictionaryArray, RecordBatch, StringArray};
use arrow::util::pretty::pretty_format_batches;
use datafusion::datasource::MemTable;
use datafusion::prelude::SessionContext;

use crate::cluster::coordinator_of;
use crate::fixtures::{run, session, write_parquet};
use crate::workers::{WorkerProcess, urls};

/// 100 rows, which interleave with those of the other batches.
fn batch(number: usize, is_encoded: bool) -> RecordBatch {
    let labels = |prefix: &str, rows_each: usize| -> ArrayRef {
        let texts =
            Vec::from_iter((0..100).map(|row| format!("{prefix}{number}_{}", row / rows_each)));
        match is_encoded {
            true => Arc::new(Int8DictionaryArray::from_iter(texts.iter().map(String::as_str))),
            false => Arc::new(StringArray::from(texts)),
        }
    };
    let x = Float64Array::from_iter_values((0..100).map(|row| ((row * 3 + number) as f64).powi(2)));
    let columns = [("id", labels("i", 1)), ("g", labels("g", 2)), ("note", labels("n", 1))];
    RecordBatch::try_from_iter(columns.into_iter().chain([("x", Arc::new(x) as _)])).unwrap()
}

async fn sorted_rows(ctx: &SessionContext, sql: &str) -> Vec<String> {
    let printed = pretty_format_batches(&run(ctx, sql).await.batches).unwrap().to_string();
    let mut rows = Vec::from_iter(printed.lines().map(String::from));
    rows.sort();
    rows
}

#[tokio::test(flavor = "multi_thread")]
async fn ids_groups_and_carried_columns_give_what_plain_text_does() {
    let (folder, workers) = (tempfile::tempdir().unwrap(), [WorkerProcess::start(&[])]);
    for number in 0..3 {
        write_parquet(&folder.path().join(format!("{number}.parquet")), &batch(number, true), 100);
    }
    let files = format!("'{}/'", folder.path().display());
    for ctx in [session(2, 8192), coordinator_of(&urls(&workers))] {
        for (name, is_encoded) in [("plain", false), ("encoded", true)] {
            let batches = Vec::from_iter((0..3).map(|number| batch(number, is_encoded)));
            let table = MemTable::try_new(batches[0].schema(), vec![batches]).unwrap();
            ctx.register_table(name, Arc::new(table)).unwrap();
        }
        let both = ["encoded", &files];
        for (sql, inputs) in [
            ("SELECT * FROM pknn(@, 1, keep => 'note') ORDER BY id", &both[..]),
            ("SELECT * FROM pknn_join(@, @, 2, partition_by => 'g') WHERE rank = 2", &both),
            ("SELECT * FROM lof(@, 2)", &both),
            (
                "SELECT * FROM pknn(@, 1)",
                &["(SELECT arrow_cast(id, 'Dictionary(Int8, Utf8)') AS id, x FROM plain)"],
            ),
            ("SELECT * FROM lof(@, 2, reference => @)", &both),
            ("SELECT id, g, distance FROM kmeans(@, 1, partition_by => 'g') ORDER BY g", &both),
            ("SELECT * FROM dbscan(@, 99) ORDER BY note", &both[1..]),
        ] {
            let expected = sorted_rows(&ctx, &sql.replace('@', "plain")).await;
            assert!(expected.len() > 300, "{sql}");
            for input in inputs {
                assert!(
                    sorted_rows(&ctx, &sql.replace('@', input)).await == expected,
                    "{input}: {sql}"
                );
            }
        }
    }
}
