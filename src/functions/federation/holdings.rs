//! An owner's rows, indexed once.

use arrow::array::{ArrayRef, UInt32Array, new_empty_array};
use arrow::compute::take_arrays;
use datafusion::catalog::Session;
use datafusion::common::{Result, exec_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use pknn_kernels::{
    Base, Index, InstructionSet, Kernel, Metric, Neighbors, Points, Queries, Stored, Wanted,
};
use pknn_udfs::federation::{crs_name, owned_table};
use pknn_udfs::{Input, value_type};

use super::Refusal;
use super::columns::encode_rows;
use super::files::OwnerFile;
use crate::rows::{Payload, Reading, Source, read_whole};
use crate::runtime::concat_blocks;

pub(super) struct Holdings {
    metric: Metric,
    /// Unknown for a table of vectors that has none.
    dims: Option<usize>,
    /// Embedded, and in the index's order.
    values: Vec<f64>,
    width: usize,
    index: Index,
    /// Where each indexed row is in `shared`.
    order: Vec<u32>,
    shared: Vec<ArrayRef>,
    /// Of the shared columns.
    pub types: Vec<String>,
    /// None on the globe, where all rows have become degrees.
    pub crs: Option<String>,
    _memory: MemoryReservation,
}

impl Holdings {
    pub async fn load(session: &dyn Session, input: Input, file: &OwnerFile) -> Result<Self> {
        let metric = file.geometry().metric();
        let (side, shared) = owned_table(input, &file.features, metric, file.use_z, &file.share)?;
        let types: Vec<_> = shared.iter().map(|&at| value_type(&side.fields()[at])).collect();
        let crs = crs_name(&side)?.filter(|_| metric != Metric::Haversine);
        let (input, layout) = side.select(&shared)?;
        let reading = Reading { metric, ..Reading::plain(&side, layout) };
        let source = Source::plan(session, &input, reading).await?;

        let memory = MemoryConsumer::new("pknn owner").register(&session.runtime_env().memory_pool);
        let (mut values, mut width, mut payload) = (Vec::new(), 1, Vec::new());
        let dims = read_whole(session, &source, |rows| {
            check_widths(&rows.payload, file.row_bytes)?;
            let before = values.len();
            values.extend(
                rows.coordinates
                    .points(&mut Vec::new())
                    .rows()
                    .filter_map(|row| metric.embed(row))
                    .flatten(),
            );
            width = (values.len() - before) / rows.len();
            // Arranging holds a second copy.
            if memory.try_grow(2 * (rows.len() * width * 8 + rows.payload.bytes())).is_err()
                || values.len() / width > u32::MAX as usize
            {
                return exec_err!("owner: the rows do not fit in memory. Raise --memory-limit.");
            }
            payload.push(rows.payload);
            Ok(())
        });
        let dims = dims.await?;
        let shared = match payload.is_empty() {
            true => types.iter().map(|kind| new_empty_array(kind)).collect(),
            false => concat_blocks(payload)?.0.split_off(1),
        };
        let points = Points::new(&values, width);
        let order = Kernel::KdTree.arrange(Stored::Wide(points), &|a, b| a.cmp(&b)).order;
        let values = points.take(&order);
        let index = Index::open(Stored::Wide(Points::new(&values, width)), metric, &[]);
        let types = types.iter().map(ToString::to_string).collect();
        Ok(Self { metric, dims, values, width, index, order, shared, types, crs, _memory: memory })
    }

    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn nearest(&self, point: &[f64], k: usize) -> Result<Neighbors, Refusal> {
        if let Some(dims) = self.dims.filter(|&dims| dims != point.len()) {
            return Err(format!("its rows have {dims} features, and the point {}", point.len()));
        }
        let (query, mut found) =
            (self.metric.embed(point).unwrap_or_default(), Neighbors::default());
        let base = Base {
            rows: Stored::Wide(Points::new(&self.values, self.width)),
            ids: &|a, b| self.order[a].cmp(&self.order[b]),
            metric: self.metric,
            instructions: InstructionSet::best(),
        };
        let points = Points::new(&query, query.len());
        let queries = Queries { points, radii: None, first_own_row: None };
        let searched = self.index.search(base, queries, Wanted::nearest(k), &mut found);
        searched.map(|()| found).map_err(|_| "its search failed".into())
    }

    /// The `columns` of the rows at `picks` in `found`.
    pub fn encode(
        &self,
        found: &Neighbors,
        picks: &[usize],
        columns: &[usize],
    ) -> Result<Vec<Vec<u8>>> {
        let rows = picks.iter().map(|&pick| self.order[found.rows[pick] as usize]);
        let columns: Vec<_> = columns.iter().map(|&at| self.shared[at].clone()).collect();
        let distances: Vec<_> = picks.iter().map(|&pick| found.distances[pick]).collect();
        encode_rows(&take_arrays(&columns, &UInt32Array::from_iter_values(rows), None)?, &distances)
    }
}

/// Checked at the start, since refusing a long row later would show who holds it.
fn check_widths(payload: &Payload, row_bytes: usize) -> Result<()> {
    match encode_rows(&payload.0[1..], &vec![0.0; payload.len()])?.iter().map(Vec::len).max() {
        Some(bytes) if bytes > row_bytes => exec_err!(
            "owner: a row's shared columns take {bytes} bytes, and row_bytes is {row_bytes}. Raise it, or share fewer columns."
        ),
        _ => Ok(()),
    }
}
