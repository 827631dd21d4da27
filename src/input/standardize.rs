//! Turns features into z-scores, by the statistics of the base's rows.
//!
//! Without groups, the head adds up each pass. Groups may be too many for that, so each is
//! gathered on one lane, in *buckets* whose statistics fit its workspace.

use std::collections::HashMap;

use datafusion::error::Result;
use pknn_kernels::pivots::rows_by_pivot;
use pknn_kernels::{MAX_MAGNITUDE, Scaling};
use serde::{Deserialize, Serialize};

use super::intake::{Intake, Totals};
use super::places::Coordinates;
use super::{Reading, Role, Rows};
use crate::lanes::{Head, Lane, LaneId, Mailbox, Step, Topic, Workspace};

const MAX_BUCKETS: u64 = 16_384;
/// What a group's statistics take.
const BYTES_PER_FEATURE: u64 = 64;
const BYTES_PER_GROUP: u64 = 160;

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
    Rescale(Scaling),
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
    /// Returns each lane's totals for each reading.
    pub(super) async fn inputs(
        head: &Head,
        readings: Vec<Reading>,
        base_rows: u64,
        dims: usize,
    ) -> Result<Vec<Vec<Totals>>> {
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
            Phase::Rescale(scaling)
        } else {
            let workspace = head.claim(Workspace::ROOMY, Workspace::LEAST, "standardize").await?;
            let most_bytes = base_rows * (BYTES_PER_GROUP + dims as u64 * BYTES_PER_FEATURE);
            let lanes = head.lanes();
            let buckets = ((2 * most_bytes / workspace.0 as u64).min(MAX_BUCKETS) as usize + 1)
                .next_multiple_of(lanes);
            head.run(step(Phase::Gather { buckets, lanes, workspace })).await?;
            Phase::RescaleGroups { buckets, lanes }
        };
        Ok(head.run(step(last)).await?.into_iter().map(|outcome| outcome.totals).collect())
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
                let bucket = |row| (rows.places.group_hash(row) % buckets as u64) as u32;
                let members =
                    rows_by_pivot(&(0..rows.len()).map(bucket).collect::<Vec<_>>(), buckets);
                for (bucket, members) in
                    members.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty())
                {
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
                    features(&rows?).for_each(|row| scaling.add(row));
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
                    let groups = measure_groups(lane, part)?;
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

/// Rows that are to be standardized are never narrow.
fn features(rows: &Rows) -> impl Iterator<Item = &[f64]> {
    let values: &[f64] = match &rows.places.coordinates {
        Coordinates::Wide(values) => values,
        Coordinates::Narrow(_) => &[],
    };
    values.chunks_exact(rows.places.dims())
}

fn measure_groups(lane: &Lane, part: u32) -> Result<HashMap<Vec<u8>, Scaling>> {
    let mut groups: HashMap<Vec<u8>, Scaling> = HashMap::new();
    for _ in 0..Scaling::PASSES {
        for rows in lane.read(unscaled(Role::Base).part(part)) {
            let rows = rows?;
            for (row, point) in features(&rows).enumerate() {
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
    Ok(groups)
}

fn rescale<'a>(
    lane: &Lane,
    intake: &mut Intake,
    part: u32,
    scaling_of: impl Fn(&[u8]) -> Option<&'a Scaling>,
) -> Result<()> {
    for rows in lane.drain(unscaled(intake.reading.role).part(part)) {
        let mut rows = rows?;
        let mut scores: Vec<f64> = features(&rows).flatten().copied().collect();
        let mut matchable = Vec::with_capacity(rows.len());
        for (row, point) in scores.chunks_exact_mut(rows.places.dims()).enumerate() {
            let Some(scaling) = scaling_of(rows.places.key(row)) else { continue };
            scaling.apply(point);
            if let Some(axis) = point.iter().position(|score| score.abs() > MAX_MAGNITUDE) {
                let why = format!("distances overflow beyond a z-score of {MAX_MAGNITUDE:e}");
                return intake.reading.refuse(
                    &rows.labels,
                    row,
                    axis,
                    "far outside the base",
                    &why,
                );
            }
            matchable.push(row as u32);
        }
        rows.places.coordinates = Coordinates::Wide(scores.into());
        intake.accept(intake.drop_unmatched(rows, matchable)?)?;
    }
    Ok(())
}
