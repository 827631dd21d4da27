//! A call of a balance function, as rounds.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{Result, internal_datafusion_err};
use pknn_kernels::balance::{Assigner, Balancer, Bins, Counts, Method, Shares};
use pknn_udfs::balance::model_table::Column;
use pknn_udfs::balance::{BalanceCall, Cuts, Form, Settings, grid_of};
use pknn_udfs::sql_list;

use super::axes::{Binning, NarrowQuantiles};
use super::classes::ListValues;
use super::deal::{Blocking, CountBlocks, CountsMemory};
use super::emit::EmitParts;
use super::order::{ChunkList, RouteByKey, SortByKey};
use super::report::{CountParts, EmitReport};
use super::scan::ScanChunks;
use super::tables::{EmitCounts, StoredCounts};
use super::waves::ExchangeDeals;
use crate::functions::function::{CheckedCall, Planned, Selection};
use crate::rows::{PerRow, ROWS, Reading, Source};
use crate::runtime::{Algorithm, AnyStep, Coordinator, Outline, Step};

/// In what order blocks get their parts.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Placing {
    AsTheyCome,
    LargestFirst,
    /// Single rows, sorted by their only feature, go to each part in turn. So any run of values is
    /// shared out evenly, however many classes there are.
    ByValue,
}

impl Placing {
    fn of(call: &BalanceCall, settings: &Settings) -> Self {
        let has_single_rows = settings.block_rows == 1 && settings.capacity.is_none();
        match &settings.axes[..] {
            _ if call.form == Form::Report || settings.method() != Method::Guarded => {
                Self::AsTheyCome
            }
            _ if settings.block_by.is_some() => Self::LargestFirst,
            // Given edges promise that chained runs equal one, which needs the order of the ids.
            [only]
                if has_single_rows
                    && call.model.is_none()
                    && !matches!(only.cuts, Cuts::Edges(_)) =>
            {
                Self::ByValue
            }
            _ => Self::AsTheyCome,
        }
    }
}

#[async_trait]
impl CheckedCall for BalanceCall {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn plan(&self, session: &dyn Session, selection: Selection) -> Result<Planned> {
        let (call, columns) = (self, selection.columns);
        let (BalanceCall { form, side, .. }, function) = (call, &call.side.layout.function);
        let stored = match &call.model {
            Some(model) => Some(StoredCounts::read(session, model, function).await?),
            None => None,
        };
        let (settings, axes, key) = call.settings(stored.as_ref().map(|it| &it.settings))?;
        let (per_row, mut kept) =
            PerRow::plan(side, if *form == Form::Rows { &columns } else { &[] });
        let mut payload_position = |column: usize| {
            if !kept.contains(&column) {
                kept.push(column);
            }
            1 + kept.iter().take_while(|&&other| other != column).count()
        };
        let binning = Binning {
            axes: settings.axes.clone(),
            columns: axes.into_iter().map(&mut payload_position).collect(),
        };
        let placing = Placing::of(call, &settings);
        let order = if placing == Placing::ByValue { binning.columns[0] } else { 0 };
        let (groups_by_key, key) = (key.is_some(), key.map_or(order, payload_position));
        let (input, layout) = side.select(&kept)?;
        let source = Source::plan(session, &input, Reading::plain(side, layout)).await?;
        let scan = ScanChunks {
            reading: source.reading.clone(),
            binning,
            key,
            groups_by_key,
            first_partition: 0,
        };

        Planned::rounds(Balancing {
            form: *form,
            placing,
            infers_bins: call.infers_bins(),
            seed: call.seed(),
            settings,
            stored,
            source,
            scan,
            per_row,
            columns,
        })
    }
}

#[derive(Debug)]
struct Balancing {
    form: Form,
    placing: Placing,
    infers_bins: bool,
    seed: Option<u64>,
    settings: Settings,
    stored: Option<StoredCounts>,
    source: Source,
    scan: ScanChunks,
    per_row: PerRow,
    /// Those of the result that the query uses.
    columns: Vec<usize>,
}

impl Balancing {
    fn function(&self) -> &str {
        &self.source.reading.layout.function
    }

    /// A lottery keeps only its bins even, so each class needs one.
    fn seeks_classes(&self) -> bool {
        self.placing == Placing::LargestFirst
            || self.placing == Placing::ByValue && self.seed.is_some()
    }

    fn seeks_quantiles(&self) -> bool {
        self.settings.axes.iter().any(|axis| matches!(axis.cuts, Cuts::Quantiles(_)))
    }

    /// Rows of one id go in the order of their features, so that no timing decides it.
    fn sort_order(&self) -> Vec<usize> {
        match self.scan.groups_by_key {
            true => vec![1 + self.source.reading.layout.kept.len()],
            false if self.placing == Placing::ByValue => vec![self.scan.key, 0],
            false => [&[0], &self.scan.binning.columns[..]].concat(),
        }
    }

    async fn place(
        &self,
        coordinator: &Coordinator,
        mut list: ChunkList,
        binning: Binning,
        settings: Settings,
        packed: Option<Bins>,
    ) -> Result<Arc<dyn AnyStep>> {
        let (function, grid) = (self.function(), grid_of(self.function(), &settings)?);
        let memory = CountsMemory::new(coordinator, function);
        memory.reserve(settings.parts, &grid)?;
        if list.in_order(self.scan.groups_by_key).is_none() {
            list = list.sorted(coordinator, self.sort_order()).await?;
        }
        let chunks =
            list.in_order(true).ok_or_else(|| internal_datafusion_err!("the sort failed"))?;
        let counts = match &self.stored {
            Some(stored) => stored.over(function, &settings)?,
            // Quantiles of no rows would give later runs a single bin.
            None if chunks.is_empty() && self.seeks_quantiles() => Counts::new(grid.clone(), 0),
            None => Counts::new(grid.clone(), settings.parts),
        };
        let method = match (self.placing, self.seed) {
            (Placing::ByValue, None) => Method::RoundRobin,
            (Placing::ByValue, Some(_)) => Method::Lottery,
            _ => settings.method(),
        };
        let shares = Shares::new(
            &settings.shares,
            counts.sizes().iter().sum::<u64>() + list.rows(),
            self.seed,
        );
        let assigner_of = |counts| {
            Assigner::new(Balancer::new(counts, method).with_shares(shares), settings.capacity)
        };
        let stored_blocks = self.stored.as_ref().map(|it| it.known.clone()).unwrap_or_default();
        let known = if self.scan.groups_by_key { stored_blocks.clone() } else { Arc::default() };
        let columns = || self.columns.iter().map(|&at| Column::ALL[at]);
        let keeps_blocks = self.form == Form::Model
            && self.scan.groups_by_key
            && columns().any(|it| it == Column::BlockHashes);
        let block_rows = Some(settings.block_rows).filter(|_| !self.scan.groups_by_key);
        let (blocking, keeps_rows) =
            (Blocking::new(block_rows, &chunks, coordinator.partitions()), self.form == Form::Rows);
        let step = CountBlocks {
            binning: binning.clone(),
            grid: grid.clone(),
            blocking: blocking.clone(),
            known: known.clone(),
            keeps_rows,
            keeps_blocks,
        };
        let (counts, splits, placed) =
            step.deal(coordinator, &memory, &chunks, (counts, assigner_of), packed).await?;
        Ok(if keeps_rows {
            Arc::new(EmitParts {
                binning,
                grid,
                blocking,
                known,
                splits,
                columns: self.per_row.clone(),
            })
        } else {
            Arc::new(EmitCounts {
                settings,
                counts,
                known: if keeps_blocks { Arc::new(placed) } else { stored_blocks },
                columns: columns().collect(),
            })
        })
    }
}

#[async_trait]
impl Algorithm for Balancing {
    fn outline(&self) -> Outline {
        let Settings { axes, features, parts, method, .. } = &self.settings;
        let mut settings =
            vec![("features", sql_list(axes[..*features].iter().map(|axis| &axis.name)))];
        if self.form != Form::Report {
            settings.extend([("parts", parts.to_string()), ("method", method.clone())]);
        }
        let mut steps = vec![ScanChunks::NAME];
        steps.extend(self.seeks_classes().then_some(ListValues::NAME));
        steps.extend(self.seeks_quantiles().then_some(NarrowQuantiles::NAME));
        let placing = [RouteByKey::NAME, SortByKey::NAME, CountBlocks::NAME, ExchangeDeals::NAME];
        steps.extend(match self.form {
            Form::Rows => [&placing[..], &[EmitParts::NAME]].concat(),
            Form::Model => [&placing[..], &[EmitCounts::NAME]].concat(),
            Form::Report => vec![CountParts::NAME, EmitReport::NAME],
        });
        let outline = self.source.outline(self.form == Form::Rows);
        Outline { name: "BalanceExec", settings, steps, counters: &[ROWS], ..outline }
    }

    async fn prepare(&self, coordinator: &Coordinator) -> Result<Arc<dyn AnyStep>> {
        let (list, mut binning) = self.scan.load(coordinator, &self.source).await?;
        let mut packed = None;
        if self.seeks_classes() {
            let bins = binning
                .find_classes(coordinator, self.settings.features, list.rows(), self.infers_bins)
                .await?;
            packed = (self.placing == Placing::LargestFirst).then_some(bins);
        }
        binning.find_edges(coordinator).await?;
        let settings = Settings { axes: binning.axes.clone(), ..self.settings.clone() };
        if self.form == Form::Report {
            let step = CountParts { binning, grid: grid_of(self.function(), &settings)? };
            return Ok(Arc::new(step.report(coordinator, self.columns.clone()).await?));
        }
        self.place(coordinator, list, binning, settings, packed).await
    }
}
