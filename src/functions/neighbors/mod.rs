//! `pknn` and `pknn_join`: a search whose last step streams every query's neighbours.

mod filling;
mod join;
mod long_list;
mod output;

pub(super) use join::{Join, PAIR_ORDER, STEPS, check};
pub(super) use output::Output;
