//! Reuters-21578. Set `PKNN_REFERENCE_DATA` and pass `--ignored`.

use std::collections::HashMap;

use datafusion::prelude::SessionContext;

use crate::fixtures::{run, session};
use crate::reference::reference;

async fn reuters() -> SessionContext {
    let ctx = session(2, 8192);
    ctx.register_parquet("reuters", reference("research_only/reuters21578"), Default::default())
        .await
        .unwrap();
    ctx
}

/// Normalised mutual information with the topics of the articles that have exactly one.
async fn nmi(label: &str, call: &str) -> f64 {
    let sql = format!(
        "SELECT {label}, dense_rank() OVER (ORDER BY topics[1]) FROM {call} WHERE cardinality(topics) = 1 AND {label} IS NOT NULL"
    );
    let rows = run(&reuters().await, &sql).await.numbers();
    let entropy = |columns: &[usize]| {
        let mut shares = HashMap::new();
        for row in &rows {
            let key: Vec<_> = columns.iter().map(|&column| row[column].unwrap() as i64).collect();
            *shares.entry(key).or_insert(0.0) += 1.0 / rows.len() as f64;
        }
        shares.values().map(|share: &f64| -share * share.ln()).sum::<f64>()
    };
    2.0 - 2.0 * entropy(&[0, 1]) / (entropy(&[0]) + entropy(&[1]))
}

#[tokio::test]
#[ignore = "needs PKNN_REFERENCE_DATA"]
async fn identical_bodies_are_neighbours_at_distance_zero() {
    let ctx = reuters().await;
    let equal = run(
        &ctx,
        "SELECT a.id, b.id FROM reuters a JOIN reuters b ON a.body = b.body AND a.id < b.id",
    )
    .await
    .numbers();
    let sql = "SELECT id, neighbor_id FROM pknn(vectorize(reuters), max_distance => 0, metric => 'cosine', keep => 'body')
        WHERE id < neighbor_id AND body = neighbor_body";
    assert!(equal.len() > 250);
    assert_eq!(run(&ctx, sql).await.numbers(), equal);
}

#[tokio::test]
#[ignore = "needs PKNN_REFERENCE_DATA"]
async fn clusters_and_topics_follow_the_editors_labels() {
    let kmeans =
        nmi("cluster_id", "kmeans(vectorize(reuters, ngrams => [1, 2], min_df => 3), 88)").await;
    let lda = nmi("topic_id", "lda(reuters, 10, stop_words => 'english', min_df => 3)").await;
    assert!(kmeans >= 0.38 && lda >= 0.42, "{kmeans} {lda}");
}

#[tokio::test]
#[ignore = "needs PKNN_REFERENCE_DATA"]
async fn topics_lack_the_commonest_words_by_default() {
    let sql = "SELECT count(*) FILTER (WHERE term IN ('the', 'of', 'to', 'said')), count(*) FILTER (WHERE term = 'oil')
        FROM lda_fit(reuters, 2, max_iter => 1)";
    assert_eq!(run(&reuters().await, sql).await.numbers(), [[Some(0.0), Some(2.0)]]);
}
