//! Reads and checks the table of `model => ..`.

use std::collections::HashMap;

use arrow::array::AsArray;
use arrow::datatypes::{Float64Type, Int64Type};
use datafusion::catalog::Session;
use datafusion::common::{Result, plan_err};
use pknn_kernels::clustering::{Covariance, Method, Model};
use pknn_kernels::{MAX_MAGNITUDE, Matrix, Metric, ZScores};
use pknn_udfs::clustering::model_table::Column;
use pknn_udfs::clustering::{Algorithm, ApplyCall, COVARIANCES, Description};
use pknn_udfs::{Side, metric_name, sql_list};
use serde::{Deserialize, Serialize};

use super::categories::read_categories;
use super::lists::{Lists, map_centers};
use crate::functions::model_table::Table;
use crate::rows::Encoding;

#[derive(Debug, Serialize, Deserialize)]
pub(in crate::functions::clustering) struct Models {
    pub description: Description,
    /// Of the features alone.
    dims: usize,
    pub encoding: Encoding,
    pub by_group: HashMap<Vec<u8>, StoredModel>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StoredModel {
    pub model: Model,
    /// Rising, with gaps where a user has left clusters out.
    pub cluster_ids: Vec<i64>,
}

impl Models {
    /// Also returns the input, as the model needs it read.
    pub async fn read(session: &dyn Session, call: &ApplyCall) -> Result<(Self, Side)> {
        let table = Table::read(session, &call.model, call.algorithm.name(), "the model").await?;
        let (categorical, categories) = read_categories(&table)?;
        let description = describe(&table, call.algorithm, categorical)?;
        let width = Lists::of(&table, Column::Center)?.len(0).unwrap_or(0);
        let Some(dims) = width.checked_sub(categories.count()) else {
            return table.refuse("has more 'categories' than its centres have numbers");
        };
        if description.metric == Metric::Haversine && (dims != 2 || description.standardizes) {
            return table.refuse("has the metric haversine, but centres that are no plain places");
        }
        let mut side = call.side(&description, dims)?;
        let is_round = !matches!(description.method, Method::Dirichlet { covariance, .. } if covariance != Covariance::Spherical);
        if side.layout.features.is_sparse() && (description.standardizes || !is_round) {
            return table.refuse("is standardized or not spherical, so it takes no sparse vectors");
        }
        let (mut by_group, encoding) = (
            read_groups(&table, &description, [dims, width], &mut side)?,
            Encoding::new(&categories, description.metric, true),
        );
        for StoredModel { model, .. } in by_group.values_mut().filter(|_| encoding.columns() > 0) {
            model.centers = map_centers(&model.centers, |it| encoding.with_axes(it));
        }
        let most = by_group.values().map(|stored| stored.cluster_ids.len()).max().unwrap_or(0);
        if let Some(k) = call.k.filter(|&k| k != most) {
            return table.refuse(&format!("has {most} clusters, not {k}. Leave k out"));
        }
        let models = Self { description, dims, encoding, by_group };
        side.dims().map(|dims| models.check_dims(&table.function, dims, "")).transpose()?;
        Ok((models, side))
    }

    pub fn check_dims(&self, function: &str, dims: usize, advice: &str) -> Result<()> {
        if dims != self.dims {
            return plan_err!(
                "{function}: the model has {} dimensions, but the input has {dims} in the features {}.{advice}",
                self.dims,
                sql_list(&self.description.features)
            );
        }
        Ok(())
    }
}

fn describe(table: &Table, algorithm: Algorithm, categorical: Vec<String>) -> Result<Description> {
    if !table.has(Column::FormatVersion) && table.has(Column::Center) {
        return table.refuse(&format!(
            "has no column 'format_version', so it is no model. Keep every column of {}_fit; bare centres can be an init",
            table.function
        ));
    }
    table.check_algorithm(algorithm.name())?;
    let metrics = [Metric::Euclidean, Metric::Cosine, Metric::Haversine];
    let metric =
        || Result::<_>::Ok(metrics[table.choice(Column::Metric, &metrics.map(metric_name))?]);
    let (method, metric) = match algorithm {
        Algorithm::KMeans => (Method::KMeans, metric()?),
        Algorithm::Fuzzy => match table.number(Column::Fuzziness)? {
            fuzziness if fuzziness > 1.0 && fuzziness.is_finite() => {
                (Method::Fuzzy { fuzziness }, metric()?)
            }
            fuzziness => {
                return table
                    .refuse(&format!("has a fuzziness of {fuzziness}. It must be above 1"));
            }
        },
        Algorithm::Dirichlet => {
            let covariance = Covariance::ALL[table.choice(Column::CovarianceType, &COVARIANCES)?];
            (
                Method::Dirichlet { alpha: table.number(Column::Alpha)?, covariance },
                Metric::Euclidean,
            )
        }
    };
    let features = table.names(Column::Features)?;
    if features.is_empty() && categorical.is_empty() {
        return table.refuse("names no features");
    }
    let fills = table.is_set(Column::Missing) && table.choice(Column::Missing, &["", "mean"])? == 1;
    let (partition_by, scaled) = (
        table.names(Column::PartitionBy)?,
        if fills { Column::FeatureDeviations } else { Column::FeatureMeans },
    );
    let standardizes = Lists::of(table, scaled)?.len(0).is_some_and(|len| len > 0);
    let [crs, vocabulary] = marks(table)?;
    Ok(Description {
        method,
        metric,
        features,
        partition_by,
        standardizes,
        fills,
        categorical,
        crs,
        vocabulary,
    })
}

/// The CRS and the vocabulary of the features that a model was fitted on. Either may be empty.
pub(super) fn marks(table: &Table) -> Result<[String; 2]> {
    let text = |column| if table.is_set(column) { table.text(column) } else { Ok(String::new()) };
    Ok([text(Column::FeatureCrs)?, text(Column::FeatureVocabulary)?])
}

/// A centre's `width` counts the shares of categories too.
fn read_groups(
    table: &Table,
    description: &Description,
    [dims, width]: [usize; 2],
    side: &mut Side,
) -> Result<HashMap<Vec<u8>, StoredModel>> {
    let Description { method, metric, .. } = *description;
    let (ids, centers) = (table.column(Column::ClusterId)?, Lists::of(table, Column::Center)?);
    let (means, deviations) =
        (Lists::of(table, Column::FeatureMeans)?, Lists::of(table, Column::FeatureDeviations)?);
    let mixture = match method {
        Method::Dirichlet { covariance, .. } => {
            Some((covariance, table.column(Column::Weight)?, Lists::of(table, Column::Covariance)?))
        }
        _ => None,
    };
    let groups = table.groups(side, &description.partition_by, Some(&ids))?;
    let read_group = |(key, rows): (Vec<u8>, Vec<usize>)| {
        let cluster_ids: Vec<_> =
            rows.iter().map(|&row| ids.as_primitive::<Int64Type>().value(row)).collect();
        if let Some([id, _]) = cluster_ids.array_windows().find(|[a, b]| a == b) {
            return table.refuse(&format!("mixes several models: cluster_id {id} is there twice"));
        }
        let scaling = (description.standardizes || description.fills && dims > 0).then(|| {
            Result::<_>::Ok(ZScores {
                means: means.join(&rows[..1], dims)?,
                deviations: deviations.join(&rows[..description.standardizes.into()], dims)?,
            })
        });
        let scaling = scaling.transpose()?;
        let centers =
            centers.in_kernel_order(centers.join(&rows, width)?, metric, side.layout.axes)?;
        let centers = Matrix::new(centers, width, side.layout.features.is_sparse());
        let mut model = Model {
            method,
            metric,
            scaling,
            centers,
            weights: Vec::new(),
            covariances: Vec::new(),
        };
        if let Some((kind, weights, covariances)) = &mixture {
            model.weights =
                rows.iter().map(|&row| weights.as_primitive::<Float64Type>().value(row)).collect();
            model.covariances = covariances.join(&rows, kind.values(dims))?;
        }
        check(&model).or_else(|why| table.refuse(why))?;
        Ok((key, StoredModel { model, cluster_ids }))
    };
    groups.into_iter().map(read_group).collect()
}

/// Finds what no fit writes, but an edit could.
fn check(model: &Model) -> Result<(), &'static str> {
    let (centers, dims) = (model.centers.view(), model.centers.view().dims());
    for mut center in (0..centers.len()).map(|at| centers.values(at).to_vec()) {
        if !model.embed(&mut center) && model.scaling.is_none() {
            return Err("has a 'center' of zeros, which has no direction");
        }
        if center.iter().any(|x| x.abs() > 2.0 * MAX_MAGNITUDE) {
            return Err("has a 'center' whose z-scores overflow");
        }
    }
    if model.weights.iter().any(|weight| !(weight.is_finite() && *weight > 0.0)) {
        return Err("has a 'weight' that is not positive");
    }
    if let Method::Dirichlet { covariance, .. } = model.method {
        let step = if covariance == Covariance::Full { dims + 1 } else { 1 };
        let matrices = model.covariances.chunks_exact(covariance.values(dims));
        if matrices.flat_map(|matrix| matrix.iter().step_by(step)).any(|&variance| variance <= 0.0)
        {
            return Err("has a 'covariance' with a variance that is not positive");
        }
    }
    Ok(())
}
