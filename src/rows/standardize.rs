//! Turns features into z-scores, by the statistics of the base's rows.
//!
//! Without groups, the coordinator adds up each pass. Groups may be too many for that, so each is
//! gathered on one partition, in *buckets* whose statistics fit its workspace.

use std::collections::HashMap;

use arrow::array::LargeBinaryArray;
use datafusion::error::Result;
use pknn_kernels::{Scaling, ZScores};
use serde::{Deserialize, Serialize};

use super::coordinates::Values;
use super::intake::{Intake, Totals};
use super::{Coordinates, Reading, Role, Rows};
use crate::runtime::{Buckets, Coordinator, Mailbox, Partition, Step, Workspace, mailbox};

/// What a group's statistics take.
const BYTES_PER_FEATURE: u64 = 64;
const BYTES_PER_GROUP: u64 = 160;

/// If the reading keeps them: each group's means and then deviations, as the coordinates of one row.
pub(crate) const SCALINGS: Mailbox<Coordinates> = mailbox!("scalings");

/// Rows with finite features.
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
        base_rows: u64,
        dims: usize,
    ) -> Result<(Vec<Vec<Totals>>, Option<ZScores>)> {
        let step = |phase| Self { readings: readings.clone(), phase };
        // With no base there are no statistics, just as for a group that the base lacks.
        let last = if readings[0].layout.groups.is_empty() && base_rows > 0 {
            let mut scaling = Scaling::new(dims);
            for _ in 0..Scaling::PASSES {
                let outcomes = coordinator.run(step(Phase::Measure(scaling.clone()))).await?;
                outcomes
                    .iter()
                    .flat_map(|outcome| &outcome.measured)
                    .for_each(|part| scaling.merge(part));
                scaling.finish_pass();
            }
            Phase::Rescale(scaling.z_scores(&readings[0].roundings))
        } else {
            let workspace =
                coordinator.claim(Workspace::ROOMY, Workspace::LEAST, "standardize").await?;
            let most_bytes = base_rows * (BYTES_PER_GROUP + dims as u64 * BYTES_PER_FEATURE);

            let buckets = workspace.buckets_for(2 * most_bytes, coordinator.partitions());
            coordinator.run(step(Phase::Gather(buckets, workspace))).await?;
            Phase::RescaleGroups(buckets)
        };
        let shared = if let Phase::Rescale(scaling) = &last { Some(scaling.clone()) } else { None };
        let outcomes = coordinator.run(step(last)).await?;
        Ok((outcomes.into_iter().map(|outcome| outcome.totals).collect(), shared))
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
                    rows?
                        .coordinates
                        .points(&mut Vec::new())
                        .rows()
                        .for_each(|row| scaling.add(row));
                }
            }
            Phase::Rescale(scaling) => {
                intakes.iter_mut().try_for_each(|intake| {
                    rescale(partition, intake, unscaled, |_| Some(scaling))
                })?;
            }
            &Phase::Gather(buckets, workspace) => self.gather(partition, buckets, workspace)?,
            Phase::RescaleGroups(buckets) => {
                for part in buckets.owned_by(partition.id) {
                    let groups = measure_groups(partition, part, &self.readings[0].roundings)?;
                    if self.readings[0].keeps_scalings && !groups.is_empty() {
                        partition.keep(SCALINGS, &as_coordinates(&groups))?;
                    }
                    intakes.iter_mut().try_for_each(|intake| {
                        rescale(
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

fn measure_groups(
    partition: &Partition,
    part: u32,
    roundings: &[f64],
) -> Result<HashMap<Vec<u8>, ZScores>> {
    let mut groups: HashMap<Vec<u8>, Scaling> = HashMap::new();
    for _ in 0..Scaling::PASSES {
        for rows in partition.read(gathered(Role::Base).part(part)) {
            let rows = rows?;
            for (row, point) in rows.coordinates.points(&mut Vec::new()).rows().enumerate() {
                let key = rows.coordinates.key(row);
                match groups.get_mut(key) {
                    Some(scaling) => scaling.add(point),
                    None => {
                        groups.entry(key.into()).or_insert(Scaling::new(point.len())).add(point)
                    }
                }
            }
        }
        groups.values_mut().for_each(Scaling::finish_pass);
    }
    Ok(groups.into_iter().map(|(key, scaling)| (key, scaling.z_scores(roundings))).collect())
}

fn as_coordinates(groups: &HashMap<Vec<u8>, ZScores>) -> Coordinates {
    let values =
        groups.values().flat_map(|scaling| scaling.means.iter().chain(&scaling.deviations));
    Coordinates {
        shapes: None,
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
            let scaling = ZScores { means: means.to_vec(), deviations: deviations.to_vec() };
            groups.insert(coordinates.key(row).to_vec(), scaling);
        }
    }
    Ok(groups)
}

fn rescale<'a>(
    partition: &Partition,
    intake: &mut Intake,
    mailbox: impl Fn(Role) -> Mailbox<Rows>,
    scaling_of: impl Fn(&[u8]) -> Option<&'a ZScores>,
) -> Result<()> {
    for rows in partition.drain(mailbox(intake.reading.role)) {
        let mut rows = rows?;
        let mut scores = rows.coordinates.points(&mut Vec::new()).values().to_vec();
        let mut matchable = Vec::with_capacity(rows.len());
        for (row, point) in scores.chunks_exact_mut(rows.coordinates.dims()).enumerate() {
            let Some(scaling) = scaling_of(rows.coordinates.key(row)) else { continue };
            intake.reading.rescale(scaling, &rows.payload, row, point)?;
            matchable.push(row as u32);
        }
        rows.coordinates.values = Values::F64(scores.into());
        intake.accept(intake.drop_unmatched(rows, matchable)?)?;
    }
    Ok(())
}
