//! What all the rows of a call must have in common, though only reading them can tell.

use datafusion::common::{Result, exec_err};
use pknn_udfs::{Features, SHARE_A_VOCABULARY, check_dims};
use serde::{Deserialize, Serialize};

use super::Reading;

/// The length of a vector, which all the others must share.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Length {
    pub dims: usize,
    pub row: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Dimensions {
    /// Of the first vector.
    length: Option<Length>,
    /// The first z, of points that are measured without theirs.
    height: Option<f64>,
}

impl Dimensions {
    /// Unknown until a vector has been seen.
    pub(super) fn dims(&self, reading: &Reading) -> Option<usize> {
        match &reading.layout.features {
            Features::Scalars(columns) => Some(columns.len()),
            Features::Point(_, height) => Some(height.dims()),
            _ => self.length.as_ref().map(|length| length.dims),
        }
    }

    /// Adds what was seen in other rows of the same input.
    pub(super) fn merge(&mut self, other: Self, reading: &Reading) -> Result<()> {
        self.expect_height_of(&other, reading)?;
        other.length.map_or(Ok(()), |length| self.expect_length(length, reading))
    }

    pub(super) fn expect_height_of(&mut self, other: &Self, reading: &Reading) -> Result<()> {
        other.height.map_or(Ok(()), |z| self.expect_height(z, reading))
    }

    pub(super) fn expect_height(&mut self, z: f64, reading: &Reading) -> Result<()> {
        match *self.height.get_or_insert(z) {
            first if first == z => Ok(()),
            first => exec_err!(
                "{}: the points in '{}' differ in z, as {first} and {z} do.\nPass use_z => true to measure in three dimensions, or use_z => false to measure on the plane.",
                reading.layout.function,
                reading.feature_name(0)
            ),
        }
    }

    pub(super) fn expect_length(&mut self, length: Length, reading: &Reading) -> Result<()> {
        let (function, name) = (&reading.layout.function, reading.feature_name(0));
        let (Length { dims, row }, is_sparse) = (&length, reading.layout.features.is_sparse());
        match &self.length {
            Some(first) if first.dims == *dims => Ok(()),
            Some(first) if is_sparse => exec_err!(
                "{function}: the sparse vectors in '{name}' differ in size: {} has {}, and {row} has {dims}.{}",
                first.row,
                first.dims,
                reading.vocabulary_advice()
            ),
            Some(first) if reading.metric.counts_bits() => exec_err!(
                "{function}: the values in '{name}' differ in length: {} has {} bits, and {row} has {dims}.",
                first.row,
                first.dims
            ),
            Some(first) => exec_err!(
                "{function}: the lists in '{name}' differ in length: {} has {} numbers, and {row} has {dims}.",
                first.row,
                first.dims
            ),
            None => match check_dims(reading.metric, *dims) {
                Err(why) if !is_sparse => exec_err!("{function}: in '{name}' of {row}, {why}."),
                _ => {
                    self.length = Some(length);
                    Ok(())
                }
            },
        }
    }
}

impl Reading {
    /// Follows a sentence about sizes that differ.
    pub fn vocabulary_advice(&self) -> String {
        match self.layout.features.is_sparse() {
            true => {
                format!(" If they count terms, their vocabularies differ. {SHARE_A_VOCABULARY}")
            }
            false => String::new(),
        }
    }
}
