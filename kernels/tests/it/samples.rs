//! What is learnt from a pass over the rows: their scale, and how they prune.

use pknn_kernels::random::ZipfClusters;
use pknn_kernels::{Kernel, Metric, Points, Pruning, Scaling};

use crate::families::Family;

/// Fitted in `parts` shares of `values`, which have one feature.
fn z_scores(values: &[f64], parts: usize) -> Vec<f64> {
    let mut scaling = Scaling::new(1);
    for _ in 0..Scaling::PASSES {
        let start = scaling.clone();
        for share in values.chunks(values.len().div_ceil(parts)).rev() {
            let mut part = start.clone();
            share.iter().for_each(|&x| part.add(&[x], 1.0));
            scaling.merge(&part);
        }
        scaling.finish_pass();
    }
    let (scaling, mut scores) = (scaling.z_scores(&[]), values.to_vec());
    scores.chunks_mut(1).for_each(|row| scaling.apply(row));
    scores
}

#[test]
fn z_scores_use_the_population_deviation_at_any_offset() {
    for offset in [0.0, 1e15] {
        let values = [2.0, 4.0, 4.0, 4.0, 5.0, 5.0, 7.0, 9.0].map(|x| x + offset);
        assert_eq!(z_scores(&values, 1), [-1.5, -0.5, -0.5, -0.5, 0.0, 0.0, 1.0, 2.0]);
    }
    assert_eq!(z_scores(&[0.1; 7], 2), [0.0; 7]);
}

#[test]
fn z_scores_do_not_depend_on_how_rows_are_shared_out() {
    for family in Family::ALL {
        let values = family.generate(1000, 1, 0);
        let scores = z_scores(&values, 1);
        assert_eq!(scores, z_scores(&values, 7));
        let variance = scores.iter().map(|z| z * z).sum::<f64>() / 1000.0;
        assert!((variance - 1.0).abs() < 1e-12, "{family:?}: {variance}");
    }
}

#[test]
fn the_data_and_not_its_column_count_chooses_the_kernel_and_the_cells() {
    let judge = |values: &[f64]| {
        let pruning = Pruning::of(Points::new(values, 24));
        (pruning.kernel(Metric::Euclidean), pruning.suits_cells())
    };
    let (generator, mut clusters) = (ZipfClusters::new(20, 0.0, 0), vec![0.0; 2000 * 24]);
    (0..).zip(clusters.chunks_mut(24)).for_each(|(id, row)| generator.fill(id, row));
    let plane = Family::Uniform.generate(2000, 2, 0);
    let plane: Vec<f64> = plane.chunks(2).flat_map(|row| row.repeat(12)).collect();
    assert_eq!(judge(&clusters), (Kernel::Blocks, false));
    assert_eq!(judge(&plane), (Kernel::KdTree, true));
}
