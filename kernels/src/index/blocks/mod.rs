//! The index for data of many dimensions: blocks of rows around centres, scanned with f32 products.
//!
//! A query skips a block, or the rows at either end of it, by their distances to its centre: the
//! *pivot index*. The rest are filtered by `|q|² + |x|² - 2 q·x`, with both taken from the centre so
//! that little cancels, and only the survivors get a reported distance. Under manhattan and chebyshev,
//! all lengths are in that norm, and the filter is the norm itself in f32.

mod block;
mod order;
mod scan;
mod terms;

pub(super) use block::{is_pile, spans};
pub(crate) use order::block_order;
pub(crate) use scan::Blocks;
