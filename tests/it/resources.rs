//! The session's memory pool is used, and given back however a query ends.

use std::time::Duration;

use datafusion::physical_plan::collect;
use datafusion::prelude::SessionContext;
use futures::StreamExt;

use crate::fixtures::{error_of, run, session};

/// Partitions notice a cancellation on their own threads, so this waits for them.
pub async fn until_released(ctx: &SessionContext) {
    let runtime = ctx.runtime_env();
    let released = async {
        while runtime.memory_pool.reserved() > 0 || runtime.disk_manager.used_disk_space() > 0 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), released)
        .await
        .expect("memory or disk is still held");
}

#[tokio::test]
async fn dropping_the_stream_frees_the_rows_while_the_plan_lives() {
    let ctx = session(2, 1024);
    let frame = ctx.sql("SELECT * FROM pknn(random_points(200000, 2), 5)").await.unwrap();
    let plan = frame.create_physical_plan().await.unwrap();
    let mut stream =
        datafusion::physical_plan::execute_stream(plan.clone(), ctx.task_ctx()).unwrap();
    stream.next().await.unwrap().unwrap();
    assert!(ctx.runtime_env().memory_pool.reserved() > 200_000 * 24);
    drop(stream);
    until_released(&ctx).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn dropping_the_stream_stops_an_endless_scan() {
    let ctx = session(2, 1024);
    let frame = ctx.sql("SELECT * FROM pknn(random_points(1e12, 2), 5)").await.unwrap();
    let mut stream = frame.execute_stream().await.unwrap();
    while ctx.runtime_env().memory_pool.reserved() < 8 << 20 {
        assert!(tokio::time::timeout(Duration::from_millis(10), stream.next()).await.is_err());
    }
    drop(stream);
    until_released(&ctx).await;
}

#[tokio::test]
async fn success_a_limit_and_an_error_free_everything() {
    let ctx = session(3, 1024);
    run(&ctx, "SELECT count(*) FROM pknn(random_points(30000, 2), 2)").await;
    run(&ctx, "SELECT * FROM pknn(random_points(30000, 2), 2) LIMIT 1").await;
    error_of(
        &ctx,
        "SELECT * FROM pknn((SELECT nullif(id, 29000) AS id, x0 FROM random_points(30000, 1)), 2)",
    )
    .await;
    until_released(&ctx).await;
}

#[tokio::test]
async fn a_plan_can_run_twice() {
    let ctx = session(2, 1024);
    ctx.register_parquet("places", "data/points.parquet", Default::default()).await.unwrap();
    // The maximum tightens a filter on its scan as it runs.
    let sql = "SELECT * FROM pknn((SELECT id, lon / (SELECT max(lon) FROM places WHERE lat > 0) AS x FROM places), 1)";
    let frame = ctx.sql(sql).await.unwrap();
    let plan = frame.create_physical_plan().await.unwrap();
    for _ in 0..2 {
        let batches = collect(plan.clone(), ctx.task_ctx()).await.unwrap();
        assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 50_000);
    }
}
