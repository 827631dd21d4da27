//! `pknn` and `pknn_join`: a search whose last step streams every query's neighbours.

mod join;
mod long_list;
mod output;
mod supplemental;

pub(crate) use join::NeighborJoin;
pub(crate) use output::Output;

use crate::lanes::{StepDecoder, decoder};

pub(crate) const STEPS: &[StepDecoder] = &[decoder::<supplemental::SupplementalSearch>()];
