//! Turns a `COPY` into an insert into its target, and finds the partition columns that say what it replaces.
//!
//! A column such as `day` is given, so its other values belong to other runs. One such as
//! `cluster_id` is a result, so its other values are what an earlier run found, and are stale.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, TableReference};
use datafusion::config::ConfigOptions;
use datafusion::datasource::file_format::file_type_to_format;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{DmlStatement, LogicalPlan, WriteOp};
use datafusion::optimizer::AnalyzerRule;
use pknn_udfs::{is_added, is_result, is_result_if_marked, value_type};

use crate::io::write::{Target, is_known, with_encoded_geometries};

#[derive(Debug)]
pub(super) struct TakeOverCopy;

impl AnalyzerRule for TakeOverCopy {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let take_over = |plan: LogicalPlan| {
            let LogicalPlan::Copy(copy) = &plan else { return Ok(Transformed::no(plan)) };
            let Some(factory) =
                file_type_to_format(&copy.file_type).ok().filter(|it| is_known(&**it))
            else {
                return Ok(Transformed::no(plan));
            };
            let depth = depth(&copy.input, &copy.partition_by);
            let mut copy = copy.clone();
            copy.input = with_encoded_geometries(&copy, &*factory)?;
            let target = Target::new(&copy, factory, depth);
            Ok(Transformed::yes(LogicalPlan::Dml(DmlStatement::new(
                TableReference::bare(copy.output_url.as_str()),
                provider_as_source(Arc::new(target)),
                WriteOp::Insert(InsertOp::Append),
                copy.input.clone(),
            ))))
        };
        plan.transform_down(take_over).data()
    }

    fn name(&self) -> &str {
        "pknn_copy"
    }
}

/// How many of `partition_by` come before the first result of a pknn function.
fn depth(input: &LogicalPlan, partition_by: &[String]) -> usize {
    let is_ours = |name: &String| {
        // Ours are never text, unlike a catalogue's `part` or a data centre's `cluster_id`.
        let field = input.schema().field_with_unqualified_name(name);
        let may_be_ours = field.is_ok_and(|field| !value_type(field).is_string());

        (may_be_ours && is_result(&name.to_lowercase()))
            || any_from_result(input, &[Column::new_unqualified(name)].into())
    };
    partition_by.iter().position(is_ours).unwrap_or(partition_by.len())
}

/// Follows columns down through aliases and expressions, which drop their names or their marks.
fn any_from_result(plan: &LogicalPlan, columns: &HashSet<Column>) -> bool {
    let schema = plan.schema();
    let places: Vec<_> = columns.iter().filter_map(|it| schema.maybe_index_of_column(it)).collect();
    // A pandas index has the mark too, and may well be the day.
    let is_result =
        |&at: &usize| is_added(schema.field(at)) && is_result_if_marked(schema.field(at).name());
    let sources = |input: &LogicalPlan| match plan {
        LogicalPlan::Projection(projection) => {
            places.iter().flat_map(|&at| projection.expr[at].column_refs()).cloned().collect()
        }
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
            places.iter().map(|&at| input.schema().qualified_field(at).into()).collect()
        }
        _ => columns.clone(),
    };
    places.iter().any(is_result)
        || (!places.is_empty()
            && plan.inputs().into_iter().any(|it| any_from_result(it, &sources(it))))
}
