//! LOF, DBSCAN and deduplication from their definitions, over all pairs.

use std::collections::BTreeMap;

use crate::oracle::{Rules, Table};
use crate::plain::is_usable;

/// The id and then a function's own columns, sorted.
pub type Results = Vec<Vec<Option<f64>>>;
/// For each id, the others' distances and ids, in order.
type Lists = BTreeMap<i64, Vec<(f64, i64)>>;

impl Rules {
    pub fn lists(&self, queries: &Table, base: Option<&Table>, max_distance: Option<f64>) -> Lists {
        let mut lists: Lists = queries.ids.iter().map(|&id| (id, Vec::new())).collect();
        let rules = Self { k: None, max_distance, keeps_unmatched: false, ..*self };
        for pair in rules.join(queries, base, |_| true) {
            lists
                .get_mut(&pair.id)
                .unwrap()
                .push((f64::from_bits(pair.distance_bits), pair.neighbor_id));
        }
        lists
    }

    fn neighborhood<'a>(&self, list: &'a [(f64, i64)], k: usize) -> &'a [(f64, i64)] {
        let k = k.min(list.len());
        let tied =
            list[k..].iter().take_while(|other| self.includes_ties && other.0 == list[k - 1].0);
        &list[..k + tied.count()]
    }

    /// `k_distance, lrd, lof`
    pub fn lof(&self, input: &Table, reference: Option<&Table>) -> Results {
        let (k, held) = (self.k.unwrap(), self.lists(reference.unwrap_or(input), None, None));
        let mean = |values: Vec<Option<f64>>| {
            let count = Some(values.len() as f64).filter(|&count| count > 0.0)?;
            Some(values.into_iter().sum::<Option<f64>>()? / count)
        };
        let repaired = |list: &[(f64, i64)]| {
            let k_distance = self.neighborhood(list, k).last()?.0;
            Some(
                list.iter()
                    .map(|other| other.0)
                    .find(|&distance| distance >= k_distance && distance > 0.0)
                    .unwrap_or(0.0),
            )
        };
        let k_distances: BTreeMap<_, _> =
            held.iter().map(|(id, list)| (id, repaired(list))).collect();
        let lrd = |near: &[(f64, i64)]| {
            Some(
                1.0 / mean(
                    near.iter()
                        .map(|(distance, id)| Some(k_distances[id]?.max(*distance)))
                        .collect(),
                )?,
            )
        };
        let lrds: BTreeMap<_, _> =
            held.iter().map(|(id, list)| (id, lrd(self.neighborhood(list, k)))).collect();
        let score = |(&id, list): (&i64, &Vec<_>)| {
            let k = if reference.is_some() { k.min(list.len().max(2) - 1) } else { k };
            let near = self.neighborhood(list, k);
            let both = mean(near.iter().map(|(_, id)| lrds[id]).collect()).zip(lrd(near));
            let lof = both.map(|(theirs, own)| if theirs == own { 1.0 } else { theirs / own });
            vec![Some(id as f64), near.last().map(|other| other.0), lrd(near), lof]
        };
        match reference {
            Some(_) => self.lists(input, reference, None).iter().map(score).collect(),
            None => held.iter().map(score).collect(),
        }
    }

    /// `cluster_id, is_core`
    pub fn dbscan(&self, input: &Table, eps: f64, min_samples: usize) -> Results {
        let lists = self.lists(input, None, Some(eps));
        let rows = input.ids.iter().enumerate();
        let is_core: BTreeMap<_, _> = rows
            .filter(|&(row, _)| is_usable(self.metric, input.row(row)))
            .map(|(_, id)| (id, lists[id].len() + 1 >= min_samples))
            .collect();
        let (mut clusters, mut counts) = (BTreeMap::new(), BTreeMap::new());
        for (&lowest, _) in is_core.iter().filter(|(_, is_core)| **is_core) {
            if clusters.contains_key(lowest) {
                continue;
            }
            let (count, mut pending) =
                (counts.entry(self.group(*lowest)).or_insert(0.0), vec![lowest]);
            while let Some(id) = pending.pop() {
                if is_core[id] && clusters.insert(id, *count).is_none() {
                    pending.extend(lists[id].iter().map(|(_, other)| other));
                }
            }
            *count += 1.0;
        }
        let label = |(id, list): (&i64, &Vec<(f64, i64)>)| {
            let cluster =
                clusters.get(id).or_else(|| list.iter().find_map(|(_, other)| clusters.get(other)));
            vec![
                Some(*id as f64),
                cluster.copied(),
                is_core.get(id).map(|&is_core| f64::from(is_core)),
            ]
        };
        lists.iter().map(label).collect()
    }

    /// `duplicate_of, distance`, where rows are taken in the order of `turn`.
    pub fn dedup(&self, input: &Table, max_distance: f64, turn: impl Fn(i64) -> i64) -> Results {
        let (lists, mut results) = (self.lists(input, None, Some(max_distance)), BTreeMap::new());
        let mut ids = input.ids.clone();
        ids.sort_by_key(|&id| (turn(id), id));
        for id in ids {
            let nearest = lists[&id].iter().find(|(_, other)| results.get(other) == Some(&None));
            results.insert(id, nearest.copied());
        }
        let row = |(id, nearest): (i64, Option<(f64, i64)>)| {
            vec![Some(id as f64), nearest.map(|it| it.1 as f64), nearest.map(|it| it.0)]
        };
        results.into_iter().map(row).collect()
    }
}

/// Allows a relative error of `tolerance`.
#[track_caller]
pub fn assert_close(found: &Results, expected: &Results, tolerance: f64, sql: &str) {
    assert_eq!(found.len(), expected.len(), "{sql}");
    let is_close = |(a, b): (&Option<f64>, &Option<f64>)| {
        a == b || a.zip(*b).is_some_and(|(a, b)| (a - b).abs() <= tolerance * a.abs().min(b.abs()))
    };
    for (found, expected) in found.iter().zip(expected) {
        assert!(
            found.len() == expected.len() && found.iter().zip(expected).all(is_close),
            "{found:?} for {expected:?}\n{sql}"
        );
    }
}
