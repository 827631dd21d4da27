//! What `EXPLAIN` shows below a head.
//!
//! A step's plan exists only while it runs, and the input must stay out of the outer optimiser's
//! reach, so stand-ins carry their descriptions and metrics.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::Schema;
use datafusion::common::{Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, MetricBuilder, MetricType, MetricValue, MetricsSet,
    RatioMetrics, Time,
};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use parking_lot::Mutex;

use super::Counter;
use super::counters::Counts;
use crate::operator::{operator_methods, properties};

/// The time and counters of each step that has run.
#[derive(Debug, Default)]
pub(super) struct Tally(Mutex<HashMap<String, (Duration, Counts)>>);

impl Tally {
    pub fn add_time(&self, step: &str, time: Duration) {
        self.0.lock().entry(step.into()).or_default().0 += time;
    }

    pub fn add_counts(&self, step: &str, counts: &Counts) {
        add(&mut self.0.lock().entry(step.into()).or_default().1, counts);
    }

    /// Forgets an earlier execution.
    pub fn clear(&self) {
        self.0.lock().clear();
    }

    /// The sums over all steps, with `always` shown even at 0.
    pub fn totals(&self, always: &[Counter]) -> MetricsSet {
        let (mut time, mut totals) =
            (Duration::ZERO, always.iter().map(|&counter| (counter, 0)).collect());
        for (step_time, counts) in self.0.lock().values() {
            time += *step_time;
            add(&mut totals, counts);
        }
        metrics(time, &totals)
    }

    fn of_step(&self, step: &str) -> Option<MetricsSet> {
        self.0.lock().get(step).map(|(time, counts)| metrics(*time, counts))
    }
}

fn add(totals: &mut Counts, counts: &Counts) {
    for (&counter, &amount) in counts.iter().filter(|(_, amount)| **amount > 0) {
        *totals.entry(counter).or_default() += amount;
    }
}

fn metrics(elapsed: Duration, counts: &Counts) -> MetricsSet {
    let set = ExecutionPlanMetricsSet::new();
    let summary = || MetricBuilder::new(&set).with_type(MetricType::Summary);
    let time = Time::new();
    time.add_duration(elapsed);
    summary().build(MetricValue::Time { name: "elapsed".into(), time });
    for (counter, &amount) in counts {
        let name = counter.name().into();
        summary().build(match counter {
            Counter::SampleFound => continue,
            Counter::SamplePairs => {
                let ratio_metrics = RatioMetrics::new();
                ratio_metrics
                    .add_part(counts.get(&Counter::SampleFound).map_or(0, |&found| found as usize));
                ratio_metrics.add_total(amount as usize);
                MetricValue::Ratio { name, ratio_metrics }
            }
            _ => {
                let count = Count::new();
                count.add(amount as usize);
                MetricValue::Count { name, count }
            }
        });
    }
    set.clone_inner()
}

#[derive(Clone, Debug)]
enum Subject {
    Step(&'static str, Arc<Tally>),
    Input(Arc<dyn ExecutionPlan>),
}

#[derive(Clone, Debug)]
struct OutlineExec {
    subject: Subject,
    below: Vec<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
}

/// A chain with the last of `steps` on top and the inputs at the bottom.
pub(super) fn outline(
    steps: &[&'static str],
    inputs: &[Arc<dyn ExecutionPlan>],
    tally: &Arc<Tally>,
) -> Vec<Arc<dyn ExecutionPlan>> {
    let inputs = inputs.iter().map(mirror).collect();
    steps
        .iter()
        .fold(inputs, |below, step| vec![stand_in(Subject::Step(step, tally.clone()), below)])
}

fn mirror(plan: &Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
    stand_in(Subject::Input(plan.clone()), plan.children().into_iter().map(mirror).collect())
}

fn stand_in(subject: Subject, below: Vec<Arc<dyn ExecutionPlan>>) -> Arc<dyn ExecutionPlan> {
    Arc::new(OutlineExec { subject, below, properties: properties(Arc::new(Schema::empty()), 1) })
}

impl DisplayAs for OutlineExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.subject {
            Subject::Step(..) if format == DisplayFormatType::TreeRender => Ok(()),
            Subject::Step(name, _) => write!(f, "{name}"),
            Subject::Input(plan) => plan.fmt_as(format, f),
        }
    }
}

impl ExecutionPlan for OutlineExec {
    operator_methods!(below);

    fn name(&self) -> &str {
        match &self.subject {
            Subject::Step(name, _) => name,
            Subject::Input(plan) => plan.name(),
        }
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        internal_err!("{} runs only under its head", self.name())
    }

    fn metrics(&self) -> Option<MetricsSet> {
        match &self.subject {
            Subject::Step(name, tally) => tally.of_step(name),
            Subject::Input(plan) => plan.metrics(),
        }
    }
}
