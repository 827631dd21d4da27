//! An expression that a step carries to workers.

#[cfg(feature = "distributed")]
pub(crate) use super::distributed::{expr_from_bytes, expr_to_bytes};

#[cfg(not(feature = "distributed"))]
pub(crate) use without_workers::*;

#[cfg(not(feature = "distributed"))]
mod without_workers {
    use datafusion::common::{Result, internal_err};
    use datafusion::logical_expr::Expr;

    pub(crate) fn expr_to_bytes(_: &Expr) -> Result<Vec<u8>> {
        internal_err!("this build has no workers")
    }

    pub(crate) fn expr_from_bytes(_: &[u8]) -> Result<Expr> {
        internal_err!("this build has no workers")
    }
}
