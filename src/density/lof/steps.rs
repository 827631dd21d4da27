//! The rounds that score rows against each other.
//!
//! A list is dropped as soon as its factor is known, which for most is moments after the search.
//! Only those within two steps of another cell wait for the later rounds.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::Float64Array;
use arrow::buffer::ScalarBuffer;
use datafusion::common::{Result, internal_err};
use serde::{Deserialize, Serialize};

use super::densities::{Densities, Foreign};
use super::lists::Lists;
use crate::cells::{CellId, IndexedRows};
use crate::density::locations::{cell_and_position, emit_members, key, weights};
use crate::input::Leftovers;
use crate::lanes::{Lane, Mailbox, Step, Topic, block};
use crate::per_row::PerRow;
use crate::search::{Search, indexed};

/// More lists at once leave fewer waiting for a neighbour, but fall out of cache.
const BYTES_AT_ONCE: usize = 8 << 20;
/// The lists that wait for the rest of their cell.
const EARLY: Mailbox<Lists> = Mailbox::new(Topic::EarlyLists);

/// The lists that wait for other cells.
fn waiting(cell: CellId) -> Mailbox<Lists> {
    Mailbox::new(Topic::WaitingLists).cell(cell.0)
}

fn densities(cell: CellId) -> Mailbox<Densities> {
    Mailbox::new(Topic::Densities).cell(cell.0)
}

/// One value for each of some support rows.
struct Values {
    keys: ScalarBuffer<u64>,
    values: ScalarBuffer<f64>,
}

block!(Values { keys, values });

fn support_reaches(cell: CellId) -> Mailbox<Values> {
    Mailbox::new(Topic::SupportReaches).cell(cell.0)
}

fn support_lrds(cell: CellId) -> Mailbox<Values> {
    Mailbox::new(Topic::SupportLrds).cell(cell.0)
}

fn send(
    lane: &Lane,
    search: &Search,
    home: CellId,
    to: fn(CellId) -> Mailbox<Values>,
    values: &[f64],
) -> Result<()> {
    search.follow_support(lane, home, to, |rows| {
        let keys = rows.iter().map(|&row| key(home, row)).collect();
        Ok(Some(Values { keys, values: rows.iter().map(|&row| values[row as usize]).collect() }))
    })
}

/// Only the values that `lists` need, since the support can outnumber the cell.
fn receive(lane: &Lane, home: CellId, from: Mailbox<Values>, lists: &Lists) -> Result<Foreign> {
    let needed = lists.keys.iter().filter(|&&key| cell_and_position(key).0 != home);
    let mut values: HashMap<_, _> = needed.map(|&key| (key, f64::NAN)).collect();
    for sent in lane.read(from) {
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
    pub k: usize,
    pub has_reference: bool,
}

impl Step for FindKDistances {
    const NAME: &str = "KDistanceExec";
    type Report = ();

    fn run(&self, lane: &Lane) -> Result<()> {
        let search = &self.search;
        for home in search.directory.cells_of(lane.id) {
            let cell = if self.has_reference {
                search.read_cell(lane, home)?
            } else {
                search.take_cell(lane, home)?
            };
            let none = Foreign { home, values: HashMap::new() };
            let mut known = self.search_cell(lane, &cell, &none)?;
            drop(cell);
            for lists in lane.read(EARLY) {
                known.find_lrds(lane, &[lists?], &none)?;
            }
            for lists in lane.drain_chunks(EARLY, search.workspace.chunk_bytes()) {
                known
                    .find_lofs(lane, &[lists?], &none)?
                    .iter()
                    .try_for_each(|rest| lane.keep(waiting(home), rest))?;
            }
            send(lane, search, home, support_reaches, &known.least_reaches)?;
            lane.keep(densities(home), &known)?;
        }
        Ok(())
    }
}

impl FindKDistances {
    fn search_cell(&self, lane: &Lane, cell: &IndexedRows, none: &Foreign) -> Result<Densities> {
        let (search, weights) = (&self.search, weights(&cell.rows().labels));
        let (mut known, mut fresh) = (Densities::unknown(weights.clone()), Vec::new());
        let most_bytes = search.workspace.chunk_bytes().min(BYTES_AT_ONCE);
        // What is left stays for the next try, unless it has more than `room`.
        let settle = |known: &mut Densities, fresh: &mut Vec<Lists>, room: usize| {
            known.find_lrds(lane, fresh, none)?;
            *fresh = known.find_lofs(lane, fresh, none)?.into_iter().collect();
            fresh.pop_if(|rest| rest.bytes() > room).map_or(Ok(()), |rest| lane.keep(EARLY, &rest))
        };
        let cut = |slice: &[Range<usize>], found| {
            Ok(Lists::new(slice, found, weights, self.k, search.limits.includes_ties))
        };
        search.for_each_run(lane, none.home, cell, |sources, queries, runs| {
            sources.search_runs(queries, runs, cut, |wave| {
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

    fn run(&self, lane: &Lane) -> Result<()> {
        for home in self.search.directory.cells_of(lane.id) {
            let mut known = lane.take_all(densities(home))?;
            for lists in lane.read(waiting(home)) {
                let lists = lists?;
                let foreign = receive(lane, home, support_reaches(home), &lists)?;
                known.find_lrds(lane, &[lists], &foreign)?;
            }
            lane.discard(support_reaches(home));
            if self.has_reference {
                lane.discard(waiting(home));
                let mut cell = lane.take_all(indexed(home))?;
                cell.rows.labels.0.extend(
                    [known.least_reaches, known.lrds]
                        .map(|values| Arc::new(Float64Array::from(values)) as _),
                );
                lane.keep(indexed(home), &cell)?;
            } else {
                send(lane, &self.search, home, support_lrds, &known.lrds)?;
                lane.keep(densities(home), &known)?;
            }
        }
        Ok(())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct FindFactors {
    /// With none, no row has a neighbour.
    pub search: Option<Search>,
    pub output: PerRow,
    pub leftovers: Leftovers,
}

impl Step for FindFactors {
    const NAME: &str = "OutlierFactorExec";
    type Report = ();

    fn run(&self, lane: &Lane) -> Result<()> {
        if let Some(search) = &self.search {
            for home in search.directory.cells_of(lane.id) {
                let mut known = lane.take_all(densities(home))?;
                for lists in lane.drain(waiting(home)) {
                    let lists = lists?;
                    let foreign = receive(lane, home, support_lrds(home), &lists)?;
                    if known.find_lofs(lane, &[lists], &foreign)?.is_some() {
                        return internal_err!("a neighbour's density did not arrive");
                    }
                }
                lane.discard(support_lrds(home));
                emit_members(lane, search, home, &self.output, &known.into_results())?;
            }
        }
        self.output.emit_leftovers(lane, &self.leftovers)
    }
}
