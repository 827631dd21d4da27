//! Draws the strokes, the marks and the legend.

use indicatif::HumanCount;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::axes::{Axis, Drawn, FONT, NO_GROUP, SIZE, chart, colour, label, tick};
use super::date_line::within_half_turn;
use super::marks::{SEPARATOR, Scatter};
use super::strokes::Kind;

const LEGEND_WIDTH: u32 = 230;
const LEGEND_GROUPS: usize = 16;
const PAIR: RGBColor = RGBColor(220, 120, 40);

struct Styles {
    /// Positions of groups, the largest first.
    by_size: Vec<usize>,
    colours: Vec<RGBAColor>,
    top_score: f64,
    least_radius: f64,
}

impl Styles {
    fn new(scatter: &Scatter) -> Self {
        let mut by_size: Vec<_> = (1..scatter.groups.len()).collect();
        by_size.sort_by_key(|&at| (std::cmp::Reverse(scatter.groups[at].1), &scatter.groups[at].0));
        let mut colours =
            vec![
                if scatter.columns.colour.is_some() { NO_GROUP.to_rgba() } else { colour(0) };
                scatter.groups.len()
            ];
        by_size.iter().enumerate().for_each(|(rank, &at)| colours[at] = colour(rank));
        let top_score = scatter
            .marks
            .iter()
            .map(|mark| f64::from(mark.score))
            .filter(|it| it.is_finite())
            .fold(2.0, f64::max);
        Self {
            by_size,
            colours,
            top_score,
            least_radius: if scatter.marks.len() < 3000 { 3.0 } else { 1.0 },
        }
    }

    /// A score of 1 is ordinary, and a few scores may be huge.
    fn radius(&self, score: f64) -> i32 {
        (self.least_radius + 11.0 * (score.max(1.0).ln() / self.top_score.ln()).min(1.0)) as i32
    }

    fn circle<C>(&self, at: C, score: f64, group: usize) -> Circle<C, i32> {
        let (radius, colour) =
            (self.radius(score), self.colours.get(group).copied().unwrap_or(colour(group)));
        Circle::new(at, radius, colour.mix(if radius > 3 { 0.55 } else { 1.0 }).filled())
    }
}

pub(super) fn render<B: DrawingBackend>(
    scatter: &Scatter,
    page: &DrawingArea<B, Shift>,
) -> Drawn<B> {
    let (styles, (main, side)) =
        (Styles::new(scatter), page.split_horizontally(SIZE.0 - LEGEND_WIDTH));
    let [x_name, y_name] = &scatter.columns.axis_names;
    let x_tick = |&x: &f64| tick(&if scatter.is_turned { within_half_turn(x) } else { x });
    let x = Axis { name: x_name, range: scatter.range(0), tick: &x_tick };
    let mut chart = chart(&main, x, Axis { name: y_name, range: scatter.range(1), tick: &tick })?;
    for stroke in &scatter.strokes.all {
        let own = styles
            .colours
            .get(stroke.group as usize)
            .copied()
            .unwrap_or(colour(stroke.group as usize));
        let paths =
            || stroke.paths.iter().map(|path| Vec::from_iter(path.iter().map(|&[x, y]| (x, y))));
        if stroke.kind == Kind::Area {
            // One outline that visits each hole and returns, which leaves the holes empty.
            let first = paths().flatten().next();
            let around = Vec::from_iter(paths().flat_map(|ring| ring.into_iter().chain(first)));
            chart.draw_series([Polygon::new(around, own.mix(0.25).filled())])?;
        }
        let ink = if stroke.kind == Kind::Pair { PAIR.mix(0.7) } else { own };
        chart.draw_series(
            paths().filter(|path| path.len() > 1).map(|path| PathElement::new(path, ink)),
        )?;
        chart.draw_series(
            paths()
                .filter(|path| path.len() == 1)
                .map(|path| Circle::new(path[0], 1, ink.filled())),
        )?;
    }
    chart.draw_series(
        scatter
            .marks
            .iter()
            .map(|it| styles.circle((it.at[0], it.at[1]), it.score.into(), it.group as usize)),
    )?;
    legend(scatter, &styles, &side)
}

fn legend<B: DrawingBackend>(
    scatter: &Scatter,
    styles: &Styles,
    side: &DrawingArea<B, Shift>,
) -> Drawn<B> {
    let mut lines = vec![(None, format!("{} rows", HumanCount(scatter.rows)))];
    if let Some((columns, name)) = &scatter.columns.colour {
        lines.push((None, label(name, 22)));
        let mut shown: Vec<_> = styles.by_size.iter().copied().take(LEGEND_GROUPS).collect();
        shown.sort_by_key(|&at| scatter.groups[at].0.as_ref().map(|text| (text.len(), text)));
        for at in shown.into_iter().chain((scatter.groups[0].1 > 0).then_some(0)) {
            let (text, rows) = &scatter.groups[at];
            // A long group is shortened, and never the cluster's number after it.
            let text = text.as_deref().unwrap_or("none");
            let text = match text.rsplit_once(SEPARATOR).filter(|_| columns.len() > 1) {
                Some((group, cluster)) => [label(group, 10), label(cluster, 6)].join(SEPARATOR),
                None => label(text, 14),
            };
            let text = format!("{text} ({})", HumanCount(*rows));
            lines.push((Some((6, styles.colours[at])), text));
        }
        lines.extend(
            (styles.by_size.len() > LEGEND_GROUPS).then(|| (None, "and smaller ones".into())),
        );
    }
    if let Some((_, name)) = &scatter.columns.size {
        lines.push((None, label(name, 22)));
        let scores = [1.0, styles.top_score.sqrt(), styles.top_score];
        lines.extend(
            scores.map(|score| {
                (Some((styles.radius(score), BLACK.mix(0.45))), format!("{score:.1}"))
            }),
        );
    }
    for (y, (sample, text)) in (20..).step_by(28).zip(lines) {
        if let Some((radius, colour)) = sample {
            side.draw(&Circle::new((18, y + 7), radius, colour.filled()))?;
        }
        side.draw(&Text::new(text, (if sample.is_some() { 38 } else { 4 }, y), (FONT, 17)))?;
    }
    Ok(())
}
