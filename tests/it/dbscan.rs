//! `dbscan` equals its definition, cluster numbers included, however it is cut up.

use proptest::prelude::*;

use crate::cases::{Case, for_bits, for_blocks, for_trees};
use crate::density_oracle::assert_close;
use crate::fixtures::{block_on, run, seeded, session};
use crate::oracle::Rules;
use crate::per_row::same_everywhere;

impl Case {
    pub fn check_dbscan(&self) {
        let (ctx, rules) = (session(self.threads, 8192), self.rules);
        let (table, input) = self.side(&ctx, "b", self.base, self.seed.into());
        let min_samples = rules.k.unwrap_or(1);
        // Around the distance at which rows become core, or well beyond it.
        let reach = min_samples * if self.seed.is_multiple_of(4) { 12 } else { 1 };
        let eps = self.cut(&Rules { k: Some(reach), ..rules }.join(&table, None, |id| id % 5 == 0));
        let (features, tuning) =
            (self.features(&table, self.base.1), self.tuning.split(", support").next().unwrap());
        let sql = format!(
            "SELECT -mirror, cluster_id, is_core FROM dbscan({input}, {eps:e}, min_samples => {min_samples}, features => {features}, {}, {tuning})",
            rules.space()
        );
        assert_close(
            &block_on(run(&ctx, &sql)).numbers(),
            &rules.dbscan(&table, eps, min_samples),
            0.0,
            &sql,
        );
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn in_trees_and_of_bits(case in prop_oneof![5 => for_trees(), 1 => for_bits()], cut_at: prop::sample::Index) {
        Case { cut_at: Some(cut_at), ..case }.check_dbscan();
    }
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn in_blocks(case in for_blocks(), cut_at: prop::sample::Index) {
        Case { cut_at: Some(cut_at), ..case }.check_dbscan();
    }
}

/// Two arms of a spiral, whose rows are 1 apart along an arm and over 6 from the other. The second
/// has the lowest id.
const SPIRALS: &str = "(SELECT (value * 7919 + 7920) % 30011 AS id, value % 2 AS arm,
    (1 - value % 2 * 2) * 2 * turn * cos(turn) AS x, (1 - value % 2 * 2) * 2 * turn * sin(turn) AS y
    FROM (SELECT value, sqrt(100 + value / 2) AS turn FROM range(30011)))";

#[tokio::test(flavor = "multi_thread")]
async fn thin_clusters_that_wind_through_every_cell() {
    let call =
        format!("dbscan({SPIRALS}, 1.5, min_samples => 3, features => ['x', 'y'], pivots => 40)");
    let sql = format!(
        "SELECT cluster_id, count(DISTINCT arm), count(*) FILTER (WHERE NOT is_core), min(id) = 0 FROM {call} GROUP BY 1"
    );
    let found = run(&session(3, 8192), &sql).await;
    assert_eq!(found.numbers(), [[0.0, 1.0, 2.0, 1.0].map(Some), [1.0, 1.0, 2.0, 0.0].map(Some)]);
    assert_eq!(found.counter("cells"), 40);
    same_everywhere([format!("SELECT id, cluster_id, is_core FROM {call}")]).await;
}

#[tokio::test]
async fn duplicates_and_wide_neighbourhoods_take_linear_work() {
    let duplicates = "(SELECT value AS id, 1.0 + value % 2 AS x FROM range(1000000))";
    let sql = format!(
        "SELECT cluster_id, count(*), min(id), bool_and(is_core) FROM dbscan({duplicates}, 0.5) GROUP BY 1"
    );
    let found = run(&session(2, 8192), &sql).await;
    assert_eq!(found.numbers(), [[0.0, 5e5, 0.0, 1.0].map(Some), [1.0, 5e5, 1.0, 1.0].map(Some)]);
    assert!(found.counter("distances_computed") < 1000);

    // Each row has about 10,000 others within eps.
    let sql = "SELECT count(cluster_id), max(cluster_id) FROM dbscan(random_points(100000, 2, clusters => 0), 180)";
    let found = run(&session(1, 8192), sql).await;
    assert_eq!(found.numbers(), [[1e5, 0.0].map(Some)]);
    assert!(found.counter("distances_computed") < 100 * 100_000);
}

#[tokio::test(flavor = "multi_thread")]
async fn spilled_and_on_workers() {
    let at = |axis| format!("CASE WHEN id % 3 = 0 THEN 500 ELSE round({axis}) END AS {axis}");
    let piled = format!(
        "(SELECT id, {}, {}, id % 50 / 40 AS g FROM random_points(40000, 2))",
        at("x0"),
        at("x1")
    );
    let calls = [
        format!("{piled}, 1, features => ['x0', 'x1']"),
        format!("{piled}, 0.01, partition_by => 'g', standardize => true, metric => 'chebyshev'"),
        // Ids repeat, which leaves the places to settle ties.
        "(SELECT id % 2 AS id, round(x0) AS x0, round(x1) AS x1 FROM random_points(30000, 2)), 1"
            .into(),
        "random_points(6000, 8, clusters => 0), 380".into(),
    ];
    same_everywhere(
        calls.map(|call| format!("SELECT id, x0, x1, cluster_id, is_core FROM dbscan({call})")),
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn as_many_clusters_as_rows_are_numbered_in_each_group() {
    let input = "(SELECT id, x0, x1, CASE WHEN id % 2 = 0 THEN id % 1000 END AS g FROM random_points(30000, 2))";
    let call = format!("dbscan({input}, 0, min_samples => 1, partition_by => 'g')");
    let [found] = same_everywhere([format!("SELECT id, cluster_id FROM {call}")]).await;
    let ranks =
        format!("SELECT id, row_number() OVER (PARTITION BY g ORDER BY id) - 1 FROM {input}");
    assert!(found == run(&session(2, 8192), &ranks).await.numbers());
}
