//! Reads the counts of an earlier run.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::{Array, AsArray, ListArray};
use arrow::datatypes::{Float64Type, Int64Type};
use datafusion::catalog::Session;
use datafusion::common::{Result, plan_datafusion_err};
use pknn_kernels::balance::{Counts, MAX_PARTS};
use pknn_udfs::Input;
use pknn_udfs::balance::model_table::Column;
use pknn_udfs::balance::{Axis, METHODS, Settings, are_shares, grid_of};

use super::{describe_bin, parse_bins};
use crate::functions::balance::known::KnownBlocks;
use crate::functions::model_table::Table;

/// Each of a bin's columns, with its description there.
type Place = Vec<(String, Option<String>)>;

#[derive(Debug)]
pub(in crate::functions::balance) struct StoredCounts {
    pub settings: Settings,
    pub known: Arc<KnownBlocks>,
    /// By the table's number for the bin.
    coordinates: BTreeMap<i64, Place>,
    /// Part, bin and rows.
    cells: Vec<[i64; 3]>,
    blocks: u64,
    largest_block: u64,
    total_rows: u64,
}

const DAMAGED: &str = "is not a whole table of balance_fit: its bins or rows do not add up";

fn texts(lists: &ListArray, row: usize) -> Vec<Option<String>> {
    lists.value(row).as_string::<i32>().iter().map(|text| text.map(String::from)).collect()
}

impl StoredCounts {
    pub async fn read(session: &dyn Session, input: &Input, function: &str) -> Result<Self> {
        let table = Table::read(session, input, function, "the model").await?;
        table.check_algorithm("balance")?;
        let integers =
            |column| table.column(column).map(|it| it.as_primitive::<Int64Type>().values().clone());
        let (parts, bins, rows) =
            (integers(Column::Part)?, integers(Column::Bin)?, integers(Column::Rows)?);
        let cells: Vec<_> = (0..parts.len()).map(|at| [parts[at], bins[at], rows[at]]).collect();
        let (columns, values) =
            (table.column(Column::BinColumns)?, table.column(Column::BinValues)?);
        let mut coordinates = BTreeMap::new();
        for row in 0..columns.len() {
            let names = texts(columns.as_list(), row).into_iter().flatten();
            let place: Place = names.zip(texts(values.as_list(), row)).collect();
            if *coordinates.entry(bins[row]).or_insert_with(|| place.clone()) != place {
                return table.refuse(DAMAGED);
            }
        }
        let count =
            |column| u64::try_from(table.integer(column)?).or_else(|_| table.refuse(DAMAGED));
        let positive =
            |column| table.is_set(column).then(|| count(column).map(|it| it.max(1))).transpose();
        let (given, parts) = (
            count(Column::GivenColumns)? as usize,
            parts.iter().max().map_or(0, |last| last.saturating_add(1)),
        );
        let is_whole = (1..=MAX_PARTS as i64).contains(&parts)
            && cells.iter().map(|cell| &cell[..2]).collect::<BTreeSet<_>>().len() == cells.len()
            && cells.len() == parts as usize * coordinates.len()
            && cells.as_flattened().iter().all(|number| (0..1 << 40).contains(number));
        let Some(axes) = axes_of(&coordinates, given).filter(|_| is_whole) else {
            return table.refuse(DAMAGED);
        };
        let mut shares = Vec::new();
        if table.is_set(Column::Shares) {
            let list = table.shared(Column::Shares)?.as_list::<i32>().value(0);
            shares.extend(list.as_primitive::<Float64Type>().iter().map(|it| it.unwrap_or(0.0)));
        }
        if !are_shares(&shares) {
            return table.refuse("has 'shares' that are not all above 0");
        }
        let settings = Settings {
            features: axes.len() - given,
            axes,
            parts: parts as usize,
            shares,
            method: METHODS[table.choice(Column::Method, &METHODS)?].into(),
            block_rows: positive(Column::BlockRows)?.unwrap_or(1),
            block_by: table
                .is_set(Column::BlockBy)
                .then(|| table.text(Column::BlockBy))
                .transpose()?,
            capacity: positive(Column::Capacity)?,
        };
        let (blocks, largest_block, total_rows) =
            (count(Column::Blocks)?, count(Column::LargestBlock)?, count(Column::TotalRows)?);
        let mut known = KnownBlocks::default();
        if table.is_set(Column::BlockHashes) {
            let lists = table.column(Column::BlockHashes)?;
            for (hashes, &[part, ..]) in lists.as_list::<i32>().iter().flatten().zip(&cells) {
                let hashes = hashes.as_primitive::<Int64Type>().iter().flatten();
                known.0.extend(hashes.map(|hash| (hash as u64, part as u32)));
            }
        }
        let stored = Self {
            settings,
            known: Arc::new(known),
            coordinates,
            cells,
            blocks,
            largest_block,
            total_rows,
        };
        stored.over(function, &stored.settings).map(|_| stored)
    }

    /// In the grid of `settings`, which may have more parts and categories than the model's.
    pub fn over(&self, function: &str, settings: &Settings) -> Result<Counts> {
        let damaged = || plan_datafusion_err!("{function}: the model {DAMAGED}.");
        let (mut known, grid) = (HashMap::new(), grid_of(function, settings)?);
        for (axis, (own, Axis { name, .. })) in
            settings.axes.iter().zip(&self.settings.axes).enumerate()
        {
            let described =
                (0..).map_while(|bin| describe_bin(&own.cuts, bin)).map(Some).chain([None]);
            known.extend(
                described.enumerate().map(|(bin, text)| ((name.clone(), text), (axis, bin))),
            );
        }
        let locate = |place: &Place| {
            grid.bin_at(&place.iter().map(|it| known.get(it).copied()).collect::<Option<Vec<_>>>()?)
        };
        let bins = self.coordinates.iter().map(|(&number, place)| Some((number, locate(place)?)));
        let bins: HashMap<_, _> = bins.collect::<Option<_>>().ok_or_else(damaged)?;
        let (blocks, largest_block) = (self.blocks, self.largest_block);
        let mut counts = Counts { blocks, largest_block, ..Counts::new(grid, settings.parts) };
        self.cells
            .iter()
            .for_each(|&[part, bin, rows]| counts.rows[part as usize][bins[&bin]] += rows as u64);
        let all: u64 = counts.rows.iter().flatten().sum();
        let is_whole = counts.sizes().iter().sum::<u64>() == self.total_rows
            && all == self.total_rows * counts.grid.tables() as u64;
        if is_whole { Ok(counts) } else { Err(damaged()) }
    }
}

/// The features in the order that the bins first have them, and then the given columns.
fn axes_of(coordinates: &BTreeMap<i64, Place>, given: usize) -> Option<Vec<Axis>> {
    let (mut names, mut descriptions) = (Vec::new(), HashMap::<_, BTreeSet<_>>::new());
    for place in coordinates.values() {
        let features = place.len().checked_sub(given).filter(|&features| features > 0)?;
        for (at, (name, text)) in place.iter().enumerate() {
            if !descriptions.contains_key(name) {
                names.push((at >= features, name));
            }
            descriptions.entry(name).or_default().extend(text.as_deref());
        }
    }
    names.sort_by_key(|&(is_given, _)| is_given);
    let axis = |(_, name): (bool, &String)| {
        Some(Axis { name: name.clone(), cuts: parse_bins(descriptions[name].iter().copied())? })
    };
    names.into_iter().map(axis).collect::<Option<Vec<_>>>().filter(|axes| axes.len() > given)
}
