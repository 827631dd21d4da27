//! Gathers the evidence for tuning. It settles the result, so none depends on who read which row.

use std::sync::Arc;

use datafusion::error::Result;
use pknn_kernels::Metric;
use pknn_kernels::approximate::overlap::large_groups;
use pknn_kernels::approximate::{Nearby, Sampled, Seeking, Survey, Trials};
use pknn_kernels::random::hash;
use serde::{Deserialize, Serialize};

use crate::rows::{Loaded, Numbering, Role, Rows, row_keys, scanned};
use crate::runtime::{Coordinator, Partition, Step};

const SAMPLED_BASE_VALUES: usize = 512 << 10;
const SAMPLED_BASE_ROWS: [usize; 2] = [64, 4096];

/// The rows of one input that have the lowest keys above `after`.
#[derive(Debug, Serialize, Deserialize)]
struct Draw {
    role: Role,
    numbering: Option<Numbering>,
    metric: Metric,
    rows: usize,
    after: Option<u64>,
    seed: u64,
}

impl Draw {
    /// Also visits all of the partition's rows, with their keys.
    fn run(
        &self,
        partition: &Partition,
        mut visit: impl FnMut(&Rows, &[u64]) + Send,
    ) -> Result<Vec<Sampled>> {
        let (mut drawn, mut ceiling, mut scratch) = (Vec::new(), u64::MAX, Vec::new());
        for rows in partition.read(scanned(self.role)) {
            let mut rows = rows?;
            if let Some(numbering) = &self.numbering {
                numbering.finish(&mut rows.payload);
            }
            let (mut keys, stored) =
                (row_keys(&rows, Metric::Euclidean)?, rows.coordinates.stored(self.metric));
            for (row, key) in keys.iter_mut().enumerate() {
                let group = rows.coordinates.group_hash(row);
                *key = hash(hash(*key, group), self.seed);
                if self.after < Some(*key) && *key < ceiling {
                    drawn.push(Sampled {
                        key: *key,
                        group,
                        point: stored.row(row, &mut scratch).to_vec(),
                    });
                }
                if drawn.len() > self.rows + self.rows / 4 {
                    drawn = lowest(drawn, self.rows);
                    ceiling = drawn[self.rows - 1].key;
                }
            }
            partition.compute(|| {
                visit(&rows, &keys);
                Ok(())
            })?;
        }
        Ok(lowest(drawn, self.rows))
    }
}

fn lowest(mut rows: Vec<Sampled>, count: usize) -> Vec<Sampled> {
    rows.sort_unstable_by_key(|row| row.key);
    rows.truncate(count);
    rows
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct DrawQueries(Draw);

impl Step for DrawQueries {
    const NAME: &str = "DrawQueriesExec";
    type Report = Vec<Sampled>;

    fn run(&self, partition: &Partition) -> Result<Vec<Sampled>> {
        self.0.run(partition, |_, _| {})
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SurveyBase {
    draw: Draw,
    seeking: Seeking,
    queries: Arc<Vec<Sampled>>,
}

impl SurveyBase {
    /// Joins the partitions' reports.
    async fn gather(self, coordinator: &Coordinator) -> Result<(Vec<Sampled>, Vec<Nearby>)> {
        let (seeking, wanted) = (self.seeking, self.draw.rows);
        let (mut sample, mut nearby) = (Vec::new(), vec![Nearby::default(); self.queries.len()]);
        for (drawn, found) in coordinator.run(self).await? {
            sample.extend(drawn);
            nearby.iter_mut().zip(found).for_each(|(all, more)| all.merge(more, seeking));
        }
        Ok((lowest(sample, wanted), nearby))
    }
}

impl Step for SurveyBase {
    const NAME: &str = "SurveyBaseExec";
    type Report = (Vec<Sampled>, Vec<Nearby>);

    fn run(&self, partition: &Partition) -> Result<Self::Report> {
        let mut survey = Survey::new(&self.queries, self.seeking);
        let drawn = self.draw.run(partition, |Rows { coordinates, .. }, keys| {
            survey.scan(coordinates.stored(self.seeking.metric), keys, &|row| {
                coordinates.group_hash(row)
            });
        })?;
        Ok((drawn, survey.nearby))
    }
}

pub(crate) struct Sampling {
    pub seeking: Seeking,
    pub seed: u64,
    /// In each pass over the base.
    pub queries: usize,
    pub skips_small_groups: bool,
}

pub(crate) struct Surveyed {
    pub trials: Trials,
    pub queries: Vec<Sampled>,
    /// Of the base.
    pub sample: Vec<Sampled>,
    /// Their hashes, rising, if the others were skipped.
    pub large_groups: Vec<u64>,
}

impl Sampling {
    /// Neither input is empty.
    pub async fn survey(
        self,
        coordinator: &Coordinator,
        (base, queries): (&Loaded, Option<&Loaded>),
    ) -> Result<Surveyed> {
        let Self { seeking, seed, .. } = self;
        let draw = |role, input: &Loaded, rows, after| Draw {
            role,
            numbering: input.numbering.clone(),
            metric: seeking.metric,
            rows,
            after,
            seed,
        };
        let (role, asking) = queries.map_or((Role::Base, base), |queries| (Role::Queries, queries));
        let [fewest, most] = SAMPLED_BASE_ROWS;
        let wanted = (SAMPLED_BASE_VALUES / base.dims.unwrap_or(1)).clamp(fewest, most);
        let trials = Trials::new(seeking, asking.totals.rows);
        let (mut all, mut last_key) = (
            Surveyed { trials, queries: Vec::new(), sample: Vec::new(), large_groups: Vec::new() },
            None,
        );
        while last_key.is_none() || (all.trials.want_more() && !all.queries.is_empty()) {
            let drawn =
                coordinator.run(DrawQueries(draw(role, asking, self.queries, last_key))).await?;
            let mut drawn = lowest(drawn.into_iter().flatten().collect(), self.queries);
            let Some(last) = drawn.last() else { break };
            let is_first = last_key.replace(last.key).is_none();
            drawn.sort_by_key(|query| query.group);
            let step = SurveyBase {
                draw: draw(Role::Base, base, wanted, None),
                seeking,
                queries: Arc::new(drawn.clone()),
            };
            let (mut sample, mut nearby) = step.gather(coordinator).await?;
            if self.skips_small_groups {
                all.large_groups = large_groups(&sample, base.totals.rows);
                let is_large = |row: &Sampled| all.large_groups.binary_search(&row.group).is_ok();
                (drawn, nearby) =
                    drawn.into_iter().zip(nearby).filter(|(query, _)| is_large(query)).unzip();
                sample.retain(is_large);
            }
            all.trials.add(&drawn, nearby);
            // A later sample may be just the last few queries.
            if is_first {
                (all.queries, all.sample) = (drawn, sample);
            }
        }
        Ok(all)
    }
}
