//! What every `ExecutionPlan` here has in common.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::stats::Precision;
use datafusion::common::{Statistics, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::{
    ChildrenPropertiesMode, ExecutionPlan, Partitioning, PlanProperties, ReplaceChildrenOptions,
    StatisticsArgs, StatisticsContext,
};
use datafusion::prelude::SessionConfig;

pub(crate) type Plan = Arc<dyn ExecutionPlan>;

/// Promises no order and no partitioning: a claimed hash partitioning would skip the next shuffle.
pub(crate) fn properties(schema: SchemaRef, partitions: usize) -> Arc<PlanProperties> {
    let properties = PlanProperties::new(
        EquivalenceProperties::new(schema),
        Partitioning::UnknownPartitioning(partitions),
        EmissionType::Final,
        Boundedness::Bounded,
    );
    Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative))
}

/// The same operator over another child.
pub(crate) fn with_child(operator: &Plan, child: Plan) -> Result<Plan> {
    operator.clone().replace_children(
        vec![child],
        ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute),
    )
}

pub(crate) fn estimated_rows(plan: &Plan) -> Option<usize> {
    let statistics = StatisticsContext::new().compute(&**plan, &StatisticsArgs::new()).ok()?;
    statistics.num_rows.get_value().copied()
}

/// Of an operator that gives about so many `rows` in all. Never exact, or `count(*)` would skip the
/// work, and its checks with it.
pub(crate) fn statistics(
    operator: &dyn ExecutionPlan,
    rows: Option<usize>,
    args: &StatisticsArgs,
) -> Arc<Statistics> {
    let shares =
        args.partition().map_or(1, |_| operator.properties().partitioning.partition_count());
    let rows = rows.map_or(Precision::Absent, |rows| Precision::Inexact(rows / shares));
    Arc::new(Statistics::new_unknown(&operator.schema()).with_num_rows(rows))
}

pub(crate) fn with_config(context: &TaskContext, config: SessionConfig) -> TaskContext {
    TaskContext::new(
        context.task_id(),
        context.session_id(),
        config,
        context.scalar_functions().clone(),
        context.higher_order_functions().clone(),
        context.aggregate_functions().clone(),
        context.window_functions().clone(),
        context.runtime_env(),
    )
}

pub(crate) fn state_of(session: &dyn Session) -> Result<&SessionState> {
    let state = session.as_any().downcast_ref();
    state.ok_or_else(|| internal_datafusion_err!("pknn needs a SessionState"))
}

/// The methods of an operator that holds no expressions and whose children are `$children`, a
/// field of type `Vec<Plan>`. Without the field, the operator is a leaf. A method `$shown` may show
/// others in their place.
macro_rules! operator_methods {
    ($($children:ident $(, $shown:ident)?)?) => {
        fn properties(&self) -> &std::sync::Arc<datafusion::physical_plan::PlanProperties> {
            &self.properties
        }

        fn children(&self) -> Vec<&$crate::common::Plan> {
            let _children: Vec<&$crate::common::Plan> = Vec::new();
            $(let _children = self.$children.iter().collect::<Vec<_>>(); $(let _children = self.$shown();)?)?
            _children
        }

        fn benefits_from_input_partitioning(&self) -> Vec<bool> {
            vec![false; self.children().len()]
        }

        fn apply_expressions(
            &self,
            _: &mut dyn FnMut(
                &std::sync::Arc<dyn datafusion::physical_expr::PhysicalExpr>,
            ) -> Result<datafusion::common::tree_node::TreeNodeRecursion>,
        ) -> Result<datafusion::common::tree_node::TreeNodeRecursion> {
            Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
        }

        fn with_new_children(
            self: std::sync::Arc<Self>,
            _children: Vec<$crate::common::Plan>,
        ) -> Result<$crate::common::Plan> {
            Ok(std::sync::Arc::new(Self { $($children: _children,)? ..Self::clone(&self) }))
        }
    };
}

/// The methods of an operator that gives a row for each of its one child's.
macro_rules! passes_rows_on {
    () => {
        fn cardinality_effect(
            &self,
        ) -> datafusion::physical_plan::execution_plan::CardinalityEffect {
            datafusion::physical_plan::execution_plan::CardinalityEffect::Equal
        }

        fn statistics_from_inputs(
            &self,
            _: &[std::sync::Arc<datafusion::common::Statistics>],
            args: &datafusion::physical_plan::StatisticsArgs,
        ) -> Result<std::sync::Arc<datafusion::common::Statistics>> {
            Ok($crate::common::statistics(
                self,
                $crate::common::estimated_rows(self.children()[0]),
                args,
            ))
        }
    };
}

/// For an operator that has no settings to show.
macro_rules! displayed_by_name {
    ($operator:ty) => {
        impl datafusion::physical_plan::DisplayAs for $operator {
            fn fmt_as(
                &self,
                format: datafusion::physical_plan::DisplayFormatType,
                f: &mut std::fmt::Formatter,
            ) -> std::fmt::Result {
                let has_heading =
                    format == datafusion::physical_plan::DisplayFormatType::TreeRender;
                f.write_str(if has_heading { "" } else { self.name() })
            }
        }
    };
}

pub(crate) use {displayed_by_name, operator_methods, passes_rows_on};
