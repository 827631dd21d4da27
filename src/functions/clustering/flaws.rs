//! What a user should hear about finished fits.

use pknn_kernels::clustering::{Fitted, Method, Task};
use serde::{Deserialize, Serialize};

/// Counts of fits.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Flaws {
    unconverged: u64,
    collapsed: u64,
    short: u64,
}

impl Flaws {
    pub(super) fn note(&mut self, task: &Task, fitted: &Fitted) {
        let asked = task.init.as_ref().map_or(task.settings.k, |centers| centers.len());
        let has_a_count = !matches!(task.settings.method, Method::Dirichlet { .. });
        self.unconverged += u64::from(!fitted.has_converged);
        self.collapsed += u64::from(fitted.has_collapsed());
        self.short += u64::from(has_a_count && fitted.model.clusters() < asked);
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            unconverged: self.unconverged + other.unconverged,
            collapsed: self.collapsed + other.collapsed,
            short: self.short + other.short,
        }
    }

    pub(super) fn warn(&self, function: &str, is_grouped: bool) {
        let flaws = [
            (self.unconverged, "the fit did not converge", "Raise max_iter or tol."),
            (self.collapsed, "the memberships collapsed to about 1/k", "Lower fuzziness."),
            (self.short, "there are fewer distinct rows than k", "The model has fewer clusters."),
        ];
        for (fits, flaw, remedy) in flaws.into_iter().filter(|(fits, ..)| *fits > 0) {
            let place =
                if is_grouped { format!(" in {fits} of the groups") } else { String::new() };
            log::warn!(target: "pknn", "{function}: {flaw}{place}. {remedy}");
        }
    }
}
