//! Finds one document's share of each topic.
//!
//! It starts from equal shares every time, so a pass depends on the topics alone. Each round gives
//! every term to the topics in proportion to their weights for it and their *pulls* on the
//! document; a pull is exp(ψ(alpha + the terms that the topic got)).

use libm::lgamma;
use serde::{Deserialize, Serialize};

use crate::clustering::arithmetic::math::{digammas, exp, ln};
use crate::clustering::arithmetic::tile::{Group, add_products, value};
use crate::clustering::protocol::{Labelled, Rule, Setup, SumChunk, Sums, Work};
use crate::clustering::sparse::ByAxis;
use crate::points::{Points, SparseRow, SparseRows, Vectors};
use crate::simd::{GROUP, InstructionSet, Simd, Vector, dispatch, prefetch};

/// Later passes make up for what a fit's rounds leave undone.
const ROUNDS_IN_A_FIT: usize = 20;
const ROUNDS_FOR_A_LABEL: usize = 100;
/// Rounds end once they move less than this share of the document's terms.
const LEAST_MOVE: f64 = 1e-3;
/// Keeps the sum over topics above 0.
const LEAST_WEIGHT: f64 = 1e-100;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Inference {
    topics: usize,
    alpha: f64,
    /// Term by term.
    #[serde(with = "crate::points::packed")]
    weights: Vec<f64>,
}

/// One document. Columns have a lane for each of its terms.
#[derive(Default)]
struct Scratch {
    counts: Vec<Group>,
    /// A column for each topic.
    weights: Vec<Group>,
    /// Each term's sum of weights times pulls, and its count over that.
    sums: Vec<Group>,
    ratios: Vec<Group>,
    /// These have a lane for each topic. The greatest pull is scaled to 1.
    log_pulls: Vec<Group>,
    pulls: Vec<Group>,
    taken: Vec<Group>,
    products: Vec<f64>,
}

impl Inference {
    pub fn new(topics: Points, alpha: f64) -> Self {
        let mut weights = Vec::with_capacity(topics.values().len());
        for term in 0..topics.dims() {
            weights.extend(topics.rows().map(|topic| topic[term].max(LEAST_WEIGHT)));
        }
        Self { topics: topics.len(), alpha, weights }
    }

    #[inline(always)]
    fn of_term(&self, term: u32) -> &[f64] {
        &self.weights[term as usize * self.topics..][..self.topics]
    }

    /// Each topic's sum of counts; then the documents' part of the bound, and their number of terms.
    fn sum(&self, documents: SparseRows, instructions: InstructionSet) -> Sums {
        let (mut totals, mut scratch) =
            (ByAxis::for_rows(documents, self.topics), Scratch::default());
        let (mut bound, mut terms, mut pulls) = (0.0, 0.0, Vec::new());
        dispatch!(instructions, simd => for document in documents.rows() {
            let length = self.infer(simd, document, ROUNDS_IN_A_FIT, &mut scratch);
            (bound, terms) = (bound + self.bound(simd, length, &scratch), terms + length);
            pulls.clear();
            pulls.extend((0..self.topics).map(|topic| value(&scratch.pulls, topic)));
            totals.update(document, #[inline(always)] |at, totals| {
                let (ratio, weights) = (value(&scratch.ratios, at), self.of_term(document.axes[at]));
                for ((total, weight), pull) in totals.iter_mut().zip(weights).zip(&pulls) {
                    *total += weight * pull * ratio;
                }
            });
        });
        Sums::Shared(totals, vec![bound, terms])
    }

    /// Returns the document's number of terms.
    #[inline(always)]
    fn infer<S: Simd>(
        &self,
        simd: S,
        document: SparseRow,
        rounds: usize,
        scratch: &mut Scratch,
    ) -> f64 {
        self.load(document, scratch);
        let length: f64 = document.values.iter().sum();
        for _ in 0..rounds {
            self.pull(simd, scratch);
            if self.share_out(simd, scratch) <= 2.0 * LEAST_MOVE * length {
                break;
            }
        }
        length
    }

    #[inline(always)]
    fn load(&self, document: SparseRow, scratch: &mut Scratch) {
        let Scratch { counts, weights, sums, ratios, log_pulls, pulls, taken, .. } = scratch;
        let groups = document.axes.len().div_ceil(GROUP).max(1);
        let reset = |column: &mut Vec<Group>, len, x| {
            column.clear();
            column.resize(len, Group([x; GROUP]));
        };
        [&mut *counts, sums, ratios].into_iter().for_each(|column| reset(column, groups, 0.0));
        [log_pulls, pulls, taken]
            .into_iter()
            .for_each(|column| reset(column, self.topics.div_ceil(GROUP), 0.0));
        document.axes.iter().for_each(|&term| prefetch(self.of_term(term)));
        reset(weights, self.topics * groups, 1.0);
        for (at, (term, count)) in document.entries().enumerate() {
            counts[at / GROUP].0[at % GROUP] = count;
            for (topic, &weight) in self.of_term(term).iter().enumerate() {
                weights[topic * groups + at / GROUP].0[at % GROUP] = weight;
            }
        }
    }

    #[inline(always)]
    fn pull<S: Simd>(&self, simd: S, scratch: &mut Scratch) {
        // Lanes past the last topic take nothing, so theirs are never the greatest.
        let mut greatest = simd.splat(f64::NEG_INFINITY);
        for (log, taken) in scratch.log_pulls.iter_mut().zip(&scratch.taken) {
            let own = digammas(simd, taken.load(simd) + self.alpha);
            (*log, greatest) = (Group::of::<S>(own), greatest.max(own));
        }
        let greatest =
            greatest.lanes().iter().fold(f64::NEG_INFINITY, |a, &b| if a > b { a } else { b });
        for (log, pull) in scratch.log_pulls.iter_mut().zip(&mut scratch.pulls) {
            *log = Group::of::<S>(log.load(simd) - greatest);
            *pull = Group::of::<S>(exp(simd, log.load(simd)));
        }
    }

    /// Returns by how many terms the topics' takings have changed, in all.
    #[inline(always)]
    fn share_out<S: Simd>(&self, simd: S, scratch: &mut Scratch) -> f64 {
        let Scratch { counts, weights, sums, ratios, pulls, taken, products, .. } = scratch;
        for (group, (sum, ratio)) in sums.iter_mut().zip(&mut *ratios).enumerate() {
            let mut own = simd.splat(0.0);
            for topic in 0..self.topics {
                own = own + weights[topic * counts.len() + group].load(simd) * value(pulls, topic);
            }
            (*sum, *ratio) = (Group::of::<S>(own), Group::of::<S>(counts[group].load(simd) / own));
        }
        products.clear();
        products.resize(self.topics, 0.0);
        add_products(simd, ratios, weights, products);
        let mut moved = 0.0;
        for (topic, product) in products.iter().enumerate() {
            let (own, now) =
                (&mut taken[topic / GROUP].0[topic % GROUP], product * value(pulls, topic));
            moved += (std::mem::replace(own, now) - now).abs();
        }
        moved
    }

    /// The document's part of the evidence bound.
    #[inline(always)]
    fn bound<S: Simd>(&self, simd: S, length: f64, scratch: &Scratch) -> f64 {
        let mut of_terms = simd.splat(0.0);
        for (count, sum) in scratch.counts.iter().zip(&scratch.sums) {
            of_terms = of_terms + count.load(simd) * ln(simd, sum.load(simd));
        }
        let (prior, mut of_shares) = (self.alpha * self.topics as f64, 0.0);
        for topic in 0..self.topics {
            let taken = value(&scratch.taken, topic);
            of_shares += lgamma(self.alpha + taken) - taken * value(&scratch.log_pulls, topic);
        }
        Group::of::<S>(of_terms).total() + of_shares - lgamma(prior + length) + lgamma(prior)
            - self.topics as f64 * lgamma(self.alpha)
    }
}

impl Work for Inference {
    fn ready(&self, setup: Setup) -> SumChunk<'_> {
        Box::new(move |chunk| self.sum(chunk.rows.sparse(), setup.instructions))
    }
}

impl Rule for Inference {
    /// Adds each document's main topic, and its expected share of every topic.
    fn label(&self, rows: Vectors, _: &[u32], instructions: InstructionSet, out: &mut Labelled) {
        let documents = rows.sparse();
        let mut scratch = Scratch::default();
        dispatch!(instructions, simd => for document in documents.rows() {
            self.infer(simd, document, ROUNDS_FOR_A_LABEL, &mut scratch);
            let counts = (0..self.topics).map(|topic| self.alpha + value(&scratch.taken, topic));
            let total: f64 = counts.clone().sum();
            let shares = counts.map(|count| count / total);
            let main = (0..).zip(shares.clone()).min_by(|a, b| b.1.total_cmp(&a.1));
            out.clusters.extend(main.map(|(topic, _)| topic));
            out.measures.extend(shares);
        });
    }

    /// Of each document's terms, each drawn from its own mixture of the topics.
    fn log_likelihoods(&self, rows: Vectors, shares: &[f64], _: InstructionSet) -> Vec<f64> {
        let of_document = |(document, shares): (SparseRow, &[f64])| {
            let chance = |term| {
                self.of_term(term).iter().zip(shares).map(|(weight, share)| weight * share).sum()
            };
            document.entries().map(|(term, count)| count * libm::log(chance(term))).sum::<f64>()
        };
        rows.sparse().rows().zip(shares.chunks_exact(self.topics)).map(of_document).collect()
    }

    fn measures_per_row(&self) -> usize {
        self.topics
    }
}
