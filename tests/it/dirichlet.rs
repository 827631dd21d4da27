//! `dirichlet` finds planted clusters, whatever the features' units and kinds.

use pknn_kernels::random::Draws;

use crate::fixtures::{register_table, run, session};
use crate::oracle::Table;

fn normal(draws: &mut Draws) -> f64 {
    (0..12).map(|_| draws.uniform()).sum::<f64>() - 6.0
}

/// Row `r` is `row(r % clusters)`, with each feature in another unit.
fn planted(rows: usize, clusters: usize, row: impl Fn(usize, &mut Draws) -> Vec<f64>) -> Table {
    let mut draws = Draws::new(0, 0, 0);
    let rows: Vec<_> = (0..rows).map(|at| row(at % clusters, &mut draws)).collect();
    let units = [1e-6, 1e5, 1.0, 3e-2, 1e9].iter().cycle();
    let values =
        rows.iter().flat_map(|row| row.iter().zip(units.clone()).map(|(x, unit)| x * unit));
    Table::numbered(values.collect(), rows[0].len())
}

async fn assert_found(table: &Table, clusters: usize) {
    let ctx = session(2, 8192);
    register_table(&ctx, "t", table, 2);
    for seed in 0..3 {
        let sql = format!(
            "SELECT count(*), count(DISTINCT id % {clusters}) FROM dirichlet(t, seed => {seed}) GROUP BY cluster_id"
        );
        let expected = [Some((table.ids.len() / clusters) as f64), Some(1.0)];
        assert_eq!(run(&ctx, &sql).await.numbers(), vec![expected; clusters], "seed {seed}");
    }
}

#[tokio::test]
async fn one_telling_feature_is_found_among_many_of_noise() {
    for dims in [3, 20] {
        let row = |cluster, draws: &mut Draws| {
            (0..dims)
                .map(|axis| normal(draws) + if axis == 0 { 12.0 * cluster as f64 } else { 0.0 })
                .collect()
        };
        assert_found(&planted(900, 6, row), 6).await;
    }
}

#[tokio::test]
async fn constants_and_rounding_noise_make_no_clusters() {
    let row = |cluster, draws: &mut Draws| {
        let rounded = if draws.uniform() < 0.5 { 0.3 } else { 0.1 + 0.2 };
        vec![normal(draws) + 12.0 * cluster as f64, 7.0, rounded, 0.0, normal(draws)]
    };
    assert_found(&planted(900, 3, row), 3).await;
}

#[tokio::test]
async fn features_that_repeat_one_another_do_not_cut_clusters_up() {
    let row = |cluster, draws: &mut Draws| {
        let hidden: Vec<_> =
            (0..4).map(|axis| normal(draws) + 12.0 * f64::from(axis == cluster)).collect();
        hidden.iter().cycle().take(40).map(|x| x + 0.5 * normal(draws)).collect()
    };
    assert_found(&planted(800, 4, row), 4).await;
}

#[tokio::test]
async fn a_model_and_an_init_are_in_the_input_s_units() {
    let (ctx, row) = (session(2, 8192), |cluster, draws: &mut Draws| {
        let shared = normal(draws);
        vec![shared + 20.0 * cluster as f64, shared + normal(draws)]
    });
    register_table(&ctx, "t", &planted(4000, 2, row), 2);
    let columns = "center[1] * 1e6, center[2] / 1e5, covariance[1] * 1e12, covariance[2] * 10, covariance[4] / 1e10";
    for call in ["dirichlet_fit(t)", "dirichlet_fit(t, init => dirichlet_fit(t), max_iter => 2)"] {
        let found = run(&ctx, &format!("SELECT {columns} FROM {call}")).await.numbers().concat();
        let expected = [[0.0, 0.0, 1.0, 1.0, 2.0], [20.0, 0.0, 1.0, 1.0, 2.0]].concat();
        let is_close =
            |(found, expected): (&Option<f64>, f64)| (found.unwrap() - expected).abs() < 0.2;
        assert!(found.len() == 10 && found.iter().zip(expected).all(is_close), "{call}: {found:?}");
    }
}
