//! Loads a function's inputs into the lanes.

use datafusion::common::{Result, exec_err};
use pknn_kernels::ZScores;
use serde::{Deserialize, Serialize};

use super::intake::Totals;
use super::{Labels, Numbering, Role, Rows, Scan, Source, Standardize, UNMATCHED, scanned};
use crate::lanes::{Head, Lane};

/// What the lanes hold of one input.
pub(crate) struct Loaded {
    pub totals: Totals,
    /// The number of features; unknown if no row has a vector.
    pub dims: Option<usize>,
    /// Present if the rows' numbers are provisional.
    pub numbering: Option<Numbering>,
    /// Of a standardized base without groups.
    pub scaling: Option<ZScores>,
}

/// The queries that reached no cell: unusable ones, those of a group that the base lacks, and all
/// of them if no cells were made.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Leftovers {
    role: Role,
    numbering: Option<Numbering>,
}

impl Leftovers {
    pub fn new(base: &Loaded, queries: Option<&Loaded>) -> Self {
        let role = if queries.is_some() { Role::Queries } else { Role::Base };
        Self { role, numbering: queries.unwrap_or(base).numbering.clone() }
    }

    pub fn drain(&self, lane: &Lane) -> impl Iterator<Item = Result<Labels>> {
        let unrouted = lane.drain(scanned(self.role)).map(|rows| Ok(rows?.labels));
        lane.drain(UNMATCHED).chain(unrouted).map(|labels| {
            let mut labels = labels?;
            if let Some(numbering) = &self.numbering {
                numbering.finish(&mut labels);
            }
            Ok(labels)
        })
    }
}

/// Removes a lane's scanned rows in chunks of `bytes`, with their final numbers.
pub(crate) fn drain_scanned(
    lane: &Lane,
    role: Role,
    numbering: Option<&Numbering>,
    bytes: usize,
) -> impl Iterator<Item = Result<Rows>> {
    lane.drain_chunks(scanned(role), bytes).map(move |rows| {
        let mut rows = rows?;
        if let Some(numbering) = numbering {
            numbering.finish(&mut rows.labels);
        }
        Ok(rows)
    })
}

pub(crate) async fn load(
    head: &Head,
    base: &Source,
    queries: Option<&Source>,
) -> Result<(Loaded, Option<Loaded>)> {
    let function = &base.reading.layout.function;
    let (mut held, base_rows) = Scan::load(head, base).await?;
    let mut asked = match queries {
        Some(queries) => Some(Scan::load(head, queries).await?.0),
        None => None,
    };
    if let (Some(asked), Some(held)) = (asked.as_ref().and_then(|asked| asked.dims), held.dims)
        && asked != held
    {
        let (first, second) =
            (&queries.unwrap_or(base).reading.layout.table, &base.reading.layout.table);
        return exec_err!("{function}: {first} has {asked} dimensions, but {second} has {held}.");
    }
    if base.reading.standardizes {
        let readings =
            [base].into_iter().chain(queries).map(|source| source.reading.clone()).collect();
        let finite_rows = base_rows - held.totals.unusable_rows;
        let (totals, scaling) =
            Standardize::inputs(head, readings, finite_rows, held.dims.unwrap_or(1)).await?;
        held.scaling = scaling;
        for totals in totals {
            [&mut held]
                .into_iter()
                .chain(&mut asked)
                .zip(totals)
                .for_each(|(side, more)| side.totals.add(more));
        }
    }
    let sides = [&held].into_iter().chain(&asked);
    base.reading.warn_of_unusable(sides.map(|side| side.totals.unusable_rows).sum());
    Ok((held, asked))
}
