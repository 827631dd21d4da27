//! A scan of a path's Parquet files on its way to a worker, which must read the same versions.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::{Result, internal_datafusion_err};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::physical_plan::PhysicalExtensionCodec;
use serde::{Deserialize, Serialize};

use super::source::CheckedSource;
use crate::common::Plan;

#[derive(Serialize, Deserialize)]
pub(crate) struct ParquetScan {
    /// DataFusion's own scan of the same files.
    #[serde(with = "serde_bytes")]
    plain: Vec<u8>,
    /// By path, since its encoding leaves them out.
    e_tags: HashMap<String, String>,
}

fn config_of(plan: &Plan) -> Option<&FileScanConfig> {
    plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

impl ParquetScan {
    /// None if `plan` is another operator, or reads a URL with a query string.
    pub fn of(plan: &Plan, codec: &dyn PhysicalExtensionCodec) -> Result<Option<Self>> {
        let Some(config) = config_of(plan) else { return Ok(None) };
        let source = config.file_source().downcast_ref::<CheckedSource>();
        let Some(source) = source.filter(|it| it.link.is_none()) else { return Ok(None) };
        // A local file's tag holds its inode, which another machine's mount may number otherwise.
        let is_local = config.object_store_url.as_str().starts_with("file:");
        let files = config.file_groups.iter().flat_map(FileGroup::iter).filter(|_| !is_local);
        let e_tags =
            files.filter_map(|it| Some((it.path().to_string(), it.object_meta.e_tag.clone()?)));
        let plain = FileScanConfigBuilder::from(config.clone()).with_source(source.inner.clone());
        let plain = DataSourceExec::from_data_source(plain.build());
        let plain = physical_plan_to_bytes_with_extension_codec(plain, codec)?.into();
        Ok(Some(Self { plain, e_tags: e_tags.collect() }))
    }

    pub fn into_plan(
        self,
        context: &TaskContext,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<Plan> {
        let plain = physical_plan_from_bytes_with_extension_codec(&self.plain, context, codec)?;
        let config =
            config_of(&plain).ok_or_else(|| internal_datafusion_err!("no scan of files"))?;
        let mut config = config.clone();
        for group in &mut config.file_groups {
            for at in 0..group.len() {
                let meta = &mut group[at].object_meta;
                meta.e_tag = self.e_tags.get(meta.location.as_ref()).cloned();
            }
        }
        let source = CheckedSource::new(config.file_source().clone(), &context.runtime_env(), None);
        let config = FileScanConfigBuilder::from(config).with_source(Arc::new(source));
        Ok(DataSourceExec::from_data_source(config.build()))
    }
}
