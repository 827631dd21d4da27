//! Fills holes, turns features into z-scores and encodes categories, by the statistics of the base's rows.
//!
//! Without groups, the coordinator adds up each pass. Groups may be too many for that, so each is
//! gathered on one partition, in *buckets* whose statistics fit its workspace.

use std::collections::HashMap;
use std::iter::repeat;

use arrow::array::LargeBinaryArray;
use datafusion::error::Result;
use pknn_kernels::{Scaling, ZScores};
use serde::{Deserialize, Serialize};

use super::coordinates::Values;
use super::intake::{Intake, Totals};
use super::{Coordinates, Encoding, Reading, Role, Rows};
use crate::runtime::{Buckets, Coordinator, Mailbox, Partition, Step, Workspace, mailbox};

/// What a group's statistics take.
const BYTES_PER_FEATURE: u64 = 64;
const BYTES_PER_GROUP: u64 = 160;

/// If the reading keeps them: each group's means and then deviations or NaN, as the coordinates of one row.
pub(crate) const SCALINGS: Mailbox<Coordinates> = mailbox!("scalings");

/// Usable rows, as they were read.
pub(super) fn unscaled(role: Role) -> Mailbox<Rows> {
    mailbox!("unscaled").cell(role as u32)
}

/// The same, with a part for each bucket.
fn gathered(role: Role) -> Mailbox<Rows> {
    mailbox!("gathered").cell(role as u32)
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Standardize {
    readings: Vec<Reading>,
    encoding: Encoding,
    phase: Phase,
}

#[derive(Debug, Serialize, Deserialize)]
enum Phase {
    Measure(Scaling),
    Rescale(ZScores),
    Gather(Buckets, Workspace),
    RescaleGroups(Buckets),
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Outcome {
    measured: Option<Scaling>,
    /// For each reading.
    totals: Vec<Totals>,
}

impl Standardize {
    /// Returns each partition's totals for each reading, and the scaling if all rows share one.
    pub(super) async fn inputs(
        coordinator: &Coordinator,
        readings: Vec<Reading>,
        encoding: &Encoding,
        base_rows: u64,
        dims: usize,
    ) -> Result<(Vec<Vec<Totals>>, Option<ZScores>)> {
        let step = |phase| Self { readings: readings.clone(), encoding: encoding.clone(), phase };
        let needs_statistics = dims > 0 && (readings[0].standardizes || readings[0].layout.fills);
        // With no base there are no statistics, just as for a group that the base lacks.
        let last = if !needs_statistics {
            Phase::Rescale(ZScores::default())
        } else if readings[0].layout.groups.is_empty() && base_rows > 0 {
            let mut scaling = Scaling::new(dims);
            for _ in 0..Scaling::PASSES {
                let outcomes = coordinator.run(step(Phase::Measure(scaling.clone()))).await?;
                outcomes
                    .iter()
                    .flat_map(|outcome| &outcome.measured)
                    .for_each(|part| scaling.merge(part));
                scaling.finish_pass();
            }
            Phase::Rescale(z_scores(&scaling, &readings[0]))
        } else {
            let workspace =
                coordinator.claim(Workspace::ROOMY, Workspace::LEAST, "standardize").await?;
            let most_bytes = base_rows * (BYTES_PER_GROUP + dims as u64 * BYTES_PER_FEATURE);

            let buckets = workspace.buckets_for(2 * most_bytes, coordinator.partitions());
            coordinator.run(step(Phase::Gather(buckets, workspace))).await?;
            Phase::RescaleGroups(buckets)
        };
        let shared = match &last {
            Phase::Rescale(scaling) if needs_statistics => Some(scaling.clone()),
            _ => None,
        };
        let outcomes = coordinator.run(step(last)).await?;
        Ok((outcomes.into_iter().map(|outcome| outcome.totals).collect(), shared))
    }

    fn rescale<'a>(
        &self,
        partition: &Partition,
        intake: &mut Intake,
        mailbox: impl Fn(Role) -> Mailbox<Rows>,
        scaling_of: impl Fn(&[u8]) -> Option<&'a ZScores>,
    ) -> Result<()> {
        for rows in partition.drain(mailbox(intake.reading.role)) {
            let rows = rows?;
            let matchable = (0..rows.len() as u32)
                .filter(|&row| scaling_of(rows.coordinates.key(row as usize)).is_some())
                .collect();
            let mut rows = intake.drop_unmatched(rows, matchable)?;
            let (mut scores, mut usable) =
                (rows.coordinates.points(&mut Vec::new()).values().to_vec(), Vec::new());
            for (row, point) in scores.chunks_exact_mut(rows.coordinates.dims()).enumerate() {
                if let Some(scaling) = scaling_of(rows.coordinates.key(row))
                    && intake.reading.rescale(scaling, &rows.payload, row, point)?
                {
                    usable.push(row as u32);
                }
            }
            rows.coordinates.values = Values::F64(scores.into());
            let rows = intake.drop_unusable(rows, usable)?;
            self.encode(rows, intake)?;
        }
        Ok(())
    }

    fn encode(&self, rows: Rows, intake: &mut Intake) -> Result<()> {
        if self.encoding.columns() == 0 {
            return intake.accept(rows);
        }
        for piece in Vec::from_iter(0..rows.len() as u32)
            .chunks(self.encoding.rows_at_once(rows.coordinates.dims()))
        {
            let (mut piece, mut values) = (rows.subset(piece.to_vec())?, Vec::new());
            piece
                .coordinates
                .points(&mut Vec::new())
                .rows()
                .for_each(|row| self.encoding.encode(row, &mut values));
            piece.coordinates.values = Values::F64(values.into());
            intake.accept(piece)?;
        }
        Ok(())
    }

    fn gather(&self, partition: &Partition, buckets: Buckets, workspace: Workspace) -> Result<()> {
        for role in self.readings.iter().map(|reading| reading.role) {
            for rows in partition.drain_chunks(unscaled(role), workspace.chunk_bytes()) {
                let (rows, to) = (rows?, buckets.parts_of(gathered(role)));
                partition
                    .scatter(rows.coordinates.buckets(buckets), to, |members| rows.take(members))?;
            }
        }
        Ok(())
    }
}

impl Step for Standardize {
    const NAME: &str = "StandardizeExec";
    type Report = Outcome;

    fn run(&self, partition: &Partition) -> Result<Outcome> {
        let mut intakes: Vec<_> =
            self.readings.iter().map(|reading| Intake::new(partition, reading)).collect();
        let mut measured = None;
        match &self.phase {
            Phase::Measure(so_far) => {
                let scaling = measured.insert(so_far.clone());
                for rows in partition.read(unscaled(Role::Base)) {
                    let coordinates = rows?.coordinates;
                    for (row, point) in coordinates.points(&mut Vec::new()).rows().enumerate() {
                        scaling.add(point, coordinates.weight(row));
                    }
                }
            }
            Phase::Rescale(scaling) => {
                intakes.iter_mut().try_for_each(|intake| {
                    self.rescale(partition, intake, unscaled, |_| Some(scaling))
                })?;
            }
            &Phase::Gather(buckets, workspace) => self.gather(partition, buckets, workspace)?,
            Phase::RescaleGroups(buckets) => {
                for part in buckets.owned_by(partition.id) {
                    let groups = measure_groups(partition, part, &self.readings[0])?;
                    if self.readings[0].keeps_scalings && !groups.is_empty() {
                        partition.keep(SCALINGS, &as_coordinates(&groups))?;
                    }
                    intakes.iter_mut().try_for_each(|intake| {
                        self.rescale(
                            partition,
                            intake,
                            |role| gathered(role).part(part),
                            |key| groups.get(key),
                        )
                    })?;
                }
            }
        }
        Ok(Outcome {
            measured,
            totals: intakes.into_iter().map(Intake::finish).collect::<Result<_>>()?,
        })
    }
}

fn z_scores(scaling: &Scaling, reading: &Reading) -> ZScores {
    let mut scores = scaling.z_scores(&reading.roundings);
    scores.deviations.retain(|_| reading.standardizes);
    scores
}

fn measure_groups(
    partition: &Partition,
    part: u32,
    reading: &Reading,
) -> Result<HashMap<Vec<u8>, ZScores>> {
    let mut groups: HashMap<Vec<u8>, Scaling> = HashMap::new();
    for _ in 0..Scaling::PASSES {
        for rows in partition.read(gathered(Role::Base).part(part)) {
            let rows = rows?;
            for (row, point) in rows.coordinates.points(&mut Vec::new()).rows().enumerate() {
                let (key, weight) = (rows.coordinates.key(row), rows.coordinates.weight(row));
                let dims = point.len() - reading.layout.categorical.len();
                match groups.get_mut(key) {
                    Some(scaling) => scaling.add(point, weight),
                    None => {
                        groups.entry(key.into()).or_insert(Scaling::new(dims)).add(point, weight)
                    }
                }
            }
        }
        groups.values_mut().for_each(Scaling::finish_pass);
    }
    Ok(groups.into_iter().map(|(key, scaling)| (key, z_scores(&scaling, reading))).collect())
}

fn as_coordinates(groups: &HashMap<Vec<u8>, ZScores>) -> Coordinates {
    let values = groups.values().flat_map(|ZScores { means, deviations }| {
        means.iter().chain(deviations).chain(repeat(&f64::NAN)).take(2 * means.len())
    });
    Coordinates {
        shapes: None,
        weights: None,
        values: Values::F64(values.copied().collect()),
        keys: Some(LargeBinaryArray::from_iter_values(groups.keys())),
        len: groups.len(),
    }
}

/// Reads by group what was kept in [`SCALINGS`].
pub(crate) fn read_scalings(
    partition: &Partition,
    mailbox: Mailbox<Coordinates>,
) -> Result<HashMap<Vec<u8>, ZScores>> {
    let mut groups = HashMap::new();
    for coordinates in partition.read(mailbox) {
        let coordinates = coordinates?;
        for (row, values) in coordinates.points(&mut Vec::new()).rows().enumerate() {
            let (means, deviations) = values.split_at(values.len() / 2);
            let deviations = deviations.iter().copied().filter(|it| !it.is_nan()).collect();
            let scaling = ZScores { means: means.to_vec(), deviations };
            groups.insert(coordinates.key(row).to_vec(), scaling);
        }
    }
    Ok(groups)
}
