//! The coordinator's rounds of Borůvka's algorithm, over the fragments of all cells.

use std::sync::Arc;

use datafusion::error::Result;
use pknn_kernels::hierarchy::Components;
use pknn_kernels::index::Ceilings;

use super::across::{AnswerSeekers, Seeking, SendSeekers};
use super::crossings::{ReadCrossings, WeighCrossings};
use super::grow::{GrowForests, Grown};
use super::links::{Labels, Link};
use super::tree::Tree;
use crate::runtime::{Coordinator, Counter, Holding, Step};
use crate::search::{Search, Sourcing};

const FRAGMENTS: Counter = Counter("fragments");
/// For a doubtful link, a reported one and a chosen one, and the fragment's labels.
const BYTES_PER_FRAGMENT: usize = 200;

struct Joining<'a> {
    coordinator: &'a Coordinator,
    search: &'a Search,
    settles_ties: bool,
    components: Components,
    labels: Arc<Labels>,
    /// The known links that may still join two components.
    candidates: Vec<Link>,
    links: Vec<Link>,
    searches: u32,
}

/// Returns the links that complete the tree.
pub(super) async fn join_fragments(
    coordinator: &Coordinator,
    (search, tree): (&Search, &Tree),
    mut grown: Vec<Grown>,
    holding: &Holding,
) -> Result<Vec<Link>> {
    if grown.is_empty() {
        return Ok(Vec::new());
    }
    grown.sort_unstable_by_key(|it| it.cell);
    let mut starts = vec![0; search.directory.cell_count() + 1];
    grown.iter().for_each(|it| starts[it.cell.0 as usize + 1] = it.fragments.len() as u32);
    (1..starts.len()).for_each(|cell| starts[cell] += starts[cell - 1]);
    let components = Components::new(grown.iter().flat_map(|it| it.fragments.iter().copied()));
    let (function, count) = (&tree.function, components.count());
    coordinator.count(GrowForests::NAME, FRAGMENTS, count as u64);
    holding.resize(count * BYTES_PER_FRAGMENT, |size| {
        format!("{function}: joining the {count} pieces of the spanning tree needs {size} in the calling process. Raise the memory limit.")
    })?;
    let mut joining = Joining {
        coordinator,
        search,
        settles_ties: tree.settles_ties,
        labels: Arc::new(Labels { starts, components: components.of.clone() }),
        components,
        candidates: grown.into_iter().flat_map(|it| it.doubtful).collect(),
        links: Vec::with_capacity(count),
        searches: 0,
    };
    coordinator.run(WeighCrossings(search.clone())).await?;
    let (mut has_crossings, mut searches) =
        (true, !matches!(search.sourcing, Sourcing::Overlap(_)));
    for round in 0.. {
        if has_crossings {
            let (directory, labels) = (search.directory.clone(), joining.labels.clone());
            let reports = coordinator.run(ReadCrossings { directory, labels, round }).await?;
            has_crossings = reports.iter().any(|links| !links.is_empty());
            joining.candidates.extend(reports.into_iter().flatten());
        }
        match joining.round(searches).await? {
            true => {}
            false if searches => break,
            false => searches = true,
        }
    }
    Ok(joining.links)
}

impl Joining<'_> {
    /// For each component, the position of its lightest candidate.
    fn lightest(&self) -> Vec<Option<u32>> {
        let mut lightest = vec![None::<u32>; self.components.count()];
        for (at, link) in (0..).zip(&self.candidates) {
            for end in link.ends {
                let known = &mut lightest[self.labels.component(end) as usize];
                if known.is_none_or(|known| link.precedes(&self.candidates[known as usize])) {
                    *known = Some(at);
                }
            }
        }
        lightest
    }

    /// Returns whether any components were joined. Unless it `searches`, there are no links but the candidates.
    async fn round(&mut self, searches: bool) -> Result<bool> {
        let exempt = Vec::from_iter(self.components.largest().filter(|_| searches));
        for is_probe in [true, false].into_iter().filter(|_| searches) {
            // A probe gives a ceiling to the components that have none, or all their rows would go everywhere.
            let weight = |known: Option<u32>| match known {
                None => f64::INFINITY,
                Some(_) if is_probe => Ceilings::EXEMPT,
                Some(at) => self.candidates[at as usize].weight,
            };
            let mut weights = Vec::from_iter(self.lightest().into_iter().map(weight));
            exempt.iter().for_each(|&it| weights[it] = Ceilings::EXEMPT);
            if weights.iter().any(|&weight| weight >= 0.0) {
                self.seek(weights, is_probe).await?;
            }
        }
        let (mut lightest, before) = (self.lightest(), self.links.len());
        exempt.iter().for_each(|&it| lightest[it] = None);
        let chosen = lightest.into_iter().flatten().map(|at| self.candidates[at as usize]);
        self.components.join(
            chosen,
            |link| link.ends.map(|end| self.labels.fragment(end)),
            &mut self.links,
        );
        let labels =
            Labels { starts: self.labels.starts.clone(), components: self.components.of.clone() };
        self.candidates
            .retain(|link| labels.component(link.ends[0]) != labels.component(link.ends[1]));
        self.labels = Arc::new(labels);
        Ok(self.links.len() > before)
    }

    async fn seek(&mut self, weights: Vec<f64>, is_probe: bool) -> Result<()> {
        let (search, labels, settles_ties) =
            (self.search.clone(), self.labels.clone(), self.settles_ties);
        let seeking = Arc::new(Seeking {
            search,
            labels,
            weights,
            settles_ties,
            is_probe,
            number: self.searches,
        });
        self.searches += 1;
        if self.coordinator.run(SendSeekers(seeking.clone())).await?.contains(&true) {
            self.candidates
                .extend(self.coordinator.run(AnswerSeekers(seeking)).await?.into_iter().flatten());
        }
        Ok(())
    }
}
