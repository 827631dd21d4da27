//! Takes rows that the partitions hold through their layout and their fits.

use std::sync::Arc;

use datafusion::common::{Result, exec_err};
use parking_lot::Mutex;
use pknn_kernels::clustering::{FIRST_MIXTURE_WIDTH, Fitted, Method, Settings, Task};
use pknn_kernels::random::{hash, hash_row};
use pknn_kernels::{InstructionSet, ZScores};
use serde::{Deserialize, Serialize};

use super::checkpoint::{Checkpoint, Subject};
use super::driver::{Driver, Fits, Iterate};
use super::flaws::Flaws;
use super::layout::{Arrange, Deal, Demand, LargeGroup, Layout, SmallGroups, lay_out};
use super::tables::{Starts, fingerprint};
use crate::rows::{Loaded, Totals};
use crate::runtime::{Coordinator, Step, Workspace};

/// How many models' worth of memory a partition may need: a start has ten candidates for each centre,
/// in a few forms.
const MODEL_COPIES: usize = 32;
/// The same for a sparse model, whose candidates are far smaller than its centres.
const SPARSE_MODEL_COPIES: usize = 4;
const SPARSE_ENTRY_BYTES: usize = size_of::<u32>() + size_of::<f64>();

/// Makes each group's task.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Tasks {
    pub settings: Settings,
    pub dims: usize,
    pub is_sparse: bool,
    pub starts: Option<Arc<Starts>>,
}

impl Tasks {
    pub(super) fn of_group(
        &self,
        function: &str,
        key: &[u8],
        (rows, weight): (u64, f64),
        scaling: Option<ZScores>,
    ) -> Result<Task> {
        let Self { settings, dims, is_sparse, .. } = *self;
        let whose = if key.is_empty() { "the" } else { "a group's" };
        if weight == 0.0 {
            return exec_err!(
                "{function}: {whose} weights are all 0, which leaves nothing to fit. Filter such rows out."
            );
        }
        if weight < 1.0 && matches!(settings.method, Method::Dirichlet { .. }) {
            return exec_err!(
                "{function}: {whose} weights add up to {weight}, but they count rows of evidence. Scale them up."
            );
        }
        let init = self.starts.as_ref().and_then(|starts| starts.of_group(key)).cloned();
        Ok(Task {
            settings,
            dims,
            is_sparse,
            rows,
            weight,
            scaling,
            init,
            instructions: InstructionSet::best(),
        })
    }

    /// With a fingerprint of all that may differ between groups.
    fn of_large(&self, function: &str, group: &LargeGroup) -> Result<(u64, Task)> {
        let task =
            self.of_group(function, &group.key, (group.rows, group.weight), group.scaling.clone())?;
        let scaling = task.scaling.iter().flat_map(|scaling| [&scaling.means, &scaling.deviations]);
        let parts =
            scaling.map(|values| hash_row(values)).chain(task.init.as_ref().map(fingerprint));
        Ok((parts.fold(group.fingerprint, hash), task))
    }

    fn clusters(&self) -> usize {
        match self.settings.method {
            Method::Dirichlet { .. } => FIRST_MIXTURE_WIDTH,
            _ => self.settings.k,
        }
    }

    fn least_workspace(&self, totals: Totals) -> Workspace {
        let Self { settings: Settings { method, .. }, dims, .. } = *self;
        let (rows, entries) = (totals.rows as usize, totals.values as usize);
        let values = match method {
            // A mixture's covariances are not among the candidates.
            Method::Dirichlet { covariance, .. } => dims + covariance.values(dims) / 4,
            _ => dims,
        };
        let clusters = self.clusters().min(rows);
        if !self.is_sparse {
            return Workspace(MODEL_COPIES * clusters * values * size_of::<f64>());
        }
        let in_centers = match method {
            Method::Fuzzy { .. } | Method::Lda { .. } => clusters * dims.min(entries),
            _ => entries.min(clusters * dims),
        };
        let entries =
            SPARSE_MODEL_COPIES * in_centers + MODEL_COPIES * clusters * entries.div_ceil(rows);
        Workspace(entries * SPARSE_ENTRY_BYTES + dims * size_of::<f64>())
    }
}

/// What lasts from one attempt at a query to the next.
#[derive(Debug, Default)]
pub(crate) struct LatestFits(Mutex<Arc<Fits>>);

pub(crate) struct Run<'a> {
    pub function: &'a str,
    pub tasks: Tasks,
    pub is_grouped: bool,
    pub keeps_payload: bool,
    pub latest_fits: &'a LatestFits,
    /// These three are for a checkpoint. The arguments are those beyond the settings, as SQL.
    pub checkpoint: Option<&'a str>,
    pub algorithm: &'static str,
    pub arguments: Vec<(&'static str, String)>,
}

/// The fits of the large groups, and the small groups that are still to be fitted.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Groups {
    /// With their keys.
    pub large: Vec<(Vec<u8>, Fitted)>,
    pub(super) small: Option<(SmallGroups, Tasks)>,
    pub workspace: Workspace,
}

impl Run<'_> {
    /// Those that follow the gathering of groups.
    pub const STEPS: [&'static str; 3] = [Deal::NAME, Arrange::NAME, Iterate::NAME];

    /// Takes at least one row.
    pub async fn fit(self, coordinator: &Coordinator, loaded: &Loaded) -> Result<Groups> {
        let (Self { function, is_grouped, keeps_payload, .. }, Tasks { dims, is_sparse, .. }) =
            (&self, &self.tasks);
        let demand = Demand {
            function: (*function).into(),
            metric: self.tasks.settings.metric,
            dims: *dims,
            is_sparse: *is_sparse,
            clusters: self.tasks.clusters(),
            is_grouped: *is_grouped,
            keeps_payload: *keeps_payload,
            least_workspace: self.tasks.least_workspace(loaded.totals),
            purpose: format!("{function} on {dims} features, with this many clusters and rows,"),
        };
        let layout = lay_out(coordinator, loaded, &demand).await?;

        let large = layout
            .large
            .iter()
            .map(|group| self.tasks.of_large(function, group))
            .collect::<Result<Vec<_>>>()?;
        let open = |folder| {
            Checkpoint::open(
                &coordinator.runtime(),
                function,
                folder,
                self.subject(loaded, &layout),
            )
        };
        let driver = Driver {
            coordinator,
            function,
            latest: &self.latest_fits.0,
            checkpoint: self.checkpoint.map(open).transpose()?,
        };
        let (fitted, mut flaws) = (driver.fit(large.clone()).await?, Flaws::default());
        large.iter().zip(&fitted).for_each(|((_, task), fitted)| flaws.note(task, fitted));
        flaws.warn(function, *is_grouped);
        Ok(Groups {
            large: layout.large.into_iter().map(|group| group.key).zip(fitted).collect(),
            small: layout.small.map(|small| (small, self.tasks)),
            workspace: layout.workspace,
        })
    }

    fn subject(&self, loaded: &Loaded, layout: &Layout) -> Subject {
        let Settings { method, k, max_iter, tol, seed, restarts, .. } = self.tasks.settings;
        let init = self
            .tasks
            .starts
            .as_ref()
            .map(|starts| format!("(centres {:016x})", starts.fingerprint()));
        let mut arguments = self.arguments.clone();
        arguments
            .extend((!matches!(method, Method::Dirichlet { .. })).then(|| ("k", k.to_string())));
        arguments.extend([
            ("max_iter", max_iter.to_string()),
            ("tol", tol.to_string()),
            ("seed", seed.cast_signed().to_string()),
            ("restarts", restarts.to_string()),
            ("init", init.unwrap_or("(none)".into())),
        ]);
        Subject {
            algorithm: self.algorithm.into(),
            arguments: arguments.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            rows: loaded.totals.rows,
            fingerprint: layout.fingerprint,
        }
    }
}
