//! The folders of `src` and `kernels/src` depend one way.

use std::fs;

/// The first name after each `crate::` outside comments and tests, with the file that has it.
fn uses_in(folder: &str) -> Vec<(String, String)> {
    let mut uses = Vec::new();
    for file in glob::glob(&format!("{folder}/**/*.rs")).unwrap().map(Result::unwrap) {
        let text = fs::read_to_string(&file).unwrap();
        let code = text
            .lines()
            .take_while(|line| *line != "mod tests {")
            .filter(|line| !line.trim_start().starts_with("//"));
        for path in code.flat_map(|line| line.split("crate::").skip(1)) {
            let name = path.split(|it: char| !it.is_alphanumeric() && it != '_').next().unwrap();
            uses.push((file.display().to_string(), name.into()));
        }
    }
    assert!(fs::exists(folder).unwrap(), "{folder}");
    uses
}

fn check(root: &str, layers: &[&[&str]]) {
    for (at, layer) in layers.iter().enumerate() {
        for folder in *layer {
            for (file, name) in uses_in(&format!("{root}/{folder}")) {
                let is_below = layers[at + 1..].iter().any(|layer| layer.contains(&&*name));
                assert!(name == *folder || is_below, "{file} uses crate::{name}");
            }
        }
    }
}

const LIBRARY: &[&[&str]] = &[
    &["planner"],
    &["functions", "memory"],
    &["search"],
    &["rows"],
    &["runtime"],
    &["io"],
    &["common"],
];

#[test]
fn each_layer_uses_only_those_below_it() {
    check("src", LIBRARY);
    let families = [
        "density",
        "hierarchy",
        "shapes",
        "clustering",
        "approximate",
        "text",
        "balance",
        "federation",
    ];
    let base: [&[&str]; 5] =
        [&["partition"], &["index"], &["points"], &["metric", "random"], &["simd"]];
    check("kernels/src", &[&[&families[..]], &base[..]].concat());
}

#[test]
fn the_command_uses_only_the_public_interface() {
    for (file, name) in uses_in("src/cli") {
        assert!(
            name != "setup" && !LIBRARY.concat().contains(&&*name),
            "{file} uses crate::{name}"
        );
    }
    for file in glob::glob("src/cli/**/*.rs").unwrap().map(Result::unwrap) {
        let text = fs::read_to_string(&file).unwrap();
        assert!(!text.contains("pknn_udfs") && !text.contains("pknn_kernels"), "{file:?}");
    }
}
