//! CSV and JSON lines as people save them.

use std::collections::BTreeSet;

use arrow::array::AsArray;
use datafusion::error::Result;
use proptest::prelude::*;

use crate::fixtures::{Outcome, block_on, seeded, session, try_run};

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

/// The clean file with one more column.
fn with_notes(delimiter: char, notes: [&str; 3]) -> Vec<u8> {
    let lines = CLEAN.lines().zip(["note"].into_iter().chain(notes));
    let line = |(line, note): (&str, _)| {
        format!("{}{delimiter}{note}\n", line.replace(',', &delimiter.to_string()))
    };
    lines.map(line).collect::<String>().into()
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
        (
            "a.json",
            format!(" [{}]\n", json.replace("||", "|").replace('|', ",").replace(' ', "\n")),
        ),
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
        (with_notes('\t', ["\"5 inch", "b", "c"]), "quote => ''", ""),
        (with_notes('\t', ["\"5 inch", "b", "7\""]), "quote => ''", ""),
        (with_notes(',', ["\"5 inch", "\"7 inch", "c"]), "quote => ''", ""),
        (with_notes(',', [r#""a \"b\", c""#, "b", "c"]), r"escape => '\'", ""),
        (with_notes(',', [r#""size 5\"""#, "b", r#""size 7\"""#]), r"escape => '\'", ""),
        (with_notes(',', [r#""5\", 7""#, "b", "c"]), r"escape => '\'", ""),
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
        ("a.json", "[{\"a\": 1.5}, 2]".into(), "item 2 is not one JSON object"),
        ("a.json", "[{\"a\": 1.5}, {\"a\": 2.5}".into(), "expected closing bracket"),
        ("a.json", "[{\"a\": 1.5}]\n[{\"a\": 2.5}]".into(), "trailing content"),
        ("a.json", "{\"a\": 1.5}\n{\"a\": NaN}".into(), "line 2 holds NaN or Infinity"),
        ("a.json", "{\"a\": -Infinity}".into(), "line 1 holds NaN or Infinity"),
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

#[tokio::test]
async fn grouped_digits_are_read_with_the_arguments_that_the_error_offers() {
    for (cells, offer) in [
        (["1,234.5", "-12,34,567", "2.5"], "pass thousands => ','"),
        (["1.234,5", "-1.234.567", "2,5"], "pass thousands => '.', decimal => ','"),
        (["1 234,5", "-1 234 567", "2,5"], "pass thousands => ' ', decimal => ','"),
        (["1'234.5", "-1'234'567", "2.5"], "pass thousands => QUOTE"),
    ] {
        let offer = offer.replace("QUOTE", &"'".repeat(4));
        let text = format!("id;x\n1;{}\n2;{}\n3;{}\n", cells[0], cells[1], cells[2]);
        let error = neighbors("a.csv", text.as_bytes(), "").await.unwrap_err().to_string();
        assert!(error.contains(&format!("{offer}.")), "{error}");
        let sql = format!("SELECT x FROM lof(PATH, 1, {})", &offer[5..]);
        let found = query("a.csv", text.as_bytes(), &sql).await.unwrap().numbers();
        assert_eq!(found, [-1234567.0, 2.5, 1234.5].map(|x| [Some(x)]));
    }
    let error = neighbors("a.csv", b"id;x\n1;1,234\n2;7\n", "").await.unwrap_err().to_string();
    assert!(error.contains("decimal => ',' or thousands => ','"), "{error}");
    let error = neighbors("a.csv", b"id;x\n1;1,5\n2;7\n", ", thousands => ','").await.unwrap_err();
    assert!(error.to_string().contains("line 2 has \"1,5\""), "{error}");
}

#[tokio::test]
async fn ids_that_differ_stay_apart() {
    let json =
        |ids: &str| ids.split(' ').map(|id| format!("{{\"id\": {id}, \"x\": 0.5}}\n")).collect();
    let csv = |name, ids: &str| format!("{name},x\n{},0.5\n", ids.replace(' ', ",0.5\n"));
    let long = [
        "9223372036854775808 9223372036854775809",
        "-100000000000000000000001 -100000000000000000000002",
        "9007199254740992 9007199254740993 0.5",
    ];
    let mut cases = Vec::new();
    for ids in long {
        cases.extend([("a.json", json(ids), ids, "id"), ("a.csv", csv("code", ids), ids, "code")]);
    }
    for ids in ["1.1 1.10", "1 1.0", "+1 1", "100 1e2"] {
        cases.extend(["id", "code"].map(|name| ("a.csv", csv(name, ids), ids, name)));
    }
    for (name, text, ids, id) in cases {
        let sql = format!("SELECT id FROM pknn(PATH, 1, id => '{id}')");
        let batches = query(name, text.as_bytes(), &sql).await.unwrap().batches;
        let found = batches.iter().flat_map(|it| it.column(0).as_string::<i32>().iter().flatten());
        let expected = BTreeSet::from_iter(ids.split(' '));
        assert_eq!(found.collect::<BTreeSet<_>>(), expected, "{text}");
    }
}

#[tokio::test]
async fn a_row_of_empty_cells_keeps_its_number() {
    // pandas.read_csv gives the rows with values the numbers 0 and 2.
    for text in [
        "x,y\n0.5,1.5\n\n,\n  \n2.5,1.5\n",
        "x\ty\n0.5\t1.5\n\t\n2.5\t1.5",
        "x\n0.5\n\"\"\n\n2.5\n",
    ] {
        let found =
            query("a.txt", text.as_bytes(), "SELECT id, neighbor_id FROM pknn(PATH, 1)").await;
        assert_eq!(found.unwrap().numbers(), [[0.0, 2.0], [2.0, 0.0]].map(|it| it.map(Some)));
    }
    let named = neighbors("a.csv", b"key,x\n5,0.5\n,\n6,2.5\n", ", id => 'key'").await.unwrap();
    assert!(named.contains("| 5  | 6 "), "{named}");
}

proptest! {
    #![proptest_config(seeded(24))]

    /// Whatever a writer quotes rightly is read back.
    #[test]
    fn quoted_cells_come_back(
        notes in prop::collection::vec("a[ab\",;\n\r\\\\ ]{0,6}b", 1..6),
        delimiter in prop::sample::select(&b",;\t"[..]),
    ) {
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        writer.write_record(["x", "note"]).unwrap();
        for (x, note) in notes.iter().enumerate() {
            writer.write_record([&x.to_string(), note]).unwrap();
        }
        let sql = format!("SELECT note FROM lof(PATH, 1, delimiter => '{}') ORDER BY x", char::from(delimiter));
        let batches = block_on(query("a.csv", &writer.into_inner().unwrap(), &sql)).unwrap().batches;
        let found = batches.iter().flat_map(|it| it.column(0).as_string::<i32>().iter().flatten());
        prop_assert_eq!(found.collect::<Vec<_>>(), notes);
    }
}
