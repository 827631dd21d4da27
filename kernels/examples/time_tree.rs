//! Times the tree alone, on one thread: `time_tree ROWS DIMS K CLUSTERS`.

use std::time::Instant;

use pknn_kernels::random::ZipfClusters;
use pknn_kernels::tree::{Boxes, Tree, tree_order};
use pknn_kernels::{InstructionSet, Neighbors, Points};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let numbers: Result<Vec<usize>, _> = std::env::args().skip(1).map(|arg| arg.parse()).collect();
    let [rows, dims, k, clusters] = numbers?[..] else {
        return Err("usage: time_tree ROWS DIMS K CLUSTERS".into());
    };
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global()?;
    let generator = ZipfClusters::new(clusters, 1e-4, 0);
    let mut values = vec![0.0; rows * dims];
    for (id, row) in (0..).zip(values.chunks_mut(dims)) {
        generator.fill(id, row);
    }
    let per_row = |start: Instant| start.elapsed().as_nanos() / rows as u128;

    let start = Instant::now();
    let points = Points::new(&values, dims);
    let ids = &|a: usize, b: usize| a.cmp(&b);
    let ordered = points.take(&tree_order(points, ids));
    let points = Points::new(&ordered, dims);
    let boxes = Boxes::new(points);
    println!("build: {} ns a row", per_row(start));

    for instructions in InstructionSet::all().into_iter().rev().take(2) {
        let tree = Tree { points, boxes: &boxes, ids, instructions };
        let (start, mut computed) = (Instant::now(), 0);
        for first in (0..rows).step_by(1024) {
            let mut found = Neighbors::with_capacity(1024, k);
            tree.search_own(first..rows.min(first + 1024), k, &mut found);
            computed += found.distances_computed;
        }
        println!(
            "{instructions:?}: {} ns and {} distances a row",
            per_row(start),
            computed / rows as u64
        );
    }
    Ok(())
}
