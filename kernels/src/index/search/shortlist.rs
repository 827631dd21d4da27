//! One query's rows at their reported distances, from which the nearest are selected exactly.

use super::neighbors::Neighbor;
use super::query::{IdOrder, Wanted};

/// Rows buffered beyond twice those wanted, so that a small k does not select at every row.
const SPARE_ROWS: usize = 16;

#[derive(Default)]
pub(crate) struct Shortlist {
    /// The greatest distance that is still of use.
    pub radius: f64,
    pub found: Vec<Neighbor>,
    trim_at: usize,
}

impl Shortlist {
    #[inline]
    pub fn reset(&mut self, radius: f64, wanted: Wanted) {
        self.found.clear();
        (self.radius, self.trim_at) = (radius, wanted.k);
    }

    /// For rows that a tight limit has filtered already.
    pub fn trim_late(&mut self) {
        self.trim_at = 2 * self.trim_at + SPARE_ROWS;
    }

    /// Returns whether the radius may have shrunk.
    #[inline(always)]
    pub fn offer(&mut self, neighbor: Neighbor, wanted: Wanted, ids: IdOrder) -> bool {
        if neighbor.distance > self.radius {
            return false;
        }
        self.found.push(neighbor);
        let is_full = self.found.len() >= self.trim_at;
        if is_full {
            self.trim(wanted, ids);
        }
        is_full
    }

    /// As [`offer`](Self::offer), for a row within the radius, where the list is kept in order and has no ties.
    #[inline(always)]
    pub fn insert(&mut self, neighbor: Neighbor, k: usize, ids: IdOrder) {
        let mut at = self.found.len();
        self.found.push(neighbor);
        while at > 0
            && self.found[at - 1].distance >= neighbor.distance
            && neighbor.compare(&self.found[at - 1], ids).is_lt()
        {
            self.found[at] = self.found[at - 1];
            at -= 1;
        }
        self.found[at] = neighbor;
        self.found.truncate(k);
        if let Some(kth) = self.found.get(k - 1) {
            self.radius = kth.distance;
        }
    }

    fn trim(&mut self, wanted: Wanted, ids: IdOrder) {
        if wanted.ties {
            let by_distance = |a: &Neighbor, b: &Neighbor| a.distance.total_cmp(&b.distance);
            self.radius = self.found.select_nth_unstable_by(wanted.k - 1, by_distance).1.distance;
            self.found.retain(|found| found.distance <= self.radius);
        } else {
            let in_order = |a: &Neighbor, b: &Neighbor| a.compare(b, ids);
            self.radius = self.found.select_nth_unstable_by(wanted.k - 1, in_order).1.distance;
            self.found.truncate(wanted.k);
        }
        self.trim_at = 2 * self.found.len() + SPARE_ROWS;
    }

    /// As [`tighten`](Self::tighten), but so seldom that a long list of ties takes linear time.
    pub fn tighten_if_due(&mut self, wanted: Wanted, ids: IdOrder) {
        if self.found.len() >= self.trim_at {
            self.trim(wanted, ids);
        }
    }

    /// Shrinks the radius as far as the rows found allow.
    pub fn tighten(&mut self, wanted: Wanted, ids: IdOrder) {
        if self.found.len() >= wanted.k {
            self.trim(wanted, ids);
        }
    }

    /// Leaves only the wanted rows, in order.
    pub fn finish(&mut self, wanted: Wanted, ids: IdOrder) {
        if self.found.len() > wanted.k {
            self.trim(wanted, ids);
        }
        self.found.sort_unstable_by(|a, b| a.compare(b, ids));
    }
}
