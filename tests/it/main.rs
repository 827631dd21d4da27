//! One test binary, since each would link all of DataFusion.

mod cluster;
mod cluster_faults;
mod cluster_security;
mod command;
mod copy;
mod exactness;
#[path = "../../kernels/tests/it/families.rs"]
mod families;
mod fixtures;
mod inputs;
mod joins;
mod oracle;
#[path = "../../kernels/tests/it/plain.rs"]
mod plain;
mod recipes;
mod reference;
mod resources;
mod spilling;
mod sql_files;
mod workers;
