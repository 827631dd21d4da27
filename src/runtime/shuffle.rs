//! Messages between partitions, carried by DataFusion's hash repartition.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, BinaryViewBuilder, BooleanArray, RecordBatch, UInt64Array};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::common::hash_utils::create_hashes;
use datafusion::common::{Result, exec_datafusion_err, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::repartition::{REPARTITION_RANDOM_STATE, RepartitionExec};
use datafusion::physical_plan::{ExecutionPlan, Partitioning, PlanProperties};
use serde::{Deserialize, Serialize};

use super::PartitionId;
use super::driver::drive;
use super::executor::Resident;
use super::mailboxes::{Parcel, blocks_in};
use super::step::Run;
use crate::common::{
    Plan, displayed_by_name, note_of, note_schema, operator_methods, properties, with_trailer,
};

pub(super) static MESSAGE_SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    Arc::new(Schema::new(vec![
        Field::new("route", DataType::UInt64, false),
        Field::new("is_report", DataType::Boolean, false),
        // The repartition copies rows, and a view is copied without its bytes.
        Field::new("body", DataType::BinaryView, false),
    ]))
});

/// For each of `partitions`, a value that the repartition's hash sends there.
pub(super) fn routes(partitions: usize) -> Result<Vec<u64>> {
    let mut routes = vec![None; partitions];
    let (mut missing, mut value) = (partitions, 0);
    while missing > 0 {
        let mut hash = [0];
        let column: ArrayRef = Arc::new(UInt64Array::from(vec![value]));
        create_hashes([&column], REPARTITION_RANDOM_STATE.random_state(), &mut hash)?;
        missing -=
            usize::from(routes[(hash[0] % partitions as u64) as usize].replace(value).is_none());
        value += 1;
    }
    Ok(routes.into_iter().flatten().collect())
}

#[derive(PartialEq)]
pub(super) enum Contents {
    /// From an [`Outbox`](super::outbox::Outbox).
    Blocks,
    /// The partition's own, on its way to the coordinator.
    Report,
}

pub(super) fn message(route: u64, contents: Contents, body: Buffer) -> Result<RecordBatch> {
    let length = u32::try_from(body.len())
        .map_err(|_| exec_datafusion_err!("pknn: a row is larger than 4 GB."))?;
    let mut view = BinaryViewBuilder::with_capacity(1);
    let block = view.append_block(body);
    view.try_append_view(block, 0, length)?;
    let columns: Vec<ArrayRef> = vec![
        Arc::new(UInt64Array::from(vec![route])),
        Arc::new(BooleanArray::from(vec![contents == Contents::Report])),
        Arc::new(view.finish()),
    ];
    Ok(RecordBatch::try_new(MESSAGE_SCHEMA.clone(), columns)?)
}

pub(super) fn repartition(step: Plan, per_executor: usize) -> Result<Plan> {
    let by_route = Partitioning::Hash(vec![Arc::new(Column::new("route", 0))], per_executor);
    Ok(Arc::new(RepartitionExec::try_new(step, by_route)?))
}

/// What a partition tells the coordinator once a round is over. It follows the partition's report.
#[derive(Serialize, Deserialize)]
pub(super) struct Receipt {
    pub partition: PartitionId,
    pub received: u64,
    pub bytes_spilled: u64,
}

/// Files each partition's messages in its mailboxes, then emits its [`Receipt`].
#[derive(Clone, Debug)]
pub(crate) struct ReceiveExec {
    pub(super) run: Run,
    shuffle: Vec<Plan>,
    properties: Arc<PlanProperties>,
}

impl ReceiveExec {
    pub(super) fn new(run: Run, shuffle: Plan) -> Self {
        Self {
            properties: properties(note_schema(), run.per_executor),
            run,
            shuffle: vec![shuffle],
        }
    }
}

displayed_by_name!(ReceiveExec);

impl ExecutionPlan for ReceiveExec {
    operator_methods!(shuffle);

    fn name(&self) -> &str {
        "ReceiveExec"
    }

    fn execute(
        &self,
        local: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let place = self.run.locate(local, &context)?;
        let mut messages = self.shuffle[0].execute(local, context)?;
        let run = self.run.clone();
        let lease = place.as_ref().map(|(_, executor)| executor.lease.clone());
        Ok(drive(self.schema(), lease, move |driver| {
            let Some((partition, executor)) = place else {
                // Senders finish only once every receiver has listened.
                return driver.next(&mut messages).transpose().map(drop);
            };
            let Resident { store, morsels, .. } = &executor.partitions(run.per_executor)[local];
            let (mut received, mut report) = (0, Vec::new());
            while let Some(batch) = driver.next(&mut messages).transpose()? {
                let routes = batch.column(0).as_primitive::<UInt64Type>();
                let (is_report, bodies) =
                    (batch.column(1).as_boolean(), batch.column(2).as_binary_view());
                for row in 0..batch.num_rows() {
                    if routes.value(row) != run.routes[partition.0] {
                        return internal_err!(
                            "partition {} got another partition's message",
                            partition.0
                        );
                    }
                    let body = bodies.value(row);
                    if is_report.value(row) {
                        report = body.to_vec();
                        continue;
                    }
                    for (address, block) in blocks_in(body)? {
                        store.lock().put(address, Parcel::Encoded(block.into()))?;
                        received += 1;
                    }
                }
            }
            morsels.reset();
            let bytes_spilled = store.lock().take_bytes_spilled();
            driver.output(vec![note_of(with_trailer(
                report,
                &Receipt { partition, received, bytes_spilled },
            )?)?])
        }))
    }
}
