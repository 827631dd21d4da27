//! A result that is still to be computed, and the ways to compute it.

use std::path::PathBuf;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident};
use datafusion::prelude::{DataFrame, SessionContext};
use futures::TryStreamExt;
use pyo3::prelude::*;
use tokio::sync::mpsc;

use crate::exchange::Batches;
use crate::gather::in_order;
use crate::process::{Owned, Task, raised, run, runtime, wait};
use crate::tables::POSITION;

/// How many batches may wait for Python.
const BATCHES_AHEAD: usize = 8;

#[pyclass(frozen)]
pub struct Frame(Owned<(SessionContext, LogicalPlan)>);

pub fn without(plan: &LogicalPlan, is_dropped: impl Fn(&str) -> bool) -> Result<LogicalPlan> {
    let kept = Vec::from_iter(
        plan.schema().columns().into_iter().filter(|it| !is_dropped(&it.name)).map(Expr::Column),
    );
    if kept.len() == plan.schema().fields().len() {
        Ok(plan.clone())
    } else {
        LogicalPlanBuilder::from(plan.clone()).project(kept)?.build()
    }
}

impl Frame {
    pub fn new(ctx: SessionContext, plan: LogicalPlan) -> Self {
        Self(Owned::new((ctx, plan)))
    }

    pub fn plan(&self) -> LogicalPlan {
        self.0.1.clone()
    }

    pub fn rows(&self) -> PyResult<DataFrame> {
        runtime().map(|_| DataFrame::new(self.0.0.state(), self.plan()))
    }

    fn changed(
        &self,
        change: impl FnOnce(LogicalPlanBuilder) -> Result<LogicalPlanBuilder>,
    ) -> PyResult<Self> {
        Ok(Self::new(
            self.0.0.clone(),
            change(self.plan().into()).and_then(LogicalPlanBuilder::build).map_err(raised)?,
        ))
    }
}

/// The interface trusts a batch to have its stream's types, which DataFusion may settle only as it plans.
fn conformed(batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch
        .columns()
        .iter()
        .zip(schema.fields())
        .map(|(column, field)| arrow::compute::cast(column, field.data_type()));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns.collect::<Result<_, _>>()?,
        &options,
    )?)
}

#[pymethods]
impl Frame {
    #[getter]
    fn columns(&self) -> Vec<String> {
        self.0.1.schema().fields().iter().map(|field| field.name().clone()).collect()
    }

    fn without(&self, columns: Vec<String>) -> PyResult<Self> {
        self.changed(|rows| {
            Ok(without(rows.plan(), |name| columns.iter().any(|it| it == name))?.into())
        })
    }

    /// As an input: its one hidden column is `column`, called [`POSITION`].
    fn with_positions(&self, column: &str) -> PyResult<Self> {
        let shown = self
            .0
            .1
            .schema()
            .columns()
            .into_iter()
            .filter(|it| !it.name.contains(POSITION))
            .map(Expr::Column);
        self.changed(|rows| {
            if column == POSITION {
                Ok(rows)
            } else {
                rows.project(shown.chain([ident(column).alias(POSITION)]))
            }
        })
    }

    fn sorted_by(&self, columns: Vec<String>) -> PyResult<Self> {
        self.changed(|rows| rows.sort(columns.iter().map(|name| ident(name).sort(true, false))))
    }

    fn limit(&self, count: usize) -> PyResult<Self> {
        self.changed(|rows| rows.limit(0, Some(count)))
    }

    fn explain(&self, analyze: bool) -> PyResult<Self> {
        self.changed(|rows| rows.explain(false, analyze))
    }

    /// Its columns, without a row.
    fn empty(&self, tick: &Bound<PyAny>) -> PyResult<Batches> {
        let (state, plan) = self.rows()?.into_parts();
        run(tick, async move {
            let coerced =
                state.analyzer().execute_and_check(plan, state.config_options(), |_, _| {})?;
            Ok(Batches(coerced.schema().inner().clone(), Vec::new()))
        })
    }

    /// If there are `keys`, in their order. They are a position, and perhaps a rank.
    fn collect(&self, keys: Vec<String>, tick: &Bound<PyAny>) -> PyResult<Batches> {
        let rows = self.rows()?;
        run(tick, async move {
            let stream = rows.execute_stream().await?;
            let schema = stream.schema();
            let batches: Vec<_> =
                stream.and_then(async |batch| conformed(batch, &schema)).try_collect().await?;
            Ok(Batches(
                schema,
                if keys.is_empty() {
                    batches
                } else {
                    tokio::task::block_in_place(|| in_order(&batches, &keys))?
                },
            ))
        })
    }

    /// Its batches have the columns of [`empty`](Self::empty).
    fn start(&self, like: &Batches) -> PyResult<Run> {
        let (rows, schema, (sender, batches)) =
            (self.rows()?, like.0.clone(), mpsc::channel(BATCHES_AHEAD));
        let task = Task::spawn(async move {
            let mut stream = rows.execute_stream().await?;
            while let Some(batch) = stream.try_next().await? {
                let _ = sender.send(conformed(batch, &schema)?).await;
            }
            Ok(())
        })?;
        Ok(Run(like.0.clone(), Owned::new(Some((task, batches)))))
    }

    fn plot(&self, path: PathBuf, tick: &Bound<PyAny>) -> PyResult<()> {
        let rows = self.rows()?;
        run(tick, async move { pknn::standalone::plot(rows, &path).await })
    }
}

/// A query that is running. Dropping it stops the query.
#[pyclass]
pub struct Run(SchemaRef, Owned<Option<(Task<()>, mpsc::Receiver<RecordBatch>)>>);

#[pymethods]
impl Run {
    /// None at the end.
    fn next(&mut self, tick: &Bound<PyAny>) -> PyResult<Option<Batches>> {
        runtime()?;
        let Some((mut task, mut receiver)) = self.1.take() else { return Ok(None) };
        let mut batches = Vec::new();
        wait(tick, async {
            if receiver.recv_many(&mut batches, BATCHES_AHEAD).await == 0 {
                task.outcome().await
            } else {
                Ok(())
            }
        })?;
        *self.1 = (!batches.is_empty()).then_some((task, receiver));
        Ok(self.1.is_some().then(|| Batches(self.0.clone(), batches)))
    }
}
