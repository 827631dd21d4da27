//! Centres of mass on the globe, against integrals in closed form.

use std::f64::consts::PI;

use pknn_kernels::shapes::{Edges, Mass, Outline, Role};

fn center(role: Role, vertices: &[[f64; 2]], edges: Edges) -> Option<[f64; 2]> {
    let (mut outline, mut mass) = (Outline::default(), Mass::default());
    outline.add(role, vertices.iter().copied());
    mass.add(&outline, edges);
    mass.center(edges)
}

fn assert_near(found: Option<[f64; 2]>, expected: [f64; 2], degrees: f64) {
    let found = found.expect("a centre");
    assert!((0..2).all(|axis| (found[axis] - expected[axis]).abs() < degrees), "{found:?}");
}

#[test]
fn a_box_follows_its_parallels() {
    let corners = [[0.0, 0.0], [90.0, 0.0], [90.0, 60.0], [0.0, 60.0]];
    let (each_way, up) = (PI / 6.0 + 3f64.sqrt() / 8.0, 3.0 * PI / 16.0);
    let latitude = up.atan2(each_way * 2f64.sqrt()).to_degrees();
    assert_near(center(Role::Shell, &corners, Edges::Graticular), [45.0, latitude], 1e-9);
}

#[test]
fn a_line_of_any_length_follows_its_parallel() {
    let zigzag = [[-170.0, 60.0], [170.0, 60.0]].repeat(4000);
    let (half, up) = (170f64.to_radians(), 60f64.to_radians());
    let latitude = up.sin().atan2(up.cos() * half.sin() / half).to_degrees();
    assert_near(center(Role::Line, &zigzag, Edges::Graticular), [0.0, latitude], 1e-7);
}

#[test]
fn a_ring_without_area_has_the_centre_of_its_line() {
    let ring = [[10.0, 0.0], [13.0, 0.0], [47.0, 0.0]];
    for edges in [Edges::Graticular, Edges::GreatCircles] {
        assert_near(center(Role::Shell, &ring, edges), [28.5, 0.0], 1e-9);
    }
}

#[test]
fn a_band_around_the_equator_has_no_centre() {
    let band = [[-180.0, -10.0], [180.0, -10.0], [180.0, 10.0], [-180.0, 10.0]];
    assert_eq!(center(Role::Shell, &band, Edges::Graticular), None);
}

#[test]
fn a_square_of_a_metre_keeps_its_place() {
    let corners = [[0.0, 0.0], [1e-5, 0.0], [1e-5, 1e-5], [0.0, 1e-5]];
    let square = corners.map(|[x, y]| [x + 13.4, y + 52.5]);
    assert_near(center(Role::Shell, &square, Edges::Graticular), [13.400005, 52.500005], 1e-6);
}
