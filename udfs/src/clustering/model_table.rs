//! The columns of a model table: one row for each cluster, with all that applying it needs.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, plan_err};
use serde::{Deserialize, Serialize};

use super::Algorithm;
use crate::columns::mark_added;
use crate::model_table::Stamp;
use crate::{Arguments, Side, value_type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Column {
    ClusterId,
    Center,
    Size,
    Inertia,
    Weight,
    Covariance,
    /// A position in `partition_by`.
    Group(usize),
    Iterations,
    Converged,
    Algorithm,
    Features,
    PartitionBy,
    Metric,
    Fuzziness,
    Alpha,
    CovarianceType,
    FeatureMeans,
    FeatureDeviations,
    FormatVersion,
    /// These two are empty unless the features name one. Version 1 lacks them.
    FeatureCrs,
    FeatureVocabulary,
    /// These three are k-means' alone, and empty without their arguments. Version 1 lacks them.
    Missing,
    Categorical,
    Categories,
}

impl Column {
    pub fn all(algorithm: Algorithm, groups: usize) -> Vec<Self> {
        let (own, settings): (&[Self], &[Self]) = match algorithm {
            Algorithm::KMeans => (&[Self::Inertia], &[Self::Metric]),
            Algorithm::Fuzzy => (&[], &[Self::Metric, Self::Fuzziness]),
            Algorithm::Dirichlet => {
                (&[Self::Weight, Self::Covariance], &[Self::Alpha, Self::CovarianceType])
            }
        };
        let last: &[Self] = match algorithm {
            Algorithm::KMeans => &[Self::Missing, Self::Categorical, Self::Categories],
            _ => &[],
        };
        [
            &[Self::ClusterId, Self::Center, Self::Size],
            own,
            &(0..groups).map(Self::Group).collect::<Vec<_>>(),
            &[
                Self::Iterations,
                Self::Converged,
                Self::Algorithm,
                Self::Features,
                Self::PartitionBy,
            ],
            settings,
            &[Self::FeatureMeans, Self::FeatureDeviations, Self::FormatVersion],
            &[Self::FeatureCrs, Self::FeatureVocabulary],
            last,
        ]
        .concat()
    }
}

impl From<Column> for Field {
    /// A group's column has the name and type that it has in the input.
    fn from(column: Column) -> Self {
        use DataType::{Boolean, Float64, Int64, Utf8};
        let (numbers, texts) = (DataType::new_list(Float64, true), DataType::new_list(Utf8, true));
        let (name, data_type) = match column {
            Column::ClusterId => ("cluster_id", Int64),
            Column::Center => ("center", numbers),
            Column::Size => ("size", Int64),
            Column::Inertia => ("inertia", Float64),
            Column::Weight => ("weight", Float64),
            Column::Covariance => ("covariance", numbers),
            Column::Group(_) => ("", DataType::Null),
            Column::Iterations => ("iterations", Int64),
            Column::Converged => ("converged", Boolean),
            Column::Algorithm => return Stamp::Algorithm.into(),
            Column::Features => ("features", texts),
            Column::PartitionBy => ("partition_by", texts),
            Column::Metric => ("metric", Utf8),
            Column::Fuzziness => ("fuzziness", Float64),
            Column::Alpha => ("alpha", Float64),
            Column::CovarianceType => ("covariance_type", Utf8),
            Column::FeatureMeans => ("feature_means", numbers),
            Column::FeatureDeviations => ("feature_deviations", numbers),
            Column::FeatureCrs => ("feature_crs", Utf8),
            Column::FeatureVocabulary => ("feature_vocabulary", Utf8),
            Column::Missing => ("missing", Utf8),
            Column::Categorical => ("categorical", texts),
            Column::Categories => ("categories", DataType::new_list(texts, true)),
            Column::FormatVersion => return Stamp::FormatVersion.into(),
        };
        Self::new(name, data_type, true)
    }
}

pub(super) fn schema(
    algorithm: Algorithm,
    arguments: &Arguments,
    side: &Side,
) -> Result<SchemaRef> {
    let names = arguments.optional::<Vec<String>>("partition_by").unwrap_or_default();
    let fields =
        Column::all(algorithm, side.layout.groups.len()).into_iter().map(|column| match column {
            Column::Group(group) => {
                let field = &side.fields()[side.layout.groups[group]];
                Field::new(&names[group], value_type(field).clone(), true)
            }
            // So that an outer call takes the centres as its features.
            Column::Center => Field::from(column),
            _ => mark_added(column.into()),
        });
    let (fields, mut names) = (fields.collect::<Vec<_>>(), std::collections::HashSet::new());
    if let Some(twice) = fields.iter().find(|field| !names.insert(field.name())) {
        return plan_err!(
            "{}: cannot partition by '{}': the model has another column of that name. Rename it in a subquery.",
            side.layout.function,
            twice.name()
        );
    }
    Ok(Arc::new(Schema::new(fields)))
}
