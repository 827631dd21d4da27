//! The paper's experiment, and that parts depend on nothing but the rows.

use datafusion::prelude::SessionContext;
use pknn_kernels::random::Draws;

use crate::fixtures::{register_table, run, session};
use crate::oracle::Table;
use crate::per_row::same_everywhere;

const EDGES: &str = "bins => [-1.75, -1.25, -0.75, -0.25, 0.25, 0.75, 1.25, 1.75]";
/// With a category and a NULL that come late, and ids out of order.
pub const ROWS: &str = "(SELECT id * 7 % 3000 AS id, CASE WHEN id * 7 % 3000 != 2500 THEN x0 END AS x, x1 AS y,
    CASE WHEN id * 7 % 3000 > 2000 AND x1 > 700 THEN 'a' WHEN x1 > 400 THEN 'b' ELSE 'c' END AS kind FROM random_points(3000, 2))";
pub const SETTINGS: &str = "3, features => ['x', 'kind'], given => 'y', bins => [[200, 500, 800], [450.5]], block_rows => 10";

fn normal_quantile(p: f64) -> f64 {
    let step = |(low, high): (f64, f64), _| match (low + high) / 2.0 {
        x if libm::erfc(-x / 2f64.sqrt()) / 2.0 < p => (x, high),
        x => (low, x),
    };
    (0..60).fold((-9.0, 9.0), step).0
}

/// The parts' sizes, and J.
async fn report(ctx: &SessionContext, rows: &str, options: &str) -> (Vec<f64>, f64) {
    let rows =
        run(ctx, &format!("SELECT * FROM balance_report({rows}, {options})")).await.numbers();
    (rows.iter().map(|row| row[1].unwrap()).collect(), rows.iter().map(|row| row[2].unwrap()).sum())
}

async fn outcome_of(ctx: &SessionContext, method: &str) -> (Vec<f64>, f64) {
    report(ctx, &format!("balance(t, 3, block_rows => 5, {EDGES}, method => '{method}')"), EDGES)
        .await
}

#[tokio::test]
async fn the_paper_s_experiment() {
    let ctx = session(2, 64);
    let values = (0..2000).map(|at| normal_quantile((f64::from(at) + 0.5) / 2000.0));
    register_table(&ctx, "t", &Table::numbered(values.collect(), 1), 3);
    let thirds = "(SELECT *, (id >= 670)::INT + (id >= 1335)::INT AS part FROM t)";
    assert_eq!(format!("{:.4}", report(&ctx, thirds, EDGES).await.1), "52.4028");
    let (sizes, j) = outcome_of(&ctx, "greedy").await;
    assert_eq!((sizes, format!("{j:.4}")), (vec![775.0, 620.0, 605.0], "0.0054".into()));
    let (mut sizes, j) = outcome_of(&ctx, "guarded").await;
    sizes.sort_by(f64::total_cmp);
    assert!(j < 0.03 && sizes == [665.0, 665.0, 670.0], "{j}, {sizes:?}");
}

#[tokio::test]
async fn sources_in_rotation_defeat_only_round_robin() {
    let (ctx, mut draws) = (session(2, 64), Draws::new(0, 0, 0));
    let values = (0..2000)
        .map(|at| 1.2 * f64::from(at / 5 % 3 - 1) + 0.5 * normal_quantile(draws.uniform()));
    register_table(&ctx, "t", &Table::numbered(values.collect(), 1), 3);
    assert!(outcome_of(&ctx, "round_robin").await.1 > 30.0);
    assert!(outcome_of(&ctx, "guarded").await.1 < 0.2 && outcome_of(&ctx, "load").await.1 < 0.2);
}

#[tokio::test]
async fn the_report_agrees_with_the_definition_in_sql() {
    let ctx = session(3, 100);
    let rows = format!(
        "SELECT *, CASE WHEN x < 300 THEN 9 WHEN y < 800 THEN id % 3 ELSE 4 END AS fold FROM {ROWS}"
    );
    run(&ctx, &format!("CREATE TABLE t AS {rows}")).await;
    let definition = "WITH binned AS (SELECT fold, coalesce((x >= 200)::INT + (x >= 600)::INT, 3) AS bin, kind FROM t),
        grid AS (SELECT * FROM (SELECT DISTINCT fold FROM t), (SELECT DISTINCT bin FROM binned), (SELECT DISTINCT kind FROM t)),
        counts AS (SELECT fold, bin, kind, count(b.fold) + 1.0 AS c FROM grid LEFT JOIN binned b USING (fold, bin, kind) GROUP BY 1, 2, 3),
        shares AS (SELECT *, c / sum(c) OVER (PARTITION BY fold) AS p FROM counts)
        SELECT a.fold, round(sum((a.p - b.p) * ln(a.p / b.p)), 9) FROM shares a JOIN shares b USING (bin, kind) GROUP BY 1";
    let report = "SELECT part, round(divergence, 9) FROM balance_report(t, part => 'fold', features => ['x', 'kind'], bins => [200, 600])";
    assert_eq!(run(&ctx, report).await.numbers(), run(&ctx, definition).await.numbers());
}

#[tokio::test]
async fn two_chained_runs_equal_one() {
    let ctx = session(3, 37);
    let [early, late] =
        ["<", ">="].map(|side| format!("(SELECT * FROM {ROWS} WHERE id {side} 1510)"));
    let marginals = "4, features => ['x', 'y', 'kind', 'id'], bins => [300, 600], block_rows => 5";
    for settings in [SETTINGS, marginals] {
        for method in ["guarded", "greedy", "load", "round_robin"] {
            let settings = format!("{settings}, method => '{method}'");
            let model = format!("model => balance_fit({early}, {settings})");
            let once = format!("SELECT id, part FROM balance({ROWS}, {settings})");
            let twice = format!(
                "SELECT id, part FROM balance({early}, {settings}) UNION ALL SELECT id, part FROM balance({late}, {model})"
            );
            assert!(
                run(&ctx, &once).await.numbers() == run(&ctx, &twice).await.numbers(),
                "{settings}"
            );
            let fit = async |call: String| {
                run(&ctx, &format!("SELECT * FROM balance_fit({call}) ORDER BY part, bin"))
                    .await
                    .text()
            };
            assert!(
                fit(format!("{ROWS}, {settings}")).await == fit(format!("{late}, {model}")).await
            );
        }
    }
}

#[tokio::test]
async fn a_part_that_overflows_splits_and_keeps_its_distribution() {
    let ctx = session(2, 64);
    let values = (0..2000).map(|at| normal_quantile((f64::from(at * 37 % 2000) + 0.5) / 2000.0));
    register_table(&ctx, "t", &Table::numbered(values.collect(), 1), 3);
    for block_rows in [1, 5, 150, 2000] {
        let call = format!("t, capacity => 300, {EDGES}, block_rows => {block_rows}");
        let (sizes, j) = report(&ctx, &format!("balance({call})"), EDGES).await;
        let pairs = (sizes.len() * (sizes.len() - 1)) as f64;
        assert!(
            sizes.iter().all(|size| (150.0..=300.0).contains(size)) && j / pairs < 0.02,
            "{sizes:?}, {j}"
        );
        let counted = format!(
            "SELECT part, least(greatest(floor(x0 * 2 + 4.5), 0), 8), count(*) FROM balance({call}) GROUP BY 1, 2"
        );
        let modelled = format!("SELECT part, bin, rows FROM balance_fit({call}) WHERE rows > 0");
        assert_eq!(run(&ctx, &counted).await.numbers(), run(&ctx, &modelled).await.numbers());
    }
}

#[tokio::test]
async fn parts_are_the_same_spilled_and_on_workers() {
    let rows = |id: &str| {
        format!(
            "(SELECT {id} AS id, x0, x1, id % 977 AS visit, (id % 3)::TEXT AS kind FROM random_points(120000, 2))"
        )
    };
    let [ordered, shuffled, repeated] = ["id", "id * 7919 % 120000", "id / 3"].map(rows);
    let [.., blocks] = same_everywhere([
        format!("SELECT id, part FROM balance({ordered}, 3, features => 'x0', block_rows => 7)"),
        format!("SELECT id, x1, part FROM balance({shuffled}, capacity => 25000, features => ['x0', 'kind'], block_rows => 50)"),
        format!("SELECT x0, part FROM balance({repeated}, 4, features => 'x0', given => 'x1', block_rows => 20)"),
        format!("SELECT * FROM balance_report({ordered}, 'kind', features => ['x0', 'x1'])"),
        format!("SELECT id, part FROM balance({shuffled}, 7, features => 'kind')"),
        format!("SELECT g, part FROM balance((SELECT *, id * id % 70001 AS g, id % 50 AS y FROM {ordered}), 4, features => 'y', block_by => 'g')"),
        format!("SELECT DISTINCT visit, part FROM balance({ordered}, 5, features => 'x1', block_by => 'visit')"),
    ])
    .await;
    assert_eq!(blocks.len(), 977);
}

/// Rows `g, x` of groups of these sizes, in which `x` is noise.
fn groups_of(ctx: &SessionContext, sizes: &[usize]) -> &'static str {
    let mut draws = Draws::new(0, 0, sizes.len() as u64);
    let groups = sizes.iter().enumerate().flat_map(|(group, &size)| vec![group as f64; size]);
    let values = groups.flat_map(|group| [group, draws.uniform()]);
    ctx.deregister_table("t").unwrap();
    register_table(ctx, "t", &Table::numbered(values.collect(), 2), 2);
    "(SELECT id, x0::BIGINT AS g, x1 AS x FROM t)"
}

/// Sorted.
async fn sizes_of(ctx: &SessionContext, call: &str) -> Vec<usize> {
    let rows = run(ctx, &format!("SELECT count(*) FROM {call} GROUP BY part")).await.numbers();
    let mut sizes: Vec<_> = rows.iter().map(|row| row[0].unwrap() as usize).collect();
    sizes.sort_unstable();
    sizes
}

#[tokio::test]
async fn groups_are_packed_about_as_evenly_as_largest_first() {
    let (ctx, mut draws) = (session(2, 64), Draws::new(0, 0, 0));
    let mut cases = vec![(4, vec![3, 9, 1, 4]), (5, vec![60, 7, 9, 12, 6, 11, 8, 10])];
    for parts in (2..8).cycle().take(18) {
        let groups = parts + (draws.uniform() * 25.0) as usize;
        cases.push((parts, (0..groups).map(|_| (4.5 * draws.uniform()).exp() as usize).collect()));
    }
    // More than are shared out together, with the largest last.
    cases.push((3, [vec![1; 17_000], vec![5000, 7000]].concat()));
    for (parts, mut groups) in cases {
        let call = format!(
            "balance({}, {parts}, features => 'x', block_by => 'g')",
            groups_of(&ctx, &groups)
        );
        let (found, mut packed) = (sizes_of(&ctx, &call).await, vec![0; parts]);
        groups.sort_unstable();
        for size in groups.iter().rev() {
            packed[0] += size;
            packed.sort_unstable();
        }
        let deviation = |sizes: &[usize]| {
            let mean = sizes.iter().sum::<usize>() as f64 / parts as f64;
            (sizes.iter().map(|&size| (size as f64 / mean - 1.0).powi(2)).sum::<f64>()
                / parts as f64)
                .sqrt()
        };
        assert!(
            found.len() == parts && deviation(&found) <= deviation(&packed) + 0.021,
            "{found:?} against {packed:?}"
        );
        assert!(found[parts - 1] - found[0] <= groups[groups.len() - 1]);
    }
}

#[tokio::test]
async fn groups_of_one_class_are_shared_out_by_class() {
    let ctx = session(2, 64);
    let rows = groups_of(&ctx, &[2, 1, 5, 3, 5, 1]);
    for class in ["g % 3 = 0", "(g % 3 = 0)::INT", "(g % 3 = 0)::DOUBLE", "(g % 3 = 0)::TEXT"] {
        let call = format!(
            "balance((SELECT g, {class} AS y FROM {rows}), 2, features => 'y', block_by => 'g')"
        );
        let sql =
            format!("SELECT count(*), count(*) FILTER (WHERE g % 3 = 0) FROM {call} GROUP BY part");
        let expected = [[8.0, 2.0], [9.0, 3.0]].map(|part| part.map(Some));
        assert_eq!(run(&ctx, &sql).await.numbers(), expected, "{class}");
    }
}

#[tokio::test]
async fn new_groups_fill_what_a_model_s_parts_lack() {
    let ctx = session(2, 64);
    let rows = groups_of(&ctx, &[9, 5, 4, 2, 7]);
    let model = format!(
        "balance_fit((SELECT * FROM {rows} WHERE g < 2), 2, features => 'x', block_by => 'g')"
    );
    let call = format!("balance_fit((SELECT * FROM {rows} WHERE g >= 2), 3, model => {model})");
    let sql =
        format!("SELECT sum(rows), max(blocks), max(largest_block) FROM {call} GROUP BY part");
    assert_eq!(run(&ctx, &sql).await.numbers(), [[9.0, 5.0, 9.0].map(Some); 3]);
}

#[tokio::test]
async fn single_rows_of_each_class_are_in_every_part() {
    let ctx = session(3, 100);
    let class = "floor(x0 * x0 / 10000)";
    for class in
        [format!("{class}::INT"), format!("{class} / 8"), format!("nullif({class}, 7)::TEXT")]
    {
        let rows = format!("(SELECT id, {class} AS y FROM random_points(1000, 1, clusters => 0))");
        let call = format!("balance({rows}, 5, features => 'y')");
        let sql = format!(
            "SELECT sum(n), count(*), max(n) - min(n) FROM (SELECT y, count(*) AS n FROM {call} GROUP BY y, part) GROUP BY y"
        );
        let classes = run(&ctx, &sql).await.numbers();
        let is_even = |class: &Vec<Option<f64>>| {
            class[1] == class[0].map(|rows| rows.min(5.0)) && class[2] <= Some(1.0)
        };
        assert!(classes.len() > 90 && classes.iter().all(is_even), "{class}");
        assert_eq!(sizes_of(&ctx, &call).await, [200; 5]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_block_that_comes_again_stays_in_its_part() {
    let ctx = session(3, 7);
    for (day, patients) in [(1, "value % 30"), (2, "(20 + value % 25)::INT"), (3, "value % 50")] {
        let rows = format!(
            "SELECT {day}000 + value AS id, {patients} AS patient, value % 3 AS x FROM range(200)"
        );
        let how = match day {
            1 => "4, features => 'x', block_by => 'patient'".into(),
            _ => format!("model => m{}", day - 1),
        };
        run(&ctx, &format!("CREATE TABLE d{day} AS SELECT * FROM balance(({rows}), {how})")).await;
        run(&ctx, &format!("CREATE TABLE m{day} AS SELECT * FROM balance_fit(({rows}), {how})"))
            .await;
    }
    let all = "(SELECT * FROM d1 UNION ALL SELECT * FROM d2 UNION ALL SELECT * FROM d3)";
    let numbers = async |sql: String| run(&ctx, &sql).await.numbers();
    assert_eq!(numbers(format!("SELECT DISTINCT patient, part FROM {all}")).await.len(), 50);
    assert_eq!(
        numbers(format!("SELECT part, count(*), count(DISTINCT patient) FROM {all} GROUP BY 1"))
            .await,
        numbers("SELECT part, sum(rows), sum(cardinality(block_hashes)) FROM m3 GROUP BY 1".into())
            .await
    );
}
