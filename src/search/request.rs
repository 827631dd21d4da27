//! One slice of queries against one set of indexed rows.

use std::ops::Range;

use datafusion::error::Result;
use pknn_kernels::{Neighbors, Wanted};
use serde::{Deserialize, Serialize};

use super::{Conditioned, DISTANCES_COMPUTED, queries_of, whole};
use crate::rows::Coordinates;
use crate::runtime::Partition;
use crate::search::cells::{Asked, IndexedRows, queries_at_once};

/// Which rows are a query's neighbours.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub k: Option<usize>,
    pub includes_ties: bool,
    /// May be infinite.
    pub max_distance: f64,
    /// Whether a list that would end at distance 0 goes on to the nearest row beyond.
    pub passes_zero: bool,
    /// Under a condition, a row up to so much beyond the k-th ties with it.
    pub slack: f64,
}

impl Limits {
    pub fn within(k: Option<usize>, max_distance: f64) -> Self {
        Self { k, includes_ties: false, max_distance, passes_zero: false, slack: 0.0 }
    }

    /// Whether no list is much longer than k.
    pub fn is_bounded(self) -> bool {
        self.k.is_some() && !self.includes_ties
    }

    pub fn without_ties(self) -> Self {
        Self { includes_ties: false, ..self }
    }

    /// No row beyond this can join a list with these distances.
    pub fn radius(self, list: &[f64]) -> f64 {
        let from_kth = self.k.and_then(|k| list.get(k - 1..)).unwrap_or_default();
        let last = from_kth.iter().find(|&&distance| distance > 0.0 || !self.passes_zero);
        last.map_or(self.max_distance, |last| self.max_distance.min(last + self.slack))
    }

    /// Whether a list of this `length`, whose distances are `known`, takes a further row at this `distance`.
    pub fn goes_on(self, length: usize, known: impl Fn(usize) -> f64, distance: f64) -> bool {
        let Some(k) = self.k.filter(|&k| k <= length) else { return true };
        let last = known(length - 1);
        (self.includes_ties && (distance == last || distance <= known(k - 1) + self.slack))
            || (self.passes_zero && last == 0.0)
    }

    pub fn wanted(self, most_pairs: usize) -> Wanted {
        Wanted {
            k: self.k.unwrap_or(usize::MAX),
            ties: self.includes_ties,
            most_pairs: if self.is_bounded() { usize::MAX } else { most_pairs },
        }
    }
}

/// Some queries, and how to search for them.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub coordinates: &'a Coordinates,
    pub slice: &'a [Range<usize>],
    /// For each query of the slice. Without them, `max_distance` serves.
    pub radii: Option<&'a [f64]>,
    /// Whether `coordinates` are those of the rows searched.
    pub is_own: bool,
    pub limits: Limits,
    pub most_pairs: usize,
    pub conditioned: Option<Conditioned<'a>>,
}

impl Request<'_> {
    /// Gives nothing if the lists outgrow `most_pairs`.
    pub fn search(self, partition: &Partition, source: &IndexedRows) -> Result<Option<Neighbors>> {
        let Self { coordinates, is_own, limits, .. } = self;
        let step = queries_at_once(coordinates.dims());
        let same_radii = limits.max_distance.is_finite().then(|| vec![limits.max_distance; step]);
        let list_length = limits.k.unwrap_or(0).min(source.rows().len());
        let mut found =
            Neighbors::with_capacity(self.slice.iter().map(Range::len).sum(), list_length);
        for run in self.slice {
            for rows in run.clone().step_by(step).map(|first| first..run.end.min(first + step)) {
                partition.check_cancelled()?;
                let radii =
                    self.radii.map(|radii| &radii[found.ends.len()..]).or(same_radii.as_deref());
                let asked = Asked {
                    coordinates,
                    radii: radii.map(|radii| &radii[..rows.len()]),
                    rows,
                    is_own,
                };
                let outcome = match self.conditioned {
                    Some(conditioned) => conditioned.search(
                        partition,
                        source,
                        asked,
                        (limits, self.most_pairs),
                        &mut found,
                    )?,
                    None => source.search(asked, limits.wanted(self.most_pairs), &mut found),
                };
                if outcome.is_err() {
                    return Ok(None);
                }
            }
        }
        partition.count(DISTANCES_COMPUTED, found.distances_computed as usize);
        if limits.passes_zero {
            self.past_zero(partition, source, found).map(Some)
        } else {
            Ok(Some(found))
        }
    }

    /// Searches again, for twice as many, where a full list ends at distance 0.
    fn past_zero(
        self,
        partition: &Partition,
        source: &IndexedRows,
        found: Neighbors,
    ) -> Result<Neighbors> {
        let stops_short = |list: &Range<usize>| {
            self.limits.k.is_some_and(|k| k <= list.len()) && found.distances[list.end - 1] == 0.0
        };
        if !found.lists().any(|list| stops_short(&list)) {
            return Ok(found);
        }
        let mut all = Neighbors::default();
        for (at, (query, list)) in queries_of(self.slice).zip(found.lists()).enumerate() {
            if stops_short(&list) {
                let (limits, slice) =
                    (Limits { k: Some(2 * list.len()), ..self.limits }, whole(query..query + 1));
                let radii = self.radii.map(|radii| &radii[at..=at]);
                let longer = Request { slice: &slice, radii, limits, ..self }
                    .search_all(partition, source)?;
                all.rows.extend(longer.rows);
                all.distances.extend(longer.distances);
            } else {
                all.rows.extend(&found.rows[list.clone()]);
                all.distances.extend(&found.distances[list]);
            }
            all.ends.push(all.rows.len());
        }
        Ok(all)
    }

    /// Nothing but `limits` and the size of `source` bounds the lists.
    pub fn search_all(self, partition: &Partition, source: &IndexedRows) -> Result<Neighbors> {
        Ok(Self { most_pairs: usize::MAX, ..self }.search(partition, source)?.unwrap_or_default())
    }
}
