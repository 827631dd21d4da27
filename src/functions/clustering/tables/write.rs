//! Streams fits as the rows of a model table.

use std::borrow::Cow;
use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Float64Builder, Int64Array, ListBuilder, StringBuilder,
    new_empty_array,
};
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use pknn_kernels::clustering::{Fitted, Method};
use pknn_udfs::clustering::model_table::Column;
use pknn_udfs::clustering::{Algorithm, COVARIANCES, Description};
use pknn_udfs::model_table::FORMAT_VERSION;
use pknn_udfs::{Axes, Side, metric_name};
use serde::{Deserialize, Serialize};

use super::lists::map_centers;
use crate::common::result_batch;
use crate::rows::{Categories, Encoding, group_values};
use crate::runtime::{Partition, Workspace};

/// The shape of a result that is a model.
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::functions::clustering) struct ModelOutput {
    algorithm: Algorithm,
    description: Description,
    categories: Categories,
    /// Those that the query uses.
    columns: Vec<Column>,
    /// In the groups' keys, as Arrow prints and parses them.
    group_types: Vec<String>,
    axes: Axes,
    workspace: Workspace,
}

impl ModelOutput {
    pub fn new(
        algorithm: Algorithm,
        description: Description,
        categories: Categories,
        side: &Side,
        used: &[usize],
        workspace: Workspace,
    ) -> Self {
        let all = Column::all(algorithm, side.group_types.len());
        let group_types = side.group_types.iter().map(DataType::to_string).collect();
        Self {
            algorithm,
            description,
            categories,
            columns: used.iter().map(|&at| all[at]).collect(),
            group_types,
            axes: side.layout.axes,
            workspace,
        }
    }
}

pub(in crate::functions::clustering) struct ModelWriter<'a> {
    partition: &'a Partition<'a>,
    output: &'a ModelOutput,
    /// With their groups' keys.
    fits: Vec<(Vec<u8>, Fitted)>,
    bytes: usize,
}

/// One row of the table.
#[derive(Clone, Copy)]
struct Cluster<'a> {
    key: &'a [u8],
    fitted: &'a Fitted,
    number: usize,
}

impl<'a> Cluster<'a> {
    /// Its part of values that all the fit's clusters have equally many of.
    fn share(self, values: &'a [f64]) -> &'a [f64] {
        let width = values.len() / self.fitted.sizes.len();
        &values[self.number * width..][..width]
    }
}

impl<'a> ModelWriter<'a> {
    pub fn new(partition: &'a Partition, output: &'a ModelOutput) -> Self {
        Self { partition, output, fits: Vec::new(), bytes: 0 }
    }

    pub fn add(&mut self, key: &[u8], mut fitted: Fitted) -> Result<()> {
        if self.output.axes == Axes::LatitudeFirst {
            let centers = &mut fitted.model.centers;
            (0..centers.len()).for_each(|at| centers.values_mut(at).reverse());
        }
        if !self.output.description.categorical.is_empty() {
            let encoding = Encoding::new(&self.output.categories, fitted.model.metric, false);
            fitted.model.centers =
                map_centers(&fitted.model.centers, |it| encoding.with_shares(it));
        }
        self.bytes += fitted.sizes.len() * (key.len() + row_bytes(&fitted));
        self.fits.push((key.to_vec(), fitted));
        if self.bytes >= self.output.workspace.wave_bytes() { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        let (fits, schema) = (std::mem::take(&mut self.fits), self.partition.result_schema());
        self.bytes = 0;
        let Some((_, first)) = fits.first() else { return Ok(()) };
        let clusters = fits.iter().flat_map(|(key, fitted)| {
            (0..fitted.sizes.len()).map(move |number| Cluster { key, fitted, number })
        });
        let step = (self.output.workspace.wave_bytes() / row_bytes(first)).max(1);
        for clusters in clusters.collect::<Vec<_>>().chunks(step) {
            let columns = self.output.columns.iter().map(|&column| self.column(column, clusters));
            self.partition.emit(vec![result_batch(&schema, clusters.len(), columns)?])?;
        }
        Ok(())
    }

    fn column(&self, column: Column, clusters: &[Cluster]) -> Result<ArrayRef> {
        let Description { method, metric, features, partition_by, crs, vocabulary, .. } =
            &self.output.description;
        let each = || clusters.iter().copied();
        let integers =
            |of: fn(Cluster) -> i64| Arc::new(Int64Array::from_iter_values(each().map(of)));
        let numbers =
            |of: fn(Cluster) -> f64| Arc::new(Float64Array::from_iter_values(each().map(of)));
        // Empty and not NULL, since JSON leaves a column of NULLs out.
        let lists = |of: fn(Cluster) -> Option<Cow<[f64]>>| {
            let mut lists = ListBuilder::new(Float64Builder::new());
            for values in each().map(of) {
                lists.values().append_slice(&values.unwrap_or_default());
                lists.append(true);
            }
            Arc::new(lists.finish())
        };
        let constant = |value: ScalarValue| value.to_array_of_size(clusters.len());
        let names = |names: &[String]| {
            let mut lists = ListBuilder::new(StringBuilder::new());
            lists.extend(repeat_n(Some(names.iter().map(Some)), clusters.len()));
            Arc::new(lists.finish())
        };
        Ok(match (column, *method) {
            (Column::ClusterId, _) => integers(|it| it.number as i64),
            (Column::Center, _) => {
                lists(|it| Some(it.fitted.model.centers.view().dense_row(it.number)))
            }
            (Column::Size, _) => integers(|it| it.fitted.sizes[it.number].round() as i64),
            (Column::Inertia, _) => numbers(|it| it.fitted.scores[it.number]),
            (Column::Weight, _) => numbers(|it| it.fitted.model.weights[it.number]),
            (Column::Covariance, _) => {
                lists(|it| Some(it.share(&it.fitted.model.covariances).into()))
            }
            (Column::Group(group), _) => {
                let like =
                    self.output.group_types.iter().map(|name| Ok(new_empty_array(&name.parse()?)));
                group_values(each().map(|it| it.key), &like.collect::<Result<Vec<_>>>()?)?
                    .swap_remove(group)
            }
            (Column::Iterations, _) => integers(|it| it.fitted.iterations.into()),
            (Column::Converged, _) => {
                Arc::new(each().map(|it| Some(it.fitted.has_converged)).collect::<BooleanArray>())
            }
            (Column::Algorithm, _) => constant(self.output.algorithm.name().into())?,
            (Column::Features, _) => names(features),
            (Column::PartitionBy, _) => names(partition_by),
            (Column::Metric, _) => constant(metric_name(*metric).into())?,
            (Column::Fuzziness, Method::Fuzzy { fuzziness }) => constant(fuzziness.into())?,
            (Column::Alpha, Method::Dirichlet { alpha, .. }) => constant(alpha.into())?,
            (Column::CovarianceType, Method::Dirichlet { covariance, .. }) => {
                constant(COVARIANCES[covariance as usize].into())?
            }
            (Column::Fuzziness | Column::Alpha | Column::CovarianceType, _) => {
                constant(ScalarValue::Null)?
            }
            (Column::FeatureMeans, _) => {
                lists(|it| Some((&it.fitted.model.scaling.as_ref()?.means).into()))
            }
            (Column::FeatureDeviations, _) => {
                lists(|it| Some((&it.fitted.model.scaling.as_ref()?.deviations).into()))
            }
            (Column::FeatureCrs, _) => constant(crs.as_str().into())?,
            (Column::FeatureVocabulary, _) => constant(vocabulary.as_str().into())?,
            (Column::Missing, _) => {
                constant(if self.output.description.fills { "mean" } else { "" }.into())?
            }
            (Column::Categorical, _) => names(&self.output.description.categorical),
            (Column::Categories, _) => {
                let mut lists = ListBuilder::new(ListBuilder::new(StringBuilder::new()));
                for _ in clusters {
                    self.output.categories.0.iter().for_each(|known| {
                        lists.values().append_value(known.iter().map(Option::as_deref))
                    });
                    lists.append(true);
                }
                Arc::new(lists.finish())
            }
            (Column::FormatVersion, _) => constant(FORMAT_VERSION.into())?,
        })
    }
}

/// At most: the centre, the scaling, the features' names, the covariance and the other columns.
fn row_bytes(fitted: &Fitted) -> usize {
    let model = &fitted.model;
    (5 * model.centers.view().dims() + model.covariances.len() / model.clusters() + 32)
        * size_of::<f64>()
}
