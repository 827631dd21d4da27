//! How wide one feature's clusters are, judged from that feature alone.
//!
//! Its deviation would not do: the features that part the clusters best would shrink the most, and
//! those of mere noise would lead the start.

use libm::log;

const MOST_MODES: usize = 40;
/// In nats for each row. Cutting up a skewed or flat distribution gains less.
const LEAST_GAIN: f64 = 0.35;

/// A run of sorted values, and its best cut.
struct Mode<'a> {
    values: &'a [f64],
    /// Their sum of squares from their mean, and how much of it the cut removes.
    squares: f64,
    gain: f64,
    cut: usize,
}

impl<'a> Mode<'a> {
    fn new(values: &'a [f64]) -> Self {
        let count = values.len() as f64;
        let mean = values[0] + values.iter().map(|x| x - values[0]).sum::<f64>() / count;
        let squares = values.iter().map(|x| (x - mean) * (x - mean)).sum();
        let (mut mode, mut sum) = (Self { values, squares, gain: 0.0, cut: 0 }, 0.0);
        for (cut, [last, next]) in (1..).zip(values.array_windows()) {
            sum += last - mean;
            let gain = sum / cut as f64 * (sum / (count - cut as f64)) * count;
            if last < next && gain > mode.gain {
                (mode.gain, mode.cut) = (gain, cut);
            }
        }
        mode
    }
}

/// The deviation of `sorted` values within their modes, if these stand clearly apart, and else
/// that of all; and the usual step between distinct values. None for a constant.
///
/// The deviation is at least that step, or each value of a flag or a rating
/// would be a mode of no width.
pub(super) fn spread_of(sorted: &[f64]) -> Option<[f64; 2]> {
    let mut steps: Vec<_> = sorted.array_windows().map(|[a, b]| b - a).collect();
    steps.retain(|&step| step > 0.0);
    steps.sort_unstable_by(f64::total_cmp);
    let (step, count) = (steps[steps.len().checked_sub(1)? / 2], sorted.len() as f64);
    let deviation = |modes: &[Mode]| {
        (modes.iter().map(|mode| mode.squares).sum::<f64>() / count).sqrt().max(step)
    };
    let mut modes = vec![Mode::new(sorted)];
    let mut best = deviation(&modes);
    // A cost is the length of a row's code: its mode, its place in that, and its share of the modes' own.
    let mut least_cost = log(best) - LEAST_GAIN;
    while modes.len() < MOST_MODES {
        let cuts = (0..modes.len()).filter(|&at| modes[at].gain > 0.0);
        let Some(widest) = cuts.max_by(|&a, &b| modes[a].gain.total_cmp(&modes[b].gain)) else {
            break;
        };
        let Mode { values, cut, .. } = modes.swap_remove(widest);
        modes.extend([&values[..cut], &values[cut..]].map(Mode::new));
        let shares = modes.iter().map(|mode| mode.values.len() as f64 / count);
        let cost = log(deviation(&modes)) - shares.map(|share| share * log(share)).sum::<f64>()
            + (modes.len() - 1) as f64 * log(count) / count;
        if cost < least_cost {
            (best, least_cost) = (deviation(&modes), cost);
        }
    }
    Some([best, step])
}
