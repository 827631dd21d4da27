//! Gives each row its *rank*: its position among all rows, in the order of their ids.

use arrow::array::LargeBinaryBuilder;
use datafusion::error::Result;
use serde::{Deserialize, Serialize};

use crate::functions::density::names::{Name, name, part_names, sort_keys};
use crate::functions::density::numbers::{
    RankNames, SendNames, SendNumbers, number_clusters, sample, take_numbers,
};
use crate::runtime::{Coordinator, Partition, Step, StepKind, steps};
use crate::search::locations::{key, read_ids};
use crate::search::{CellId, Search};

pub(super) const ROUNDS: &[StepKind] = steps![NameRows, SendNames, RankNames, SendNumbers];

pub(super) async fn rank_rows(coordinator: &Coordinator, search: &Search) -> Result<()> {
    let sampled = coordinator.run(NameRows(search.clone())).await?.concat();
    number_clusters(coordinator, search.directory.clone(), Vec::new(), sampled).await
}

/// After that, the ranks of a cell's rows, and the least at each of its `locations`.
pub(super) fn take_ranks(
    partition: &Partition,
    search: &Search,
    home: CellId,
    locations: usize,
) -> Result<[Vec<u64>; 2]> {
    let of_rows =
        Vec::from_iter(take_numbers(partition, home)?.into_iter().map(i64::cast_unsigned));
    let mut least = vec![u64::MAX; locations];
    for (&position, &rank) in read_ids(partition, search, home)?.0.values().iter().zip(&of_rows) {
        least[position as usize] = least[position as usize].min(rank);
    }
    Ok([of_rows, least])
}

#[derive(Debug, Serialize, Deserialize)]
struct NameRows(Search);

impl Step for NameRows {
    const NAME: &str = "NameRowsExec";
    type Report = Vec<Name>;

    fn run(&self, partition: &Partition) -> Result<Vec<Name>> {
        let (search, mut sampled) = (&self.0, Vec::new());
        search.directory.for_each_cell(partition, |partition, home| {
            let coordinates = search.read_arranged(partition, home)?.rows.coordinates;
            let places = coordinates.embedded_hashes(search.directory.metric);
            let (positions, ids) = read_ids(partition, search, home)?;
            let mut names = LargeBinaryBuilder::new();
            for ((row, id), &position) in (0..).zip(&sort_keys(ids)?).zip(positions.values()) {
                // Ids may repeat. The last part tells apart only rows that are alike in all else.
                let [place, last] =
                    [places[position as usize], key(home, row)].map(u64::to_be_bytes);
                names.append_value(name(
                    &[],
                    &[id.as_ref(), &place, coordinates.key(position as usize), &last],
                ));
            }
            let names = names.finish();
            sampled.extend(sample(&names, search.workspace));
            partition.keep(part_names(home), &names)
        })?;
        Ok(sampled)
    }
}
