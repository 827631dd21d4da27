//! Kinds of data on which a pruning rule without rounding slack goes wrong.

use pknn_kernels::random::{Draws, hash};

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

    /// With the number of features, which under haversine is two.
    pub fn generate_for(
        self,
        metric: &str,
        rows: usize,
        dims: usize,
        seed: u64,
    ) -> (Vec<f64>, usize) {
        if matches!(metric, "hamming" | "jaccard") {
            // Equal values give equal bits, and few are set in some families.
            let bit = |x: f64| f64::from(hash(0, x.to_bits()).is_multiple_of(2 + self as u64));
            return (self.generate(rows, dims, seed).into_iter().map(bit).collect(), dims);
        } else if metric != "haversine" {
            return (self.generate(rows, dims, seed), dims);
        }
        let place = |row: &[f64]| match self {
            // The poles, both names of the antimeridian, and antipodes.
            Self::Lattice => [row[0] * 45.0, row[1] * 22.5],
            Self::Huge => [row[0] / 1e150 * 179.0 + 180.0, row[1] / 1e150 * 1e-3 + 89.99],
            Self::FarOffset => [180.0 + (row[0] - 1e9) * 1e-10, 60.0 + (row[1] - 1e9) * 1e-12],
            Self::Uniform | Self::Duplicates => [row[0] * 540.0 - 180.0, row[1] * 180.0 - 90.0],
            _ => [row[0] % 180.0, row[1] % 90.0],
        };
        (self.generate(rows, 2, seed).chunks(2).flat_map(place).collect(), 2)
    }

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
