//! Every kind of neighbour join equals brute force.

use proptest::prelude::*;

use crate::cases::{Case, for_bits, for_blocks, for_inner_products, for_trees};
use crate::fixtures::{block_on, run, seeded, session};
use crate::oracle::{Pair, Rules, Table};

/// A case that has run.
pub struct Joined {
    pub found: Vec<Pair>,
    pub rules: Rules,
    pub sql: String,
    base: Table,
    queries: Option<Table>,
}

impl Joined {
    pub fn brute_force(&self, rules: Rules) -> Vec<Pair> {
        brute_force(rules, &self.base, self.queries.as_ref())
    }
}

fn brute_force(rules: Rules, base: &Table, queries: Option<&Table>) -> Vec<Pair> {
    rules.join(queries.unwrap_or(base), queries.map(|_| base), |_| true)
}

impl Case {
    pub fn join(&self, [self_join, join]: [&str; 2]) -> Joined {
        let (ctx, seed) = (session(self.threads, 8192), self.seed.into());
        let (base, base_input) = self.side(&ctx, "b", self.base, seed);
        let queries = self.queries.map(|side| self.side(&ctx, "q", side, seed + 1));
        let mut rules = self.rules;
        if self.cut_at.is_some() || rules.k.is_none() {
            let pairs = brute_force(
                Rules { k: Some(3), includes_ties: false, ..rules },
                &base,
                queries.as_ref().map(|(table, _)| table),
            );
            rules.max_distance = Some(self.cut(&pairs));
        }

        let features = |(_, form)| self.features(&base, form);
        let inputs = match queries.as_ref().zip(self.queries) {
            Some(((_, input), side)) => format!(
                "{join}({input}, {base_input}, features => {}, base_features => {}",
                features(side),
                features(self.base)
            ),
            None => format!("{self_join}({base_input}, features => {}", features(self.base)),
        };
        // The mirrors show that kept columns stay with their rows.
        let sql = format!(
            "SELECT 2 * id + mirror, 2 * neighbor_id + neighbor_mirror, rank, distance FROM {inputs}, keep => 'mirror', {}, {})",
            rules.arguments(),
            self.tuning
        );
        let found = block_on(run(&ctx, &sql)).pairs();
        Joined { found, rules, sql, base, queries: queries.map(|(table, _)| table) }
    }

    pub fn check_join(&self) -> Result<(), TestCaseError> {
        let joined = self.join(["pknn", "pknn_join"]);
        let (expected, Joined { found, sql, .. }) = (joined.brute_force(joined.rules), joined);
        let first_difference =
            found.iter().zip(&expected).find(|(found, expected)| found != expected);
        prop_assert!(
            found == expected,
            "{} pairs for {}: {first_difference:?}\n{sql}",
            found.len(),
            expected.len()
        );
        Ok(())
    }
}

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn in_trees(case in for_trees()) {
        case.check_join()?;
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn of_bits_and_by_inner_product(case in prop_oneof![for_bits(), for_inner_products()]) {
        case.check_join()?;
    }
}

proptest! {
    #![proptest_config(seeded(12))]


    #[test]
    fn in_blocks(case in for_blocks()) {
        case.check_join()?;
    }
}

#[tokio::test]
async fn a_small_base_is_copied_to_every_lane() {
    let ctx = session(3, 8192);
    let (queries, base) = ("random_points(9000, 2)", "random_points(50, 2, clusters => 0)");
    let table = async |input| run(&ctx, &format!("SELECT * FROM {input}")).await.table();
    let found = run(&ctx, &format!("SELECT * FROM pknn_join({queries}, {base}, 2)")).await;
    assert!(
        found.pairs()
            == Rules::nearest(2).join(&table(queries).await, Some(&table(base).await), |_| true)
    );
    assert_eq!((found.counter("cells"), found.counter("early_rows")), (3, 9000));
}

#[tokio::test]
async fn float32_products_far_from_the_origin_only_filter() {
    let vector = |x: &str| format!("array_repeat(CAST({x} AS FLOAT), 128) AS v");
    let x = "CASE WHEN value < 3 THEN 1000000 + (value + 2) % 3 + 1 ELSE 1000001 + value END";
    let base = format!("(SELECT value AS id, {} FROM range(100000))", vector(x));
    let sql = format!("SELECT * FROM pknn_join((SELECT {}), {base}, 3)", vector("1000000"));
    let found = run(&session(2, 8192), &sql).await.pairs();
    let found: Vec<_> =
        found.iter().map(|pair| (pair.neighbor_id, f64::from_bits(pair.distance_bits))).collect();
    assert_eq!(found, [(1, 128f64.sqrt()), (2, 512f64.sqrt()), (0, 1152f64.sqrt())]);
}

#[tokio::test]
async fn four_thousand_dimensions_as_columns() {
    let (ctx, input) = (session(2, 8192), "random_points(300, 4096, clusters => 3)");
    let table = run(&ctx, &format!("SELECT * FROM {input}")).await.table();
    let found = run(&ctx, &format!("SELECT * FROM pknn({input}, 2) WHERE id % 100 = 0")).await;
    assert_eq!(found.pairs(), table.neighbors_where(2, |id| id % 100 == 0));
}

#[tokio::test]
async fn standardize_equals_z_scores_in_sql_and_ignores_row_order() {
    let points = |seed| {
        format!(
            "(SELECT id, id % 3 AS g, x0 * (1 + id % 3) AS a, x1 / 999 AS b FROM random_points(900, 2, seed => {seed}))"
        )
    };
    let (queries, base) = (points(0), points(1));
    for (group, arguments) in [("g * 0", ""), ("g", ", partition_by => 'g'")] {
        let statistics = format!(
            "(SELECT {group} AS part, avg(a) ma, stddev_pop(a) sa, avg(b) mb, stddev_pop(b) sb FROM {base} GROUP BY part)"
        );
        let scores = |input| {
            format!(
                "(SELECT id, g, (a - ma) / sa AS a, (b - mb) / sb AS b FROM {input} JOIN {statistics} ON part = {group})"
            )
        };
        let join = async |threads, queries: &str, base: &str, standardize| {
            let call = format!(
                "pknn_join({queries}, {base}, 3, features => ['a', 'b'], standardize => {standardize}{arguments})"
            );
            run(&session(threads, 100), &format!("SELECT * FROM {call}")).await.pairs()
        };
        let found = join(1, &queries, &base, true).await;
        let expected = join(1, &scores(&queries), &scores(&base), false).await;
        assert_eq!((found.len(), expected.len()), (2700, 2700));
        for (found, expected) in found.iter().zip(expected) {
            assert_eq!((found.id, found.neighbor_id), (expected.id, expected.neighbor_id));
            assert!(
                (f64::from_bits(found.distance_bits) - f64::from_bits(expected.distance_bits))
                    .abs()
                    < 1e-12
            );
        }
        assert!(
            found
                == join(3, &queries, &format!("(SELECT * FROM {base} ORDER BY a LIMIT 900)"), true)
                    .await
        );
    }
}
