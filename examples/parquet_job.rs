//! Parquet in, Parquet out: `parquet_job INPUT OUTPUT` writes each row's five nearest neighbours.

use pknn::datafusion::common::exec_err;
use pknn::datafusion::dataframe::DataFrameWriteOptions;
use pknn::datafusion::error::Result;
use pknn::datafusion::prelude::{ParquetReadOptions, SessionContext};

#[tokio::main]
async fn main() -> Result<()> {
    let [input, output] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        return exec_err!("usage: parquet_job INPUT OUTPUT");
    };
    let ctx = SessionContext::new();
    pknn::register(&ctx)?;
    // As a table, the path never has to be quoted into SQL.
    ctx.register_parquet("points", input, ParquetReadOptions::default()).await?;
    let neighbors = ctx.sql("SELECT * FROM pknn(points, 5)").await?;
    let written = neighbors.write_parquet(output, DataFrameWriteOptions::new(), None).await?;
    ctx.read_batches(written)?.show().await
}
