//! Serialises a long list of numbers as a few runs of little-endian bytes, and not one by one.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};
use serde_bytes::ByteBuf;

pub(crate) trait Packed<const BYTES: usize>: Copy {
    fn pack(self) -> [u8; BYTES];
    fn unpack(bytes: [u8; BYTES]) -> Self;
}

macro_rules! packed {
    ($($number:ty),+) => {$(
        impl Packed<{ size_of::<$number>() }> for $number {
            fn pack(self) -> [u8; size_of::<Self>()] {
                self.to_le_bytes()
            }

            fn unpack(bytes: [u8; size_of::<Self>()]) -> Self {
                Self::from_le_bytes(bytes)
            }
        }
    )+};
}

packed!(u32, i64, f64);

pub(crate) fn serialize<S: Serializer, T: Packed<BYTES>, const BYTES: usize>(
    numbers: &[T],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    /// Such a run is packed within the cache.
    const AT_ONCE: usize = 4096;
    let pack =
        |run: &[T]| run.iter().map(|number| number.pack()).collect::<Vec<_>>().into_flattened();
    serializer.collect_seq(numbers.chunks(AT_ONCE).map(pack).map(ByteBuf::from))
}

pub(crate) fn deserialize<'a, D: Deserializer<'a>, T: Packed<BYTES>, const BYTES: usize>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    let runs = Vec::<&[u8]>::deserialize(deserializer)?;
    let mut numbers = Vec::with_capacity(runs.iter().map(|run| run.len() / BYTES).sum());
    for run in runs {
        let (packed, []) = run.as_chunks() else {
            return Err(D::Error::custom("a number is cut short"));
        };
        numbers.extend(packed.iter().copied().map(T::unpack));
    }
    Ok(numbers)
}
