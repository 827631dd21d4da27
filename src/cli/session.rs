//! The command's DataFusion session.

use datafusion::error::Result;
use datafusion::prelude::{SessionConfig, SessionContext};

pub fn open(threads: usize) -> Result<SessionContext> {
    let config = SessionConfig::new().with_target_partitions(threads).with_information_schema(true);
    let ctx = SessionContext::new_with_config(config).enable_url_table();
    pknn::register(&ctx)?;
    Ok(ctx)
}
