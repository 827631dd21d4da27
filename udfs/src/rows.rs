//! Which of an input's columns a function reads, and what for.

use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::{Column, Result, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, cast};
use log::Level;
use pknn_kernels::Metric;
use serde::{Deserialize, Serialize};

use crate::columns::{Columns, Naming, sql_list, value_type};
use crate::features::is_any_vector;
use crate::geometry::{
    Crs, crs_of, encoding, has_great_circles, is_in_degrees, is_marked, may_hold_shapes,
};
use crate::lineage::ancestry;
use crate::metrics::METRICS;
use crate::names::{is_coordinate, longitudes_and_latitudes};
use crate::struct_fields::with_struct_fields;
use crate::{Arguments, Features, Input, Vocabulary, metric_name};

/// The arguments whose column has another use than to place a row.
const NEVER_FEATURES: [&str; 4] = ["prefer", "target", "weight", "cluster"];

/// Where a row's parts are in the batches of an input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowLayout {
    pub function: String,
    /// These two are for messages.
    pub table: String,
    pub path: Option<String>,
    /// With none, rows are numbered.
    pub id: Option<usize>,
    pub features: Features,
    pub axes: Axes,
    /// GeoArrow's name for the features' layout, if they have one.
    pub encoding: Option<String>,
    pub has_great_circles: bool,
    /// Whether a row may be a line or a polygon.
    pub takes_shapes: bool,
    /// Whether the call left the metric to its features.
    pub infers_metric: bool,
    /// Whether a NULL or NaN feature takes its mean.
    pub fills: bool,
    pub categorical: Vec<usize>,
    pub weight: Option<usize>,
    pub groups: Vec<usize>,
    /// Columns that travel with the row to the result.
    pub kept: Vec<usize>,
}

impl RowLayout {
    /// Whether a row's coordinates depend on the other rows, even without `standardize`.
    pub fn fills_or_encodes(&self) -> bool {
        self.fills || !self.categorical.is_empty()
    }

    /// The column of the features, and those that it was made from.
    fn ancestry_in<'a>(&self, input: &'a Input) -> impl Iterator<Item = &'a Field> + use<'a> {
        ancestry(&input.plan, self.features.columns()[0]).into_iter().map(AsRef::as_ref)
    }

    pub fn vocabulary_in(&self, input: &Input) -> Vocabulary {
        Vocabulary::of(
            self.features.is_sparse().then(|| self.ancestry_in(input)).into_iter().flatten(),
        )
    }
}

/// What the features are under haversine, which measures a longitude and then a latitude.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Axes {
    AsGiven,
    LatitudeFirst,
    WebMercator,
}

/// One input of a call, with all its columns.
#[derive(Clone, Debug)]
pub struct Side {
    pub input: Input,
    pub layout: RowLayout,
    /// The types in which groups are compared.
    pub group_types: Vec<DataType>,
}

impl Side {
    /// The only input of a call.
    pub(crate) fn single(arguments: &Arguments) -> Result<Self> {
        Self::new(arguments, INPUT)
    }

    /// The only input of a call that reads documents.
    pub(crate) fn of_text(arguments: &Arguments) -> Result<Self> {
        let name: Option<String> = arguments.optional("text");
        let side = Self::with_features(arguments, INPUT, |columns, id, _| {
            columns.text(name.as_deref(), id)
        })?;
        if name.is_none() {
            let chosen = side.feature_names().concat().replace('\'', "''");
            arguments.log(Level::Info, format!("using text => '{chosen}'"));
        }
        Ok(side)
    }

    /// The only input of a call that measures no distance.
    pub(crate) fn without_features(arguments: &Arguments) -> Result<Self> {
        Self::with_features(arguments, INPUT, |_, _, _| Ok(Features::Scalars(Vec::new())))
    }

    pub(crate) fn new(arguments: &Arguments, naming: Naming) -> Result<Self> {
        Self::with_features(arguments, naming, |columns, id, others| {
            let mut used = Vec::new();
            for name in NEVER_FEATURES.iter().filter_map(|it| arguments.optional::<String>(it)) {
                used.extend(columns.lookup(&name)?);
            }
            let categorical = categorical_columns(arguments, columns)?;
            // "Further north" must not take the latitude out of the distance.
            let tested = columns.positions(|field| {
                arguments.condition_names(field.name()) && !is_coordinate(field.name())
            });
            let taken = [id.as_slice(), others, &used, &tested, &categorical].concat();
            let bits =
                arguments.choice("metric", &METRICS, &Metric::ALL).filter(|it| it.counts_bits());
            match (feature_names(arguments, naming), bits) {
                (names, Some(metric)) => {
                    columns.bit_features(metric, names.as_deref(), columns.free(&taken))
                }
                (Some(mut names), None) => {
                    names.retain(|name| !matches!(columns.lookup(name), Ok(Some(at)) if categorical.contains(&at)));
                    columns.named_features(&names)
                }
                (None, None)
                    if !categorical.is_empty()
                        && !columns
                            .free(&taken)
                            .iter()
                            .any(|&at| may_be_a_feature(&columns.fields[at])) =>
                {
                    Ok(Features::Scalars(Vec::new()))
                }
                (None, None) => columns
                    .inferred_features(&taken, &arguments.get::<Input>(naming.argument)?.clues),
            }
        })
    }

    /// `choose` is given the id, and the groups.
    fn with_features(
        arguments: &Arguments,
        naming: Naming,
        choose: impl FnOnce(&Columns, Option<usize>, &[usize]) -> Result<Features>,
    ) -> Result<Self> {
        let lists = [
            feature_names(arguments, naming),
            arguments.optional("categorical"),
            arguments.optional("given"),
        ];
        let named = Vec::from_iter(
            lists.into_iter().flatten().flatten().chain(arguments.optional("weight")),
        );
        let (function, input) =
            (arguments.function, with_struct_fields(arguments.get(naming.argument)?, &named)?);
        let columns = Columns::new(arguments, naming, input.plan.schema().fields());
        let id = columns.id(arguments)?;
        let groups = arguments.optional::<Vec<String>>("partition_by").unwrap_or_default();
        let groups = groups
            .iter()
            .map(|name| columns.comparable(name, "partition_by"))
            .collect::<Result<Vec<_>>>()?;
        let features = choose(&columns, id, &groups)?;
        let (fills, categorical) = (
            arguments.optional::<String>("missing").is_some(),
            categorical_columns(arguments, &columns)?,
        );
        let group_types =
            groups.iter().map(|&at| value_type(&columns.fields[at]).clone()).collect();
        let path = input.path.clone();
        let first = features.columns().first().copied();
        let marked = first
            .into_iter()
            .flat_map(|at| ancestry(&input.plan, at))
            .find(|field| is_marked(field));
        let layout = RowLayout {
            encoding: marked.and_then(|field| encoding(field)).map(String::from),
            has_great_circles: marked.is_some_and(|field| has_great_circles(field)),
            takes_shapes: arguments.takes("nearest_point")
                && !fills
                && categorical.is_empty()
                && matches!(features, Features::Point(..) | Features::Vector(_))
                && first.is_some_and(|at| may_hold_shapes(&columns.fields[at])),
            function: function.into(),
            table: naming.table.into(),
            path,
            id,
            features,
            axes: Axes::AsGiven,
            infers_metric: false,
            fills,
            categorical,
            weight: weight_column(arguments, &columns)?,
            groups,
            kept: Vec::new(),
        };
        Ok(Self { input, layout, group_types })
    }

    /// Notes what the call left to be chosen. `naming` gives the argument for the features.
    pub(crate) fn announce(&self, arguments: &Arguments, naming: Naming, metric: Option<Metric>) {
        let metric = metric.filter(|&it| it != Metric::Euclidean && self.layout.infers_metric);
        if feature_names(arguments, naming).is_none() || metric.is_some() {
            let metric = metric.map_or(String::new(), |metric| {
                let unit = if metric == Metric::Haversine { ", in metres" } else { "" };
                format!(", metric => '{}'{unit}", metric_name(metric))
            });
            let features = sql_list(self.feature_names());
            arguments.log(Level::Info, format!("using {} => {features}{metric}", naming.features));
        }
    }

    pub(crate) fn columns(&self, function: &'static str, naming: Naming) -> Columns<'_> {
        Columns { function, naming, fields: self.fields(), measures: false, infers_metric: false }
    }

    pub fn fields(&self) -> &Fields {
        self.input.plan.schema().fields()
    }

    pub fn dims(&self) -> Option<usize> {
        self.layout.features.dims(self.fields())
    }

    /// Empty unless the features are points.
    pub(crate) fn geometries(&self) -> impl Iterator<Item = &Field> {
        let is_point = matches!(self.layout.features, Features::Point(..));
        is_point.then(|| self.layout.ancestry_in(&self.input)).into_iter().flatten()
    }

    /// Whether the features are a longitude and a latitude, and nothing else.
    pub(crate) fn is_in_degrees(&self) -> bool {
        let names = self.feature_names();
        self.geometries().any(is_in_degrees)
            || names.len() == 2 && !longitudes_and_latitudes(&names).is_empty()
    }

    /// Fails if the points are in several.
    pub fn crs(&self) -> Result<Option<Crs>> {
        let mut systems = self.geometries().filter_map(crs_of);
        let Some(first) = systems.next() else { return Ok(None) };
        match systems.find(|other| !other.is_same_as(&first)) {
            Some(other) => plan_err!(
                "{}: {} has points both in {first} and in {other}. Reproject them to one CRS first.",
                self.layout.function,
                self.layout.table
            ),
            None => Ok(Some(first)),
        }
    }

    pub fn vocabulary(&self) -> Vocabulary {
        self.layout.vocabulary_in(&self.input)
    }

    pub fn feature_names(&self) -> Vec<&str> {
        self.names(self.layout.features.columns())
    }

    pub fn categorical_names(&self) -> Vec<&str> {
        self.names(&self.layout.categorical)
    }

    pub fn group_names(&self) -> Vec<&str> {
        self.names(&self.layout.groups)
    }

    fn names(&self, columns: &[usize]) -> Vec<&str> {
        columns.iter().map(|&at| self.fields()[at].name().as_str()).collect()
    }

    pub(crate) fn id_field(&self, name: &str) -> Field {
        let Some(at) = self.layout.id else { return Field::new(name, DataType::Int64, false) };
        let field = Field::clone(&self.fields()[at]).with_name(name);
        let mut field = field.with_nullable(self.fields()[at].data_type().is_null());
        // A UUID stays one, but pknn's own marks were about the input.
        field.metadata_mut().retain(|key, _| key.starts_with("ARROW:extension:"));
        field
    }

    /// Cuts the input down to what is read. The outer optimiser cannot see an input, so nothing
    /// else prunes it.
    pub fn select(&self, kept: &[usize]) -> Result<(Input, RowLayout)> {
        let (schema, layout) = (self.input.plan.schema(), &self.layout);
        let mut read = [
            layout.features.columns(),
            layout.id.as_slice(),
            kept,
            &layout.groups,
            &layout.categorical,
            layout.weight.as_slice(),
        ]
        .concat();
        read.sort_unstable();
        read.dedup();
        let position = |at: &usize| read.partition_point(|other| other < at);
        let column = |&at: &usize| Expr::Column(Column::from(schema.qualified_field(at)));

        let (mut selected, mut groups): (Vec<_>, _) =
            (read.iter().map(column).collect(), Vec::new());
        for (at, data_type) in layout.groups.iter().zip(&self.group_types) {
            if value_type(schema.field(*at)) == data_type {
                groups.push(position(at));
            } else {
                groups.push(selected.len());
                selected
                    .push(cast(column(at), data_type.clone()).alias(format!("pknn.group_{at}")));
            }
        }
        let features = layout.features.moved(position);
        let (id, kept) = (layout.id.as_ref().map(position), kept.iter().map(position).collect());
        let (categorical, weight) = (
            layout.categorical.iter().map(position).collect(),
            layout.weight.as_ref().map(position),
        );
        let mut plan = self.input.plan.clone();
        // DataFusion plans a projection in the square of its columns.
        if read.len() < schema.fields().len() || selected.len() > read.len() {
            plan = LogicalPlanBuilder::from(plan).project(selected)?.build()?;
        }
        Ok((
            Input { plan, ..self.input.clone() },
            RowLayout { id, features, categorical, weight, groups, kept, ..layout.clone() },
        ))
    }
}

fn may_be_a_feature(field: &Field) -> bool {
    is_any_vector(field)
        || value_type(field).is_numeric()
        || *value_type(field) == DataType::Boolean
}

fn categorical_columns(arguments: &Arguments, columns: &Columns) -> Result<Vec<usize>> {
    let mut found = Vec::new();
    for name in arguments.optional::<Vec<String>>("categorical").unwrap_or_default() {
        let at = columns.comparable(&name, "categorical")?;
        if found.contains(&at) {
            return plan_err!("{}: categorical lists '{name}' twice.", columns.function);
        }
        found.push(at);
    }
    Ok(found)
}

fn weight_column(arguments: &Arguments, columns: &Columns) -> Result<Option<usize>> {
    let Some(name) = arguments.optional::<String>("weight") else { return Ok(None) };
    let at = columns.find(&name, "weight")?;
    match value_type(&columns.fields[at]) {
        kind if kind.is_numeric() || kind.is_null() => Ok(Some(at)),
        other => plan_err!(
            "{}: the weight '{name}' holds {other}, not numbers. Cast it in a subquery.",
            columns.function
        ),
    }
}

pub(crate) const INPUT: Naming =
    Naming { argument: "input", table: "the input", id: "id", features: "features" };
pub(crate) const REFERENCE: Naming =
    Naming { argument: "reference", table: "the reference", ..INPUT };
pub(crate) const QUERIES: Naming =
    Naming { argument: "queries", table: "the query table", id: "id", features: "features" };
pub(crate) const BASE: Naming =
    Naming { argument: "base", table: "the base", id: "base_id", features: "base_features" };

pub(crate) fn feature_names(arguments: &Arguments, naming: Naming) -> Option<Vec<String>> {
    arguments.optional(naming.features).or(arguments.optional("features"))
}
