//! A result as a picture.

mod axes;
mod columns;
mod date_line;
mod groups;
mod icicle;
mod marks;
mod reachability;
mod render;
mod strokes;

use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::Fields;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::prelude::DataFrame;
use futures::TryStreamExt;
use plotters::coord::Shift;
use plotters::prelude::{BitMapBackend, DrawingArea, DrawingBackend, IntoDrawingArea, SVGBackend};

use self::axes::{Drawn, SIZE, clear};
use self::columns::Columns;
use self::icicle::Icicle;
use self::marks::Scatter;
use self::reachability::Reachability;
use self::render::render;

enum Picture {
    Scatter(Box<Scatter>),
    Reachability(Reachability),
    Icicle(Icicle),
}

impl Picture {
    fn choose(fields: &Fields, groups: &[usize]) -> Result<Self> {
        let special = Icicle::of(fields, groups).map(Self::Icicle);
        match special.or_else(|| Reachability::of(fields, groups).map(Self::Reachability)) {
            Some(picture) => Ok(picture),
            None => Ok(Self::Scatter(Scatter::new(Columns::choose(fields, groups)?).into())),
        }
    }

    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        match self {
            Self::Scatter(scatter) => scatter.add(batch),
            Self::Reachability(bars) => bars.add(batch),
            Self::Icicle(icicle) => icicle.add(batch),
        }
    }

    /// Returns whether there is anything to draw.
    fn finish(&mut self) -> bool {
        match self {
            Self::Scatter(scatter) => scatter.finish(),
            Self::Reachability(bars) => !bars.is_empty(),
            Self::Icicle(icicle) => !icicle.is_empty(),
        }
    }

    fn draw<B: DrawingBackend>(&self, page: &DrawingArea<B, Shift>) -> Drawn<B> {
        clear(page)?;
        match self {
            Self::Scatter(scatter) => render(scatter, page),
            Self::Reachability(bars) => bars.draw(page),
            Self::Icicle(icicle) => icicle.draw(page),
        }?;
        page.present()
    }
}

fn is_svg(path: &Path) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case("svg"))
}

/// Draws the rows, in an SVG file or else a PNG, which appears whole or not at all.
pub async fn plot(rows: DataFrame, path: &Path) -> Result<()> {
    let (session, plan) = rows.into_parts();
    let failed = |why: String| exec_datafusion_err!("cannot write {}: {why}", path.display());
    // Before the query runs, which may be long, or may be a `COPY`.
    let (plan, groups) = groups::with_groups(plan)?;
    let mut picture = Picture::choose(plan.schema().fields(), &groups)?;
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
        picture.add(&batch)?;
    }
    if !picture.finish() {
        return exec_err!("--plot: no row of the result has two finite coordinates.");
    }
    let drawn = match is_svg(path) {
        true => picture
            .draw(&SVGBackend::new(&file, SIZE).into_drawing_area())
            .map_err(|it| it.to_string()),
        false => picture
            .draw(&BitMapBackend::new(&file, SIZE).into_drawing_area())
            .map_err(|it| it.to_string()),
    };
    drawn.map_err(failed)?;
    file.persist(target).map(drop).map_err(|error| failed(error.error.to_string()))
}
