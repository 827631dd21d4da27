//! Reads an input in this process, without partitions.

use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;

use super::convert::Converter;
use super::{Rows, Source};

/// Visits the usable rows, whose features are not yet embedded. Returns their number of features.
pub(crate) async fn read_whole(
    session: &dyn Session,
    source: &Source,
    mut visit: impl FnMut(Rows) -> Result<()>,
) -> Result<Option<usize>> {
    let mut converter = Converter::new(&source.reading);
    let (mut batches, mut read, mut unusable) =
        (execute_stream(source.plan.clone(), session.task_ctx())?, 0, 0);
    while let Some(batch) = batches.try_next().await? {
        let (mut rows, finite) = converter.rows(&batch, read)?;
        if let Some(finite) = finite {
            rows = rows.subset(finite)?;
        }
        read += batch.num_rows() as i64;
        unusable += (batch.num_rows() - rows.len()) as u64;
        if rows.len() > 0 {
            visit(rows)?;
        }
    }
    source.reading.warn_of_unusable(unusable);
    Ok(converter.dims())
}
