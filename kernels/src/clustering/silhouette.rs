//! Silhouettes (Rousseeuw, 1987): how much nearer a row is to its own cluster than to the next.

use super::arithmetic::tile::{Group, Tile, value};
use crate::index::lists_ending_at;
use crate::metric::Metric;
use crate::points::Vectors;
use crate::simd::{InstructionSet, dispatch};

/// The rows that stand for their clusters: all of them, or a sample.
#[derive(Clone, Copy)]
pub struct Exemplars<'a> {
    /// Embedded, one cluster after another.
    pub rows: Vectors<'a>,
    /// Of at least two clusters.
    pub ends: &'a [usize],
    pub metric: Metric,
}

#[derive(Clone, Copy)]
pub struct Membership {
    pub cluster: usize,
    /// Such a row is not compared with itself.
    pub is_exemplar: bool,
}

impl Exemplars<'_> {
    /// Of embedded `rows`. That of a row which is alone in its cluster is 0.
    pub fn silhouettes(self, rows: Vectors, memberships: &[Membership]) -> Vec<f64> {
        let mut silhouettes = Vec::with_capacity(rows.len());
        for range in Tile::cut(rows.len(), rows.dims()) {
            let (rows, memberships) = (rows.slice(range.clone()), &memberships[range]);
            let (mut own, mut nearest) = (vec![None; rows.len()], vec![f64::INFINITY; rows.len()]);
            let mut sum = self.summer(rows);
            for (cluster, members) in
                lists_ending_at(self.ends).enumerate().filter(|it| !it.1.is_empty())
            {
                for (row, total) in sum(self.rows.slice(members.clone())).into_iter().enumerate() {
                    if memberships[row].cluster == cluster {
                        let others = members.len() - usize::from(memberships[row].is_exemplar);
                        own[row] = (others > 0).then(|| total / others as f64);
                    } else {
                        nearest[row] = nearest[row].min(total / members.len() as f64);
                    }
                }
            }
            silhouettes.extend(own.into_iter().zip(nearest).map(|(own, nearest)| match own {
                Some(own) if own != nearest => (nearest - own) / own.max(nearest),
                _ => 0.0,
            }));
        }
        silhouettes
    }

    /// Gives each of `rows` its sum of distances to some others.
    fn summer<'a>(self, rows: Vectors<'a>) -> Box<dyn FnMut(Vectors) -> Vec<f64> + 'a> {
        let metric = self.metric;
        match rows {
            Vectors::Sparse(rows) => Box::new(move |others| {
                let sum = |row| {
                    others.sparse().rows().map(|other| other.distance(row, metric)).sum::<f64>()
                };
                rows.rows().map(sum).collect()
            }),
            Vectors::Dense(rows) if matches!(metric, Metric::Euclidean | Metric::Cosine) => {
                let tile = Tile::of(rows);
                let mut squares = vec![Group::default(); tile.groups];
                Box::new(move |others| {
                    let mut sums = vec![Group::default(); tile.groups];
                    dispatch!(InstructionSet::best(), simd => for other in others.dense().rows() {
                        tile.squares(simd, other, &mut squares);
                        for (sum, square) in sums.iter_mut().zip(&squares) {
                            for (sum, square) in sum.0.iter_mut().zip(square.0) {
                                *sum += if metric == Metric::Cosine { 0.5 * square } else { square.sqrt() };
                            }
                        }
                    });
                    (0..tile.len).map(|row| value(&sums, row)).collect()
                })
            }
            Vectors::Dense(rows) => Box::new(move |others| {
                let sum = |row| {
                    others.dense().rows().map(|other| metric.distance(row, other)).sum::<f64>()
                };
                rows.rows().map(sum).collect()
            }),
        }
    }
}
