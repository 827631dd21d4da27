//! Every operator that can be sent to a worker.

use std::any::Any;
use std::sync::{Arc, LazyLock};

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, internal_err, plan_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, ScalarUDF};
use datafusion::prelude::SessionContext;
use datafusion_proto::bytes::{
    Serializeable, physical_plan_from_bytes_with_extension_codec,
    physical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use serde::{Deserialize, Serialize};

use super::operators::RuntimeOperator;
use crate::common::{Plan, from_bytes, to_bytes};
use crate::io::read::ParquetScan;
use crate::io::write::StageExec;
use crate::io::{RandomPoints, RandomPointsExec};
use crate::runtime::step::StepKind;

#[derive(Serialize, Deserialize)]
enum Operator {
    Runtime(RuntimeOperator),
    ParquetScan(ParquetScan),
    RandomPoints(RandomPoints),
    Stage { tag: u128 },
}

/// Holds the steps of all functions.
#[derive(Clone, Debug)]
pub(super) struct Codec(pub Arc<[StepKind]>);

/// Has a worker's functions, and none that a host added.
static PLAIN: LazyLock<Arc<TaskContext>> = LazyLock::new(|| {
    let ctx = SessionContext::new();
    pknn_udfs::scalar_functions()
        .into_iter()
        .for_each(|it| ctx.register_udf(Arc::unwrap_or_clone(it)));
    ctx.task_ctx()
});

/// A function travels by name, so a worker would run its own in place of a host's.
fn is_on_workers(function: &ScalarUDF) -> bool {
    let kind = |function: &ScalarUDF| (&**function.inner() as &dyn Any).type_id();
    PLAIN.scalar_functions().get(function.name()).is_some_and(|own| kind(own) == kind(function))
}

pub(crate) fn expr_to_bytes(expr: &Expr) -> Result<Vec<u8>> {
    expr.apply(|part| match part {
        Expr::ScalarFunction(call) if !is_on_workers(&call.func) => {
            plan_err!("workers lack the function {}, so a condition cannot call it. Make its values a column of the input.", call.name())
        }
        _ => Ok(TreeNodeRecursion::Continue),
    })?;
    Ok(expr.to_bytes()?.into())
}

pub(crate) fn expr_from_bytes(bytes: &[u8]) -> Result<Expr> {
    Expr::from_bytes_with_ctx(bytes, &PLAIN)
}

impl Codec {
    pub fn can_carry(&self, plan: &Plan) -> bool {
        physical_plan_to_bytes_with_extension_codec(plan.clone(), self)
            .and_then(|bytes| physical_plan_from_bytes_with_extension_codec(&bytes, &PLAIN, self))
            .is_ok()
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        plan: Plan,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let operator = if let Some(operator) = RuntimeOperator::of(&plan, self)? {
            Operator::Runtime(operator)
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

    fn try_encode_udf(&self, function: &ScalarUDF, _: &mut Vec<u8>) -> Result<()> {
        if is_on_workers(function) {
            Ok(())
        } else {
            internal_err!("a worker lacks this {}", function.name())
        }
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        children: &[Plan],
        context: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        match (from_bytes(bytes)?, children) {
            (Operator::Runtime(operator), _) => {
                operator.into_plan(children, &self.0, context, self)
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
