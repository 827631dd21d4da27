//! Embeds rows whose features are final, and keeps them for the next step.

use arrow::array::UInt32Array;
use datafusion::common::hash_utils::create_hashes;
use datafusion::error::Result;
use datafusion::physical_plan::repartition::REPARTITION_RANDOM_STATE;
use pknn_kernels::metric::sphere;
use pknn_kernels::points::SparseMatrix;
use pknn_kernels::random::hash;
use pknn_kernels::{Metric, normalize};
use serde::{Deserialize, Serialize};

use super::coordinates::Values;
use super::sparse::SparseValues;
use super::{Payload, Reading, Role, Rows};
use crate::runtime::{Counter, Mailbox, Partition, concat_blocks, mailbox};

pub(crate) const ROWS: Counter = Counter("rows");
pub(crate) const UNUSABLE_ROWS: Counter = Counter("unusable_rows");

/// One in [`THINNING`] of the base's rows, so that sampling need not read spilled rows back.
pub(crate) const THINNED: Mailbox<Rows> = mailbox!("thinned");
pub(crate) const THINNING: u64 = 256;
/// Rows that can have no neighbour, if the result lists them. Their numbers are provisional.
pub(crate) const UNMATCHED: Mailbox<Payload> = mailbox!("unmatched");

/// Their numbers are provisional.
pub(crate) fn unusable(role: Role) -> Mailbox<Payload> {
    mailbox!("unusable").part(role as u32)
}

/// Thinned rows wait until there are this many bytes of them.
const THINNED_BLOCK_BYTES: usize = 16 << 10;

/// The usable rows that a partition holds.
pub(crate) fn scanned(role: Role) -> Mailbox<Rows> {
    mailbox!("scanned").cell(role as u32)
}

/// The sizes of the usable rows, and counts of the others.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub rows: u64,
    pub bytes: u64,
    pub weight: u64,
    /// The coordinates that the rows list.
    pub values: u64,
    pub payload_bytes: u64,
    /// Of the lines and polygons.
    pub shape_bytes: u64,
    pub unusable_rows: u64,
    pub filtered_rows: u64,
}

impl Totals {
    pub fn add(&mut self, other: Self) {
        self.rows += other.rows;
        self.bytes += other.bytes;
        self.weight += other.weight;
        self.values += other.values;
        self.payload_bytes += other.payload_bytes;
        self.shape_bytes += other.shape_bytes;
        self.unusable_rows += other.unusable_rows;
        self.filtered_rows += other.filtered_rows;
    }
}

pub(crate) struct Intake<'a> {
    partition: &'a Partition<'a>,
    pub reading: &'a Reading,
    thinned: Vec<Rows>,
    totals: Totals,
}

impl<'a> Intake<'a> {
    pub fn new(partition: &'a Partition, reading: &'a Reading) -> Self {
        Self { partition, reading, thinned: Vec::new(), totals: Totals::default() }
    }

    /// Returns the `usable` rows, which are listed in order.
    pub fn drop_unusable(&mut self, rows: Rows, usable: Vec<u32>) -> Result<Rows> {
        self.partition.count(UNUSABLE_ROWS, rows.len() - usable.len());
        self.totals.unusable_rows += (rows.len() - usable.len()) as u64;
        match self.reading.keeps_unusable {
            true => self.set_aside(rows, usable, Some(unusable(self.reading.role))),
            false => self.drop_unmatched(rows, usable),
        }
    }

    /// Returns the `matchable` rows, which are listed in order.
    pub fn drop_unmatched(&self, rows: Rows, matchable: Vec<u32>) -> Result<Rows> {
        self.set_aside(rows, matchable, self.reading.keeps_unmatched.then_some(UNMATCHED))
    }

    fn set_aside(
        &self,
        rows: Rows,
        matchable: Vec<u32>,
        others_go: Option<Mailbox<Payload>>,
    ) -> Result<Rows> {
        if matchable.len() == rows.len() {
            return Ok(rows);
        }
        if let Some(mailbox) = others_go {
            let mut listed = matchable.iter().peekable();
            let others = (0..rows.len() as u32).filter(|row| listed.next_if_eq(&row).is_none());
            self.partition
                .keep(mailbox, &rows.payload.take(&UInt32Array::from_iter_values(others))?)?;
        }
        rows.take(matchable)
    }

    pub fn accept(&mut self, rows: Rows) -> Result<()> {
        let rows = self.embed(rows)?;
        if rows.len() == 0 {
            return Ok(());
        }
        self.partition.count(ROWS, rows.len());
        self.totals.rows += rows.len() as u64;
        self.totals.bytes += rows.bytes() as u64;
        self.totals.weight += rows.weight();
        self.totals.values += rows.coordinates.value_count() as u64;
        self.totals.shape_bytes += rows.coordinates.shape_bytes(0..rows.len()) as u64;
        self.totals.payload_bytes += rows.payload.bytes() as u64;
        self.partition.keep(scanned(self.reading.role), &rows)?;
        if self.reading.role == Role::Base { self.thin(&rows) } else { Ok(()) }
    }

    fn embed(&mut self, mut rows: Rows) -> Result<Rows> {
        let dims = rows.coordinates.dims();
        let usable = match (self.reading.metric, &mut rows.coordinates.values) {
            (Metric::Haversine, Values::F64(values)) if self.reading.has_unit_vectors => {
                let coordinates = values.as_chunks().0.iter();
                *values =
                    coordinates.flat_map(|&[lon, lat]| sphere::unit_vector(lon, lat)).collect();
                return Ok(rows);
            }
            (Metric::Haversine, Values::F64(values)) => {
                *values = sphere::embed_all(values.as_chunks().0).into();
                return Ok(rows);
            }
            (Metric::Cosine, Values::F64(values)) => {
                let mut units = values.to_vec();
                let usable = positions(units.chunks_exact_mut(dims).map(normalize));
                *values = units.into();
                usable
            }
            (Metric::Cosine, Values::F32(values)) => {
                positions(values.chunks_exact(dims).map(|row| row.iter().any(|&x| x != 0.0)))
            }
            (Metric::Cosine, Values::Sparse(sparse)) => {
                let mut units = SparseMatrix::of(sparse.rows().rows(), sparse.rows().dims());
                let usable =
                    positions((0..units.view().len()).map(|row| normalize(units.values_mut(row))));
                *sparse = SparseValues::new(units);
                usable
            }
            (Metric::Jaccard, Values::Sparse(sparse)) => {
                let mut sets = SparseMatrix::of(sparse.rows().rows(), sparse.rows().dims());
                (0..sets.view().len()).for_each(|row| sets.values_mut(row).fill(1.0));
                *sparse = SparseValues::new(sets);
                return Ok(rows);
            }
            _ => return Ok(rows),
        };
        self.drop_unusable(rows, usable)
    }

    fn thin(&mut self, rows: &Rows) -> Result<()> {
        let keys = sample_keys(rows, self.reading.seed)?;
        let chosen = positions(keys.into_iter().map(|key| key <= u64::MAX / THINNING));
        if !chosen.is_empty() {
            let mut rows = rows.take(chosen)?;
            rows.coordinates.shapes = None;
            self.thinned.push(rows);
        }
        if self.thinned.iter().map(Rows::bytes).sum::<usize>() >= THINNED_BLOCK_BYTES {
            self.partition.keep(THINNED, &concat_blocks(std::mem::take(&mut self.thinned))?)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Totals> {
        if !self.thinned.is_empty() {
            self.partition.keep(THINNED, &concat_blocks(self.thinned)?)?;
        }
        Ok(self.totals)
    }
}

fn positions(flags: impl Iterator<Item = bool>) -> Vec<u32> {
    (0..).zip(flags).filter_map(|(position, flag)| flag.then_some(position)).collect()
}

/// A uniform number for each row; a sample is the rows whose numbers are lowest.
pub(crate) fn sample_keys(rows: &Rows, seed: u64) -> Result<Vec<u64>> {
    let (mut keys, dims) = (vec![0; rows.len()], rows.coordinates.dims());
    create_hashes([rows.payload.ids()], REPARTITION_RANDOM_STATE.random_state(), &mut keys)?;
    // Ids may repeat, so the first coordinate counts too.
    for (row, key) in keys.iter_mut().enumerate() {
        let first = match &rows.coordinates.values {
            Values::F64(values) => values[row * dims],
            Values::F32(values) => values[row * dims].into(),
            Values::Sparse(sparse) => sparse.spots[row],
        };
        *key = hash(*key ^ seed, first.to_bits());
    }
    Ok(keys)
}
