//! Searches for every query, and streams the result.

use datafusion::error::Result;
use serde::{Deserialize, Serialize};

use super::found::Found;
use super::handover::{arranged_queries, open_leaves};
use super::long_list::stream_list;
use super::output::Output;
use super::search::Search;
use super::slices::{Costs, Slice, Slicer, whole};
use super::sources::{Sources, SupportRows};
use crate::cells::{CellId, routed_queries};
use crate::input::{Numbering, Role, Rows, UNMATCHED, scanned};
use crate::lanes::{Counter, Lane, Step};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SupplementalSearch {
    /// With none, no query has a neighbour, and the queries are still as scanned.
    pub(super) search: Option<Search>,
    pub(super) output: Output,
    /// Of the queries.
    pub(super) role: Role,
    pub(super) numbering: Option<Numbering>,
}

impl Step for SupplementalSearch {
    const NAME: &str = "SupplementalSearchExec";
    type Report = ();

    fn run(&self, lane: &Lane) -> Result<()> {
        if let Some(search) = &self.search {
            search
                .directory
                .cells_of(lane.id)
                .try_for_each(|home| self.emit_cell(lane, search, home))?;
        }
        if self.output.keeps_unmatched {
            for labels in lane
                .drain(UNMATCHED)
                .chain(lane.drain(scanned(self.role)).map(|rows| Ok(rows?.labels)))
            {
                let mut labels = labels?;
                if let Some(numbering) = &self.numbering {
                    numbering.finish(&mut labels);
                }
                lane.emit(vec![self.output.unmatched(&lane.result_schema(), &labels)?])?;
            }
        }
        Ok(())
    }
}

impl SupplementalSearch {
    fn emit_cell(&self, lane: &Lane, search: &Search, home: CellId) -> Result<()> {
        if !(search.is_self_join
            || lane.holds(arranged_queries(home))
            || lane.holds(routed_queries(home)))
        {
            return Ok(());
        }
        let cell = search.take_cell(lane, home)?;
        let support = SupportRows::open(lane, search, home)?;
        let sources = Sources { lane, search, cell: &cell, support: support.as_ref() };

        let own = search.is_self_join.then(|| Ok(cell.rows().clone()));
        let unseen = search.take_queries(lane, home).map(|queries| Ok(queries?.rows));
        for queries in own.into_iter().chain(lane.drain(arranged_queries(home))).chain(unseen) {
            let queries = queries?;
            let [open, closed] = match lane.drain(open_leaves(home)).next().transpose()? {
                Some(leaves) => leaves.runs(queries.len()),
                // The cell has no border, so the initial search passed it over.
                None => {
                    lane.count(Counter::EarlyRows, queries.len());
                    [Slice::new(), whole(0..queries.len())]
                }
            };
            self.emit_runs(sources, &queries, open)?;
            self.emit_runs(Sources { support: None, ..sources }, &queries, closed)?;
        }
        Ok(())
    }

    fn emit_runs(&self, sources: Sources, queries: &Rows, runs: Slice) -> Result<()> {
        let (Sources { lane, search, .. }, schema) = (sources, sources.lane.result_schema());
        let costs = Costs {
            labels_per_pair: queries.labels.widest() + sources.widest_labels(),
            per_query: 0,
        };
        let mut slicer = Slicer::new(lane, search.workspace, search.limits, costs, runs);
        let batches = |slice: &[_], found: &Found, first_rank| {
            self.output.batches(&schema, &queries.labels, slice, found, first_rank)
        };
        while let Some(wave) = slicer.next_wave() {
            let results = sources.search_wave(
                &queries.places,
                &wave,
                search.limits,
                slicer.most_pairs,
                |slice, found| Ok((found.len(), batches(slice, &found, 1)?)),
            )?;
            let too_long =
                slicer.review(wave, results.iter().map(|result| Some(result.as_ref()?.0)));
            lane.emit(results.into_iter().flatten().flat_map(|(_, batches)| batches).collect())?;
            for query in too_long {
                let mut rank = 1;
                stream_list(sources, &queries.places, query, slicer.most_pairs, |pairs| {
                    let found = Found { ends: vec![pairs.distances.len()], pairs };
                    lane.emit(batches(&whole(query..query + 1), &found, rank)?)?;
                    rank += found.len() as i64;
                    Ok(())
                })?;
            }
        }
        Ok(())
    }
}
