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
    for (function, arguments) in SAMPLES {
        let call =
            format!("{function}_fit({ROWS}, {arguments}, partition_by => 'g', standardize => true");
        resumes(function, &format!("SELECT g, size, round(center[1], 6), iterations FROM {call}"))
            .await;
    }
}

const ARTICLES: &str = "'data/articles.parquet'";
const TERMS: &str = "ngrams => [1, 2], min_df => 12, stop_words => ['the', 'that']";

#[tokio::test]
async fn text_models_of_version_1_give_what_their_fits_do() {
    let ctx = session(2, 8192);
    for (call, arguments) in [
        ("SELECT id, unnest(vector['indices']), unnest(vector['values']) FROM vectorize", TERMS),
        (
            "SELECT id, topic_id, round(topic_weights[1], 6) FROM lda",
            "4, stop_words => 'english', max_df => 1.0",
        ),
    ] {
        let model = format!("'tests/stored/v1/{}.parquet'", call.rsplit(' ').next().unwrap());
        let stored = run(&ctx, &format!("{call}({ARTICLES}, model => {model})")).await.numbers();
        assert!(
            stored == run(&ctx, &format!("{call}({ARTICLES}, {arguments})")).await.numbers(),
            "{model}"
        );
    }
}

#[tokio::test]
async fn sparse_checkpoints_of_version_1_resume() {
    let vectors = format!("vectorize({ARTICLES}, stop_words => 'english')");
    for (sample, call) in [
        ("sparse_kmeans", format!("size, round(inertia, 6) FROM kmeans_fit({vectors}, 3")),
        (
            "sparse_fuzzy_kmeans",
            format!("size, round(center[1], 6) FROM fuzzy_kmeans_fit({vectors}, 3"),
        ),
        ("sparse_dirichlet", format!("size, round(weight, 6) FROM dirichlet_fit({vectors}")),
        ("lda", format!("topic_id, round(weight, 6) FROM lda_fit({ARTICLES}, 3, max_df => 1.0")),
    ] {
        resumes(sample, &format!("SELECT {call}")).await;
    }
}

/// `unclosed` is a query that lacks its last arguments.
async fn resumes(sample: &str, unclosed: &str) {
    let (ctx, folder) = (session(2, 8192), tempfile::tempdir().unwrap());
    std::fs::copy(
        format!("tests/stored/v1/{sample}.checkpoint"),
        folder.path().join("checkpoint.pknn"),
    )
    .unwrap();
    let fit = |more: String| format!("{unclosed}, restarts => 2, max_iter => 30, tol => 0{more})");
    let resumed = run(&ctx, &fit(format!(", checkpoint => '{}'", folder.path().display()))).await;
    assert!((1..30).contains(&resumed.counter("passes")), "{sample}");
    // The call has no metric, and the checkpoint keeps the one that it began with.
    let metric = if sample.ends_with("kmeans") { ", metric => 'euclidean'" } else { "" };
    let [resumed, fresh] = [resumed, run(&ctx, &fit(metric.into())).await].map(|it| it.numbers());
    if sample != "dirichlet" {
        return assert_eq!(resumed, fresh);
    }
    // A fresh fit has another prior, which moves its centres a little.
    let is_close = |(a, b): (&Option<f64>, &Option<f64>)| (a.unwrap() - b.unwrap()).abs() < 0.01;
    assert!(
        resumed.len() == fresh.len()
            && resumed.iter().flatten().zip(fresh.iter().flatten()).all(is_close)
    );
}

#[tokio::test]
async fn a_balance_model_of_version_1_continues() {
    use crate::balance::{ROWS, SETTINGS};
    let ctx = session(2, 8192);
    // The sample is the fit of the other rows.
    let stored = format!(
        "balance((SELECT * FROM {ROWS} WHERE id >= 2600), model => 'tests/stored/v1/balance.parquet')"
    );
    let parts = async |call: &str| {
        run(&ctx, &format!("SELECT id, part FROM {call} WHERE id >= 2600")).await.numbers()
    };
    assert!(parts(&stored).await == parts(&format!("balance({ROWS}, {SETTINGS})")).await);
}

#[tokio::test]
async fn models_of_version_2_label_as_they_did() {
    let ctx = session(2, 8192);
    let vectors = format!("vectorize({ARTICLES}, min_df => 12)");
    for (sample, rows) in [("kmeans", "'data/points.parquet'"), ("sparse_kmeans", &vectors)] {
        let model = format!("tests/stored/v2/{sample}.parquet");
        ctx.register_parquet(sample, &model, Default::default()).await.unwrap();
        let labels = format!(
            "SELECT cluster_id, count(*) FROM kmeans({rows}, model => '{model}') WHERE cluster_id >= 0 GROUP BY 1"
        );
        let sizes = run(&ctx, &format!("SELECT cluster_id, size FROM {sample}")).await.numbers();
        assert_eq!(run(&ctx, &labels).await.numbers(), sizes, "{sample}");
    }
    let returning = "SELECT patient, part FROM balance(
        (SELECT value AS patient, 0 AS x FROM range(8)), model => 'tests/stored/v2/balance.parquet')";
    let parts = run(&ctx, returning).await.numbers().into_iter().map(|row| row[1].unwrap());
    assert_eq!(Vec::from_iter(parts), [0.0, 0.0, 2.0, 1.0, 3.0, 1.0, 3.0, 2.0]);
}
