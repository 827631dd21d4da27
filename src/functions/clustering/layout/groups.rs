//! Gathers each group on one partition, and finds those that are too large to stay there.

use std::collections::HashMap;

use datafusion::error::Result;
use pknn_kernels::Metric;
use pknn_kernels::ZScores;
use serde::{Deserialize, Serialize};

use super::LargeGroup;
use crate::rows::{
    Coordinates, Numbering, Role, Rows, SCALINGS, drain_scanned, read_scalings, row_keys, scanned,
};
use crate::runtime::{Buckets, Mailbox, Partition, Step, mailbox};

/// Each bucket is a part of these.
const GATHERED_SCALINGS: Mailbox<Coordinates> = mailbox!("gathered scalings");
const GATHERED: Mailbox<Rows> = mailbox!("gathered");
const SMALL: Mailbox<Rows> = mailbox!("small groups");

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Gather {
    pub(super) buckets: Buckets,
    pub(super) dealt_bytes: usize,
    pub(super) numbering: Option<Numbering>,
}

impl Step for Gather {
    const NAME: &str = "GatherGroupsExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        let buckets = self.buckets;
        for rows in drain_scanned(partition, Role::Base, self.numbering.as_ref(), self.dealt_bytes)
        {
            let rows = rows?;
            partition.scatter(
                rows.coordinates.buckets(buckets),
                buckets.parts_of(GATHERED),
                |members| rows.take(members),
            )?;
        }
        for scalings in partition.drain_chunks(SCALINGS, self.dealt_bytes) {
            let scalings = scalings?;
            partition.scatter(
                scalings.buckets(buckets),
                buckets.parts_of(GATHERED_SCALINGS),
                |members| scalings.take(&members.into()),
            )?;
        }
        Ok(())
    }
}

/// Counts the groups' rows, and puts those of large groups back among the scanned ones.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Census {
    pub(super) buckets: Buckets,
    pub(super) dealt_bytes: usize,
    /// Of a small group.
    pub(super) most_rows: u64,
    pub(super) metric: Metric,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct CensusReport {
    pub(super) large: Vec<LargeGroup>,
    /// These two are of the small groups.
    pub(super) fingerprint: u64,
    pub(super) fullest_bucket: usize,
}

impl Census {
    fn large_groups(&self, partition: &Partition, bucket: u32) -> Result<HashMap<Vec<u8>, u64>> {
        let mut sizes = HashMap::new();
        for rows in partition.read(GATHERED.part(bucket)) {
            let (coordinates, mut first) = (rows?.coordinates, 0);
            while first < coordinates.len() {
                let end = coordinates.run_end(first..coordinates.len());
                *sizes.entry(coordinates.key(first).to_vec()).or_default() += (end - first) as u64;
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

    fn run(&self, partition: &Partition) -> Result<CensusReport> {
        let mut report = CensusReport::default();
        for bucket in self.buckets.owned_by(partition.id) {
            let (large, mut bytes) = (self.large_groups(partition, bucket)?, 0);
            for rows in partition.drain_chunks(GATHERED.part(bucket), self.dealt_bytes) {
                let rows = rows?;
                let (leaving, staying): (Vec<_>, Vec<_>) = (0..rows.len() as u32)
                    .partition(|&row| large.contains_key(rows.coordinates.key(row as usize)));
                if !leaving.is_empty() {
                    partition.keep(scanned(Role::Base), &rows.subset(leaving)?)?;
                }
                if !staying.is_empty() {
                    let rows = rows.subset(staying)?;
                    report.fingerprint = row_keys(&rows, self.metric)?
                        .into_iter()
                        .fold(report.fingerprint, u64::wrapping_add);
                    bytes += rows.weight() as usize;
                    partition.keep(SMALL.part(bucket), &rows)?;
                }
            }
            report.fullest_bucket = report.fullest_bucket.max(bytes);
            if !large.is_empty() {
                let mut scalings = read_scalings(partition, GATHERED_SCALINGS.part(bucket))?;
                report.large.extend(large.into_iter().map(|(key, rows)| LargeGroup {
                    scaling: scalings.remove(&key),
                    key,
                    rows,
                    weight: 0.0,
                    fingerprint: 0,
                }));
            }
        }
        Ok(report)
    }
}

/// The groups that are one chunk each.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(in crate::functions::clustering) struct SmallGroups(pub(super) Buckets, pub(super) Metric);

/// The small groups of one bucket.
pub(in crate::functions::clustering) struct Bucket {
    /// By group, and then by key.
    pub rows: Rows,
    pub keys: Vec<u64>,
    pub scalings: HashMap<Vec<u8>, ZScores>,
}

impl SmallGroups {
    pub fn drain(self, partition: &Partition) -> impl Iterator<Item = Result<Bucket>> {
        self.0.owned_by(partition.id).filter(|&bucket| partition.holds(SMALL.part(bucket))).map(
            move |bucket| {
                let rows = partition.take_all(SMALL.part(bucket))?;
                let (keys, coordinates) = (row_keys(&rows, self.1)?, &rows.coordinates);
                let mut order: Vec<_> = (0..rows.len())
                    .map(|row| {
                        (coordinates.group_hash(row), coordinates.key(row), keys[row], row as u32)
                    })
                    .collect();
                order.sort_unstable();
                let (keys, order) = order.into_iter().map(|(_, _, key, row)| (key, row)).unzip();
                Ok(Bucket {
                    rows: rows.take(order)?,
                    keys,
                    scalings: read_scalings(partition, GATHERED_SCALINGS.part(bucket))?,
                })
            },
        )
    }
}
