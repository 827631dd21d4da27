//! The merge of an external sort, for blocks whose columns all have one length.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::marker::PhantomData;
use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::compute::interleave;
use arrow::row::{RowConverter, Rows as SortKeys, SortField};
use datafusion::error::Result;

use super::{Block, Columns, Mailbox, Partition, mailbox};

/// Sorted runs, of which only a block each is in memory. A partition has one such set at a time.
pub(crate) struct Runs<'a, B> {
    partition: &'a Partition<'a>,
    /// The columns that they are sorted by.
    order: &'a [usize],
    numbers: Range<u32>,
    converter: Option<RowConverter>,
    block: PhantomData<B>,
}

/// The block of a run that is being merged.
struct Front {
    columns: Vec<ArrayRef>,
    keys: SortKeys,
}

impl<'a, B: Block> Runs<'a, B> {
    /// The most that are merged at once.
    pub const FAN_IN: usize = 32;

    pub fn new(partition: &'a Partition, order: &'a [usize]) -> Self {
        Self { partition, order, numbers: 0..0, converter: None, block: PhantomData }
    }

    pub fn is_empty(&self) -> bool {
        self.numbers.is_empty()
    }

    fn mailbox(number: u32) -> Mailbox<B> {
        mailbox!("sorted runs").part(number)
    }

    /// No block may be empty.
    pub fn add(&mut self, blocks: impl Iterator<Item = Result<B>>) -> Result<()> {
        let mailbox = Self::mailbox(self.numbers.end);
        blocks.into_iter().try_for_each(|block| self.partition.keep(mailbox, &block?))?;
        self.numbers.end += u32::from(self.partition.holds(mailbox));
        Ok(())
    }

    /// Passes all the rows to `emit` in order, piece by piece. Equal ones come in no set order.
    pub fn merge(mut self, emit: impl FnMut(B) -> Result<()>) -> Result<()> {
        while self.numbers.len() > Self::FAN_IN {
            let (partition, longer) = (self.partition, Self::mailbox(self.numbers.end));
            self.merge_first(|block| partition.keep(longer, &block))?;
            self.numbers.end += 1;
        }
        self.merge_first(emit)
    }

    fn next_block(&mut self, number: u32) -> Result<Option<Front>> {
        let Some(block) = self.partition.drain(Self::mailbox(number)).next().transpose()? else {
            return Ok(None);
        };
        let columns = block.columns();
        let keys: Vec<_> = self.order.iter().map(|&at| columns[at].clone()).collect();
        let converter = match &mut self.converter {
            Some(converter) => converter,
            none => none.insert(RowConverter::new(
                keys.iter().map(|key| SortField::new(key.data_type().clone())).collect(),
            )?),
        };
        Ok(Some(Front { keys: converter.convert_columns(&keys)?, columns }))
    }

    fn merge_first(&mut self, mut emit: impl FnMut(B) -> Result<()>) -> Result<()> {
        let numbers: Vec<_> = self.numbers.by_ref().take(Self::FAN_IN).collect();
        let fronts = numbers.iter().filter_map(|&number| self.next_block(number).transpose());
        let mut fronts = fronts.collect::<Result<Vec<_>>>()?;
        let entry =
            |front: &Front, run: usize, at: usize| Reverse((front.keys.row(at).owned(), run, at));
        let mut heap: BinaryHeap<_> =
            fronts.iter().enumerate().map(|(run, front)| entry(front, run, 0)).collect();
        let mut picks = Vec::new();
        while let Some(Reverse((_, run, at))) = heap.pop() {
            picks.push((run, at));
            let rows = fronts[run].keys.num_rows();
            if at + 1 == rows || picks.len() >= rows {
                emit(picked(&fronts, &std::mem::take(&mut picks))?)?;
            }
            if at + 1 < rows {
                heap.push(entry(&fronts[run], run, at + 1));
            } else if let Some(front) = self.next_block(numbers[run])? {
                heap.push(entry(&front, run, 0));
                fronts[run] = front;
            }
        }
        Ok(())
    }
}

fn picked<B: Block>(fronts: &[Front], picks: &[(usize, usize)]) -> Result<B> {
    let column = |at: usize| {
        interleave(&fronts.iter().map(|front| &*front.columns[at]).collect::<Vec<_>>(), picks)
    };
    let columns = (0..fronts[0].columns.len()).map(column).collect::<Result<_, _>>()?;
    B::from_columns(&mut Columns::new(columns))
}
