//! `lof` and `dbscan`: further rounds on the lanes that a search has filled.
//!
//! Both work on *locations*, so that many equal rows cost as much as one.

mod dbscan;
mod locations;
mod lof;

pub(crate) use dbscan::Dbscan;
pub(crate) use lof::Lof;

use crate::lanes::{StepDecoder, decoder};

pub(crate) const STEPS: &[&[StepDecoder]] =
    &[&[decoder::<locations::Collapse>()], lof::STEPS, dbscan::STEPS];
