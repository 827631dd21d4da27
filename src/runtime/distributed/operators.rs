//! The runtime's operators as bytes, for the trip to a worker.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::physical_plan::PhysicalExtensionCodec;
use serde::{Deserialize, Serialize};

use crate::common::{Plan, damaged};
use crate::runtime::lease::{Lease, LeaseExec};
use crate::runtime::shuffle::ReceiveExec;
use crate::runtime::step::{Run, StepExec, StepKind};
use crate::runtime::upkeep::UPKEEP;

#[derive(Serialize, Deserialize)]
pub(super) struct RuntimeOperator(Operator);

#[derive(Serialize, Deserialize)]
enum Operator {
    Lease(Lease),
    Receive(Run),
    Step {
        run: Run,
        name: String,
        #[serde(with = "serde_bytes")]
        step: Vec<u8>,
        input: Option<Vec<u8>>,
        /// An empty plan with the result's schema.
        result: Option<Vec<u8>>,
    },
}

impl RuntimeOperator {
    /// None if `plan` is not one of the runtime's operators.
    pub fn of(plan: &Plan, codec: &dyn PhysicalExtensionCodec) -> Result<Option<Self>> {
        let encode =
            |plan: Plan| physical_plan_to_bytes_with_extension_codec(plan, codec).map(Vec::from);
        let operator = if let Some(exec) = plan.downcast_ref::<LeaseExec>() {
            Operator::Lease(exec.lease)
        } else if let Some(exec) = plan.downcast_ref::<ReceiveExec>() {
            Operator::Receive(exec.run.clone())
        } else if let Some(exec) = plan.downcast_ref::<StepExec>() {
            Operator::Step {
                run: exec.run.clone(),
                name: exec.step.name().into(),
                step: exec.step.encode()?,
                input: exec.input.clone().map(encode).transpose()?,
                result: exec
                    .is_last
                    .then(|| encode(Arc::new(EmptyExec::new(exec.schema()))))
                    .transpose()?,
            }
        } else {
            return Ok(None);
        };
        Ok(Some(Self(operator)))
    }

    pub fn into_plan(
        self,
        children: &[Plan],
        steps: &[StepKind],
        context: &TaskContext,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<Plan> {
        let decode =
            |bytes: Vec<u8>| physical_plan_from_bytes_with_extension_codec(&bytes, context, codec);
        Ok(match self.0 {
            Operator::Lease(lease) => Arc::new(LeaseExec::new(lease)),
            Operator::Receive(run) => {
                Arc::new(ReceiveExec::new(run, children.first().ok_or_else(damaged)?.clone()))
            }
            Operator::Step { run, name, step, input, result } => {
                let known = steps.iter().chain(UPKEEP).find(|known| known.name == name);
                let known =
                    known.ok_or_else(|| internal_datafusion_err!("the codec lacks {name}"))?;
                let result: Option<Arc<Schema>> =
                    result.map(decode).transpose()?.map(|plan| plan.schema());
                Arc::new(StepExec::new(
                    run,
                    (known.decode)(&step)?,
                    input.map(decode).transpose()?,
                    result,
                ))
            }
        })
    }
}
