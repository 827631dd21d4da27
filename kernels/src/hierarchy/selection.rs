//! Chooses the nodes that are clusters, and scores a row by its place.

use serde::{Deserialize, Serialize};

use super::condensed::{CondensedTree, NO_NODE, Place};
use super::tally::Totals;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Selecting {
    /// Or else by excess of mass.
    pub takes_leaves: bool,
    /// A cluster that splits off below this level gives way to an ancestor (Malzer and Baum, 2020).
    pub epsilon: f64,
    pub max_size: u64,
    pub allows_root: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Clusters {
    /// For each node, the chosen one that holds it, or [`NO_NODE`].
    pub chosen: Vec<u32>,
    /// For each node, the least of the densest levels beneath it.
    peaks: Vec<f64>,
    epsilon: f64,
}

pub struct Membership {
    /// A node; none for noise.
    pub cluster: Option<usize>,
    pub probability: f64,
    /// GLOSH (Campello, Moulavi, Zimek and Sander, 2015).
    pub outlier_score: f64,
}

impl Selecting {
    /// Whether each node is a cluster, unless an ancestor is.
    fn by_merit(self, tree: &CondensedTree, totals: &Totals) -> Vec<bool> {
        let mut children = Vec::from_iter(
            (0..tree.len() as u32).filter(|&it| tree.parents[it as usize] != NO_NODE),
        );
        children.sort_unstable_by_key(|&child| tree.parents[child as usize]);
        let (mut rest, mut masses, mut parts) =
            (&children[..], totals.stabilities.clone(), Vec::new());
        let merits = |node: usize| {
            let count =
                rest.iter().take_while(|&&child| tree.parent(child as usize) == Some(node)).count();
            parts.clear();
            parts.extend(rest[..count].iter().map(|&child| masses[child as usize]));
            rest = &rest[count..];
            // Sorted, so that the sum does not follow the nodes' numbers.
            parts.sort_unstable_by(f64::total_cmp);
            let beneath: f64 = parts.iter().sum();
            let is_best = if self.takes_leaves { count == 0 } else { beneath <= masses[node] };
            let is_allowed = tree.parent(node).is_some()
                || self.allows_root
                || tree.densest(node) == f64::INFINITY;
            let is_cluster = is_best && is_allowed && totals.sizes[node] <= self.max_size;
            if !is_cluster {
                masses[node] = beneath;
            }
            is_cluster
        };
        (0..tree.len()).map(merits).collect()
    }

    pub fn choose(self, tree: &CondensedTree, totals: &Totals) -> Clusters {
        let topmost = |is_cluster: &[bool]| {
            let mut chosen = vec![NO_NODE; tree.len()];
            for node in (0..tree.len()).rev() {
                let above = tree.parent(node).map_or(NO_NODE, |parent| chosen[parent]);
                chosen[node] =
                    if above == NO_NODE && is_cluster[node] { node as u32 } else { above };
            }
            chosen
        };
        let mut chosen = topmost(&self.by_merit(tree, totals));
        if self.epsilon > 0.0 {
            let (mut is_cluster, mut was_raised) =
                (vec![false; tree.len()], vec![false; tree.len()]);
            for node in 0..tree.len() {
                let (birth, is_held) =
                    (tree.birth(node), chosen[node] as usize == node || was_raised[node]);
                let is_low = birth < self.epsilon || (birth == self.epsilon && was_raised[node]);
                match tree
                    .parent(node)
                    .filter(|&it| is_low && (self.allows_root || tree.parent(it).is_some()))
                {
                    Some(parent) => was_raised[parent] |= is_held,
                    None => is_cluster[node] = is_held,
                }
            }
            chosen = topmost(&is_cluster);
        }
        let mut peaks = Vec::from_iter((0..tree.len()).map(|node| tree.densest(node)));
        for node in 0..tree.len() {
            tree.parent(node)
                .into_iter()
                .for_each(|parent| peaks[parent] = peaks[parent].min(peaks[node]));
        }
        Clusters { chosen, peaks, epsilon: self.epsilon }
    }
}

impl Clusters {
    #[inline]
    pub fn membership(&self, tree: &CondensedTree, Place { node, level }: Place) -> Membership {
        let noise = |outlier_score| Membership { cluster: None, probability: 0.0, outlier_score };
        let Some(&chosen) = self.chosen.get(node as usize) else { return noise(0.0) };
        let (cluster, peak) = (chosen as usize, self.peaks[node as usize]);
        if peak == f64::INFINITY {
            // All the rows are equal, so only another copy is like them.
            let whole = Membership { cluster: Some(cluster), probability: 1.0, outlier_score: 0.0 };
            return if level == 0.0 && chosen != NO_NODE {
                whole
            } else {
                noise(f64::from(level > 0.0))
            };
        }
        let repaired = level.max(tree.densest(node as usize));
        let outlier_score = 1.0 - peak / repaired;
        if chosen == NO_NODE {
            return noise(outlier_score);
        }
        // No split bounds a root, so it keeps only its dense rows, as in scikit-learn.
        let densest = tree.densest(cluster);
        if tree.parent(cluster).is_none()
            && level > if self.epsilon > 0.0 { self.epsilon } else { densest }
        {
            return noise(outlier_score);
        }
        Membership {
            cluster: Some(cluster),
            probability: (densest / repaired).min(1.0),
            outlier_score,
        }
    }
}
