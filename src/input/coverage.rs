//! Counts the queries that have no base rows to meet, since their empty results look like good news.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt64Array};
use arrow::datatypes::UInt64Type;
use datafusion::error::Result;
use serde::{Deserialize, Serialize};

use super::{Labels, Loaded, Reading, Role, Scan, scanned};
use crate::lanes::{Counter, Head, Lane, LaneId, Mailbox, Step, Topic, Workspace};

/// A group's hash, and its rows in the base and among the queries. Each part is a bucket of groups.
const SIZES: Mailbox<Labels> = Mailbox::new(Topic::GroupSizes);
const BYTES_PER_GROUP: u64 = 64;

type Sizes = HashMap<u64, [u64; 2]>;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum MatchGroups {
    Send { asking: Role, buckets: usize, lanes: usize, groups_at_once: usize },
    Count { least_rows: u64 },
}

impl MatchGroups {
    /// Warns of the queries whose group has fewer than `least_rows` usable rows in the base.
    pub async fn report(
        head: &Head,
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
            let workspace = head.claim(Workspace::ROOMY, Workspace::LEAST, "partition_by").await?;
            let (most_bytes, lanes) =
                ((base.totals.rows + asked.totals.rows) * BYTES_PER_GROUP, head.lanes());
            let send = Self::Send {
                asking: if queries.is_some() { Role::Queries } else { Role::Base },
                buckets: workspace.buckets_for(most_bytes, lanes),
                lanes,
                groups_at_once: workspace.chunk_bytes() / BYTES_PER_GROUP as usize,
            };
            head.run(send).await?;
            unmatched += head.run(Self::Count { least_rows }).await?.into_iter().sum::<u64>();
        }
        if unmatched > 0 {
            head.count(Scan::NAME, Counter::UnmatchedRows, unmatched);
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

fn send(lane: &Lane, sizes: &mut Sizes, buckets: usize, lanes: usize) -> Result<()> {
    let bucket = |row: &[u64; 3]| (row[0] % buckets as u64) as usize;
    let mut rows: Vec<_> =
        sizes.drain().map(|(group, [held, asked])| [group, held, asked]).collect();
    rows.sort_unstable_by_key(bucket);
    for rows in rows.chunk_by(|a, b| bucket(a) == bucket(b)) {
        let column = |at: usize| {
            Arc::new(UInt64Array::from_iter_values(rows.iter().map(|row| row[at]))) as ArrayRef
        };
        let bucket = bucket(&rows[0]);
        lane.send(
            LaneId(bucket % lanes),
            SIZES.part(bucket as u32),
            &Labels((0..3).map(column).collect()),
        )?;
    }
    Ok(())
}

impl Step for MatchGroups {
    const NAME: &str = "MatchGroupsExec";
    type Report = u64;

    fn run(&self, lane: &Lane) -> Result<u64> {
        let (mut sizes, mut unmatched) = (Sizes::new(), 0);
        match *self {
            Self::Send { asking, buckets, lanes, groups_at_once } => {
                for role in [Role::Base, Role::Queries] {
                    let more = [role == Role::Base, role == asking].map(u64::from);
                    for rows in lane.read(scanned(role)) {
                        let places = rows?.places;
                        for row in 0..places.len() {
                            let [held, asked] = sizes.entry(places.group_hash(row)).or_default();
                            (*held, *asked) = (*held + more[0], *asked + more[1]);
                        }
                        if sizes.len() >= groups_at_once {
                            send(lane, &mut sizes, buckets, lanes)?;
                        }
                    }
                }
                send(lane, &mut sizes, buckets, lanes)?;
            }
            Self::Count { least_rows } => {
                for part in lane.parts(SIZES) {
                    for block in lane.drain(SIZES.part(part)) {
                        let Labels(columns) = block?;
                        let [groups, held, asked] =
                            [0, 1, 2].map(|at| columns[at].as_primitive::<UInt64Type>().values());
                        for (row, &group) in groups.iter().enumerate() {
                            let size = sizes.entry(group).or_default();
                            *size = [size[0] + held[row], size[1] + asked[row]];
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
