//! Finds the vocabulary. Only the terms that stay need to fit in memory.

use arrow::array::LargeStringArray;
use arrow::buffer::ScalarBuffer;
use datafusion::common::{Result, exec_err};
use pknn_kernels::random::hash_bytes;
use pknn_kernels::text::{Splitting, TermCounts, Terms, Tokenizer};
use pknn_udfs::clustering::MAX_SPARSE_DIMS;
use pknn_udfs::text::TextCall;
use serde::{Deserialize, Serialize};

use super::documents::{for_each_document, room_for, waves};
use crate::rows::{DOCUMENTS, Payload, Totals};
use crate::runtime::{Buckets, Coordinator, Mailbox, Partition, Step, Workspace, block, mailbox};

/// Each bucket is a part.
const PARTIAL: Mailbox<Counts> = mailbox!("partial counts");
const KEPT: Mailbox<Counts> = mailbox!("kept terms");
/// What counting takes for a byte of text, and each length of term, if few terms repeat.
const BYTES_PER_BYTE: usize = 8;
/// Small buckets are added up within the cache.
const BUCKETS_PER_PARTITION: [usize; 2] = [8, 1024];

/// Terms, each with a number of documents.
struct Counts {
    documents: ScalarBuffer<u64>,
    terms: LargeStringArray,
}

block!(Counts { documents, terms });

impl Counts {
    fn new(counts: &[(&str, u64)]) -> Self {
        let terms = LargeStringArray::from_iter_values(counts.iter().map(|&(term, _)| term));
        Self { terms, documents: counts.iter().map(|&(_, documents)| documents).collect() }
    }

    fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.terms.iter().flatten().zip(self.documents.iter().copied())
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Vocabulary {
    /// Sorted.
    pub terms: Terms,
    /// For each term.
    pub documents: Vec<u64>,
    /// Those that had a term before any was dropped, and the others.
    pub usable_documents: u64,
    pub unusable_documents: u64,
}

impl Vocabulary {
    /// Of the [`DOCUMENTS`], whose `text` is a position in their payload. Empty only if there are none.
    pub async fn find(
        coordinator: &Coordinator,
        call: &TextCall,
        text: usize,
        totals: Totals,
    ) -> Result<(Self, Workspace)> {
        let (function, partitions) = (&call.side.layout.function, coordinator.partitions());
        let [fewest, most] = call.splitting.ngrams;
        let bytes_per_partition =
            totals.weight as usize * BYTES_PER_BYTE * (most - fewest + 1) / partitions;
        let wanted = Workspace::ROOMY.max(Workspace(bytes_per_partition));
        let workspace = coordinator.claim(wanted, Workspace::LEAST, "counting terms").await?;
        let buckets = partitions
            * (4 * bytes_per_partition / workspace.0)
                .clamp(BUCKETS_PER_PARTITION[0], BUCKETS_PER_PARTITION[1]);
        let splitting = call.splitting.clone();
        let step = CountTerms {
            splitting,
            text,
            buckets: coordinator.buckets(buckets),
            bytes: totals.weight,
            workspace,
        };
        let [unusable_documents, usable_documents] = sum(coordinator.run(step).await?);

        let max_df = call.max_df(usable_documents);
        let limits = [call.min_df, max_df].map(|limit| limit.of(usable_documents));
        let [found, kept, bytes] = sum(coordinator.run(SumCounts { limits, workspace }).await?);
        let column = call.side.feature_names().concat();
        if found == 0 && unusable_documents > 0 {
            return exec_err!(
                "{function}: the vocabulary is empty: every document in '{column}' is NULL, has only stop words, or has fewer words than {fewest}."
            );
        } else if kept == 0 && found > 0 {
            return exec_err!(
                "{function}: the vocabulary is empty: min_df => {} and max_df => {} drop all {found} terms of the {usable_documents} documents. Pass min_df => 1, max_df => 1.0 to keep them.",
                call.min_df.sql(),
                max_df.sql()
            );
        } else if kept > MAX_SPARSE_DIMS as u64 {
            return exec_err!(
                "{function}: the vocabulary has {kept} terms. The limit is {MAX_SPARSE_DIMS}. Raise min_df."
            );
        }
        // The coordinator's copies count too, and every partition shares one.
        let least = room_for(
            (3 * bytes + 2 * kept * Terms::BYTES_PER_TERM as u64) as usize
                / (partitions / coordinator.executors()),
        );
        let workspace = coordinator
            .claim(Workspace::ROOMY, least, &format!("a vocabulary of {kept} terms"))
            .await?;
        let reports = coordinator.run(CollectTerms).await?;
        let sort = move || {
            let mut all: Vec<_> = reports.into_iter().flatten().collect();
            all.sort_unstable();
            let documents = all.iter().map(|&(_, documents)| documents).collect();
            Self {
                terms: all.iter().map(|(term, _)| term).collect(),
                documents,
                usable_documents,
                unusable_documents,
            }
        };
        Ok((coordinator.compute(sort).await?, workspace))
    }
}

fn sum<const N: usize>(reports: Vec<[u64; N]>) -> [u64; N] {
    std::array::from_fn(|at| reports.iter().map(|report| report[at]).sum())
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct CountTerms {
    splitting: Splitting,
    text: usize,
    buckets: Buckets,
    /// Of all the documents.
    bytes: u64,
    workspace: Workspace,
}

impl CountTerms {
    fn count(&self, payload: &Payload, counts: &mut TermCounts) -> [u64; 2] {
        let mut documents = [0; 2];
        for_each_document(&payload.0[self.text], &mut Tokenizer::new(&self.splitting), |words| {
            counts.next_document();
            words.terms().for_each(|term| counts.add(term, 1));
            documents[usize::from(words.terms().next().is_some())] += 1;
        });
        documents
    }

    fn send(&self, partition: &Partition, counts: TermCounts) -> Result<()> {
        let counts = Vec::from_iter(counts.iter());
        // Tables use the lower half of the hash.
        let buckets =
            counts.iter().map(|(term, _)| self.buckets.of_hash(hash_bytes(term.as_bytes()) >> 48));
        partition.scatter(buckets, self.buckets.parts_of(PARTIAL), |members| {
            Ok(Counts::new(&Vec::from_iter(members.iter().map(|&at| counts[at as usize]))))
        })
    }
}

impl Step for CountTerms {
    const NAME: &str = "CountTermsExec";
    /// The documents without a term, and those with one.
    type Report = [u64; 2];

    fn run(&self, partition: &Partition) -> Result<[u64; 2]> {
        let own = partition
            .read(DOCUMENTS)
            .map(|payload| Ok(payload?.bytes() as f64))
            .sum::<Result<f64>>()?;
        let threads = ((own * self.buckets.partitions as f64 / self.bytes as f64).round() as usize)
            .clamp(1, partition.threads());
        let (mut each, mut documents) = (Vec::new(), Vec::new());
        each.resize_with(threads, TermCounts::default);
        for wave in waves(partition.read(DOCUMENTS), threads) {
            let tasks = wave?.into_iter().zip(&mut each).collect();
            documents.extend(
                partition
                    .compute_each(tasks, |(payload, counts)| Ok(self.count(&payload, counts)))?,
            );
            for counts in
                each.iter_mut().filter(|counts| counts.bytes() > self.workspace.0 / 2 / threads)
            {
                self.send(partition, std::mem::take(counts))?;
            }
        }
        each.into_iter().try_for_each(|counts| self.send(partition, counts))?;
        Ok(sum(documents))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SumCounts {
    /// The fewest and the most documents of a term that stays.
    limits: [f64; 2],
    workspace: Workspace,
}

impl SumCounts {
    /// Of the bucket's terms whose hashes leave `rest` after division by `shares`, if they fit.
    fn add_up(
        &self,
        partition: &Partition,
        bucket: u32,
        [rest, shares]: [u64; 2],
    ) -> Result<Option<TermCounts>> {
        /// As many as the hash's bits that neither tables nor buckets use can tell apart.
        const MOST_SHARES: u64 = 1 << 16;
        let mut sums = TermCounts::default();
        for counts in partition.read(PARTIAL.part(bucket)) {
            sums.next_document();
            for (term, documents) in counts?.iter() {
                if shares == 1 || (hash_bytes(term.as_bytes()) >> 32) % shares == rest {
                    sums.add(term, documents);
                }
            }
            if sums.bytes() > self.workspace.0 / 2 && shares < MOST_SHARES {
                return Ok(None);
            }
        }
        Ok(Some(sums))
    }
}

impl Step for SumCounts {
    const NAME: &str = "SumCountsExec";
    /// The distinct terms, those that stay, and the bytes of those.
    type Report = [u64; 3];

    fn run(&self, partition: &Partition) -> Result<[u64; 3]> {
        let ([fewest, most], mut reports) = (self.limits, Vec::new());
        for bucket in partition.parts(PARTIAL) {
            let mut pending = vec![[0, 1]];
            while let Some([rest, shares]) = pending.pop() {
                let Some(sums) = self.add_up(partition, bucket, [rest, shares])? else {
                    pending.extend([[rest, 2 * shares], [rest + shares, 2 * shares]]);
                    continue;
                };
                let kept: Vec<_> = sums
                    .iter()
                    .filter(|&(_, documents)| (fewest..=most).contains(&(documents as f64)))
                    .collect();
                let bytes = kept.iter().map(|(term, _)| term.len()).sum();
                reports.push([sums.iter().count(), kept.len(), bytes].map(|count| count as u64));
                partition.keep(KEPT, &Counts::new(&kept))?;
            }
            partition.discard(PARTIAL.part(bucket));
        }
        Ok(sum(reports))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct CollectTerms;

impl Step for CollectTerms {
    const NAME: &str = "CollectTermsExec";
    type Report = Vec<(String, u64)>;

    fn run(&self, partition: &Partition) -> Result<Self::Report> {
        let mut all = Vec::new();
        for counts in partition.drain(KEPT) {
            all.extend(counts?.iter().map(|(term, documents)| (term.into(), documents)));
        }
        Ok(all)
    }
}
