//! Every released argument, default and output column is still there.
//!
//! Each line of `tests/stored/interface.txt` is a promise: change one only to allow more, or with an upgrade step.

use std::collections::BTreeSet;

use pknn::signatures;

use crate::command::stdout_of;
use crate::fixtures::session;

const POINTS: &str = "random_points(9, 2)";
const ARTICLES: &str = "'data/articles.parquet'";

/// `federation.rs` checks the columns of `federated_knn`, which needs owners.
fn sample_arguments(function: &str) -> Option<String> {
    Some(match function.trim_end_matches("_fit") {
        "pknn" | "lsh_knn" => format!("{POINTS}, 2, keep => 'x0'"),
        "pknn_join" | "lsh_join" => format!("{POINTS}, {POINTS}, 2, keep => 'x0'"),
        "lof" | "dbscan" | "dedup" | "kmeans" | "fuzzy_kmeans" | "balance" => {
            format!("{POINTS}, 2")
        }
        "dirichlet" | "hdbscan" | "hdbscan_tree" | "spanning_tree" | "optics" => POINTS.into(),
        "knn_classify" | "knn_regress" => format!("{POINTS}, 2, target => 'x1'"),
        "silhouette" => format!("kmeans({POINTS}, 2)"),
        "vectorize" => ARTICLES.into(),
        "lda" => format!("{ARTICLES}, 2"),
        "balance_report" => format!("balance({POINTS}, 2)"),
        "random_points" => "9, 2".into(),
        "pknn_functions" => String::new(),
        "federated_knn" => return None,
        other => panic!("{other} needs sample arguments"),
    })
}

async fn interface() -> Vec<String> {
    let (ctx, mut lines) = (session(1, 8192), Vec::new());
    for function in signatures() {
        let name = function.name;
        for (position, argument) in function.all_arguments().enumerate() {
            let place = if position < function.positional {
                format!(" at {position}")
            } else {
                String::new()
            };
            lines.push(format!(
                "{name} takes {}{place}: {:?}, {:?}",
                argument.name, argument.kind, argument.omitted
            ));
        }
        let Some(arguments) = sample_arguments(name) else { continue };
        let frame = ctx.sql(&format!("SELECT * FROM {name}({arguments})")).await.unwrap();
        for (position, field) in frame.schema().fields().iter().enumerate() {
            lines.push(format!(
                "{name} gives {} at {position}: {}",
                field.name(),
                field.data_type()
            ));
        }
    }
    let scalars = pknn_udfs::scalar_functions().into_iter();
    lines.extend(scalars.map(|function| format!("{} is a scalar function", function.name())));
    for command in ["", "worker", "owner", "federation init"] {
        let help = stdout_of(&[command.split_whitespace().collect(), vec!["--help"]].concat());
        let flags = help.lines().map(str::trim_start).filter(|line| line.starts_with('-'));
        let flags =
            flags.filter_map(|line| line.split_whitespace().find(|it| it.starts_with("--")));
        lines.extend(flags.map(|flag| ["pknn", command, "has", flag].join(" ").replace("  ", " ")));
    }
    lines
}

#[tokio::test]
async fn the_interface_is_the_stored_one() {
    let current = interface().await;
    let stored = std::fs::read_to_string("tests/stored/interface.txt").unwrap();
    let [current, stored]: [BTreeSet<&str>; 2] =
        [current.iter().map(String::as_str).collect(), stored.lines().collect()];
    let lines = |lines: BTreeSet<&str>| Vec::from_iter(lines).join("\n");
    assert!(stored.is_subset(&current), "these are gone:\n{}", lines(&stored - &current));
    assert!(current.is_subset(&stored), "add these:\n{}", lines(&current - &stored));
}
