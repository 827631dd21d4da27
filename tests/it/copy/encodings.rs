//! Each Parquet column is stored as suits its values, unless an option says how.

use std::fs::File;

use datafusion::prelude::SessionContext;
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::{ParquetMetaDataReader, RowGroupMetaData};

use crate::fixtures::{run, session};

const ROWS: &str = "SELECT id, id / 4 AS run, id % 5 AS class, x0, [x0, x1] AS v, 'a' || id AS name FROM random_points(2000, 2)";

async fn written(ctx: &SessionContext, query: &str, options: &str) -> RowGroupMetaData {
    let file = tempfile::NamedTempFile::with_suffix(".parquet").unwrap();
    run(ctx, &format!("COPY ({query}) TO '{}' {options}", file.path().display())).await;
    let footer = ParquetMetaDataReader::new().parse_and_finish(&File::open(file.path()).unwrap());
    footer.unwrap().row_group(0).clone()
}

/// How each column's values are encoded, and whether Snappy compresses them.
fn forms(group: &RowGroupMetaData) -> Vec<(Encoding, bool)> {
    let telling = [Encoding::RLE_DICTIONARY, Encoding::DELTA_BINARY_PACKED, Encoding::PLAIN];
    let columns = group.columns().iter().map(|column| {
        let encoding = telling.into_iter().find(|&it| column.encodings().any(|own| own == it));
        (encoding.unwrap(), column.compression() == Compression::SNAPPY)
    });
    columns.collect()
}

#[tokio::test]
async fn encodings_follow_the_values_and_the_order_is_noted() {
    use Encoding::{DELTA_BINARY_PACKED as DELTAS, PLAIN, RLE_DICTIONARY as DICTIONARY};
    let group = written(&session(2, 500), &format!("{ROWS} ORDER BY name DESC"), "").await;
    let numbers = [DELTAS, PLAIN, DICTIONARY, PLAIN, PLAIN].map(|encoding| (encoding, true));
    assert_eq!(forms(&group), [&numbers[..], &[(DICTIONARY, false)]].concat());
    let order = group.sorting_columns().unwrap().iter().map(|it| (it.column_idx, it.descending));
    assert_eq!(order.collect::<Vec<_>>(), [(5, true)]);
}

#[tokio::test]
async fn an_option_or_a_setting_leaves_nothing_to_choose() {
    let ctx = session(2, 500);
    let group = written(&ctx, ROWS, "OPTIONS (compression 'zstd(3)')").await;
    assert_eq!(forms(&group), [(Encoding::RLE_DICTIONARY, false); 6]);
    run(&ctx, "SET datafusion.execution.parquet.dictionary_enabled = false").await;
    assert_eq!(forms(&written(&ctx, ROWS, "").await), [(Encoding::PLAIN, false); 6]);
}
