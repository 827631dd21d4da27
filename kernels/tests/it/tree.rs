use pknn_kernels::random::hash;
use pknn_kernels::tree::{Boxes, Tree, tree_order};
use pknn_kernels::{InstructionSet, Neighbors, Points};
use proptest::prelude::*;
use proptest::sample::select;

use crate::families::Family;
use crate::{plain_distance, seeded};

/// Each neighbour's distance bits and id.
type Lists = Vec<Vec<(u64, u64)>>;

struct Indexed {
    values: Vec<f64>,
    dims: usize,
    ids: Vec<u64>,
}

impl Indexed {
    /// Ids are scrambled, so that no tie is settled by position.
    fn new(values: &[f64], dims: usize) -> Self {
        let points = Points::new(values, dims);
        let id = |row: usize| hash(1, row as u64);
        let order = tree_order(points, &|a, b| id(a).cmp(&id(b)));
        let ids = order.iter().map(|&row| id(row as usize)).collect();
        Self { values: points.take(&order), dims, ids }
    }

    fn points(&self) -> Points<'_> {
        Points::new(&self.values, self.dims)
    }

    fn run(
        &self,
        instructions: InstructionSet,
        search: impl Fn(Tree, &mut Neighbors),
    ) -> (Lists, u64) {
        let (points, ids) = (self.points(), &|a: usize, b: usize| self.ids[a].cmp(&self.ids[b]));
        let mut found = Neighbors::default();
        search(Tree { points, boxes: &Boxes::new(points), ids, instructions }, &mut found);
        let entry = |at: usize| (found.distances[at].to_bits(), self.ids[found.rows[at] as usize]);
        (found.lists().map(|list| list.map(entry).collect()).collect(), found.distances_computed)
    }

    fn brute_force(
        &self,
        query: &[f64],
        own_row: Option<usize>,
        radius: f64,
        k: usize,
    ) -> Vec<(u64, u64)> {
        let rows = self.points().rows().enumerate().filter(|&(row, _)| Some(row) != own_row);
        let all = rows.map(|(row, point)| (plain_distance(query, point), self.ids[row]));
        let mut within: Vec<_> =
            all.filter(|&(d, _)| d <= radius).map(|(d, id)| (d.to_bits(), id)).collect();
        within.sort_unstable();
        within.truncate(k);
        within
    }
}

fn any_k() -> impl Strategy<Value = usize> {
    prop_oneof![4 => 1..12usize, 1 => 12..400usize]
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn own_rows_match_brute_force_on_every_instruction_set(
        family in select(&Family::ALL), rows in 0..300usize, dims in prop_oneof![1..4usize, 4..20usize],
        k in any_k(), seed: u64,
    ) {
        let cell = Indexed::new(&family.generate(rows, dims, seed), dims);
        let queries = cell.points().rows().enumerate();
        let expected: Lists = queries.map(|(row, query)| cell.brute_force(query, Some(row), f64::INFINITY, k)).collect();
        for instructions in InstructionSet::all() {
            let (found, _) = cell.run(instructions, |tree, out| tree.search_own(0..rows, k, out));
            prop_assert_eq!(&found, &expected, "{:?}", instructions);
        }
    }

    #[test]
    fn balls_match_brute_force_on_every_instruction_set(
        family in select(&Family::ALL), rows in 1..300usize, dims in 1..9usize, k in any_k(), seed: u64,
    ) {
        let cell = Indexed::new(&family.generate(rows, dims, seed), dims);
        let centers = family.generate(43, dims, seed ^ 1);
        let centers = Points::new(&centers, dims);
        // Each ball ends exactly on a row.
        let radius = |(ball, center)| plain_distance(center, cell.points().row(ball % rows));
        let radii: Vec<f64> = centers.rows().enumerate().map(radius).collect();
        let expected: Lists = centers.rows().zip(&radii).map(|(center, &r)| cell.brute_force(center, None, r, k)).collect();
        for instructions in InstructionSet::all() {
            let (found, _) = cell.run(instructions, |tree, out| tree.search(centers, Some(&radii), k, out));
            prop_assert_eq!(&found, &expected, "{:?}", instructions);
        }
    }
}

#[test]
fn mass_duplicates_cost_a_few_distances_each() {
    let rows = 200_000;
    let cell = Indexed::new(&Family::Duplicates.generate(rows, 2, 0), 2);
    let (found, computed) =
        cell.run(InstructionSet::best(), |tree, out| tree.search_own(0..rows, 3, out));
    assert!(computed < 200 * rows as u64, "{computed} distances");
    let copies = cell.points().rows().enumerate().filter(|(_, point)| *point == [0.5, 0.5]);
    for (row, point) in copies.step_by(5000) {
        assert_eq!(found[row], cell.brute_force(point, Some(row), f64::INFINITY, 3));
    }
}
