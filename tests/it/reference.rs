//! Public data that is not in the repository. Set `PKNN_REFERENCE_DATA` and pass `--ignored`.

use crate::fixtures::{run, session};

fn reference(file: &str) -> String {
    let folder = std::env::var("PKNN_REFERENCE_DATA")
        .expect("PKNN_REFERENCE_DATA names the reference folder");
    format!("{folder}/{file}.parquet")
}

#[tokio::test]
#[ignore = "needs PKNN_REFERENCE_DATA"]
async fn geonames_is_exact_and_barely_replicated() {
    let (ctx, path) = (session(2, 8192), reference("geo/geonames_cities500"));
    ctx.register_parquet("places", &path, Default::default()).await.unwrap();
    let table = run(&ctx, "SELECT CAST(id AS BIGINT), lon, lat FROM places").await.table();
    let call = format!("pknn('{path}', 5, features => ['lon', 'lat'], pivots => 25)");
    let columns = "CAST(id AS BIGINT), CAST(neighbor_id AS BIGINT), rank, distance";
    let found = run(&ctx, &format!("SELECT {columns} FROM {call} WHERE id % 1000 = 0")).await;
    assert_eq!(found.pairs(), table.neighbors_where(5, |id| id % 1000 == 0));

    let [cells, rows, bounds, support] =
        ["cells", "rows", "bounds_sent", "support_rows"].map(|name| found.counter(name));
    let replication = (rows + bounds + support) as f64 / rows as f64;
    println!("replication: {replication:.4}");
    assert_eq!((cells, rows), (25, 234_908));
    assert!(replication <= 1.15, "{replication}");
}

#[tokio::test]
#[ignore = "needs PKNN_REFERENCE_DATA"]
async fn elki_nearest_neighbour_distance() {
    let path = reference("copyleft/elki_outlier_3d_3clusters");
    let found =
        run(&session(2, 8192), &format!("SELECT * FROM pknn('{path}', 1) WHERE id = 945")).await;
    assert_eq!(f64::from_bits(found.pairs()[0].distance_bits), 0.4793554700168577);
}
