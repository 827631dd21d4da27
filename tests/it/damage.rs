//! Damaged models and checkpoints give a result or a plain error.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, ListArray, RecordBatch, StringArray, UInt32Array,
};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, concat_batches, take, take_record_batch};
use arrow::datatypes::DataType;
use datafusion::error::Result;

use crate::fixtures::{Outcome, session, try_run};
use crate::fuzzing::{Fuzzer, cases};

const ODD_NUMBERS: [f64; 12] =
    [0.0, -1.0, 1.0, 2.0, 7.0, 0.5, 1e-320, 3e9, 9e18, 1e150, 1e308, f64::NAN];
const ODD_TEXTS: [&str; 6] = ["", "x0", "g", "kmeans", "é\0", "-1"];

/// Counts a refusal.
pub fn judge(outcome: Result<Outcome>) -> usize {
    let Err(error) = outcome else { return 0 };
    let error = error.to_string();
    assert!(!error.contains("panic") && !error.contains("Internal"), "{error}");
    1
}

fn damage_column(fuzzer: &mut Fuzzer, column: &ArrayRef) -> ArrayRef {
    let (rows, everywhere) = (column.len(), fuzzer.below(2) == 0);
    let row = fuzzer.below(rows);
    let is_hit = |at: usize| everywhere || at == row;
    let odd: ArrayRef = match (column.data_type(), fuzzer.below(4)) {
        (_, 0) => {
            let other = (fuzzer.below(2) == 0).then_some(fuzzer.below(rows) as u32);
            let picks = (0..rows).map(|at| if is_hit(at) { other } else { Some(at as u32) });
            return take(column, &UInt32Array::from_iter(picks), None).unwrap();
        }
        (DataType::List(_), choice) => {
            let (item, mut offsets, mut values, nulls) =
                column.as_list::<i32>().clone().into_parts();
            if choice == 1 {
                let lengths = offsets.lengths().enumerate();
                let shorter = lengths.map(|(at, it)| it.saturating_sub(is_hit(at).into()));
                offsets = arrow::buffer::OffsetBuffer::from_lengths(shorter.collect::<Vec<_>>());
            } else {
                values = damage_column(fuzzer, &values);
            }
            let item = Arc::new(item.as_ref().clone().with_nullable(true));
            return Arc::new(ListArray::new(item, offsets, values, nulls));
        }
        (kind, _) if kind.is_string() => {
            Arc::new(StringArray::from(vec![*fuzzer.pick(&ODD_TEXTS); rows]))
        }
        _ => Arc::new(Float64Array::from(vec![*fuzzer.pick(&ODD_NUMBERS); rows])),
    };
    let hits = (0..rows).map(|at| Some(is_hit(at))).collect();
    cast(&odd, column.data_type()).and_then(|odd| zip(&hits, &odd, column)).unwrap_or(odd)
}

fn damage_table(fuzzer: &mut Fuzzer, table: &RecordBatch) -> RecordBatch {
    let names = table.schema_ref().fields().iter().map(|field| field.name());
    let mut columns: Vec<_> = names.zip(table.columns().to_vec()).collect();
    let (at, rows) = (fuzzer.below(columns.len()), table.num_rows());
    match fuzzer.below(10) {
        0 => {
            let picks = (0..fuzzer.below(rows + 2)).map(|_| fuzzer.below(rows) as u32);
            return take_record_batch(table, &picks.collect::<UInt32Array>()).unwrap();
        }
        1 => drop(columns.remove(at)),
        2 => columns[at].1 = fuzzer.pick(table.columns()).clone(),
        _ => columns[at].1 = damage_column(fuzzer, &columns[at].1),
    }
    RecordBatch::try_from_iter(columns).unwrap()
}

#[tokio::test]
async fn fuzzed_models() {
    let (ctx, mut models, mut refused) = (session(1, 8192), Vec::new(), 0);
    let points = "(SELECT *, id % 2 AS g FROM random_points(50, 2))";
    let texts = "(SELECT * FROM (VALUES (1, 'the whale and the sea'), (2, 'a garden of stars')) AS t(id, text))";
    let kinds = "(SELECT id, x0 AS x, x1 AS y, 'b' AS kind FROM random_points(50, 2))";
    for (sample, call) in [
        ("kmeans", format!("kmeans({points}, model => m)")),
        ("kmeans", format!("kmeans_fit({points}, init => m, partition_by => 'g', max_iter => 2)")),
        ("fuzzy_kmeans", format!("fuzzy_kmeans({points}, model => m)")),
        ("dirichlet", format!("dirichlet({points}, model => m)")),
        ("vectorize", format!("vectorize({texts}, text => 'text', model => m)")),
        ("lda", format!("lda({texts}, text => 'text', model => m)")),
        ("balance", format!("balance({kinds}, model => m)")),
    ] {
        let stored =
            ctx.read_parquet(format!("tests/stored/v1/{sample}.parquet"), Default::default());
        let batches = stored.await.unwrap().collect().await.unwrap();
        models.push((concat_batches(batches[0].schema_ref(), &batches).unwrap(), call));
    }
    let apply = async |model: RecordBatch, call: &str| {
        ctx.deregister_table("m").unwrap();
        ctx.register_batch("m", model).unwrap();
        try_run(&ctx, &format!("SELECT * FROM {call}")).await
    };
    for (model, call) in &models {
        apply(model.clone(), call).await.unwrap();
    }
    for mut fuzzer in cases(60) {
        let (model, call) = fuzzer.pick(&models);
        let mut model = damage_table(&mut fuzzer, model);
        if model.num_rows() > 0 && fuzzer.below(3) == 0 {
            model = damage_table(&mut fuzzer, &model);
        }
        refused += judge(apply(model, call).await);
    }
    assert!(refused > 0);
}

#[tokio::test]
async fn fuzzed_checkpoints() {
    let (ctx, folder, mut refused) = (session(1, 8192), tempfile::tempdir().unwrap(), 0);
    let (file, place) = (folder.path().join("checkpoint.pknn"), folder.path().display());
    let sql = format!(
        "SELECT * FROM dirichlet_fit(random_points(40, 2), max_iter => 2, checkpoint => '{place}')"
    );
    let expected = try_run(&ctx, &sql).await.unwrap().text();
    let whole = std::fs::read(&file).unwrap();
    for mut fuzzer in cases(30) {
        let mut bytes = whole.clone();
        fuzzer.damage(&mut bytes);
        std::fs::write(&file, bytes).unwrap();
        refused += judge(try_run(&ctx, &sql).await.inspect(|it| assert_eq!(it.text(), expected)));
    }
    assert!(refused > 0);
}
