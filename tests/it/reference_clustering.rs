//! Published clustering answers. Set `PKNN_REFERENCE_DATA` and pass `--ignored`.

use crate::fixtures::{run, session};
use crate::reference::reference;

async fn fit(columns: &str, function: &str, file: &str, arguments: &str) -> Vec<Vec<f64>> {
    let (ctx, path) = (session(2, 8192), reference(file));
    ctx.register_parquet("labelled", &path, Default::default()).await.unwrap();
    let sql = format!(
        "SELECT {columns} FROM {function}((SELECT * EXCEPT (label) FROM labelled), {arguments})"
    );
    let rows = run(&ctx, &sql).await.numbers();
    rows.into_iter().map(|row| row.into_iter().flatten().collect()).collect()
}

#[tokio::test]
#[ignore = "needs PKNN_REFERENCE_DATA"]
async fn kmeans_gives_the_published_clusters() {
    let iris = fit("size, inertia", "kmeans_fit", "cluster/iris", "3").await;
    assert_eq!(iris.iter().map(|row| row[0]).collect::<Vec<_>>(), [38.0, 50.0, 62.0]);
    assert!((iris.iter().map(|row| row[1]).sum::<f64>() - 78.851441426146).abs() < 1e-9);
    let sizes =
        fit("size", "kmeans_fit", "copyleft/elki_different_densities_2d_no_noise", "5").await;
    assert_eq!(sizes.concat(), [199.0, 200.0, 200.0, 200.0, 201.0]);
}

#[tokio::test]
#[ignore = "needs PKNN_REFERENCE_DATA"]
async fn restarts_come_within_a_hundredth_of_the_best_known_inertia() {
    for (name, k, best) in
        [("s1", 15, 8.917616e12), ("a3", 50, 2.893742e10), ("unbalance", 8, 2.144921e11)]
    {
        let (file, arguments) =
            (format!("research_only/sipu_{name}"), format!("{k}, restarts => 10"));
        let inertia = fit("sum(inertia)", "kmeans_fit", &file, &arguments).await[0][0];
        assert!((0.9999..1.01).contains(&(inertia / best)), "{name}: {inertia:e}");
    }
}

#[tokio::test]
#[ignore = "needs PKNN_REFERENCE_DATA"]
async fn fuzzy_kmeans_gives_the_published_centres() {
    let columns = "center[1], center[2], center[3], center[4]";
    let found = fit(columns, "fuzzy_kmeans_fit", "cluster/iris", "3, fuzziness => 2").await;
    let published = [
        [5.00397, 3.41409, 1.48282, 0.25355],
        [5.88893, 2.76107, 4.36395, 1.39732],
        [6.77501, 3.05238, 5.64678, 2.05355],
    ];
    assert_eq!(found.len(), 3);
    assert!(
        found.concat().iter().zip(published.concat()).all(|(a, b)| (a - b).abs() < 1e-5),
        "{found:?}"
    );
}
