//! The exact neighbour joins, in rounds over pivot cells.
//!
//! ```text
//! initial search       queries near a cell's border find k neighbours in that cell, and send the
//!                      ball that holds them, a *bound*, to each cell that it crosses
//! support              those cells answer with their k nearest rows inside each ball
//! supplemental search  all queries search their cell, those that sent bounds search the *support
//!                      rows* too, and the results stream out
//! ```
//!
//! One *area* around a cell can stand in for many of its bounds; its support is every row inside.

mod border;
mod found;
mod handover;
mod initial;
mod join;
mod long_list;
mod output;
mod search;
mod slices;
mod sources;
mod supplemental;
mod support;

pub(crate) use join::NeighborJoin;

use crate::lanes::{StepDecoder, decoder};

pub(crate) const STEPS: &[StepDecoder] = &[
    decoder::<initial::InitialSearch>(),
    decoder::<support::SendSupport>(),
    decoder::<supplemental::SupplementalSearch>(),
];
