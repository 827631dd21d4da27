//! Parameters and the clock in a call's arguments. `sql/tests/parameters.slt` has those of a host's `PREPARE`.

use datafusion::common::ScalarValue;

use crate::command::{failure, pknn, stdout_of};
use crate::fixtures::{error_of, run, session};

#[test]
fn in_the_command_any_argument_can_be_a_parameter() {
    let script = "
        PREPARE p(TEXT, INT) AS SELECT count(*) AS pairs FROM pknn($1, $2) WHERE rank >= $2;
        EXECUTE p('data/points.parquet', 2);
        PREPARE q AS SELECT * FROM lof(random_points(2, $1), prefix => $2) LIMIT 0;
        EXECUTE q(1, 'it''s); --');
        EXECUTE q(2, '');
        DEALLOCATE q;
        PREPARE q AS SELECT $1 + 1 AS plain;
        EXECUTE q(2)";
    let expected = "pairs\n50000\nid,x0,it's); --k_distance,it's); --lrd,it's); --lof\nid,x0,x1,k_distance,lrd,lof\nplain\n3\n";
    assert_eq!(stdout_of(&["--format", "csv", "-c", script]), expected);
    for (script, message) in [
        (
            "PREPARE p AS SELECT * FROM pknn($1, $2); EXECUTE p('a')",
            "has 2 parameters, but EXECUTE gives 1",
        ),
        ("PREPARE p AS SELECT nothing FROM pknn(random_points(9, 2), $1)", "nothing"),
        ("SELECT * FROM pknn(random_points(9, 2), $1)", "a parameter has no value"),
    ] {
        let error = failure(pknn(&["-q", "-c", script]).output().unwrap());
        assert!(error.contains(message), "{error}");
    }
}

#[tokio::test]
async fn a_dataframe_takes_named_parameters() {
    let sql = "SELECT * FROM pknn((SELECT * FROM random_points(99, 2) WHERE id < $rows), $k)";
    let frame = session(2, 100).sql(sql).await.unwrap();
    let values = vec![("rows", ScalarValue::from(10_i64)), ("k", 3_i64.into())];
    assert_eq!(frame.with_param_values(values).unwrap().count().await.unwrap(), 30);
}

#[tokio::test]
async fn a_path_can_follow_the_clock_and_a_view_reads_it_anew() {
    let (ctx, folder) = (session(1, 100), tempfile::tempdir().unwrap());
    let folder = folder.path().display();
    // Today's and tomorrow's, in case midnight comes.
    let days = "SELECT *, CAST(CAST(current_date AS INT) + CAST(value AS INT) AS DATE) AS day FROM random_points(9, 2), range(2)";
    run(&ctx, &format!("COPY (SELECT id, x0, x1, day FROM ({days})) TO '{folder}/' STORED AS PARQUET PARTITIONED BY (day)")).await;
    let today = format!("SELECT * FROM pknn('{folder}/day=' || current_date, 2)");
    assert_eq!(run(&ctx, &today).await.pairs().len(), 18);

    run(
        &ctx,
        "CREATE VIEW fresh AS SELECT * FROM random_points(1, 1, seed => CAST(now() AS BIGINT))",
    )
    .await;
    assert_ne!(
        run(&ctx, "SELECT * FROM fresh").await.numbers(),
        run(&ctx, "SELECT * FROM fresh").await.numbers()
    );
    assert!(
        error_of(&ctx, "SELECT * FROM random_points(1, 1, noise => random())")
            .await
            .contains("noise cannot be random()")
    );
}
