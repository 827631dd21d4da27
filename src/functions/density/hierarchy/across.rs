//! One search across cells: the locations that may beat their component's lightest known link go to the
//! cells that they reach, as *seekers*.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::UInt32Array;
use datafusion::error::Result;
use pknn_kernels::index::{Ceilings, Seekers, Vertices};
use serde::{Deserialize, Serialize};

use super::crossings::Ends;
use super::grow::{Fragments, cores, fragments_of};
use super::links::{Labels, Lightest, Link};
use crate::rows::Coordinates;
use crate::runtime::{Mailbox, Partition, Step, block, mailbox};
use crate::search::{CellId, Search, Sourcing};

struct Sent {
    /// With their core distances.
    ends: Ends,
    coordinates: Coordinates,
}

block!(Sent { ends, coordinates });

/// Those for the cell or, where no bound rules a cell out, those from it, which all share.
fn seekers(cell: CellId, number: u32) -> Mailbox<Sent> {
    mailbox!("seekers").cell(cell.0).part(number)
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Seeking {
    pub search: Search,
    pub labels: Arc<Labels>,
    /// For each component, as [`Ceilings::new`] takes them.
    pub weights: Vec<f64>,
    pub settles_ties: bool,
    /// Whether a cell sends only one location for each component.
    pub is_probe: bool,
    /// How many searches came before.
    pub number: u32,
}

impl Seeking {
    fn ceilings(&self) -> Ceilings {
        Ceilings::new(self.weights.iter().copied(), self.settles_ties)
    }

    fn is_shared(&self) -> bool {
        !matches!(self.search.sourcing, Sourcing::Bounds)
    }

    fn choose(&self, home: CellId, fragments: &Fragments, ceilings: &Ceilings) -> Vec<u32> {
        let components = self.labels.of_cell(home);
        let component = |row: u32| components[fragments.of[row as usize] as usize];
        let floor = |row: u32| fragments.floors[row as usize];
        let rows =
            (0..fragments.of.len() as u32).filter(|&row| floor(row) <= ceilings.of(component(row)));
        if !self.is_probe {
            return rows.collect();
        }
        let mut outermost = HashMap::new();
        for row in rows {
            let known = outermost.entry(component(row)).or_insert(row);
            if floor(row) < floor(*known) {
                *known = row;
            }
        }
        let mut rows = Vec::from_iter(outermost.into_values());
        rows.sort_unstable();
        rows
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SendSeekers(pub Arc<Seeking>);

impl Step for SendSeekers {
    const NAME: &str = "SendSeekersExec";
    /// Whether it sent any.
    type Report = bool;

    fn run(&self, partition: &Partition) -> Result<bool> {
        let (seeking, ceilings, mut has_sent) = (&*self.0, self.0.ceilings(), false);
        let (Seeking { search, labels, number, .. }, directory) =
            (seeking, &seeking.search.directory);
        if let Some(last) = number.checked_sub(1) {
            directory.ids().for_each(|cell| partition.discard(seekers(cell, last)));
        }
        let sole = |cell| {
            labels
                .of_cell(cell)
                .split_first()
                .filter(|(first, rest)| rest.iter().all(|it| it == *first))
        };
        let soles = Vec::from_iter(directory.ids().map(|cell| sole(cell).map(|it| *it.0)));
        directory.for_each_cell(partition, |partition, home| {
            let components = labels.of_cell(home);
            if components.iter().all(|&component| ceilings.of(component) < 0.0) {
                return Ok(());
            }
            let fragments = partition.read_all(fragments_of(home))?;
            let rows = seeking.choose(home, &fragments, &ceilings);
            if rows.is_empty() {
                return Ok(());
            }
            let (coordinates, cores) = (
                search.read_arranged(partition, home)?.rows.coordinates,
                partition.read_all(cores(home))?,
            );
            let pack = |rows: &[u32]| -> Result<Sent> {
                let coordinates = coordinates.take(&UInt32Array::from(rows.to_vec()))?;
                Ok(Sent { ends: Ends::of_cores(home, &cores, &fragments, rows), coordinates })
            };
            let row_bytes = coordinates.bytes() / coordinates.len() + size_of::<Link>();
            let (metric, surroundings) = (directory.metric, directory.surroundings(home));
            for rows in rows.chunks((search.workspace.chunk_bytes() / row_bytes).max(1)) {
                if seeking.is_shared() {
                    partition.share(seekers(home, *number), &pack(rows)?)?;
                    has_sent = true;
                    continue;
                }
                let (mut by_cell, mut scratch) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
                for &row in rows {
                    let component = components[fragments.of[row as usize] as usize];
                    let center = coordinates.stored(metric).row(row as usize, &mut scratch);
                    let crossed =
                        surroundings.crossed(center, metric.reach(ceilings.of(component)));
                    for cell in crossed.filter(|&cell| soles[cell as usize] != Some(component)) {
                        by_cell.entry(CellId(cell)).or_default().push(row);
                    }
                }
                for (cell, rows) in by_cell {
                    partition.send(
                        directory.cell(cell).partition,
                        seekers(cell, *number),
                        &pack(&rows)?,
                    )?;
                    has_sent = true;
                }
            }
            Ok(())
        })?;
        Ok(has_sent)
    }
}

/// Reports each component's lightest link.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct AnswerSeekers(pub Arc<Seeking>);

impl AnswerSeekers {
    fn seekers_for<'a>(
        &self,
        partition: &'a Partition,
        home: CellId,
    ) -> Box<dyn Iterator<Item = Result<Sent>> + 'a> {
        let (search, number) = (&self.0.search, self.0.number);
        if !self.0.is_shared() {
            return Box::new(
                partition.drain_chunks(seekers(home, number), search.workspace.chunk_bytes()),
            );
        }
        // In an approximate search a cell has grown only by its lists.
        let own = matches!(search.sourcing, Sourcing::Overlap(_)).then_some(home);
        let senders = search.directory.companions(home).chain(own);
        Box::new(senders.flat_map(move |cell| partition.read_shared(seekers(cell, number))))
    }
}

impl Step for AnswerSeekers {
    const NAME: &str = "AnswerSeekersExec";
    type Report = Vec<Link>;

    fn run(&self, partition: &Partition) -> Result<Vec<Link>> {
        let (Seeking { search, labels, .. }, ceilings) = (&*self.0, self.0.ceilings());
        let mut lightest = Lightest::default();
        search.directory.for_each_cell(partition, |partition, home| {
            let mut chunks = self.seekers_for(partition, home).peekable();
            if chunks.peek().is_none() {
                return Ok(());
            }
            let (cell, cores) =
                (search.read_cell(partition, home)?, partition.read_all(cores(home))?);
            let (fragments, of_fragments) =
                (partition.read_all(fragments_of(home))?, labels.of_cell(home));
            let components =
                &Vec::from_iter(fragments.of.iter().map(|&it| of_fragments[it as usize]));
            let held = Vertices { cores: &cores.distances, ranks: &cores.ranks, components };
            for sent in chunks {
                let Sent { ends, coordinates } = sent?;
                let rows = &Vec::from_iter(0..coordinates.len() as u32);
                let components =
                    &Vec::from_iter((0..rows.len()).map(|at| labels.component(ends.end(at))));
                let vertices = Vertices { cores: ends.distances(), ranks: &[], components };
                let seekers = (&coordinates, Seekers { vertices, rows, first_own_row: None });
                let reached = cell.lightest_edges(
                    partition,
                    (held, search.directory.kernel),
                    seekers,
                    &ceilings,
                )?;
                for (at, found) in
                    reached.into_iter().enumerate().filter(|it| it.1.weight < f64::INFINITY)
                {
                    let ends = [ends.end(at), fragments.end(home, &cores, found.row)];
                    lightest.offer(components[at], Link { weight: found.weight, ends });
                }
            }
            Ok(())
        })?;
        Ok(lightest.into_links())
    }
}
