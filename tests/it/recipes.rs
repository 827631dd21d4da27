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
    assert_eq!(rows_of("classify_by_vote", tables), ["1,cat,2", "2,dog,2"]);
}

#[test]
fn near_duplicates() {
    let tables = "CREATE TABLE documents(id INT, embedding FLOAT[]) AS VALUES
        (1, [1, 0, 0]), (2, [5, 0, 0]), (3, [0, 1, 0]), (4, [0, 7, 1]), (5, [0, 1, 1])";
    assert_eq!(rows_of("near_duplicates", tables), ["1,2,1.0", "3,4,0.9899"]);
}

#[test]
fn mutual_neighbors() {
    let tables = "CREATE TABLE points(id INT, x DOUBLE, y DOUBLE) AS VALUES (1, 0, 0), (2, 1, 0), (3, 3, 0), (4, 10, 0)";
    assert_eq!(rows_of("mutual_neighbors", tables), ["1,2,1.0", "1,3,3.0", "2,3,2.0"]);
}
