//! A condition gives what filtering all pairs and then ranking does.

use proptest::prelude::*;
use proptest::sample::select;

use crate::cases::{Case, for_bits, for_blocks, for_inner_products, for_trees};
use crate::fixtures::{run, seeded, session};
use crate::oracle::{Condition, Rules};
use crate::per_row::same_everywhere;

/// Made from the id, as below.
pub const COLUMNS: &str = "nullif(abs(id) % 4, 3) AS c, abs(id) % 997 AS t, CASE WHEN abs(id) % 11 > 0 THEN concat('name number ', abs(id) % 9) END AS s, ";

fn c(id: i64) -> Option<i64> {
    Some(id.abs() % 4).filter(|&it| it != 3)
}

fn t(id: i64) -> i64 {
    id.abs() % 997
}

fn s(id: i64) -> Option<i64> {
    (id.abs() % 11 > 0).then_some(id.abs() % 9)
}

fn both(of: fn(i64) -> Option<i64>, a: i64, b: i64, test: fn(i64, i64) -> bool) -> bool {
    of(a).zip(of(b)).is_some_and(|(own, theirs)| test(own, theirs))
}

const fn condition(sql: &'static str, holds: fn(i64, i64, f64) -> bool) -> Condition {
    Condition { sql, holds, is_mutual: false }
}

const WINDOW: Condition =
    condition("neighbor_t BETWEEN t - 20 AND t", |a, b, _| (t(a) - 20..=t(a)).contains(&t(b)));
const CONDITIONS: &[Condition] = &[
    WINDOW,
    condition("neighbor_c <> c", |a, b, _| both(c, a, b, |a, b| a != b)),
    condition("neighbor_c = c AND id < neighbor_id", |a, b, _| {
        both(c, a, b, |a, b| a == b) && a < b
    }),
    condition("neighbor_s = s", |a, b, _| both(s, a, b, |a, b| a == b)),
    condition("neighbor_s > s AND neighbor_c <> c AND neighbor_c <> 1", |a, b, _| {
        both(s, a, b, |a, b| b > a) && both(c, a, b, |a, b| a != b && b != 1)
    }),
    condition("neighbor_c = c + 1 AND neighbor_s <> s", |a, b, _| {
        both(c, a, b, |a, b| b == a + 1) && both(s, a, b, |a, b| a != b)
    }),
    condition("neighbor_t <= t + 100 AND neighbor_t <> t AND neighbor_t <> t + 1", |a, b, _| {
        t(b) <= t(a) + 100 && !(0..2).contains(&(t(b) - t(a)))
    }),
    condition("distance > 0", |_, _, distance| distance > 0.0),
    condition("distance >= t / 500.0 AND distance < 3 + c", |a, _, distance| {
        distance >= t(a) as f64 / 500.0 && c(a).is_some_and(|c| distance < (3 + c) as f64)
    }),
    condition("distance <= 1 AND c > 0 AND neighbor_t % 2 = 0", |a, b, distance| {
        distance <= 1.0 && c(a) > Some(0) && t(b) % 2 == 0
    }),
    condition("(t + neighbor_t) % 13 = 0", |a, b, _| (t(a) + t(b)) % 13 == 0),
    condition(
        "(neighbor_c IS DISTINCT FROM c) AND (distance < 0.5 OR neighbor_t > t)",
        |a, b, distance| c(a) != c(b) && (distance < 0.5 || t(b) > t(a)),
    ),
    condition("neighbor_t > t + 2000", |_, _, _| false),
    condition("NULL", |_, _, _| false),
];

fn conditioned(cases: impl Strategy<Value = Case>) -> impl Strategy<Value = Case> {
    (cases, select(CONDITIONS)).prop_map(|(case, condition)| Case {
        rules: Rules { condition: Some(condition), ..case.rules },
        ..case
    })
}

proptest! {
    #![proptest_config(seeded(140))]

    #[test]
    fn joins(case in conditioned(prop_oneof![24 => for_trees(), 2 => for_bits(), 2 => for_inner_products(), 1 => for_blocks()])) {
        case.check_join()?;
    }
}

proptest! {
    #![proptest_config(seeded(50))]

    #[test]
    fn clusters_and_duplicates(mut case in conditioned(prop_oneof![9 => for_trees(), 1 => for_bits()]), cut_at: prop::sample::Index) {
        case.cut_at = Some(cut_at);
        case.check_dedup();
        case.rules.condition.iter_mut().for_each(|it| it.is_mutual = true);
        case.check_dbscan();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn spilled_and_on_workers() {
    let rows = |seed| {
        format!(
            "(SELECT id, {COLUMNS}x0, x1, floor(x0 / 250) AS region FROM random_points(20000, 2, seed => {seed}))"
        )
    };
    let (base, queries, features) = (rows(0), rows(1), "features => ['x0', 'x1']");
    let [own, other, ..] = same_everywhere([
        format!("SELECT * FROM pknn({base}, 2, {features}, condition => {})", WINDOW.sql),
        format!("SELECT * FROM pknn_join({queries}, {base}, 2, {features}, condition => {})", WINDOW.sql),
        format!("SELECT * FROM pknn({base}, 1, {features}, condition => neighbor_region <> region AND (length(s) + neighbor_t) % 2 = 0)"),
        format!("SELECT id, cluster_id, is_core FROM dbscan({base}, 3, {features}, condition => neighbor_t <= t + 100)"),
        format!("SELECT id, duplicate_of FROM dedup({base}, 3, {features}, condition => neighbor_s = s)"),
    ])
    .await;
    let table = async |rows: &str| {
        run(&session(2, 8192), &format!("SELECT id, x0, x1 FROM {rows}")).await.table()
    };
    let (base, queries, rules) = (
        table(&base).await,
        table(&queries).await,
        Rules { condition: Some(WINDOW), ..Rules::nearest(2) },
    );
    for (found, expected) in [
        (own, rules.join(&base, None, |id| id % 400 == 0)),
        (other, rules.join(&queries, Some(&base), |id| id % 400 == 0)),
    ] {
        let sampled = found
            .iter()
            .filter(|row| row[0].unwrap() % 400.0 == 0.0)
            .map(|row| (row[0].unwrap() as i64, row[1].unwrap() as i64));
        let mut expected = Vec::from_iter(expected.iter().map(|pair| (pair.id, pair.neighbor_id)));
        expected.sort_unstable();
        assert_eq!(Vec::from_iter(sampled), expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_common_forms_take_linear_work() {
    const ROWS: usize = 40_000;
    let spread = format!(
        "(SELECT id, x0, x1, floor(x0 / 250) AS region, id = 7 AS is_rare FROM random_points({ROWS}, 2, clusters => 0))"
    );
    let piled = format!(
        "(SELECT value AS id, 1.0 * (value % 2) AS x0, 0.0 AS x1, value % 3 AS region FROM range({ROWS}))"
    );
    for (rows, condition) in [
        (&spread, "neighbor_region <> region"),
        (&spread, "neighbor_id BETWEEN id - 10 AND id"),
        (&spread, "neighbor_id < id - 1000000"),
        (&spread, "neighbor_is_rare"),
        (&spread, "distance > 5000"),
        (&piled, "neighbor_region <> region"),
        (&piled, "distance > 0"),
    ] {
        for tuning in ["", ", pivots => 8"] {
            let sql = format!(
                "SELECT count(*) FROM pknn({rows}, 2, features => ['x0', 'x1'], condition => {condition}{tuning})"
            );
            let computed = run(&session(2, 8192), &sql).await.counter("distances_computed");
            assert!(computed < ROWS * ROWS / 20, "{sql}: {computed}");
        }
    }
}
