//! One test binary, since each would link all of DataFusion.

mod command;
mod exactness;
#[path = "../../kernels/tests/it/families.rs"]
mod families;
mod fixtures;
mod inputs;
mod oracle;
mod reference;
mod resources;
mod sql_files;
