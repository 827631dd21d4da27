//! Points with a CRS or a z.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, FixedSizeListArray, Float64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::prelude::SessionContext;
use pknn_udfs::geometry::mark_geometry;

use crate::command::{failure, pknn};
use crate::fixtures::{error_of, run, session, write_parquet};

const NORTH: [[f64; 2]; 3] = [[0.0, 80.0], [4.0, 80.0], [0.0, 82.0]];
const PROJJSON: &str = r#"{"type": "GeographicCRS", "id": {"authority": "EPSG", "code": 4326}}"#;

fn wkb<const N: usize>(points: &[[f64; N]]) -> ArrayRef {
    let kind: u32 = if N == 3 { 1001 } else { 1 };
    let point = |point: &[f64; N]| {
        [&[1][..], &kind.to_le_bytes(), point.map(f64::to_le_bytes).as_flattened()].concat()
    };
    Arc::new(BinaryArray::from_iter_values(points.iter().map(point)))
}

fn interleaved<const N: usize>(axes: &str, points: &[[f64; N]]) -> ArrayRef {
    let values = Arc::new(Float64Array::from(points.as_flattened().to_vec()));
    Arc::new(FixedSizeListArray::new(
        Field::new(axes, DataType::Float64, false).into(),
        N as i32,
        values,
        None,
    ))
}

/// `crs` is JSON.
fn batch(points: ArrayRef, crs: &str) -> RecordBatch {
    let encoding = if points.data_type().is_binary() { "wkb" } else { "point" };
    let field = Field::new("geometry", points.data_type().clone(), true);
    let field = mark_geometry(field, encoding, format!(r#"{{"crs": {crs}}}"#));
    RecordBatch::try_new(Arc::new(Schema::new(vec![field])), vec![points]).unwrap()
}

fn tables(tables: &[(&str, ArrayRef, &str)]) -> SessionContext {
    let ctx = session(2, 8192);
    for (name, points, crs) in tables {
        ctx.register_batch(*name, batch(points.clone(), crs)).unwrap();
    }
    ctx
}

/// Row 0's nearest row at a distance, and that distance to a decimal.
async fn nearest(ctx: &SessionContext, call: &str) -> [f64; 2] {
    let sql = format!(
        "SELECT neighbor_id, round(distance, 1) FROM {call} WHERE id = 0 AND distance > 0 ORDER BY rank LIMIT 1"
    );
    let row = run(ctx, &sql).await.numbers().remove(0);
    [row[0].unwrap(), row[1].unwrap()]
}

#[tokio::test]
async fn a_geographic_crs_gives_metres_in_any_spelling_and_layout() {
    let ctx = tables(&[
        ("a", wkb(&NORTH), r#""OGC:CRS84""#),
        ("b", interleaved("xy", &NORTH), PROJJSON),
        ("c", wkb(&NORTH.map(|[x, y]| [x, y, x * 1e5])), r#""EPSG:4258""#),
        ("d", wkb(&NORTH), PROJJSON),
    ]);
    for call in [
        "pknn(a, 1)",
        "pknn(b, 1)",
        "pknn(c, 1)",
        "pknn_join(a, b, 2)",
        "pknn((SELECT * FROM a UNION ALL SELECT * FROM d WHERE false), 1)",
    ] {
        assert_eq!(nearest(&ctx, call).await, [1.0, 77220.1], "{call}");
    }
    assert_eq!(nearest(&ctx, "pknn(c, 1, metric => 'euclidean')").await, [2.0, 2.0]);
}

#[tokio::test]
async fn two_systems_are_refused_by_name() {
    let ctx =
        tables(&[("a", wkb(&NORTH), r#""EPSG:32631""#), ("b", wkb(&NORTH), r#""srid:32632""#)]);
    let folder = tempfile::tempdir().unwrap();
    write_parquet(&folder.path().join("a.parquet"), &batch(wkb(&NORTH), r#""EPSG:32631""#), 9);
    write_parquet(&folder.path().join("b.parquet"), &batch(wkb(&NORTH), r#""EPSG:32632""#), 9);
    let path = folder.path().display();
    run(&ctx, &format!("CREATE EXTERNAL TABLE listed STORED AS PARQUET LOCATION '{path}/'")).await;
    run(&ctx, &format!("CREATE EXTERNAL TABLE one STORED AS PARQUET LOCATION '{path}/a.parquet'"))
        .await;
    let union = format!(
        "CREATE TABLE t AS SELECT * FROM '{path}/a.parquet' UNION ALL SELECT * FROM '{path}/b.parquet'"
    );
    let error = failure(pknn(&["-c", &union]).output().unwrap());
    assert!(error.contains("EPSG:32631") && error.contains("EPSG:32632"), "{error}");
    for call in [
        "pknn(listed, 1)",
        "pknn_join((SELECT geometry FROM one), b, 1)",
        "pknn_join(a, b, 1, metric => 'euclidean')",
        "lof(a, 1, reference => b)",
        "kmeans(a, model => kmeans_fit(b, 1))",
        "kmeans(a, init => kmeans_fit(b, 1))",
        "dbscan((SELECT * FROM a UNION ALL SELECT * FROM b), 1)",
        "pknn((SELECT coalesce(a.geometry, b.geometry) AS g FROM a, b), 1, features => 'g')",
        &format!("pknn('{}', 1)", folder.path().display()),
    ] {
        let error = error_of(&ctx, &format!("SELECT * FROM {call}")).await;
        assert!(error.contains("EPSG:32631") && error.contains("EPSG:32632"), "{call}: {error}");
    }
    assert_eq!(nearest(&ctx, "pknn(a, 1)").await, [2.0, 2.0]);
    let error = error_of(&ctx, "SELECT * FROM pknn(a, 1, metric => 'haversine')").await;
    assert!(error.contains("haversine needs degrees"), "{error}");
}

#[tokio::test]
async fn web_mercator_gives_true_metres_or_map_units_as_asked() {
    let project = |[lon, lat]: [f64; 2]| {
        [lon.to_radians(), (45.0 + lat / 2.0).to_radians().tan().ln()].map(|it| it * 6_378_137.0)
    };
    let ctx = tables(&[("map", wkb(&NORTH.map(project)), r#""EPSG:3857""#)]);
    let error = error_of(&ctx, "SELECT * FROM pknn(map, 1)").await;
    assert!(
        error.contains("metric => 'haversine'") && error.contains("metric => 'euclidean'"),
        "{error}"
    );
    assert_eq!(nearest(&ctx, "pknn(map, 1, metric => 'haversine')").await, [1.0, 77220.1]);
    assert_eq!(nearest(&ctx, "pknn(map, 1, metric => 'euclidean')").await, [1.0, 445278.0]);
    let centres = "SELECT center[1], center[2] FROM kmeans_fit(map, 3, metric => 'haversine')";
    assert_eq!(run(&ctx, centres).await.numbers(), [0, 2, 1].map(|row| NORTH[row].map(Some)));
}

#[tokio::test]
async fn a_z_counts_in_a_struct_and_is_the_users_choice_in_a_geometry() {
    let tower = [[0.0, 0.0, 0.0], [0.0, 3.0, 100.0], [4.0, 0.0, 0.0]];
    let ctx = tables(&[
        ("a", wkb(&tower), "null"),
        ("b", interleaved("xyz", &tower), "null"),
        ("measured", interleaved("xym", &tower), "null"),
        ("ground", wkb(&tower.map(|[x, y, _]| [x, y, 0.0])), "null"),
        ("roof", wkb(&tower.map(|[x, y, _]| [x, y, 9.0])), "null"),
    ]);
    for call in ["pknn(a, 1", "pknn(b, 1", "pknn_join(ground, roof, 1", "kmeans(a, 1"] {
        let error = error_of(&ctx, &format!("SELECT * FROM {call})")).await;
        assert!(error.contains("use_z => true") && error.contains("use_z => false"), "{error}");
    }
    let structs = "(SELECT {x: column1, y: column2, z: column3} FROM (VALUES (0, 0, 0), (0, 3, 100), (4, 0, 0)))";
    for call in
        ["pknn(a, 1, use_z => true)", "pknn(b, 1, use_z => true)", &format!("pknn({structs}, 1)")]
    {
        assert_eq!(nearest(&ctx, call).await, [2.0, 4.0], "{call}");
    }
    for call in ["pknn(a, 1, use_z => false)", "pknn(measured, 1)", "pknn(roof, 1)"] {
        assert_eq!(nearest(&ctx, call).await, [1.0, 3.0], "{call}");
    }
    for (uses_z, farthest) in [(true, 67.0), (false, 3.0)] {
        let sql = format!(
            "SELECT round(max(distance)) FROM kmeans(a, model => kmeans_fit(a, 1, use_z => {uses_z}))"
        );
        assert_eq!(run(&ctx, &sql).await.numbers(), [[Some(farthest)]]);
    }
}
