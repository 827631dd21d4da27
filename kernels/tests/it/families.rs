//! Kinds of data on which a pruning rule without rounding slack goes wrong.

use pknn_kernels::random::Draws;

#[derive(Clone, Copy, Debug)]
pub enum Family {
    Uniform,
    Lattice,
    DecimalLattice,
    FarOffset,
    MixedScales,
    Underflow,
    Huge,
    Duplicates,
}

impl Family {
    pub const ALL: [Self; 8] = [
        Self::Uniform,
        Self::Lattice,
        Self::DecimalLattice,
        Self::FarOffset,
        Self::MixedScales,
        Self::Underflow,
        Self::Huge,
        Self::Duplicates,
    ];

    /// The coordinates of `rows` rows, one row after another.
    pub fn generate(self, rows: usize, dims: usize, seed: u64) -> Vec<f64> {
        let mut draws = Draws::new(seed, 0, 0);
        let mut values = Vec::new();
        for _ in 0..rows {
            let kind = draws.uniform();
            for _ in 0..dims {
                let x = draws.uniform();
                let step = (x * 9.0).floor() - 4.0;
                values.push(match self {
                    Self::Uniform => x,
                    Self::Lattice => step,
                    Self::DecimalLattice => step * 0.1,
                    Self::FarOffset => 1e9 + step * 0.3,
                    Self::MixedScales => step * 10f64.powi((kind * 5.0) as i32 * 6 - 12),
                    Self::Underflow => step * if kind < 0.5 { 1e-162 } else { 1e-155 },
                    Self::Huge => step * 2.5e149,
                    Self::Duplicates if kind < 0.3 => 0.5,
                    Self::Duplicates => x,
                });
            }
        }
        values
    }
}
