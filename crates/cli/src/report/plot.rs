//! Curves with error bands, as SVG.

use plotters::prelude::*;
use tallow_core::{Error, Result};

use super::{Axis, Bootstrap, Estimate, Group};

/// Tableau's ten colours. A plot shows at most this many groups.
pub const COLOURS: [RGBColor; 10] = [
    RGBColor(31, 119, 180),
    RGBColor(255, 127, 14),
    RGBColor(44, 160, 44),
    RGBColor(214, 39, 40),
    RGBColor(148, 103, 189),
    RGBColor(140, 86, 75),
    RGBColor(227, 119, 194),
    RGBColor(127, 127, 127),
    RGBColor(188, 189, 34),
    RGBColor(23, 190, 207),
];
/// The width and height of one plot.
pub const SIZE: (u32, u32) = (560, 340);
const FONT: (&str, u32) = ("sans-serif", 15);

/// A number in few characters, such as `250k` or `1.5e-4`.
fn tick(value: &f64) -> String {
    let trimmed = |value: f64| format!("{value:.4}").trim_end_matches('0').trim_end_matches('.').to_string();
    match value.abs() {
        size if size < 1e-14 => "0".into(),
        1e-2..1e4 => trimmed(*value),
        1e4..1e6 => trimmed(value / 1e3) + "k",
        1e6..1e10 => trimmed(value / 1e6) + "M",
        _ => format!("{:e}", format!("{value:.3e}").parse().unwrap_or(*value)),
    }
}

/// The corner with the fewest of `points`, which are fractions of the plot's width and height.
fn emptiest_corner(points: impl Iterator<Item = (f64, f64)> + Clone) -> SeriesLabelPosition {
    use SeriesLabelPosition::{LowerLeft, LowerRight, UpperLeft, UpperRight};
    let corners = [(LowerRight, 1.0, 0.0), (UpperLeft, 0.0, 1.0), (UpperRight, 1.0, 1.0), (LowerLeft, 0.0, 0.0)];
    let near = |x: f64, y: f64| points.clone().filter(|at| (at.0 - x).abs() < 0.3 && (at.1 - y).abs() < 0.33).count();
    corners.into_iter().min_by_key(|&(_, x, y)| near(x, y)).map_or(LowerRight, |(corner, ..)| corner)
}

/// Plots `tag` for the first groups, or returns `None` if none of them has it. With a `title`, the plot has its own legend.
pub fn plot(
    groups: &[Group],
    tag: &str,
    axis: Axis,
    title: Option<&str>,
    bootstrap: &mut Bootstrap,
) -> Result<Option<String>> {
    let shown = groups.iter().filter_map(|group| Some((group, *COLOURS.get(group.colour)?)));
    let curves: Vec<_> = shown.map(|(group, colour)| (group, colour, group.curve(tag, axis, bootstrap))).collect();
    let points = || curves.iter().flat_map(|(_, _, curve)| curve);
    let Some(end) = points().map(|(x, _)| *x).reduce(f64::max) else { return Ok(None) };
    let (low, high) = points()
        .fold((f64::MAX, f64::MIN), |(low, high), (_, y)| (low.min(y.low).min(y.mean), high.max(y.high).max(y.mean)));
    let margin = (0.04 * (high - low)).max(0.001 * high.abs()).max(1e-12);
    if !(high - low + 2.0 * margin + end).is_finite() {
        return Ok(None);
    }

    let mut svg = String::new();
    let draw = |svg: &mut String| -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
        let area = SVGBackend::with_string(svg, SIZE).into_drawing_area();
        area.fill(&WHITE)?;
        let mut builder = ChartBuilder::on(&area);
        title.into_iter().for_each(|title| _ = builder.caption(title, ("sans-serif", 18)));
        builder.margin(10).margin_right(24).x_label_area_size(42).y_label_area_size(58);
        let mut chart = builder.build_cartesian_2d(0.0..end.max(1e-3), low - margin..high + margin)?;
        let mut mesh = chart.configure_mesh();
        mesh.x_labels(7)
            .y_labels(7)
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .axis_style(BLACK.mix(0.5))
            .label_style(FONT);
        mesh.x_label_formatter(&tick)
            .y_label_formatter(&tick)
            .x_desc(["environment steps", "seconds of training"][axis as usize])
            .draw()?;
        for (group, colour, curve) in &curves {
            let edge = |side: fn(&Estimate) -> f64| curve.iter().map(move |(x, estimate)| (*x, side(estimate)));
            let band: Vec<_> = edge(|y| y.low).chain(edge(|y| y.high).rev()).collect();
            chart.draw_series([Polygon::new(band, colour.mix(0.16))])?;
            let line = LineSeries::new(edge(|y| y.mean), colour.stroke_width(2)).point_size(if curve.len() == 1 {
                3
            } else {
                0
            });
            chart
                .draw_series(line)?
                .label(&group.label)
                .legend(|(x, y)| PathElement::new([(x, y), (x + 18, y)], colour.stroke_width(3)));
        }
        if title.is_some() {
            let places = points().map(|(x, y)| (x / end, (y.mean - low) / (high - low)));
            let mut legend = chart.configure_series_labels();
            legend.position(emptiest_corner(places)).label_font(FONT).background_style(WHITE.mix(0.8)).draw()?;
        }
        area.present()
    };
    draw(&mut svg).map_err(Error::other)?;
    // plotters emits an empty circle for every point of a line.
    Ok(Some(svg.lines().filter(|line| !line.contains(r#" r="0" "#)).collect::<Vec<_>>().join("\n") + "\n"))
}
