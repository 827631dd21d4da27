//! The times and counts that `EXPLAIN ANALYZE` shows.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, MetricBuilder, MetricType, MetricValue, MetricsSet,
    RatioMetrics, Time,
};
use parking_lot::Mutex;

/// The name of something that steps count. It is declared beside them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Counter(pub &'static str);

pub(super) type Counts = BTreeMap<Cow<'static, str>, u64>;

/// What one step, or all of them, came to.
#[derive(Debug, Default)]
pub(super) struct Measures {
    pub time: Duration,
    pub counts: Counts,
    /// Each a part and a whole.
    pub ratios: Vec<(Counter, [usize; 2])>,
}

/// By step.
#[derive(Debug, Default)]
pub(super) struct StepMetrics(Mutex<HashMap<&'static str, Measures>>);

impl StepMetrics {
    pub fn add(&self, step: &'static str, measures: &Measures) {
        self.0.lock().entry(step).or_default().add(measures);
    }

    /// Forgets an earlier execution.
    pub fn clear(&self) {
        self.0.lock().clear();
    }

    /// The sums over all steps, with `always` shown even at 0.
    pub fn totals(&self, always: &[Counter]) -> MetricsSet {
        let counts = always.iter().map(|counter| (counter.0.into(), 0)).collect();
        let mut totals = Measures { counts, ..Measures::default() };
        self.0.lock().values().for_each(|step| totals.add(step));
        totals.shown()
    }

    pub fn of_step(&self, step: &str) -> Option<MetricsSet> {
        self.0.lock().get(step).map(Measures::shown)
    }
}

impl Measures {
    fn add(&mut self, other: &Self) {
        self.time += other.time;
        self.ratios.extend(other.ratios.iter().filter(|(_, [_, whole])| *whole > 0));
        for (name, amount) in other.counts.iter().filter(|(_, amount)| **amount > 0) {
            *self.counts.entry(name.clone()).or_default() += amount;
        }
    }

    fn shown(&self) -> MetricsSet {
        let (set, time) = (ExecutionPlanMetricsSet::new(), Time::new());
        let show = |value| MetricBuilder::new(&set).with_type(MetricType::Summary).build(value);
        time.add_duration(self.time);
        show(MetricValue::Time { name: "elapsed".into(), time });
        for (name, &amount) in &self.counts {
            let count = Count::new();
            count.add(amount as usize);
            show(MetricValue::Count { name: name.clone(), count });
        }
        for &(Counter(name), [part, whole]) in &self.ratios {
            let ratio_metrics = RatioMetrics::new();
            ratio_metrics.add_part(part);
            ratio_metrics.add_total(whole);
            show(MetricValue::Ratio { name: name.into(), ratio_metrics });
        }
        set.clone_inner()
    }
}
