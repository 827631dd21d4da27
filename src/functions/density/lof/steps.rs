//! The rounds that score rows against each other.
//!
//! A list is dropped as soon as its factor is known, which for most is moments after the search.
//! Only those within two steps of another cell wait for the later rounds.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::Float64Array;
use arrow::buffer::ScalarBuffer;
use async_trait::async_trait;
use datafusion::common::{Result, internal_err};
use serde::{Deserialize, Serialize};

use super::densities::{Densities, Foreign};
use super::lists::{Lists, PAYLOAD_BYTES};
use crate::rows::{Loaded, PerRow, Unmatched};
use crate::runtime::{Coordinator, Keyed, Mailbox, Outline, Partition, Step, mailbox};
use crate::search::locations::{Representative, cell_and_position, emit_members, key, weights};
use crate::search::{
    CellId, IndexedRows, Limits, NeighborhoodFunction, Neighbors, Search, indexed,
};

/// More lists at once leave fewer waiting for a neighbour, but fall out of cache.
const BYTES_AT_ONCE: usize = 8 << 20;
/// The lists that wait for the rest of their cell.
const EARLY: Mailbox<Lists> = mailbox!("early lists");

/// The lists that wait for other cells.
fn waiting(cell: CellId) -> Mailbox<Lists> {
    mailbox!("waiting lists").cell(cell.0)
}

fn densities(cell: CellId) -> Mailbox<Densities> {
    mailbox!("densities").cell(cell.0)
}

/// One value for each of some support rows.
type Values = Keyed<ScalarBuffer<f64>>;

fn support_reaches(cell: CellId) -> Mailbox<Values> {
    mailbox!("support reaches").cell(cell.0)
}

fn support_lrds(cell: CellId) -> Mailbox<Values> {
    mailbox!("support lrds").cell(cell.0)
}

fn send(
    partition: &Partition,
    search: &Search,
    home: CellId,
    to: fn(CellId) -> Mailbox<Values>,
    values: &[f64],
) -> Result<()> {
    search.follow_support(partition, home, to, |rows| {
        let keys = rows.iter().map(|&row| key(home, row)).collect();
        Ok(Some(Values { keys, values: rows.iter().map(|&row| values[row as usize]).collect() }))
    })
}

/// Only the values that `lists` need, since the support can outnumber the cell.
fn receive(
    partition: &Partition,
    search: &Search,
    home: CellId,
    from: fn(CellId) -> Mailbox<Values>,
    lists: &Lists,
) -> Result<Foreign> {
    let needed = lists.keys.iter().filter(|&&key| cell_and_position(key).0 != home);
    let mut values: HashMap<_, _> = needed.map(|&key| (key, f64::NAN)).collect();
    for sent in search.followed(partition, home, from) {
        let sent = sent?;
        for (key, &value) in sent.keys.iter().zip(&sent.values) {
            values.entry(*key).and_modify(|slot| *slot = value);
        }
    }
    Ok(Foreign { home, values })
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct FindKDistances {
    pub search: Search,
    pub has_reference: bool,
}

impl Step for FindKDistances {
    const NAME: &str = "KDistanceExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        let search = &self.search;
        search.directory.for_each_cell(partition, |partition, home| {
            let cell = if self.has_reference {
                search.read_cell(partition, home)?
            } else {
                search.take_cell(partition, home)?
            };
            let none = Foreign { home, values: HashMap::new() };
            let mut known = self.search_cell(partition, &cell, &none)?;
            drop(cell);
            for lists in partition.read(EARLY) {
                known.find_lrds(partition, &[lists?], &none)?;
            }
            for lists in partition.drain_chunks(EARLY, search.workspace.chunk_bytes()) {
                known
                    .find_lofs(partition, &[lists?], &none)?
                    .iter()
                    .try_for_each(|rest| partition.keep(waiting(home), rest))?;
            }
            send(partition, search, home, support_reaches, &known.least_reaches)?;
            partition.keep(densities(home), &known)?;
            Ok(())
        })
    }
}

impl FindKDistances {
    fn search_cell(
        &self,
        partition: &Partition,
        cell: &IndexedRows,
        none: &Foreign,
    ) -> Result<Densities> {
        let (search, weights) = (&self.search, weights(&cell.rows().payload));
        let (mut known, mut fresh) = (Densities::unknown(weights.clone()), Vec::new());
        let most_bytes = search.workspace.chunk_bytes().min(BYTES_AT_ONCE);
        // What is left stays for the next try, unless it has more than `room`.
        let settle = |known: &mut Densities, fresh: &mut Vec<Lists>, room: usize| {
            known.find_lrds(partition, fresh, none)?;
            *fresh = known.find_lofs(partition, fresh, none)?.into_iter().collect();
            fresh
                .pop_if(|rest| rest.bytes() > room)
                .map_or(Ok(()), |rest| partition.keep(EARLY, &rest))
        };
        let cut = |slice: &[Range<usize>], found| {
            Ok(Lists::new(
                slice,
                found,
                weights,
                search.limits.k.unwrap_or(1),
                search.limits.includes_ties,
            ))
        };
        search.for_each_run(partition, none.home, cell, |sources, queries, runs| {
            sources.search_runs(queries, runs, cut, None, |wave| {
                for (lists, neighborhoods) in wave {
                    known.note(&lists, neighborhoods);
                    fresh.push(lists);
                }
                if fresh.iter().map(Lists::bytes).sum::<usize>() >= most_bytes {
                    settle(&mut known, &mut fresh, most_bytes / 2)?;
                }
                Ok(())
            })
        })?;
        settle(&mut known, &mut fresh, 0)?;
        Ok(known)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct FindDensities {
    pub search: Search,
    pub has_reference: bool,
}

impl Step for FindDensities {
    const NAME: &str = "DensityExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        self.search.directory.for_each_cell(partition, |partition, home| {
            let mut known = partition.take_all(densities(home))?;
            for lists in partition.read(waiting(home)) {
                let lists = lists?;
                let foreign = receive(partition, &self.search, home, support_reaches, &lists)?;
                known.find_lrds(partition, &[lists], &foreign)?;
            }
            self.search.discard_followed(partition, support_reaches(home));
            if self.has_reference {
                partition.discard(waiting(home));
                let mut cell = partition.take_all(indexed(home))?;
                cell.rows.payload.0.extend(
                    [known.least_reaches, known.lrds]
                        .map(|values| Arc::new(Float64Array::from(values)) as _),
                );
                partition.keep(indexed(home), &cell)?;
            } else {
                send(partition, &self.search, home, support_lrds, &known.lrds)?;
                partition.keep(densities(home), &known)?;
            }
            Ok(())
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Lof {
    pub k: usize,
    pub includes_ties: bool,
    pub has_reference: bool,
    pub output: PerRow,
}

#[async_trait]
impl NeighborhoodFunction for Lof {
    const LAST_STEP: &str = "OutlierFactorExec";

    fn outline(&self, rows: Option<usize>) -> Outline {
        let (settings, steps) =
            (vec![("k", self.k.to_string())], vec![FindKDistances::NAME, FindDensities::NAME]);
        Outline { name: "LofExec", settings, steps, rows, ..Outline::default() }
    }

    fn neighbors(&self) -> Neighbors {
        let representative =
            if self.includes_ties { Representative::Count } else { Representative::Ids };
        Neighbors::Locations(representative, Some(PAYLOAD_BYTES))
    }

    fn limits(&self, rows: usize) -> Option<Limits> {
        let within = Limits::within(Some(self.k.min(rows - 1).max(1)), f64::INFINITY);
        Some(Limits { includes_ties: self.includes_ties, passes_zero: true, ..within })
    }

    async fn rounds(
        &mut self,
        coordinator: &Coordinator,
        search: Search,
        _: Option<&Loaded>,
    ) -> Result<Search> {
        let has_reference = self.has_reference;
        coordinator.run(FindKDistances { search: search.clone(), has_reference }).await?;
        coordinator.run(FindDensities { search: search.clone(), has_reference }).await?;
        Ok(search)
    }

    fn emit_cell(&self, partition: &Partition, search: &Search, home: CellId) -> Result<()> {
        let mut known = partition.take_all(densities(home))?;
        for lists in partition.drain(waiting(home)) {
            let lists = lists?;
            let foreign = receive(partition, search, home, support_lrds, &lists)?;
            if known.find_lofs(partition, &[lists], &foreign)?.is_some() {
                return internal_err!("a neighbour's density did not arrive");
            }
        }
        search.discard_followed(partition, support_lrds(home));
        emit_members(partition, search, home, &self.output, &known.into_results())
    }

    fn emit_unmatched(&self, partition: &Partition, unmatched: &Unmatched) -> Result<()> {
        self.output.emit_unmatched(partition, unmatched)
    }
}
