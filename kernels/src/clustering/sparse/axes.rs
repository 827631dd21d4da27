//! A set of axes that knows each one's rank.

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(super) struct Axes {
    /// A bit for each axis, and how many are set in earlier words.
    words: Vec<(u64, u32)>,
    len: usize,
}

/// The positions of the bits that are set in word `number` of a longer list.
#[inline(always)]
pub(super) fn set_bits(number: usize, mut word: u64) -> impl Iterator<Item = u32> {
    (0..word.count_ones()).map(move |_| {
        let lowest = word.trailing_zeros();
        word &= word - 1;
        number as u32 * 64 + lowest
    })
}

impl Axes {
    /// `axes` may repeat.
    pub fn new(axes: &[u32], dims: usize) -> Self {
        let mut words = vec![(0u64, 0); dims.div_ceil(64)];
        axes.iter().for_each(|&axis| words[axis as usize / 64].0 |= 1 << (axis % 64));
        Self::ranked(words)
    }

    pub fn union(&self, other: &Self) -> Self {
        Self::ranked(self.words.iter().zip(&other.words).map(|(a, b)| (a.0 | b.0, 0)).collect())
    }

    fn ranked(mut words: Vec<(u64, u32)>) -> Self {
        let mut len = 0;
        for (word, earlier) in &mut words {
            (*earlier, len) = (len, len + word.count_ones());
        }
        Self { words, len: len as usize }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn contains(&self, axis: u32) -> bool {
        self.words[axis as usize / 64].0 >> (axis % 64) & 1 == 1
    }

    /// How many lower axes it holds.
    #[inline(always)]
    pub fn rank(&self, axis: u32) -> usize {
        let (word, earlier) = self.words[axis as usize / 64];
        (earlier + (word & ((1 << (axis % 64)) - 1)).count_ones()) as usize
    }

    /// In order.
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.words.iter().enumerate().flat_map(|(number, &(word, _))| set_bits(number, word))
    }
}
