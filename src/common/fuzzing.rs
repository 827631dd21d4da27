//! Seeded damage for tests of parsers, which may refuse it but never panic or hang.

use std::time::Instant;

use pknn_kernels::random::Draws;

pub struct Fuzzer(Draws);

/// `usual` cases or, with `PKNN_FUZZ_SECONDS`, as many as that allows. Prints each one's number, which
/// a failing test shows.
pub fn cases(usual: u64) -> impl Iterator<Item = Fuzzer> {
    let seconds = std::env::var("PKNN_FUZZ_SECONDS").ok().map(|it| it.parse::<u64>().unwrap());
    let started = Instant::now();
    (0..)
        .take_while(move |&case| {
            seconds.map_or(case < usual, |it| started.elapsed().as_secs() < it)
        })
        .inspect(|case| println!("case {case}"))
        .map(|case| Fuzzer(Draws::new(case, 0, 0)))
}

impl Fuzzer {
    pub fn below(&mut self, limit: usize) -> usize {
        (self.0.uniform() * limit as f64) as usize
    }

    #[allow(dead_code, reason = "two test programs share this file")]
    pub fn fork(&mut self) -> Self {
        Self(Draws::new(self.below(1 << 50) as u64, 1, 0))
    }

    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len())]
    }

    /// Mostly puts in what means something to a parser of text, since most other damage ends at the decoding.
    pub fn splice_marks(&mut self, text: &mut Vec<u8>) {
        const MARKS: &str = "\"|\"\"|'|\\|,|;|\t|\n|\r| |.|-|+|e|0|99999999999999999999|é|°|’|[|]|{|}|:|=|%|$|${|(|)|/|*|null|NaN";
        let marks: Vec<_> = MARKS.split('|').collect();
        for _ in 0..=self.below(3) {
            let start = self.below(text.len() + 1);
            let end = text.len().min(start + self.below(3));
            match self.below(8) {
                0 => self.damage(text),
                _ => drop(text.splice(start..end, self.pick(&marks).bytes())),
            }
        }
    }

    pub fn damaged_text(&mut self, text: &str) -> String {
        let mut bytes = text.into();
        self.splice_marks(&mut bytes);
        String::from_utf8_lossy(&bytes).into()
    }

    pub fn damage(&mut self, bytes: &mut Vec<u8>) {
        for _ in 0..=self.below(3) {
            // Headers are at the front.
            let reach = *self.pick(&[16, 256, usize::MAX, usize::MAX]);
            let start = self.below(bytes.len().min(reach));
            let range = start..bytes.len().min(start + 1 + self.below(10));
            match self.below(8) {
                0 => bytes.truncate(start),
                1 => drop(bytes.drain(range)),
                2 => drop(bytes.splice(start..start, bytes[range].to_vec())),
                3 => bytes[range].fill(*self.pick(&[0, 0x7f, 0xff])),
                4 => bytes[range].iter_mut().take(1).for_each(|byte| *byte = self.below(256) as u8),
                _ => bytes[range].iter_mut().take(1).for_each(|byte| *byte ^= 1 << self.below(8)),
            }
        }
    }
}
