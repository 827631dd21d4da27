//! Times ways to search one cell, on one thread: `time_kernels ROWS DIMS K CLUSTERS`.
//!
//! Prints nanoseconds and distances for each row, building included. The thesis's two scalar
//! searches run on an even sample of the rows, and must agree with both kernels.

use std::time::Instant;

use pknn_kernels::random::ZipfClusters;
use pknn_kernels::{
    Base, Index, InstructionSet, Kernel, Metric, Neighbors, Points, Queries, Stored, Wanted,
};

const SAMPLED_QUERIES: usize = 500;
const METRIC: Metric = Metric::Euclidean;

/// Each sampled row's k-distance.
type KDistances = Vec<f64>;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let numbers: Result<Vec<usize>, _> = std::env::args().skip(1).map(|arg| arg.parse()).collect();
    let [rows, dims, k, clusters] = numbers?[..] else {
        return Err("usage: time_kernels ROWS DIMS K CLUSTERS".into());
    };
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global()?;
    let (generator, mut values) = (ZipfClusters::new(clusters, 1e-4, 0), vec![0.0; rows * dims]);
    (0..).zip(values.chunks_mut(dims)).for_each(|(id, row)| generator.fill(id, row));
    let points = Points::new(&values, dims);
    let sample: Vec<usize> = (0..rows).step_by(rows.div_ceil(SAMPLED_QUERIES)).collect();

    println!("method,nanoseconds,distances");
    let expected = nested_loop(points, &sample, k);
    assert_eq!(pivot_index(points, &sample, k), expected);
    for kernel in [Kernel::KdTree, Kernel::Blocks] {
        assert_eq!(with_kernel(kernel, points, &sample, k), expected);
    }
    Ok(())
}

fn report(method: &str, start: Instant, distances: usize, queries: usize) {
    println!("{method},{},{}", start.elapsed().as_nanos() / queries as u128, distances / queries);
}

/// Keeps the least distances met, in order. The query's own row takes the first place.
fn insert(least: &mut Vec<f64>, distance: f64) {
    if distance < least[least.len() - 1] {
        least.insert(least.partition_point(|&kept| kept < distance), distance);
        least.pop();
    }
}

fn nested_loop(points: Points, sample: &[usize], k: usize) -> KDistances {
    let start = Instant::now();
    let search = |&query: &usize| {
        let mut least = vec![f64::INFINITY; k + 1];
        points.rows().for_each(|row| insert(&mut least, METRIC.distance(points.row(query), row)));
        least[k]
    };
    let found = sample.iter().map(search).collect();
    report("nested loop", start, sample.len() * points.len(), sample.len());
    found
}

/// Rows are sorted by distance to one pivot. A search moves outwards from its query's place, and
/// stops in each direction once that distance alone differs by more than the k-distance.
fn pivot_index(points: Points, sample: &[usize], k: usize) -> KDistances {
    let span = |row: &[f64]| METRIC.distance(points.row(0), row);
    let mut sorted: Vec<(f64, &[f64])> = points.rows().map(|row| (span(row), row)).collect();
    sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (start, mut distances) = (Instant::now(), 0);
    let search = |&query: &usize| {
        let (query, mut least) = (points.row(query), vec![f64::INFINITY; k + 1]);
        let own_span = span(query);
        let (inner, outer) = sorted.split_at(sorted.partition_point(|row| row.0 < own_span));
        for step in 0.. {
            let (before, inwards) = (distances, inner.len().checked_sub(step + 1));
            for (span, row) in inwards.map(|at| &inner[at]).into_iter().chain(outer.get(step)) {
                if (span - own_span).abs() <= least[k] + 1e-12 * span {
                    insert(&mut least, METRIC.distance(query, row));
                    distances += 1;
                }
            }
            if distances == before {
                break;
            }
        }
        least[k]
    };
    let found = sample.iter().map(search).collect();
    report("pivot index", start, distances, sample.len());
    found
}

fn with_kernel(kernel: Kernel, points: Points, sample: &[usize], k: usize) -> KDistances {
    let (start, ids) = (Instant::now(), &|a: usize, b: usize| a.cmp(&b));
    let arranged = kernel.arrange(Stored::Wide(points), ids);
    let values = points.take(&arranged.order);
    let points = Points::new(&values, points.dims());
    let base = Base {
        rows: Stored::Wide(points),
        ids,
        metric: METRIC,
        instructions: InstructionSet::best(),
    };
    let index = Index::open(base.rows, METRIC, &arranged.block_ends);

    let (mut k_distances, mut distances) = (vec![0.0; points.len()], 0);
    for (first, rows) in (0..).step_by(1024).zip(arranged.order.chunks(1024)) {
        let queries = Queries { points, radii: None, first_own_row: Some(0) }
            .slice(first..first + rows.len());
        let mut found = Neighbors::with_capacity(rows.len(), k);
        index.search(base, queries, Wanted::nearest(k), &mut found).expect("pairs have no limit");
        distances += found.distances_computed as usize;
        for (&row, end) in rows.iter().zip(found.ends) {
            k_distances[row as usize] = found.distances[end - 1];
        }
    }
    report(&format!("{kernel:?}").to_lowercase(), start, distances, points.len());
    sample.iter().map(|&row| k_distances[row]).collect()
}
