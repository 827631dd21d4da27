//! Public data that is not in the repository. Set `PKNN_REFERENCE_DATA` and pass `--ignored`.

use crate::fixtures::{run, session};
use crate::lsh::{METHODS, recall};
use crate::oracle::Pair;

pub fn reference(file: &str) -> String {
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
    let expected = table.neighbors_where(5, |id| id % 1000 == 0);
    for (support, most) in [("row", 1.15), ("cell", 1.3)] {
        let call = format!(
            "pknn('{path}', 5, features => ['lon', 'lat'], metric => 'euclidean', pivots => 25, support => '{support}')"
        );
        let columns = "CAST(id AS BIGINT), CAST(neighbor_id AS BIGINT), rank, distance";
        let found = run(&ctx, &format!("SELECT {columns} FROM {call} WHERE id % 1000 = 0")).await;
        assert_eq!(found.pairs(), expected);

        let [cells, rows, bounds, replies] =
            ["cells", "rows", "bounds_sent", "support_rows"].map(|name| found.counter(name));
        let replication = (rows + bounds + replies) as f64 / rows as f64;
        println!("replication with {support} support: {replication:.4}");
        assert_eq!((cells, rows), (25, 234_908));
        assert!(replication <= most, "{replication}");
    }
}

#[tokio::test]
#[ignore = "needs PKNN_REFERENCE_DATA"]
async fn sift_published_top_20() {
    let [queries, base, published] = ["query", "base", "published_top20"]
        .map(|name| reference(&format!("vectors/sift5k_{name}")));
    let ctx = session(2, 8192);
    ctx.register_parquet("published", published, Default::default()).await.unwrap();
    let expected =
        run(&ctx, "SELECT query_id, base_id, rank, distance FROM published").await.pairs();
    let found =
        run(&ctx, &format!("SELECT * FROM pknn_join('{queries}', '{base}', 20)")).await.pairs();
    assert_eq!((found.len(), expected.len()), (60, 60));
    for (found, expected) in found.into_iter().zip(expected) {
        assert_eq!(Pair { distance_bits: expected.distance_bits, ..found }, expected);
        assert!(
            (f64::from_bits(found.distance_bits) - f64::from_bits(expected.distance_bits)).abs()
                < 1e-3
        );
    }
}

#[tokio::test]
#[ignore = "needs PKNN_REFERENCE_DATA"]
async fn sift_recall_is_that_asked_for() {
    let (ctx, base) = (session(2, 8192), reference("vectors/sift5k_base"));
    let exact = run(&ctx, &format!("SELECT * FROM pknn('{base}', 10)")).await.pairs();
    for (method, asked) in
        METHODS.into_iter().flat_map(|method| [0.8, 0.9, 0.99].map(|asked| (method, asked)))
    {
        let found = recall(
            &ctx,
            &exact,
            &format!("lsh_knn('{base}', 10, method => '{method}', recall => {asked})"),
        )
        .await;
        println!("{method}, asked for {asked}: {found:.3}");
        assert!(found >= asked - 0.02);
    }
}

#[tokio::test]
#[ignore = "needs PKNN_REFERENCE_DATA"]
async fn elki_tied_neighbours() {
    let path = reference("copyleft/elki_uebungsblatt_2d_mini");
    for (metric, pairs) in [("euclidean", 37), ("manhattan", 38)] {
        let sql =
            format!("SELECT * FROM pknn('{path}', 1, include_ties => true, metric => '{metric}')");
        assert_eq!(run(&session(2, 8192), &sql).await.pairs().len(), pairs);
    }
}

#[tokio::test]
#[ignore = "needs PKNN_REFERENCE_DATA"]
async fn elki_nearest_neighbour_distance() {
    let path = reference("copyleft/elki_outlier_3d_3clusters");
    let found =
        run(&session(2, 8192), &format!("SELECT * FROM pknn('{path}', 1) WHERE id = 945")).await;
    assert_eq!(f64::from_bits(found.pairs()[0].distance_bits), 0.4793554700168577);
}
