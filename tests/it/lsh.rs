//! The approximate joins, against brute force and against each other.

use std::collections::{BTreeMap, BTreeSet};

use datafusion::prelude::SessionContext;
use pknn_kernels::random::Draws;
use proptest::prelude::*;
use proptest::sample::select;

use crate::cases::{Case, for_hashes};
use crate::fixtures::{register_table, run, seeded, session};
use crate::oracle::{Pair, Rules, Table};
use crate::per_row::same_everywhere;

const FUNCTIONS: [&str; 2] = ["lsh_knn", "lsh_join"];
pub const METHODS: [&str; 3] = ["multiprobe", "simple", "entropy"];
const ROUTINGS: [&str; 3] = ["routing => 'layered'", "routing => 'bucket'", "layer_width => 0.7"];

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn one_bucket_for_all_gives_brute_force(case in for_hashes(), method in select(&METHODS), routing in select(&ROUTINGS)) {
        let tuning = format!("method => '{method}', {routing}, width => 1e300, tables => 3, hashes => 2");
        let joined = Case { tuning, ..case }.join(FUNCTIONS);
        prop_assert!(joined.found == joined.brute_force(joined.rules), "{}", joined.sql);
    }

    #[test]
    fn pairs_are_true_and_do_not_depend_on_routing_or_threads(case in for_hashes(), method in select(&METHODS)) {
        let [first, second] = [0, 1 + case.seed as usize % 2].map(|at| {
            let tuning = format!("method => '{method}', {}, recall => 0.7", ROUTINGS[at]);
            Case { tuning, threads: case.threads + at, ..case.clone() }.join(FUNCTIONS)
        });
        prop_assert!(first.found == second.found, "{}", second.sql);

        let unranked = |pair: &Pair| Pair { rank: 0, ..*pair };
        let all = first.brute_force(Rules { k: None, ..first.rules });
        let mut all: BTreeSet<_> = all.iter().map(unranked).collect();
        for list in first.found.chunk_by(|a, b| a.id == b.id).filter(|list| list[0].rank > 0) {
            prop_assert!(list.iter().all(|pair| all.remove(&unranked(pair))), "{}", first.sql);
            prop_assert!(list.iter().zip(1..).all(|(pair, rank)| pair.rank == rank));
            prop_assert!(list.is_sorted_by_key(|pair| (pair.distance_bits, pair.neighbor_id)));
        }
    }
}

/// The share of the pairs of `exact` that `approximate` has.
pub async fn recall(ctx: &SessionContext, exact: &[Pair], approximate: &str) -> f64 {
    let found = run(ctx, &format!("SELECT * FROM {approximate}")).await.pairs();
    let found: BTreeSet<_> = found.iter().map(|pair| (pair.id, pair.neighbor_id)).collect();
    let hits = exact.iter().filter(|pair| found.contains(&(pair.id, pair.neighbor_id))).count();
    hits as f64 / exact.len() as f64
}

#[tokio::test]
async fn the_recall_is_about_that_asked_for() {
    let (ctx, rows) = (session(2, 8192), "random_points(3000, 12, clusters => 20)");
    for limit in ["k => 3", "k => 20, metric => 'cosine'", "max_distance => 6"] {
        let exact = run(&ctx, &format!("SELECT * FROM pknn({rows}, {limit})")).await.pairs();
        for (method, asked) in METHODS.into_iter().zip([0.8, 0.99, 0.9]).chain([("simple", 0.5)]) {
            let call = format!("lsh_knn({rows}, {limit}, method => '{method}', recall => {asked})");
            let found = recall(&ctx, &exact, &call).await;
            assert!(found >= asked - 0.02 && (asked > 0.5 || found < 0.9), "{call}: {found}");
        }
    }
}

#[tokio::test]
async fn a_few_near_duplicates_are_found_though_the_sample_has_none() {
    let ctx = session(2, 8192);
    let axes = |shift: &str| {
        (0..6).map(|axis| format!(", x{axis} {shift} AS x{axis}")).collect::<String>()
    };
    let points = |rows| format!("random_points({rows}, 6, clusters => 0)");
    let rows = format!(
        "(SELECT id{} FROM {} UNION ALL SELECT -1 - id{} FROM {})",
        axes(""),
        points(40_000),
        axes("+ 0.4"),
        points(30)
    );
    let call =
        format!("lsh_knn({rows}, max_distance => 1, method => 'multiprobe', recall => 0.99)");
    assert!((56..=60).contains(&run(&ctx, &format!("SELECT * FROM {call}")).await.pairs().len()));
}

/// Each of so many random rows, and then its `copies`, each moved by up to `noise` on every axis.
fn with_copies(kinds: &[(usize, usize, f64)]) -> Table {
    const DIMS: usize = 24;
    let (mut draws, mut values) = (Draws::new(1, 0, 0), Vec::new());
    for &(rows, copies, noise) in kinds {
        for _ in 0..rows {
            let row: Vec<_> = (0..DIMS).map(|_| 2.0 * draws.uniform() - 1.0).collect();
            values.extend(&row);
            let copied = row.iter().cycle().take(copies * DIMS);
            values.extend(copied.map(|x| x + noise * (2.0 * draws.uniform() - 1.0)));
        }
    }
    Table::numbered(values, DIMS)
}

/// The mean over queries of the share of their pairs, other than copies, that `approximate` has.
async fn recall_by_query(ctx: &SessionContext, exact: &str, approximate: &str) -> f64 {
    let pairs = async |call: &str| {
        run(ctx, &format!("SELECT * FROM {call} WHERE distance > 1e-12")).await.pairs()
    };
    let found: BTreeSet<_> =
        pairs(approximate).await.iter().map(|pair| (pair.id, pair.neighbor_id)).collect();
    let mut queries = BTreeMap::new();
    for pair in pairs(exact).await {
        let (hits, all) = queries.entry(pair.id).or_insert((0.0, 0.0));
        (*hits, *all) =
            (*hits + f64::from(found.contains(&(pair.id, pair.neighbor_id))), *all + 1.0);
    }
    assert!(queries.len() >= 100, "{exact}");
    queries.values().map(|(hits, all)| hits / all).sum::<f64>() / queries.len() as f64
}

#[tokio::test]
async fn neither_copies_nor_a_crowd_hides_the_other_pairs() {
    let (copies, crowd, near) = ((1000, 1, 0.0), (1, 150, 1e-4), (80, 1, 0.25));
    let (cosine, within) = ("max_distance => 0.06, metric => 'cosine'", "max_distance => 1");
    for (many, limits) in [
        (
            copies,
            &[cosine, within, "k => 1", "k => 1, metric => 'cosine'", "k => 3, max_distance => 1"]
                [..],
        ),
        (crowd, &[cosine, within, "k => 50, max_distance => 1"]),
    ] {
        let ctx = session(2, 8192);
        register_table(&ctx, "t", &with_copies(&[many, near]), 2);
        for limit in limits {
            let [exact, hashed] =
                ["pknn", "lsh_knn"].map(|function| format!("{function}(t, {limit}"));
            let hashed = format!("{hashed}, method => 'multiprobe')");
            let found = recall_by_query(&ctx, &format!("{exact})"), &hashed).await;
            assert!(found >= 0.87, "{hashed}: {found}");
        }
    }
}

#[tokio::test]
async fn copies_in_the_base_do_not_hide_a_join_s_other_pairs() {
    let ctx = session(2, 8192);
    register_table(&ctx, "t", &with_copies(&[(1500, 1, 0.0), (150, 1, 0.25)]), 2);
    let sides = "(SELECT * FROM t WHERE id % 2 = 0), (SELECT * FROM t WHERE id % 2 = 1)";
    for (limit, method) in [("k => 1", "simple"), ("max_distance => 1", "multiprobe")] {
        let hashed = format!("lsh_join({sides}, {limit}, method => '{method}')");
        let found = recall_by_query(&ctx, &format!("pknn_join({sides}, {limit})"), &hashed).await;
        assert!(found >= 0.85, "{hashed}: {found}");
    }
}

#[tokio::test]
async fn results_are_the_same_spilled_and_on_workers() {
    let (rows, hashed) = ("random_points(9000, 8)", "method => 'multiprobe', recall => 0.8");
    let grouped =
        format!("(SELECT *, id % 3 AS g FROM {rows}), 2, partition_by => 'g', standardize => true");
    let few = "random_points(900, 8)";
    let crowd = "random_points(100000, 1, clusters => 0), method => 'simple', tables => 2";
    same_everywhere([
        format!("SELECT * FROM lsh_knn({rows}, 3, {hashed})"),
        format!("SELECT * FROM lsh_knn({grouped}, {hashed}, routing => 'bucket', probes => 4)"),
        // Most queries have only copies, so the sample is drawn several times.
        format!("SELECT * FROM lsh_knn((SELECT * FROM {few} UNION ALL SELECT id + 900 AS copy, * EXCEPT (id) FROM {few} WHERE id > 200), 1, {hashed})"),
        // Each list is longer than memory.
        format!("SELECT id, count(*), sum(rank * neighbor_id) FROM lsh_join(random_points(2, 1), {crowd}, max_distance => 900) GROUP BY id"),
    ])
    .await;
}

#[tokio::test]
async fn equal_rows_are_one_candidate() {
    let rows = "(SELECT value AS id, [1, 2, 3, 4, 5, CASE WHEN value % 10 = 0 THEN value ELSE 0 END] AS v FROM range(20000))";
    let found = run(
        &session(2, 8192),
        &format!("SELECT * FROM lsh_knn({rows}, 2, method => 'simple') WHERE id = 7"),
    )
    .await;
    assert_eq!(found.pairs().iter().map(|pair| pair.neighbor_id).collect::<Vec<_>>(), [0, 1]);
    assert!(found.counter("candidates") < 100 * 20_000);
}

#[tokio::test]
async fn layers_save_messages() {
    let ctx = session(4, 8192);
    let call = "lsh_knn(random_points(1000, 30, clusters => 0), 1, method => 'entropy', probes => 100, hashes => 10, width => 3000";
    let mut messages = Vec::new();
    for routing in &ROUTINGS[..2] {
        messages.push(
            run(&ctx, &format!("SELECT * FROM {call}, {routing})")).await.counter("messages"),
        );
    }
    assert!(messages[0] >= 1000 && 8 * messages[0] < messages[1], "{messages:?}");
}

#[tokio::test]
async fn explain_analyze_says_what_ran() {
    let ctx = session(2, 8192);
    for (call, words) in [
        ("random_points(500, 2), 1", &["method=exact", "early_rows"][..]),
        ("random_points(2000, 30, clusters => 0), 5", &["method=exact"]),
        (
            "random_points(500, 2), 1, method => 'simple', hashes => 3",
            &["method=simple", "hashes=3", "sample_recall="],
        ),
    ] {
        let plan =
            run(&ctx, &format!("EXPLAIN ANALYZE SELECT * FROM lsh_knn({call})")).await.text();
        assert!(words.iter().all(|word| plan.contains(word)), "{plan}");
    }
}
