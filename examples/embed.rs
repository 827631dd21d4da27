//! A host with its own table, memory pool and object store.

use std::sync::Arc;

use object_store::memory::InMemory;
use pknn::datafusion::arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use pknn::datafusion::error::Result;
use pknn::datafusion::execution::memory_pool::FairSpillPool;
use pknn::datafusion::execution::object_store::ObjectStoreUrl;
use pknn::datafusion::execution::runtime_env::RuntimeEnvBuilder;
use pknn::datafusion::prelude::{SessionConfig, SessionContext};

#[tokio::main]
async fn main() -> Result<()> {
    let pool = Arc::new(FairSpillPool::new(256 << 20));
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc()?;
    let ctx = SessionContext::new_with_config_rt(SessionConfig::new(), runtime);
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
