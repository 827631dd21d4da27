//! Brute force, sharing no code with the product.

use crate::plain::{distance, is_usable};

/// One row of a neighbour join.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pair {
    pub id: i64,
    pub rank: i64,
    pub neighbor_id: i64,
    pub distance_bits: u64,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub ids: Vec<i64>,
    /// One row after another.
    pub values: Vec<f64>,
    pub dims: usize,
}

impl Table {
    /// Ids are positions.
    pub fn numbered(values: Vec<f64>, dims: usize) -> Self {
        Self { ids: (0..(values.len() / dims) as i64).collect(), values, dims }
    }

    /// Ids are distinct, but in no order, so that no tie is settled by position.
    pub fn scrambled(values: Vec<f64>, dims: usize) -> Self {
        let mut table = Self::numbered(values, dims);
        table.ids.iter_mut().for_each(|id| *id = *id * 7_919_237 % 100_000_007 - 50_000_000);
        table
    }

    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.dims..][..self.dims]
    }

    pub fn neighbors(&self, k: usize) -> Vec<Pair> {
        self.neighbors_where(k, |_| true)
    }

    /// Of the rows whose ids `wanted` accepts, sorted.
    pub fn neighbors_where(&self, k: usize, wanted: impl Fn(i64) -> bool) -> Vec<Pair> {
        Rules::nearest(k).join(self, None, wanted)
    }
}

/// The arguments that decide a join's result.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub metric: &'static str,
    pub k: Option<usize>,
    pub max_distance: Option<f64>,
    pub includes_ties: bool,
    /// Such a row gives a pair of zeros.
    pub keeps_unmatched: bool,
    /// Half of all rows are in group 0, and the others in this many more.
    pub groups: Option<i64>,
    pub condition: Option<Condition>,
}

/// In SQL, and as a test of two ids and their distance.
#[derive(Clone, Copy, Debug)]
pub struct Condition {
    pub sql: &'static str,
    pub holds: fn(i64, i64, f64) -> bool,
    pub is_mutual: bool,
}

impl Rules {
    pub fn nearest(k: usize) -> Self {
        Self {
            metric: "euclidean",
            k: Some(k),
            max_distance: None,
            includes_ties: false,
            keeps_unmatched: false,
            groups: None,
            condition: None,
        }
    }

    pub fn group(&self, id: i64) -> i64 {
        self.groups.map_or(0, |groups| (id.abs() % (2 * groups) - groups + 1).max(0))
    }

    /// The same as [`group`](Self::group), but with NULL for group 1.
    pub fn group_in_sql(&self) -> String {
        let groups = self.groups.unwrap_or(1);
        format!(
            "CAST(nullif(greatest(abs(id) % {} - {groups} + 1, 0), 1) AS TEXT) AS g",
            2 * groups
        )
    }

    /// Those that every exact function takes.
    pub fn space(&self) -> String {
        format!(
            "metric => '{}'{}{}",
            self.metric,
            self.groups.map_or("", |_| ", partition_by => 'g'"),
            self.condition.map_or(String::new(), |it| format!(", condition => {}", it.sql))
        )
    }

    pub fn arguments(&self) -> String {
        let Self { includes_ties, keeps_unmatched, .. } = self;
        let optional = [
            self.k.map(|k| format!(", k => {k}")),
            self.max_distance.map(|distance| format!(", max_distance => {distance:e}")),
        ];
        let optional: String = optional.into_iter().flatten().collect();
        format!(
            "{}, include_ties => {includes_ties}, keep_unmatched => {keeps_unmatched}{optional}",
            self.space()
        )
    }

    /// With no base, a self-join. Of the queries whose ids `wanted` accepts, sorted.
    pub fn join(
        &self,
        queries: &Table,
        base: Option<&Table>,
        wanted: impl Fn(i64) -> bool,
    ) -> Vec<Pair> {
        let (is_self_join, base, mut pairs) = (base.is_none(), base.unwrap_or(queries), Vec::new());
        let usable: Vec<_> =
            (0..base.ids.len()).filter(|&row| is_usable(self.metric, base.row(row))).collect();
        for (query, &id) in queries.ids.iter().enumerate().filter(|&(_, &id)| wanted(id)) {
            let (point, mut list) = (queries.row(query), Vec::new());
            for &row in usable.iter().take_while(|_| is_usable(self.metric, point)) {
                if !(is_self_join && row == query) && self.group(base.ids[row]) == self.group(id) {
                    list.push((distance(self.metric, point, base.row(row)), base.ids[row]));
                }
            }
            list.retain(|&(distance, _)| self.max_distance.is_none_or(|most| distance <= most));
            if let Some(Condition { holds, is_mutual, .. }) = self.condition {
                list.retain(|&(distance, other)| {
                    holds(id, other, distance) && (!is_mutual || holds(other, id, distance))
                });
            }
            let in_order = |a: &(f64, i64), b: &(f64, i64)| a.partial_cmp(b).unwrap();
            if let Some(k) = self.k.filter(|&k| k < list.len()) {
                let last = *list.select_nth_unstable_by(k - 1, in_order).1;
                list.retain(|&other| other <= last || (self.includes_ties && other.0 == last.0));
            }
            list.sort_unstable_by(in_order);
            if list.is_empty() && self.keeps_unmatched {
                pairs.push(Pair { id, rank: 0, neighbor_id: 0, distance_bits: 0 });
            }
            pairs.extend((1..).zip(list).map(|(rank, (distance, neighbor_id))| Pair {
                id,
                rank,
                neighbor_id,
                distance_bits: distance.to_bits(),
            }));
        }
        pairs.sort_unstable();
        pairs
    }
}
