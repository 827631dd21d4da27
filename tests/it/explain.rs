//! What DataFusion's optimiser and `EXPLAIN` see of a call.

use datafusion::physical_plan::{StatisticsArgs, StatisticsContext};

use crate::fixtures::{error_of, run, session};

#[tokio::test]
async fn explain_runs_no_inner_call() {
    let ctx = session(2, 100);
    // Running either fails, on the row with id 5.
    let points = "(SELECT id, x0 + 1 / (id - 5) AS x0, x1 FROM random_points(9, 2))";
    let documents = "(SELECT id, 'word ' || (1 / (id - 5)) AS body FROM random_points(9, 1))";
    run(&ctx, "CREATE TABLE d AS SELECT 0 AS id, 'word' AS body").await;
    run(&ctx, "CREATE TABLE m AS SELECT * FROM kmeans_fit(vectorize(d), 1)").await;
    for call in [
        format!("kmeans(random_points(9, 2), model => kmeans_fit({points}, 2))"),
        format!("kmeans(random_points(9, 2), init => kmeans_fit({points}, 2))"),
        format!("balance(random_points(9, 2), model => balance_fit({points}, 2))"),
        format!("vectorize(d, model => vectorize_fit({documents}))"),
        format!("lda(d, model => lda_fit({documents}, 1))"),
        format!("kmeans(vectorize({documents}), model => m)"),
    ] {
        let plan = run(&ctx, &format!("EXPLAIN SELECT * FROM {call}")).await.text();
        assert!(
            plan.contains("physical_plan ")
                && plan.contains("ScanChunksExec") | plan.contains(" ScanExec"),
            "{plan}"
        );
        assert!(
            error_of(&ctx, &format!("SELECT * FROM {call}")).await.contains("Divide by zero"),
            "{call}"
        );
    }
}

#[tokio::test]
async fn explain_analyze_shows_what_every_input_did() {
    let ctx = session(2, 100);
    let input = "(SELECT * FROM random_points(900, 2) WHERE id % 100 < 7)";
    run(&ctx, "CREATE TABLE m AS SELECT * FROM kmeans_fit(random_points(9, 2), 2)").await;
    for call in [
        format!("pknn({input}, 1)"),
        format!("kmeans({input}, model => m)"),
        format!("kmeans(random_points(9, 2), model => kmeans_fit({input}, 2))"),
        format!("lof(kmeans({input}, 2), 3)"),
    ] {
        let plan = run(&ctx, &format!("EXPLAIN ANALYZE SELECT * FROM {call}")).await.text();
        let filters = Vec::from_iter(plan.lines().filter(|line| line.contains("FilterExec")));
        assert!(filters.len() == 1 && filters[0].contains("metrics=[output_rows=63,"), "{plan}");
    }
}

#[tokio::test]
async fn the_optimiser_is_told_about_how_many_rows_come() {
    let ctx = session(2, 100);
    for (call, rows) in [
        ("pknn(P, 5)", Some(4500)),
        ("lsh_knn(P, 5)", Some(4500)),
        ("pknn_join(random_points(7, 2), P, 3)", Some(21)),
        ("pknn(P, max_distance => 1)", None),
        ("lof(P)", Some(900)),
        ("lof(random_points(7, 2), reference => P)", Some(7)),
        ("dbscan(kmeans(P, 3, prefix => 'k_'), 1)", Some(900)),
        ("kmeans_fit(P, 3)", Some(3)),
        ("kmeans(P, model => kmeans_fit(P, 3))", Some(900)),
        ("balance(P, 3)", Some(900)),
    ] {
        let sql = format!("SELECT * FROM {}", call.replace('P', "random_points(900, 2)"));
        let plan = ctx.sql(&sql).await.unwrap().create_physical_plan().await.unwrap();
        let statistics = StatisticsContext::new().compute(&*plan, &StatisticsArgs::new()).unwrap();
        assert_eq!(statistics.num_rows.get_value().copied(), rows, "{call}");
        assert_ne!(statistics.num_rows.is_exact(), Some(true));
    }
}
