//! `federated_knn` as a table. Planning asks the owners for their columns; only a scan queries them.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{Result, Statistics, plan_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
};
use pknn_udfs::federation::{ADDED_COLUMNS, FederatedCall};
use pknn_udfs::{Arguments, mark_added};

use super::client::Remote;
use super::columns::{common_fields, decode_rows};
use super::files::FederationFile;
use super::geometry::check_one_crs;
use super::identity::Identity;
use super::masks::WORD_BYTES;
use super::messages::{Terms, check_point, roster};
use super::querier::Querier;
use super::union::Shape;
use crate::common::{on_helper, operator_methods, properties, result_batch, statistics, wait_for};
use crate::functions::function::{CheckedCall, Planned, Selection};
use crate::functions::row_order::RowOrder;

pub(crate) fn check(_: &SessionState, arguments: &Arguments) -> Result<Arc<dyn CheckedCall>> {
    Ok(Arc::new(wait_for(FederatedTable::open(FederatedCall::new(arguments)?))?))
}

#[derive(Clone)]
struct FederatedTable {
    file: Arc<FederationFile>,
    identity: Arc<Identity>,
    /// Without columns.
    terms: Terms,
    schema: SchemaRef,
}

impl FederatedTable {
    /// Must run on the helper runtime, which keeps the connections.
    async fn open(call: FederatedCall) -> Result<Self> {
        let FederatedCall { path, point, k, method } = call;
        let file = FederationFile::read(Path::new(&path))?;
        let (geometry, identity) = (file.geometry(), Identity::read(&file.key, &file.certificate)?);
        check_point(&geometry, &point)
            .map_err(|why| plan_datafusion_err!("federated_knn: {why}."))?;
        let descriptions = Querier::new(&mut Remote::all(&file, &identity, 0)?).describe().await?;
        check_one_crs(&file.owners, &descriptions)?;
        let mut fields = common_fields(&file.owners, &descriptions)?;
        let added = ADDED_COLUMNS.into_iter().zip([DataType::Int64, DataType::Float64]);
        fields.extend(added.map(|(name, kind)| mark_added(Field::new(name, kind, false))));
        let row_bytes = descriptions.iter().map(|it| it.row_bytes).max().unwrap_or(0);
        let (roster, columns) = (roster(&file.owners), Vec::new());
        Ok(Self {
            terms: Terms { roster, geometry, point, k, method, columns, row_bytes },
            file: Arc::new(file),
            identity: Arc::new(identity),
            schema: Arc::new(Schema::new(fields)),
        })
    }
}

impl fmt::Debug for FederatedTable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Terms { k, method, .. } = self.terms;
        write!(f, "k={k}, owners={}, method={method:?}", self.file.owners.len())
    }
}

#[async_trait]
impl CheckedCall for FederatedTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn row_order(&self, _: &Arguments) -> Result<Option<RowOrder>> {
        Ok(None)
    }

    async fn plan(&self, _: &dyn Session, Selection { columns, .. }: Selection) -> Result<Planned> {
        Ok(Planned::Operator(Arc::new(FederatedExec {
            properties: properties(Arc::new(self.schema.project(&columns)?), 1),
            table: self.clone(),
            columns,
            metrics: ExecutionPlanMetricsSet::new(),
        })))
    }
}

#[derive(Clone, Debug)]
struct FederatedExec {
    table: FederatedTable,
    /// Those that the query uses; the owners send no others.
    columns: Vec<usize>,
    metrics: ExecutionPlanMetricsSet,
    properties: Arc<PlanProperties>,
}

impl FederatedExec {
    async fn run(self) -> Result<RecordBatch> {
        let FederatedTable { file, identity, terms, schema } = &self.table;
        let first_added = schema.fields().len() - ADDED_COLUMNS.len();
        let mut received: Vec<_> =
            (0..first_added).filter(|at| self.columns.contains(at)).collect();
        let fields: Vec<_> = received.iter().map(|&at| schema.field(at).clone()).collect();
        let columns = fields.iter().map(|field| field.name().clone()).collect();
        let table_bytes = Shape::new(terms.k, terms.row_bytes).words() * WORD_BYTES;

        let mut links = Remote::all(file, identity, table_bytes)?;
        let rows = Querier::new(&mut links).query(&Terms { columns, ..terms.clone() }).await?;
        let counter = |name| MetricBuilder::new(&self.metrics).global_counter(name);
        counter("messages").add(links.iter().map(|link| link.messages).sum());
        counter("message_bytes").add(links.iter().map(|link| link.bytes).sum());

        let arrays = decode_rows(&rows, &fields)?;
        received.extend(first_added..schema.fields().len());
        let column = |at: &usize| Ok(arrays[received.partition_point(|other| other < at)].clone());
        result_batch(&self.schema(), rows.len(), self.columns.iter().map(column))
    }
}

impl DisplayAs for FederatedExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {:?}", self.name(), self.table)
    }
}

impl ExecutionPlan for FederatedExec {
    operator_methods!();

    fn name(&self) -> &str {
        "FederatedKnnExec"
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batch = futures::stream::once(on_helper(self.clone().run()));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batch)))
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(statistics(self, Some(self.table.terms.k), args))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
