//! Answers bounds and areas with support rows, sent once to each cell that asked.

use std::collections::BTreeMap;

use arrow::array::{BooleanBufferBuilder, UInt32Array};
use datafusion::error::Result;
use pknn_kernels::partition::{SupportArea, Supported};
use serde::{Deserialize, Serialize};

use super::condition::share_extremes;
use super::handover::{Bounds, bounds, open_leaves};
use super::shared::share_rows;
use super::slices::{Costs, Slice, Slicer, queries_of, whole};
use super::{Request, Search, Sourcing};
use crate::rows::Rows;
use crate::runtime::{Block, Counter, Mailbox, Partition, Step, mailbox};
use crate::search::cells::{CellId, IndexedRows};

pub(super) const SUPPORT_ROWS: Counter = Counter("support_rows");

/// Other cells' rows that may be neighbours of the queries of `cell`.
pub(crate) fn support(cell: CellId) -> Mailbox<Rows> {
    mailbox!("support").cell(cell.0)
}

/// The positions of the rows that `cell` has sent; each cell that got some is a part.
pub(super) fn sent(cell: CellId) -> Mailbox<UInt32Array> {
    mailbox!("sent support").cell(cell.0)
}

impl Search {
    /// Sends each cell that got support rows from `home` what `news` has to say of those rows.
    pub fn follow_support<B: Block>(
        &self,
        partition: &Partition,
        home: CellId,
        to: fn(CellId) -> Mailbox<B>,
        news: impl Fn(&[u32]) -> Result<Option<B>>,
    ) -> Result<()> {
        self.for_each_sent(partition, home, news, |asker, news| match self.sourcing {
            Sourcing::Shared => partition.share(to(home), &news),
            _ => partition.send(self.directory.cell(asker).partition, to(asker), &news),
        })
    }

    /// As [`follow_support`](Self::follow_support), for news that is [support](SupportRows) itself.
    pub fn follow_with_rows(
        &self,
        partition: &Partition,
        home: CellId,
        to: fn(CellId) -> Mailbox<Rows>,
        news: impl Fn(&[u32]) -> Result<Option<Rows>>,
    ) -> Result<()> {
        if !matches!(self.sourcing, Sourcing::Shared) {
            return self.follow_support(partition, home, to, news);
        }
        self.for_each_sent(partition, home, news, |_, rows| {
            share_rows(partition, to(home), &self.arrange(partition, rows)?)
        })
    }

    fn for_each_sent<B>(
        &self,
        partition: &Partition,
        home: CellId,
        news: impl Fn(&[u32]) -> Result<Option<B>>,
        pass_on: impl Fn(CellId, B) -> Result<()>,
    ) -> Result<()> {
        for asker in partition.parts(sent(home)) {
            for rows in partition.read(sent(home).part(asker)) {
                news(rows?.values())?.map_or(Ok(()), |news| pass_on(CellId(asker), news))?;
            }
        }
        Ok(())
    }

    /// What has followed the support rows of `home`.
    pub fn followed<'a, B: Block + 'a>(
        &self,
        partition: &'a Partition,
        home: CellId,
        from: fn(CellId) -> Mailbox<B>,
    ) -> Box<dyn Iterator<Item = Result<B>> + 'a> {
        match self.sourcing {
            Sourcing::Shared => Box::new(
                self.directory
                    .companions(home)
                    .flat_map(move |other| partition.read_shared(from(other))),
            ),
            _ => Box::new(partition.read(from(home))),
        }
    }

    /// Drops that, unless other cells need it too.
    pub fn discard_followed<B>(&self, partition: &Partition, mailbox: Mailbox<B>) {
        if !matches!(self.sourcing, Sourcing::Shared) {
            partition.discard(mailbox);
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SendSupport {
    pub(super) search: Search,
    /// For each cell.
    pub(super) areas: Vec<Option<SupportArea>>,
    /// Whether every query is in the cell of its nearest pivot.
    pub(super) is_fenced: bool,
}

impl Step for SendSupport {
    const NAME: &str = "SupportExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        let Search { directory, workspace, .. } = &self.search;
        directory.for_each_cell(partition, |partition, home| {
            if matches!(self.search.sourcing, Sourcing::Shared) {
                return self.share(partition, home);
            }
            let surroundings = directory.surroundings(home);
            let mut askers: BTreeMap<_, _> =
                partition.parts(bounds(home)).into_iter().map(|asker| (asker, None)).collect();
            askers.extend(
                surroundings
                    .supported(&self.areas, self.is_fenced)
                    .map(|area| (area.number(), Some(area))),
            );
            if askers.is_empty() {
                return Ok(());
            }
            let cell = self.search.read_cell(partition, home)?;
            let rows = Rows {
                payload: cell.rows().payload.leading(self.search.neighbor_columns),
                ..cell.rows().clone()
            };
            let candidates = self.candidates(partition, home, rows.len())?;
            let rows_per_message =
                (workspace.wave_bytes() / rows.bytes().div_ceil(rows.len().max(1)).max(1)).max(1);
            for (asker, area) in askers {
                let mut wanted = BooleanBufferBuilder::new(rows.len());
                wanted.append_n(rows.len(), false);
                if let Some(area) = area {
                    partition
                        .compute(|| Ok(self.inside(&rows, &candidates, &area)))?
                        .into_iter()
                        .for_each(|row| wanted.set_bit(row, true));
                }
                for balls in
                    partition.drain_chunks(bounds(home).part(asker), workspace.chunk_bytes())
                {
                    self.mark_nearest(partition, &cell, &balls?, &mut wanted)?;
                }
                let (wanted, asker): (Vec<_>, _) =
                    (wanted.finish().set_indices_u32().collect(), CellId(asker));
                partition.count(SUPPORT_ROWS, wanted.len());
                for members in wanted.chunks(rows_per_message) {
                    partition.send(
                        directory.cell(asker).partition,
                        support(asker),
                        &rows.take(members.to_vec())?,
                    )?;
                    if self.search.remembers_support {
                        partition.keep(sent(home).part(asker.0), &members.to_vec().into())?;
                    }
                }
            }
            Ok(())
        })
    }
}

impl SendSupport {
    fn share(&self, partition: &Partition, home: CellId) -> Result<()> {
        if self.search.directory.companions(home).next().is_none() {
            return Ok(());
        }
        let mut cell = self.search.read_arranged(partition, home)?;
        cell.rows.payload = cell.rows.payload.leading(self.search.neighbor_columns);
        partition.count(SUPPORT_ROWS, cell.rows.len());
        if self.search.remembers_support {
            partition.keep(
                sent(home).part(home.0),
                &UInt32Array::from_iter_values(0..cell.rows.len() as u32),
            )?;
        }
        if let Some(condition) = &self.search.condition {
            share_extremes(partition, condition, home, &cell.rows.payload)?;
        }
        share_rows(partition, support(home), &cell)
    }

    /// The rows that may be another cell's neighbours. In a radius self-join that is mutual, so they
    /// are among those that have a neighbour elsewhere.
    fn candidates(&self, partition: &Partition, home: CellId, rows: usize) -> Result<Slice> {
        if !self.search.is_self_join || self.search.limits.k.is_some() {
            return Ok(whole(0..rows));
        }
        let [open, _] = partition.read_all(open_leaves(home))?.runs(rows);
        Ok(open)
    }

    fn inside(&self, rows: &Rows, candidates: &Slice, area: &Supported) -> Vec<usize> {
        let (stored, mut scratch) =
            (rows.coordinates.stored(self.search.directory.metric), Vec::new());
        queries_of(candidates).filter(|&row| area.holds(stored.row(row, &mut scratch))).collect()
    }

    fn mark_nearest(
        &self,
        partition: &Partition,
        cell: &IndexedRows,
        balls: &Bounds,
        wanted: &mut BooleanBufferBuilder,
    ) -> Result<()> {
        let Search { limits, workspace, .. } = self.search;
        let search = |slice: &Slice, most_pairs| {
            let radii: Vec<_> = queries_of(slice).map(|ball| balls.radii[ball]).collect();
            let request = Request {
                radii: Some(&radii),
                most_pairs,
                ..self.search.request(&balls.centers, slice)
            };
            Ok(request.search(partition, cell)?.map(|found| (found.rows.len(), found.rows)))
        };
        Slicer::new(partition, workspace, limits, Costs::default(), whole(0..balls.radii.len()))
            .run(
                |wave, most_pairs| {
                    partition.compute_each(wave.iter().collect(), |slice| search(slice, most_pairs))
                },
                None,
                |found| {
                    found.iter().flatten().for_each(|&row| wanted.set_bit(row as usize, true));
                    Ok(())
                },
            )
    }
}
