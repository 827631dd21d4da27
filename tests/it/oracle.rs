//! Brute force, sharing no code with the product.

/// One row of a neighbour join.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pair {
    pub id: i64,
    pub rank: i64,
    pub neighbor_id: i64,
    pub distance_bits: u64,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub ids: Vec<i64>,
    /// One row after another.
    pub values: Vec<f64>,
    pub dims: usize,
}

impl Table {
    /// Ids are positions.
    pub fn numbered(values: Vec<f64>, dims: usize) -> Self {
        Self { ids: (0..(values.len() / dims) as i64).collect(), values, dims }
    }

    /// Ids are distinct, but in no order, so that no tie is settled by position.
    pub fn scrambled(values: Vec<f64>, dims: usize) -> Self {
        let mut table = Self::numbered(values, dims);
        table.ids.iter_mut().for_each(|id| *id = *id * 7_919_237 % 100_000_007 - 50_000_000);
        table
    }

    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.dims..][..self.dims]
    }

    pub fn neighbors(&self, k: usize) -> Vec<Pair> {
        self.neighbors_where(k, |_| true)
    }

    /// Of the rows whose ids `wanted` accepts, sorted.
    pub fn neighbors_where(&self, k: usize, wanted: impl Fn(i64) -> bool) -> Vec<Pair> {
        let usable: Vec<usize> = (0..self.ids.len())
            .filter(|&row| self.row(row).iter().all(|x| x.is_finite()))
            .collect();
        let mut pairs = Vec::new();
        for &query in usable.iter().filter(|&&row| wanted(self.ids[row])) {
            let others = usable.iter().filter(|&&other| other != query);
            let mut all: Vec<_> = others
                .map(|&other| {
                    (euclidean(self.row(query), self.row(other)).to_bits(), self.ids[other])
                })
                .collect();
            if all.len() > k {
                all.select_nth_unstable(k);
                all.truncate(k);
            }
            all.sort_unstable();
            let id = self.ids[query];
            pairs.extend((1..).zip(all).map(|(rank, (distance_bits, neighbor_id))| Pair {
                id,
                rank,
                neighbor_id,
                distance_bits,
            }));
        }
        pairs.sort_unstable();
        pairs
    }
}

fn euclidean(a: &[f64], b: &[f64]) -> f64 {
    let mut sum = 0.0;
    for axis in 0..a.len() {
        sum += (a[axis] - b[axis]) * (a[axis] - b[axis]);
    }
    f64::sqrt(sum)
}
