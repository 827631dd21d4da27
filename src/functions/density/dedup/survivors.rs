//! Finds each row's nearest earlier survivor, without listing the pairs of a crowd.
//!
//! A component is halved. Once its first half is settled, the second searches that half's survivors, and
//! is settled in turn. Survivors lie apart, so they are few where rows are dense.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, DynComparator, UInt32Array};
use arrow::datatypes::UInt32Type;
use datafusion::error::Result;
use pknn_kernels::{Kernel, Metric, Neighbors};
use rayon::prelude::*;

use crate::rows::{Payload, Rows};
use crate::runtime::Partition;
use crate::search::{
    Arranged, Candidates, Condition, Conditioned, IndexedRows, Limits, Request, Search, whole,
};

/// So few rows, or survivors, are measured one by one.
const FEW_ROWS: usize = 32;
const FEW_SURVIVORS: usize = 4;
const QUERIES_PER_TASK: usize = 512;

/// A survivor within the distance: that, and its position.
pub(super) type Nearest = Option<(f64, u32)>;

/// Rows in the order in which they are taken. It works on all the threads of a pool.
pub(super) struct Sieve<'a> {
    partition: &'a Partition<'a>,
    /// With only their ids, and what the condition reads.
    pub rows: Rows,
    condition: Option<Condition>,
    by_id: DynComparator,
    metric: Metric,
    kernel: Kernel,
    pub limits: Limits,
}

impl<'a> Sieve<'a> {
    pub fn new(
        partition: &'a Partition,
        search: &Search,
        condition: Option<&Condition>,
        rows: &Rows,
    ) -> Result<Self> {
        let (metric, mut payload) = (search.directory.metric, rows.payload.leading(1));
        let (read, condition): (Option<Vec<_>>, _) = condition.map(|it| it.moved_to(1)).unzip();
        payload.0.extend(read.into_iter().flatten().map(|at| rows.payload.0[at].clone()));
        Ok(Self {
            partition,
            condition,
            by_id: payload.id_order(&payload)?,
            rows: Rows { payload, ..rows.clone() },
            metric,
            kernel: Some(search.directory.kernel)
                .filter(|&it| it != Kernel::Unordered)
                .unwrap_or(Kernel::Blocks),
            limits: Limits::within(Some(1), search.limits.max_distance),
        })
    }

    pub fn arrange(&self, rows: Rows) -> Result<Arranged> {
        Arranged::new(rows, self.metric, self.kernel)
    }

    /// A list for every row, of which the first have these.
    pub fn as_lists(&self, nearest: &[Nearest]) -> Neighbors {
        let mut lists = Neighbors::default();
        for nearest in nearest {
            lists.distances.extend(nearest.map(|it| it.0));
            lists.rows.extend(nearest.map(|it| it.1));
            lists.ends.push(lists.rows.len());
        }
        lists.push_empty(self.rows.len() - nearest.len());
        lists
    }

    /// Some of the rows, arranged, with their positions last.
    fn numbered(&self, rows: Vec<u32>) -> Result<Arranged> {
        let mut taken = self.rows.take(rows.clone())?;
        taken.payload.0.push(Arc::new(UInt32Array::from(rows)));
        self.arrange(taken)
    }

    /// The payload of `survivors`, and which of them is nearest to each of the `queries`.
    pub fn search(
        &self,
        survivors: Arranged,
        queries: Range<usize>,
    ) -> Result<(Payload, Vec<Nearest>)> {
        let survivors = IndexedRows::open(survivors, self.metric)?;
        let Rows { coordinates, payload } =
            self.numbered((queries.start as u32..queries.end as u32).collect())?.rows;
        let search = |first: usize| {
            let slice = &whole(first..queries.len().min(first + QUERIES_PER_TASK));
            let request = Request {
                coordinates: &coordinates,
                slice,
                radii: None,
                is_own: false,
                limits: self.limits,
                most_pairs: usize::MAX,
                conditioned: self
                    .condition
                    .as_ref()
                    .map(|condition| Conditioned { condition, queries: &payload }),
            };
            request.search_all(self.partition, &survivors)
        };
        let found = (0..queries.len())
            .into_par_iter()
            .step_by(QUERIES_PER_TASK)
            .map(search)
            .collect::<Result<Vec<_>>>()?;
        let firsts = found.iter().flat_map(|found| {
            found
                .lists()
                .map(|mut list| list.next().map(|at| (found.distances[at], found.rows[at])))
        });
        let mut nearest = vec![None; queries.len()];
        for (first, &query) in firsts.zip(positions(&payload)) {
            nearest[query as usize - queries.start] = first;
        }
        Ok((survivors.arranged.rows.payload, nearest))
    }

    /// For every row. One that `is_covered` has a survivor elsewhere, and so is none itself.
    pub fn nearest_survivors(
        &self,
        components: &[Range<usize>],
        is_covered: &[bool],
    ) -> Result<Vec<Nearest>> {
        let settle = |rows: &Range<usize>| {
            let mut nearest = vec![None; rows.len()];
            self.settle(rows.start, &mut nearest, is_covered).map(|()| nearest)
        };
        Ok(components.par_iter().map(settle).collect::<Result<Vec<_>>>()?.concat())
    }

    /// `nearest` are those so far of the rows from `first` on.
    fn settle(&self, first: usize, nearest: &mut [Nearest], is_covered: &[bool]) -> Result<()> {
        let survives = |row: usize, nearest: &Nearest| nearest.is_none() && !is_covered[row];
        if !(first..).zip(&*nearest).any(|(row, nearest)| survives(row, nearest)) {
            return Ok(());
        } else if nearest.len() <= FEW_ROWS {
            for at in 1..nearest.len() {
                if survives(first + at - 1, &nearest[at - 1]) {
                    self.offer_to_all(first + at - 1, first + at, &mut nearest[at..])?;
                }
            }
            return Ok(());
        }
        self.partition.check_cancelled()?;
        let (early, late) = nearest.split_at_mut(nearest.len() / 2);
        let middle = first + early.len();
        self.settle(first, early, is_covered)?;
        let survivors = Vec::from_iter(
            (first..).zip(&*early).filter(|it| survives(it.0, it.1)).map(|it| it.0 as u32),
        );
        if survivors.len() <= FEW_SURVIVORS {
            survivors
                .into_iter()
                .try_for_each(|survivor| self.offer_to_all(survivor as usize, middle, late))?;
        } else {
            let (payload, found) =
                self.search(self.numbered(survivors)?, middle..middle + late.len())?;
            for (nearest, (distance, at)) in
                late.iter_mut().zip(found).filter_map(|(own, found)| Some((own, found?)))
            {
                self.offer(nearest, distance, positions(&payload)[at as usize]);
            }
        }
        self.settle(middle, late, is_covered)
    }

    fn offer_to_all(&self, survivor: usize, first: usize, nearest: &mut [Nearest]) -> Result<()> {
        let Rows { coordinates, payload } = &self.rows;
        let distances = coordinates.distances(
            self.metric,
            (coordinates, survivor),
            first..first + nearest.len(),
        );
        let near = (first as u32..).zip(distances).filter(|it| it.1 <= self.limits.max_distance);
        let (rows, distances): (Vec<_>, Vec<_>) = near.unzip();
        let holds = |condition: &Condition| {
            condition.holds(Candidates {
                queries: (payload, &rows),
                neighbors: (payload, &vec![survivor as u32; rows.len()]),
                distances: &distances,
            })
        };
        let passes = self.condition.as_ref().map(holds).transpose()?;
        for at in
            (0..rows.len()).filter(|&at| passes.as_ref().is_none_or(|passes| passes.value(at)))
        {
            self.offer(&mut nearest[rows[at] as usize - first], distances[at], survivor as u32);
        }
        Ok(())
    }

    fn offer(&self, nearest: &mut Nearest, distance: f64, survivor: u32) {
        let is_nearer = |(known, row): (f64, u32)| {
            distance
                .total_cmp(&known)
                .then_with(|| (self.by_id)(survivor as usize, row as usize))
                .is_lt()
        };
        if nearest.is_none_or(is_nearer) {
            *nearest = Some((distance, survivor));
        }
    }
}

fn positions(payload: &Payload) -> &[u32] {
    payload.0[payload.0.len() - 1].as_primitive::<UInt32Type>().values()
}
