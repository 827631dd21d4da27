//! Shares a Parquet file's row groups evenly among partitions.
//!
//! DataFusion cuts the bytes into equal ranges, and a row group goes to the one in which it starts.
//! With equal row groups, one starts just short of each cut, since the footer counts too: two
//! partitions would share four as three and one.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig};
use datafusion::datasource::source::DataSourceExec;

use crate::common::Plan;

/// A cut moves back by one part in so many of a partition's bytes.
const SHIFT: u64 = 32;

/// `plan` reads its files whole.
pub(crate) fn with_earlier_cuts(plan: Plan) -> Result<Plan> {
    plan.transform_up(|node| {
        let shifted = node.downcast_ref::<DataSourceExec>().and_then(|exec| {
            let mut scan = exec.data_source().downcast_ref::<FileScanConfig>()?.clone();
            (scan.file_source().file_type() == "parquet").then_some(())?;
            shift_cuts(&mut scan.file_groups);
            Some(exec.clone().with_data_source(Arc::new(scan)))
        });
        Ok(shifted.map_or(Transformed::no(node), |exec| Transformed::yes(Arc::new(exec) as _)))
    })
    .data()
}

fn shift_cuts(partitions: &mut [FileGroup]) {
    let bytes: u64 =
        partitions.iter().flat_map(FileGroup::iter).map(|it| it.effective_size()).sum();
    let shift = (bytes / SHIFT / partitions.len().max(1) as u64) as i64;
    for partition in partitions {
        for at in 0..partition.len() {
            let size = partition[at].object_meta.size as i64;
            if let Some(range) = &mut partition[at].range {
                for cut in [&mut range.start, &mut range.end].into_iter().filter(|it| **it < size) {
                    *cut = (*cut - shift).max(0);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use datafusion::datasource::listing::PartitionedFile;

    use super::*;

    #[test]
    fn ranges_still_cover_each_file_once() {
        let part = |name, start, end| PartitionedFile::new(name, 3200).with_range(start, end);
        let mut partitions = [
            FileGroup::new(vec![part("a", 0, 2100)]),
            FileGroup::new(vec![part("a", 2100, 3200), part("b", 0, 10)]),
            FileGroup::new(vec![part("b", 10, 3200)]),
        ];
        shift_cuts(&mut partitions);
        let ranges: Vec<_> =
            partitions.iter().flat_map(FileGroup::iter).map(|it| it.range()).collect();
        assert_eq!(ranges, [(0, 2034), (2034, 3200), (0, 0), (0, 3200)]);
    }
}
