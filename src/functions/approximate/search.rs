//! Each shard answers its queries from its own buckets.

use std::sync::Arc;

use datafusion::error::Result;
use pknn_kernels::approximate::hashing::{Buckets, Hasher, Searcher};
use pknn_kernels::{Base, InstructionSet, Neighbors, Wanted};
use serde::{Deserialize, Serialize};

use super::parcels::{ANSWERS, ASKED, Layout, Questions, STORED, StoredRows};
use crate::runtime::{Counter, Partition, Step};
use crate::search::lists::Edges;
use crate::search::{Costs, Limits, Pairs, Slice, Slicer, queries_of, whole};

pub(super) const CANDIDATES: Counter = Counter("candidates");

/// Enough for one task, and few enough to share out and to cancel.
const QUERIES_PER_SLICE: usize = 128;
const QUERIES_HASHED_AT_ONCE: usize = 8;
/// Beside its payload, in the kernel's list and in the message.
pub(super) const BYTES_PER_PAIR: usize = 32;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SearchBuckets {
    pub layout: Arc<Layout>,
    pub includes_ties: bool,
}

impl Step for SearchBuckets {
    const NAME: &str = "SearchBucketsExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        let Layout { seeking, scheme, workspace, .. } = &*self.layout;
        let instructions = InstructionSet::best();
        let hasher = Hasher::new(scheme, instructions);
        for shard in partition.parts(ASKED) {
            // A shard that is too large is searched piece by piece, and merging makes up for that.
            for stored in
                partition.drain_chunks(STORED.part(shard), Layout::shard_bytes(*workspace))
            {
                let stored = stored?;
                let by_id = stored.rows.payload.id_order(&stored.rows.payload)?;
                let (rows, metric) =
                    (stored.rows.coordinates.stored(seeking.metric), seeking.metric);
                let base = Base { rows, ids: &by_id, metric, instructions };
                let buckets = partition.compute(|| {
                    Ok(Buckets::new(base, &scheme.center, &stored.counts, &stored.keys))
                })?;
                let piece = Piece {
                    step: self,
                    hasher: &hasher,
                    shard: shard as usize,
                    stored: &stored,
                    buckets,
                };
                let costs =
                    Costs { payload_per_pair: stored.rows.payload.widest(), ..Costs::default() };
                for questions in partition.read(ASKED.part(shard)) {
                    piece.answer(partition, &questions?, costs)?;
                }
            }
            partition.discard(ASKED.part(shard));
        }
        partition.parts(STORED).into_iter().for_each(|shard| partition.discard(STORED.part(shard)));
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
    fn answer(&self, partition: &Partition, questions: &Questions, costs: Costs) -> Result<()> {
        let (Layout { seeking, workspace, .. }, all) =
            (&*self.step.layout, 0..questions.serials.len());
        let (home, batch, _) = self.step.layout.origin(questions.serials[0]);
        let within = Limits::within(seeking.k, seeking.max_distance);
        let limits = Limits { includes_ties: self.step.includes_ties, ..within };
        let search = |slice: &Slice, most_pairs| {
            let Some(found) =
                self.search(partition, questions, slice, limits.wanted(most_pairs))?
            else {
                return Ok(None);
            };
            partition.count(CANDIDATES, found.distances_computed as usize);
            Ok(Some((found.rows.len(), self.answers(questions, slice, found)?)))
        };
        Slicer::new(partition, *workspace, limits, costs, whole(all))
            .at_most(QUERIES_PER_SLICE)
            .run(
                |wave, most_pairs| {
                    partition.compute_each(wave.iter().collect(), |slice| search(slice, most_pairs))
                },
                None,
                |wave| {
                    let mut answers = wave.iter().filter(|answers| !answers.queries.is_empty());
                    answers
                        .try_for_each(|answers| partition.send(home, ANSWERS.part(batch), answers))
                },
            )
    }

    /// Gives nothing if the lists outgrow what is `wanted`.
    fn search(
        &self,
        partition: &Partition,
        questions: &Questions,
        slice: &Slice,
        wanted: Wanted,
    ) -> Result<Option<Neighbors>> {
        let (Layout { seeking, router, .. }, coordinates) =
            (&*self.step.layout, &questions.coordinates);
        let most_pairs = wanted.most_pairs;
        let mut searcher = Searcher::new(&self.buckets, wanted, seeking.max_distance);
        let (points, mut found) = (coordinates.stored(seeking.metric), Neighbors::default());
        let (mut scratch, mut keys) = (Vec::new(), Vec::new());
        let mut search = |query: usize, keys: &[u64], found: &mut Neighbors| {
            let admits = |row: usize| {
                let is_own =
                    seeking.is_self_join && self.stored.serials[row] == questions.serials[query];
                !is_own && self.stored.rows.coordinates.key(row) == coordinates.key(query)
            };
            if found.rows.len() <= most_pairs {
                searcher.search(points.row(query, &mut scratch), keys, &admits, found);
            }
        };
        for (first, end) in slice
            .iter()
            .flat_map(|run| run.clone().step_by(QUERIES_HASHED_AT_ONCE).map(|it| (it, run.end)))
        {
            partition.check_cancelled()?;
            let queries = first..end.min(first + QUERIES_HASHED_AT_ONCE);
            if router.is_layered() {
                self.hasher.probes(
                    points.slice(queries),
                    |at| coordinates.group_hash(first + at),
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
                return Ok(None);
            }
        }
        Ok(Some(found))
    }

    fn answers(&self, questions: &Questions, slice: &Slice, found: Neighbors) -> Result<Edges> {
        let mut queries = Vec::with_capacity(found.rows.len());
        for (query, &end) in queries_of(slice).zip(&found.ends) {
            queries.resize(end, self.step.layout.origin(questions.serials[query]).2);
        }
        Ok(Edges {
            queries: queries.into(),
            keys: found.rows.iter().map(|&row| self.stored.serials[row as usize]).collect(),
            pairs: Pairs::new(found.distances, found.rows, &self.stored.rows.payload)?,
        })
    }
}
