//! Spanning trees by Prim's algorithm over all pairs, and HDBSCAN from the top down.

use std::collections::{BTreeMap, BTreeSet};

use crate::density_oracle::Results;
use crate::oracle::{Rules, Table};
use crate::plain::is_usable;

/// A weight, the lower id and the higher.
type Edge = (f64, i64, i64);

/// One group's.
pub struct Tree {
    /// In Prim's order, each id with the edge that reaches it.
    visits: Vec<(i64, Option<Edge>)>,
    cores: BTreeMap<i64, f64>,
    /// The distance to the nearest other place.
    gaps: BTreeMap<i64, f64>,
}

impl Rules {
    pub fn trees(&self, input: &Table, min_samples: usize) -> Vec<Tree> {
        let (lists, mut groups) =
            (self.lists(input, None, None), BTreeMap::<_, BTreeSet<_>>::new());
        for (_, &id) in
            input.ids.iter().enumerate().filter(|it| is_usable(self.metric, input.row(it.0)))
        {
            groups.entry(self.group(id)).or_default().insert(id);
        }
        let tree = |ids: BTreeSet<i64>| {
            let core =
                |id| lists[id].iter().take(min_samples - 1).next_back().map_or(0.0, |it| it.0);
            let gap =
                |id| lists[id].iter().map(|it| it.0).find(|&it| it > 0.0).unwrap_or(f64::INFINITY);
            let cores = BTreeMap::from_iter(ids.iter().map(|id| (*id, core(id))));
            let mut outside =
                BTreeMap::from_iter(ids.iter().map(|&id| (id, (f64::INFINITY, id, id))));
            let mut visits = Vec::new();
            while let Some((&id, &edge)) =
                outside.iter().min_by(|a, b| a.1.partial_cmp(b.1).unwrap())
            {
                visits.push((id, Some(edge).filter(|it| it.0.is_finite())));
                outside.remove(&id);
                for &(distance, other) in &lists[&id] {
                    let edge =
                        (distance.max(cores[&id]).max(cores[&other]), id.min(other), id.max(other));
                    outside
                        .entry(other)
                        .and_modify(|known| *known = if edge < *known { edge } else { *known });
                }
            }
            Tree { visits, gaps: ids.iter().map(|id| (*id, gap(id))).collect(), cores }
        };
        groups.into_values().map(tree).collect()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Choice {
    pub min_size: usize,
    pub takes_leaves: bool,
    pub epsilon: f64,
    pub max_size: usize,
    pub allows_root: bool,
}

struct Node {
    ids: BTreeSet<i64>,
    birth: f64,
    death: f64,
    /// The death, unless that is 0.
    densest: f64,
    /// Each row that leaves it, with the level.
    leavers: Vec<(i64, f64)>,
    children: Vec<Node>,
}

impl Node {
    fn stability(&self) -> f64 {
        let life =
            |level: f64| 1.0 / level.max(self.densest).max(1e-290) - 1.0 / self.birth.max(1e-290);
        let stayers = (self.ids.len() - self.leavers.len()) as f64;
        self.leavers.iter().map(|it| life(it.1)).sum::<f64>() + stayers * life(self.death)
    }

    fn with_descendants(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.children.iter().flat_map(Self::with_descendants)).collect()
    }

    /// The clusters at or beneath it, and their mass.
    fn choose(&self, choice: Choice) -> (Vec<&Self>, f64) {
        let (beneath, masses): (Vec<_>, Vec<_>) =
            self.children.iter().map(|it| it.choose(choice)).unzip();
        let (beneath, mass) = (beneath.concat(), masses.iter().sum::<f64>());
        let is_allowed = self.birth.is_finite() || choice.allows_root || self.densest.is_infinite();
        let is_best =
            if choice.takes_leaves { self.children.is_empty() } else { self.stability() >= mass };
        if is_allowed && is_best && self.ids.len() <= choice.max_size {
            (vec![self], self.stability())
        } else {
            (beneath, mass)
        }
    }
}

impl Tree {
    /// `id, neighbor_id, distance`
    pub fn edges(&self) -> Results {
        self.visits
            .iter()
            .filter_map(|it| it.1)
            .map(|it| vec![Some(it.1 as f64), Some(it.2 as f64), Some(it.0)])
            .collect()
    }

    /// `id, position, reachability, core_distance`
    pub fn order(&self) -> Results {
        let row = |(at, (id, edge)): (usize, &(i64, Option<Edge>))| {
            vec![Some(*id as f64), Some(at as f64), edge.map(|it| it.0), Some(self.cores[id])]
        };
        self.visits.iter().enumerate().map(row).collect()
    }

    /// What is left of `ids` without their heaviest edges, and the weight of those. Prim's order keeps each part together.
    fn split(&self, ids: &BTreeSet<i64>) -> (Vec<BTreeSet<i64>>, f64) {
        let visits = Vec::from_iter(self.visits.iter().filter(|it| ids.contains(&it.0)));
        let level = visits[1..].iter().map(|it| it.1.unwrap().0).fold(0.0, f64::max);
        (
            visits
                .chunk_by(|_, next| next.1.unwrap().0 < level)
                .map(|part| part.iter().map(|it| it.0).collect())
                .collect(),
            level,
        )
    }

    fn node(&self, ids: BTreeSet<i64>, birth: f64, min_size: usize) -> Node {
        let (mut rest, mut leavers) = (ids.clone(), Vec::new());
        loop {
            let (parts, level) = self.split(&rest);
            let (mut large, small): (Vec<_>, Vec<_>) =
                parts.into_iter().partition(|it| it.len() >= min_size);
            leavers.extend(small.into_iter().flatten().map(|id| (id, level)));
            if large.len() != 1 {
                let gap = rest.iter().map(|id| self.gaps[id]).fold(birth, f64::min);
                let children =
                    large.into_iter().map(|ids| self.node(ids, level, min_size)).collect();
                return Node {
                    ids,
                    birth,
                    death: level,
                    densest: if level > 0.0 { level } else { gap },
                    leavers,
                    children,
                };
            }
            rest = large.remove(0);
        }
    }

    /// `id, cluster_id, probability, outlier_score, core_distance`, and the rows of `hdbscan_tree`.
    pub fn hdbscan(&self, choice: Choice) -> [Results; 2] {
        let row = |id: i64, cluster: Option<usize>, probability, score| {
            vec![
                Some(id as f64),
                cluster.map(|it| it as f64),
                Some(probability),
                Some(score),
                Some(self.cores[&id]),
            ]
        };
        if self.visits.len() < choice.min_size {
            return [self.cores.keys().map(|&id| row(id, None, 0.0, 0.0)).collect(), Vec::new()];
        }
        let root = self.node(self.cores.keys().copied().collect(), f64::INFINITY, choice.min_size);
        let mut nodes = root.with_descendants();
        nodes.sort_by(|a, b| b.birth.total_cmp(&a.birth).then(a.ids.cmp(&b.ids)));
        let parent = |at: usize| {
            nodes.iter().position(|it| it.children.iter().any(|child| child.ids == nodes[at].ids))
        };
        let raised = |node: &Node| {
            let mut at = nodes.iter().position(|it| it.ids == node.ids).unwrap();
            while node.birth < choice.epsilon
                && nodes[at].birth <= choice.epsilon
                && (choice.allows_root || parent(at) != Some(0))
            {
                at = parent(at).unwrap();
            }
            at
        };
        let all = BTreeSet::from_iter(root.choose(choice).0.into_iter().map(raised));
        let is_topmost = |at: &usize| {
            all.iter().all(|other| other == at || !nodes[*at].ids.is_subset(&nodes[*other].ids))
        };
        let mut clusters = Vec::from_iter(all.iter().copied().filter(is_topmost));
        clusters.sort_by_key(|&at| &nodes[at].ids);

        let mut rows = Vec::new();
        for node in &nodes {
            let peak =
                node.with_descendants().iter().map(|it| it.densest).fold(f64::INFINITY, f64::min);
            for &(id, level) in &node.leavers {
                let share = |of: f64| {
                    if of == f64::INFINITY { 1.0 } else { (of / level.max(node.densest)).min(1.0) }
                };
                let is_held = |&at: &usize| {
                    at > 0
                        || level <= if choice.epsilon > 0.0 { choice.epsilon } else { root.densest }
                };
                let number =
                    clusters.iter().position(|at| nodes[*at].ids.contains(&id) && is_held(at));
                rows.push(row(
                    id,
                    number,
                    number.map_or(0.0, |it| share(nodes[clusters[it]].densest)),
                    1.0 - share(peak),
                ));
            }
        }
        let describe = |(at, node): (usize, &&Node)| {
            let numbers = [
                Some(at),
                parent(at),
                Some(node.ids.len()),
                clusters.iter().position(|&it| it == at),
            ];
            let levels = [
                Some(node.birth).filter(|it| it.is_finite()),
                Some(node.death),
                Some(node.stability()),
            ];
            numbers.into_iter().map(|it| Some(it? as f64)).chain(levels).collect()
        };
        [rows, nodes.iter().enumerate().map(describe).collect()]
    }
}
