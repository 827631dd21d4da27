//! Random tables, arguments and tuning for the property tests.

use datafusion::prelude::SessionContext;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use crate::families::Family;
use crate::fixtures::register_table;
use crate::oracle::{Pair, Rules, Table};
use crate::plain::{GEOMETRIC, METRICS};

const STRATEGIES: [&str; 5] = ["balanced", "random", "kmeans", "lattice", "sparse"];
const SUPPORTS: [&str; 4] =
    ["'row'", "'cell'", "'cell', max_k_distance => 0.3", "'cell', max_k_distance => 1e300"];

/// How the features are stored.
#[derive(Clone, Copy, Debug)]
pub struct Form {
    is_list: bool,
    is_float32: bool,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub family: Family,
    pub dims: usize,
    pub base: (usize, Form),
    pub queries: Option<(usize, Form)>,
    pub rules: Rules,
    pub cut_at: Option<prop::sample::Index>,
    pub tuning: String,
    pub threads: usize,
    pub seed: u32,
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
            condition: None,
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
    pub fn side(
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
        let axes = (0..dims).map(|axis| match self.rules.metric {
            "hamming" | "jaccard" => format!("CASE WHEN NOT isnan(x{axis}) THEN x{axis} > 0 END"),
            _ => format!("CAST(x{axis} AS {number})"),
        });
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
                "(SELECT id, -id AS mirror, {}, {}{features} FROM {name})",
                self.rules.group_in_sql(),
                self.rules.condition.map_or("", |_| crate::conditions::COLUMNS)
            ),
        )
    }

    /// The `features` argument for a table that [`side`](Self::side) has registered.
    pub fn features(&self, table: &Table, form: Form) -> String {
        let axes: Vec<_> = (0..table.dims).map(|axis| format!("x{axis}")).collect();
        if form.is_list { "'v'".into() } else { format!("['{}']", axes.join("', '")) }
    }

    /// The distance of one of `pairs`, so that some lie exactly on it.
    pub fn cut(&self, pairs: &[Pair]) -> f64 {
        let at = self.cut_at.filter(|_| !pairs.is_empty()).map_or(0, |at| at.index(pairs.len()));
        pairs.get(at).map_or(0.0, |pair| f64::from_bits(pair.distance_bits))
    }
}

pub fn for_trees() -> impl Strategy<Value = Case> {
    cases(
        prop_oneof![1 => 0..4usize, 2 => 4..40usize, 6 => 40..300usize],
        prop_oneof![4 => 1..4usize, 1 => 4..10usize],
        &METRICS[..GEOMETRIC],
    )
}

pub fn for_hashes() -> impl Strategy<Value = Case> {
    cases(
        prop_oneof![1 => 0..4usize, 6 => 4..200usize],
        prop_oneof![1..5usize, 15..36usize],
        &["euclidean", "cosine"],
    )
}

/// So many columns always get the blocked kernel.
pub fn for_blocks() -> impl Strategy<Value = Case> {
    cases(600..700usize, 49..53usize, &["euclidean", "cosine", "cosine", "manhattan", "chebyshev"])
        .prop_map(|case| Case { tuning: format!("pivots => {}", 1 + case.seed % 3), ..case })
}

pub fn for_bits() -> impl Strategy<Value = Case> {
    cases(prop_oneof![0..4usize, 4..200usize], 1..28usize, &["hamming", "jaccard"])
}

pub fn for_inner_products() -> impl Strategy<Value = Case> {
    cases(
        prop_oneof![0..4usize, 4..400usize],
        prop_oneof![1..5usize, 24..28usize],
        &["inner_product"],
    )
}
