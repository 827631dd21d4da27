//! Vectors of two vocabularies are never compared.

use crate::command::{pknn, success};
use crate::fixtures::{error_of, run, session};

/// Each has four terms, so only their terms tell them apart.
const TABLES: &str =
    "CREATE TABLE food(id INT, body TEXT) AS VALUES (1, 'apple pie'), (2, 'plum jam');
    CREATE TABLE money(id INT, body TEXT) AS VALUES (1, 'bank loan'), (2, 'tax form')";

#[tokio::test]
async fn two_fits_are_refused_unless_their_terms_are_the_same() {
    let ctx = session(2, 8192);
    for table in TABLES.split(';') {
        run(&ctx, table).await;
    }
    for call in [
        "pknn_join(vectorize(food), OTHER, 1)",
        "lof(vectorize(food), 1, reference => OTHER)",
        "pknn((SELECT * FROM vectorize(food) UNION ALL SELECT * FROM OTHER), 1)",
        "kmeans(OTHER, model => kmeans_fit(vectorize(food), 2))",
        "kmeans(OTHER, init => kmeans_fit(vectorize(food), 2))",
        "(SELECT distance(a.vector, b.vector) FROM vectorize(food) a, OTHER b)",
    ] {
        let sql = |other| format!("SELECT * FROM {}", call.replace("OTHER", other));
        for other in [
            "vectorize(money)",
            "vectorize(food, model => vectorize_fit((SELECT 'a b jam pie' AS body)))",
        ] {
            let error = error_of(&ctx, &sql(other)).await;
            assert!(error.contains("vectorize_fit") && error.contains("model =>"), "{error}");
        }
        for same in [
            "vectorize(food)",
            "vectorize((SELECT 3 AS id, 'jam' AS body), model => vectorize_fit(food))",
        ] {
            assert!(!run(&ctx, &sql(same)).await.batches.is_empty());
        }
    }
}

#[test]
fn stored_vectors_and_models_remember_their_vocabulary() {
    let folder = tempfile::tempdir().unwrap();
    // Each in a process of its own.
    let run = |sql: &str| pknn(&["-c", TABLES, "-c", sql]).current_dir(&folder).output().unwrap();
    for (file, query) in [
        ("terms", "vectorize_fit(food)"),
        ("other_terms", "vectorize_fit(money)"),
        ("food", "vectorize(food)"),
        ("money", "vectorize(money)"),
        ("by_terms", "vectorize(food, model => 'terms.parquet')"),
        ("by_other_terms", "vectorize(money, model => 'other_terms.parquet')"),
        ("model", "kmeans_fit(vectorize(food), 2)"),
        ("model_of_file", "kmeans_fit('food.parquet', 2)"),
    ] {
        success(run(&format!("COPY (SELECT * FROM {query}) TO '{file}.parquet'")));
    }
    for call in [
        "pknn_join('food.parquet', 'money.parquet', 1)",
        "pknn_join('by_terms.parquet', 'by_other_terms.parquet', 1)",
        "pknn_join('by_terms.parquet', vectorize(money), 1)",
        "pknn('by_*.parquet', 1)",
        "kmeans(vectorize(money), model => 'model.parquet')",
        "kmeans('money.parquet', model => 'model.parquet')",
        "kmeans('money.parquet', model => 'model_of_file.parquet')",
    ] {
        let error = String::from_utf8(run(&format!("SELECT * FROM {call}")).stderr).unwrap();
        assert!(error.contains("fitted apart"), "{call}: {error}");
    }
    for call in [
        "pknn_join('food.parquet', 'by_terms.parquet', 1)",
        "kmeans(vectorize(food), model => 'model.parquet')",
        "kmeans('by_terms.parquet', model => 'model.parquet')",
        "kmeans('food.parquet', model => 'model_of_file.parquet')",
        "kmeans(vectorize(food, model => (SELECT * FROM 'terms.parquet' WHERE term <> 'pie')), model => 'model.parquet')",
    ] {
        success(run(&format!("SELECT * FROM {call}")));
    }
    assert!(success(run("SELECT metric FROM 'model_of_file.parquet'")).contains("cosine"));
}
