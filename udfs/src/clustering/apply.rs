//! A call with `model => ..`. The model's rows name the features, so most checks wait for them.

use arrow::datatypes::{Field, SchemaRef};
use datafusion::common::{Result, plan_err};
use pknn_kernels::Metric;
use pknn_kernels::clustering::Method;

use super::model_table::Column;
use super::{Algorithm, COVARIANCES};
use crate::columns::Columns;
use crate::features::is_any_vector;
use crate::geometry::Crs;
use crate::measure::settle;
use crate::struct_fields::with_struct_fields;
use crate::{Arguments, Features, Input, Side, Value, metric_name, rows, sql_list};

const ONLY_FOR_FITTING: [&str; 7] =
    ["weight", "max_iter", "tol", "seed", "restarts", "init", "checkpoint"];

/// What all the rows of a model table share.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Description {
    pub method: Method,
    pub metric: Metric,
    pub features: Vec<String>,
    pub partition_by: Vec<String>,
    pub standardizes: bool,
    pub fills: bool,
    pub categorical: Vec<String>,
    /// These two are empty unless the features name one.
    pub crs: String,
    pub vocabulary: String,
}

impl Description {
    /// The arguments that fit such a model, as SQL.
    pub fn arguments(&self) -> Vec<(&'static str, String)> {
        let mut arguments = vec![
            ("features", sql_list(&self.features)),
            ("partition_by", sql_list(&self.partition_by)),
            ("standardize", self.standardizes.to_string()),
        ];
        let metric = ("metric", format!("'{}'", metric_name(self.metric)));
        arguments.extend(match self.method {
            Method::KMeans => vec![
                metric,
                ("missing", if self.fills { "'mean'" } else { "(none)" }.into()),
                ("categorical", sql_list(&self.categorical)),
            ],
            Method::Fuzzy { fuzziness } => vec![metric, ("fuzziness", fuzziness.to_string())],
            Method::Dirichlet { alpha, covariance } => vec![
                ("alpha", alpha.to_string()),
                ("covariance", format!("'{}'", COVARIANCES[covariance as usize])),
            ],
            Method::Lda { .. } => Vec::new(),
        });
        arguments
    }
}

#[derive(Clone, Debug)]
pub struct ApplyCall {
    pub algorithm: Algorithm,
    pub model: Input,
    pub k: Option<usize>,
    pub schema: SchemaRef,
    arguments: Arguments,
}

impl ApplyCall {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let (algorithm, model): (_, Input) = (Algorithm::of(arguments), arguments.get("model")?);
        refuse_fitting_arguments(arguments)?;
        let input: Input = arguments.get("input")?;
        // The model's rows, which name its groups, are not read yet; its other columns are the same.
        let own = Vec::from_iter(Column::all(algorithm, 0).into_iter().map(Field::from));
        let mut groups =
            Vec::from_iter(model.plan.schema().fields().iter().map(|it| it.name().clone()));
        groups.retain(|name| own.iter().all(|field| field.name() != name));
        let mut grouped = arguments.clone();
        grouped.set("partition_by", Value::Texts(groups));
        let schema = algorithm.labelled_schema(&grouped, input.plan.schema().fields())?;
        Ok(Self {
            algorithm,
            model,
            k: arguments.optional("k"),
            schema,
            arguments: arguments.clone(),
        })
    }

    /// The input, read as the model's rows were. Arguments may repeat the model's, but not differ.
    pub fn side(&self, model: &Description, dims: usize) -> Result<Side> {
        let (function, mut arguments) = (self.arguments.function, self.arguments.clone());
        let input = with_struct_fields(
            arguments.get("input")?,
            &[&model.features[..], &model.categorical].concat(),
        )?;
        let columns = Columns::new(&arguments, rows::INPUT, input.plan.schema().fields());
        let features =
            self.other_vector(model, dims, &columns)?.unwrap_or_else(|| model.features.clone());
        let lists = [
            ("features", &features),
            ("partition_by", &model.partition_by),
            ("categorical", &model.categorical),
        ];
        for (name, fitted) in model.arguments() {
            let given = match (arguments.given(name), lists.iter().find(|it| it.0 == name)) {
                (Some(Value::Texts(names)), Some((_, own))) => {
                    (folded(names) != folded(own)).then(|| sql_list(names))
                }
                (given, _) => given.and_then(Value::sql),
            };
            check_repeated(function, name, &fitted, given)?;
        }
        for (name, needed) in lists {
            for column in needed {
                if columns.lookup(column)?.is_none() {
                    return plan_err!(
                        "{function}: the model was fitted with {name} => {}, but the input has no column '{column}'. Its columns are {}. Rename them in a subquery.",
                        sql_list(needed),
                        columns.list(&columns.positions(|_| true))
                    );
                }
            }
            arguments.set(name, Value::Texts(needed.clone()));
        }
        if model.fills {
            arguments.set("missing", Value::Text("mean".into()));
        }
        let mut side = Side::single(&arguments)?;
        if matches!(side.layout.features, Features::Point(..)) {
            let (uses_z, given) = (dims == 3, arguments.given("use_z").and_then(Value::sql));
            check_repeated(function, "use_z", &uses_z.to_string(), given)?;
            arguments.set("use_z", Value::Boolean(uses_z));
        }
        check_crs(&side, &model.crs, "the model")?;
        arguments.set("metric", Value::Text(metric_name(model.metric).into()));
        settle(&arguments, std::slice::from_mut(&mut side), model.metric)?;
        Ok(side)
    }

    /// A model of one vector takes the one that the call names or, for lack of its own, the input's only one.
    fn other_vector(
        &self,
        model: &Description,
        dims: usize,
        columns: &Columns,
    ) -> Result<Option<Vec<String>>> {
        let ([own], 2..) = (&model.features[..], dims) else { return Ok(None) };
        Ok(match self.arguments.optional::<Vec<String>>("features") {
            Some(named) => (named.len() == 1).then_some(named),
            None if columns.lookup(own)?.is_some() => None,
            None => {
                let mut vectors = columns.free(&[]);
                vectors.retain(|&at| is_any_vector(&columns.fields[at]));
                (vectors.len() == 1).then(|| vec![columns.fields[vectors[0]].name().clone()])
            }
        })
    }
}

/// Fails if the input and a `table` that was fitted in `crs` are in different systems.
pub fn check_crs(side: &Side, crs: &str, table: &str) -> Result<()> {
    match (side.crs()?, Crs::of_text(crs)) {
        (Some(own), Some(fitted)) if !own.is_same_as(&fitted) => plan_err!(
            "{}: {table} was fitted in {fitted}, but the input is in {own}. Reproject the input first.",
            side.layout.function
        ),
        _ => Ok(()),
    }
}

pub(crate) fn refuse_fitting_arguments(arguments: &Arguments) -> Result<()> {
    match ONLY_FOR_FITTING.iter().find(|name| arguments.given(name).is_some()) {
        Some(name) => plan_err!(
            "{}: {name} is for fitting, so it cannot go with model. To fit further, pass the model as init.",
            arguments.function
        ),
        None => Ok(()),
    }
}

/// An argument that is `given` must repeat what the model was `fitted` with. Both are SQL.
pub(crate) fn check_repeated(
    function: &str,
    name: &str,
    fitted: &str,
    given: Option<String>,
) -> Result<()> {
    match given.filter(|given| given != fitted) {
        Some(given) => plan_err!(
            "{function}: the model was fitted with {name} => {fitted}, not {given}. Leave {name} out."
        ),
        None => Ok(()),
    }
}

/// Names in any order and case.
fn folded(names: &[String]) -> Vec<String> {
    let mut names: Vec<_> = names.iter().map(|name| name.to_lowercase()).collect();
    names.sort();
    names
}
