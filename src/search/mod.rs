//! The search over pivot cells that the joins, `lof`, `dbscan` and `dedup` share.
//!
//! ```text
//! initial search  queries near a cell's border find k neighbours in that cell, and send the ball
//!                 that holds them, a *bound*, to each cell that it crosses
//! support         those cells answer with their k nearest rows inside each ball
//! ```
//!
//! One *area* around a cell can stand in for many of its bounds; its support is every row inside.
//! Afterwards each query's neighbours are among its cell's rows and *support rows*.
//!
//! Where most balls would cross most cells, the cells are [`shared`] whole instead. With a `recall`
//! below 1, the neighbours may come from an [`approximate`] search. Under a [`condition`] a query may have
//! no bound at all, so cells are shared too, and it goes through them from the nearest.

pub(crate) mod approximate;
mod border;
mod cell_access;
mod cells;
mod condition;
mod filters;
mod found;
mod handover;
mod initial;
mod inputs;
pub(crate) mod lists;
pub(crate) mod locations;
mod neighborhoods;
mod request;
mod rounds;
mod shape_visits;
mod sharding;
mod shared;
mod slices;
mod sources;
mod support;

pub(crate) use cell_access::{Search, Sourcing, indexed};
pub(crate) use cells::{
    Arranged, Asked, CellId, DISTANCES_COMPUTED, Directory, IndexedRows, RouteQueries,
    chunks_to_route, queries_at_once,
};
pub(crate) use condition::{Candidates, Condition, Conditioned};
pub(crate) use filters::Filters;
pub(crate) use found::{Found, Pairs};
pub(crate) use inputs::{Inputs, Kept, position_among};
pub(crate) use neighborhoods::{CellSearch, LastStep, NeighborhoodFunction, Neighbors, SEARCHING};
pub(crate) use request::{Limits, Request};
pub(crate) use slices::{Costs, Slice, Slicer, queries_of, whole};
pub(crate) use sources::{Sources, SupportRows};
pub(crate) use support::support;
