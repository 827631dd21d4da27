//! Puts a whole result in its input's order. Positions and ranks are small whole numbers, so it takes no sort.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array};
use arrow::compute::interleave;
use datafusion::common::cast::as_int64_array;
use datafusion::error::Result;
use rayon::prelude::*;

use crate::tables::rows_per_batch;

/// One column of all the batches.
struct Column<'a> {
    parts: Vec<&'a dyn Array>,
    /// If they share a dictionary, the `parts` are its keys. Arrow would repeat or reorder its values.
    dictionary: Option<&'a ArrayRef>,
}

impl<'a> Column<'a> {
    fn new(batches: &'a [RecordBatch], at: usize) -> Self {
        let parts = Vec::from_iter(batches.iter().map(|batch| batch.column(at).as_ref()));
        let dictionaries = Vec::from_iter(parts.iter().flat_map(|&it| it.as_any_dictionary_opt()));
        let values = Vec::from_iter(dictionaries.iter().map(|it| it.values().to_data()));
        if values.is_empty() || values.array_windows().any(|[a, b]| !a.ptr_eq(b) && a != b) {
            return Self { parts, dictionary: None };
        }
        let parts = dictionaries.iter().map(|it| it.keys()).collect();
        Self { parts, dictionary: Some(batches[0].column(at)) }
    }

    fn gather(&self, sources: &[(usize, usize)]) -> Result<ArrayRef> {
        let rows = interleave(&self.parts, sources)?;
        let Some(like) = self.dictionary else { return Ok(rows) };
        let keys = rows.into_data().into_builder().data_type(like.data_type().clone());
        let values = like.as_any_dictionary().values().to_data();
        Ok(make_array(keys.child_data(vec![values]).build()?))
    }
}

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
    for (batch, positions) in (0..).zip(&positions) {
        for (row, &position) in (0..).zip(positions.values()) {
            let end = &mut ends[position as usize];
            sources[*end] = (batch, row);
            *end += 1;
        }
    }
    if let Some(ranks) = ranks {
        let rank = |&(batch, row): &(u32, u32)| ranks[batch as usize].value(row as usize);
        for (&start, &end) in [0].iter().chain(&ends).zip(&ends) {
            let list = &mut sources[start..end.max(start)];
            if !list.is_sorted_by_key(rank) {
                list.sort_by_key(rank);
            }
        }
    }
    let Some(first) = batches.first() else { return Ok(Vec::new()) };
    let columns = Vec::from_iter((0..first.num_columns()).map(|at| Column::new(batches, at)));
    let step = rows_per_batch(batches);
    let gather = |sources: &[(u32, u32)]| {
        let sources =
            Vec::from_iter(sources.iter().map(|&(batch, row)| (batch as usize, row as usize)));
        let columns = columns.iter().map(|it| it.gather(&sources)).collect::<Result<_>>()?;
        Ok(RecordBatch::try_new(first.schema(), columns)?)
    };
    if sources.len() <= step {
        sources.chunks(step).map(gather).collect()
    } else {
        sources.par_chunks(step).map(gather).collect()
    }
}
