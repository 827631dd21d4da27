//! Searches for every query, and streams the result.

use datafusion::error::Result;
use serde::{Deserialize, Serialize};

use super::long_list::stream_list;
use super::output::Output;
use crate::input::{Leftovers, Rows};
use crate::lanes::{Lane, Step};
use crate::search::{Costs, Found, Search, Slice, Slicer, Sources, whole};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SupplementalSearch {
    /// With none, no query has a neighbour.
    pub(super) search: Option<Search>,
    pub(super) output: Output,
    pub(super) leftovers: Leftovers,
}

impl Step for SupplementalSearch {
    const NAME: &str = "SupplementalSearchExec";
    type Report = ();

    fn run(&self, lane: &Lane) -> Result<()> {
        if let Some(search) = &self.search {
            for home in
                search.directory.cells_of(lane.id).filter(|&home| search.has_queries(lane, home))
            {
                let cell = search.take_cell(lane, home)?;
                search.for_each_run(lane, home, &cell, |sources, queries, runs| {
                    self.emit_runs(sources, queries, runs)
                })?;
            }
        }
        self.output.emit_leftovers(lane, &self.leftovers)
    }
}

impl SupplementalSearch {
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
