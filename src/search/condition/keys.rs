//! The values of a condition's keys, as *words*: integers that compare as SQL compares the values.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::utils::normalize_float_zero;
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use pknn_kernels::index::{Interval, Key, Window};
use pknn_udfs::plain_type;

use super::parts::KeyPart;
use super::{Condition, are_true};
use crate::rows::Payload;

/// A column as bytes that sort as its values do.
pub(super) struct Encoded {
    values: ArrayRef,
    rows: Rows,
    /// Whether a value fits a word by itself.
    is_short: bool,
}

impl Encoded {
    pub fn new(values: &ArrayRef) -> Result<Self> {
        let data_type = plain_type(values.data_type()).clone();
        let values = normalize_float_zero(&arrow::compute::cast(values, &data_type)?);
        let is_short = data_type == DataType::Boolean
            || data_type.primitive_width().is_some_and(|bytes| bytes <= size_of::<u64>());
        let rows = RowConverter::new(vec![SortField::new(data_type)])?
            .convert_columns(std::slice::from_ref(&values))?;
        Ok(Self { values, rows, is_short })
    }

    /// Each value's bytes, after the one that tells it from NULL.
    pub fn bytes(&self) -> impl Iterator<Item = Option<&[u8]>> {
        self.rows
            .iter()
            .enumerate()
            .map(|(at, row)| self.values.is_valid(at).then(|| &row.data()[1..]))
    }

    /// The `distinct` long values get the odd words, which leaves an even one for all that lies between two.
    fn words(&self, distinct: &[Vec<u8>]) -> Vec<Option<u64>> {
        let word = |bytes: &[u8]| match self.is_short {
            true => short_word(bytes),
            false => distinct
                .binary_search_by(|it| it[..].cmp(bytes))
                .map_or_else(|at| 2 * at, |at| 2 * at + 1) as u64,
        };
        self.bytes().map(|bytes| bytes.map(word)).collect()
    }

    fn distinct(&self) -> Vec<Vec<u8>> {
        let all = self.bytes().flatten().take_while(|_| !self.is_short);
        let mut distinct = Vec::from_iter(
            std::collections::HashSet::<_>::from_iter(all).into_iter().map(<[u8]>::to_vec),
        );
        distinct.sort_unstable();
        distinct
    }

    /// Words that compare only with each other.
    pub fn own_words(&self) -> Vec<Option<u64>> {
        self.words(&self.distinct())
    }
}

pub(super) fn short_word(bytes: &[u8]) -> u64 {
    bytes.first_chunk().map_or_else(
        || bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        |&whole| u64::from_be_bytes(whole),
    )
}

/// The part of `interval` that compares with `bound` by `op`.
pub(super) fn narrowed(interval: Interval, op: Operator, bound: Option<u64>) -> Interval {
    let from = |least: Option<u64>| {
        least.map_or(Interval::NONE, |it| Interval { least: it.max(interval.least), ..interval })
    };
    let up_to = |most: Option<u64>| {
        most.map_or(Interval::NONE, |it| Interval { most: it.min(interval.most), ..interval })
    };
    let Some(word) = bound else { return Interval::NONE };
    match op {
        Operator::NotEq => Interval { except: bound, ..interval },
        Operator::Gt => from(word.checked_add(1)),
        Operator::GtEq => from(bound),
        Operator::Lt => up_to(word.checked_sub(1)),
        Operator::LtEq => up_to(bound),
        _ => Interval { least: word.max(interval.least), ..up_to(bound) },
    }
}

/// The keys of the rows of one group.
pub(crate) struct GroupKeys {
    pub(super) keys: Vec<Key>,
    /// For each key, its values that are too long to be words.
    distinct: Vec<Vec<Vec<u8>>>,
}

/// What some queries admit of a group.
pub(super) struct Admitted {
    pub windows: Vec<Window>,
    pub floors: Vec<f64>,
    pub radii: Vec<f64>,
}

impl Condition {
    pub fn keys_of(&self, rows: &Payload) -> Result<GroupKeys> {
        let key = |part: &KeyPart| {
            let values = Encoded::new(&self.of_side(&part.value, rows)?)?;
            let distinct = values.distinct();
            Ok((Key::new(&values.words(&distinct)), distinct))
        };
        let (keys, distinct) = self.parts.keys.iter().map(key).collect::<Result<_>>()?;
        Ok(GroupKeys { keys, distinct })
    }

    /// For each key, each query's interval.
    pub(super) fn intervals(
        &self,
        group: &GroupKeys,
        queries: &Payload,
    ) -> Result<Vec<Vec<Interval>>> {
        let of_key = |(part, distinct): (&KeyPart, &Vec<Vec<u8>>)| {
            let mut intervals = vec![Interval::ALL; queries.len()];
            for (op, bound) in &part.bounds {
                let words = Encoded::new(&self.of_side(bound, queries)?)?.words(distinct);
                intervals
                    .iter_mut()
                    .zip(words)
                    .for_each(|(interval, word)| *interval = narrowed(*interval, *op, word));
            }
            Ok(intervals)
        };
        self.parts.keys.iter().zip(&group.distinct).map(of_key).collect()
    }

    /// Narrows each query's radius, and gives its least distance, which is infinite if none will do.
    pub(super) fn floors(&self, queries: &Payload, radii: &mut [f64]) -> Result<Vec<f64>> {
        let mut floors = vec![f64::NEG_INFINITY; queries.len()];
        for (op, bound) in &self.parts.distance_bounds {
            let bounds = self.of_side(bound, queries)?;
            for ((floor, radius), bound) in
                floors.iter_mut().zip(&mut *radii).zip(bounds.as_primitive::<Float64Type>())
            {
                // SQL sorts NaN beyond the infinity of its sign, and no distance is infinite.
                let bound =
                    bound.map(|it| if it.is_nan() { f64::INFINITY.copysign(it) } else { it + 0.0 });
                let (least, most) = match (op, bound) {
                    (_, None) => (f64::INFINITY, *radius),
                    (Operator::Gt, Some(bound)) => (bound.next_up(), *radius),
                    (Operator::GtEq, Some(bound)) => (bound, *radius),
                    (Operator::Lt, Some(bound)) => (*floor, bound.next_down()),
                    (Operator::LtEq, Some(bound)) => (*floor, bound),
                    (_, Some(bound)) => (bound, bound),
                };
                (*floor, *radius) = (floor.max(least), radius.min(most));
            }
        }
        let gate = self
            .parts
            .gate
            .as_ref()
            .map(|gate| self.of_side(gate, queries).map(|it| are_true(&it)))
            .transpose()?;
        for (query, (floor, radius)) in floors.iter_mut().zip(radii).enumerate() {
            if *floor > *radius || gate.as_ref().is_some_and(|gate| !gate.value(query)) {
                *floor = f64::INFINITY;
            }
        }
        Ok(floors)
    }

    pub(super) fn admitted(
        &self,
        group: &GroupKeys,
        queries: &Payload,
        mut radii: Vec<f64>,
    ) -> Result<Admitted> {
        let (intervals, floors) =
            (self.intervals(group, queries)?, self.floors(queries, &mut radii)?);
        let windows = (0..queries.len()).flat_map(|query| {
            group.keys.iter().zip(&intervals).map(move |(key, all)| key.window(all[query]))
        });
        Ok(Admitted { windows: windows.collect(), floors, radii })
    }
}
