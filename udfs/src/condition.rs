//! `condition`: a test of a row and its neighbour, which applies before k.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{
    Column, DFSchema, DataFusionError, Result, ScalarValue, plan_datafusion_err, plan_err,
};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, Operator, cast};

use crate::neighbors::Origin;
use crate::rows::{BASE, QUERIES};
use crate::signature::{Omitted, argument};
use crate::{Argument, Arguments, Kind, Side, Value};

const NEIGHBOR: &str = "neighbor_";
const DISTANCE: &str = "distance";

pub(crate) const CONDITION: Argument = argument(
    "condition",
    Kind::Condition,
    Omitted::Inferred,
    "Only a pair for which this holds can be neighbours. It sees the row's columns, its neighbour's as neighbor_c, and distance. Left out: any pair.",
);

/// Gives an expression its types, from the schema of its names.
pub type Planning = Arc<dyn Fn(&DFSchema) -> Result<Expr> + Send + Sync>;

/// A condition whose inputs are not yet known.
#[derive(Clone)]
pub struct Written {
    /// Those that may be columns.
    pub names: Vec<String>,
    pub plan: Planning,
}

impl fmt::Debug for Written {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.names.fmt(f)
    }
}

impl Arguments {
    fn condition(&self) -> Option<&Written> {
        if let Some(Value::Condition(written)) = self.given("condition") {
            Some(written)
        } else {
            None
        }
    }

    /// Whether the condition names a column called so, of either side.
    pub(crate) fn condition_names(&self, column: &str) -> bool {
        let is_it = |name: &str| name.eq_ignore_ascii_case(column);
        self.condition().is_some_and(|it| {
            it.names.iter().any(|name| is_it(name) || of_neighbor(name).is_some_and(is_it))
        })
    }
}

fn of_neighbor(name: &str) -> Option<&str> {
    name.split_at_checked(NEIGHBOR.len())
        .filter(|it| it.0.eq_ignore_ascii_case(NEIGHBOR))
        .map(|it| it.1)
}

/// A value that a condition reads.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    pub column: Column,
    pub data_type: DataType,
    pub origin: Origin,
}

impl Term {
    fn new(origin: Origin, [queries, base]: [&Side; 2]) -> Self {
        let of = |table: &str, side: &Side, at: Option<usize>| {
            let field =
                at.map_or_else(|| side.id_field("id"), |at| Field::clone(&side.fields()[at]));
            (Column::new(Some(table), field.name()), field.data_type().clone())
        };
        let (column, data_type) = match origin {
            Origin::Query(at) => of("row", queries, at),
            Origin::Neighbor(at) => of("neighbor", base, at),
            Origin::Rank | Origin::Distance | Origin::NearestPoint => {
                (Column::from_name(DISTANCE), DataType::Float64)
            }
        };
        Self { column, data_type, origin }
    }
}

#[derive(Clone, Debug)]
pub struct Condition {
    /// With its types settled.
    pub expr: Expr,
    pub terms: Vec<Term>,
}

fn renamed(expr: Expr, names: &[(Column, Column)]) -> Result<Expr> {
    let rename = |expr: Expr| {
        let new = names.iter().find(|it| expr.try_as_col() == Some(&it.0));
        Ok(new.map_or(Transformed::no(expr), |it| Transformed::yes(Expr::Column(it.1.clone()))))
    };
    expr.transform_up(rename).data()
}

impl Condition {
    /// The `sides` are the queries and the base.
    pub(crate) fn of(arguments: &Arguments, sides: [&Side; 2]) -> Result<Option<Self>> {
        let (function, Some(written)) = (arguments.function, arguments.condition()) else {
            return Ok(None);
        };
        let find = |side: &Side, naming, name: &str| {
            let own = side.columns(function, naming).lookup(name)?;
            let is_id = |at: usize| side.layout.id == Some(at);
            Result::<_>::Ok(
                own.map(|at| Some(at).filter(|&at| !is_id(at)))
                    .or(name.eq_ignore_ascii_case("id").then_some(None)),
            )
        };
        let (mut terms, mut fields, mut names) = (Vec::new(), Vec::new(), Vec::new());
        for name in &written.names {
            let theirs =
                of_neighbor(name).map(|name| find(sides[1], BASE, name)).transpose()?.flatten();
            let own = find(sides[0], QUERIES, name)?.map(Origin::Query);
            let origin = match Vec::from_iter(
                [own, theirs.map(Origin::Neighbor), (name == DISTANCE).then_some(Origin::Distance)]
                    .into_iter()
                    .flatten(),
            )[..]
            {
                [] => continue,
                [origin] => origin,
                _ => {
                    return plan_err!(
                        "{function}: in the condition, {name} could be the input's own column of that name. Rename that one in a subquery."
                    );
                }
            };
            let term = Term::new(origin, sides);
            fields.push(Field::new(name, term.data_type.clone(), true));
            names.push((Column::from_name(name), term.column.clone()));
            terms.extend((!terms.contains(&term)).then_some(term));
        }
        let schema = DFSchema::from_unqualified_fields(fields.into(), Default::default())?;
        let expr = (written.plan)(&schema).map_err(|error| {
            let unknown = written.names.iter().find(|name| !schema.has_column_with_unqualified_name(name));
            match (error.find_root(), unknown) {
                (DataFusionError::SchemaError(..), Some(name)) => {
                    let all = |side: &Side, naming| side.columns(function, naming).list(&Vec::from_iter(0..side.fields().len()));
                    plan_datafusion_err!("{function}: the condition has no column {name}. It sees {}, any of {} after {NEIGHBOR}, and {DISTANCE}.", all(sides[0], QUERIES), all(sides[1], BASE))
                }
                (cause, _) => plan_datafusion_err!("{function}: in the condition: {}", cause.message()),
            }
        })?;
        let is_of_a_pair = |expr: &Expr| {
            !matches!(expr, Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::Unnest(_))
        };
        let expr = match expr.get_type(&schema)? {
            _ if expr.is_volatile() => {
                return plan_err!(
                    "{function}: the condition must give one answer for a pair, so it cannot call a function such as random()."
                );
            }
            _ if expr.exists(|it| {
                Ok(!is_of_a_pair(it)
                    || matches!(
                        it,
                        Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_)
                    ))
            })? =>
            {
                return plan_err!(
                    "{function}: the condition sees one pair, so it cannot hold an aggregate, a window or a subquery. Make that a column of the input."
                );
            }
            DataType::Boolean => expr,
            DataType::Null => cast(expr, DataType::Boolean),
            other => {
                return plan_err!(
                    "{function}: the condition must be true or false, not {other}. Write it without quotes, as in condition => neighbor_label <> label."
                );
            }
        };
        Ok(Self { expr: renamed(expr, &names)?, terms }.with(None))
    }

    /// With these `parts`, or else its own, and only the terms that they read. None if there is no part.
    fn with(&self, parts: Option<Vec<Expr>>) -> Option<Self> {
        let expr = parts.map_or(Some(self.expr.clone()), conjunction)?;
        let terms = self
            .terms
            .iter()
            .filter(|term| expr.column_refs().contains(&term.column))
            .cloned()
            .collect();
        Some(Self { expr, terms })
    }

    /// The `condition`, and a `test` of the neighbour's column `at`.
    pub(crate) fn and_of_neighbor(
        condition: Option<Self>,
        side: &Side,
        at: usize,
        test: impl Fn(Expr) -> Expr,
    ) -> Self {
        let term = Term::new(Origin::Neighbor(Some(at)), [side; 2]);
        let test = test(Expr::Column(term.column.clone()));
        let (expr, mut terms) = match condition {
            Some(Self { expr, terms }) => (expr.and(test), terms),
            None => (test, Vec::new()),
        };
        terms.extend((!terms.contains(&term)).then_some(term));
        Self { expr, terms }
    }

    /// For a function of one table: it holds from each row of a pair to the other.
    pub(crate) fn both_ways(mut self, side: &Side) -> Result<Self> {
        let mirrored = |term: &Term| match term.origin {
            Origin::Query(at) => Term::new(Origin::Neighbor(at), [side; 2]),
            Origin::Neighbor(at) => Term::new(Origin::Query(at), [side; 2]),
            _ => term.clone(),
        };
        let mirrors = Vec::from_iter(self.terms.iter().map(mirrored));
        let names = Vec::from_iter(
            self.terms.iter().zip(&mirrors).map(|(a, b)| (a.column.clone(), b.column.clone())),
        );
        self.expr = self.expr.clone().and(renamed(self.expr, &names)?);
        for term in mirrors {
            self.terms.extend((!self.terms.contains(&term)).then_some(term));
        }
        Ok(self)
    }

    fn origin(&self, expr: &Expr) -> Option<Origin> {
        Some(self.terms.iter().find(|term| expr.try_as_col() == Some(&term.column))?.origin)
    }

    /// Takes out the parts that bound `distance` from above by a constant, and lowers `max_distance` to those.
    pub(crate) fn without_limits(&self, max_distance: &mut Option<f64>) -> Option<Self> {
        let limit = |part: &Expr| {
            let Expr::BinaryExpr(BinaryExpr { left, op, right }) = part else { return None };
            let (op, bound) = if self.origin(left) == Some(Origin::Distance) {
                (*op, right)
            } else {
                (op.swap().filter(|_| self.origin(right) == Some(Origin::Distance))?, left)
            };
            let &ScalarValue::Float64(Some(bound)) = bound.as_literal()? else { return None };
            let most = match op {
                Operator::LtEq => bound + 0.0,
                Operator::Lt => bound.next_down(),
                _ => return None,
            };
            (0.0..=f64::MAX).contains(&most).then_some(most)
        };
        let parts = split_conjunction(&self.expr);
        *max_distance =
            parts.iter().filter_map(|part| limit(part)).chain(*max_distance).reduce(f64::min);
        self.with(Some(parts.into_iter().filter(|part| limit(part).is_none()).cloned().collect()))
    }

    /// Takes out the equalities that groups can stand for, but for NULL: each is a column of the queries, one
    /// of the base, and the type that they are compared in. With `keeps_nulls`, the rest rules NULL out.
    pub(crate) fn without_equalities(
        &self,
        is_self_join: bool,
        keeps_nulls: bool,
    ) -> (Option<Self>, Vec<([usize; 2], DataType)>) {
        let column = |expr: &Expr| {
            let (inner, to) = if let Expr::Cast(Cast { expr, field }) = expr {
                (&**expr, Some(field.data_type()))
            } else {
                (expr, None)
            };
            let term = self.terms.iter().find(|term| inner.try_as_col() == Some(&term.column))?;
            Some((term.clone(), crate::plain_type(to.unwrap_or(&term.data_type)).clone()))
        };
        let equality = |part: &Expr| {
            let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = part else {
                return None;
            };
            let ((a, kind), (b, _)) = (column(left)?, column(right)?);
            let ((Origin::Query(Some(own)), Origin::Neighbor(Some(theirs)))
            | (Origin::Neighbor(Some(theirs)), Origin::Query(Some(own)))) = (a.origin, b.origin)
            else {
                return None;
            };
            let is_plain = !(kind.is_floating() || kind.is_nested() || kind.is_null());
            (is_plain && (own == theirs || !is_self_join))
                .then(|| (([own, theirs], kind), Expr::Column(a.column).is_not_null()))
        };
        let (mut rest, mut groups) = (Vec::new(), Vec::new());
        for part in split_conjunction(&self.expr) {
            match equality(part) {
                Some((group, is_known)) => {
                    groups.push(group);
                    rest.extend(keeps_nulls.then_some(is_known));
                }
                None => rest.push(part.clone()),
            }
        }
        (self.with(Some(rest)), groups)
    }
}
