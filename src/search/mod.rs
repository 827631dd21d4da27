//! The exact search over pivot cells that the joins, `lof` and `dbscan` share.
//!
//! ```text
//! initial search  queries near a cell's border find k neighbours in that cell, and send the ball
//!                 that holds them, a *bound*, to each cell that it crosses
//! support         those cells answer with their k nearest rows inside each ball
//! ```
//!
//! One *area* around a cell can stand in for many of its bounds; its support is every row inside.
//! Afterwards each query's neighbours are among its cell's rows and *support rows*.

mod border;
mod cell_access;
mod found;
mod handover;
mod initial;
mod inputs;
mod request;
mod rounds;
mod slices;
mod sources;
mod support;

pub(crate) use cell_access::{Search, indexed};
pub(crate) use found::{Found, Pairs};
pub(crate) use initial::InitialSearch;
pub(crate) use inputs::{COUNTERS, Inputs, Kept};
pub(crate) use request::{Limits, Request};
pub(crate) use slices::{Costs, Slice, Slicer, queries_of, whole};
pub(crate) use sources::{Sources, SupportRows};
pub(crate) use support::{SendSupport, support};

use crate::lanes::{StepDecoder, decoder};

pub(crate) const STEPS: &[StepDecoder] = &[decoder::<InitialSearch>(), decoder::<SendSupport>()];
