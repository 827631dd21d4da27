//! Sessions, tables and readers that many tests share.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::datasource::MemTable;
use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::{SessionConfig, SessionContext};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use proptest::test_runner::{Config, RngSeed};

use crate::oracle::{Pair, Table};

pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        max_shrink_iters: 100,
        ..Config::default()
    }
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

pub fn session(threads: usize, batch_size: usize) -> SessionContext {
    session_in(RuntimeEnvBuilder::new(), threads, batch_size)
}

pub fn session_in(runtime: RuntimeEnvBuilder, threads: usize, batch_size: usize) -> SessionContext {
    let config = SessionConfig::new().with_target_partitions(threads).with_batch_size(batch_size);
    let ctx = SessionContext::new_with_config_rt(config, runtime.build_arc().unwrap());
    pknn::register(&ctx).unwrap();
    ctx
}

/// `id, x0, x1, ...`
pub fn batch_of(table: &Table) -> RecordBatch {
    let ids: ArrayRef = Arc::new(Int64Array::from(table.ids.clone()));
    let axes = (0..table.dims).map(|axis| {
        let values =
            Float64Array::from_iter_values(table.values.chunks(table.dims).map(|row| row[axis]));
        (format!("x{axis}"), Arc::new(values) as ArrayRef)
    });
    RecordBatch::try_from_iter([("id".to_owned(), ids)].into_iter().chain(axes)).unwrap()
}

pub fn register_table(ctx: &SessionContext, name: &str, table: &Table, partitions: usize) {
    let batch = batch_of(table);
    let cut = |part: usize| batch.num_rows() * part / partitions;
    let parts = (0..partitions).map(|part| vec![batch.slice(cut(part), cut(part + 1) - cut(part))]);
    ctx.register_table(name, Arc::new(MemTable::try_new(batch.schema(), parts.collect()).unwrap()))
        .unwrap();
}

pub fn write_parquet(path: &Path, batch: &RecordBatch, rows_per_group: usize) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let properties =
        WriterProperties::builder().set_max_row_group_row_count(Some(rows_per_group)).build();
    let mut writer = ArrowWriter::try_new(
        std::fs::File::create(path).unwrap(),
        batch.schema(),
        Some(properties),
    )
    .unwrap();
    writer.write(batch).unwrap();
    writer.close().unwrap();
}

pub struct Outcome {
    pub batches: Vec<RecordBatch>,
    pub plan: Arc<dyn ExecutionPlan>,
}

pub async fn try_run(ctx: &SessionContext, sql: &str) -> Result<Outcome> {
    let plan = ctx.sql(sql).await?.create_physical_plan().await?;
    Ok(Outcome { batches: collect(plan.clone(), ctx.task_ctx()).await?, plan })
}

pub async fn run(ctx: &SessionContext, sql: &str) -> Outcome {
    try_run(ctx, sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"))
}

pub async fn error_of(ctx: &SessionContext, sql: &str) -> String {
    try_run(ctx, sql).await.err().unwrap_or_else(|| panic!("{sql} succeeded")).to_string()
}

impl Outcome {
    /// Of a result with the columns `id, neighbor_id, rank, distance`, sorted. NULL is 0.
    pub fn pairs(&self) -> Vec<Pair> {
        let mut pairs = Vec::new();
        for batch in &self.batches {
            let integers = |column: usize| {
                batch
                    .column(column)
                    .as_primitive::<Int64Type>()
                    .iter()
                    .map(Option::unwrap_or_default)
            };
            let distances =
                batch.column(3).as_primitive::<Float64Type>().iter().map(Option::unwrap_or_default);
            for (((id, neighbor_id), rank), distance) in
                integers(0).zip(integers(1)).zip(integers(2)).zip(distances)
            {
                pairs.push(Pair { id, rank, neighbor_id, distance_bits: distance.to_bits() });
            }
        }
        pairs.sort_unstable();
        pairs
    }

    /// Every column as a number, with the rows sorted.
    pub fn numbers(&self) -> Vec<Vec<Option<f64>>> {
        let mut rows = Vec::new();
        for batch in &self.batches {
            let columns: Vec<_> = batch
                .columns()
                .iter()
                .map(|column| arrow::compute::cast(column, &DataType::Float64).unwrap())
                .collect();
            let value = |column: &ArrayRef, row| {
                column.is_valid(row).then(|| column.as_primitive::<Float64Type>().value(row))
            };
            rows.extend(
                (0..batch.num_rows())
                    .map(|row| columns.iter().map(|column| value(column, row)).collect::<Vec<_>>()),
            );
        }
        rows.sort_by(|a, b| a.partial_cmp(b).unwrap());
        rows
    }

    /// Of a result with the columns `id, x0, x1, ...`.
    pub fn table(&self) -> Table {
        let mut table = Table {
            ids: Vec::new(),
            values: Vec::new(),
            dims: self.plan.schema().fields().len() - 1,
        };
        for batch in &self.batches {
            table.ids.extend(batch.column(0).as_primitive::<Int64Type>().values());
            for row in 0..batch.num_rows() {
                table.values.extend(
                    batch.columns()[1..]
                        .iter()
                        .map(|axis| axis.as_primitive::<Float64Type>().value(row)),
                );
            }
        }
        table
    }

    pub fn text(&self) -> String {
        arrow::util::pretty::pretty_format_batches(&self.batches).unwrap().to_string()
    }

    /// From the topmost operator that has this counter; 0 if none has.
    pub fn counter(&self, name: &str) -> usize {
        fn find(plan: &Arc<dyn ExecutionPlan>, name: &str) -> Option<usize> {
            let own = plan.metrics().and_then(|metrics| metrics.sum_by_name(name));
            own.map(|value| value.as_usize())
                .or_else(|| plan.children().into_iter().find_map(|child| find(child, name)))
        }
        find(&self.plan, name).unwrap_or(0)
    }
}
