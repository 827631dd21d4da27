//! Searches one group for the rows that pass a condition.

use std::ops::Range;

use arrow::array::UInt32Array;
use datafusion::error::Result;
use pknn_kernels::index::{Allowed, Window};
use pknn_kernels::{Neighbors, TooManyPairs, Wanted};

use super::keys::Admitted;
use super::{Candidates, Condition};
use crate::rows::{Coordinates, Payload};
use crate::runtime::Partition;
use crate::search::{Asked, IndexedRows, Limits};

/// How many pairs are tried at once.
const PAIRS_AT_ONCE: usize = 16 << 10;
const GROWTH: usize = 4;
/// Outside a tree, measuring one row by itself costs as much as searching so many.
const ROWS_PER_MEASURE: usize = 48;

/// A condition, and the payload of the queries that it is asked for.
#[derive(Clone, Copy)]
pub(crate) struct Conditioned<'a> {
    pub condition: &'a Condition,
    pub queries: &'a Payload,
}

/// A run of queries, which are numbered from 0, and their group.
struct Seeking<'a> {
    partition: &'a Partition<'a>,
    condition: &'a Condition,
    source: &'a IndexedRows,
    group: Range<usize>,
    asked: Asked<'a>,
    payload: Payload,
    allowed: Allowed<'a>,
    radii: &'a [f64],
    limits: Limits,
    is_tree: bool,
}

impl Conditioned<'_> {
    /// As [`IndexedRows::search`].
    pub fn search(
        self,
        partition: &Partition,
        source: &IndexedRows,
        asked: Asked,
        (limits, most_pairs): (Limits, usize),
        out: &mut Neighbors,
    ) -> Result<Result<(), TooManyPairs>> {
        let (condition, wanted) = (self.condition, limits.wanted(most_pairs));
        for (run, group) in source.runs(asked.clone()) {
            let Some(group) = group else {
                out.push_empty(run.len());
                continue;
            };
            let (keys, payload) =
                (source.keys(&group, condition)?, self.queries.slice(run.clone()));
            let radii = asked
                .radii_of(&run)
                .map_or_else(|| vec![f64::INFINITY; run.len()], <[f64]>::to_vec);
            let Admitted { windows, mut floors, mut radii } =
                condition.admitted(&keys, &payload, radii)?;
            for (floor, radius) in
                floors.iter_mut().zip(&mut radii).filter(|it| *it.1 < source.least_distance())
            {
                (*floor, *radius) = (f64::INFINITY, 0.0);
            }
            let seeking = Seeking {
                partition,
                condition,
                source,
                is_tree: source.is_tree(&group),
                group,
                asked: Asked { rows: run, radii: Some(&radii), ..asked.clone() },
                payload,
                allowed: Allowed { keys: &keys.keys, windows: &windows, floors: &floors },
                radii: &radii,
                limits,
            };
            if seeking.run(wanted, out)?.is_err() {
                return Ok(Err(TooManyPairs));
            }
        }
        Ok(Ok(()))
    }
}

impl Seeking<'_> {
    /// Whether measuring every row that it admits is faster than a search.
    fn admits_few(&self, query: usize) -> bool {
        let (rows, all) = (self.allowed.most_rows(query), self.group.len());
        match self.is_tree {
            // A search reads the rows of a few slabs until k have passed.
            true => {
                (rows as f64).powi(2)
                    < self.limits.k.unwrap_or(1).min(rows) as f64
                        * self.condition.slab_share()
                        * all as f64
            }
            false => rows <= all / ROWS_PER_MEASURE,
        }
    }

    fn run(&self, wanted: Wanted, out: &mut Neighbors) -> Result<Result<(), TooManyPairs>> {
        let all = 0..self.asked.rows.len();
        let is_sifted =
            self.is_tree && self.condition.parts.residual.is_none() && self.limits.slack == 0.0;
        let (few, mut open): (Vec<_>, Vec<_>) =
            all.clone().partition(|&query| self.admits_few(query));
        if is_sifted && few.is_empty() {
            return Ok(self.source.search_allowed(
                &self.asked,
                &self.group,
                self.allowed,
                wanted,
                out,
            ));
        }
        let mut lists = Lists { found: vec![Vec::new(); all.len()], pairs: out.rows.len(), wanted };
        for query in few {
            self.partition.check_cancelled()?;
            let measured = self.measure(query);
            out.distances_computed += measured.distances_computed;
            self.settle(&[query], &measured, usize::MAX, &mut lists)?;
        }
        // A search for the rows within a radius has nothing to widen.
        let mut k = wanted.k.saturating_add(if is_sifted { 2 } else { wanted.k.saturating_add(2) });
        while !open.is_empty() && lists.fit() {
            let step = if k == usize::MAX { open.len() } else { (PAIRS_AT_ONCE / k).max(1) };
            let mut pending =
                Vec::from_iter(std::mem::take(&mut open).chunks(step).map(<[usize]>::to_vec));
            while let Some(mut queries) = pending.pop().filter(|_| lists.fit()) {
                self.partition.check_cancelled()?;
                let most_pairs =
                    if queries.len() > 1 && k == usize::MAX { PAIRS_AT_ONCE } else { usize::MAX };
                match self.nearest(&queries, Wanted { most_pairs, ..Wanted::nearest(k) })? {
                    Some(nearest) => {
                        out.distances_computed += nearest.distances_computed;
                        open.extend(self.settle(&queries, &nearest, k, &mut lists)?);
                    }
                    None => pending.extend([queries.split_off(queries.len() / 2), queries]),
                }
            }
            open.sort_unstable();
            k = if k.saturating_mul(GROWTH) > self.group.len() {
                self.group.len() + 1
            } else {
                k * GROWTH
            };
        }
        for list in lists.found {
            out.distances.extend(list.iter().map(|it| it.0));
            out.rows.extend(list.iter().map(|it| it.1));
            out.ends.push(out.rows.len());
        }
        Ok(wanted.check(out.rows.len()))
    }

    /// All the rows that a query admits within its radius, in order.
    fn measure(&self, query: usize) -> Neighbors {
        let rows = self.allowed.rows(query).into_iter().map(|row| self.group.start as u32 + row);
        self.source.measure(
            self.asked.coordinates,
            self.asked.rows.start + query,
            rows.collect(),
            self.radii[query],
        )
    }

    /// In a tree, only among the rows that the queries admit. A query may find itself.
    fn nearest(&self, queries: &[usize], wanted: Wanted) -> Result<Option<Neighbors>> {
        let rows = queries.iter().map(|query| (self.asked.rows.start + query) as u32);
        let coordinates: Coordinates =
            self.asked.coordinates.take(&UInt32Array::from_iter_values(rows))?;
        let of_each = |values: &[f64]| Vec::from_iter(queries.iter().map(|&query| values[query]));
        let (radii, floors, mut found) =
            (of_each(self.radii), of_each(self.allowed.floors), Neighbors::default());
        let asked = Asked {
            coordinates: &coordinates,
            rows: 0..queries.len(),
            radii: Some(&radii),
            is_own: false,
        };
        let outcome = if self.is_tree {
            let windows: Vec<Window> =
                queries.iter().flat_map(|&query| self.allowed.windows_of(query)).copied().collect();
            self.source.search_allowed(
                &asked,
                &self.group,
                Allowed { windows: &windows, floors: &floors, ..self.allowed },
                wanted,
                &mut found,
            )
        } else {
            self.source.search(asked, wanted, &mut found)
        };
        Ok(outcome.ok().map(|()| found))
    }

    /// Gives each query its list from its k `nearest`. Returns those that need more.
    fn settle(
        &self,
        queries: &[usize],
        nearest: &Neighbors,
        k: usize,
        lists: &mut Lists,
    ) -> Result<Vec<usize>> {
        let (mut owners, mut rows, mut distances) = (Vec::new(), Vec::new(), Vec::new());
        for (&query, list) in queries.iter().zip(nearest.lists()) {
            let own_row = self.asked.is_own.then_some((self.asked.rows.start + query) as u32);
            for (&row, &distance) in nearest.rows[list.clone()].iter().zip(&nearest.distances[list])
            {
                if Some(row) != own_row
                    && distance >= self.allowed.floors[query]
                    && self.allowed.admits(query, row - self.group.start as u32)
                {
                    owners.push(query as u32);
                    rows.push(row);
                    distances.push(distance);
                }
            }
        }
        for first in (0..owners.len()).step_by(PAIRS_AT_ONCE) {
            let some = first..owners.len().min(first + PAIRS_AT_ONCE);
            let pairs = Candidates {
                queries: (&self.payload, &owners[some.clone()]),
                neighbors: (&self.source.rows().payload, &rows[some.clone()]),
                distances: &distances[some.clone()],
            };
            let passes = self
                .condition
                .parts
                .residual
                .as_ref()
                .map(|residual| self.condition.of_pairs(residual, pairs))
                .transpose()?;
            for at in
                some.filter(|at| passes.as_ref().is_none_or(|passes| passes.value(at - first)))
            {
                let list = &mut lists.found[owners[at] as usize];
                if self.limits.goes_on(list.len(), |rank| list[rank].0, distances[at]) {
                    list.push((distances[at], rows[at]));
                }
            }
        }
        let mut open = Vec::new();
        for (&query, tried) in queries.iter().zip(nearest.lists()) {
            let list = &mut lists.found[query];
            if tried.len() == k
                && self.limits.goes_on(
                    list.len(),
                    |rank| list[rank].0,
                    nearest.distances[tried.end - 1],
                )
            {
                list.clear();
                open.push(query);
            }
            lists.pairs += list.len();
        }
        Ok(open)
    }
}

struct Lists {
    /// For each query, its neighbours' distances and rows.
    found: Vec<Vec<(f64, u32)>>,
    pairs: usize,
    wanted: Wanted,
}

impl Lists {
    fn fit(&self) -> bool {
        self.wanted.check(self.pairs).is_ok()
    }
}
