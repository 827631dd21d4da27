//! What passes through a call has the types and values of its subquery run alone.

use proptest::prelude::*;

use crate::fixtures::{block_on, run, seeded, session};

/// The values of each list have one type in common.
const KINDS: [&[&str]; 4] = [
    &["10", "10.99", "0.5::REAL", "3::TINYINT", "1.25::DECIMAL(5, 2)", "5000000000", "NULL"],
    &["DATE '2026-01-05'", "TIMESTAMP '2026-01-05 10:30:00.5'", "NULL"],
    &["7", "'007'", "arrow_cast('b', 'LargeUtf8')", "NULL"],
    &["[1]", "[0.5, 2]", "NULL"],
];
/// Each has `A` and `B` for two values.
const FORMS: [&str; 4] = [
    "SELECT 0 AS id, 0 AS x, A AS v UNION ALL SELECT 1, 0.5, B",
    "SELECT id, x, v FROM (SELECT 0 AS id, A AS v, 0 AS x UNION ALL BY NAME SELECT 0.5 AS x, 1 AS id, B AS v)",
    "SELECT value AS id, CASE WHEN value = 0 THEN 0 ELSE 0.5 END AS x, CASE WHEN value = 0 THEN A ELSE B END AS v FROM range(2)",
    "SELECT id, max(x) AS x, first_value(v) AS v FROM (SELECT 0 AS id, 0 AS x, A AS v UNION ALL SELECT 1, 0.5, B) GROUP BY id",
];
const CALLS: [&str; 6] = [
    "lof(t, 1, features => 'x')",
    "dbscan(t, 1, features => 'x')",
    "kmeans(lof(t, 1, features => 'x'), 1, features => 'x')",
    "balance(t, 2, features => 'x')",
    "pknn(t, 1, features => 'x', keep => ['x', 'v'])",
    "pknn_join(t, t, 1, features => 'x', keep => 'x', partition_by => 'v')",
];

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn no_type_or_value_changes(
        kind in 0..KINDS.len(),
        [a, b] in any::<[prop::sample::Index; 2]>(),
        form in prop::sample::select(&FORMS[..]),
        call in prop::sample::select(&CALLS[..]),
    ) {
        let values = form.replace(" A ", &format!(" {} ", a.get(KINDS[kind])));
        let values = values.replace(", B", &format!(", {}", b.get(KINDS[kind]))).replace("ELSE B", &format!("ELSE {}", b.get(KINDS[kind])));
        let (ctx, sql) = (session(2, 8192), |from| {
            format!("WITH t AS ({values}) SELECT id, x, v, arrow_typeof(x) AS a, arrow_typeof(v) AS b FROM {from} ORDER BY id")
        });
        // DataFusion itself refuses some pairs in some forms.
        let alone = block_on(crate::fixtures::try_run(&ctx, &sql("t")));
        prop_assume!(alone.is_ok());
        prop_assert_eq!(block_on(run(&ctx, &sql(call))).text(), alone.unwrap().text(), "{}", values);
    }
}

#[tokio::test]
async fn an_id_keeps_its_digits() {
    let sql = "SELECT id, distance FROM pknn((SELECT 1 AS id, 0 AS x UNION ALL SELECT '007', 0.5), 1) WHERE id <> '1'";
    let text = run(&session(2, 8192), sql).await.text();
    assert!(text.contains("| 007 | 0.5 "), "{text}");
}
