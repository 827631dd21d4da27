//! CSV and JSON lines as people save them.

use datafusion::error::Result;

use crate::fixtures::{Outcome, session, try_run};

const CLEAN: &str = "id,x,y\n007,0.5,1.0\n8,2.0,1.0\n9,2.0,4.5\n";

async fn query(name: &str, bytes: &[u8], sql: &str) -> Result<Outcome> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    let path = format!("'{}'", folder.path().join(name).display());
    try_run(&session(2, 2), &sql.replace("PATH", &path)).await
}

async fn neighbors(name: &str, bytes: &[u8], options: &str) -> Result<String> {
    Ok(query(name, bytes, &format!("SELECT * FROM pknn(PATH, 1{options}) ORDER BY id"))
        .await?
        .text())
}

#[tokio::test]
async fn other_spellings_give_the_clean_result() {
    let expected = neighbors("a.csv", CLEAN.as_bytes(), "").await.unwrap();
    assert!(expected.contains("| 007 | 8           | 1    | 1.5 "), "{expected}");
    let json = r#"{"id": "007", "x": 0.5, "y": 1}|{"y": 1, "x": 2, "id": "8"}||{"id": "9", "x": 2, "y": 4.5}"#;
    for (name, text) in [
        ("a.CSV", format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"))),
        ("a.csv", CLEAN.replace(',', ";")),
        ("a.txt", CLEAN.replace(',', "\t")),
        ("a.csv", format!("\n{}  \n", CLEAN.replace("\n8", "\n\n,,\n8"))),
        ("a.csv", CLEAN.replace(',', " ,  ")),
        ("a.csv", CLEAN.to_uppercase().trim_end().into()),
        ("a.csv", CLEAN.replace('\n', ",\n")),
        ("a.csv", CLEAN.replace("2.0", "\"2e0\"") + "10,NA,3\n"),
        ("a.jsonl", format!("\u{feff}{}", json.replace('|', "\r\n"))),
    ] {
        assert_eq!(neighbors(name, text.as_bytes(), "").await.unwrap(), expected, "{text}");
    }
}

#[tokio::test]
async fn an_ambiguous_file_names_the_argument_that_settles_it() {
    let expected = neighbors("a.csv", CLEAN.as_bytes(), "").await.unwrap();
    let latin = CLEAN.replace('\n', ",é\n").chars().map(|letter| letter as u8).collect();
    for (bytes, argument, more) in [
        (CLEAN.replace(',', ";").replace('.', ",").into_bytes(), "decimal => ','", ""),
        (format!("Shops\n\n{CLEAN}").replace('\n', "\r\n").into(), "skip_rows => 2", ""),
        (format!("Shops,,\n{CLEAN}").into(), "skip_rows => 1", ""),
        (CLEAN[7..].into(), "header => false", ", id => 'column_1'"),
        (latin, "encoding => 'windows-1252'", ""),
    ] {
        let error = neighbors("a.csv", &bytes, "").await.unwrap_err().to_string();
        assert!(error.contains(argument), "{error}");
        assert_eq!(
            neighbors("a.csv", &bytes, &format!(", {argument}{more}")).await.unwrap(),
            expected
        );
    }
}

#[tokio::test]
async fn no_row_or_coordinate_is_lost_in_silence() {
    let long = format!("id,x,y\n{}", "1,0.5,1.5\n".repeat(20_000));
    for (name, text, expected) in [
        ("a.csv", format!("{long}2,0.5,?\n"), "'y' holds text, since line 20002 has \"?\""),
        ("a.csv", "a,b\n1.5,2 km\n2.5,3 km\n".into(), "'b' holds text, since line 2"),
        ("a.csv", format!("{long}2,0.5\n"), "line 20002 has 2 cells"),
        ("a.csv", "x,note\n1.5,\"open\n2.5,b\n".into(), "a quote in line 2 is never closed"),
        ("a.csv", "x,X\n1,2\n".into(), "names two columns"),
        ("a.csv.gz", CLEAN.into(), "gzip"),
        ("a.jsonl", "{\"a\": 1.5, \"b\": \"2.5\"}".into(), "'b' holds text"),
        ("a.json", "[{\"a\": 1.5}]".into(), "line 1 is not one JSON object"),
        ("a.arrow", CLEAN.into(), "cannot read"),
    ] {
        let error = neighbors(name, text.as_bytes(), "").await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn keys_keep_their_order_and_a_header_alone_is_an_empty_table() {
    let places = b"{\"lon\": 100.5, \"lat\": 0.5}\n{\"lat\": 1.5, \"lon\": 100.5}";
    assert!(
        neighbors("a.json", places, ", metric => 'haversine'").await.unwrap().contains("111195.")
    );
    assert!(
        query("a.csv", b"id,x,y", "SELECT * FROM pknn(PATH, 1)")
            .await
            .unwrap()
            .numbers()
            .is_empty()
    );
}

#[tokio::test]
async fn lists_in_cells_are_vectors() {
    let found = query(
        "a.csv",
        b"v,ok\n\"[0, 3]\",TRUE\n\"[4, 0]\",false\n",
        "SELECT ok, distance FROM pknn(PATH, 1, keep => 'ok')",
    )
    .await;
    assert_eq!(found.unwrap().numbers(), [[Some(0.0), Some(5.0)], [Some(1.0), Some(5.0)]]);
}
