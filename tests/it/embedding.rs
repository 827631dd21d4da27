//! pknn as a guest in a host's session.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::{collect, common};
use datafusion::prelude::{DataFrame, SessionContext, col, lit};
use futures::future::try_join_all;
use pknn::Options;
use tokio::task::LocalSet;

use crate::cluster::coordinator_of;
use crate::fixtures::{Outcome, error_of, run, session};
use crate::workers::{WorkerProcess, urls};

const PLACES: &str = "data/points.parquet";

async fn rows_of(frame: DataFrame) -> Outcome {
    let plan = frame.create_physical_plan().await.unwrap();
    Outcome { batches: collect(plan.clone(), frame.task_ctx().into()).await.unwrap(), plan }
}

#[tokio::test]
async fn a_call_without_sql_gives_the_rows_of_the_one_with() {
    let ctx = session(2, 100);
    let points = pknn::call("random_points").session(&ctx).arg("rows", 300).arg("dims", 2_usize);
    let points = points.build().unwrap();
    ctx.register_table("t", points.clone().into_view()).unwrap();
    let few = points.clone().filter(col("id").lt(lit(20))).unwrap();
    let places = pknn::call("pknn_join").input(few.clone()).input(PLACES).arg("k", 1);
    for (call, sql) in [
        (pknn::call("lof").input(points.clone()).arg("k", 20), "lof(t, 20)"),
        (
            pknn::call("dbscan").arg("eps", 9.5).arg("features", ["x1"]).input(points.clone()),
            "dbscan(t, 9.5, features => 'x1')",
        ),
        (
            pknn::call("LOF").input(few).arg("reference", points).arg("standardize", true),
            "lof((SELECT * FROM t WHERE id < 20), reference => t, standardize => true)",
        ),
        (
            places.arg("base_features", vec!["lon", "lat"]).arg("metric", "manhattan"),
            "pknn_join((SELECT * FROM t WHERE id < 20), 'data/points.parquet', 1, base_features => ['lon', 'lat'], metric => 'manhattan')",
        ),
    ] {
        let expected = run(&ctx, &format!("SELECT * FROM {sql}")).await.numbers();
        assert!(
            expected.len() >= 20 && rows_of(call.build().unwrap()).await.numbers() == expected,
            "{sql}"
        );
    }
}

#[tokio::test]
async fn a_value_of_a_call_stays_a_value() {
    let ctx = session(1, 100);
    let points = ctx.sql("SELECT * FROM random_points(9, 2)").await.unwrap();
    let call = || pknn::call("lof").input(points.clone());
    let odd = "x') --";
    assert!(
        call()
            .arg("prefix", odd)
            .build()
            .unwrap()
            .schema()
            .has_column_with_unqualified_name(&format!("{odd}lof"))
    );
    for (call, message) in [
        (call().arg("k", "3"), "lof: k cannot be"),
        (call().arg("k", points.clone()), "lof: k cannot be a table"),
        (call().arg("kk", 3), "unknown argument 'kk'"),
        (pknn::call("lof").input(PLACES), "needs .session(&ctx)"),
        (pknn::call("loaf").input(points.clone()), "no function 'loaf'"),
    ] {
        let error = call.build().unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[tokio::test]
async fn a_host_can_keep_its_own_copy() {
    for (has_safe_copy, is_refused) in [(true, true), (false, false)] {
        let (ctx, folder) = (SessionContext::new(), tempfile::tempdir().unwrap());
        pknn::register_with(&ctx, Options::default().with_safe_copy(has_safe_copy)).unwrap();
        let copy = format!(
            "COPY (SELECT * FROM pknn(random_points(9, 2), 1)) TO '{}/' STORED AS PARQUET",
            folder.path().display()
        );
        let plan = run(&ctx, &copy).await.plan;
        assert_eq!(plan.name() == "CommitExec", has_safe_copy);
        assert_eq!(crate::fixtures::try_run(&ctx, &copy).await.is_err(), is_refused);
    }
}

#[tokio::test]
async fn a_host_can_forbid_paths() {
    let (ctx, folder) = (SessionContext::new(), tempfile::tempdir().unwrap());
    pknn::register_with(&ctx, Options::default().with_paths(false)).unwrap();
    // Neither of these lets them back in.
    pknn::register(&ctx).unwrap();
    assert!(pknn::register_with(&ctx, Options::default()).is_err());

    ctx.register_parquet("places", PLACES, Default::default()).await.unwrap();
    assert_eq!(run(&ctx, "SELECT id FROM pknn(places, 1) LIMIT 3").await.numbers().len(), 3);
    let checkpoint = folder.path().display();
    for call in [
        format!("pknn('{PLACES}', 1)"),
        "lof(places, reference => 'data/' || 'points.parquet')".into(),
        format!("pknn((SELECT * FROM kmeans(places, model => '{PLACES}')), 1)"),
        format!("kmeans(places, 2, checkpoint => '{checkpoint}')"),
        "federated_knn('federation.toml', [0, 0], 1, method => 'exact')".into(),
    ] {
        let error = error_of(&ctx, &format!("SELECT * FROM {call}")).await;
        assert!(error.contains("This session allows no paths."), "{error}");
    }
    let prepared = "PREPARE p AS SELECT * FROM kmeans(places, 2, checkpoint => $1)";
    assert!(error_of(&ctx, prepared).await.contains("allows no paths"));
    assert!(pknn::call("pknn").session(&ctx).input(PLACES).arg("k", 1).build().is_err());
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_name_that_is_taken_stays_its_owners_on_workers_too() {
    let ctx = SessionContext::new();
    let seven = Arc::new(|_: &[_]| Ok(ColumnarValue::Scalar(ScalarValue::from(7.0))));
    let lists = vec![DataType::new_list(DataType::Float64, true); 2];
    ctx.register_udf(create_udf(
        "distance",
        lists,
        DataType::Float64,
        Volatility::Immutable,
        seven,
    ));
    ctx.register_udtf("lof", ctx.table_function("range").unwrap().function().clone());
    pknn::register(&ctx).unwrap();
    let workers = [WorkerProcess::start(&[])];
    pknn::use_workers(&ctx, &urls(&workers), Default::default()).unwrap();

    let sql = "SELECT distance([distance], [distance]), pknn_distance([distance], [distance]) FROM pknn(random_points(2, 2), 1)";
    assert_eq!(run(&ctx, sql).await.numbers(), [[Some(7.0), Some(0.0)]; 2]);
    assert_eq!(run(&ctx, "SELECT * FROM lof(1)").await.numbers(), [[Some(0.0)]]);
    let ours = run(&coordinator_of(&urls(&workers)), sql).await;
    assert!(
        ours.plan.children()[0].name().starts_with("Supplemental")
            && ours.numbers() == [[Some(0.0); 2]; 2]
    );
}

#[test]
fn a_local_set_can_plan_a_path() {
    let (runtime, tasks) = (tokio::runtime::Runtime::new().unwrap(), LocalSet::new());
    let plan =
        async || session(1, 100).sql("SELECT * FROM pknn('data/points.parquet', 1)").await.is_ok();
    assert!(tasks.block_on(&runtime, plan()));
    assert!(tasks.block_on(&runtime, tasks.spawn_local(plan())).unwrap());
}

#[tokio::test(flavor = "multi_thread")]
async fn each_execution_of_one_plan_gives_every_row_once() {
    let ctx = session(3, 100);
    for call in [
        "pknn(random_points(900, 2), 2, pivots => 9)",
        "kmeans(random_points(900, 2), model => kmeans_fit(random_points(50, 2), 3))",
    ] {
        let first = run(&ctx, &format!("SELECT * FROM {call}")).await;
        let (plan, reset) = (&first.plan, reset_plan_states(first.plan.clone()).unwrap());
        let (a, b) = (ctx.task_ctx(), ctx.task_ctx());
        let orders = [
            [(0, 0), (1, 0), (0, 1), (1, 1), (0, 2), (1, 2)],
            [(0, 0), (1, 2), (1, 1), (1, 0), (0, 2), (0, 1)],
        ];
        // Two contexts, one for both, a new one for every partition, and a copy of the plan.
        for (order, setting) in
            orders.into_iter().flat_map(|it| [0, 1, 2, 3].map(|setting| (it, setting)))
        {
            let mut streams = [Vec::new(), Vec::new()];
            for (execution, partition) in order {
                let (plan, context) = match (setting, execution) {
                    (2, _) => (plan, ctx.task_ctx()),
                    (0, 1) => (plan, b.clone()),
                    (3, 1) => (&reset, a.clone()),
                    _ => (plan, a.clone()),
                };
                streams[execution].push(common::collect(plan.execute(partition, context).unwrap()));
            }
            for batches in try_join_all(streams.map(try_join_all)).await.unwrap() {
                let rows = Outcome { batches: batches.concat(), plan: plan.clone() }.numbers();
                assert!(rows == first.numbers(), "{call}: {order:?} in setting {setting}");
            }
        }
    }
}
