//! Arranged rows, ready to search.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::DynComparator;
use datafusion::error::Result;
use pknn_kernels::tree::Boxes;
use pknn_kernels::{
    Base, Index, InstructionSet, Metric, Neighbors, Points, Queries, TooManyPairs, Wanted,
};

use super::arranged::{Arranged, LARGE_GROUP_ROWS};
use crate::input::{Places, Rows};

pub(crate) struct IndexedRows {
    pub arranged: Arranged,
    metric: Metric,
    /// Of the large groups, by their first rows.
    indexes: BTreeMap<usize, Index>,
    id_order: DynComparator,
}

/// Consecutive queries.
#[derive(Clone)]
pub(crate) struct Asked<'a> {
    pub places: &'a Places,
    pub rows: Range<usize>,
    /// For each of `rows`.
    pub radii: Option<&'a [f64]>,
    /// Whether `places` are those of the index.
    pub is_own: bool,
}

impl IndexedRows {
    /// Takes one pass over the rows.
    pub fn open(arranged: Arranged, metric: Metric) -> Result<Self> {
        let Rows { places, labels } = &arranged.rows;
        let large =
            arranged.groups().filter(|group| group.len() >= LARGE_GROUP_ROWS.min(places.len()));
        let index = |group: Range<usize>| {
            (
                group.start,
                Index::open(
                    places.stored(metric).slice(group.clone()),
                    &arranged.block_ends(&group),
                ),
            )
        };
        Ok(Self {
            indexes: large.map(index).collect(),
            id_order: labels.id_order(labels)?,
            metric,
            arranged,
        })
    }

    pub fn rows(&self) -> &Rows {
        &self.arranged.rows
    }

    /// If all the rows are one tree.
    pub fn boxes(&self) -> Option<&Boxes> {
        self.indexes.get(&0).filter(|_| self.arranged.groups().nth(1).is_none())?.boxes()
    }

    /// Appends a list for each query, from the rows of its group.
    pub fn search(
        &self,
        asked: Asked,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Result<(), TooManyPairs> {
        let (stored, mut start) = (asked.places.stored(self.metric), asked.rows.start);
        while start < asked.rows.end {
            let (group, end) = if asked.is_own {
                let group = self.arranged.group_around(start);
                (Some(group.clone()), group.end.min(asked.rows.end))
            } else {
                (
                    self.arranged.group_with(asked.places.key(start)),
                    asked.places.run_end(start..asked.rows.end),
                )
            };
            match group {
                None => out.push_empty(end - start),
                Some(group) => {
                    let values = stored.slice(start..end).widen();
                    let queries = Queries {
                        points: Points::new(&values, stored.dims()),
                        radii: asked
                            .radii
                            .map(|radii| &radii[start - asked.rows.start..end - asked.rows.start]),
                        first_own_row: asked.is_own.then(|| start - group.start),
                    };
                    self.search_group(group, queries, wanted, out)?;
                }
            }
            start = end;
        }
        Ok(())
    }

    fn search_group(
        &self,
        group: Range<usize>,
        queries: Queries,
        wanted: Wanted,
        out: &mut Neighbors,
    ) -> Result<(), TooManyPairs> {
        let (start, known) = (group.start, out.rows.len());
        let base = Base {
            rows: self.rows().places.stored(self.metric).slice(group),
            ids: &|a, b| (self.id_order)(start + a, start + b),
            metric: self.metric,
            instructions: InstructionSet::best(),
        };
        match self.indexes.get(&start) {
            Some(index) => index.search(base, queries, wanted, out)?,
            None => Index::open(base.rows, &[]).search(base, queries, wanted, out)?,
        }
        if start > 0 {
            out.rows[known..].iter_mut().for_each(|row| *row += start as u32);
        }
        Ok(())
    }
}
