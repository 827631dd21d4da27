//! What earlier releases stored still opens. The files in `tests/stored/` are never rewritten.

use crate::fixtures::{run, session};

/// Each function, and the arguments with which its samples were made.
const SAMPLES: [(&str, &str); 3] = [
    ("kmeans", "k => 3"),
    ("fuzzy_kmeans", "k => 3, fuzziness => 1.5"),
    ("dirichlet", "alpha => 2"),
];
const ROWS: &str = "(SELECT *, id % 2 AS g FROM random_points(9000, 2, clusters => 3, noise => 0))";

#[tokio::test]
async fn models_of_version_1_label_as_they_did() {
    let ctx = session(2, 8192);
    for (function, _) in SAMPLES {
        let model = format!("'tests/stored/v1/{function}.parquet'");
        let labels = format!(
            "SELECT g, cluster_id, count(*) FROM {function}({ROWS}, model => {model}) GROUP BY 1, 2"
        );
        ctx.register_parquet(function, model.trim_matches('\''), Default::default()).await.unwrap();
        let sizes =
            run(&ctx, &format!("SELECT g, cluster_id, size FROM {function}")).await.numbers();
        assert!(sizes.len() == 6 && run(&ctx, &labels).await.numbers() == sizes, "{function}");
    }
}

#[tokio::test]
async fn checkpoints_of_version_1_resume() {
    let ctx = session(2, 8192);
    for (function, arguments) in SAMPLES {
        let folder = tempfile::tempdir().unwrap();
        let sample = format!("tests/stored/v1/{function}.checkpoint");
        std::fs::copy(sample, folder.path().join("checkpoint.pknn")).unwrap();
        let fit = |more: String| {
            format!(
                "SELECT g, size, round(center[1], 6), iterations FROM {function}_fit({ROWS}, {arguments},
                partition_by => 'g', standardize => true, restarts => 2, max_iter => 30, tol => 0{more})"
            )
        };
        let resumed =
            run(&ctx, &fit(format!(", checkpoint => '{}'", folder.path().display()))).await;
        assert!((1..30).contains(&resumed.counter("passes")), "{function}");
        assert_eq!(resumed.numbers(), run(&ctx, &fit(String::new())).await.numbers());
    }
}
