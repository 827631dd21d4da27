//! `lof` equals its definition, and has the same bits however it is cut up.

use proptest::prelude::*;

use crate::cases::{Case, for_bits, for_blocks, for_trees};
use crate::density_oracle::assert_close;
use crate::fixtures::{block_on, run, seeded, session};
use crate::oracle::Rules;
use crate::per_row::same_everywhere;

impl Case {
    fn check_lof(&self) {
        let rules = Rules { k: self.rules.k.or(Some(20)), ..self.rules };
        let (ctx, seed) = (session(self.threads, 8192), self.seed.into());
        let (base, base_input) = self.side(&ctx, "b", self.base, seed);
        let queries =
            self.queries.map(|(rows, _)| self.side(&ctx, "q", (rows, self.base.1), seed + 1));
        let (inputs, expected) = match &queries {
            Some((queries, input)) => {
                (format!("{input}, reference => {base_input}"), rules.lof(queries, Some(&base)))
            }
            None => (base_input, rules.lof(&base, None)),
        };
        let (k, features) = (rules.k.unwrap(), self.features(&base, self.base.1));
        let arguments = format!(
            "k => {k}, include_ties => {}, features => {features}, {}",
            rules.includes_ties,
            rules.space()
        );
        let sql = |tuning| {
            format!(
                "SELECT -mirror, k_distance, lrd, lof FROM lof({inputs}, {arguments}, {tuning})"
            )
        };
        let found = block_on(run(&ctx, &sql(&*self.tuning))).numbers();
        assert_close(&found, &expected, 1e-13, &sql(&self.tuning));
        assert!(found.iter().zip(&expected).all(|(found, expected)| found[1] == expected[1]));
        assert!(found == block_on(run(&ctx, &sql("pivots => 1"))).numbers());
    }
}

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn in_trees_and_of_bits(case in prop_oneof![5 => for_trees(), 1 => for_bits()]) {
        case.check_lof();
    }
}

proptest! {
    #![proptest_config(seeded(5))]

    #[test]
    fn in_blocks(case in for_blocks()) {
        case.check_lof();
    }
}

#[tokio::test]
async fn a_million_duplicates_take_linear_work() {
    let input = "(SELECT value AS id, 1.0 + value % 2 AS x FROM range(1000000))";
    for ties in [true, false] {
        let columns = "count(lof), max(k_distance), min(lrd), max(lrd), min(lof), max(lof)";
        let found = run(
            &session(2, 8192),
            &format!("SELECT {columns} FROM lof({input}, include_ties => {ties})"),
        )
        .await;
        assert_eq!(found.numbers(), [[1e6, 0.0, 1.0, 1.0, 1.0, 1.0].map(Some)]);
        assert!(found.counter("distances_computed") < 1_000_000);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn spilled_and_on_workers() {
    // Ties everywhere, and a pile that is larger than a cell.
    let at = |axis| format!("CASE WHEN id % 3 = 0 THEN 500 ELSE round({axis}) END AS {axis}");
    let points = |seed| {
        format!(
            "(SELECT id, {}, {}, id % 50 / 40 AS g FROM random_points(24000, 2, seed => {seed}))",
            at("x0"),
            at("x1")
        )
    };
    let (today, before) = (points(0), points(1));
    let calls = [
        format!("{today}, 6, features => ['x0', 'x1']"),
        format!("{today}, 3, include_ties => false, partition_by => 'g', standardize => true"),
        format!("{today}, 3, reference => {before}, partition_by => 'g', support => 'cell'"),
        "random_points(5000, 8, clusters => 0), 4".into(),
    ];
    same_everywhere(
        calls.map(|call| format!("SELECT id, x0, k_distance, lrd, lof FROM lof({call})")),
    )
    .await;
}

#[tokio::test]
async fn a_small_reference_is_copied_to_every_lane() {
    let ctx = session(3, 8192);
    let (input, reference) = ("random_points(3000, 2)", "random_points(50, 2, clusters => 0)");
    let table = async |input| run(&ctx, &format!("SELECT * FROM {input}")).await.table();
    let sql =
        format!("SELECT id, k_distance, lrd, lof FROM lof({input}, 4, reference => {reference})");
    let (found, expected) = (
        run(&ctx, &sql).await,
        Rules::nearest(4).lof(&table(input).await, Some(&table(reference).await)),
    );
    assert_close(&found.numbers(), &expected, 1e-13, &sql);
    assert_eq!((found.counter("cells"), found.counter("support_rows")), (3, 0));
}
