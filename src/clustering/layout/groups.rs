//! Gathers each group on one lane, and finds those that are too large to stay there.

use std::collections::HashMap;

use arrow::array::UInt32Array;
use datafusion::error::Result;
use pknn_kernels::ZScores;
use serde::{Deserialize, Serialize};

use super::{Buckets, LargeGroup};
use crate::input::{
    Numbering, Role, Rows, SCALINGS, drain_scanned, read_scalings, row_keys, scanned,
};
use crate::lanes::{Lane, Mailbox, Step, Topic};

/// Each bucket is a part of these two. In [`SCALINGS`], bucket `b` is part `b + 1`.
const GATHERED: Mailbox<Rows> = Mailbox::new(Topic::Gathered);
const SMALL: Mailbox<Rows> = Mailbox::new(Topic::SmallGroups);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Gather {
    pub(super) buckets: Buckets,
    pub(super) numbering: Option<Numbering>,
}

impl Step for Gather {
    const NAME: &str = "GatherGroupsExec";
    type Report = ();

    fn run(&self, lane: &Lane) -> Result<()> {
        let buckets = self.buckets;
        for rows in drain_scanned(lane, Role::Base, self.numbering.as_ref(), buckets.dealt_bytes) {
            let rows = rows?;
            for (bucket, members) in rows.places.by_bucket(buckets.count) {
                lane.send(
                    buckets.lane_of(bucket),
                    GATHERED.part(bucket as u32),
                    &rows.take(members)?,
                )?;
            }
        }
        for scalings in lane.drain_chunks(SCALINGS, buckets.dealt_bytes) {
            let scalings = scalings?;
            for (bucket, members) in scalings.by_bucket(buckets.count) {
                let scalings = scalings.take(&UInt32Array::from(members))?;
                lane.send(buckets.lane_of(bucket), SCALINGS.part(bucket as u32 + 1), &scalings)?;
            }
        }
        Ok(())
    }
}

/// Counts the groups' rows, and puts those of large groups back among the scanned ones.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Census {
    pub(super) buckets: Buckets,
    /// Of a small group.
    pub(super) most_rows: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct CensusReport {
    pub(super) large: Vec<LargeGroup>,
    /// These two are of the small groups.
    pub(super) fingerprint: u64,
    pub(super) fullest_bucket: usize,
}

impl Census {
    fn large_groups(&self, lane: &Lane, bucket: u32) -> Result<HashMap<Vec<u8>, u64>> {
        let mut sizes = HashMap::new();
        for rows in lane.read(GATHERED.part(bucket)) {
            let (places, mut first) = (rows?.places, 0);
            while first < places.len() {
                let end = places.run_end(first..places.len());
                *sizes.entry(places.key(first).to_vec()).or_default() += (end - first) as u64;
                first = end;
            }
        }
        sizes.retain(|_, rows| *rows > self.most_rows);
        Ok(sizes)
    }
}

impl Step for Census {
    const NAME: &str = "CountGroupsExec";
    type Report = CensusReport;

    fn run(&self, lane: &Lane) -> Result<CensusReport> {
        let mut report = CensusReport::default();
        for bucket in self.buckets.of_lane(lane) {
            let (large, mut bytes) = (self.large_groups(lane, bucket)?, 0);
            for rows in lane.drain_chunks(GATHERED.part(bucket), self.buckets.dealt_bytes) {
                let rows = rows?;
                let (leaving, staying): (Vec<_>, Vec<_>) = (0..rows.len() as u32)
                    .partition(|&row| large.contains_key(rows.places.key(row as usize)));
                if !leaving.is_empty() {
                    lane.keep(scanned(Role::Base), &rows.subset(leaving)?)?;
                }
                if !staying.is_empty() {
                    let rows = rows.subset(staying)?;
                    report.fingerprint =
                        row_keys(&rows)?.into_iter().fold(report.fingerprint, u64::wrapping_add);
                    bytes += rows.weight() as usize;
                    lane.keep(SMALL.part(bucket), &rows)?;
                }
            }
            report.fullest_bucket = report.fullest_bucket.max(bytes);
            if !large.is_empty() {
                let mut scalings = read_scalings(lane, bucket + 1)?;
                report.large.extend(large.into_iter().map(|(key, rows)| LargeGroup {
                    scaling: scalings.remove(&key),
                    key,
                    rows,
                    fingerprint: 0,
                }));
            }
        }
        Ok(report)
    }
}

/// The groups that are one chunk each.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(in crate::clustering) struct SmallGroups(pub(super) Buckets);

/// The small groups of one bucket.
pub(in crate::clustering) struct Bucket {
    /// By group, and then by key.
    pub rows: Rows,
    pub keys: Vec<u64>,
    pub scalings: HashMap<Vec<u8>, ZScores>,
}

impl SmallGroups {
    pub fn drain(self, lane: &Lane) -> impl Iterator<Item = Result<Bucket>> {
        self.0.of_lane(lane).filter(|&bucket| lane.holds(SMALL.part(bucket))).map(|bucket| {
            let rows = lane.take_all(SMALL.part(bucket))?;
            let (keys, places) = (row_keys(&rows)?, &rows.places);
            let mut order: Vec<_> = (0..rows.len())
                .map(|row| (places.group_hash(row), places.key(row), keys[row], row as u32))
                .collect();
            order.sort_unstable();
            let (keys, order) = order.into_iter().map(|(_, _, key, row)| (key, row)).unzip();
            Ok(Bucket { rows: rows.take(order)?, keys, scalings: read_scalings(lane, bucket + 1)? })
        })
    }
}
