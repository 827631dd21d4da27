//! Each seeker's lightest edge to a cell's rows of another component.

use datafusion::error::Result;
use pknn_kernels::index::{Ceilings, Reached, Seekers, Vertices};
use pknn_kernels::{Kernel, Stored};
use rayon::prelude::*;

use super::IndexedRows;
use super::pieces::Sweep;
use crate::rows::Coordinates;
use crate::runtime::Partition;

impl IndexedRows {
    /// `held` are its own rows, which were arranged for this `kernel`. The seekers are among the `queries`.
    pub fn lightest_edges(
        &self,
        partition: &Partition,
        (held, kernel): (Vertices, Kernel),
        (queries, seekers): (&Coordinates, Seekers),
        ceilings: &Ceilings,
    ) -> Result<Vec<Reached>> {
        let is_cancelled = &|| partition.check_cancelled().is_err();
        let sweep = |seekers| Sweep { partition, cell: self, held, queries, seekers, ceilings };
        let in_group = |rows| {
            let seekers = Seekers { rows, ..seekers };
            let Some(group) = self.arranged.group_with(queries.key(seekers.rows[0] as usize))
            else {
                return Ok(vec![Reached::NOTHING; seekers.rows.len()]);
            };
            if !self.is_tree(&group) {
                return sweep(seekers).run(group, true);
            }
            let (own, table): (_, Stored) =
                (seekers.first_own_row.map(|_| group.start), queries.stored(self.metric));
            let reached = self.with_index(&group, |index, base| {
                let seekers = (table, Seekers { first_own_row: own, ..seekers });
                index.lightest_edges(
                    (base, held.slice(group.clone())),
                    seekers,
                    ceilings,
                    is_cancelled,
                )
            });
            let mut reached = reached.expect("the group is a tree");
            reached.iter_mut().for_each(|it| it.row += group.start as u32);
            Ok(reached)
        };
        let reached = partition.compute(|| match seekers.rows {
            [] => Ok(Vec::new()),
            _ if kernel == Kernel::Unordered => sweep(seekers).run(0..self.rows().len(), false),
            rows if !queries.is_grouped() => in_group(rows),
            rows => {
                let runs =
                    rows.par_chunk_by(|&a, &b| queries.key(a as usize) == queries.key(b as usize));
                Ok(runs.map(in_group).collect::<Result<Vec<_>>>()?.concat())
            }
        })?;
        partition.check_cancelled().map(|()| reached)
    }
}
