//! The passes of k-means and of its seeding.

use serde::{Deserialize, Serialize};

use super::candidates::{Candidates, Draw};
use super::means::add_up;
use crate::clustering::nearest::Finder;
use crate::clustering::protocol::{Setup, SumChunk, Sums, Work};
use crate::points::Matrix;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum KMeansWork {
    Draw(Candidates, Draw),
    Weigh(Candidates),
    Assign(Matrix),
}

impl Work for KMeansWork {
    fn ready(&self, Setup { metric, rows, instructions }: Setup) -> SumChunk<'_> {
        match self {
            Self::Draw(candidates, draw) => {
                let search = candidates.search(metric, rows, instructions);
                Box::new(move |mut chunk| draw.pick(&search.squares(&mut chunk), &chunk))
            }
            Self::Weigh(candidates) => {
                let search = candidates.search(metric, rows, instructions);
                Box::new(move |chunk| Sums::Totals(search.weigh(chunk)))
            }
            Self::Assign(centers) => {
                let (finder, k) =
                    (Finder::new(centers.view(), metric, rows, instructions), centers.len());
                Box::new(move |chunk| {
                    let squares = finder.assign(chunk.rows, chunk.codes, chunk.hints);
                    add_up(chunk.rows, chunk.hints, &squares, chunk.weights, k, instructions)
                })
            }
        }
    }

    fn is_k_means(&self) -> bool {
        true
    }
}
