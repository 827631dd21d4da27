//! Checks that a host gets the rows of DataFusion's own all-pairs SQL, on either kind of runtime.

use pknn::datafusion::error::Result;
use pknn::datafusion::prelude::{SessionContext, col};
use tokio::runtime::Builder;

const PKNN: &str = "SELECT id, neighbor_id, rank, distance FROM pknn($path, 5) WHERE id % 4000 = 0";
const ALL_PAIRS: &str = "
    WITH pairs AS (
        SELECT a.id, b.id AS neighbor_id,
               distance([a.lon, a.lat], [b.lon, b.lat], 'haversine') AS distance
        FROM places a, places b WHERE a.id % 4000 = 0 AND a.id <> b.id)
    SELECT * FROM (
        SELECT id, neighbor_id, row_number() OVER (PARTITION BY id ORDER BY distance, neighbor_id) AS rank, distance
        FROM pairs)
    WHERE rank <= 5";

async fn rows(path: &str, sql: &str) -> Result<String> {
    let ctx = SessionContext::new();
    pknn::register(&ctx)?;
    ctx.register_parquet("places", path, Default::default()).await?;
    let sql = sql.replace("$path", &format!("'{}'", path.replace('\'', "''")));
    ctx.sql(&sql).await?.sort_by(vec![col("id"), col("rank")])?.to_string().await
}

fn main() -> Result<()> {
    let path = std::env::args().nth(1).expect("the path of points.parquet");
    let expected = Builder::new_multi_thread().build()?.block_on(rows(&path, ALL_PAIRS))?;
    assert!(expected.lines().count() > 25);
    for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        assert_eq!(builder.build()?.block_on(rows(&path, PKNN))?, expected);
    }
    println!("Both runtimes give the all-pairs rows.");
    Ok(())
}
