//! Puts a whole result in its input's order. Positions and ranks are small whole numbers, so it takes no sort.

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use datafusion::common::cast::as_int64_array;
use datafusion::error::Result;
use rayon::prelude::*;

/// Of the rows in one batch, on average. It keeps their offsets far within 32 bits.
const BATCH_BYTES: usize = 2 << 20;

/// The `keys` are the column of positions, and in a join that of ranks.
pub fn in_order(batches: &[RecordBatch], keys: &[String]) -> Result<Vec<RecordBatch>> {
    let column = |name: &String| {
        batches
            .iter()
            .map(|batch| as_int64_array(&batch[name.as_str()]))
            .collect::<Result<Vec<_>>>()
    };
    let (positions, ranks) = (column(&keys[0])?, keys.get(1).map(column).transpose()?);
    let all = || positions.iter().flat_map(|batch| batch.values().iter().map(|&it| it as usize));
    let mut ends = vec![0; all().max().map_or(0, |last| last + 2)];
    all().for_each(|position| ends[position + 1] += 1);
    (1..ends.len()).for_each(|at| ends[at] += ends[at - 1]);
    let mut sources = vec![(0u32, 0u32); ends.last().copied().unwrap_or(0)];
    let (mut is_ranked, rank) = (true, |&(batch, row): &(u32, u32)| {
        ranks.as_ref().map(|all| all[batch as usize].value(row as usize))
    });
    for (batch, positions) in (0..).zip(&positions) {
        for (row, &position) in (0..).zip(positions.values()) {
            let end = &mut ends[position as usize];
            // A list that lies in one batch is in order already.
            is_ranked &= row > 0 || rank(&(batch, row)) <= Some(1);
            sources[*end] = (batch, row);
            *end += 1;
        }
    }
    if !is_ranked {
        [0].iter()
            .chain(&ends)
            .zip(&ends)
            .for_each(|(&start, &end)| sources[start..end.max(start)].sort_by_key(rank));
    }
    let bytes = batches
        .iter()
        .flat_map(|batch| batch.columns())
        .map(|it| it.to_data().get_slice_memory_size())
        .sum::<Result<usize, _>>()?;
    let (step, batches) =
        ((BATCH_BYTES * sources.len() / bytes.max(1)).max(1), Vec::from_iter(batches));
    let gather = |sources: &[(u32, u32)]| {
        let sources =
            Vec::from_iter(sources.iter().map(|&(batch, row)| (batch as usize, row as usize)));
        Ok(interleave_record_batch(&batches, &sources)?)
    };
    if sources.len() <= step {
        sources.chunks(step).map(gather).collect()
    } else {
        sources.par_chunks(step).map(gather).collect()
    }
}
