//! Lists that an exact search makes.

use std::ops::Range;

use datafusion::error::Result;
use serde::{Deserialize, Serialize};

use super::{Edges, listed};
use crate::runtime::{Partition, Step};
use crate::search::locations::{PAYLOAD_COLUMNS, keys};
use crate::search::{Found, Pairs, Search, queries_of};

/// Stores the lists of an exact search of locations, where a condition keeps them from being only counted.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ListPairs(pub Search);

impl Step for ListPairs {
    const NAME: &str = "ListPairsExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        let search = &self.0;
        let edges = |slice: &[Range<usize>], found: Found| {
            let queries = queries_of(slice)
                .zip(found.lists())
                .flat_map(|(query, list)| list.map(move |_| query as u32))
                .collect();
            let payload = found.pairs.payload.leading(PAYLOAD_COLUMNS);
            Ok(Edges {
                queries,
                keys: keys(&payload).clone(),
                pairs: Pairs { payload, ..found.pairs },
            })
        };
        search.directory.for_each_cell(partition, |partition, home| {
            let keep = |lists: &Edges| {
                search.claim_support(partition, home, lists)?;
                partition.keep(listed(home), lists)
            };
            search.for_each_run(
                partition,
                home,
                &search.read_cell(partition, home)?,
                |sources, queries, runs| {
                    sources.search_runs(queries, runs, edges, None, |wave| {
                        wave.iter().filter(|it| it.len() > 0).try_for_each(keep)
                    })
                },
            )
        })
    }
}
