//! Matches the features and groups of a call's two inputs.

use arrow::datatypes::DataType;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::binary::comparison_coercion;

use pknn_kernels::Metric;

use crate::columns::{Columns, Naming};
use crate::rows::feature_names;
use crate::{Arguments, Features, RowLayout, Side};

impl Side {
    /// The queries and the base.
    pub(crate) fn pair(
        arguments: &Arguments,
        asking: Naming,
        holding: Naming,
    ) -> Result<[Self; 2]> {
        let (function, first, second) = (arguments.function, asking.table, holding.table);
        let (mut queries, mut base) =
            (Self::new(arguments, asking)?, Self::new(arguments, holding)?);
        if feature_names(arguments, asking).is_none()
            && queries.has_no_types()
            && let Some(features) =
                queries.features_named_as(&base, queries.columns(function, asking))
        {
            queries.layout.features = features;
        }
        if feature_names(arguments, holding).is_none() {
            let list = |side: &Self, naming| {
                side.columns(function, naming).list(side.layout.features.columns())
            };
            let Some(features) = base.features_like(&queries, base.columns(function, holding))
            else {
                let remedy = if asking.features == holding.features {
                    "rename columns in a subquery".into()
                } else {
                    format!("{} => [...]", holding.features)
                };
                return plan_err!(
                    "{function}: cannot pair {first}'s features {} with {second}'s {}.\nPass features => [...] and, where the names differ, {remedy}.",
                    list(&queries, asking),
                    list(&base, holding)
                );
            };
            base.layout.features = features;
        }
        if queries.layout.features.is_sparse() != base.layout.features.is_sparse() {
            let [sparse, dense] =
                if base.layout.features.is_sparse() { [second, first] } else { [first, second] };
            return plan_err!(
                "{function}: {sparse} has sparse vectors, but {dense} has not. Give both in one form."
            );
        }
        base.group_types = queries.compare_groups_with(&base.group_types, second)?;
        Ok([queries, base])
    }

    /// Widens the groups' types to compare with the `others` of another `table`, and returns them.
    pub fn compare_groups_with(
        &mut self,
        others: &[DataType],
        table: &str,
    ) -> Result<Vec<DataType>> {
        let RowLayout { function, table: own_table, groups, .. } = &self.layout;
        for ((own, other), &at) in self.group_types.iter_mut().zip(others).zip(groups) {
            let Some(common) = comparison_coercion(own, other) else {
                return plan_err!(
                    "{function}: cannot partition by '{}': it is {own} in {own_table} and {other} in {table}. Cast one in a subquery.",
                    self.input.plan.schema().field(at).name()
                );
            };
            *own = common;
        }
        Ok(self.group_types.clone())
    }

    /// Inferred columns are paired by name, since the tables may list them in different orders.
    fn features_like(&self, queries: &Self, columns: Columns) -> Option<Features> {
        let (asked, held) = (&queries.layout.features, &self.layout.features);
        let is_vector = |features: &Features| match features {
            Features::Scalars(_) => false,
            _ => features.columns().len() == 1,
        };
        let is_among_held = |features: &Features| {
            let (named, held) = (features.columns(), held.columns());
            self.has_no_types()
                || named.len() == held.len() && named.iter().all(|it| held.contains(it))
        };
        let named = self.features_named_as(queries, columns).filter(is_among_held);
        let needs_no_names =
            is_vector(asked) && is_vector(held) || queries.is_in_degrees() && self.is_in_degrees();
        named.or(needs_no_names.then(|| held.clone()))
    }

    fn features_named_as(&self, other: &Self, columns: Columns) -> Option<Features> {
        let names: Vec<_> = other.feature_names().into_iter().map(String::from).collect();
        match other.layout.features {
            // Hamming takes every form of bits.
            Features::Bits(_) => {
                columns.bit_features(Metric::Hamming, Some(&names), Vec::new()).ok()
            }
            _ => columns.named_features(&names).ok(),
        }
    }

    /// As in a text file without rows, whose features are no more than a guess.
    fn has_no_types(&self) -> bool {
        let columns = self.layout.features.columns();
        !columns.is_empty() && columns.iter().all(|&at| self.fields()[at].data_type().is_null())
    }
}
