//! `dedup` equals its definition, however it is cut up.

use proptest::prelude::*;

use crate::cases::{Case, for_bits, for_blocks, for_trees};
use crate::density_oracle::assert_close;
use crate::fixtures::{block_on, run, seeded, session};
use crate::oracle::Rules;
use crate::per_row::same_everywhere;

impl Case {
    pub fn check_dedup(&self) {
        let (ctx, rules) = (session(self.threads, 8192), self.rules);
        let (table, input) = self.side(&ctx, "b", self.base, self.seed.into());
        let most = self
            .cut(&Rules { k: rules.k.or(Some(1)), ..rules }.join(&table, None, |id| id % 5 == 0));
        let (features, tuning) =
            (self.features(&table, self.base.1), self.tuning.split(", support").next().unwrap());
        let prefers = self.seed.is_multiple_of(2);
        let sql = format!(
            "SELECT -mirror, duplicate_of, distance FROM dedup((SELECT *, nullif(abs(id) % 5, 0) AS quality FROM {input}), {most:e}, {}features => {features}, {}, {tuning})",
            if prefers { "prefer => 'quality', " } else { "" },
            rules.space()
        );
        let expected = rules.dedup(&table, most, |id| if prefers { -(id.abs() % 5) } else { 0 });
        assert_close(&block_on(run(&ctx, &sql)).numbers(), &expected, 0.0, &sql);
    }
}

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn in_trees_and_of_bits(case in prop_oneof![4 => for_trees(), 1 => for_bits()], cut_at: prop::sample::Index) {
        Case { cut_at: Some(cut_at), ..case }.check_dedup();
    }
}

proptest! {
    #![proptest_config(seeded(5))]

    #[test]
    fn in_blocks(case in for_blocks(), cut_at: prop::sample::Index) {
        Case { cut_at: Some(cut_at), ..case }.check_dedup();
    }
}

/// Each row's fate depends on that of all the rows before it.
#[tokio::test(flavor = "multi_thread")]
async fn a_chain_that_is_longer_than_memory() {
    let chain = "(SELECT value AS id, value * 1.0 AS x FROM range(40000))";
    let [found] =
        same_everywhere([format!("SELECT id, duplicate_of, distance FROM dedup({chain}, 2)")])
            .await;
    let expected = (0..40_000).map(|id| {
        let gap = Some(f64::from(id % 3)).filter(|&gap| gap > 0.0);
        vec![Some(f64::from(id)), gap.map(|gap| f64::from(id) - gap), gap]
    });
    assert!(found.into_iter().eq(expected));
}

#[tokio::test(flavor = "multi_thread")]
async fn spilled_and_on_workers() {
    let rows = "(SELECT id, round(x0) AS x0, round(x1) AS x1, id % 7 AS quality, id % 50 / 40 AS g FROM random_points(30000, 2))";
    let calls = [
        format!("{rows}, 1.5, features => ['x0', 'x1']"),
        format!("{rows}, 0.02, prefer => 'quality', partition_by => 'g', standardize => true"),
    ];
    same_everywhere(
        calls.map(|call| format!("SELECT id, duplicate_of, distance FROM dedup({call})")),
    )
    .await;
}

#[tokio::test]
async fn a_crowd_takes_linear_work() {
    let sql = "SELECT count(duplicate_of), max(duplicate_of) FROM dedup(random_points(100000, 3, clusters => 0), 2000)";
    let found = run(&session(2, 8192), sql).await;
    assert_eq!(found.numbers(), [[99_999.0, 0.0].map(Some)]);
    assert!(found.counter("distances_computed") < 100 * 100_000);
}
