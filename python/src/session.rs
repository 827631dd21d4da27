//! A session, and the ways to get a [`Frame`] of it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::prelude::SessionContext;
use pknn::standalone::{Progress, Settings, parse_size};
use pyo3::prelude::*;

use crate::exchange::Imported;
use crate::frame::Frame;
use crate::process::{Error, Owned, raised, remove_at_exit, run, runtime};
use crate::tables::scan;
use crate::values::{Constant, expression, fill};
use crate::{notices, statements, tables};

#[pyclass(frozen)]
pub struct Session {
    ctx: Owned<SessionContext>,
    progress: Option<Arc<Progress>>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Given {
    threads: Option<i64>,
    memory_limit: Option<String>,
    temp_dir: Option<PathBuf>,
    workers: Vec<String>,
    token_file: Option<PathBuf>,
    tls_ca: Option<PathBuf>,
    insecure: bool,
}

impl Session {
    fn ctx(&self) -> PyResult<SessionContext> {
        runtime().map(|_| self.ctx.clone())
    }
}

#[pymethods]
impl Session {
    #[new]
    fn new(given: Given) -> PyResult<Self> {
        let Given { threads, memory_limit, temp_dir, workers, token_file, tls_ca, insecure } =
            given;
        let most = Settings::MOST_THREADS;
        if let Some(threads) = threads.filter(|it| !(1..=most).contains(it)) {
            return Err(Error::new_err(format!(
                "threads cannot be {threads}. It must be from 1 to {most}."
            )));
        }
        let size = |text: String| {
            parse_size(&text)
                .map_err(|why| Error::new_err(format!("memory_limit cannot be '{text}': {why}.")))
        };
        let (threads, memory_limit) =
            (threads.map(|it| it as usize), memory_limit.map(size).transpose()?);
        let _inside = runtime()?.enter();
        notices::collect();
        let settings = Settings {
            threads,
            memory_limit,
            temp_dir,
            workers,
            token_file,
            tls_ca,
            insecure,
            tracks_progress: true,
        };
        let ctx = settings.open().map_err(raised)?;
        remove_at_exit(&ctx.runtime_env().disk_manager);
        Ok(Self { progress: Progress::of(&ctx.copied_config()), ctx: Owned::new(ctx) })
    }

    /// The share of the latest step that is done, and a line about it.
    fn progress(&self) -> Option<(f64, String)> {
        Some(self.progress.as_ref()?.latest()?.describe())
    }

    fn table(&self, rows: &Bound<PyAny>, has_positions: bool) -> PyResult<Frame> {
        let (py, ctx, rows) = (rows.py(), self.ctx()?, Imported::open(rows)?);
        let plan =
            py.detach(|| scan(tables::in_memory(rows, has_positions, &ctx.copied_config())?));
        Ok(Frame::new(ctx, plan.map_err(raised)?))
    }

    /// Its columns are those of `like`.
    fn stream(&self, like: &Bound<PyAny>, open: Py<PyAny>) -> PyResult<Frame> {
        let table = tables::streamed(Imported::open(like)?.schema(), open);
        Ok(Frame::new(self.ctx()?, table.and_then(scan).map_err(raised)?))
    }

    fn call(
        &self,
        function: &str,
        inputs: HashMap<String, PyRef<Frame>>,
        constants: Vec<(String, Option<Constant>)>,
        condition: Option<(String, HashMap<String, Option<Constant>>)>,
        tick: &Bound<PyAny>,
    ) -> PyResult<Frame> {
        let ctx = self.ctx()?;
        let mut call = pknn::call(function).session(&ctx);
        for (name, input) in inputs {
            call = call.arg(&name, input.rows()?);
        }
        for (name, constant) in constants {
            call = call.arg(&name, expression(constant));
        }
        let plan = run(tick, async {
            if let Some((text, values)) = condition {
                call = call.arg("condition", statements::condition(fill(&text, &values)?)?);
            }
            Ok(call.build()?.into_unoptimized_plan())
        })?;
        Ok(Frame::new(ctx, plan))
    }

    /// The last statement's result. If it follows the order of one of the `tables`, also that one's name.
    fn sql(
        &self,
        script: String,
        values: HashMap<String, Option<Constant>>,
        tables: HashMap<String, PyRef<Frame>>,
        tick: &Bound<PyAny>,
    ) -> PyResult<(Frame, Option<String>)> {
        let (ctx, tables) =
            (self.ctx()?, tables.into_iter().map(|(name, rows)| (name, rows.plan())).collect());
        let (plan, followed) = run(tick, {
            let ctx = ctx.clone();
            async move { statements::run_script(&ctx, fill(&script, &values)?, tables).await }
        })?;
        Ok((Frame::new(ctx, plan), followed))
    }
}
