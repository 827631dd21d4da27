//! Reads and checks the table of `init => ..`.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::{Result, plan_err};
use pknn_kernels::random::hash;
use pknn_kernels::{Matrix, Metric};
use pknn_udfs::clustering::model_table::Column;
use pknn_udfs::clustering::{FitCall, check_crs};
use pknn_udfs::{Features, Side, metric_name, position_of, sql_list};
use serde::{Deserialize, Serialize};

use super::categories::read_categories;
use super::lists::{Lists, map_centers};
use super::models::marks;
use crate::functions::model_table::Table;
use crate::rows::{Categories, Encoding};

/// Centres to start from, in the order of the input's features.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Starts {
    dims: usize,
    /// These two are of a model; otherwise empty.
    categories: Categories,
    pub vocabulary: String,
    /// The empty key stands for every group.
    by_group: HashMap<Vec<u8>, Matrix>,
}

impl Starts {
    pub fn for_every_group(centers: Matrix) -> Self {
        Self {
            dims: centers.view().dims(),
            categories: Categories::default(),
            vocabulary: String::new(),
            by_group: [(Vec::new(), centers)].into(),
        }
    }

    /// May widen the types in which the call's groups are compared.
    pub async fn read(session: &dyn Session, call: &mut FitCall) -> Result<Option<Self>> {
        let Some(init) = &call.init else { return Ok(None) };
        let table = Table::read(session, init, &call.side.layout.function, "init").await?;
        let [crs, vocabulary] = marks(&table)?;
        check_crs(&call.side, &crs, "init")?;
        // Under haversine a centre is in degrees, and otherwise in the map's units.
        if call.side.crs()?.is_some_and(|crs| crs.is_web_mercator()) && table.is_set(Column::Metric)
        {
            let fitted = table.text(Column::Metric)?;
            if (fitted == metric_name(Metric::Haversine)) != (call.metric == Metric::Haversine) {
                return table
                    .refuse(&format!("was fitted with metric => '{fitted}'. Pass the same"));
            }
        }
        let centers = Lists::of(&table, Column::Center)?;
        let dims = centers.len(0).unwrap_or(0);
        let (categorical, categories) = read_categories(&table)?;
        if !categorical.is_empty()
            && positions(&call.side.categorical_names(), &categorical)
                .is_none_or(|it| !it.is_sorted())
        {
            return table.refuse(&format!(
                "was fitted with categorical => {}. Pass the same",
                sql_list(categorical)
            ));
        }
        let (names, axes) = (group_names(&table, &call.side)?, axes(&table, &call.side)?);
        let order = table.find("cluster_id").or(table.find("id"));
        let mut by_group = HashMap::new();
        for (key, rows) in table.groups(&mut call.side, &names, order)? {
            let mut values = centers.join(&rows, dims)?;
            if let Some(axes) = axes.as_ref().filter(|axes| axes.len() + categories.count() == dims)
            {
                values = values
                    .chunks(dims)
                    .flat_map(|center| {
                        axes.iter().copied().chain(axes.len()..dims).map(|axis| center[axis])
                    })
                    .collect();
            }
            if dims == 2 {
                values = centers.in_kernel_order(values, call.metric, call.side.layout.axes)?;
            }
            let needs_direction = call.metric == Metric::Cosine && !call.standardizes;
            if needs_direction && values.chunks(dims).any(|center| center.iter().all(|&x| x == 0.0))
            {
                return table.refuse("has a 'center' of zeros, which has no direction");
            }
            by_group.insert(key, Matrix::new(values, dims, call.side.layout.features.is_sparse()));
        }
        let starts = Self { dims, categories, vocabulary, by_group };
        call.side
            .dims()
            .filter(|_| call.side.layout.categorical.is_empty())
            .map(|dims| starts.check_dims(&table.function, dims))
            .transpose()?;
        let (count, most) = (starts.most_centers(), call.algorithm.max_clusters());
        match call.k {
            _ if count > most => table.refuse(&format!("has {count} centres. The limit is {most}")),
            Some(k) if k != count => {
                table.refuse(&format!("has {count} centres, but k is {k}. Leave k out"))
            }
            _ => Ok(Some(starts)),
        }
    }

    /// On the axes of an input that has so many `dims`, with those of its `categories`. Bare centres
    /// may list no shares, or one for each of those.
    pub fn for_input(
        self: &Arc<Self>,
        function: &str,
        dims: usize,
        categories: &Categories,
    ) -> Result<Arc<Self>> {
        if categories.0.is_empty() {
            return self.check_dims(function, dims).map(|()| self.clone());
        }
        let encoding = Encoding::new(categories, Metric::Euclidean, false);
        let features = dims - encoding.axes();
        let own = if self.categories.0.is_empty() && self.dims > features {
            categories
        } else {
            &self.categories
        };
        self.check_dims(function, features + own.count())?;
        let places: HashMap<_, _> = own.each().zip(features..).collect();
        let encode = |center: &[f64]| {
            let shares = categories.each().map(|it| places.get(&it).map_or(0.0, |&at| center[at]));
            encoding.with_axes(&Vec::from_iter(center[..features].iter().copied().chain(shares)))
        };
        let by_group = self
            .by_group
            .iter()
            .map(|(key, centers)| (key.clone(), map_centers(centers, encode)))
            .collect();
        Ok(Arc::new(Self {
            dims,
            categories: Categories::default(),
            vocabulary: self.vocabulary.clone(),
            by_group,
        }))
    }

    fn check_dims(&self, function: &str, dims: usize) -> Result<()> {
        if dims != self.dims {
            return plan_err!(
                "{function}: init has {} dimensions, but the input has {dims}.",
                self.dims
            );
        }
        Ok(())
    }

    pub fn of_group(&self, key: &[u8]) -> Option<&Matrix> {
        self.by_group.get(key).or_else(|| self.by_group.get(&[][..]))
    }

    pub fn most_centers(&self) -> usize {
        self.by_group.values().map(Matrix::len).max().unwrap_or(0)
    }

    pub fn fingerprint(&self) -> u64 {
        self.by_group.values().map(fingerprint).fold(0, u64::wrapping_add)
    }
}

pub(in crate::functions::clustering) fn fingerprint(centers: &Matrix) -> u64 {
    (0..centers.len()).map(|center| centers.view().hash(center)).fold(0, hash)
}

/// The input's groups, if the table has centres for each.
fn group_names(table: &Table, side: &Side) -> Result<Vec<String>> {
    let names: Vec<String> = side.group_names().into_iter().map(String::from).collect();
    if table.has(Column::PartitionBy) {
        let fitted = table.names(Column::PartitionBy)?;
        if !fitted.is_empty() && positions(&names, &fitted).is_none() {
            return table.refuse(&format!(
                "was fitted with partition_by => {}. Pass the same",
                sql_list(fitted)
            ));
        }
    }
    Ok(if names.iter().all(|name| table.find(name).is_some()) { names } else { Vec::new() })
}

/// Where each of the input's features is in a centre, if the table names its own.
fn axes(table: &Table, side: &Side) -> Result<Option<Vec<usize>>> {
    if !table.has(Column::FormatVersion) || !table.has(Column::Features) {
        return Ok(None);
    }
    let fitted = table.names(Column::Features)?;
    match positions(&side.feature_names(), &fitted) {
        Some(axes) => Ok(matches!(side.layout.features, Features::Scalars(_)).then_some(axes)),
        None => table.refuse(&format!(
            "was fitted with features => {}, not {}. Pass the same, or select only its cluster_id and center",
            sql_list(fitted),
            sql_list(side.feature_names())
        )),
    }
}

/// Where each of `names` is in `others`, if they are the same but for order and case.
fn positions(names: &[impl AsRef<str>], others: &[String]) -> Option<Vec<usize>> {
    let positions = names.iter().map(|name| position_of(name.as_ref(), others.iter()));
    let positions = positions.collect::<Option<Vec<_>>>()?;
    (names.len() == others.len()).then_some(positions)
}
