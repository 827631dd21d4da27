//! `kmeans`, `fuzzy_kmeans` and `dirichlet`, each in three forms: fit and label, `_fit`, and
//! `model => ..`.

mod apply;
pub mod model_table;
mod signatures;

use arrow::datatypes::{DataType, Fields, SchemaRef};
use datafusion::common::{Result, plan_err};
use log::Level;
use pknn_kernels::Metric;
use pknn_kernels::clustering::{Covariance, MAX_MIXTURE_WIDTH, Method, Settings};

use crate::measure::settle;
use crate::{Arguments, Axes, Features, Height, Input, Side, per_row, rows};

pub use self::apply::{ApplyCall, Description, check_crs};
pub(crate) use self::apply::{check_repeated, refuse_fitting_arguments};
pub use self::signatures::*;

/// In the order of [`Covariance::ALL`].
pub const COVARIANCES: [&str; 3] = ["spherical", "diagonal", "full"];
/// Beyond this, a pass's sums outgrow the rows that they stand for.
const MAX_FULL_DIMS: usize = 256;
/// A model table lists every coordinate of a centre.
pub const MAX_SPARSE_DIMS: usize = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Algorithm {
    KMeans,
    Fuzzy,
    Dirichlet,
}

impl Algorithm {
    fn of(arguments: &Arguments) -> Self {
        let mut others = [Self::Fuzzy, Self::Dirichlet].into_iter();
        others.find(|it| arguments.function.starts_with(it.name())).unwrap_or(Self::KMeans)
    }

    pub fn name(self) -> &'static str {
        [&KMEANS, &FUZZY_KMEANS, &DIRICHLET][self as usize].name
    }

    pub fn max_clusters(self) -> usize {
        if self == Self::Dirichlet { MAX_MIXTURE_WIDTH } else { MAX_CLUSTERS as usize }
    }

    fn labelled_schema(self, arguments: &Arguments, input: &Fields) -> Result<SchemaRef> {
        let measure = match self {
            Self::KMeans => ("distance", DataType::Float64),
            Self::Fuzzy => ("memberships", DataType::new_list(DataType::Float64, true)),
            Self::Dirichlet => ("probability", DataType::Float64),
        };
        let mut added = vec![("cluster_id", DataType::Int64), measure];
        added.extend(per_row::log_likelihood(arguments));
        per_row::schema(arguments, input, &added)
    }
}

#[derive(Clone, Debug)]
pub struct FitCall {
    pub algorithm: Algorithm,
    pub side: Side,
    pub metric: Metric,
    pub standardizes: bool,
    pub k: Option<usize>,
    pub init: Option<Input>,
    pub checkpoint: Option<String>,
    /// Whether the result is the rows, and not the model.
    pub labels_rows: bool,
    pub schema: SchemaRef,
    arguments: Arguments,
}

impl FitCall {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let (algorithm, labels_rows) = (Algorithm::of(arguments), !arguments.returns_model());
        check_start(arguments, algorithm != Algorithm::Dirichlet)?;
        let mut side = Side::single(arguments)?;
        // Documents differ in length more than in subject.
        let is_text = algorithm != Algorithm::Dirichlet && !side.vocabulary().is_empty();
        let usual = if is_text { Metric::Cosine } else { Metric::Euclidean };
        let metric = settle(arguments, std::slice::from_mut(&mut side), usual)?;
        side.announce(arguments, rows::INPUT, Some(metric));
        let call = Self {
            algorithm,
            metric,
            standardizes: arguments.get("standardize")?,
            k: arguments.optional("k"),
            init: arguments.optional("init"),
            checkpoint: arguments.optional("checkpoint"),
            labels_rows,
            schema: if labels_rows {
                algorithm.labelled_schema(arguments, side.fields())?
            } else {
                model_table::schema(algorithm, arguments, &side)?
            },
            side,
            arguments: arguments.clone(),
        };
        if let Some(dims) = call.side.dims() {
            call.settings(dims, 1)?;
        }
        Ok(call)
    }

    /// The same call as it stands in a checkpoint of format version 1, whose fit is euclidean and
    /// without a z where the call does not say.
    pub fn for_checkpoint_of_version_1(mut self) -> Self {
        let layout = &mut self.side.layout;
        if layout.infers_metric {
            (self.metric, layout.axes) = (Metric::Euclidean, Axes::AsGiven);
        }
        if let (Features::Point(_, height), None) =
            (&mut layout.features, self.arguments.given("use_z"))
        {
            *height = Height::Ignored;
        }
        self
    }

    /// Some defaults depend on `dims`, which only a vector's rows may tell.
    pub fn settings(&self, dims: usize, k: usize) -> Result<Settings> {
        let (arguments, is_sparse) = (&self.arguments, self.side.layout.features.is_sparse());
        if dims > MAX_SPARSE_DIMS {
            return plan_err!(
                "{}: sparse vectors of size {dims} are too wide to cluster. The limit is {MAX_SPARSE_DIMS}.",
                arguments.function
            );
        }
        let method = match self.algorithm {
            Algorithm::KMeans => Method::KMeans,
            Algorithm::Fuzzy => Method::Fuzzy {
                // In many dimensions all distances are alike, and memberships would be too.
                fuzziness: arguments.optional("fuzziness").unwrap_or(match dims {
                    ..=10 => 2.0,
                    11..=200 => 1.1,
                    _ => 1.02,
                }),
            },
            Algorithm::Dirichlet => {
                let fitting = match dims {
                    _ if is_sparse => Covariance::Spherical,
                    ..=10 => Covariance::Full,
                    _ => Covariance::Diagonal,
                };
                let covariance = arguments
                    .choice("covariance", &COVARIANCES, &Covariance::ALL)
                    .unwrap_or(fitting);
                if is_sparse && covariance != Covariance::Spherical {
                    return plan_err!(
                        "{}: sparse vectors take only covariance => 'spherical'.",
                        arguments.function
                    );
                }
                if covariance == Covariance::Full && dims > MAX_FULL_DIMS {
                    return plan_err!(
                        "{}: covariance => 'full' takes up to {MAX_FULL_DIMS} features, not {dims}. Use 'diagonal'.",
                        arguments.function
                    );
                }
                Method::Dirichlet { alpha: arguments.get("alpha")?, covariance }
            }
        };
        iteration_settings(arguments, method, self.metric, k)
    }
}

pub(crate) fn iteration_settings(
    arguments: &Arguments,
    method: Method,
    metric: Metric,
    k: usize,
) -> Result<Settings> {
    Ok(Settings {
        method,
        metric,
        k,
        max_iter: arguments.get("max_iter")?,
        tol: arguments.get("tol")?,
        seed: arguments.get("seed")?,
        restarts: arguments.get("restarts")?,
    })
}

pub(crate) fn check_start(arguments: &Arguments, needs_k: bool) -> Result<()> {
    let (function, has_init) = (arguments.function, arguments.given("init").is_some());
    if needs_k && arguments.given("k").is_none() && !has_init {
        return plan_err!(
            "{function}: 'k' is missing. Call it as {function}(input, k), or pass init => ..."
        );
    }
    if has_init && arguments.get::<u32>("restarts")? > 1 {
        arguments.log(Level::Warn, "init settles the start, so there are no restarts.");
    }
    Ok(())
}
