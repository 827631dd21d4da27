//! Borůvka's algorithm: in each round, every component takes its lightest edge.

use std::collections::HashMap;

use crate::index::{Ceilings, Reached, Seekers, Vertices};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Edge {
    pub weight: f64,
    pub ends: [u32; 2],
}

/// Disjoint sets for one thread. A set's root is its least element.
pub(super) struct Sets(Vec<u32>);

impl Sets {
    pub fn new(elements: usize) -> Self {
        Self((0..elements as u32).collect())
    }

    #[inline]
    pub fn root(&mut self, mut element: u32) -> usize {
        loop {
            let grandparent = self.0[self.0[element as usize] as usize];
            if std::mem::replace(&mut self.0[element as usize], grandparent) == grandparent {
                return grandparent as usize;
            }
            element = grandparent;
        }
    }

    /// Takes two roots, and returns the one that stays and then the other.
    #[inline]
    pub fn join(&mut self, a: usize, b: usize) -> [usize; 2] {
        self.0[a.max(b)] = a.min(b) as u32;
        [a.min(b), a.max(b)]
    }

    /// Numbers the sets in the order of their roots. Returns each element's number, and how many there are.
    fn numbered(mut self) -> (Vec<u32>, usize) {
        let mut count = 0;
        for element in 0..self.0.len() {
            let parent = self.0[element] as usize;
            self.0[element] = if parent == element { count } else { self.0[parent] };
            count += u32::from(parent == element);
        }
        (self.0, count as usize)
    }
}

/// The component of each vertex. No edge leaves a group.
pub struct Components {
    pub of: Vec<u32>,
    /// The group and size of each component.
    members: Vec<(u32, u64)>,
    groups: usize,
}

impl Components {
    /// Each vertex, given as its group's hash and its size, is one by itself.
    pub fn new(vertices: impl Iterator<Item = (u64, u64)>) -> Self {
        let (mut numbers, mut last) = (HashMap::new(), None);
        let members = Vec::from_iter(vertices.map(|(hash, size)| {
            let number = last.filter(|&(known, _)| known == hash).map(|(_, number)| number);
            let next = numbers.len() as u32;
            let number = number.unwrap_or_else(|| *numbers.entry(hash).or_insert(next));
            last = Some((hash, number));
            (number, size)
        }));
        Self { of: (0..members.len() as u32).collect(), members, groups: numbers.len() }
    }

    pub fn count(&self) -> usize {
        self.members.len()
    }

    /// Each group's largest. It need not search, since the others find their way to it.
    pub fn largest(&self) -> impl Iterator<Item = usize> + use<> {
        let mut largest = vec![(0, 0); self.groups];
        for (component, &(group, size)) in self.members.iter().enumerate() {
            largest[group as usize] = largest[group as usize].max((size, component));
        }
        largest.into_iter().map(|(_, component)| component)
    }

    /// Joins the components at the `ends` of some edges, and passes on those that close no cycle.
    pub fn join<E>(
        &mut self,
        edges: impl Iterator<Item = E>,
        ends: impl Fn(&E) -> [u32; 2],
        taken: &mut Vec<E>,
    ) {
        let mut sets = Sets::new(self.count());
        for edge in edges {
            let [a, b] = ends(&edge).map(|end| sets.root(self.of[end as usize]));
            if a != b {
                sets.join(a, b);
                taken.push(edge);
            }
        }
        let (numbers, count) = sets.numbered();
        let mut members = vec![(0, 0); count];
        for (&number, &(group, size)) in numbers.iter().zip(&self.members) {
            members[number as usize] = (group, members[number as usize].1 + size);
        }
        self.members = members;
        self.of.iter_mut().for_each(|component| *component = numbers[*component as usize]);
    }
}

/// A minimum spanning forest of the rows in one memory, as it grows.
pub struct Forest<'a> {
    cores: &'a [f64],
    /// As in [`Vertices`].
    ranks: &'a [u64],
    components: Components,
    /// The known edges that may still join two components.
    candidates: Vec<Edge>,
    edges: Vec<Edge>,
}

impl<'a> Forest<'a> {
    /// The weights of the `known` edges are only their lengths so far.
    pub fn new(
        cores: &'a [f64],
        ranks: &'a [u64],
        components: Components,
        mut known: Vec<Edge>,
    ) -> Self {
        for Edge { weight, ends } in &mut known {
            *weight = weight.max(cores[ends[0] as usize]).max(cores[ends[1] as usize]);
        }
        Self { cores, ranks, components, candidates: known, edges: Vec::with_capacity(cores.len()) }
    }

    #[inline]
    fn tie_key(&self, edge: &Edge) -> Option<[u64; 2]> {
        let [a, b] =
            [self.ranks.get(edge.ends[0] as usize)?, self.ranks.get(edge.ends[1] as usize)?];
        Some([*a.min(b), *a.max(b)])
    }

    #[inline]
    fn offer(&self, lightest: &mut [Edge], edge: Edge, components: [u32; 2]) {
        for component in components {
            let known = &mut lightest[component as usize];
            if edge.weight < known.weight
                || (edge.weight == known.weight && self.tie_key(&edge) < self.tie_key(known))
            {
                *known = edge;
            }
        }
    }

    /// Each component's, after dropping those that join none.
    fn lightest_candidates(&mut self) -> Vec<Edge> {
        let mut lightest =
            vec![Edge { weight: f64::INFINITY, ends: [0; 2] }; self.components.count()];
        let mut candidates = std::mem::take(&mut self.candidates);
        candidates.retain(|edge| {
            let [a, b] = edge.ends.map(|end| self.components.of[end as usize]);
            if a != b {
                self.offer(&mut lightest, *edge, [a, b]);
            }
            a != b
        });
        self.candidates = candidates;
        lightest
    }

    /// Returns whether any component had an edge.
    fn take(&mut self, lightest: Vec<Edge>) -> bool {
        let before = self.edges.len();
        let found = lightest.into_iter().filter(|edge| edge.weight < f64::INFINITY);
        self.components.join(found, |edge| edge.ends, &mut self.edges);
        self.edges.len() > before
    }

    /// Grows as if there were no edges but the known ones.
    pub fn grow_by_known(&mut self) {
        loop {
            let lightest = self.lightest_candidates();
            if !self.take(lightest) {
                return;
            }
        }
    }

    /// Grows until each group is one tree. No edge from a row that is not known is lighter than its floor.
    pub fn grow<E>(
        &mut self,
        mut floors: Vec<f64>,
        search: impl Fn(Seekers, &Ceilings) -> Result<Vec<Reached>, E>,
    ) -> Result<(), E> {
        let mut rows = Vec::new();
        while self.components.count() > 1 {
            let mut lightest = self.lightest_candidates();
            let exempt = Vec::from_iter(self.components.largest());
            exempt.iter().for_each(|&it| lightest[it].weight = Ceilings::EXEMPT);
            let ceilings =
                Ceilings::new(lightest.iter().map(|edge| edge.weight), !self.ranks.is_empty());
            let components = &self.components.of;
            rows.clear();
            let all = (0..).zip(floors.iter().zip(components));
            rows.extend(
                all.filter(|&(_, (&floor, &own))| floor <= ceilings.of(own)).map(|it| it.0),
            );

            let vertices = Vertices { cores: self.cores, ranks: self.ranks, components };
            let reached =
                search(Seekers { vertices, rows: &rows, first_own_row: Some(0) }, &ceilings)?;
            for (&row, Reached { weight, row: other, floor }) in rows.iter().zip(reached) {
                floors[row as usize] = floors[row as usize].max(floor);
                if weight < f64::INFINITY {
                    let edge = Edge { weight, ends: [row, other] };
                    self.offer(&mut lightest, edge, [components[row as usize]; 2]);
                    self.candidates.push(edge);
                }
            }
            exempt.iter().for_each(|&it| lightest[it].weight = f64::INFINITY);
            if !self.take(lightest) {
                break;
            }
        }
        Ok(())
    }

    /// Lightest first.
    pub fn into_edges(mut self) -> Vec<Edge> {
        let mut edges = std::mem::take(&mut self.edges);
        edges.sort_unstable_by_key(|edge| edge.weight.to_bits());
        for equal in
            edges.chunk_by_mut(|a, b| a.weight == b.weight).filter(|_| !self.ranks.is_empty())
        {
            equal.sort_unstable_by_key(|edge| self.tie_key(edge));
        }
        edges
    }
}

/// Leaves those of a forest's sorted `edges` that belong to the whole graph's tree, if no edge from a row to
/// one elsewhere is lighter than its *exit*. They make *fragments*. Returns each row's, and the doubtful edges.
pub fn fragments(edges: &mut Vec<Edge>, mut exits: Vec<f64>) -> (Vec<u32>, Vec<Edge>) {
    let (mut sets, mut doubtful) = (Sets::new(exits.len()), Vec::new());
    edges.retain(|edge| {
        let [a, b] = edge.ends.map(|end| sets.root(end));
        // It is then the lightest edge of all that leave one of the two.
        let is_certain = edge.weight < exits[a].max(exits[b]);
        if is_certain {
            exits[sets.join(a, b)[0]] = exits[a].min(exits[b]);
        } else {
            doubtful.push(*edge);
        }
        is_certain
    });
    (sets.numbered().0, doubtful)
}
