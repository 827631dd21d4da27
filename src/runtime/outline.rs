//! What `EXPLAIN` shows below a coordinator.
//!
//! A step's plan exists only while it runs, and an input must stay out of the outer optimiser's
//! reach, so stand-ins carry their descriptions and metrics.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::Schema;
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, displayable,
};

use super::Outline;
use super::metrics::StepMetrics;
use crate::common::{Plan, operator_methods, properties};

/// What an execution leaves for `EXPLAIN ANALYZE`.
#[derive(Debug)]
pub(super) struct Analysis {
    pub steps: StepMetrics,
    /// Each input as it was planned, and a snapshot of the copy that ran.
    inputs: Vec<(Plan, OnceLock<Plan>)>,
}

impl Analysis {
    pub fn new(outline: &Outline) -> Arc<Self> {
        let inputs = outline.inputs.iter().map(|input| (input.clone(), OnceLock::new()));
        Arc::new(Self { steps: StepMetrics::default(), inputs: inputs.collect() })
    }

    /// A chain with the last of `steps` on top and the inputs at the bottom.
    pub fn stand_ins(self: &Arc<Self>, steps: &[&'static str]) -> Vec<Plan> {
        let inputs = self.inputs.iter().enumerate().map(|(at, (input, _))| {
            stand_in(Subject::Input(at, self.clone()), input.children().into_iter().map(mirror))
        });
        let above = |below, &step| vec![stand_in(Subject::Step(step, self.clone()), below)];
        steps.iter().fold(inputs.collect(), above)
    }

    pub fn record(&self, planned: &Plan, ran: &Plan) {
        if let Some((_, slot)) = self.inputs.iter().find(|(input, _)| Arc::ptr_eq(input, planned)) {
            slot.get_or_init(|| snapshot(ran));
        }
    }

    fn input(&self, at: usize) -> &Plan {
        let (planned, ran) = &self.inputs[at];
        ran.get().unwrap_or(planned)
    }
}

/// Shows `plan`, and cannot run.
pub(crate) fn mirror(plan: &Plan) -> Plan {
    stand_in(Subject::Planned(plan.clone()), plan.children().into_iter().map(mirror))
}

/// Shows a plan that has run, without keeping it, since it may hold a join's hash table.
pub(crate) fn snapshot(plan: &Plan) -> Plan {
    let text = displayable(&**plan).one_line().to_string().trim_end().into();
    let subject = Subject::Ran { name: plan.name().into(), text, metrics: plan.metrics() };
    stand_in(subject, plan.children().into_iter().map(snapshot))
}

#[derive(Clone, Debug)]
enum Subject {
    Step(&'static str, Arc<Analysis>),
    Input(usize, Arc<Analysis>),
    Planned(Plan),
    Ran { name: String, text: String, metrics: Option<MetricsSet> },
}

#[derive(Clone, Debug)]
struct StandInExec {
    subject: Subject,
    below: Vec<Plan>,
    properties: Arc<PlanProperties>,
}

fn stand_in(subject: Subject, below: impl IntoIterator<Item = Plan>) -> Plan {
    let (below, properties) = (Vec::from_iter(below), properties(Arc::new(Schema::empty()), 1));
    Arc::new(StandInExec { subject, below, properties })
}

impl StandInExec {
    fn shown_below(&self) -> Vec<&Plan> {
        match &self.subject {
            Subject::Input(at, analysis) if let Some(ran) = analysis.inputs[*at].1.get() => {
                ran.children()
            }
            _ => self.below.iter().collect(),
        }
    }
}

impl DisplayAs for StandInExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.subject {
            Subject::Input(at, analysis) => analysis.input(*at).fmt_as(format, f),
            Subject::Planned(plan) => plan.fmt_as(format, f),
            _ if format == DisplayFormatType::TreeRender => Ok(()),
            Subject::Step(name, _) => f.write_str(name),
            Subject::Ran { text, .. } => f.write_str(text),
        }
    }
}

impl ExecutionPlan for StandInExec {
    operator_methods!(below, shown_below);

    fn name(&self) -> &str {
        match &self.subject {
            Subject::Step(name, _) => name,
            Subject::Input(at, analysis) => analysis.input(*at).name(),
            Subject::Planned(plan) => plan.name(),
            Subject::Ran { name, .. } => name,
        }
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        internal_err!("{} runs only under its coordinator", self.name())
    }

    fn metrics(&self) -> Option<MetricsSet> {
        match &self.subject {
            Subject::Step(name, analysis) => analysis.steps.of_step(name),
            Subject::Input(at, analysis) => analysis.input(*at).metrics(),
            Subject::Planned(_) => None,
            Subject::Ran { metrics, .. } => metrics.clone(),
        }
    }
}
