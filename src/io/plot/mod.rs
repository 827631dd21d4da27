//! A result as a picture of points.

mod columns;
mod date_line;
mod groups;
mod marks;
mod render;

use std::path::Path;

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::prelude::DataFrame;
use futures::TryStreamExt;
use plotters::prelude::{BitMapBackend, IntoDrawingArea, SVGBackend};

use self::columns::Columns;
use self::marks::Scatter;
use self::render::{SIZE, render};

fn is_svg(path: &Path) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case("svg"))
}

/// Draws the rows as points, in an SVG file or else a PNG, which appears whole or not at all.
pub async fn plot(rows: DataFrame, path: &Path) -> Result<()> {
    let (session, plan) = rows.into_parts();
    let failed = |why: String| exec_datafusion_err!("cannot write {}: {why}", path.display());
    // Before the query runs, which may be long, or may be a `COPY`.
    let (plan, groups) = groups::with_groups(plan)?;
    let mut scatter = Scatter::new(Columns::choose(plan.schema().fields(), &groups)?);
    // A link's target is what gets replaced, and it stays as private as it was.
    let target = path.canonicalize().unwrap_or_else(|_| path.into());
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let file = builder.suffix(".png").tempfile_in(target.with_file_name("."));
    let file = file.map_err(|error| failed(error.kind().to_string()))?;
    if let Ok(old) = target.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }

    let mut batches = DataFrame::new(session, plan).execute_stream().await?;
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
    file.persist(target).map(drop).map_err(|error| failed(error.error.to_string()))
}
