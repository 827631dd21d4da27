//! What every picture shares: its page, colours and axes.

use std::ops::Range;

use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

pub(super) const SIZE: (u32, u32) = (1300, 780);
pub(super) const FONT: &str = "sans-serif";
pub(super) const NO_GROUP: RGBColor = RGBColor(190, 190, 190);

type Chart<'a, B> = ChartContext<'a, B, Cartesian2d<RangedCoordf64, RangedCoordf64>>;
pub(super) type Drawn<B, T = ()> =
    Result<T, DrawingAreaErrorKind<<B as DrawingBackend>::ErrorType>>;

/// Hues a golden angle apart, at three lightnesses.
pub(super) fn colour(rank: usize) -> RGBAColor {
    HSLColor((0.58 + rank as f64 * 0.381_966) % 1.0, 0.7, [0.42, 0.55, 0.33][rank % 3]).to_rgba()
}

/// A user's text, short, and without what XML forbids.
pub(super) fn label(text: &str, most: usize) -> String {
    let letters = text.chars().map(|it| if it.is_control() { ' ' } else { it });
    letters.take(most).chain((text.chars().count() > most).then_some('…')).collect()
}

pub(super) fn tick(value: &f64) -> String {
    // Twelve digits hide the rounding of a tick's position.
    let rounded: f64 = format!("{value:.11e}").parse().unwrap_or(*value);
    if rounded == 0.0 || (1e-4..1e9).contains(&rounded.abs()) {
        format!("{}", rounded + 0.0)
    } else {
        format!("{rounded:e}")
    }
}

pub(super) fn clear<B: DrawingBackend>(page: &DrawingArea<B, Shift>) -> Drawn<B> {
    // A font of its own, since a server may have none.
    let _ = plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular());
    page.fill(&WHITE)
}

pub(super) struct Axis<'a> {
    pub name: &'a str,
    pub range: Range<f64>,
    pub tick: &'a dyn Fn(&f64) -> String,
}

pub(super) fn chart<'a, B: DrawingBackend>(
    area: &'a DrawingArea<B, Shift>,
    x: Axis,
    y: Axis,
) -> Drawn<B, Chart<'a, B>> {
    let mut chart = ChartBuilder::on(area)
        .margin(16)
        .x_label_area_size(50)
        .y_label_area_size(80)
        .build_cartesian_2d(x.range, y.range)?;
    let mut mesh = chart.configure_mesh();
    mesh.x_desc(label(x.name, 70))
        .y_desc(label(y.name, 70))
        .x_label_formatter(x.tick)
        .y_label_formatter(y.tick)
        .label_style((FONT, 16));
    mesh.max_light_lines(0).bold_line_style(RGBColor(235, 235, 235)).draw()?;
    Ok(chart)
}
