//! Turns features into z-scores, by the statistics of the base's rows.
//!
//! Without groups, the head adds up each pass. Groups may be too many for that, so each is
//! gathered on one lane, in *buckets* whose statistics fit its workspace.

use std::collections::HashMap;

use arrow::array::LargeBinaryArray;
use datafusion::error::Result;
use pknn_kernels::{Scaling, ZScores};
use serde::{Deserialize, Serialize};

use super::intake::{Intake, Totals};
use super::places::Coordinates;
use super::{Places, Reading, Role, Rows};
use crate::lanes::{Head, Lane, LaneId, Mailbox, Step, Topic, Workspace};

/// What a group's statistics take.
const BYTES_PER_FEATURE: u64 = 64;
const BYTES_PER_GROUP: u64 = 160;

/// If the reading keeps them: each group's means and then deviations, as the place of one row.
pub(crate) const SCALINGS: Mailbox<Places> = Mailbox::new(Topic::Scalings);

/// Rows with finite features. Part `b + 1` is bucket `b`.
pub(super) fn unscaled(role: Role) -> Mailbox<Rows> {
    Mailbox::new(Topic::Unscaled).cell(role as u32)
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
    Gather { buckets: usize, lanes: usize, workspace: Workspace },
    RescaleGroups { buckets: usize, lanes: usize },
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Outcome {
    measured: Option<Scaling>,
    /// For each reading.
    totals: Vec<Totals>,
}

impl Standardize {
    /// Returns each lane's totals for each reading, and the scaling if all rows share one.
    pub(super) async fn inputs(
        head: &Head,
        readings: Vec<Reading>,
        base_rows: u64,
        dims: usize,
    ) -> Result<(Vec<Vec<Totals>>, Option<ZScores>)> {
        let step = |phase| Self { readings: readings.clone(), phase };
        // With no base there are no statistics, just as for a group that the base lacks.
        let last = if readings[0].layout.groups.is_empty() && base_rows > 0 {
            let mut scaling = Scaling::new(dims);
            for _ in 0..Scaling::PASSES {
                let outcomes = head.run(step(Phase::Measure(scaling.clone()))).await?;
                outcomes
                    .iter()
                    .flat_map(|outcome| &outcome.measured)
                    .for_each(|part| scaling.merge(part));
                scaling.finish_pass();
            }
            Phase::Rescale(scaling.z_scores(&readings[0].roundings))
        } else {
            let workspace = head.claim(Workspace::ROOMY, Workspace::LEAST, "standardize").await?;
            let most_bytes = base_rows * (BYTES_PER_GROUP + dims as u64 * BYTES_PER_FEATURE);
            let lanes = head.lanes();
            let buckets = workspace.buckets_for(2 * most_bytes, lanes);
            head.run(step(Phase::Gather { buckets, lanes, workspace })).await?;
            Phase::RescaleGroups { buckets, lanes }
        };
        let shared = if let Phase::Rescale(scaling) = &last { Some(scaling.clone()) } else { None };
        let outcomes = head.run(step(last)).await?;
        Ok((outcomes.into_iter().map(|outcome| outcome.totals).collect(), shared))
    }

    fn gather(
        &self,
        lane: &Lane,
        buckets: usize,
        lanes: usize,
        workspace: Workspace,
    ) -> Result<()> {
        for mailbox in self.readings.iter().map(|reading| unscaled(reading.role)) {
            for rows in lane.drain_chunks(mailbox, workspace.chunk_bytes()) {
                let rows = rows?;
                for (bucket, members) in rows.places.by_bucket(buckets) {
                    lane.send(
                        LaneId(bucket % lanes),
                        mailbox.part(bucket as u32 + 1),
                        &rows.take(members)?,
                    )?;
                }
            }
        }
        Ok(())
    }
}

impl Step for Standardize {
    const NAME: &str = "StandardizeExec";
    type Report = Outcome;

    fn run(&self, lane: &Lane) -> Result<Outcome> {
        let mut intakes: Vec<_> =
            self.readings.iter().map(|reading| Intake::new(lane, reading)).collect();
        let mut measured = None;
        match &self.phase {
            Phase::Measure(so_far) => {
                let scaling = measured.insert(so_far.clone());
                for rows in lane.read(unscaled(Role::Base)) {
                    rows?.places.points().rows().for_each(|row| scaling.add(row));
                }
            }
            Phase::Rescale(scaling) => {
                intakes
                    .iter_mut()
                    .try_for_each(|intake| rescale(lane, intake, 0, |_| Some(scaling)))?;
            }
            &Phase::Gather { buckets, lanes, workspace } => {
                self.gather(lane, buckets, lanes, workspace)?
            }
            &Phase::RescaleGroups { buckets, lanes } => {
                for part in (lane.id.0..buckets).step_by(lanes).map(|bucket| bucket as u32 + 1) {
                    let groups = measure_groups(lane, part, &self.readings[0].roundings)?;
                    if self.readings[0].keeps_scalings && !groups.is_empty() {
                        lane.keep(SCALINGS, &as_places(&groups))?;
                    }
                    intakes.iter_mut().try_for_each(|intake| {
                        rescale(lane, intake, part, |key| groups.get(key))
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

fn measure_groups(lane: &Lane, part: u32, roundings: &[f64]) -> Result<HashMap<Vec<u8>, ZScores>> {
    let mut groups: HashMap<Vec<u8>, Scaling> = HashMap::new();
    for _ in 0..Scaling::PASSES {
        for rows in lane.read(unscaled(Role::Base).part(part)) {
            let rows = rows?;
            for (row, point) in rows.places.points().rows().enumerate() {
                let key = rows.places.key(row);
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

fn as_places(groups: &HashMap<Vec<u8>, ZScores>) -> Places {
    let values =
        groups.values().flat_map(|scaling| scaling.means.iter().chain(&scaling.deviations));
    Places {
        coordinates: Coordinates::Wide(values.copied().collect()),
        keys: Some(LargeBinaryArray::from_iter_values(groups.keys())),
        len: groups.len(),
    }
}

/// The scalings in one part of [`SCALINGS`], by group.
pub(crate) fn read_scalings(lane: &Lane, part: u32) -> Result<HashMap<Vec<u8>, ZScores>> {
    let mut groups = HashMap::new();
    for places in lane.read(SCALINGS.part(part)) {
        let places = places?;
        for (row, values) in places.points().rows().enumerate() {
            let (means, deviations) = values.split_at(values.len() / 2);
            let scaling = ZScores { means: means.to_vec(), deviations: deviations.to_vec() };
            groups.insert(places.key(row).to_vec(), scaling);
        }
    }
    Ok(groups)
}

fn rescale<'a>(
    lane: &Lane,
    intake: &mut Intake,
    part: u32,
    scaling_of: impl Fn(&[u8]) -> Option<&'a ZScores>,
) -> Result<()> {
    for rows in lane.drain(unscaled(intake.reading.role).part(part)) {
        let mut rows = rows?;
        let mut scores = rows.places.points().values().to_vec();
        let mut matchable = Vec::with_capacity(rows.len());
        for (row, point) in scores.chunks_exact_mut(rows.places.dims()).enumerate() {
            let Some(scaling) = scaling_of(rows.places.key(row)) else { continue };
            intake.reading.rescale(scaling, &rows.labels, row, point)?;
            matchable.push(row as u32);
        }
        rows.places.coordinates = Coordinates::Wide(scores.into());
        intake.accept(intake.drop_unmatched(rows, matchable)?)?;
    }
    Ok(())
}
