//! Finds the key that admits the fewest rows, and orders rows by it before their places.

use arrow::array::{ArrayRef, UInt32Array};
use datafusion::error::Result;
use pknn_kernels::index::{Interval, Key};
use pknn_kernels::random::hash;
use serde::{Deserialize, Serialize};

use super::Condition;
use super::keys::{Encoded, narrowed, short_word};
use crate::rows::{Loaded, Payload, Role, scanned};
use crate::runtime::{Coordinator, Partition, Step, concat_blocks};

const SAMPLED_ROWS: u64 = 4096;
/// Where a query admits more of the base, slabs cost more than they save.
const MOST_SHARE: f64 = 0.125;
const LEAST_ROWS: u64 = 1024;

/// Reports, for each key, words for some of the base's values, and for each of some queries' bounds.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SampleKeys {
    condition: Condition,
    /// Of the base and of the queries, with the step between sampled rows.
    sides: [(Role, u64); 2],
}

/// They compare across partitions. Those of long values keep only the order of their first bytes.
fn rough_words(values: &ArrayRef) -> Result<Vec<Option<u64>>> {
    const LEADING: usize = 5;
    let word = |bytes: &[u8]| match bytes.len() > size_of::<u64>() {
        true => {
            short_word(&bytes[..LEADING]) << 24
                | bytes.iter().fold(0, |all, &byte| hash(all, byte.into())) >> 40
        }
        false => short_word(bytes),
    };
    Ok(Encoded::new(values)?.bytes().map(|bytes| bytes.map(word)).collect())
}

impl Step for SampleKeys {
    const NAME: &str = "SampleKeysExec";
    type Report = Vec<Vec<Vec<Option<u64>>>>;

    fn run(&self, partition: &Partition) -> Result<Self::Report> {
        let sample = |side: usize| {
            let ((role, step), mut blocks, mut passed) = (self.sides[side], Vec::new(), 0);
            for rows in partition.read(scanned(role)) {
                let payload = rows?.payload;
                // Not at even steps, which would hide all but one of the values that repeat at those.
                let drawn = (0..payload.len() as u32)
                    .filter(|&row| hash(side as u64, passed + u64::from(row)) < u64::MAX / step);
                blocks.push(payload.take(&UInt32Array::from_iter_values(drawn))?);
                passed += payload.len() as u64;
            }
            (!blocks.is_empty()).then(|| concat_blocks(blocks)).transpose()
        };
        let (base, queries) = (sample(0)?, sample(1)?);
        let words = |part, rows: &Option<Payload>| {
            rows.as_ref()
                .map_or(Ok(Vec::new()), |rows| rough_words(&self.condition.of_side(part, rows)?))
        };
        let mut report = Vec::new();
        for key in &self.condition.parts.keys {
            let bounds = key.bounds.iter().map(|(_, bound)| words(bound, &queries));
            report
                .push([words(&key.value, &base)].into_iter().chain(bounds).collect::<Result<_>>()?);
        }
        Ok(report)
    }
}

impl Condition {
    /// Judges by the scanned rows whether slabs would pay.
    pub async fn with_slabs(
        mut self,
        coordinator: &Coordinator,
        base: &Loaded,
        queries: Option<&Loaded>,
    ) -> Result<Self> {
        if self.parts.keys.is_empty() || base.totals.rows < LEAST_ROWS {
            return Ok(self);
        }
        let side = |role, input: &Loaded| (role, input.totals.rows.div_ceil(SAMPLED_ROWS));
        let sides = [
            side(Role::Base, base),
            queries.map_or(side(Role::Base, base), |it| side(Role::Queries, it)),
        ];
        let reports = coordinator.run(SampleKeys { condition: self.clone(), sides }).await?;
        let shares = self.parts.keys.iter().enumerate().map(|(at, part)| {
            let column = |column: usize| {
                Vec::from_iter(reports.iter().flat_map(|report| &report[at][column]).copied())
            };
            let (values, mut intervals) = (column(0), vec![Interval::ALL; column(1).len()]);
            for (bound, (op, _)) in (1..).zip(&part.bounds) {
                intervals
                    .iter_mut()
                    .zip(column(bound))
                    .for_each(|(interval, word)| *interval = narrowed(*interval, *op, word));
            }
            let key = Key::new(&values);
            let admitted: usize =
                intervals.iter().map(|&interval| key.window(interval).rows()).sum();
            (at, admitted as f64 / (values.len() * intervals.len()).max(1) as f64)
        });
        self.slabs = shares.min_by(|a, b| a.1.total_cmp(&b.1)).filter(|it| it.1 <= MOST_SHARE);
        Ok(self)
    }

    /// The share of the rows in a slab.
    pub(super) fn slab_share(&self) -> f64 {
        self.slabs.map_or(1.0, |it| it.1)
    }

    /// If there are slabs, each row's value and that share. Queries go by their first bound.
    pub fn slab_values(
        &self,
        rows: &Payload,
        role: Role,
    ) -> Result<Option<(Vec<Option<u64>>, f64)>> {
        let Some((key, share)) = self.slabs else { return Ok(None) };
        let key = &self.parts.keys[key];
        let values =
            self.of_side(if role == Role::Base { &key.value } else { &key.bounds[0].1 }, rows)?;
        Ok(Some((Encoded::new(&values)?.own_words(), share)))
    }
}
