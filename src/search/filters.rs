//! Moves the filters on an exact call's result to its inputs, where that cannot change the answer.
//!
//! DataFusion still applies each to the result, so a row too many does no harm.

use arrow::array::AsArray;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use pknn_udfs::{Side, Space, value_type};

use super::{Search, Slice, whole};
use crate::rows::Rows;

/// A self-join's queries are searched or skipped so many at a time, which keeps the kernels' lanes full.
const ASKED_TOGETHER: usize = 32;

#[derive(Default)]
pub(crate) struct Filters {
    /// These drop whole groups.
    pub base: Option<Expr>,
    /// With one table, the rows that these drop can still be neighbours.
    pub queries: Option<Expr>,
}

impl Filters {
    /// `origin` gives the column of the queries that a column of the result repeats, if any.
    pub fn new(
        space: &Space,
        filters: &[Expr],
        origin: impl Fn(&str) -> Option<usize>,
    ) -> Result<Self> {
        let (asking, mut moved) = (space.asking(), Self::default());
        let in_base = |name: &str| {
            let at = origin(name)?;
            let own =
                space.base.layout.groups[asking.layout.groups.iter().position(|&it| it == at)?];
            let (asked, held) = (&asking.fields()[at], &space.base.fields()[own]);
            // A group may hold both zeros, which a filter can tell apart.
            let is_plain = !value_type(held).is_floating() && !value_type(held).is_nested();
            (is_plain && asked.data_type() == held.data_type()).then_some(own)
        };
        for filter in filters {
            let on_base = restate(filter, &space.base, &in_base)?;
            let is_left = on_base.is_none() || space.queries.is_some();
            let on_queries = restate(filter, asking, &origin)?.filter(|_| is_left);
            for (all, more) in [(&mut moved.base, on_base), (&mut moved.queries, on_queries)] {
                *all = all.take().into_iter().chain(more).reduce(Expr::and);
            }
        }
        Ok(moved)
    }

    /// Also drops the rows of the base in which one of these `columns` is NULL.
    pub fn require(&mut self, space: &Space, columns: &[usize]) {
        let known = columns.iter().map(|&at| {
            Expr::from(space.base.input.plan.schema().qualified_field(at)).is_not_null()
        });
        self.base = self.base.take().into_iter().chain(known).reduce(Expr::and);
    }
}

/// The filter on the columns of `side`, if it needs no others.
fn restate(
    filter: &Expr,
    side: &Side,
    origin: &impl Fn(&str) -> Option<usize>,
) -> Result<Option<Expr>> {
    let (schema, mut is_whole) = (side.input.plan.schema(), true);
    let restated = filter.clone().transform_up(|expr| {
        let Expr::Column(column) = &expr else { return Ok(Transformed::no(expr)) };
        let own = origin(&column.name).map(|at| Expr::from(schema.qualified_field(at)));
        is_whole &= own.is_some();
        Ok(Transformed::yes(own.unwrap_or(expr)))
    });
    Ok(Some(restated.data()?).filter(|_| is_whole))
}

/// Gives the input a column that says whether a row passes, and returns its position.
pub(super) fn mark_passing(side: &mut Side, filter: Expr) -> Result<usize> {
    let (plan, at) = (side.input.plan.clone(), side.fields().len());
    let passes = filter.is_true().alias(format!("pknn.passes_{at}"));
    let columns = plan.schema().columns().into_iter().map(Expr::Column).chain([passes]);
    side.input.plan = LogicalPlanBuilder::from(plan).project(columns)?.build()?;
    Ok(at)
}

impl Search {
    /// Whether the query is searched, for its own sake or that of one beside it.
    pub(super) fn is_asked(&self, queries: &Rows, query: usize) -> bool {
        let Some(column) = self.asked_column else { return true };
        let (passes, first) =
            (queries.payload.0[column].as_boolean(), query - query % ASKED_TOGETHER);
        (first..passes.len().min(first + ASKED_TOGETHER)).any(|row| passes.value(row))
    }

    /// Whether so many of a cell's own rows are searched that each pair should serve both its rows.
    pub(super) fn asks_for_most(&self, rows: &Rows) -> bool {
        let asked = self.asked_among(rows, whole(0..rows.len()));
        2 * asked.iter().map(|run| run.len()).sum::<usize>() > rows.len()
    }

    pub(super) fn asked_among(&self, queries: &Rows, runs: Slice) -> Slice {
        if self.asked_column.is_none() {
            return runs;
        }
        let mut asked = Slice::new();
        for mut run in runs {
            while !run.is_empty() {
                let end = run.end.min((run.start + 1).next_multiple_of(ASKED_TOGETHER));
                if self.is_asked(queries, run.start) {
                    let before = asked.pop_if(|before| before.end == run.start);
                    asked.push(before.map_or(run.start, |before| before.start)..end);
                }
                run.start = end;
            }
        }
        asked
    }
}
