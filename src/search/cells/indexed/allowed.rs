//! What a search under a condition needs of a group's rows.

use std::ops::Range;
use std::sync::Arc;

use datafusion::error::Result;
use pknn_kernels::index::Allowed;
use pknn_kernels::{Metric, Neighbors, TooManyPairs, Wanted};

use super::{Asked, IndexedRows};
use crate::rows::Coordinates;
use crate::search::Condition;
use crate::search::condition::GroupKeys;

impl IndexedRows {
    pub fn keys(&self, group: &Range<usize>, condition: &Condition) -> Result<Arc<GroupKeys>> {
        let make = || condition.keys_of(&self.rows().payload.slice(group.clone())).map(Arc::new);
        match self.keys.get(&group.start) {
            Some(known) => Ok(known.get_or_init(|| make().map_err(Arc::new)).as_ref()?.clone()),
            None => make(),
        }
    }

    pub fn is_tree(&self, group: &Range<usize>) -> bool {
        !self.is_shaped()
            && self.metric.is_geometric()
            && self.rows().coordinates.sparse().is_none()
            && self.arranged.block_ends(group).is_empty()
    }

    /// That the metric can give.
    pub fn least_distance(&self) -> f64 {
        if self.metric == Metric::InnerProduct { f64::MIN } else { 0.0 }
    }

    /// As [`search`](Self::search), in one group that [is a tree](Self::is_tree).
    pub fn search_allowed(
        &self,
        asked: &Asked,
        group: &Range<usize>,
        allowed: Allowed,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Result<(), TooManyPairs> {
        let known = out.rows.len();
        let outcome = self.ask(asked, asked.rows.clone(), group, |index, base, queries| {
            index.search_allowed(base, queries, allowed, wanted, out)
        });
        out.rows[known..].iter_mut().for_each(|row| *row += group.start as u32);
        outcome.expect("the group is a tree")
    }

    /// One query's list of those `rows` that are within its `radius`.
    pub fn measure(
        &self,
        queries: &Coordinates,
        query: usize,
        rows: Vec<u32>,
        radius: f64,
    ) -> Neighbors {
        let (held, others) = (&self.rows().coordinates, rows.iter().map(|&row| row as usize));
        let distances = match self.is_shaped() {
            true => {
                let (own, held) =
                    (queries.shapes(self.metric).get(query), held.shapes(self.metric));
                others.map(|row| own.distance(&held.get(row))).collect()
            }
            false => held.distances(self.metric, (queries, query), others),
        };
        let mut list = Vec::from_iter(
            distances.into_iter().zip(rows.iter().copied()).filter(|it| it.0 <= radius),
        );
        list.sort_unstable_by(|a, b| {
            a.0.total_cmp(&b.0)
                .then_with(|| (self.id_order)(a.1 as usize, b.1 as usize).then(a.1.cmp(&b.1)))
        });
        let (ends, distances_computed) = (vec![list.len()], rows.len() as u64);
        let (distances, rows) = list.into_iter().unzip();
        Neighbors { ends, rows, distances, distances_computed }
    }
}
