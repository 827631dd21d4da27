//! Takes a condition apart. Only its expression travels, and a worker does the same.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, lit};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use pknn_udfs::neighbors::Origin;
use pknn_udfs::value_type;
use serde::de::Error as _;
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::runtime::{expr_from_bytes, expr_to_bytes};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Role {
    Query,
    Neighbor,
    Distance,
}

#[derive(Debug)]
pub(super) struct Term {
    column: Column,
    data_type: DataType,
    pub role: Role,
}

#[derive(Debug)]
pub(super) struct Compiled {
    expr: Arc<dyn PhysicalExpr>,
    /// The term of each of its columns.
    terms: Vec<usize>,
    schema: DFSchema,
}

fn schema_of<'a>(terms: impl Iterator<Item = &'a Term>) -> Result<DFSchema> {
    let field = |term: &Term| {
        (
            term.column.relation.clone(),
            Arc::new(Field::new(&term.column.name, term.data_type.clone(), true)),
        )
    };
    DFSchema::new_with_metadata(terms.map(field).collect(), Default::default())
}

impl Compiled {
    fn new(expr: &Expr, all: &[Term]) -> Result<Self> {
        let read = expr.column_refs();
        let terms = Vec::from_iter((0..all.len()).filter(|&term| read.contains(&all[term].column)));
        let schema = schema_of(terms.iter().map(|&term| &all[term]))?;
        Ok(Self {
            expr: create_physical_expr(expr, &schema, &ExecutionProps::new(), &Default::default())?,
            terms,
            schema,
        })
    }

    pub fn evaluate(
        &self,
        rows: usize,
        column: impl Fn(usize) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        // A payload holds texts and lists in types of its own.
        let typed = self
            .terms
            .iter()
            .zip(self.schema.fields())
            .map(|(&term, field)| Ok(cast(&column(term)?, field.data_type())?));
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(
            self.schema.inner().clone(),
            typed.collect::<Result<_>>()?,
            &options,
        )?;
        self.expr.evaluate(&batch)?.into_array(rows)
    }
}

/// A neighbour's value, and how it must compare with some of its query's. At most one is by `<>`.
#[derive(Debug)]
pub(super) struct KeyPart {
    pub value: Compiled,
    pub bounds: Vec<(Operator, Compiled)>,
}

#[derive(Debug)]
pub(super) struct Parts {
    pub expr: Expr,
    pub terms: Vec<Term>,
    pub whole: Compiled,
    /// A query that fails this has no neighbour.
    pub gate: Option<Compiled>,
    pub keys: Vec<KeyPart>,
    pub distance_bounds: Vec<(Operator, Compiled)>,
    pub residual: Option<Compiled>,
}

impl Parts {
    pub fn of(condition: &pknn_udfs::Condition) -> Result<Self> {
        let term = |term: &pknn_udfs::Term| {
            let role = match term.origin {
                Origin::Query(_) => Role::Query,
                Origin::Neighbor(_) => Role::Neighbor,
                Origin::Rank | Origin::Distance | Origin::NearestPoint => Role::Distance,
            };
            Term { column: term.column.clone(), data_type: term.data_type.clone(), role }
        };
        Self::new(condition.expr.clone(), condition.terms.iter().map(term).collect())
    }

    fn new(expr: Expr, terms: Vec<Term>) -> Result<Self> {
        use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
        let schema = schema_of(terms.iter())?;
        let is_of = |role: Role, expr: &Expr| {
            expr.column_refs()
                .iter()
                .all(|column| terms.iter().any(|it| it.role == role && it.column == **column))
        };
        let is_flat = |expr: &Expr| {
            expr.to_field(&schema).is_ok_and(|(_, field)| {
                !(value_type(&field).is_nested() || value_type(&field).is_null())
            })
        };
        // With the query's value on the right.
        let comparison = |part: &Expr| {
            let Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Eq | NotEq | Lt | LtEq | Gt | GtEq),
                right,
            }) = part
            else {
                return None;
            };
            let (value, op, bound) = if is_of(Role::Query, right) {
                (left, *op, right)
            } else {
                (right, op.swap()?, left)
            };
            (is_of(Role::Query, bound) && is_flat(bound))
                .then(|| (Expr::clone(value), op, Expr::clone(bound)))
        };
        let (mut gate, mut theirs, mut residual, mut distance_bounds) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut keys = Vec::<(Expr, Vec<(Operator, Expr)>)>::new();
        for part in split_conjunction(&expr) {
            match comparison(part) {
                _ if is_of(Role::Query, part) => gate.push(part.clone()),
                _ if is_of(Role::Neighbor, part) => theirs.push(part.clone()),
                Some((value, op, bound)) if is_of(Role::Neighbor, &value) => {
                    let has_room = |bounds: &[(Operator, Expr)]| {
                        op != NotEq || bounds.iter().all(|it| it.0 != NotEq)
                    };
                    match keys.iter_mut().find(|it| it.0 == value && has_room(&it.1)) {
                        Some((_, bounds)) => bounds.push((op, bound)),
                        None => keys.push((value, vec![(op, bound)])),
                    }
                }
                Some((value @ Expr::Column(_), op, bound))
                    if op != NotEq && is_of(Role::Distance, &value) =>
                {
                    distance_bounds.push((op, bound))
                }
                _ => residual.push(part.clone()),
            }
        }
        keys.extend(conjunction(theirs).map(|test| (test, vec![(Eq, lit(true))])));
        let compile = |expr: &Expr| Compiled::new(expr, &terms);
        let compile_bounds = |bounds: Vec<(Operator, Expr)>| {
            bounds.iter().map(|(op, bound)| Ok((*op, compile(bound)?))).collect::<Result<_>>()
        };
        let key = |(value, bounds)| {
            Ok(KeyPart { value: compile(&value)?, bounds: compile_bounds(bounds)? })
        };
        Ok(Self {
            whole: compile(&expr)?,
            gate: conjunction(gate).as_ref().map(compile).transpose()?,
            keys: keys.into_iter().map(key).collect::<Result<_>>()?,
            distance_bounds: compile_bounds(distance_bounds)?,
            residual: conjunction(residual).as_ref().map(compile).transpose()?,
            expr,
            terms,
        })
    }
}

/// The expression, and each term's column, type and role.
type Sent = (Vec<u8>, Vec<(Vec<u8>, String, Role)>);

impl Serialize for Parts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes =
            |expr: &Expr| expr_to_bytes(expr).map_err(|error| S::Error::custom(error.message()));
        let term = |term: &Term| {
            Ok((bytes(&Expr::Column(term.column.clone()))?, term.data_type.to_string(), term.role))
        };
        let sent: Sent =
            (bytes(&self.expr)?, self.terms.iter().map(term).collect::<Result<_, _>>()?);
        sent.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Parts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (expr, terms) = Sent::deserialize(deserializer)?;
        let term = |(column, data_type, role): (Vec<u8>, String, Role)| {
            let column = expr_from_bytes(&column)?
                .try_as_col()
                .cloned()
                .unwrap_or_else(|| Column::from_name(""));
            Ok(Term { column, data_type: data_type.parse()?, role })
        };
        let parts = || {
            Self::new(expr_from_bytes(&expr)?, terms.into_iter().map(term).collect::<Result<_>>()?)
        };
        parts().map_err(D::Error::custom)
    }
}
