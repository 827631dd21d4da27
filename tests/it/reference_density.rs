//! Published LOF scores and DBSCAN clusters. Set `PKNN_REFERENCE_DATA` and pass `--ignored`.

use datafusion::prelude::SessionContext;

use crate::density_oracle::assert_close;
use crate::fixtures::{run, session};
use crate::reference::reference;

async fn with_tables(tables: &[(&str, &str)]) -> SessionContext {
    let ctx = session(2, 8192);
    for (name, file) in tables {
        ctx.register_parquet(*name, reference(file), Default::default()).await.unwrap();
    }
    ctx
}

/// The area under the ROC curve of a query that gives a score, and whether the row is an outlier.
async fn auc(ctx: &SessionContext, sql: &str) -> f64 {
    let (mut inliers, mut outliers, mut wins) = (0.0, 0.0, 0.0);
    for tied in run(ctx, sql).await.numbers().chunk_by(|a, b| a[0] == b[0]) {
        let tied_outliers: f64 = tied.iter().map(|row| row[1].unwrap()).sum();
        let tied_inliers = tied.len() as f64 - tied_outliers;
        wins += tied_outliers * (inliers + tied_inliers / 2.0);
        (inliers, outliers) = (inliers + tied_inliers, outliers + tied_outliers);
    }
    wins / inliers / outliers
}

#[tokio::test]
#[ignore = "needs PKNN_REFERENCE_DATA"]
async fn elki_lof() {
    let ctx = with_tables(&[("t", "copyleft/elki_outlier_axis_subspaces_6d")]).await;
    let found = run(&ctx, "SELECT lof FROM lof(t, 10) WHERE id = 1293").await.numbers();
    assert_close(&found, &vec![vec![Some(1.1945314199156365)]], 1e-14, "id 1293");
    assert!(
        (auc(&ctx, "SELECT lof, label = 'Noise' FROM lof(t, 10)").await - 0.8921680672268908).abs()
            < 1e-14
    );
}

#[tokio::test]
#[ignore = "needs PKNN_REFERENCE_DATA"]
async fn r_lof() {
    let ctx = with_tables(&[("t", "copyleft/rdbscan_lof600")]).await;
    let sql = "SELECT count(*) FROM lof(t, 4, features => ['x0', 'x1']) WHERE abs(lof / lof_k4_published - 1) < 1e-7";
    assert_eq!(run(&ctx, sql).await.numbers(), [[Some(600.0)]]);

    for name in ["thyroid", "cardio", "shuttle"] {
        let ctx = with_tables(&[
            ("t", &format!("outlier/odds_{name}")),
            ("r", &format!("outlier/ref_lof_k20_{name}")),
        ])
        .await;
        let expected = run(&ctx, "SELECT id, lof_r_dbscan FROM r").await.numbers();
        assert_close(
            &run(&ctx, "SELECT id, lof FROM lof((SELECT * EXCLUDE (outlier) FROM t))")
                .await
                .numbers(),
            &expected,
            1e-9,
            name,
        );
    }
}

#[tokio::test]
#[ignore = "needs PKNN_REFERENCE_DATA"]
async fn pyod_benchmark() {
    for (name, published, tolerance) in
        [("cardio", [0.57357, 0.72363], 5e-5), ("shuttle", [0.5264, 0.6537], 1e-4)]
    {
        let ctx = with_tables(&[
            ("t", &format!("outlier/odds_{name}")),
            ("s", &format!("outlier/pyod_splits_{name}")),
        ])
        .await;
        let mut means = [0.0; 2];
        for trial in 0..10 {
            let [train, test] = [0, 1].map(|bit| {
                format!(
                    "(SELECT t.* REPLACE (outlier::TEXT AS outlier) FROM t JOIN s USING (id) WHERE (test_mask >> {trial}) % 2 = {bit})"
                )
            });
            let queries = [
                format!(
                    "SELECT lof, outlier::BOOLEAN FROM lof({test}, reference => {train}, include_ties => false, standardize => true)"
                ),
                format!(
                    "SELECT distance, outlier::BOOLEAN FROM pknn_join({test}, {train}, 5, keep => 'outlier', standardize => true) WHERE rank = 5"
                ),
            ];
            for (mean, sql) in means.iter_mut().zip(queries) {
                *mean += auc(&ctx, &sql).await / 10.0;
            }
        }
        assert!(
            means
                .iter()
                .zip(published)
                .all(|(mean, published)| (mean - published).abs() < tolerance),
            "{name}: {means:?}"
        );
    }
}

#[tokio::test]
#[ignore = "needs PKNN_REFERENCE_DATA"]
async fn dbscan_sizes() {
    let float32 = "(SELECT id, arrow_cast([x0, x1, x2, x3], 'List(Float32)') AS v FROM t)";
    let cases: [(_, _, _, &[usize], _); 5] = [
        ("cluster/iris", "t, 0.4, min_samples => 4".into(), 25, &[4, 36, 38, 47], None),
        ("cluster/iris", format!("{float32}, 0.4, min_samples => 4"), 26, &[4, 35, 38, 47], None),
        ("cluster/iris", "t, 0.42".into(), 29, &[36, 37, 48], None),
        (
            "copyleft/elki_3clusters_and_noise_2d",
            "t, 0.04, min_samples => 20".into(),
            29,
            &[50, 101, 150],
            Some(290),
        ),
        (
            "copyleft/elki_single_link_effect",
            "t, 11.5, min_samples => 120".into(),
            11,
            &[200, 203, 224],
            Some(163),
        ),
    ];
    for (file, arguments, noise, sizes, cores) in cases {
        let found = summary(file, &arguments).await;
        assert_eq!(
            (found.0, &found.1[..], cores.and(Some(found.2))),
            (noise, sizes, cores),
            "{file}"
        );
    }
    let (noise, sizes, cores) = summary(
        "research_only/chameleon_t4_8k",
        "t, 10, min_samples => 20, features => ['x0', 'x1']",
    )
    .await;
    assert_eq!((noise, sizes.len(), cores), (653, 6, 6345));
}

/// The noise, the clusters' sizes in ascending order, and the cores.
async fn summary(file: &str, arguments: &str) -> (usize, Vec<usize>, usize) {
    let sql = format!(
        "SELECT cluster_id IS NOT NULL, count(*), count(*) FILTER (WHERE is_core) FROM dbscan({arguments}) GROUP BY cluster_id"
    );
    let rows = run(&with_tables(&[("t", file)]).await, &sql).await.numbers();
    let column = |at: usize| rows.iter().map(move |row| row[at].unwrap() as usize);
    (column(1).next().unwrap(), column(1).skip(1).collect(), column(2).sum())
}
