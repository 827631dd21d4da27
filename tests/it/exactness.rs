//! The join equals brute force, ids included, however it is cut up.

use proptest::prelude::*;
use proptest::sample::select;

use crate::families::Family;
use crate::fixtures::{block_on, register_table, run, seeded, session};
use crate::oracle::{Pair, Rules, Table};

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn any_pivots_threads_batches_and_order_give_brute_force(
        family in select(&Family::ALL), rows in 0..400usize, dims in prop_oneof![3 => 1..4usize, 1 => 4..18usize],
        k in prop_oneof![6 => 1..8usize, 1 => 8..500usize], pivots in prop_oneof![3 => 1..9usize, 1 => 9..71usize],
        threads in 1..5usize, batch_size in select(&[1, 7, 100, 8192][..]), partitions in 1..4usize, seed: u32,
    ) {
        let table = Table::scrambled(family.generate(rows, dims, seed.into()), dims);
        let ctx = session(threads, if rows * k.min(rows) > 5000 { 8192 } else { batch_size });
        register_table(&ctx, "t", &table, partitions);
        let sql = format!("SELECT * FROM pknn(t, {k}, pivots => {pivots}, seed => {seed})");
        prop_assert_eq!(block_on(run(&ctx, &sql)).pairs(), table.neighbors(k));
    }
}

/// Inputs on which the thesis's rules, as printed, lose a neighbour. The kernels' tests pin the
/// pivots that provoke each; here every count of pivots runs.
#[tokio::test]
async fn the_thesis_counterexamples_give_brute_force() {
    let cases: [(&[f64], usize, usize); 10] = [
        (&[10.0, 14.0, -9.0, 20.0, 8.0], 1, 1),
        (&[3.0, 2.0, 1.0, 4.0], 1, 1),
        (&[2.0, 1.0, 0.0, 4.0], 1, 1),
        (&[45.0, 49.0, 51.0, 52.0, 0.0, 1.0, 100.0], 1, 1),
        (&[1e9 + 8.0, 1e9 + 7.0, 1e9 + 6.0, 1e9 + 4.0], 1, 1),
        (&[0.6, 0.2, 0.4, 0.0], 1, 1),
        (&[0.0, 4.0, 7.0, 8.0], 1, 1),
        (&[0.0, 1.0, 10.0, 11.0, 12.0], 1, 2),
        (&[0.0, 5.0, 1.0, 6.0], 1, 1),
        // The squares differ but the roots are equal, so the lower id wins.
        (&[0.0, 0.0, 1.0, 1.0 / (1 << 26) as f64, 1.0, 0.0], 2, 1),
    ];
    for (values, dims, k) in cases {
        let (ctx, table) = (session(2, 8192), Table::numbered(values.to_vec(), dims));
        register_table(&ctx, "t", &table, 1);
        for pivots in 1..=table.ids.len() {
            let found = run(&ctx, &format!("SELECT * FROM pknn(t, {k}, pivots => {pivots})")).await;
            assert_eq!(found.pairs(), table.neighbors(k), "{values:?} with {pivots} pivots");
        }
    }
}

#[tokio::test]
async fn the_counterexamples_of_other_metrics_and_of_cell_support_give_brute_force() {
    let cases: [(_, &[f64], _); 3] = [
        ("manhattan", &[9.0, 2.0, 9.0, 0.0, 7.0, 1.0, 3.0, 2.0], 2),
        ("cosine", &[3.0, 1.0, 1.0, 6.0, 3.0, 2.0, 7.0, 8.0], 2),
        ("euclidean", &[45.0, 49.0, 51.0, 52.0, 0.0, 1.0, 100.0], 1),
    ];
    for (metric, values, dims) in cases {
        let (ctx, table) = (session(2, 8192), Table::numbered(values.to_vec(), dims));
        register_table(&ctx, "t", &table, 1);
        let rules = Rules { metric, ..Rules::nearest(1) };
        for support in ["'row'", "'cell'", "'cell', max_k_distance => 2"] {
            for strategy in ["balanced", "lattice", "sparse"] {
                let tuning =
                    format!("pivots => 2, pivot_strategy => '{strategy}', support => {support}");
                let found =
                    run(&ctx, &format!("SELECT * FROM pknn(t, {}, {tuning})", rules.arguments()))
                        .await;
                assert_eq!(found.pairs(), rules.join(&table, None, |_| true), "{metric}, {tuning}");
            }
        }
    }
}

#[tokio::test]
async fn skewed_clusters_with_default_cells_give_brute_force() {
    let ctx = session(3, 8192);
    for dims in [2, 8] {
        let input = format!("random_points(60000, {dims}, noise => 0.01)");
        let table = run(&ctx, &format!("SELECT * FROM {input}")).await.table();
        let found = run(&ctx, &format!("SELECT * FROM pknn({input}, 4) WHERE id % 997 = 0")).await;
        assert_eq!(found.pairs(), table.neighbors_where(4, |id| id % 997 == 0));
        assert_eq!(found.counter("cells") > 1, dims == 2);
    }
}

#[tokio::test]
async fn a_million_duplicates_take_linear_work() {
    let ctx = session(2, 8192);
    let input = "(SELECT value AS id, 1.0 + value % 2 AS x FROM range(1000000))";
    let found = run(&ctx, &format!("SELECT * FROM pknn({input}, 2)")).await;
    let expected = (0..1_000_000).flat_map(|id: i64| {
        let lowest =
            [0, 2, 4].map(|even| even + id % 2).into_iter().filter(move |&other| other != id);
        (1..=2).zip(lowest).map(move |(rank, neighbor_id)| Pair {
            id,
            rank,
            neighbor_id,
            distance_bits: 0,
        })
    });
    assert!(found.pairs().into_iter().eq(expected));
    assert!(found.counter("distances_computed") < 100_000_000);
}

#[tokio::test]
async fn too_many_pivots_for_the_rows_are_cut_back() {
    let found =
        run(&session(2, 8192), "SELECT * FROM pknn(random_points(5000, 2), 5, pivots => 16384)")
            .await;
    assert_eq!((found.counter("cells"), found.pairs().len()), (100, 25_000));
}
