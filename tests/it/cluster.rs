//! Workers give the results of one process.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Volatility, create_udf};
use datafusion::prelude::SessionContext;
use pknn::{Security, Worker};

use crate::command::{stdout_of, success};
use crate::copy::file_names;
use crate::families::Family;
use crate::fixtures::{batch_of, register_table, run, session, write_parquet};
use crate::oracle::Table;
use crate::resources::until_released;
use crate::workers::{WorkerProcess, coordinator, urls};

pub fn coordinator_of(urls: &[String]) -> SessionContext {
    let ctx = session(2, 500);
    pknn::use_workers(&ctx, urls, Security::default()).unwrap();
    ctx
}

#[tokio::test(flavor = "multi_thread")]
async fn one_two_and_three_workers_give_brute_force_for_every_kind_of_input() {
    let workers = ["2", "3", "2"].map(|threads| WorkerProcess::start(&["--threads", threads]));
    let (folder, table) =
        (tempfile::tempdir().unwrap(), Table::numbered(Family::Duplicates.generate(1500, 2, 0), 2));
    let (named, numbered) =
        (folder.path().join("named.parquet"), folder.path().join("numbered.parquet"));
    write_parquet(&named, &batch_of(&table), 100);
    write_parquet(&numbered, &batch_of(&table).project(&[1, 2]).unwrap(), 100);
    let (zipped, csv) = (folder.path().join("zipped.csv.gz"), "STORED AS CSV");
    let gzip = "OPTIONS ('format.compression' 'gzip')";
    let expected = table.neighbors(3);

    for count in 1..=3 {
        let ctx = coordinator_of(&urls(&workers[..count]));
        run(&ctx, "SET datafusion.optimizer.repartition_file_min_size = 1").await;
        register_table(&ctx, "in_memory", &table, 3);
        ctx.register_parquet("on_disk", named.to_str().unwrap(), Default::default()).await.unwrap();
        run(&ctx, &format!("COPY on_disk TO '{}' {csv} {gzip}", zipped.display())).await;
        run(
            &ctx,
            &format!("CREATE EXTERNAL TABLE zipped {csv} LOCATION '{}' {gzip}", zipped.display()),
        )
        .await;
        let same = Arc::new(|arguments: &[_]| Ok(Clone::clone(&arguments[0])));
        ctx.register_udf(create_udf(
            "hosts_own",
            vec![DataType::Float64],
            DataType::Float64,
            Volatility::Immutable,
            same,
        ));
        for input in [
            &format!("'{}'", named.display()),
            &format!("'{}'", numbered.display()),
            "(SELECT id, abs(x0) AS x0, x1 FROM on_disk WHERE x1 < 2)",
            "(SELECT id, hosts_own(x0) AS x0, x1 FROM on_disk)",
            "zipped",
            "in_memory",
            "(SELECT x0, x1 FROM in_memory)",
        ] {
            let sql = format!(
                "SELECT id, neighbor_id, rank, hosts_own(distance) FROM pknn({input}, 3, pivots => 12)"
            );
            let found = run(&ctx, &sql).await;
            assert!(found.pairs() == expected, "{input} on {count}");
            assert_eq!((found.counter("rows"), found.counter("cells")), (1500, 12));
        }
        workers[count - 1].log.wait_for("SupplementalSearchExec");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_sql_files_pass_on_workers() {
    let workers = [(); 2].map(|()| WorkerProcess::start(&["--threads", "1"]));
    crate::sql_files::run_files(|| coordinator_of(&urls(&workers))).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn every_kind_of_join_on_workers_that_spill() {
    let workers = [(); 2].map(|()| WorkerProcess::start(&["--memory-limit", "2M"]));
    let (ctx, local) = (coordinator_of(&urls(&workers)), session(2, 8192));
    let points = |rows, seed| {
        format!(
            "(SELECT id, x0 / 6 AS a, x1 / 12 AS b, id % 700 / 7 * (id % 2) AS g FROM random_points({rows}, 2, seed => {seed}))"
        )
    };
    let (few, many, others) = (points(300, 0), points(30_000, 0), points(20_000, 1));
    for call in [
        format!("pknn_join({many}, {few}, 2, metric => 'haversine'"),
        format!(
            "pknn_join({many}, {others}, 2, partition_by => 'g', standardize => true, support => 'cell'"
        ),
        format!(
            "pknn({many}, max_distance => 0.005, metric => 'manhattan', standardize => true, keep_unmatched => true"
        ),
    ] {
        let sql = format!(
            "SELECT * FROM {call}, features => ['a', 'b']) WHERE distance([distance], [0]) IS DISTINCT FROM -1"
        );
        let found = run(&ctx, &sql).await.pairs();
        assert!(found.len() >= 30_000 && found == run(&local, &sql).await.pairs(), "{sql}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_spill_and_serve_several_queries_at_once() {
    let workers = [(); 2].map(|()| WorkerProcess::start(&["--memory-limit", "6M"]));
    let (ctx, sql) = (
        coordinator_of(&urls(&workers)),
        "SELECT * FROM pknn(random_points(250000, 2), 1) WHERE id % 7 = 0",
    );
    let (first, second) = tokio::join!(run(&ctx, sql), run(&ctx, sql));
    let expected = run(&session(2, 8192), sql).await.pairs();
    assert!(first.pairs() == expected && second.pairs() == expected);
    assert!(first.counter("bytes_spilled") + second.counter("bytes_spilled") > 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_host_can_be_a_worker_and_rows_sent_in_many_portions_keep_their_numbers() {
    let host = session(1, 8192);
    let worker = Worker::bind(([127, 0, 0, 1], 0).into(), Security::default()).await.unwrap();
    let ctx = coordinator_of(&[worker.url().unwrap()]);
    let sql =
        "SELECT * FROM pknn((SELECT value * value AS x FROM range(600000)), 1) WHERE id % 1000 = 1";
    let queries = async {
        let pairs = run(&ctx, sql).await.pairs();
        until_released(&host).await;
        pairs
    };
    let pairs = tokio::select! {
        pairs = queries => pairs,
        stopped = worker.serve(&host) => panic!("{stopped:?}"),
    };
    assert_eq!(pairs.len(), 600);
    assert!(pairs.iter().all(|pair| pair.neighbor_id == pair.id - 1
        && f64::from_bits(pair.distance_bits) == (2 * pair.id - 1) as f64));
}

#[test]
fn execution_settings_reach_the_workers() {
    let (workers, folder) =
        ([(); 2].map(|()| WorkerProcess::start(&[])), tempfile::tempdir().unwrap());
    let rows = "pknn(random_points(4000, 2), 1)";
    let zoned = format!(
        "SELECT max(to_unixtime(to_timestamp('2026-02-01 00:00:0' || rank))) AS a FROM {rows}"
    );
    let script = format!(
        "SET datafusion.execution.time_zone = '+05:00'; EXPLAIN {zoned}; {zoned};
         SET datafusion.execution.minimum_parallel_output_files = 1;
         SET datafusion.execution.soft_max_rows_per_output_file = 100;
         SET datafusion.execution.batch_size = 50;
         COPY (SELECT * FROM {rows}) TO '{}/' STORED AS PARQUET",
        folder.path().display()
    );
    let printed = success(coordinator(&workers, &script).output().unwrap());
    // Five hours before 2026-02-01T00:00:01Z.
    assert!(
        printed.contains("then_on_workers") && printed.ends_with("\n1769886001\n"),
        "{printed}"
    );
    // A file ends with the batch that takes it to 100 rows.
    let files = file_names(folder.path());
    assert!(files.len() >= 4000 / 150, "{files:?}");
}

#[test]
fn workers_write_a_folder_themselves() {
    let (workers, folder) =
        ([(); 3].map(|()| WorkerProcess::start(&["--threads", "1"])), tempfile::tempdir().unwrap());
    let query = "SELECT id, neighbor_id, distance * 2 AS twice FROM pknn(random_points(30000, 2), 2) WHERE rank = 2";
    let copy = format!("COPY ({query}) TO '{}/out/' STORED AS PARQUET", folder.path().display());
    let plan = success(coordinator(&workers, &format!("EXPLAIN {copy}")).output().unwrap());
    assert!(plan.contains("DataSinkExec, StageExec]"), "{plan}");
    let output = coordinator(&workers, &copy).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("COPY: 30000 rows"));
    success(output);

    let names = file_names(folder.path());
    assert!(names.len() >= 3 && names.iter().all(|name| name.ends_with(".parquet")), "{names:?}");
    let sorted = |from: &str| {
        stdout_of(&["--format", "csv", "-c", &format!("SELECT * FROM {from} ORDER BY id")])
    };
    assert!(
        sorted(&format!("'{}/out/*.parquet'", folder.path().display()))
            == sorted(&format!("({query})"))
    );
}
