//! `silhouette`: every row is compared with the same *exemplars* of each cluster of its group.
//!
//! ```text
//! count  the clusters' sizes settle which share of each is drawn
//! share  every partition gets all the exemplars
//! emit   each scores its own rows
//! ```

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, Float64Array, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{Result, exec_err};
use datafusion::execution::SessionState;
use pknn_kernels::Metric;
use pknn_kernels::clustering::{Exemplars, Membership};
use pknn_kernels::random::hash;
use pknn_udfs::silhouette::SilhouetteCall;
use pknn_udfs::{Arguments, metric_name};
use serde::{Deserialize, Serialize};

use super::function::{CheckedCall, Planned, Selection};
use crate::rows::{
    Coordinates, LOADING, Numbering, PerRow, Reading, Role, Rows, Scan, Source, Standardize,
    Unmatched, group_keys, load, row_keys, scanned,
};
use crate::runtime::{
    Algorithm, AnyStep, Coordinator, Mailbox, Outline, Partition, PartitionId, Step, StepLists,
    Workspace, block, mailbox, steps,
};

pub(super) const STEPS: StepLists =
    &[LOADING, steps![CountClusters, ShareExemplars, EmitSilhouettes]];
const EXEMPLARS: Mailbox<Drawn> = mailbox!("exemplars");
/// In all the groups together.
const MAX_CLUSTERS: usize = 1 << 16;
/// A cluster is drawn from only above this size, so that chance never leaves it without exemplars.
const LEAST_SAMPLE: u64 = 64;

pub(super) fn check(_: &SessionState, arguments: &Arguments) -> Result<Arc<dyn CheckedCall>> {
    Ok(Arc::new(SilhouetteCall::new(arguments)?))
}

#[async_trait]
impl CheckedCall for SilhouetteCall {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn plan(&self, session: &dyn Session, selection: Selection) -> Result<Planned> {
        let (output, mut kept, packed) = PerRow::plan_packed(&self.side, &selection.columns);
        kept.push(self.cluster);
        let (input, layout) = self.side.select(&kept)?;
        let reading = Reading {
            metric: self.metric,
            standardizes: self.standardizes,
            keeps_unmatched: true,
            packed,
            ..Reading::plain(&self.side, layout)
        };
        Planned::rounds(Scoring {
            source: Source::plan(session, &input, reading).await?,
            call: self.clone(),
            output,
        })
    }
}

#[derive(Debug)]
struct Scoring {
    call: SilhouetteCall,
    source: Source,
    output: PerRow,
}

/// The keys of its group and of its label.
type Name = (Vec<u8>, Vec<u8>);

/// Each row's, unless it is in no cluster. The labels end the payload.
fn names(rows: &Rows) -> Result<Vec<Option<Name>>> {
    let labels = &rows.payload.0[rows.payload.0.len() - 1..];
    let (keys, nulls) = (group_keys(labels)?, labels[0].logical_nulls());
    let name = |row| {
        let has_label = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        has_label.then(|| (rows.coordinates.key(row).to_vec(), keys.value(row).to_vec()))
    };
    Ok((0..rows.len()).map(name).collect())
}

fn check_count(clusters: usize) -> Result<()> {
    match clusters {
        ..=MAX_CLUSTERS => Ok(()),
        _ => exec_err!("silhouette: there are over {MAX_CLUSTERS} clusters, which is the limit."),
    }
}

/// How many exemplars the clusters of these `sizes` may each have. What small ones leave goes to the others.
fn quota(mut sizes: Vec<u64>, mut sample_size: u64) -> u64 {
    sizes.sort_unstable();
    for (&size, left) in sizes.iter().zip((1..=sizes.len() as u64).rev()) {
        if size * left > sample_size {
            return (sample_size / left).max(LEAST_SAMPLE);
        }
        sample_size -= size;
    }
    u64::MAX
}

#[async_trait]
impl Algorithm for Scoring {
    fn outline(&self) -> Outline {
        let mut steps = vec![Scan::NAME];
        steps.extend(self.source.reading.is_rescaled().then_some(Standardize::NAME));
        steps.extend([CountClusters::NAME, ShareExemplars::NAME, EmitSilhouettes::NAME]);
        let settings = vec![
            ("metric", metric_name(self.call.metric).into()),
            ("sample_size", self.call.sample_size.to_string()),
        ];
        Outline { name: "SilhouetteExec", settings, steps, ..self.source.outline(true) }
    }

    async fn prepare(&self, coordinator: &Coordinator) -> Result<Arc<dyn AnyStep>> {
        let ((loaded, _), mut sizes) =
            (load(coordinator, &self.source, None).await?, BTreeMap::<Name, u64>::new());
        for (name, rows) in coordinator.run(CountClusters).await?.into_iter().flatten() {
            *sizes.entry(name).or_default() += rows;
        }
        check_count(sizes.len())?;
        let (sizes, mut clusters, mut exemplars) = (Vec::from_iter(sizes), Vec::new(), 0);
        for group in sizes.chunk_by(|a, b| a.0.0 == b.0.0) {
            if group.len() == 1 {
                continue;
            }
            let quota = quota(group.iter().map(|it| it.1).collect(), self.call.sample_size);
            for (name, size) in group {
                exemplars += quota.min(*size);
                clusters.push((
                    name.clone(),
                    if quota < *size { u64::MAX / size * quota } else { u64::MAX },
                ));
            }
        }
        if clusters.len() < sizes.len() {
            let place =
                if self.call.side.layout.groups.is_empty() { "" } else { " in some groups" };
            log::warn!(target: "pknn", "silhouette: there is only one cluster{place}, so its rows get NULL.");
        }
        let row_bytes =
            (loaded.totals.bytes - loaded.totals.payload_bytes) / loaded.totals.rows.max(1) + 32;
        // As they arrive, joined, and in order.
        let least = Workspace(Workspace::LEAST.0 + 3 * (exemplars * row_bytes) as usize);
        let workspace = coordinator
            .claim(least, least, &format!("silhouette, with {exemplars} rows in its samples,"))
            .await?;
        let sampling = Sampling {
            clusters,
            metric: self.call.metric,
            seed: self.call.seed,
            numbering: loaded.numbering.clone(),
        };
        coordinator
            .run(ShareExemplars {
                sampling: sampling.clone(),
                partitions: coordinator.partitions(),
            })
            .await?;
        Ok(Arc::new(EmitSilhouettes {
            sampling,
            workspace,
            output: self.output.clone(),
            unmatched: Unmatched::new(&loaded, None),
        }))
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct CountClusters;

impl Step for CountClusters {
    const NAME: &str = "CountClustersExec";
    type Report = BTreeMap<Name, u64>;

    fn run(&self, partition: &Partition) -> Result<Self::Report> {
        let mut sizes = BTreeMap::new();
        for rows in partition.read(scanned(Role::Base)) {
            names(&rows?)?
                .into_iter()
                .flatten()
                .for_each(|name| *sizes.entry(name).or_default() += 1);
            check_count(sizes.len())?;
        }
        Ok(sizes)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Sampling {
    /// In order, each with the greatest draw of an exemplar. One that is alone in its group is left out.
    clusters: Vec<(Name, u64)>,
    metric: Metric,
    seed: u64,
    numbering: Option<Numbering>,
}

/// A row of one of those clusters.
struct Member {
    row: u32,
    draw: u64,
    membership: Membership,
}

impl Sampling {
    /// Also gives the `rows` their final numbers.
    fn members(&self, rows: &mut Rows) -> Result<Vec<Member>> {
        self.numbering.iter().for_each(|numbering| numbering.finish(&mut rows.payload));
        let members = (0..).zip(names(rows)?).zip(row_keys(rows, self.metric)?).filter_map(
            |((row, name), key)| {
                let (name, draw) = (name?, hash(self.seed, key));
                let cluster = self.clusters.binary_search_by(|it| it.0.cmp(&name)).ok()?;
                Some(Member {
                    row,
                    draw,
                    membership: Membership {
                        cluster,
                        is_exemplar: draw <= self.clusters[cluster].1,
                    },
                })
            },
        );
        Ok(members.collect())
    }
}

struct Drawn {
    draws: ScalarBuffer<u64>,
    clusters: ScalarBuffer<u32>,
    coordinates: Coordinates,
}

block!(Drawn { draws, clusters, coordinates });

#[derive(Debug, Serialize, Deserialize)]
struct ShareExemplars {
    sampling: Sampling,
    partitions: usize,
}

impl Step for ShareExemplars {
    const NAME: &str = "ShareExemplarsExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        for rows in partition.read(scanned(Role::Base)) {
            let mut rows = rows?;
            let mut members = self.sampling.members(&mut rows)?;
            members.retain(|it| it.membership.is_exemplar);
            let drawn = Drawn {
                draws: members.iter().map(|it| it.draw).collect(),
                clusters: members.iter().map(|it| it.membership.cluster as u32).collect(),
                coordinates: rows
                    .coordinates
                    .take_coordinates(&Vec::from_iter(members.iter().map(|it| it.row))),
            };
            for to in (0..self.partitions).filter(|_| !members.is_empty()) {
                partition.send(PartitionId(to), EXEMPLARS, &drawn)?;
            }
        }
        Ok(())
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct EmitSilhouettes {
    sampling: Sampling,
    workspace: Workspace,
    output: PerRow,
    unmatched: Unmatched,
}

impl EmitSilhouettes {
    /// By cluster, and then in an order that no timing decides. Also returns where each cluster starts, and the last ends.
    fn take_exemplars(&self, partition: &Partition) -> Result<(Coordinates, Vec<usize>)> {
        let Drawn { draws, clusters, coordinates } = partition.take_all(EXEMPLARS)?;
        let mut order = Vec::from_iter(0..draws.len() as u32);
        order.sort_unstable_by_key(|&row| (clusters[row as usize], draws[row as usize]));
        let start =
            |cluster| order.partition_point(|&row| (clusters[row as usize] as usize) < cluster);
        Ok((
            coordinates.take_coordinates(&order),
            (0..=self.sampling.clusters.len()).map(start).collect(),
        ))
    }

    /// Of the `members` of one group.
    fn score(
        &self,
        partition: &Partition,
        (exemplars, starts): &(Coordinates, Vec<usize>),
        rows: &Rows,
        members: &[Member],
    ) -> Result<Vec<f64>> {
        /// Between two checks for cancellation.
        const ROWS_AT_ONCE: usize = 256;
        let Sampling { clusters, metric, .. } = &self.sampling;
        let group = &clusters[members[0].membership.cluster].0.0;
        let (first, end) = (
            clusters.partition_point(|it| it.0.0 < *group),
            clusters.partition_point(|it| it.0.0 <= *group),
        );
        let (ends, mut unused) = (
            Vec::from_iter(starts[first + 1..=end].iter().map(|it| it - starts[first])),
            Vec::new(),
        );
        let exemplars = Exemplars {
            rows: exemplars.vectors(&mut unused).slice(starts[first]..starts[end]),
            ends: &ends,
            metric: *metric,
        };
        let scores = partition.compute_each(
            members.chunks(ROWS_AT_ONCE).collect(),
            |members: &[Member]| {
                partition.check_cancelled()?;
                let own = rows
                    .coordinates
                    .take_coordinates(&Vec::from_iter(members.iter().map(|it| it.row)));
                let memberships = members.iter().map(|it| Membership {
                    cluster: it.membership.cluster - first,
                    ..it.membership
                });
                Ok(exemplars
                    .silhouettes(own.vectors(&mut Vec::new()), &Vec::from_iter(memberships)))
            },
        )?;
        Ok(scores.concat())
    }
}

impl Step for EmitSilhouettes {
    const NAME: &str = "EmitSilhouettesExec";
    type Report = ();

    fn run(&self, partition: &Partition) -> Result<()> {
        let exemplars =
            partition.holds(EXEMPLARS).then(|| self.take_exemplars(partition)).transpose()?;
        for rows in partition.drain(scanned(Role::Base)) {
            let mut rows = rows?;
            let (mut members, mut scores) =
                (self.sampling.members(&mut rows)?, vec![None; rows.len()]);
            members.sort_unstable_by_key(|it| it.membership.cluster);
            let groups = members.chunk_by(|a, b| {
                rows.coordinates.key(a.row as usize) == rows.coordinates.key(b.row as usize)
            });
            for (exemplars, group) in exemplars.iter().cycle().zip(groups) {
                for (member, score) in
                    group.iter().zip(self.score(partition, exemplars, &rows, group)?)
                {
                    scores[member.row as usize] = Some(score);
                }
            }
            partition.advance(rows.len());
            let positions = UInt32Array::from_iter_values(0..rows.len() as u32);
            self.output.emit(
                partition,
                self.workspace,
                &rows.payload,
                &positions,
                &[Arc::new(Float64Array::from(scores))],
            )?;
        }
        self.output.emit_unmatched(partition, &self.unmatched)
    }
}
