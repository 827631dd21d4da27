//! Loads a function's inputs into the partitions.

use datafusion::common::{Result, exec_err};
use pknn_kernels::ZScores;
use serde::{Deserialize, Serialize};

use super::dimensions::Dimensions;
use super::intake::Totals;
use super::{
    Categories, Encoding, Numbering, Payload, Role, Rows, Scan, Source, Standardize, UNMATCHED,
    scanned,
};
use crate::runtime::{Coordinator, Partition};

/// What the partitions hold of one input.
pub(crate) struct Loaded {
    pub totals: Totals,
    /// Usable or not, but for those that a filter dropped.
    pub rows_read: u64,
    pub dimensions: Dimensions,
    /// Of the base.
    pub categories: Categories,
    /// The number of features, with the categories' axes; unknown if no row has a vector.
    pub dims: Option<usize>,
    /// Present if the rows' numbers are provisional.
    pub numbering: Option<Numbering>,
    /// Of a standardized or filled base without groups.
    pub scaling: Option<ZScores>,
    /// Of the texts and lists that rows carry, the one with the largest value.
    pub widest_column: Option<String>,
}

/// The queries that reached no cell: unusable ones, those of a group that the base lacks, and all
/// of them if no cells were made.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Unmatched {
    role: Role,
    numbering: Option<Numbering>,
}

impl Unmatched {
    pub fn new(base: &Loaded, queries: Option<&Loaded>) -> Self {
        let role = if queries.is_some() { Role::Queries } else { Role::Base };
        Self { role, numbering: queries.unwrap_or(base).numbering.clone() }
    }

    pub fn drain(&self, partition: &Partition) -> impl Iterator<Item = Result<Payload>> {
        let unrouted = partition.drain(scanned(self.role)).map(|rows| Ok(rows?.payload));
        partition.drain(UNMATCHED).chain(unrouted).map(|payload| {
            let mut payload = payload?;
            if let Some(numbering) = &self.numbering {
                numbering.finish(&mut payload);
            }
            Ok(payload)
        })
    }
}

/// Removes scanned rows in chunks of `bytes`, with their final numbers, until the process has none.
pub(crate) fn drain_scanned(
    partition: &Partition,
    role: Role,
    numbering: Option<&Numbering>,
    bytes: usize,
) -> impl Iterator<Item = Result<Rows>> {
    partition.drain_shared(scanned(role), bytes).map(move |rows| {
        let mut rows = rows?;
        if let Some(numbering) = numbering {
            numbering.finish(&mut rows.payload);
        }
        Ok(rows)
    })
}

pub(crate) async fn load(
    coordinator: &Coordinator,
    base: &Source,
    queries: Option<&Source>,
) -> Result<(Loaded, Option<Loaded>)> {
    let function = &base.reading.layout.function;
    let mut held = Scan::load(coordinator, base).await?;
    let mut asked = match queries {
        Some(queries) => Some(Scan::load(coordinator, queries).await?),
        None => None,
    };
    match queries {
        Some(queries) => {
            base.vocabulary.with(&queries.vocabulary).check(function, "the two inputs")?
        }
        None => base.vocabulary.check(function, "parts of the input")?,
    }
    if let Some(asked) = &asked {
        held.dimensions.expect_height_of(&asked.dimensions, &base.reading)?;
    }
    if let (Some(asked), Some(held)) = (asked.as_ref().and_then(|asked| asked.dims), held.dims)
        && asked != held
    {
        let (first, second) =
            (&queries.unwrap_or(base).reading.layout.table, &base.reading.layout.table);
        let advice = base.reading.vocabulary_advice();
        return exec_err!(
            "{function}: {first} has {asked} dimensions, but {second} has {held}.{advice}"
        );
    }
    if base.reading.is_rescaled() {
        let encoding = Encoding::new(&held.categories, base.reading.metric, queries.is_some());
        let readings =
            [base].into_iter().chain(queries).map(|source| source.reading.clone()).collect();
        let finite_rows = held.rows_read - held.totals.unusable_rows;
        let (totals, scaling) = Standardize::inputs(
            coordinator,
            readings,
            &encoding,
            finite_rows,
            held.dims.unwrap_or(1),
        )
        .await?;
        held.scaling = scaling;
        for side in [&mut held].into_iter().chain(&mut asked) {
            side.dims = side.dims.map(|dims| dims + encoding.axes());
        }
        for totals in totals {
            [&mut held]
                .into_iter()
                .chain(&mut asked)
                .zip(totals)
                .for_each(|(side, more)| side.totals.add(more));
        }
    }
    for (source, loaded) in queries.zip(asked.as_ref()).into_iter().chain([(base, &held)]) {
        source.reading.warn_of_unusable(loaded.totals.unusable_rows);
    }
    Ok((held, asked))
}
