//! Parquet files of other writers, from apache/parquet-testing and GeoParquet's examples.

use std::path::PathBuf;

use arrow::datatypes::DataType;

use crate::density_oracle::assert_close;
use crate::fixtures::{error_of, run, session, try_run};

fn writers() -> PathBuf {
    PathBuf::from(std::env::var("PKNN_REFERENCE_DATA").unwrap()).join("writers")
}

#[tokio::test]
#[ignore = "needs PKNN_REFERENCE_DATA"]
async fn every_column_is_measured_as_sql_reads_it_or_refused_by_name() {
    let (ctx, mut measured) = (session(2, 8192).enable_url_table(), 0);
    let paths = glob::glob(&format!("{}/parquet-testing/*.parquet", writers().display())).unwrap();
    for path in paths.map(|path| format!("'{}'", path.unwrap().display())) {
        for field in ctx.sql(&format!("SELECT * FROM {path}")).await.unwrap().schema().fields() {
            let (name, numeric) = (
                field.name(),
                field.data_type().is_numeric() || *field.data_type() == DataType::Boolean,
            );
            let dims = if name == "geometry" {
                2
            } else if matches!(field.data_type(), DataType::List(_)) {
                3
            } else {
                1
            };
            let origin = format!("(SELECT {:?} AS v)", vec![0.0; dims]);
            let sql = format!(
                "SELECT distance FROM pknn_join({path}, {origin}, 1, features => '{name}', base_features => 'v', metric => 'euclidean')"
            );
            match try_run(&ctx, &sql).await {
                Ok(found) if numeric => {
                    let size = format!("abs(\"{name}\"::DOUBLE)");
                    let plain = run(
                        &ctx,
                        &format!("SELECT {size} FROM {path} WHERE {size} < 'inf'::DOUBLE"),
                    )
                    .await;
                    assert!(found.numbers() == plain.numbers(), "{sql}");
                    measured += 1;
                }
                Ok(_) => assert!(dims > 1, "{sql}"),
                Err(error) => assert!(
                    (!numeric || error.to_string().contains("cannot hold exactly"))
                        && error.to_string().contains(&format!("'{name}'")),
                    "{sql}: {error}"
                ),
            }
        }
    }
    assert!(measured > 100, "{measured}");
}

#[tokio::test]
#[ignore = "needs PKNN_REFERENCE_DATA"]
async fn point_geometries_need_no_arguments() {
    let (ctx, file) =
        (session(2, 8192), |name: &str| format!("'{}/{name}.parquet'", writers().display()));
    // The published rows are (30 10), an empty point, NULL and (40 40).
    for name in ["head-point-wkb", "v1.1-point-wkb", "v1.1-point-native"] {
        let found =
            run(&ctx, &format!("SELECT * FROM pknn({}, 1)", file(&format!("geoparquet/{name}"))))
                .await;
        // They are in degrees. The angle between them is from the spherical law of cosines.
        let [south, north, east] = [10f64, 40.0, 10.0].map(f64::to_radians);
        let angle = (south.sin() * north.sin() + south.cos() * north.cos() * east.cos()).acos();
        let pairs = [[0.0, 3.0], [3.0, 0.0]].map(|[a, b]| [a, b, 1.0, angle * 6_371_008.8]);
        assert_close(
            &found.numbers(),
            &pairs.map(|row| row.map(Some).to_vec()).to_vec(),
            1e-12,
            name,
        );
    }
    let multi = file("geoparquet/v1.1-multipoint-wkb");
    // Its first row is (30 10), which its second has among its points.
    assert_eq!(
        run(&ctx, &format!("SELECT max(distance) FROM pknn({multi}, 1)")).await.numbers(),
        [[Some(0.0)]]
    );
    let error = error_of(&ctx, &format!("SELECT * FROM lof({multi}, 1)")).await;
    assert!(error.contains("'geometry' is a MultiPoint"), "{error}");
    let globe = async |options| {
        run(
            &ctx,
            &format!(
                "SELECT * FROM pknn({}, 2{options})",
                file("parquet-testing/geography-points")
            ),
        )
        .await
        .pairs()
    };
    assert!(
        globe("").await == globe(", metric => 'haversine'").await && globe("").await.len() == 1000
    );
}
