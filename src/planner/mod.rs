//! From SQL to plans: table functions, rewrites and `COPY`.
//!
//! ```text
//! relations  reads a call from its syntax
//! call_site  opens its inputs and checks it, or leaves it `pending` until its parameters are known
//! table      plans it for the columns and filters of the query, `deferred` if another call must run first
//! rewrite    moves what follows it onto the workers
//! ```

mod call_site;
mod carrier;
mod clues;
mod conditions;
mod copy;
mod deferred;
mod depth;
mod joins;
mod listed_marks;
mod new_tables;
mod options;
mod path_filters;
mod paths;
mod pending;
mod prepared;
mod recursion;
mod registration;
mod relations;
mod rewrite;
mod safe_filters;
mod standalone;
mod table;
mod unions;
mod untyped;
mod volatile;
mod whole_rows;

pub(crate) use call_site::{CallSite, Given};
pub(crate) use conditions::Syntax;
pub use depth::parse_statements;
pub use options::Options;
pub use registration::{register, register_with};
pub use standalone::{plan_statement, session};
