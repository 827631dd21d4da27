//! Every operator that can be sent to a worker.

use std::sync::Arc;

use datafusion::common::{Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use serde::{Deserialize, Serialize};

use crate::algorithms::STEPS;
use crate::copy::StageExec;
use crate::input::ParquetScan;
use crate::lanes::{LaneOperator, from_bytes, to_bytes};
use crate::random_points::{RandomPoints, RandomPointsExec};

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Serialize, Deserialize)]
enum Operator {
    Lane(LaneOperator),
    ParquetScan(ParquetScan),
    RandomPoints(RandomPoints),
    Stage { tag: u128 },
}

#[derive(Debug)]
pub(super) struct Codec;

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        plan: Plan,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let operator = if let Some(operator) = LaneOperator::of(&plan, self)? {
            Operator::Lane(operator)
        } else if let Some(scan) = ParquetScan::of(&plan, self)? {
            Operator::ParquetScan(scan)
        } else if let Some(exec) = plan.downcast_ref::<RandomPointsExec>() {
            Operator::RandomPoints(exec.settings.clone())
        } else if let Some(exec) = plan.downcast_ref::<StageExec>() {
            Operator::Stage { tag: exec.tag }
        } else {
            return internal_err!("{} cannot be sent to a worker", plan.name());
        };
        bytes.extend(to_bytes(&operator)?);
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        children: &[Plan],
        context: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        match (from_bytes(bytes)?, children) {
            (Operator::Lane(operator), _) => {
                operator.into_plan(children, &STEPS.concat(), context, self)
            }
            (Operator::ParquetScan(scan), _) => scan.into_plan(context, self),
            (Operator::RandomPoints(settings), _) => {
                Ok(Arc::new(RandomPointsExec::try_new(settings)?))
            }
            (Operator::Stage { tag }, [sink]) => Ok(Arc::new(StageExec::new(tag, sink.clone()))),
            (Operator::Stage { .. }, _) => internal_err!("a stage has one sink"),
        }
    }
}
