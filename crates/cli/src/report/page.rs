//! The report as one HTML page or one image, which needs no other file. `maud` escapes every name.

use std::collections::BTreeSet;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use plotters::style::RGBColor;
use tallow_core::{Error, Result, check};

use super::plot::{COLOURS, SIZE, plot};
use super::{Axis, Bootstrap, COLUMNS, Group, Report};
use crate::tune::Journal;

const CURVE_RESAMPLES: usize = 500;
const SVG_COLUMNS: usize = 3;
const RETURNS: [(&str, &str); 2] =
    [("eval/mean_reward", "Evaluation return"), ("rollout/ep_rew_mean", "Training return")];
const STYLE: &str = "
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 1160px; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; margin: 1em 0; font-variant-numeric: tabular-nums }
th, td { padding: .3em .8em; border-bottom: 1px solid #ddd; text-align: right }
th:first-child, td:first-child { text-align: left; overflow-wrap: anywhere }
.key { display: inline-block; width: 1.4em; height: .35em; margin-right: .5em; vertical-align: middle }
.legend { position: sticky; top: 0; background: #fff; padding: .4em 0; margin: 0 } .legend > span { margin-right: 1.5em }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 440px), 1fr)); gap: 1em }
figure { margin: 0 } figcaption { font-weight: 600 } svg { width: 100%; height: auto }
.trials :is(th, td):is(:nth-child(2), :last-child) { text-align: left }
summary { cursor: pointer; margin: 1em 0 } .note { color: #666 }";

impl Report {
    fn legend(&self) -> String {
        let has_many = |group: &Group| group.runs.len() >= Bootstrap::MIN_RUNS;
        let band = if self.sections.values().flatten().any(has_many) {
            format!(
                "a 95% bootstrap interval where it has {} runs or more, and otherwise their range",
                Bootstrap::MIN_RUNS
            )
        } else {
            "their range, from the lowest to the highest".into()
        };
        format!(
            "Each figure is the interquartile mean over a group's runs. Its band is {band}. A single run's ± is a standard error."
        )
    }

    /// The whole report.
    pub fn to_html(&self) -> Result<String> {
        let mut bootstrap = Bootstrap::new(CURVE_RESAMPLES);
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head { meta charset="utf-8"; meta name="viewport" content="width=device-width"; title { "Tallow report" } style { (PreEscaped(STYLE)) } }
                body {
                    h1 { "Tallow report" }
                    p.note { (self.legend()) }
                    @for search in &self.searches { (trials(search)) }
                    @for (env, groups) in &self.sections { (section(env, groups, &mut bootstrap)?) }
                }
            }
        };
        Ok(page.into_string())
    }

    /// The logged scalar `tag` against steps, as an image with a plot for each environment.
    pub fn to_svg(&self, tag: &str) -> Result<String> {
        let caption = RETURNS.iter().find(|(known, _)| *known == tag).map_or(tag, |(_, caption)| caption);
        let (mut bootstrap, mut plots) = (Bootstrap::new(CURVE_RESAMPLES), Vec::new());
        for (env, groups) in &self.sections {
            plots.extend(plot(groups, tag, Axis::Steps, Some(&format!("{env}: {caption}")), &mut bootstrap)?);
        }
        if plots.is_empty() {
            let runs = self.sections.values().flatten().flat_map(|group| &group.runs);
            return Err(check::unknown(
                "logged scalar",
                tag,
                runs.flat_map(|run| run.series.keys()).map(String::as_str),
            ));
        }
        let ((width, height), columns) = (SIZE, plots.len().min(SVG_COLUMNS) as u32);
        let (whole_width, whole_height) = (width * columns, height * (plots.len() as u32).div_ceil(columns));
        let image = html! {
            svg xmlns="http://www.w3.org/2000/svg" width=(whole_width) height=(whole_height) viewBox={ "0 0 " (whole_width) " " (whole_height) } {
                @for (index, plot) in (0..).zip(plots) {
                    g transform={ "translate(" (index % columns * width) "," (index / columns * height) ")" } { (PreEscaped(plot)) }
                }
            }
        };
        Ok(image.into_string() + "\n")
    }
}

fn key(group: &Group) -> Markup {
    html! { @if let Some(RGBColor(red, green, blue)) = COLOURS.get(group.colour) { span.key style={ "background: rgb(" (red) "," (green) "," (blue) ")" } {} } }
}

fn trials(search: &Journal) -> Markup {
    let name = |key| search.base.get(key).and_then(toml::Value::as_str).unwrap_or_default();
    html! {
        section {
            h2 { "Trials of " (name("algorithm")) " on " (name("env")) }
            p.note { "Scores are the last policy's mean return. Those on fresh seeds played no part in the search." }
            table.trials {
                tr { @for heading in Journal::COLUMNS { th { (heading) } } }
                @for row in search.rows() { tr { @for cell in row { td { (cell) } } } }
            }
        }
    }
}

fn section(env: &str, groups: &[Group], bootstrap: &mut Bootstrap) -> Result<Markup> {
    let mut figure = |tag: &str, caption: &str, axis| {
        let svg = plot(groups, tag, axis, None, bootstrap)?;
        Ok::<_, Error>(html! { @if let Some(svg) = svg { figure { figcaption { (caption) } (PreEscaped(svg)) } } })
    };
    let tags: BTreeSet<_> = groups.iter().flat_map(|group| &group.runs).flat_map(|run| run.series.keys()).collect();
    Ok(html! {
        section {
            h2 { (env) }
            table {
                tr { @for heading in &COLUMNS[1..] { th { (heading) } } }
                @for group in groups {
                    @let row = group.row(env);
                    tr { td { (key(group)) (row[1]) } @for cell in &row[2..] { td { (cell) } } }
                }
            }
            @if groups.len() > COLOURS.len() { p.note { "The plots show the best " (COLOURS.len()) " of these " (groups.len()) " groups." } }
            p.legend { @for group in groups.iter().take(COLOURS.len()) { span { (key(group)) (group.label) } " " } }
            .plots { @for (tag, caption) in RETURNS { @for axis in [Axis::Steps, Axis::Seconds] { (figure(tag, caption, axis)?) } } }
            details {
                summary { "Every other logged scalar" }
                .plots { @for tag in tags { @if RETURNS.iter().all(|(shown, _)| shown != tag) { (figure(tag, tag, Axis::Steps)?) } } }
            }
        }
    })
}
