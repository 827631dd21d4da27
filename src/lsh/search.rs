//! Each shard answers its queries from its own buckets.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use datafusion::error::Result;
use pknn_kernels::approximate::{Buckets, Hasher, Searcher};
use pknn_kernels::{Base, InstructionSet, Neighbors, Wanted};
use serde::{Deserialize, Serialize};

use super::parcels::{ANSWERS, ASKED, Answers, Layout, Questions, STORED, StoredRows};
use crate::lanes::{Counter, Lane, Step};
use crate::search::Pairs;

/// Enough for one task, and few enough to share out and to cancel.
const QUERIES_PER_SLICE: usize = 128;
/// In a wave. With fewer, threads idle long at its end.
const SLICES_PER_THREAD: usize = 16;
const QUERIES_HASHED_AT_ONCE: usize = 8;
/// Beside its labels, in the kernel's list and in the message.
pub(super) const BYTES_PER_PAIR: usize = 32;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SearchBuckets {
    pub layout: Arc<Layout>,
    pub includes_ties: bool,
}

impl Step for SearchBuckets {
    const NAME: &str = "SearchBucketsExec";
    type Report = ();

    fn run(&self, lane: &Lane) -> Result<()> {
        let Layout { seeking, scheme, workspace, .. } = &*self.layout;
        let instructions = InstructionSet::best();
        let hasher = Hasher::new(scheme, instructions);
        for shard in lane.parts(ASKED) {
            // A shard that is too large is searched piece by piece, and merging makes up for that.
            for stored in lane.drain_chunks(STORED.part(shard), Layout::shard_bytes(*workspace)) {
                let stored = stored?;
                let by_id = stored.rows.labels.id_order(&stored.rows.labels)?;
                let (rows, metric) = (stored.rows.places.stored(seeking.metric), seeking.metric);
                let base = Base { rows, ids: &by_id, metric, instructions };
                let buckets = lane.compute(|| {
                    Ok(Buckets::new(base, &scheme.center, &stored.counts, &stored.keys))
                })?;
                let piece = Piece {
                    step: self,
                    hasher: &hasher,
                    shard: shard as usize,
                    stored: &stored,
                    buckets,
                };
                let pair_bytes = BYTES_PER_PAIR + stored.rows.labels.widest();
                for questions in lane.read(ASKED.part(shard)) {
                    piece.answer(lane, &questions?, workspace.wave_bytes() / pair_bytes)?;
                }
            }
            lane.discard(ASKED.part(shard));
        }
        lane.parts(STORED).into_iter().for_each(|shard| lane.discard(STORED.part(shard)));
        Ok(())
    }
}

/// Rows of one shard.
struct Piece<'a> {
    step: &'a SearchBuckets,
    hasher: &'a Hasher<'a>,
    shard: usize,
    stored: &'a StoredRows,
    buckets: Buckets<'a>,
}

impl Piece<'_> {
    /// Holds about `most_pairs` at a time.
    fn answer(&self, lane: &Lane, questions: &Questions, most_pairs: usize) -> Result<()> {
        let (layout, count) = (&self.step.layout, questions.serials.len());
        let (home, batch, _) = layout.origin(questions.serials[0]);
        let slices = (0..count)
            .step_by(QUERIES_PER_SLICE)
            .map(|first| first..count.min(first + QUERIES_PER_SLICE));
        let mut pending: VecDeque<_> = slices.collect();
        while !pending.is_empty() {
            let wave: Vec<_> =
                pending.drain(..pending.len().min(SLICES_PER_THREAD * lane.threads())).collect();
            let most_pairs = most_pairs / wave.len();
            let search = |slice: Range<usize>| {
                let found = self.search(lane, questions, slice.clone(), most_pairs)?;
                lane.count(Counter::Candidates, found.distances_computed as usize);
                Ok((
                    slice.start + found.ends.len()..slice.end,
                    self.answers(&questions.serials[slice], found)?,
                ))
            };
            for (rest, answers) in lane.compute_each(wave, search)? {
                pending.extend((!rest.is_empty()).then_some(rest));
                if !answers.queries.is_empty() {
                    lane.send(home, ANSWERS.part(batch), &answers)?;
                }
            }
        }
        Ok(())
    }

    /// Stops after the query with which the lists pass `most_pairs`.
    fn search(
        &self,
        lane: &Lane,
        questions: &Questions,
        slice: Range<usize>,
        most_pairs: usize,
    ) -> Result<Neighbors> {
        let (Layout { seeking, router, .. }, places) = (&*self.step.layout, &questions.places);
        let wanted = Wanted {
            k: seeking.k.unwrap_or(usize::MAX),
            ties: self.step.includes_ties,
            most_pairs,
        };
        let mut searcher = Searcher::new(&self.buckets, wanted, seeking.max_distance);
        let (points, mut found) = (places.stored(seeking.metric), Neighbors::default());
        let (mut scratch, mut keys) = (Vec::new(), Vec::new());
        let mut search = |query: usize, keys: &[u64], found: &mut Neighbors| {
            let admits = |row: usize| {
                let is_own =
                    seeking.is_self_join && self.stored.serials[row] == questions.serials[query];
                !is_own && self.stored.rows.places.key(row) == places.key(query)
            };
            if found.rows.len() <= most_pairs {
                searcher.search(points.row(query, &mut scratch), keys, &admits, found);
            }
        };
        for first in slice.clone().step_by(QUERIES_HASHED_AT_ONCE) {
            lane.check_cancelled()?;
            let queries = first..slice.end.min(first + QUERIES_HASHED_AT_ONCE);
            if router.is_layered() {
                self.hasher.probes(
                    points.slice(queries),
                    |at| places.group_hash(first + at),
                    |at, buckets| {
                        keys.clear();
                        router.keys_in(self.shard, buckets, &mut keys);
                        search(first + at, &keys, &mut found);
                    },
                );
            } else {
                queries.for_each(|query| search(query, &questions.keys[query..=query], &mut found));
            }
            if found.rows.len() > most_pairs {
                break;
            }
        }
        Ok(found)
    }

    fn answers(&self, serials: &[u64], found: Neighbors) -> Result<Answers> {
        let mut queries = Vec::with_capacity(found.rows.len());
        for (&serial, &end) in serials.iter().zip(&found.ends) {
            queries.resize(end, self.step.layout.origin(serial).2);
        }
        Ok(Answers {
            queries: queries.into(),
            serials: found.rows.iter().map(|&row| self.stored.serials[row as usize]).collect(),
            pairs: Pairs::new(found.distances, found.rows, &self.stored.rows.labels)?,
        })
    }
}
