//! The rows that a cell's queries search: the cell's own, and its support.
//!
//! Support rows can outnumber the cell's, so only their first chunk stays open. The others are
//! arranged once, stored, and opened again for each wave, as are shared cells.

use std::collections::BTreeMap;
use std::ops::Range;

use datafusion::error::Result;
use pknn_kernels::{Kernel, Neighbors};

use super::condition::Visits;
use super::found::Found;
use super::lists::{Edges, read_lists};
use super::shape_visits::ShapeVisits;
use super::shared::{shared_rows, shared_width};
use super::slices::{Costs, Slice, Slicer, StreamList, queries_of};
use super::{CellId, Limits, Request, Search, Sourcing};
use crate::rows::{Payload, Rows};
use crate::runtime::{Mailbox, Partition, mailbox};
use crate::search::cells::{Arranged, IndexedRows};

const STORED: Mailbox<Arranged> = mailbox!("indexed support");

pub(crate) struct SupportRows {
    first: Option<IndexedRows>,
    stored_chunks: usize,
    shared: BTreeMap<CellId, Mailbox<Arranged>>,
    widest_payload: usize,
}

impl SupportRows {
    /// Indexes a cell's support, if it has any, in place of the last cell's.
    pub fn open(
        partition: &Partition,
        search: &Search,
        home: CellId,
        from: fn(CellId) -> Mailbox<Rows>,
    ) -> Result<Option<Self>> {
        partition.discard(STORED);
        let mut support =
            Self { first: None, stored_chunks: 0, shared: BTreeMap::new(), widest_payload: 0 };
        if matches!(search.sourcing, Sourcing::Shared) {
            for (cell, mailbox) in search.directory.companions(home).map(|cell| (cell, from(cell)))
            {
                if let Some(width) = partition.read_shared(shared_width(mailbox)).next() {
                    support.widest_payload = support.widest_payload.max(width?[0] as usize);
                    support.shared.insert(cell, shared_rows(mailbox));
                }
            }
        }
        for rows in partition.drain_chunks(from(home), search.workspace.chunk_bytes() / 2) {
            let chunk = search.arrange(partition, rows?)?;
            support.widest_payload = support.widest_payload.max(chunk.rows.payload.widest());
            if support.first.is_none() {
                support.first = Some(search.open(partition, chunk)?);
            } else {
                partition.keep(STORED, &chunk)?;
                support.stored_chunks += 1;
            }
        }
        Ok((support.first.is_some() || support.closed() > 0).then_some(support))
    }

    /// How many chunks each wave must open.
    fn closed(&self) -> usize {
        self.stored_chunks + self.shared.len()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Sources<'a> {
    pub partition: &'a Partition<'a>,
    pub search: &'a Search,
    pub cell: &'a IndexedRows,
    pub support: Option<&'a SupportRows>,
    /// In an approximate search, the queries' lists, which then stand for both.
    pub listed: Option<Mailbox<Edges>>,
}

impl Sources<'_> {
    pub fn neighbor_payload(&self, source: &IndexedRows) -> Payload {
        source.rows().payload.leading(self.search.neighbor_columns)
    }

    /// The payload that the rows of `found` are positions in. They were found in `source`, for this `request`.
    pub fn payload_of(
        &self,
        request: Request,
        source: &IndexedRows,
        found: &mut Neighbors,
    ) -> Result<Payload> {
        let payload = self.neighbor_payload(source);
        if !self.search.finds_nearest_points {
            return Ok(payload);
        }
        let points = source.nearest_points((request.coordinates, queries_of(request.slice)), found);
        let pairs = (0..found.rows.len() as u32).collect();
        let mut payload = payload.take(&std::mem::replace(&mut found.rows, pairs).into())?;
        payload.0.push(points);
        Ok(payload)
    }

    pub fn widest_payload(&self) -> usize {
        self.neighbor_payload(self.cell)
            .widest()
            .max(self.support.map_or(0, |support| support.widest_payload))
    }

    pub fn count(&self) -> usize {
        1 + self
            .support
            .map_or(0, |support| usize::from(support.first.is_some()) + support.closed())
    }

    fn stored(&self) -> impl Iterator<Item = Result<IndexedRows>> {
        let chunks = self.support.into_iter().flat_map(|support| {
            let shared = support.shared.values().flat_map(|&rows| self.partition.read_shared(rows));
            self.partition.read(STORED).chain(shared)
        });
        chunks.map(|chunk| self.search.open(self.partition, chunk?))
    }

    fn first_support(&self) -> Option<&IndexedRows> {
        self.support?.first.as_ref()
    }

    fn opens_chunks(&self) -> bool {
        self.support.is_some_and(|support| support.closed() > 0)
    }

    pub fn for_each_support(
        &self,
        mut visit: impl FnMut(&IndexedRows) -> Result<()>,
    ) -> Result<()> {
        self.first_support().into_iter().try_for_each(&mut visit)?;
        self.stored().try_for_each(|chunk| visit(&chunk?))
    }

    /// Passes each slice's lists to `finish`, on any thread, and its results to `consume`, a wave
    /// at a time. With `stream`, as in [`Slicer::run`], every pair repeats its query's payload.
    pub fn search_runs<T: Send>(
        &self,
        queries: &Rows,
        runs: Slice,
        finish: impl Fn(&[Range<usize>], Found) -> Result<T> + Sync,
        stream: Option<StreamList>,
        consume: impl FnMut(Vec<T>) -> Result<()>,
    ) -> Result<()> {
        let (&Search { limits, workspace, .. }, own) = (self.search, queries.payload.widest());
        let (repeated, per_query) = if stream.is_some() { (own, 0) } else { (0, own) };
        if let Some(listed) = self.listed {
            let listed = (listed, self.neighbor_payload(self.cell));
            return read_lists(self.partition, workspace, listed, queries, finish, consume);
        }
        let costs = Costs {
            payload_per_pair: self.widest_payload() + repeated,
            per_query,
            is_wave_costly: self.opens_chunks(),
        };
        let search = |wave: &[Slice], most_pairs| {
            self.search_wave(queries, wave, limits, most_pairs, |slice, found| {
                Ok((found.len(), finish(slice, found)?))
            })
        };
        Slicer::new(self.partition, workspace, limits, costs, runs).run(search, stream, consume)
    }

    /// Searches every source, and passes each slice's lists to `finish`, unless they outgrow `most_pairs`.
    pub fn search_wave<T: Send>(
        &self,
        queries: &Rows,
        wave: &[Slice],
        limits: Limits,
        most_pairs: usize,
        finish: impl Fn(&[Range<usize>], Found) -> Result<T> + Sync,
    ) -> Result<Vec<Option<T>>> {
        let partition = self.partition;
        partition.advance(wave.iter().flatten().map(Range::len).sum());
        let request =
            |slice| Request { limits, most_pairs, ..self.search.request_for(queries, slice) };
        let begin = |slice| -> Result<_> {
            let own = Request { is_own: self.search.is_self_join, ..request(slice) }
                .search(partition, self.cell)?;
            let found = own
                .map(|mut own| {
                    let payload = self.payload_of(request(slice), self.cell, &mut own)?;
                    Found::new(own, &payload)
                })
                .transpose()?;
            match self.first_support() {
                Some(support) => self.improve(request(slice), found, support),
                None => Ok(found),
            }
        };
        let end = |slice, found: Option<Found>| found.map(|found| finish(slice, found)).transpose();
        let slices = || wave.iter().map(Vec::as_slice);
        if !self.opens_chunks() {
            // In one task, the lists stay in cache.
            return partition.compute_each(slices().collect(), |slice| end(slice, begin(slice)?));
        }
        let mut found = partition.compute_each(slices().collect(), begin)?;
        let improve = |found: Vec<_>, chunk: &IndexedRows| {
            partition.compute_each(slices().zip(found).collect(), |(slice, found)| {
                self.improve(request(slice), found, chunk)
            })
        };
        let is_shaped = self.search.directory.kernel == Kernel::Shapes;
        if let Some(support) = self.support.filter(|_| is_shaped || self.search.condition.is_some())
        {
            let (asking, cells) = (slices().flat_map(queries_of), support.shared.keys().copied());
            let mut visits: Box<dyn FnMut(Vec<f64>) -> Result<Option<CellId>>> =
                match &self.search.condition {
                    Some(condition) if !is_shaped => {
                        let asking = queries.take(asking.map(|query| query as u32).collect())?;
                        let mut visits =
                            Visits::new(partition, (self.search, condition), asking, cells);
                        Box::new(move |radii| visits.next(radii))
                    }
                    _ => {
                        let mut visits = ShapeVisits::new(
                            &self.search.directory,
                            (&queries.coordinates, asking),
                            cells,
                        );
                        Box::new(move |radii| Ok(visits.next(&radii)))
                    }
                };
            // A slice that was given up reaches nothing.
            let radii = |found: &[Option<Found>]| {
                let of_slice = |(slice, found): (_, &Option<Found>)| {
                    found.as_ref().map_or_else(
                        || queries_of(slice).map(|_| 0.0).collect(),
                        |it| it.radii(limits),
                    )
                };
                slices().zip(found).flat_map(of_slice).collect()
            };
            while let Some(cell) = visits(radii(&found))? {
                for chunk in partition.read_shared(support.shared[&cell]) {
                    found = improve(found, &self.search.open(partition, chunk?)?)?;
                }
            }
        } else {
            for chunk in self.stored() {
                found = improve(found, &chunk?)?;
            }
        }

        partition.compute_each(slices().zip(found).collect(), |(slice, found)| end(slice, found))
    }

    fn improve(
        &self,
        request: Request,
        found: Option<Found>,
        source: &IndexedRows,
    ) -> Result<Option<Found>> {
        let Some(found) = found else { return Ok(None) };
        let (limits, radii) = (request.limits, found.radii(request.limits));
        let Some(mut more) =
            Request { radii: Some(&radii), ..request }.search(self.partition, source)?
        else {
            return Ok(None);
        };
        let payload = self.payload_of(request, source, &mut more)?;
        let merged = found.merge(&more, &payload, limits)?;
        Ok(limits.wanted(request.most_pairs).check(merged.len()).ok().map(|()| merged))
    }
}
