//! Messages between lanes, carried by DataFusion's hash repartition.

use std::fmt;
use std::sync::{Arc, LazyLock};

use arrow::array::{
    ArrayRef, AsArray, BinaryViewBuilder, BooleanArray, LargeBinaryArray, RecordBatch, UInt64Array,
};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::common::hash_utils::create_hashes;
use datafusion::common::{Result, exec_datafusion_err, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::repartition::{REPARTITION_RANDOM_STATE, RepartitionExec};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use serde::{Deserialize, Serialize};

use super::LaneId;
use super::block::{from_bytes, to_bytes, with_trailer};
use super::driver::drive;
use super::outbox::blocks_in;
use super::step::Run;
use crate::operator::{operator_methods, properties};

pub(super) static MESSAGE_SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    Arc::new(Schema::new(vec![
        Field::new("route", DataType::UInt64, false),
        Field::new("is_report", DataType::Boolean, false),
        // The repartition copies rows, and a view is copied without its bytes.
        Field::new("body", DataType::BinaryView, false),
    ]))
});

static NOTE_SCHEMA: LazyLock<SchemaRef> =
    LazyLock::new(|| Arc::new(Schema::new(vec![Field::new("note", DataType::LargeBinary, false)])));

/// For each of `lanes`, a value that the repartition's hash sends there.
pub(super) fn routes(lanes: usize) -> Result<Vec<u64>> {
    let mut routes = vec![None; lanes];
    let (mut missing, mut value) = (lanes, 0);
    while missing > 0 {
        let mut hash = [0];
        let column: ArrayRef = Arc::new(UInt64Array::from(vec![value]));
        create_hashes([&column], REPARTITION_RANDOM_STATE.random_state(), &mut hash)?;
        missing -= usize::from(routes[(hash[0] % lanes as u64) as usize].replace(value).is_none());
        value += 1;
    }
    Ok(routes.into_iter().flatten().collect())
}

#[derive(PartialEq)]
pub(super) enum Contents {
    /// From an [`Outbox`](super::outbox::Outbox).
    Blocks,
    /// The lane's own, on its way to the head.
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

pub(super) fn repartition(
    step: Arc<dyn ExecutionPlan>,
    lanes_per_site: usize,
) -> Result<Arc<dyn ExecutionPlan>> {
    let by_route = Partitioning::Hash(vec![Arc::new(Column::new("route", 0))], lanes_per_site);
    Ok(Arc::new(RepartitionExec::try_new(step, by_route)?))
}

/// What a lane tells the head once a round is over. It follows the lane's report.
#[derive(Serialize, Deserialize)]
pub(super) struct Receipt {
    pub lane: LaneId,
    pub received: u64,
    pub bytes_spilled: u64,
}

/// One row of bytes for the head.
pub(crate) fn note(value: &impl Serialize) -> Result<RecordBatch> {
    note_of(to_bytes(value)?)
}

fn note_of(bytes: Vec<u8>) -> Result<RecordBatch> {
    let column =
        LargeBinaryArray::try_new(OffsetBuffer::from_lengths([bytes.len()]), bytes.into(), None)?;
    Ok(RecordBatch::try_new(note_schema(), vec![Arc::new(column)])?)
}

pub(crate) fn note_schema() -> SchemaRef {
    NOTE_SCHEMA.clone()
}

pub(crate) fn read_notes<T: serde::de::DeserializeOwned>(batch: &RecordBatch) -> Result<Vec<T>> {
    notes_in(batch).map(from_bytes).collect()
}

pub(super) fn notes_in(batch: &RecordBatch) -> impl Iterator<Item = &[u8]> {
    batch.column(0).as_binary::<i64>().iter().flatten()
}

/// Files each lane's messages in its mailboxes, then emits its [`Receipt`].
#[derive(Clone, Debug)]
pub(crate) struct ReceiveExec {
    pub(super) run: Run,
    shuffle: Vec<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
}

impl ReceiveExec {
    pub(super) fn new(run: Run, shuffle: Arc<dyn ExecutionPlan>) -> Self {
        Self {
            properties: properties(note_schema(), run.lanes_per_site),
            run,
            shuffle: vec![shuffle],
        }
    }
}

impl DisplayAs for ReceiveExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "ReceiveExec")
    }
}

impl ExecutionPlan for ReceiveExec {
    operator_methods!(shuffle);

    fn name(&self) -> &str {
        "ReceiveExec"
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let place = self.run.locate(partition, &context)?;
        let mut messages = self.shuffle[0].execute(partition, context)?;
        let run = self.run.clone();
        let lease = place.as_ref().map(|(_, site)| site.lease.clone());
        Ok(drive(self.schema(), lease, move |driver| {
            let Some((lane, site)) = place else {
                // Senders finish only once every receiver has listened.
                return driver.next(&mut messages).transpose().map(drop);
            };
            let store = &site.lanes(run.lanes_per_site)[partition].store;
            let (mut received, mut report) = (0, Vec::new());
            while let Some(batch) = driver.next(&mut messages).transpose()? {
                let routes = batch.column(0).as_primitive::<UInt64Type>();
                let (is_report, bodies) =
                    (batch.column(1).as_boolean(), batch.column(2).as_binary_view());
                for row in 0..batch.num_rows() {
                    if routes.value(row) != run.routes[lane.0] {
                        return internal_err!("lane {} got another lane's message", lane.0);
                    }
                    let body = bodies.value(row);
                    if is_report.value(row) {
                        report = body.to_vec();
                        continue;
                    }
                    for (address, block) in blocks_in(body)? {
                        store.lock().put(address, block)?;
                        received += 1;
                    }
                }
            }
            let bytes_spilled = store.lock().take_bytes_spilled();
            driver.output(vec![note_of(with_trailer(
                report,
                &Receipt { lane, received, bytes_spilled },
            )?)?])
        }))
    }
}
