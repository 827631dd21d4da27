//! One test binary, since each would link all of DataFusion.

mod balance;
mod cases;
mod checkpoints;
mod cluster;
mod cluster_faults;
mod cluster_security;
mod clustering;
mod command;
mod copy;
mod damage;
mod dbscan;
mod density_oracle;
mod dirichlet;
mod exactness;
#[path = "../../kernels/tests/it/families.rs"]
mod families;
mod federation;
mod fixtures;
#[path = "../../src/fuzzing.rs"]
mod fuzzing;
mod inputs;
mod interface;
mod joins;
mod lof;
mod lsh;
mod manual;
mod oracle;
mod per_row;
#[path = "../../kernels/tests/it/plain.rs"]
mod plain;
mod recipes;
mod reference;
mod reference_clustering;
mod reference_density;
mod reference_text;
mod reference_writers;
mod resources;
mod sparse;
mod spilling;
mod sql_files;
mod stored_formats;
mod stores;
mod text;
mod text_files;
mod workers;
