//! `vectorize` and `lda`, on more documents than one block or chunk holds.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use pknn_kernels::random::Draws;

use crate::cluster::coordinator_of;
use crate::fixtures::{error_of, run, session, write_parquet};
use crate::per_row::same_within;
use crate::workers::{WorkerProcess, urls};

/// Each has common words of one of three subjects, and `rare` ones. Some have none.
fn documents(rows: u64, rare: usize) -> Vec<Vec<String>> {
    let document = |row| {
        let mut draws = Draws::new(0, 0, row);
        let word = |at| match (at < rare, draws.uniform()) {
            (true, x) => format!("r{}", (x * 1e5) as u32),
            (false, x) => format!("s{}w{}", row % 3, (x * x * 20.0) as u32),
        };
        (0..if row % 97 == 0 { 0 } else { rare + 6 }).map(word).collect()
    };
    (0..rows).map(document).collect()
}

/// Returns the quoted path. The column of ids is called `id_name`.
fn write(folder: &Path, id_name: &str, documents: &[Vec<String>]) -> String {
    let texts = documents.iter().map(|words| words.join(", ").to_uppercase());
    let batch = RecordBatch::try_from_iter([
        (id_name, Arc::new(Int64Array::from_iter_values(0..documents.len() as i64)) as ArrayRef),
        ("body", Arc::new(StringArray::from_iter_values(texts))),
    ]);
    let path = folder.join("documents.parquet");
    write_parquet(&path, &batch.unwrap(), 500);
    format!("'{}'", path.display())
}

#[tokio::test]
async fn vectors_follow_the_definition_in_memory_spilled_and_on_workers() {
    let (folder, documents) = (tempfile::tempdir().unwrap(), documents(6000, 25));
    let pairs = |words: &[String]| words.windows(2).map(|pair| pair.join(" ")).collect::<Vec<_>>();
    let terms: Vec<_> =
        documents.iter().map(|words| [words.clone(), pairs(words)].concat()).collect();
    let (mut counts, usable) =
        (BTreeMap::new(), terms.iter().filter(|terms| !terms.is_empty()).count() as f64);
    for term in terms.iter().flat_map(BTreeSet::from_iter) {
        *counts.entry(term).or_insert(0.0) += 1.0;
    }
    counts.retain(|_, count| (6.0..=0.2 * usable).contains(count));
    let vocabulary: BTreeMap<_, _> =
        counts.into_iter().zip(0..).map(|((term, count), id)| (term, (id, count))).collect();
    let mut expected = Vec::new();
    for (row, terms) in (0..).zip(&terms) {
        let mut weights = BTreeMap::new();
        for &(id, count) in terms.iter().filter_map(|term| vocabulary.get(term)) {
            *weights.entry(id).or_insert(0.0) += ((1.0 + usable) / (1.0 + count)).ln() + 1.0;
        }
        let length = weights.values().map(|weight| weight * weight).sum::<f64>().sqrt();
        expected.extend(
            weights.into_iter().map(|(id, weight)| [row.into(), id.into(), weight / length]),
        );
    }

    let (rows, options) =
        (write(folder.path(), "id", &documents), "ngrams => [1, 2], min_df => 6, max_df => 0.2");
    let entries = |arguments: &str| {
        format!(
            "SELECT id, unnest(vector['indices']), unnest(vector['values']) FROM vectorize({rows}, {arguments})"
        )
    };
    let [fitted, applied] = same_within(
        3 << 20,
        [entries(options), entries(&format!("model => vectorize_fit({rows}, {options})"))],
    )
    .await;
    assert!(fitted == applied && fitted.len() == expected.len());
    let is_close =
        |(found, expected): (&Option<f64>, &f64)| (found.unwrap() - expected).abs() < 1e-14;
    assert!(fitted.iter().flatten().zip(expected.iter().flatten()).all(is_close));
}

#[tokio::test]
async fn topics_are_the_same_spilled_on_workers_and_from_a_model() {
    let folder = tempfile::tempdir().unwrap();
    let rows = write(folder.path(), "id", &documents(50_000, 12));
    let fit = format!("{rows}, 3, min_df => 40, max_iter => 4");
    let labels = "SELECT id, topic_id, topic_weights[2], length(body) FROM lda";
    let [fitted, applied, sums] = same_within(
        12 << 20,
        [
            format!("{labels}({fit})"),
            format!("{labels}({rows}, model => (SELECT * FROM lda_fit({fit}) ORDER BY weight))"),
            format!("SELECT round(sum(weight), 9), count(*) FROM lda_fit({fit}) GROUP BY topic_id"),
        ],
    )
    .await;
    assert!(fitted == applied && fitted.len() == 50_000);
    assert_eq!(sums, [[Some(1.0), Some(60.0)]; 3]);
    let topics: BTreeSet<_> =
        (0..).zip(&fitted).filter_map(|(id, row)| Some((id % 3, row[1]? as i64))).collect();
    assert_eq!(topics.len(), 3, "each subject has one topic");
}

#[tokio::test]
async fn documents_without_ids_keep_their_numbers_in_an_outer_call() {
    let (folder, workers) =
        (tempfile::tempdir().unwrap(), [(); 2].map(|()| WorkerProcess::start(&[])));
    let rows = write(folder.path(), "position", &documents(4000, 40));
    let sql = format!(
        "SELECT count(*), sum(abs(id - position)) FROM pknn(vectorize({rows}), 1, keep => 'position', keep_unmatched => true)"
    );
    for ctx in [session(3, 100), coordinator_of(&urls(&workers))] {
        assert_eq!(run(&ctx, &sql).await.numbers(), [[Some(4000.0), Some(0.0)]]);
    }
}

#[tokio::test]
async fn a_checkpoint_of_other_terms_is_refused() {
    let (ctx, folder) = (session(2, 8192), tempfile::tempdir().unwrap());
    let call = |more: &str| {
        format!(
            "SELECT term FROM lda_fit('data/articles.parquet', 4, checkpoint => '{}'{more})",
            folder.path().display()
        )
    };
    assert!(run(&ctx, &call("")).await.counter("passes") > 0);
    assert_eq!(run(&ctx, &call("")).await.counter("passes"), 0);
    for (more, reason) in [
        (", stop_words => 'english'", "stop_words => [], not 'english'"),
        (", eta => 0.5", "eta => 0.25, not 0.5"),
        (", text => 'subject'", "is of other data"),
    ] {
        assert!(error_of(&ctx, &call(more)).await.contains(reason), "{reason}");
    }
}

#[tokio::test]
async fn a_stored_model_drops_just_what_its_fit_dropped() {
    let ctx = session(2, 8192);
    let rows = "(SELECT 'An e-mail by mail' AS body)";
    // Both are of vectorize_fit(rows, weighting => 'counts', stop_words => ['e-mail']).
    for (version, counts) in [("v1", &[1.0, 1.0, 1.0, 2.0][..]), ("v2", &[1.0, 1.0, 1.0])] {
        let model = format!("'tests/stored/{version}/stop_words.parquet'");
        let sql =
            format!("SELECT unnest(vector['values']) FROM vectorize({rows}, model => {model})");
        let found = run(&ctx, &sql).await.numbers().concat();
        assert_eq!(found.into_iter().flatten().collect::<Vec<_>>(), counts, "{version}");
    }
}
