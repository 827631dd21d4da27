//! Writes little-endian WKB, piece by piece.

/// In the order of their codes, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Point = 1,
    LineString,
    Polygon,
    MultiPoint,
    MultiLineString,
    MultiPolygon,
    GeometryCollection,
}

impl Kind {
    pub const ALL: [Self; 7] = [
        Self::Point,
        Self::LineString,
        Self::Polygon,
        Self::MultiPoint,
        Self::MultiLineString,
        Self::MultiPolygon,
        Self::GeometryCollection,
    ];

    /// In any case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| format!("{kind:?}").eq_ignore_ascii_case(name))
    }

    /// Of the parts of a multi form.
    pub fn member(self) -> Option<Self> {
        Self::ALL
            .get((self as usize).checked_sub(4)?)
            .copied()
            .filter(|_| self != Self::GeometryCollection)
    }

    /// How many lists lie around a vertex, in a kind that has no parts.
    pub fn depth(self) -> usize {
        self as usize - 1
    }
}

#[derive(Default)]
pub struct WkbWriter(pub Vec<u8>);

impl WkbWriter {
    pub fn header(&mut self, kind: Kind, [has_z, has_m]: [bool; 2]) {
        self.0.push(1);
        self.count(kind as usize + 1000 * usize::from(has_z) + 2000 * usize::from(has_m));
    }

    pub fn count(&mut self, count: usize) {
        self.0.extend((count as u32).to_le_bytes());
    }

    pub fn numbers(&mut self, numbers: impl IntoIterator<Item = f64>) {
        numbers.into_iter().for_each(|number| self.0.extend(number.to_le_bytes()));
    }

    pub fn point(place: [f64; 2]) -> Vec<u8> {
        let mut wkb = Self(Vec::with_capacity(21));
        wkb.header(Kind::Point, [false; 2]);
        wkb.numbers(place);
        wkb.0
    }
}
