//! The operator behind `random_points`.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
};
use pknn_kernels::random::ZipfClusters;
use pknn_udfs::random_points::RandomPointsCall;
use serde::{Deserialize, Serialize};

use crate::common::{Plan, operator_methods, properties, statistics};

/// Keeps a batch of very wide rows small.
const MAX_BATCH_VALUES: usize = 1 << 18;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RandomPoints {
    pub call: RandomPointsCall,
    pub columns: Vec<usize>,
    pub partitions: usize,
}

/// Each partition makes one run of consecutive ids.
#[derive(Clone, Debug)]
pub(crate) struct RandomPointsExec {
    pub settings: RandomPoints,
    properties: Arc<PlanProperties>,
}

impl RandomPointsExec {
    pub fn try_new(settings: RandomPoints) -> Result<Self> {
        let schema = Arc::new(settings.call.schema().project(&settings.columns)?);
        Ok(Self { properties: properties(schema, settings.partitions), settings })
    }
}

impl RandomPoints {
    fn batch(
        &self,
        clusters: &ZipfClusters,
        ids: Range<u64>,
        schema: SchemaRef,
    ) -> Result<RecordBatch> {
        let (rows, dims) = ((ids.end - ids.start) as usize, self.call.dims);
        let mut values = Vec::new();
        if self.columns.iter().any(|&column| column > 0) {
            values.resize(rows * dims, 0.0);
            ids.clone()
                .zip(values.chunks_exact_mut(dims))
                .for_each(|(id, row)| clusters.fill(id, row));
        }
        let columns = self.columns.iter().map(|&column| -> ArrayRef {
            match column.checked_sub(1) {
                None => Arc::new(Int64Array::from_iter_values(ids.start as i64..ids.end as i64)),
                Some(axis) => Arc::new(Float64Array::from_iter_values(
                    values.chunks_exact(dims).map(|row| row[axis]),
                )),
            }
        });
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(schema, columns.collect(), &options)?)
    }
}

impl DisplayAs for RandomPointsExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        if format != DisplayFormatType::TreeRender {
            write!(f, "RandomPointsExec: ")?;
        }
        let RandomPointsCall { rows, dims, clusters, noise, seed } = self.settings.call;
        write!(
            f,
            "rows={rows}, dims={dims}, clusters={clusters}, noise={noise}, seed={}",
            seed.cast_signed()
        )
    }
}

impl ExecutionPlan for RandomPointsExec {
    operator_methods!();

    fn name(&self) -> &str {
        "RandomPointsExec"
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(statistics(self, Some(self.settings.call.rows as usize), args))
    }

    fn repartitioned(&self, partitions: usize, _: &ConfigOptions) -> Result<Option<Plan>> {
        Ok(Some(Arc::new(Self::try_new(RandomPoints { partitions, ..self.settings.clone() })?)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (settings, schema, call) = (self.settings.clone(), self.schema(), self.settings.call);
        let share = call.rows.div_ceil(settings.partitions as u64);
        let end = call.rows.min(share * (partition as u64 + 1));
        let batch_rows = context.session_config().batch_size().min(MAX_BATCH_VALUES / call.dims);
        let clusters = ZipfClusters::new(call.clusters, call.noise, call.seed);
        let batches = (share * partition as u64..end).step_by(batch_rows).map(move |first| {
            settings.batch(&clusters, first..end.min(first + batch_rows as u64), schema.clone())
        });
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(
            self.schema(),
            futures::stream::iter(batches),
        ))))
    }
}
