//! `--plot`: a result as a picture of points.

mod marks;
mod render;

use std::path::Path;

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;
use plotters::prelude::{BitMapBackend, IntoDrawingArea, SVGBackend};

use self::marks::Scatter;
use self::render::{SIZE, render};

fn is_svg(path: &Path) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case("svg"))
}

/// The file appears whole or not at all.
pub(super) async fn draw(ctx: &SessionContext, plan: LogicalPlan, path: &Path) -> Result<()> {
    let failed = |why: String| exec_datafusion_err!("cannot write {}: {why}", path.display());
    // Before the query runs, which may be long, or may be a `COPY`.
    let mut scatter = Scatter::new(plan.schema().fields())?;
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let file = builder.suffix(".png").tempfile_in(path.with_file_name("."));
    let file = file.map_err(|error| failed(error.kind().to_string()))?;

    let mut batches = ctx.execute_logical_plan(plan).await?.execute_stream().await?;
    while let Some(batch) = batches.try_next().await? {
        scatter.add(&batch)?;
    }
    if !scatter.finish() {
        return exec_err!("--plot: no row of the result has two finite coordinates.");
    }
    let drawn = match is_svg(path) {
        true => render(&scatter, &SVGBackend::new(&file, SIZE).into_drawing_area())
            .map_err(|it| it.to_string()),
        false => render(&scatter, &BitMapBackend::new(&file, SIZE).into_drawing_area())
            .map_err(|it| it.to_string()),
    };
    drawn.map_err(failed)?;
    file.persist(path).map(drop).map_err(|error| failed(error.error.to_string()))
}
