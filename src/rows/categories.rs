//! Categorical columns, as further axes.
//!
//! A row is read with a *code* for each, a hash of its category, after its features. Once all the categories are
//! known, each gets axes of its own, on which its rows are at 1/2. That takes two axes under euclidean and
//! one under manhattan, for different categories to be exactly 1 apart.

use std::collections::{BTreeSet, HashMap};

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::cast;
use arrow::util::display::ArrayFormatter;
use datafusion::common::{Result, exec_err};
use pknn_kernels::Metric;
use pknn_kernels::random::hash_bytes;
use pknn_udfs::{RowLayout, plain_type};
use serde::{Deserialize, Serialize};

use super::BLOCK_BYTES;

/// In all the columns together. A row's memory and time grow with them.
pub(crate) const MAX_CATEGORIES: usize = 2048;
const HEIGHT: f64 = 0.5;

/// NULL is one of its own.
pub(crate) type Category = Option<String>;

/// For each categorical column.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Categories(pub Vec<BTreeSet<Category>>);

fn code(category: Option<&str>) -> f64 {
    category.map_or(-1.0, |text| (hash_bytes(text.as_bytes()) >> 11) as f64)
}

/// Visits each row's category. Equal numbers of any type have one text.
fn for_each_category(column: &ArrayRef, mut visit: impl FnMut(usize, Option<&str>)) -> Result<()> {
    let kind = plain_type(column.data_type());
    let column = cast(column, kind)?;
    let (formatter, nulls) =
        (ArrayFormatter::try_new(&column, &Default::default())?, column.logical_nulls());
    let (has_fractions, mut text) = (kind.is_numeric() && !kind.is_integer(), String::new());
    for row in 0..column.len() {
        text.clear();
        formatter.value(row).write(&mut text)?;
        let category = match &*text {
            _ if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => None,
            "NaN" if has_fractions => None,
            "-0.0" if has_fractions => Some("0"),
            number if has_fractions && number.contains('.') && !number.contains('e') => {
                Some(number.trim_end_matches('0').trim_end_matches('.'))
            }
            other => Some(other),
        };
        visit(row, category);
    }
    Ok(())
}

impl Categories {
    pub fn count(&self) -> usize {
        self.0.iter().map(BTreeSet::len).sum()
    }

    /// Appends its codes to each row of `features`. It keeps the categories if it `learns`.
    pub(super) fn read(
        &mut self,
        batch: &RecordBatch,
        layout: &RowLayout,
        features: &[f64],
        learns: bool,
    ) -> Result<Vec<f64>> {
        let (columns, dims) = (layout.categorical.len(), features.len() / batch.num_rows().max(1));
        let mut values = vec![0.0; features.len() + batch.num_rows() * columns];
        for (row, own) in values.chunks_exact_mut(dims + columns).enumerate() {
            own[..dims].copy_from_slice(&features[row * dims..][..dims]);
        }
        self.0.resize(columns, BTreeSet::new());
        for (column, (&at, known)) in layout.categorical.iter().zip(&mut self.0).enumerate() {
            let mut seen = std::collections::HashSet::new();
            for_each_category(batch.column(at), |row, category| {
                let code = code(category);
                values[row * (dims + columns) + dims + column] = code;
                if learns && seen.insert(code.to_bits()) {
                    known.insert(category.map(String::from));
                }
            })?;
        }
        self.check(layout).map(|()| values)
    }

    pub(super) fn merge(&mut self, other: Self, layout: &RowLayout) -> Result<()> {
        self.0.resize(layout.categorical.len(), BTreeSet::new());
        self.0.iter_mut().zip(other.0).for_each(|(known, more)| known.extend(more));
        self.check(layout)
    }

    fn check(&self, layout: &RowLayout) -> Result<()> {
        if self.count() <= MAX_CATEGORIES {
            return Ok(());
        }
        exec_err!(
            "{}: the categorical columns hold over {MAX_CATEGORIES} different values, which is the limit. Merge rare ones, or keep them apart with partition_by.",
            layout.function
        )
    }

    /// Each, with its column.
    pub fn each(&self) -> impl Iterator<Item = (usize, &Category)> {
        self.0
            .iter()
            .enumerate()
            .flat_map(|(column, known)| known.iter().map(move |it| (column, it)))
    }
}

/// Where each category is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Encoding {
    /// By column and code.
    slots: Vec<HashMap<u64, usize>>,
    known: usize,
    /// Then each column has a last slot, which all other categories share.
    expects_others: bool,
    axes_per_slot: usize,
}

impl Encoding {
    pub fn new(categories: &Categories, metric: Metric, expects_others: bool) -> Self {
        let mut slots = vec![HashMap::new(); categories.0.len()];
        for (slot, (column, category)) in categories.each().enumerate() {
            slots[column].insert(code(category.as_deref()).to_bits(), slot);
        }
        let axes_per_slot = if metric == Metric::Manhattan { 1 } else { 2 };
        Self { slots, known: categories.count(), expects_others, axes_per_slot }
    }

    pub fn columns(&self) -> usize {
        self.slots.len()
    }

    pub fn axes(&self) -> usize {
        (self.known + if self.expects_others { self.columns() } else { 0 }) * self.axes_per_slot
    }

    /// So many rows of these `dims`, codes included, make a block once they are encoded.
    pub fn rows_at_once(&self, dims: usize) -> usize {
        match self.columns() {
            0 => usize::MAX,
            _ => BLOCK_BYTES.div_ceil((dims + self.axes()) * size_of::<f64>()),
        }
    }

    /// Appends a row, with axes in the place of its codes.
    pub fn encode(&self, row: &[f64], out: &mut Vec<f64>) {
        let (features, codes) = row.split_at(row.len() - self.columns());
        out.extend(features);
        let first = out.len();
        out.resize(first + self.axes(), 0.0);
        for (column, (slots, code)) in self.slots.iter().zip(codes).enumerate() {
            let slot = slots.get(&code.to_bits()).copied().unwrap_or(self.known + column);
            out[first + slot * self.axes_per_slot..][..self.axes_per_slot].fill(HEIGHT);
        }
    }

    /// A centre's features, and then each category's share of its rows.
    pub fn with_shares(&self, center: &[f64]) -> Vec<f64> {
        let (features, axes) = center.split_at(center.len() - self.axes());
        let shares = axes.iter().step_by(self.axes_per_slot).take(self.known).map(|x| x / HEIGHT);
        features.iter().copied().chain(shares).collect()
    }

    /// Undoes [`with_shares`](Self::with_shares).
    pub fn with_axes(&self, center: &[f64]) -> Vec<f64> {
        let (features, shares) = center.split_at(center.len() - self.known);
        let axes =
            shares.iter().flat_map(|share| std::iter::repeat_n(share * HEIGHT, self.axes_per_slot));
        features
            .iter()
            .copied()
            .chain(axes.chain(std::iter::repeat(0.0)).take(self.axes()))
            .collect()
    }
}
