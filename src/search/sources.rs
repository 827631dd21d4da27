//! The rows that a cell's queries search: the cell's own, and its support.
//!
//! Support rows can outnumber the cell's, so only their first chunk stays open. The others are
//! indexed once, stored, and opened again for each wave.

use std::ops::Range;

use datafusion::error::Result;

use super::found::Found;
use super::slices::{Costs, Slice, Slicer, whole};
use super::{Limits, Request, Search};

use crate::cells::{Arranged, IndexedRows};
use crate::input::{Labels, Places, Rows};
use crate::lanes::{Lane, Mailbox, Topic};

const STORED: Mailbox<Arranged> = Mailbox::new(Topic::IndexedSupport);

pub(crate) struct SupportRows {
    first: IndexedRows,
    stored_chunks: usize,
    widest_labels: usize,
}

impl SupportRows {
    /// Indexes a cell's support, if it has any, in place of the last cell's.
    pub fn open(lane: &Lane, search: &Search, mailbox: Mailbox<Rows>) -> Result<Option<Self>> {
        lane.discard(STORED);
        let chunks = lane.drain_chunks(mailbox, search.workspace.chunk_bytes() / 2);
        let mut chunks = chunks.map(|rows| search.arrange(lane, rows?));
        let Some(first) = chunks.next().transpose()? else { return Ok(None) };
        let (mut stored_chunks, mut widest_labels) = (0, first.rows.labels.widest());
        for chunk in chunks {
            let chunk = chunk?;
            lane.keep(STORED, &chunk)?;
            stored_chunks += 1;
            widest_labels = widest_labels.max(chunk.rows.labels.widest());
        }
        Ok(Some(Self { first: search.open(lane, first)?, stored_chunks, widest_labels }))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Sources<'a> {
    pub lane: &'a Lane<'a>,
    pub search: &'a Search,
    pub cell: &'a IndexedRows,
    pub support: Option<&'a SupportRows>,
}

impl Sources<'_> {
    pub fn neighbor_labels(&self, source: &IndexedRows) -> Labels {
        source.rows().labels.leading(self.search.neighbor_labels)
    }

    pub fn widest_labels(&self) -> usize {
        self.neighbor_labels(self.cell)
            .widest()
            .max(self.support.map_or(0, |support| support.widest_labels))
    }

    pub fn count(&self) -> usize {
        1 + self.support.map_or(0, |support| 1 + support.stored_chunks)
    }

    fn stored(&self) -> impl Iterator<Item = Result<IndexedRows>> {
        let chunks = self.support.into_iter().flat_map(|_| self.lane.read(STORED));
        chunks.map(|chunk| self.search.open(self.lane, chunk?))
    }

    pub fn for_each_support(
        &self,
        mut visit: impl FnMut(&IndexedRows) -> Result<()>,
    ) -> Result<()> {
        self.support.iter().try_for_each(|support| visit(&support.first))?;
        self.stored().try_for_each(|chunk| visit(&chunk?))
    }

    /// Passes each slice's lists to `finish`, on any thread, and its results to `consume`, a wave
    /// at a time. One query's list is held whole, however long.
    pub fn search_runs<T: Send>(
        &self,
        queries: &Rows,
        runs: Slice,
        finish: impl Fn(&[Range<usize>], Found) -> Result<T> + Sync,
        mut consume: impl FnMut(Vec<T>) -> Result<()>,
    ) -> Result<()> {
        let limits = self.search.limits;
        let costs =
            Costs { labels_per_pair: self.widest_labels(), per_query: queries.labels.widest() };
        let mut slicer = Slicer::new(self.lane, self.search.workspace, limits, costs, runs);
        let search = |wave: &[Slice], most_pairs| {
            self.search_wave(&queries.places, wave, limits, most_pairs, |slice, found| {
                Ok((found.len(), finish(slice, found)?))
            })
        };
        let finished = |results: Vec<Option<(usize, T)>>| {
            results.into_iter().flatten().map(|(_, result)| result).collect()
        };
        while let Some(wave) = slicer.next_wave() {
            let results = search(&wave, slicer.most_pairs)?;
            let too_long =
                slicer.review(wave, results.iter().map(|result| Some(result.as_ref()?.0)));
            consume(finished(results))?;
            for query in too_long {
                consume(finished(search(&[whole(query..query + 1)], usize::MAX)?))?;
            }
        }
        Ok(())
    }

    /// Searches every source, and passes each slice's lists to `finish`, unless they outgrow `most_pairs`.
    pub fn search_wave<T: Send>(
        &self,
        places: &Places,
        wave: &[Slice],
        limits: Limits,
        most_pairs: usize,
        finish: impl Fn(&[Range<usize>], Found) -> Result<T> + Sync,
    ) -> Result<Vec<Option<T>>> {
        let lane = self.lane;
        lane.advance(wave.iter().flatten().map(Range::len).sum());
        let request = |slice| Request { limits, most_pairs, ..self.search.request(places, slice) };
        let begin = |slice| -> Result<_> {
            let own = Request { is_own: self.search.is_self_join, ..request(slice) }
                .search(lane, self.cell)?;
            let found =
                own.map(|own| Found::new(own, &self.neighbor_labels(self.cell))).transpose()?;
            match self.support {
                Some(support) => self.improve(request(slice), found, &support.first),
                None => Ok(found),
            }
        };
        let end = |slice, found: Option<Found>| found.map(|found| finish(slice, found)).transpose();
        let slices = || wave.iter().map(Vec::as_slice);
        if self.support.is_none_or(|support| support.stored_chunks == 0) {
            // In one task, the lists stay in cache.
            return lane.compute_each(slices().collect(), |slice| end(slice, begin(slice)?));
        }
        let mut found = lane.compute_each(slices().collect(), begin)?;
        for chunk in self.stored() {
            let chunk = chunk?;
            found = lane.compute_each(slices().zip(found).collect(), |(slice, found)| {
                self.improve(request(slice), found, &chunk)
            })?;
        }
        lane.compute_each(slices().zip(found).collect(), |(slice, found)| end(slice, found))
    }

    fn improve(
        &self,
        request: Request,
        found: Option<Found>,
        source: &IndexedRows,
    ) -> Result<Option<Found>> {
        let Some(found) = found else { return Ok(None) };
        let (limits, radii) = (request.limits, found.radii(request.limits));
        let Some(more) = Request { radii: Some(&radii), ..request }.search(self.lane, source)?
        else {
            return Ok(None);
        };
        let merged = found.merge(&more, &source.rows().labels, limits)?;
        Ok(limits.wanted(request.most_pairs).check(merged.len()).ok().map(|()| merged))
    }
}
