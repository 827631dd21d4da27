//! `knn_classify` and `knn_regress` equal a vote, and a mean, over brute force's pairs.

use std::collections::BTreeMap;

use proptest::prelude::*;

use crate::cases::{Case, for_bits, for_trees};
use crate::density_oracle::assert_close;
use crate::fixtures::{block_on, run, seeded, session};
use crate::oracle::{Condition, Rules};
use crate::per_row::same_everywhere;

impl Case {
    fn check_prediction(&self) {
        let ctx = session(self.threads, 8192);
        let (base, input) = self.side(&ctx, "b", self.base, self.seed.into());
        let queries = self.queries.map(|side| self.side(&ctx, "q", side, u64::from(self.seed) + 1));
        let (has_gaps, by_distance) = (self.seed.is_multiple_of(2), self.seed.is_multiple_of(3));
        let rules = Rules { k: self.rules.k.or(Some(3)), keeps_unmatched: false, ..self.rules };
        let has_target =
            Condition { sql: "", holds: |_, other, _| other % 4 != 0, is_mutual: false };
        let (asking, held) = queries.as_ref().map_or((&base, None), |it| (&it.0, Some(&base)));
        let pairs =
            Rules { condition: has_gaps.then_some(has_target), ..rules }
                .join(asking, held, |_| true);

        let mut expected = BTreeMap::from_iter(asking.ids.iter().map(|&id| (id, [None; 3])));
        for list in pairs.chunk_by(|a, b| a.id == b.id) {
            let distances = Vec::from_iter(list.iter().map(|it| f64::from_bits(it.distance_bits)));
            let weight = |at: usize| {
                if by_distance && distances[at] > distances[0] {
                    distances[0] / distances[at]
                } else {
                    1.0
                }
            };
            let target = |at: usize| (list[at].neighbor_id.abs() % 4) as f64;
            let sum = |term: &dyn Fn(usize) -> f64| {
                (0..list.len()).map(|at| weight(at) * term(at)).sum::<f64>()
            };
            let votes = |at: usize| sum(&|other| f64::from(target(other) == target(at)));
            let winner =
                (0..list.len()).rev().max_by(|&a, &b| votes(a).total_cmp(&votes(b))).unwrap();
            expected.insert(
                list[0].id,
                [target(winner), votes(winner) / sum(&|_| 1.0), sum(&target) / sum(&|_| 1.0)]
                    .map(Some),
            );
        }

        let target = if has_gaps { "nullif(abs(id) % 4, 0)" } else { "abs(id) % 4" };
        let labelled = format!("(SELECT *, {target} AS label FROM {input})");
        let features = self.features(&base, self.base.1);
        let sides = match queries.as_ref().zip(self.queries) {
            Some(((table, sql), (_, form))) => {
                format!(
                    "{sql}, {labelled}, {}, features => {}, base_features => {features}",
                    rules.k.unwrap(),
                    self.features(table, form)
                )
            }
            None => format!("{labelled}, {}, features => {features}", rules.k.unwrap()),
        };
        let weights = if by_distance { "distance" } else { "uniform" };
        let arguments = format!(
            "{sides}, target => 'label', weights => '{weights}', include_ties => {}, {}, {}",
            rules.includes_ties,
            rules.space(),
            self.tuning
        );
        for (call, columns) in [
            ("prediction, probability FROM knn_classify", 0..2),
            ("prediction FROM knn_regress", 2..3),
        ] {
            let sql = format!("SELECT -mirror, {call}({arguments})");
            let expected = expected
                .iter()
                .map(|(&id, all)| [&[Some(id as f64)], &all[columns.clone()]].concat());
            assert_close(&block_on(run(&ctx, &sql)).numbers(), &expected.collect(), 1e-14, &sql);
        }
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn from_one_table_or_two(case in prop_oneof![5 => for_trees(), 1 => for_bits()]) {
        case.check_prediction();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn spilled_and_on_workers() {
    let rows = "(SELECT *, CASE WHEN id % 5 = 0 THEN 'NaN'::DOUBLE ELSE id % 7 END AS y, id % 3 AS class FROM random_points(30000, 2))";
    same_everywhere([
        format!("SELECT id, prediction FROM knn_regress({rows}, 3, target => 'y', features => ['x0', 'x1'], weights => 'distance', power => 2)"),
        format!("SELECT id, prediction, probability FROM knn_classify({rows}, 4, target => 'class', features => ['x0', 'x1'])"),
    ])
    .await;
}
