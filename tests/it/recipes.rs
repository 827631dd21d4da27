//! Each recipe in `sql/`, through the command.

use crate::command::{pknn, success};

/// The recipe's rows as CSV, sorted.
fn rows_of(recipe: &str, tables: &str) -> Vec<String> {
    let sql =
        format!("{tables};\n{}", std::fs::read_to_string(format!("sql/{recipe}.sql")).unwrap());
    let output = success(pknn(&["--format", "csv", "-c", &sql]).output().unwrap());
    let mut rows: Vec<_> = output.lines().skip(1).map(String::from).collect();
    rows.sort();
    rows
}

#[test]
fn nearest_shop() {
    let tables = "
        CREATE TABLE customers(id INT, lon DOUBLE, lat DOUBLE) AS VALUES (1, 10, 60), (2, 0, 0), (3, NULL, 5);
        CREATE TABLE shops(shop_id INT, name TEXT, longitude DOUBLE, latitude DOUBLE)
        AS VALUES (7, 'north', 10, 60.1), (8, 'east', 10.15, 60)";
    // At 60 degrees north, a degree east is half as long as a degree north.
    assert_eq!(rows_of("nearest_shop", tables), ["1,8,east,8340.0", "2,,,", "3,,,"]);
}

#[test]
fn classify_by_vote() {
    let tables = "
        CREATE TABLE new_rows(id INT, height DOUBLE, weight DOUBLE) AS VALUES (1, 0.25, 9000), (2, 0.58, 5000);
        CREATE TABLE labelled(id INT, height DOUBLE, weight DOUBLE, label TEXT) AS VALUES
        (1, 0.2, 4000, 'cat'), (2, 0.25, 5000, 'cat'), (3, 0.6, 9000, 'dog'), (4, 0.55, 8000, 'dog'), (5, 0.7, 40000, 'dog')";
    assert_eq!(rows_of("classify_by_vote", tables), ["1,cat,0.67", "2,dog,0.67"]);
    // Only the heavy dog has two of its kind among its three.
    assert_eq!(rows_of("leave_one_out", tables), ["0.2"]);
}

#[test]
fn fill_missing() {
    let tables = "CREATE TABLE homes(id INT, lon DOUBLE, lat DOUBLE, price DOUBLE) AS VALUES
        (1, 0, 0, 100), (2, 1, 0, NULL), (3, 4, 0, 500), (4, 9, 0, 900)";
    assert_eq!(rows_of("fill_missing", tables), ["1,100.0", "2,200.0", "3,500.0", "4,900.0"]);
}

#[test]
fn embedding_topics() {
    let tables = "CREATE TABLE documents(id INT, text TEXT, embedding FLOAT[]) AS VALUES
        (1, 'kitten', [9, 0]), (2, 'cat', [9, 1]), (3, 'lion', [9, 2]),
        (4, 'levy', [0, 9]), (5, 'tax', [1, 9]), (6, 'toll', [2, 9]), (7, 'moon', [-9, -9])";
    assert_eq!(rows_of("embedding_topics", tables), ["0,3,cat", "1,3,tax"]);
}

#[test]
fn near_duplicates() {
    let tables = "CREATE TABLE documents(id INT, embedding FLOAT[]) AS VALUES
        (1, [1, 0, 0]), (2, [5, 0, 0]), (3, [0, 1, 0]), (4, [0, 7, 1]), (5, [0, 1, 1])";
    assert_eq!(rows_of("near_duplicates", tables), ["1,2,1.0", "3,4,0.9899"]);
}

#[test]
fn clean_corpus() {
    let tables = "CREATE TABLE documents(id INT, text TEXT, embedding FLOAT[]) AS VALUES
        (1, 'a cat', [1, 0]), (2, 'a small cat', [9, 1]), (3, 'tax law', [0, 1]), (4, 'unembedded', NULL)";
    let texts = rows_of("clean_corpus", tables)
        .into_iter()
        .map(|row| row.split(',').nth(1).unwrap().to_owned());
    assert_eq!(Vec::from_iter(texts), ["a small cat", "tax law", "unembedded"]);
}

#[test]
fn leaked_test_rows() {
    let tables = "CREATE TABLE test(id INT, embedding FLOAT[]) AS VALUES (1, [1, 0]), (2, [1, 1]);
        CREATE TABLE train(id INT, embedding FLOAT[]) AS VALUES (7, [0, 1]), (8, [7, 1]), (9, [4, 1])";
    assert_eq!(rows_of("leaked_test_rows", tables), ["1,8,0.9899"]);
}

#[test]
fn hard_negatives() {
    let tables = "CREATE TABLE examples(id INT, label TEXT, embedding FLOAT[]) AS VALUES (1, 'cat', [1, 0]), (2, 'dog', [9, 1]), (3, 'dog', [4, 3])";
    assert_eq!(rows_of("hard_negatives", tables), ["1,3,0.8", "3,1,0.8"]);
}

#[test]
fn dispatch() {
    let tables = "CREATE TABLE requests(id INT, ts TIMESTAMP, people INT, lon DOUBLE, lat DOUBLE) AS VALUES
        (1, '2026-01-01T10:00:00', 3, 0, 0), (2, '2026-01-01T12:00:00', 1, 0, 0);
        CREATE TABLE cars(id INT, ts TIMESTAMP, seats INT, lon DOUBLE, lat DOUBLE) AS VALUES
        (7, '2026-01-01T09:40:00', 4, 0, 0), (8, '2026-01-01T09:55:00', 2, 0, 0), (9, '2026-01-01T09:50:00', 4, 0, 0.01)";
    assert_eq!(rows_of("dispatch", tables), ["1,9,1112.0", "2,,"]);
}

#[test]
fn stay_points() {
    // One place, left for an hour.
    let tables = "CREATE TABLE fixes AS SELECT value AS id, 'p' AS phone, to_timestamp_seconds(value * 60 + value / 6 * 3600) AS ts,
        10.0 AS lon, 60.0 AS lat FROM range(14)";
    assert_eq!(
        rows_of("stay_points", tables),
        [
            "p,1970-01-01T00:00:00,1970-01-01T00:05:00,6",
            "p,1970-01-01T01:06:00,1970-01-01T01:11:00,6"
        ]
    );
}

#[test]
fn measure_recall() {
    let items = "CREATE TABLE items AS SELECT id, [x0, x1, x2, x3, x4, x5] AS embedding FROM random_points(3000, 6)";
    let recall: f64 = rows_of("measure_recall", items)[0].parse().unwrap();
    assert!((0.88..1.0).contains(&recall), "{recall}");
}

#[test]
fn mutual_neighbors() {
    let tables = "CREATE TABLE points(id INT, x DOUBLE, y DOUBLE) AS VALUES (1, 0, 0), (2, 1, 0), (3, 3, 0), (4, 10, 0)";
    assert_eq!(rows_of("mutual_neighbors", tables), ["1,2,1.0", "1,3,3.0", "2,3,2.0"]);
}

#[test]
fn top_outliers() {
    let folder = tempfile::tempdir().unwrap();
    let readings = "COPY (
        SELECT value AS id, value / 100 AS machine, value % 10 * (1.0 + value / 100) AS temperature,
            CASE WHEN value % 100 < 3 THEN 9000 + 9000 * (value % 100) WHEN value % 100 > 3 THEN value % 100 / 10 * 100.0 END AS pressure
        FROM range(200)) TO 'readings.parquet'";
    let recipe = std::fs::read_to_string("sql/top_outliers.sql").unwrap();
    let sql =
        format!("{readings}; {recipe} SELECT array_agg(id ORDER BY id) FROM 'outliers.parquet'");
    let output =
        success(pknn(&["--format", "csv", "-c", &sql]).current_dir(&folder).output().unwrap());
    assert!(output.ends_with("\"[0,1,2,100,101,102]\"\n"), "{output}");
}

#[test]
fn score_new_rows() {
    let tables = "
        CREATE TABLE last_month AS SELECT value AS id, value % 20 * 5.0 AS amount, 9 + value / 20 AS hour FROM range(200);
        CREATE TABLE today AS SELECT value AS id, 50.0 AS amount, CASE WHEN value = 0 THEN 12 ELSE 3 END AS hour FROM range(31)";
    // Thirty equal payments at night do not vouch for each other.
    let rows = rows_of("score_new_rows", tables);
    assert!(rows.len() == 30 && !rows.iter().any(|row| row.starts_with("0,")), "{rows:?}");
}

#[test]
fn hot_spots() {
    // 0.0016 degrees east is 89 m at 60 degrees north, and 178 m on the equator.
    let tables = "CREATE TABLE incidents AS
        SELECT value AS id, 10 + value / 2 * 0.0016 AS lon, value % 2 * 60.0 AS lat FROM range(42)";
    let rows = rows_of("hot_spots", tables);
    assert!(
        matches!(&rows[..], [row] if row.starts_with("0,21,POINT(10.016 60.0000") && row.ends_with("LINESTRING(10 60,10.032 60)\"")),
        "{rows:?}"
    );
    let tables = "CREATE TABLE incidents AS
        SELECT value AS id, CASE WHEN value < 5 THEN 179.9999 ELSE -179.9997 END AS lon, 0.0 AS lat FROM range(10)";
    assert_eq!(
        rows_of("hot_spots", tables),
        ["0,10,POINT(-179.9999 0),\"LINESTRING(179.9999 0,180.0003 0)\""]
    );
}

#[test]
fn snap_to_roads_and_distance_to_coast() {
    let lines = "SELECT 1 AS id, 'High Street' AS name, st_geomfromtext('LINESTRING(0 -1, 0 1)', 4326) AS geometry";
    let places = "(id INT, lon DOUBLE, lat DOUBLE) AS VALUES (1, 0.0003, 0), (2, 1, 0)";
    let tables = format!("CREATE TABLE fixes{places}; CREATE TABLE roads AS {lines}");
    assert_eq!(rows_of("snap_to_roads", &tables), ["1,High Street,33.0,POINT(0 0)"]);
    let tables = format!("CREATE TABLE towns{places}; CREATE TABLE coasts AS {lines}");
    assert_eq!(rows_of("distance_to_coast", &tables), ["1,0.0", "2,111.2"]);
}

#[test]
fn choose_eps() {
    let tables =
        "CREATE TABLE points AS SELECT value AS id, value * 1.0 AS x, 0.0 AS y FROM range(40)";
    let rows = rows_of("choose_eps", tables);
    assert_eq!(rows.len(), 20);
    assert!(
        ["90,2.0", "95,3.0", "100,4.0"].iter().all(|&row| rows.contains(&row.into())),
        "{rows:?}"
    );
}

#[test]
fn fit_store_apply() {
    let folder = tempfile::tempdir().unwrap();
    let customers = |rows| {
        format!(
            "SELECT value AS id, value % 2 * 5000.0 + value AS spend, value % 4 / 2 * 3 AS visits FROM range({rows})"
        )
    };
    let sql = format!(
        "COPY ({}) TO 'customers.parquet'; COPY ({}) TO 'new/' STORED AS PARQUET; {}
        SELECT count(*), count(DISTINCT cluster_id), count(DISTINCT cluster_id * 4 + id % 4) FROM 'labelled.parquet'",
        customers(100),
        customers(300),
        std::fs::read_to_string("sql/fit_store_apply.sql").unwrap()
    );
    let output =
        success(pknn(&["--format", "csv", "-c", &sql]).current_dir(&folder).output().unwrap());
    assert!(output.ends_with("\n300,4,4\n"), "{output}");
}

#[test]
fn elbow() {
    let tables = "CREATE TABLE points AS SELECT value AS id, value % 3 * 100.0 AS x, value / 3 % 2 * 2.0 AS y FROM range(60)";
    let rows = rows_of("elbow", tables);
    assert_eq!(rows[..4], ["1,400060.0,", "2,100060.0,0.75", "3,60.0,1.0", "4,40.0,0.33"]);
}

const ARTICLES: &str = "CREATE VIEW articles AS SELECT * FROM 'data/articles.parquet'";
/// The most frequent nouns of each subject that the articles were generated from.
const SUBJECTS: [&str; 4] = ["bank loan", "goal striker", "oven sauce", "telescope star"];

#[test]
fn cluster_terms() {
    let rows = rows_of("cluster_terms", ARTICLES);
    let names = |subject| rows.iter().any(|row| row.contains(&format!(",{subject} ")));
    assert!(rows.len() == 4 && SUBJECTS.into_iter().all(names), "{rows:?}");
}

#[test]
fn topic_words() {
    let rows = rows_of("topic_words", ARTICLES);
    assert!(
        rows.len() == 4 && rows.iter().zip(SUBJECTS).all(|(row, subject)| row.starts_with(subject)),
        "{rows:?}"
    );
}

#[test]
fn similar_documents() {
    let rows = rows_of("similar_documents", ARTICLES);
    // One article has no text, and one is a reprint.
    assert_eq!(rows.len(), 3 * 239);
    assert_eq!(
        rows.iter().filter(|row| row.ends_with(",1.0")).collect::<Vec<_>>(),
        ["0,238,1,1.0", "238,0,1,1.0"]
    );
}

const SALES: &str = "SELECT id, id / 4 AS visit, x0 / 3 AS amount, CASE WHEN x1 < 200 THEN 'north' ELSE 'south' END AS region
    FROM random_points(4000, 2)";

#[test]
fn balanced_shards() {
    let (folder, recipe) =
        (tempfile::tempdir().unwrap(), std::fs::read_to_string("sql/balanced_shards.sql").unwrap());
    let sql = format!("CREATE VIEW sales AS {SALES}; {recipe}");
    let output =
        success(pknn(&["--format", "csv", "-c", &sql]).current_dir(&folder).output().unwrap());
    let rows: Vec<Vec<f64>> = output
        .lines()
        .skip(1)
        .map(|row| row.split(',').map(|it| it.parse().unwrap()).collect())
        .collect();
    assert!(rows.len() == 8 && rows.iter().all(|row| row[1] == 500.0 && row[2] < 0.05), "{output}");
}

#[test]
fn daily_append() {
    let folder = tempfile::tempdir().unwrap();
    let run = |sql: &str| {
        success(pknn(&["--format", "csv", "-c", sql]).current_dir(&folder).output().unwrap())
    };
    let recipe = std::fs::read_to_string("sql/daily_append.sql").unwrap();
    let first = recipe.lines().nth(3).unwrap().trim_start_matches('-');
    for day in 0..3 {
        run(&format!("COPY ({SALES} WHERE id / 1000 = {day}) TO 'today.parquet'"));
        let counts = if day == 0 { first } else { "'next_counts.parquet'" };
        run(&format!("COPY (SELECT * FROM {counts}) TO 'counts.parquet'; {recipe}"));
    }
    let sizes = run(
        "SELECT rows, divergence < 1e-3 AS even FROM balance_report('shards/', model => 'next_counts.parquet')",
    );
    assert_eq!(sizes, format!("rows,even\n{}", "750,true\n".repeat(4)));
}

#[test]
fn five_folds() {
    let visits = "CREATE TABLE visits AS SELECT id / 3 AS patient, x0 / 10 AS age, x1 < 100 AS outcome FROM random_points(3000, 2, clusters => 0)";
    let rows = rows_of("five_folds", visits);
    let rates: Vec<f64> =
        rows.iter().map(|row| row.split_once(",600,200,").unwrap().1.parse().unwrap()).collect();
    assert!(
        rates.len() == 5 && rates.iter().all(|rate| (rate - rates[0]).abs() < 0.006),
        "{rows:?}"
    );
}
