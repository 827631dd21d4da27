//! `lof` and `dbscan`: further rounds on the lanes that a search has filled.
//!
//! Both work on *locations*, so that many equal rows cost as much as one.

mod dbscan;
mod locations;
mod lof;

pub(crate) use dbscan::{Dbscan, STEPS as DBSCAN_STEPS};
pub(crate) use lof::{Lof, STEPS as LOF_STEPS};

use crate::lanes::{StepDecoder, decoder};

/// Those that both functions run.
pub(crate) const STEPS: &[StepDecoder] = &[decoder::<locations::Collapse>()];
