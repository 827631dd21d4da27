//! Arithmetic in three dimensions.

pub(super) type Vector = [f64; 3];
/// x and y, or longitude and latitude.
pub(super) type Place = [f64; 2];

#[inline(always)]
pub(super) fn minus(a: Vector, b: Vector) -> Vector {
    [a[0] - b[0], a[1] - b[1], a[2] - b[2]]
}

/// `a` and so many times `b`.
#[inline(always)]
pub(super) fn plus(a: Vector, times: f64, b: Vector) -> Vector {
    [a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2]]
}

#[inline(always)]
pub(super) fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

#[inline(always)]
pub(super) fn cross(a: Vector, b: Vector) -> Vector {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

/// Their cross product, which keeps its digits when they are close.
#[inline(always)]
pub(super) fn normal(a: Vector, b: Vector) -> Vector {
    cross(a, minus(b, a))
}

#[inline(always)]
pub(super) fn square_between(a: Vector, b: Vector) -> f64 {
    dot(minus(a, b), minus(a, b))
}
