//! The page's frame and its tables.
//!
//! Invariant: users' text enters a page only through `maud`, which escapes it, and never as a name, a
//! class or a style. The page has no script, and its policy forbids any script and any request.

use indexmap::IndexSet;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::task::Metrics;
use crate::text::printable;

/// The colours that style.css defines as `--c0` and on.
pub const COLOURS: usize = 9;

pub fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="generator" content="gnn";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (printable(title)) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { main { h1 { (text(title)) } (body) } }
        }
    };
    page.into_string()
}

/// Users' text, kept from reordering what stands beside it.
pub fn text(text: &str) -> Markup {
    html! { bdi title=[(text.len() > 16).then(|| printable(text))] { (printable(text)) } }
}

pub fn card(title: &str, body: Markup) -> Markup {
    html! { section { h2 { (title) } (body) } }
}

/// Cards side by side, where there is room. Empty ones take none.
pub fn cards(cards: impl IntoIterator<Item = Option<Markup>>) -> Markup {
    let cards: Vec<_> = cards.into_iter().flatten().collect();
    html! { @if !cards.is_empty() { .cards { @for card in cards { (card) } } } }
}

/// The style that gives the `at`th series its colour.
pub fn colour(at: usize) -> String {
    format!("color:var(--c{})", at % COLOURS)
}

pub fn swatch(colour: &str, name: &str) -> Markup {
    html! { i style=(colour) {} (text(name)) }
}

pub fn legend<'a>(entries: impl IntoIterator<Item = (String, &'a str)>) -> Markup {
    html! { ul.legend { @for (colour, name) in entries { li { (swatch(&colour, name)) } } } }
}

pub fn figure(value: Option<&f64>) -> String {
    match value {
        None => "–".into(),
        Some(value) if value.abs() >= 1e9 || (*value != 0.0 && value.abs() < 5e-5) => format!("{value:.2e}"),
        Some(value) => format!("{value:.*}", if value.abs() < 1000.0 { 4 } else { 0 }),
    }
}

/// With commas between the thousands.
pub fn count(count: impl TryInto<u64>) -> String {
    indicatif::HumanCount(count.try_into().unwrap_or(u64::MAX)).to_string()
}

pub struct Line<'a> {
    pub name: Markup,
    pub examples: Option<usize>,
    pub metrics: &'a Metrics,
    /// Whether it stands out.
    pub leads: bool,
}

impl<'a> Line<'a> {
    pub fn new(name: &str, metrics: &'a Metrics) -> Self {
        Self { name: text(name), examples: None, metrics, leads: false }
    }
}

/// A line for each, and a column for each metric. `main` comes first, with bars.
pub fn metrics_table(title: &str, main: &str, lines: &[Line]) -> Markup {
    let mut names: IndexSet<_> = lines.iter().flat_map(|line| line.metrics.keys()).collect();
    names.sort_by_key(|&name| name != main);
    let has_counts = lines.iter().any(|line| line.examples.is_some());
    let first = |line: &Line| names.first().and_then(|&name| line.metrics.get(name)).copied().unwrap_or(0.0);
    let longest = lines.iter().map(first).fold(f64::MIN_POSITIVE, f64::max);
    html! {
        .scroll { table {
            thead { tr {
                th { (title) }
                @if has_counts { th { "examples" } }
                @for name in &names { th { (text(name)) } }
            } }
            tbody { @for line in lines { tr.lead[line.leads] {
                th { (line.name) }
                @if has_counts { td { (line.examples.map(count).unwrap_or_default()) } }
                @for (at, &name) in names.iter().enumerate() {
                    @let bar = (at == 0).then(|| format!("--share:{:.3}", first(line).max(0.0) / longest));
                    td class=[bar.as_ref().map(|_| "bar")] style=[bar] { (figure(line.metrics.get(name))) }
                }
            } } }
        } }
    }
}

/// Text by row and column, under headings that are markup already.
pub fn text_table(headings: &[Markup], rows: impl IntoIterator<Item = (String, Vec<String>)>) -> Markup {
    html! {
        .scroll { table {
            @if !headings.is_empty() { thead { tr { @for heading in headings { th { (heading) } } } } }
            tbody { @for (name, cells) in rows { tr { th { (text(&name)) } @for cell in cells { td { (text(&cell)) } } } } }
        } }
    }
}
