//! How wide and how many a plan's rows may be, before it runs.

use std::collections::HashMap;

use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{StatisticsArgs, StatisticsContext};

use crate::common::{Plan, estimated_rows, fixed_width};
use crate::runtime::CoordinatorExec;

/// Of a text or list that no file has measured.
const UNKNOWN_WIDTH: usize = 256;
/// A measure is a mean, which short values hide long ones in.
const LEAST_WIDTH: usize = 64;
/// By how much a guess at the rows of a join or a call may be too low.
const GUESS_ERROR: usize = 100;
/// Of the memory limit, for rows that need not be able to spill.
const SMALL_SHARE: usize = 32;
/// For a hash table's entry, or a sort's key.
pub(super) const BYTES_PER_ENTRY: usize = 48;

pub(super) struct Estimates {
    limit: usize,
    /// Of the texts and lists in a statement's files, by each name that it gives them.
    widths: HashMap<String, usize>,
    unknown_width: usize,
}

impl Estimates {
    pub fn of(statement: &Plan, limit: usize) -> Self {
        let mut widths = HashMap::new();
        measure(statement, &mut widths);
        let unknown_width = widths.values().copied().fold(UNKNOWN_WIDTH, usize::max);
        Self { limit, widths, unknown_width }
    }

    pub fn width(&self, plan: &Plan) -> usize {
        let schema = plan.schema();
        let widths = schema.fields().iter().map(|field| {
            let measured = || self.widths.get(field.name()).copied();
            fixed_width(field.data_type()).or_else(measured).unwrap_or(self.unknown_width)
        });
        widths.fold(0, usize::saturating_add)
    }

    /// Whether so many of the plan's rows surely fit in memory.
    fn fits(&self, plan: &Plan, rows: usize) -> bool {
        rows.saturating_mul(self.width(plan) + BYTES_PER_ENTRY) <= self.limit / SMALL_SHARE
    }

    pub fn is_small(&self, plan: &Plan) -> bool {
        most_rows(plan).is_some_and(|rows| self.fits(plan, rows))
    }
}

fn measure(plan: &Plan, widths: &mut HashMap<String, usize>) {
    let children = match plan.downcast_ref::<CoordinatorExec>() {
        Some(call) => call.inputs().iter().collect(),
        None => plan.children(),
    };
    children.iter().for_each(|child| measure(child, widths));
    let schema = plan.schema();
    for column in plan.downcast_ref::<ProjectionExec>().into_iter().flat_map(|it| it.expr()) {
        let source =
            column.expr.downcast_ref::<Column>().and_then(|it| widths.get(it.name()).copied());
        if let Some(source) = source {
            let width = widths.entry(column.alias.clone()).or_default();
            *width = source.max(*width);
        }
    }
    if !children.is_empty()
        || schema.fields().iter().all(|it| fixed_width(it.data_type()).is_some())
    {
        return;
    }
    let Ok(statistics) = StatisticsContext::new().compute(&**plan, &StatisticsArgs::new()) else {
        return;
    };
    for (field, column) in schema.fields().iter().zip(&statistics.column_statistics) {
        if fixed_width(field.data_type()).is_none()
            && let Some((bytes, &rows)) =
                column.byte_size.get_value().zip(statistics.num_rows.get_value())
        {
            let width = widths.entry(field.name().clone()).or_insert(LEAST_WIDTH);
            *width = (bytes / rows.max(1)).max(*width);
        }
    }
}

/// A filter counts as keeping every row, since DataFusion only guesses at it.
fn most_rows(plan: &Plan) -> Option<usize> {
    let rows = match (&plan.children()[..], plan.cardinality_effect()) {
        ([], _) => estimated_rows(plan),
        ([child], CardinalityEffect::Equal | CardinalityEffect::LowerEqual) => most_rows(child),
        _ => estimated_rows(plan).map(|rows| rows.max(1).saturating_mul(GUESS_ERROR)),
    };
    let partitions = plan.properties().partitioning.partition_count();
    rows.into_iter().chain(plan.fetch().map(|rows| rows.saturating_mul(partitions))).min()
}
