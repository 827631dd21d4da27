//! A host with its own table, memory limit and object store.

use std::sync::Arc;

use object_store::memory::InMemory;
use pknn::datafusion::arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use pknn::datafusion::error::Result;

use pknn::datafusion::execution::object_store::ObjectStoreUrl;

use pknn::datafusion::prelude::SessionContext;

#[tokio::main]
async fn main() -> Result<()> {
    let ctx = SessionContext::new();
    pknn::limit_memory(&ctx, 256 << 20)?;
    ctx.register_object_store(
        ObjectStoreUrl::parse("memory://lake")?.as_ref(),
        Arc::new(InMemory::new()),
    );
    pknn::register(&ctx)?;

    let depots = RecordBatch::try_from_iter([
        ("id", Arc::new(StringArray::from(vec!["west", "east"])) as ArrayRef),
        ("x0", Arc::new(Float64Array::from(vec![0.0, 1000.0]))),
        ("x1", Arc::new(Float64Array::from(vec![500.0, 500.0]))),
    ])?;
    ctx.register_batch("depots", depots)?;
    ctx.sql("COPY (SELECT * FROM random_points(10000, 2)) TO 'memory://lake/orders.parquet'")
        .await?
        .collect()
        .await?;

    let sql = "SELECT neighbor_id AS depot, count(*) AS orders, avg(distance) AS mean_distance
               FROM pknn_join('memory://lake/orders.parquet', depots, 1) GROUP BY depot";
    ctx.sql(sql).await?.show().await
}
