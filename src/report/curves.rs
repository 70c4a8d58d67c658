//! The training curves.

use maud::{Markup, html};

use super::html::{card, cards, colour, figure, legend};
use super::subject::Subject;
use crate::config::TaskKind;
use crate::run::Row;
use crate::task::is_better;
use crate::text::printable;

const SIZE: [f64; 2] = [520.0, 210.0];
/// The plot's edges, from its origin.
const X: [f64; 2] = [48.0, 508.0];
const Y: [f64; 2] = [176.0, 10.0];
/// More than the plot has pixels for.
const MOST_POINTS: usize = 500;

/// A run's or a fold's rows. Those of one name share a colour.
pub struct Series<'a> {
    pub name: &'a str,
    pub colour: usize,
    pub rows: &'a [Row],
}

/// With the metric of `subject`.
pub fn curves(series: &[Series], subject: &Subject) -> Markup {
    let metric = subject.metric();
    let loss = chart("Training loss", series, |row| Some(row.loss), None);
    let title = format!("Validation {}", printable(metric));
    let valid = chart(&title, series, |row| row.valid.get(metric).copied(), Some(metric));
    let note = html! {
        @if subject.config.task.kind == TaskKind::Link {
            p { small { "It can lie below the final figure, as it counts the test edges as unknown." } }
        }
    };
    cards([
        loss.map(|chart| card("Training loss", chart)),
        valid.map(|chart| card(&title, html! { (chart) (note) })),
    ])
}

/// With a `metric`, each line's best point is marked.
fn chart(
    title: &str,
    series: &[Series],
    value: impl Fn(&Row) -> Option<f64>,
    metric: Option<&str>,
) -> Option<Markup> {
    let point = |row: &Row| Some([row.epoch as f64, value(row).filter(|value| value.is_finite())?]);
    let lines: Vec<Vec<_>> = series.iter().map(|own| own.rows.iter().filter_map(point).collect()).collect();
    let x = Scale::new(lines.iter().flatten().map(|point| point[0]).chain([0.0]), 1.0, X)?;
    let y = Scale::new(lines.iter().flatten().map(|point| point[1]), 0.0, Y)?;
    let mut names: Vec<_> = series.iter().map(|own| (colour(own.colour), own.name)).collect();
    names.dedup();
    let path = |line: &[[f64; 2]]| {
        let kept = line.iter().step_by(line.len().div_ceil(MOST_POINTS).max(1)).chain(line.last());
        kept.map(|point| format!("{},{} ", x.place(point[0]), y.place(point[1]))).collect::<String>()
    };
    let marked = |line: &[[f64; 2]]| match metric {
        Some(metric) => line.iter().copied().reduce(|a, b| if is_better(metric, b[1], a[1]) { b } else { a }),
        None => line.first().copied().filter(|_| line.len() == 1),
    };
    let body = html! {
        svg viewBox=(format!("0 0 {} {}", SIZE[0], SIZE[1])) role="img" aria-label=(title) {
            @for (at, label) in y.ticks() {
                line x1=(X[0]) x2=(X[1]) y1=(at) y2=(at) {}
                text x=(X[0] - 7.0) y=(at) dy="4" text-anchor="end" { (label) }
            }
            @for (at, label) in x.ticks() { text x=(at) y=(Y[0] + 16.0) text-anchor="middle" { (label) } }
            text x=((X[0] + X[1]) / 2.0) y=(SIZE[1] - 3.0) text-anchor="middle" { "epoch" }
            @for (own, line) in series.iter().zip(&lines) {
                g style=(colour(own.colour)) {
                    polyline points=(path(line)) { title { (printable(own.name)) } }
                    @if let Some([epoch, value]) = marked(line) {
                        circle.best cx=(x.place(epoch)) cy=(y.place(value)) r="5" {
                            title { (figure(Some(&value))) " at epoch " (epoch) }
                        }
                    }
                }
            }
        }
        @if names.len() > 1 { (legend(names)) }
    };
    Some(body)
}

/// An axis that ends on round numbers.
struct Scale {
    /// The ends, in steps.
    ends: [f64; 2],
    step: f64,
    pixels: [f64; 2],
}

impl Scale {
    fn new(values: impl Iterator<Item = f64> + Clone, least_step: f64, pixels: [f64; 2]) -> Option<Self> {
        let (low, high) = (values.clone().reduce(f64::min)?, values.reduce(f64::max)?);
        let rough = ((high - low) / 5.0).max(high.abs() * 1e-3).max(1e-9);
        let unit = 10f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().find(|times| times * unit >= rough).unwrap_or(10.0) * unit;
        let step = step.max(least_step);
        let first = (low / step).floor();
        Some(Self { ends: [first, (high / step).ceil().max(first + 1.0)], step, pixels })
    }

    fn place(&self, value: f64) -> String {
        let share = (value / self.step - self.ends[0]) / (self.ends[1] - self.ends[0]);
        format!("{:.1}", self.pixels[0] + share * (self.pixels[1] - self.pixels[0]))
    }

    /// Each tick's place and label.
    fn ticks(&self) -> impl Iterator<Item = (String, String)> {
        let decimals = (-self.step.log10()).ceil().max(0.0) as usize;
        (self.ends[0] as i64..=self.ends[1] as i64).map(move |tick| {
            let value = tick as f64 * self.step;
            let label = format!("{value:.decimals$}");
            (self.place(value), if label.len() > 6 { format!("{:e}", value as f32) } else { label })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_cover_even_a_flat_line() {
        let labels = |values: [f64; 2]| {
            let scale = Scale::new(values.into_iter(), 0.0, Y).unwrap();
            scale.ticks().map(|(_, label)| label).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(labels([0.13, 0.52]), "0.1 0.2 0.3 0.4 0.5 0.6");
        assert_eq!(labels([1.0, 1.0]), "1.000 1.001");
        assert_eq!(labels([-2e6, 5e6]), "-2e6 0 2e6 4e6 6e6");
    }
}
