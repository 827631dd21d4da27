//! `kmeans`, `fuzzy_kmeans` and `dirichlet`, on more rows than one chunk holds.

use crate::command::{pknn, success};
use crate::fixtures::{run, session};
use crate::per_row::same_everywhere;

/// Each function, its arguments, and the number that it adds beside `cluster_id`.
const FUNCTIONS: [(&str, &str, &str); 3] = [
    ("kmeans", "7, max_iter => 6", "distance"),
    ("fuzzy_kmeans", "4, max_iter => 4, fuzziness => 1.5", "memberships[2]"),
    ("dirichlet", "max_iter => 5", "probability"),
];

/// Two large groups, many small ones, and unusable rows.
const GROUPED: &str = "(SELECT id, CASE WHEN id % 101 > 0 THEN x0 END AS x0, x1,
    CASE WHEN id % 10 > 0 THEN id % 3 / 2 ELSE 2 + id % 370 END AS g FROM random_points(22000, 2, clusters => 5))";

#[tokio::test]
async fn models_have_the_same_bits_for_any_threads_and_row_order() {
    for (function, arguments, _) in FUNCTIONS {
        let mut models = Vec::new();
        for (threads, batch_size, order) in [(1, 8192, "id"), (2, 500, "x1"), (5, 3000, "id DESC")]
        {
            let ctx = session(threads, batch_size);
            run(&ctx, &format!("CREATE TABLE t AS SELECT * FROM {GROUPED} ORDER BY {order}")).await;
            let fit =
                |more| format!("{function}_fit(t, {arguments}, features => ['x0', 'x1']{more})");
            let (whole, grouped) =
                (fit(", restarts => 2"), fit(", partition_by => 'g', standardize => true"));
            models.push([
                run(&ctx, &format!("SELECT * FROM {whole} ORDER BY cluster_id")).await.text(),
                run(&ctx, &format!("SELECT * FROM {grouped} ORDER BY g, cluster_id")).await.text(),
            ]);
        }
        assert!(models.iter().all(|model| *model == models[0]), "{function}");
    }
}

#[tokio::test]
async fn labels_are_the_same_spilled_and_on_workers() {
    let plain = FUNCTIONS.map(|(function, arguments, measure)| {
        format!("SELECT id, cluster_id, {measure} FROM {function}(random_points(70000, 2, clusters => 5), {arguments})")
    });
    same_everywhere(plain).await;
    let grouped = "7, partition_by => 'g', standardize => true, max_iter => 5";
    let [fitted, applied, _] = same_everywhere([
        format!("SELECT id, cluster_id, distance FROM kmeans({GROUPED}, {grouped})"),
        format!("SELECT id, cluster_id, distance FROM kmeans({GROUPED}, model => kmeans_fit({GROUPED}, {grouped}))"),
        format!("SELECT g, cluster_id, center[1], inertia FROM kmeans_fit({GROUPED}, {grouped})"),
    ])
    .await;
    assert!(fitted == applied && fitted.len() == 22000);
}

#[tokio::test]
async fn a_stored_model_labels_as_its_fit_does_and_counts_those_labels() {
    let (ctx, folder) = (session(2, 1000), tempfile::tempdir().unwrap());
    let path = format!("'{}'", folder.path().join("model.parquet").display());
    for (function, arguments, measure) in FUNCTIONS {
        let arguments = format!("{arguments}, partition_by => 'g', standardize => true");
        run(
            &ctx,
            &format!("COPY (SELECT * FROM {function}_fit({GROUPED}, {arguments})) TO {path}"),
        )
        .await;
        let labels = |arguments: &str| {
            format!("SELECT id, cluster_id, {measure} FROM {function}({GROUPED}, {arguments})")
        };
        let fitted = run(&ctx, &labels(&arguments)).await.numbers();
        assert!(
            run(&ctx, &labels(&format!("model => {path}"))).await.numbers() == fitted,
            "{function}"
        );

        let counts = format!(
            "SELECT g, cluster_id, count(*) FROM {function}({GROUPED}, model => {path}) WHERE x0 IS NOT NULL GROUP BY 1, 2"
        );
        let sizes = format!(
            "SELECT g, cluster_id, size FROM {function}_fit({GROUPED}, {arguments}) WHERE size > 0"
        );
        assert_eq!(run(&ctx, &counts).await.numbers(), run(&ctx, &sizes).await.numbers());
    }
}

#[tokio::test]
async fn a_model_survives_json() {
    let (ctx, folder) = (session(2, 1000), tempfile::tempdir().unwrap());
    let (rows, path) = ("random_points(500, 2)", folder.path().join("model.json"));
    run(&ctx, &format!("COPY (SELECT * FROM kmeans_fit({rows}, 3)) TO '{}'", path.display())).await;
    ctx.register_json("stored", path.to_str().unwrap(), Default::default()).await.unwrap();
    let labels =
        |arguments| format!("SELECT id, cluster_id, distance FROM kmeans({rows}, {arguments})");
    let stored = run(&ctx, &labels("model => stored")).await.numbers();
    assert!(stored == run(&ctx, &labels("3")).await.numbers());
}

#[tokio::test]
async fn a_group_gets_the_model_that_it_would_alone() {
    let ctx = session(3, 1000);
    for ((function, arguments, _), group) in
        FUNCTIONS.into_iter().flat_map(|it| [(it, 1), (it, 12)])
    {
        let (select, arguments) = (
            "SELECT cluster_id, size, center[1], center[2]",
            format!("{arguments}, standardize => true"),
        );
        let within = format!(
            "{select} FROM {function}_fit({GROUPED}, {arguments}, partition_by => 'g') WHERE g = {group}"
        );
        let alone = format!(
            "{select} FROM {function}_fit((SELECT id, x0, x1 FROM {GROUPED} WHERE g = {group}), {arguments})"
        );
        assert_eq!(run(&ctx, &within).await.numbers(), run(&ctx, &alone).await.numbers());
    }
}

#[tokio::test]
async fn chained_fits_equal_resident_iterations_which_scan_once() {
    let (ctx, rows) = (session(2, 8192), "random_points(9000, 3)");
    let first = format!("(SELECT id, [x0, x1, x2] AS center FROM {rows} WHERE id < 20)");
    let fit = |init: String, iterations| {
        format!("kmeans_fit({rows}, init => {init}, max_iter => {iterations}, tol => 0)")
    };
    let centers = |model| format!("SELECT cluster_id, center[1], center[3], inertia FROM {model}");
    let resident = run(&ctx, &centers(fit(first.clone(), 3))).await;
    assert_eq!(
        resident.numbers(),
        run(&ctx, &centers(fit(fit(fit(first, 1), 1), 1))).await.numbers()
    );
    assert_eq!([resident.counter("rows"), resident.counter("passes")], [9000, 4]);
}

#[tokio::test]
async fn applying_a_model_streams() {
    let sql = "SELECT cluster_id FROM kmeans(random_points(1e12, 2), model => kmeans_fit(random_points(9, 2), 1)) LIMIT 2";
    assert_eq!(run(&session(2, 8192), sql).await.numbers(), [[Some(0.0)]; 2]);
}

#[test]
fn the_command_warns_of_a_doubtful_fit() {
    let few = "(SELECT value % 2 AS g, value / 2 * 1.0 AS x FROM range(5))";
    for (call, warning) in [
        (
            "kmeans(random_points(900, 2), 9, max_iter => 1) LIMIT 1".into(),
            "kmeans: the fit did not converge.",
        ),
        (
            "fuzzy_kmeans_fit(random_points(500, 60, clusters => 0), 5, fuzziness => 2)".into(),
            "collapsed to about 1/k",
        ),
        ("kmeans((VALUES (0), (0), (0), (5), (9)), 4)".into(), "fewer distinct rows than k."),
        (
            format!("kmeans({few}, 3, partition_by => 'g')"),
            "fewer distinct rows than k in 1 of the groups",
        ),
        (
            format!(
                "kmeans((SELECT 2 AS g, 0 AS x), model => kmeans_fit({few}, 1, partition_by => 'g'))"
            ),
            "model lacks, with NULL results: 1",
        ),
    ] {
        let output = pknn(&["-c", &format!("SELECT * FROM {call}")]).output().unwrap();
        let messages = String::from_utf8_lossy(&output.stderr).into_owned();
        success(output);
        assert!(
            messages.contains(warning) && messages.matches("warning").count() == 1,
            "{call}: {messages}"
        );
    }
}
