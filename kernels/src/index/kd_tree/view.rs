//! A kd-tree together with its rows.

use super::boxes::Boxes;
use crate::index::search::IdOrder;
use crate::metric::Metric;
use crate::points::Points;
use crate::simd::InstructionSet;

/// A view of rows in [`kd_order`](super::kd_order), ready to search.
#[derive(Clone, Copy)]
pub(crate) struct KdTreeView<'a> {
    pub points: Points<'a>,
    /// Built from `points`.
    pub boxes: &'a Boxes,
    pub ids: IdOrder<'a>,
    pub metric: Metric,
    pub instructions: InstructionSet,
}
