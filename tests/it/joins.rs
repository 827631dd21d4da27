//! Every kind of neighbour join equals brute force.

use datafusion::prelude::SessionContext;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use crate::families::Family;
use crate::fixtures::{block_on, register_table, run, seeded, session};
use crate::oracle::{Rules, Table};
use crate::plain::METRICS;

const STRATEGIES: [&str; 5] = ["balanced", "random", "kmeans", "lattice", "sparse"];
const SUPPORTS: [&str; 4] =
    ["'row'", "'cell'", "'cell', max_k_distance => 0.3", "'cell', max_k_distance => 1e300"];

/// How the features are stored.
#[derive(Clone, Copy, Debug)]
struct Form {
    is_list: bool,
    is_float32: bool,
}

#[derive(Clone, Debug)]
struct Case {
    family: Family,
    dims: usize,
    base: (usize, Form),
    queries: Option<(usize, Form)>,
    rules: Rules,
    /// `max_distance` is that of one of the pairs, so that some lie exactly on it.
    cut_at: Option<prop::sample::Index>,
    tuning: String,
    threads: usize,
    seed: u32,
}

fn cases(
    rows: impl Strategy<Value = usize> + Clone,
    dims: impl Strategy<Value = usize>,
    metrics: &'static [&'static str],
) -> impl Strategy<Value = Case> {
    let side = (rows, any::<(bool, bool)>())
        .prop_map(|(rows, (is_list, is_float32))| (rows, Form { is_list, is_float32 }));
    let k = option::weighted(0.8, prop_oneof![8 => 1..8usize, 1 => 8..200usize]);
    let groups = option::weighted(0.4, prop_oneof![1..4i64, 4..60i64]);
    let rules = (select(metrics), k, any::<(bool, bool)>(), groups).prop_map(
        |(metric, k, (includes_ties, keeps_unmatched), groups)| Rules {
            metric,
            k,
            max_distance: None,
            includes_ties,
            keeps_unmatched,
            groups,
        },
    );
    let pivots = option::weighted(0.85, prop_oneof![3 => 1..9usize, 1 => 9..71usize]);
    let tuning =
        (pivots, select(&STRATEGIES), select(&SUPPORTS)).prop_map(|(pivots, strategy, support)| {
            let pivots = pivots.map_or(String::new(), |pivots| format!("pivots => {pivots}, "));
            format!("{pivots}pivot_strategy => '{strategy}', support => {support}")
        });
    let cut_at = option::weighted(0.4, any::<prop::sample::Index>());
    (
        select(&Family::ALL),
        dims,
        side.clone(),
        option::of(side),
        rules,
        cut_at,
        tuning,
        1..4usize,
        any::<u32>(),
    )
        .prop_map(|(family, dims, base, queries, rules, cut_at, tuning, threads, seed)| Case {
            family,
            dims,
            base,
            queries,
            rules,
            cut_at,
            tuning,
            threads,
            seed,
        })
}

impl Case {
    /// Registers a table, and returns it with the subquery that reads it.
    fn side(
        &self,
        ctx: &SessionContext,
        name: &str,
        (rows, form): (usize, Form),
        seed: u64,
    ) -> (Table, String) {
        let (mut values, dims) = self.family.generate_for(self.rules.metric, rows, self.dims, seed);
        values.iter_mut().skip(11).step_by(37 * dims + 1).for_each(|x| *x = f64::NAN);
        if form.is_float32 {
            values.iter_mut().for_each(|x| *x = f64::from(*x as f32));
        }
        let table = Table::scrambled(values, dims);
        register_table(ctx, name, &table, 1 + seed as usize % 3);
        let number = if form.is_float32 { "FLOAT" } else { "DOUBLE" };
        let axes = (0..dims).map(|axis| format!("CAST(x{axis} AS {number})"));
        let features = if form.is_list {
            format!("[{}] AS v", axes.collect::<Vec<_>>().join(", "))
        } else {
            axes.enumerate()
                .map(|(axis, value)| format!("{value} AS x{axis}"))
                .collect::<Vec<_>>()
                .join(", ")
        };
        (
            table,
            format!(
                "(SELECT id, -id AS mirror, {}, {features} FROM {name})",
                self.rules.group_in_sql()
            ),
        )
    }

    fn check(&self) -> Result<(), TestCaseError> {
        let (ctx, seed) = (session(self.threads, 8192), self.seed.into());
        let (base, base_input) = self.side(&ctx, "b", self.base, seed);
        let queries = self.queries.map(|side| self.side(&ctx, "q", side, seed + 1));
        let brute_force = |rules: Rules| match &queries {
            Some((queries, _)) => rules.join(queries, Some(&base), |_| true),
            None => rules.join(&base, None, |_| true),
        };
        let mut rules = self.rules;
        if self.cut_at.is_some() || rules.k.is_none() {
            let pairs = brute_force(Rules { k: Some(3), includes_ties: false, ..rules });
            let at =
                self.cut_at.filter(|_| !pairs.is_empty()).map_or(0, |at| at.index(pairs.len()));
            rules.max_distance =
                Some(pairs.get(at).map_or(0.0, |pair| f64::from_bits(pair.distance_bits)));
        }

        let names = |form: Form| match form.is_list {
            true => vec!["v".to_owned()],
            false => (0..base.dims).map(|axis| format!("x{axis}")).collect(),
        };
        let features = |(_, form)| format!("['{}']", names(form).join("', '"));
        let inputs = match queries.as_ref().zip(self.queries) {
            Some(((_, input), side)) => format!(
                "pknn_join({input}, {base_input}, features => {}, base_features => {}",
                features(side),
                features(self.base)
            ),
            None => format!("pknn({base_input}, features => {}", features(self.base)),
        };
        // The mirrors show that kept columns stay with their rows.
        let sql = format!(
            "SELECT 2 * id + mirror, 2 * neighbor_id + neighbor_mirror, rank, distance FROM {inputs}, keep => 'mirror', {}, {})",
            rules.arguments(),
            self.tuning
        );
        let (found, expected) = (block_on(run(&ctx, &sql)).pairs(), brute_force(rules));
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
    fn in_trees(case in cases(prop_oneof![1 => 0..4usize, 2 => 4..40usize, 6 => 40..300usize], prop_oneof![4 => 1..4usize, 1 => 4..10usize], &METRICS)) {
        case.check()?;
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    /// So many columns always get the blocked kernel.
    #[test]
    fn in_blocks(case in cases(600..700usize, 49..53usize, &["euclidean", "cosine"])) {
        Case { tuning: format!("pivots => {}", 1 + case.seed % 2), ..case }.check()?;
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
