//! Pairs that were found in several places, and how they become lists.

use arrow::buffer::ScalarBuffer;
use datafusion::error::Result;
use pknn_kernels::lists_ending_at;

use crate::runtime::{Mailbox, Partition, Runs, Workspace, block};
use crate::search::{Limits, Pairs};

/// Pairs of some numbered queries. There is at least one.
pub(crate) struct Edges {
    pub queries: ScalarBuffer<u32>,
    /// These tell a neighbour from all other rows, as its id may not.
    pub keys: ScalarBuffer<u64>,
    pub pairs: Pairs,
}

block!(Edges { queries, keys, pairs });

impl Edges {
    /// The columns to sort by: query, distance, id and key.
    const ORDER: &[usize] = &[0, 2, 3, 1];

    pub fn len(&self) -> usize {
        self.queries.len()
    }

    pub fn take(&self, pairs: &[u32]) -> Result<Self> {
        let positions = || pairs.iter().map(|&pair| pair as usize);
        let distances = positions().map(|at| self.pairs.distances[at]).collect();
        Ok(Self {
            queries: positions().map(|at| self.queries[at]).collect(),
            keys: positions().map(|at| self.keys[at]).collect(),
            pairs: Pairs::new(distances, pairs.to_vec(), &self.pairs.payload)?,
        })
    }

    /// The positions of the pairs, in their [`ORDER`](Self::ORDER).
    fn sorted(&self) -> Result<Vec<u32>> {
        let Self { queries, keys, pairs: Pairs { distances, payload } } = self;
        let count = queries.iter().max().map_or(0, |&last| last as usize + 1);
        let mut ends = vec![0; count + 1];
        queries.iter().for_each(|&query| ends[query as usize + 1] += 1);
        (1..=count).for_each(|query| ends[query] += ends[query - 1]);
        let mut order = vec![0; keys.len()];
        for (pair, &query) in (0..).zip(queries) {
            order[ends[query as usize]] = pair;
            ends[query as usize] += 1;
        }
        let by_id = payload.id_order(payload)?;
        for list in lists_ending_at(&ends[..count]) {
            if order[list.clone()]
                .is_sorted_by(|&a, &b| distances[a as usize] < distances[b as usize])
            {
                continue;
            }
            // Stable, and so quick on sorted runs.
            order[list].sort_by(|&a: &u32, &b| {
                let (a, b) = (a as usize, b as usize);
                distances[a]
                    .total_cmp(&distances[b])
                    .then_with(|| by_id(a, b).then(keys[a].cmp(&keys[b])))
            });
        }
        Ok(order)
    }
}

/// The last pair that was kept.
#[derive(Default)]
struct Tail {
    query: u32,
    rank: usize,
    key: u64,
    distance: f64,
}

impl Tail {
    /// Those of the pairs, taken in `order`, that are new and near enough, with their ranks.
    fn extend(
        &mut self,
        edges: &Edges,
        order: impl Iterator<Item = u32>,
        limits: Limits,
    ) -> (Vec<u32>, Vec<i64>) {
        let (k, mut kept, mut ranks) = (limits.k.unwrap_or(usize::MAX), Vec::new(), Vec::new());
        for pair in order {
            let at = pair as usize;
            let (query, key, distance) =
                (edges.queries[at], edges.keys[at], edges.pairs.distances[at]);
            let rank = if query == self.query { self.rank } else { 0 };
            let goes_on = (limits.includes_ties && distance == self.distance)
                || (limits.passes_zero && self.distance == 0.0);
            if rank == 0 || (key != self.key && (rank < k || goes_on)) {
                *self = Self { query, rank: rank + 1, key, distance };
                kept.push(pair);
                ranks.push(self.rank as i64);
            }
        }
        (kept, ranks)
    }
}

/// Sorts a mailbox of edges, on disk if need be, and drops repeats and those beyond `limits`. Passes `emit`
/// the rest in order: some edges, the positions among them, and their ranks.
pub(crate) fn merge_edges(
    partition: &Partition,
    workspace: Workspace,
    mailbox: Mailbox<Edges>,
    limits: Limits,
    mut emit: impl FnMut(&Edges, &[u32], &[i64]) -> Result<()>,
) -> Result<()> {
    let (mut runs, mut tail) = (Runs::new(partition, Edges::ORDER), Tail::default());
    for edges in partition.drain_chunks(mailbox, workspace.chunk_bytes()) {
        let edges = edges?;
        let order = partition.compute(|| edges.sorted())?;
        if runs.is_empty() && !partition.holds(mailbox) {
            let (kept, ranks) = tail.extend(&edges, order.into_iter(), limits);
            return emit(&edges, &kept, &ranks);
        }
        // What is not among the nearest of a run is not among those of all.
        let (order, _) = Tail::default().extend(&edges, order.into_iter(), limits);
        let blocks = order.chunks(order.len().div_ceil(Runs::<Edges>::FAN_IN));
        runs.add(blocks.map(|pairs| edges.take(pairs)))?;
    }
    runs.merge(|edges| {
        let (kept, ranks) = tail.extend(&edges, 0..edges.len() as u32, limits);
        emit(&edges, &kept, &ranks)
    })
}
