//! Counts the queries that have no base rows to meet, since their empty results look like good news.

use std::collections::HashMap;

use arrow::buffer::ScalarBuffer;
use datafusion::error::Result;
use serde::{Deserialize, Serialize};

use super::{Loaded, Reading, Role, Scan, scanned};
use crate::runtime::{Buckets, Coordinator, Counter, Mailbox, Partition, Step, Workspace, mailbox};

const UNMATCHED_ROWS: Counter = Counter("unmatched_rows");

/// For each group its hash, and its rows in the base and among the queries. Each part is a bucket of groups.
const SIZES: Mailbox<ScalarBuffer<u64>> = mailbox!("group sizes");
const BYTES_PER_GROUP: u64 = 64;

type Sizes = HashMap<u64, [u64; 2]>;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum MatchGroups {
    Send { asking: Role, buckets: Buckets, groups_at_once: usize },
    Count { least_rows: u64 },
}

impl MatchGroups {
    /// Warns of the queries whose group has fewer than `least_rows` usable rows in the base.
    pub async fn report(
        coordinator: &Coordinator,
        (base, reading): (&Loaded, &Reading),
        queries: Option<&Loaded>,
        least_rows: u64,
    ) -> Result<()> {
        let (asked, is_grouped) = (queries.unwrap_or(base), !reading.layout.groups.is_empty());
        // Standardizing has left out the queries of groups that the base lacks.
        let mut unmatched = asked.rows_read - asked.totals.unusable_rows - asked.totals.rows;
        if base.totals.rows < least_rows {
            unmatched += asked.totals.rows;
        } else if is_grouped {
            let workspace =
                coordinator.claim(Workspace::ROOMY, Workspace::LEAST, "partition_by").await?;
            let most_bytes = (base.totals.rows + asked.totals.rows) * BYTES_PER_GROUP;
            let send = Self::Send {
                asking: if queries.is_some() { Role::Queries } else { Role::Base },
                buckets: workspace.buckets_for(most_bytes, coordinator.partitions()),
                groups_at_once: workspace.chunk_bytes() / BYTES_PER_GROUP as usize,
            };
            coordinator.run(send).await?;
            unmatched +=
                coordinator.run(Self::Count { least_rows }).await?.into_iter().sum::<u64>();
        }
        if unmatched > 0 {
            coordinator.count(Scan::NAME, UNMATCHED_ROWS, unmatched);
            let (function, table) = (&reading.layout.function, &reading.layout.table);
            let lack = if least_rows > 1 { "fewer than two usable rows" } else { "no usable rows" };
            let cause = match (is_grouped, base.rows_read) {
                (_, 0) => "is empty".into(),
                (true, _) => format!("has {lack} of their group"),
                (false, _) => format!("has {lack}"),
            };
            log::warn!(target: "pknn", "{function}: rows without a result, since {table} {cause}: {unmatched}");
        }
        Ok(())
    }
}

fn send(partition: &Partition, sizes: &mut Sizes, buckets: Buckets) -> Result<()> {
    let rows = Vec::from_iter(sizes.drain().map(|(group, [held, asked])| [group, held, asked]));
    partition.scatter(
        rows.iter().map(|row| buckets.of_hash(row[0])),
        buckets.parts_of(SIZES),
        |members| Ok(members.iter().flat_map(|&row| rows[row as usize]).collect()),
    )
}

impl Step for MatchGroups {
    const NAME: &str = "MatchGroupsExec";
    type Report = u64;

    fn run(&self, partition: &Partition) -> Result<u64> {
        let (mut sizes, mut unmatched) = (Sizes::new(), 0);
        match *self {
            Self::Send { asking, buckets, groups_at_once } => {
                for role in [Role::Base, Role::Queries] {
                    let more = [role == Role::Base, role == asking].map(u64::from);
                    for rows in partition.read(scanned(role)) {
                        let coordinates = rows?.coordinates;
                        for row in 0..coordinates.len() {
                            let [held, asked] =
                                sizes.entry(coordinates.group_hash(row)).or_default();
                            (*held, *asked) = (*held + more[0], *asked + more[1]);
                        }
                        if sizes.len() >= groups_at_once {
                            send(partition, &mut sizes, buckets)?;
                        }
                    }
                }
                send(partition, &mut sizes, buckets)?;
            }
            Self::Count { least_rows } => {
                for part in partition.parts(SIZES) {
                    for block in partition.drain(SIZES.part(part)) {
                        for &[group, held, asked] in block?.as_chunks().0 {
                            let size = sizes.entry(group).or_default();
                            *size = [size[0] + held, size[1] + asked];
                        }
                    }
                    let short = sizes.drain().filter(|(_, [held, _])| *held < least_rows);
                    unmatched += short.map(|(_, [_, asked])| asked).sum::<u64>();
                }
            }
        }
        Ok(unmatched)
    }
}
