//! `spanning_tree`, `optics` and `hdbscan` equal their definitions, however they are cut up.

use proptest::prelude::*;

use crate::cases::{Case, for_bits, for_blocks, for_trees};
use crate::density_oracle::{Results, assert_close};
use crate::fixtures::{block_on, error_of, run, seeded, session};
use crate::hierarchy_oracle::{Choice, Tree};
use crate::oracle::Rules;
use crate::per_row::same_within;
use crate::spilling::limited;

fn sorted(parts: impl Iterator<Item = Results>) -> Results {
    let mut rows = Vec::from_iter(parts.flatten());
    rows.sort_by(|a, b| a.partial_cmp(b).unwrap());
    rows
}

impl Case {
    fn check_hierarchy(&self) {
        let (ctx, rules) = (session(self.threads, 8192), self.rules);
        let (table, input) = self.side(&ctx, "b", self.base, self.seed.into());
        let (min_samples, bits) = (rules.k.unwrap_or(1), self.seed as usize);
        let (features, tuning) =
            (self.features(&table, self.base.1), self.tuning.split(", support").next().unwrap());
        let arguments = format!(
            "{input}, min_samples => {min_samples}, features => {features}, {}, {tuning}",
            rules.space()
        );
        let check = |sql: String, expected: Results, tolerance| {
            assert_close(&block_on(run(&ctx, &sql)).numbers(), &expected, tolerance, &sql)
        };
        let trees = rules.trees(&table, min_samples);
        check(
            format!("SELECT * FROM spanning_tree({arguments})"),
            sorted(trees.iter().map(Tree::edges)),
            0.0,
        );
        check(
            format!(
                "SELECT -mirror, position, reachability, core_distance FROM optics({arguments}) WHERE position >= 0"
            ),
            sorted(trees.iter().map(Tree::order)),
            0.0,
        );

        let choice = Choice {
            min_size: 2 + bits % 7,
            takes_leaves: (bits / 7).is_multiple_of(4),
            epsilon: self.cut(&Rules { k: Some(8), ..rules }.join(&table, None, |id| id % 5 == 0)),
            max_size: if (bits / 28).is_multiple_of(4) { 20 } else { 1000 },
            allows_root: (bits / 112).is_multiple_of(3),
        };
        let Choice { min_size, epsilon, max_size, allows_root, .. } = choice;
        let selection = if choice.takes_leaves { "leaf" } else { "eom" };
        let arguments = format!(
            "{arguments}, min_cluster_size => {min_size}, selection => '{selection}', epsilon => {epsilon:e}, max_cluster_size => {max_size}, allow_single_cluster => {allows_root}"
        );
        let (rows, nodes): (Vec<_>, Vec<_>) =
            trees.iter().map(|tree| tree.hdbscan(choice).into()).unzip();
        check(
            format!(
                "SELECT -mirror, cluster_id, probability, outlier_score, core_distance FROM hdbscan({arguments}) WHERE probability >= 0"
            ),
            sorted(rows.into_iter()),
            0.0,
        );
        check(
            format!(
                "SELECT node_id, parent_id, size, cluster_id, birth_distance, death_distance, stability FROM hdbscan_tree({arguments})"
            ),
            sorted(nodes.into_iter()),
            1e-9,
        );
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn in_trees_and_of_bits(case in prop_oneof![5 => for_trees(), 1 => for_bits()]) {
        case.check_hierarchy();
    }
}

proptest! {
    #![proptest_config(seeded(5))]

    #[test]
    fn in_blocks(case in for_blocks()) {
        case.check_hierarchy();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn spilled_and_on_workers() {
    let at = |axis| format!("CASE WHEN id % 3 = 0 THEN 500 ELSE round({axis}) END AS {axis}");
    let piled = format!(
        "(SELECT id, {}, {}, id % 50 / 40 AS g FROM random_points(24000, 2))",
        at("x0"),
        at("x1")
    );
    let labels = "SELECT id, cluster_id, probability, outlier_score, core_distance";
    let repeated =
        "(SELECT id % 2 AS id, round(x0) AS x0, round(x1) AS x1 FROM random_points(9000, 2))";
    same_within(
        3 << 20,
        [
            format!("{labels} FROM hdbscan({piled}, 10, features => ['x0', 'x1'])"),
            format!("{labels} FROM hdbscan(random_points(3000, 2, seed => 1), reference => random_points(20000, 2))"),
            format!("{labels} FROM hdbscan(random_points(9000, 2, seed => 1), reference => random_points(900, 2))"),
            format!("SELECT * FROM hdbscan_tree({piled}, partition_by => 'g', metric => 'chebyshev')"),
            format!("SELECT * FROM spanning_tree({piled}, 4, features => ['x0', 'x1'])"),
            format!("SELECT id, x0, x1, position, reachability FROM optics({repeated})"),
        ],
    )
    .await;
}

#[tokio::test]
async fn sparse_vectors_give_the_tree_of_their_dense_form() {
    let entries = "SELECT value AS id, value * 7 % 5 AS a, 5 + value * 11 % 7 AS b, 1.0 + value % 13 AS x, 1.0 + value % 17 AS y FROM range(400)";
    let dense = Vec::from_iter(
        (0..12).map(|axis| format!("CASE {axis} WHEN a THEN x WHEN b THEN y ELSE 0 END")),
    )
    .join(", ");
    let forms = [
        format!("[{dense}]"),
        "named_struct('size', 12, 'indices', [a, b], 'values', [x, y])".into(),
    ];
    for pivots in [1, 3] {
        let mut found = Vec::new();
        for form in &forms {
            let sql = format!(
                "SELECT * FROM spanning_tree((SELECT id, {form} AS v FROM ({entries})), 3, pivots => {pivots})"
            );
            found.push(run(&session(2, 8192), &sql).await.numbers());
        }
        assert!(found[0].len() == 399 && found[0] == found[1]);
    }
}

#[tokio::test]
async fn piles_and_far_clusters_take_linear_work() {
    let piles = "(SELECT value AS id, 1.0 + value % 2 AS x FROM range(200000))";
    let sql = format!(
        "SELECT cluster_id, count(*), min(probability), max(outlier_score) FROM hdbscan({piles}) GROUP BY 1"
    );
    let found = run(&session(2, 8192), &sql).await;
    assert_eq!(found.numbers(), [[0.0, 1e5, 1.0, 0.0].map(Some), [1.0, 1e5, 1.0, 0.0].map(Some)]);
    assert!(found.counter("distances_computed") < 1000);

    let far =
        "(SELECT id, x0 + id % 2 * 1e5 AS x0, x1 FROM random_points(60000, 2, clusters => 0))";
    let found = run(&session(2, 8192), &format!("SELECT count(DISTINCT cluster_id) FROM hdbscan({far}, 20000, min_samples => 5, pivots => 12)")).await;
    assert_eq!(found.numbers(), [[Some(2.0)]]);
    assert!(found.counter("fragments") < 6000);
}

#[tokio::test]
async fn a_tree_that_outgrows_the_calling_process_is_refused() {
    let ctx = limited(4 << 20, Default::default());
    assert!(
        error_of(&ctx, "SELECT * FROM optics(random_points(400000, 2))")
            .await
            .contains("ordering 400000 rows needs")
    );
}
