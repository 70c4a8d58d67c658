//! An explanation as SVG: its edges as a graph, and below that as a list with bars.

use indexmap::IndexSet;
use maud::{Markup, html};

use crate::serve::{Explanation, Influence, Node};
use crate::text::printable;

const WIDTH: f64 = 900.0;
/// The box that the nodes' centres lie in: left, top, width and height.
const FRAME: [f64; 4] = [110.0, 105.0, 680.0, 360.0];
const LIST_TOP: f64 = 545.0;
const LINE: f64 = 22.0;
const RADIUS: f64 = 8.0;
const FOR: &str = "#1f6fb2";
const AGAINST: &str = "#d1600f";
const INK: &str = "#1b1f24";
const FAINT: &str = "#b4bac2";

type Point = [f64; 2];

/// Text that XML can hold, cut to fit.
fn fit(text: &str, most: usize) -> String {
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    if text.chars().count() > most { text.chars().take(most - 1).chain(['…']).collect() } else { text }
}

fn short(x: f64) -> String {
    format!("{x:.1}")
}

pub fn draw(found: &Explanation, headline: &[String; 2]) -> String {
    let mut nodes: IndexSet<Node> = found.subjects.iter().cloned().collect();
    let mut number = |ends: [Node; 2]| ends.map(|node| nodes.insert_full(node).0);
    let listed: Vec<_> = found.edges.iter().map(|own| number(own.edge.ends())).collect();
    let asked = found.edge.as_ref().map(|edge| number(edge.ends()));
    let context: Vec<_> = found.context.iter().cloned().map(number).collect();
    let places = layout(nodes.len(), listed.iter().chain(&asked).chain(&context));

    let most = found.edges.iter().map(|own| own.drop.abs()).fold(f64::MIN_POSITIVE, f64::max);
    let has_types = nodes.iter().any(|node| node.node_type != nodes[0].node_type);
    let name =
        |node: &Node| if has_types { format!("{} {}", node.node_type, node.id) } else { node.id.clone() };
    // Edges between the same two nodes bend apart.
    let curve = |at: usize| {
        let [src, dst] = listed[at];
        let twins = listed[..at]
            .iter()
            .chain(&asked)
            .filter(|&&other| other == [src, dst] || other == [dst, src])
            .count();
        let bend = 36.0 * twins.div_ceil(2) as f64 * if (twins % 2 == 0) == (src < dst) { 1.0 } else { -1.0 };
        Curve::new(places[src], places[dst], bend)
    };
    // A name goes on the side that its node's edges leave clearer.
    let is_free_below = |at: usize| {
        let own = listed.iter().chain(&asked).filter(|ends| ends.contains(&at) && ends[0] != ends[1]);
        let slope = |ends: &[usize; 2]| {
            let [dx, dy] = [0, 1].map(|axis| places[ends[0] + ends[1] - at][axis] - places[at][axis]);
            dy / dx.hypot(dy)
        };
        own.map(slope).sum::<f64>() <= 0.0
    };
    let height = LIST_TOP + LINE * (found.edges.len() as f64 + 2.5);
    let picture = html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(WIDTH) height=(height) viewBox={ "0 0 " (WIDTH) " " (height) }
            font-family="sans-serif" font-size="12" fill=(INK) role="img" {
            title { (fit(&headline[0], 400)) }
            defs { @for colour in [FOR, AGAINST] {
                marker id=(&colour[1..]) viewBox="0 0 10 10" refX="3" refY="5" markerWidth="14" markerHeight="14"
                    markerUnits="userSpaceOnUse" orient="auto" { path d="M0 0L10 5L0 10z" fill=(colour) {} }
            } }
            rect width="100%" height="100%" fill="white" {}
            text x="20" y="30" font-size="16" font-weight="bold" { (fit(&headline[0], 90)) }
            text x="20" y="52" { (headline[1]) }
            g fill="none" {
                @for &[a, b] in &context { path d=(Curve::straight(places[a], places[b])) stroke=(FAINT) {} }
                @if let Some([a, b]) = asked {
                    path d=(Curve::straight(places[a], places[b])) stroke=(INK) stroke-width="2" stroke-dasharray="6 5" {}
                }
                @for (at, own) in found.edges.iter().enumerate() {
                    path d=(curve(at).path(!own.edge.undirected)) stroke=(colour(own))
                        stroke-width=(short(1.2 + 5.0 * own.drop.abs() / most))
                        marker-end=[(!own.edge.undirected).then(|| format!("url({})", colour(own)))] {}
                }
            }
            @for (at, (node, [x, y])) in nodes.iter().zip(&places).enumerate() {
                @let is_subject = found.subjects.contains(node);
                circle cx=(short(*x)) cy=(short(*y)) r=(RADIUS) stroke=(INK) fill=(if is_subject { INK } else { "white" }) {
                    title { (fit(&name(node), 400)) }
                }
                text x=(short(*x)) y=(short(y + if is_free_below(at) { RADIUS + 14.0 } else { -RADIUS - 6.0 })) text-anchor="middle" stroke="white" stroke-width="3"
                    paint-order="stroke" font-weight=[is_subject.then_some("bold")] { (fit(&name(node), 28)) }
            }
            @for (at, own) in found.edges.iter().enumerate() { (badge(at, own, curve(at).at(0.5))) }
            (list(found, most))
        }
    };
    picture.into_string() + "\n"
}

fn colour(edge: &Influence) -> &'static str {
    if edge.drop >= 0.0 { FOR } else { AGAINST }
}

fn badge(at: usize, edge: &Influence, [x, y]: Point) -> Markup {
    html! {
        circle cx=(short(x)) cy=(short(y)) r="9" fill=(colour(edge)) stroke="white" {}
        text x=(short(x)) y=(short(y + 3.5)) text-anchor="middle" font-size="10" fill="white" { (at + 1) }
    }
}

fn list(found: &Explanation, most: f64) -> Markup {
    const ZERO: f64 = 790.0;
    let texts = |y: f64, cells: [&str; 5]| {
        html! {
            @for (x, cell) in [46, 235, 375].into_iter().zip(cells) { text x=(x) y=(y) { (fit(cell, if x == 235 { 19 } else { 26 })) } }
            @for (x, cell) in [620, 690].into_iter().zip(&cells[3..]) { text x=(x) y=(y) text-anchor="end" { (cell) } }
        }
    };
    let end = LIST_TOP + LINE * (found.edges.len() as f64 + 1.5);
    html! {
        g font-weight="bold" { (texts(LIST_TOP, ["src", "relation", "dst", "attention", "drop"])) }
        @for (at, own) in found.edges.iter().enumerate() {
            @let (y, length) = (LIST_TOP + LINE * (at + 1) as f64, 90.0 * own.drop / most);
            @let attention = own.attention.map_or("-".into(), |weight| format!("{weight:.3}"));
            (badge(at, own, [29.0, y - 4.0]))
            (texts(y, [&own.edge.src, &own.edge.relation, &own.edge.dst, &attention, &format!("{:.4}", own.drop)]))
            rect x=(short(ZERO + length.min(0.0))) y=(y - 11.0) width=(short(length.abs())) height="14" fill=(colour(own)) {}
        }
        path d={ "M" (ZERO) " " (LIST_TOP + 6.0) "V" (end - LINE) } stroke=(FAINT) {}
        text x="20" y=(end) {
            tspan fill=(FOR) { "Blue edges raise the prediction" } ", " tspan fill=(AGAINST) { "orange ones lower it" }
            ". Grey ones show the way to it; black is what is predicted."
        }
    }
}

/// A cubic Bézier curve.
struct Curve([Point; 4]);

impl Curve {
    fn straight(from: Point, to: Point) -> String {
        Self::new(from, to, 0.0).path(false)
    }

    fn new(from: Point, to: Point, bend: f64) -> Self {
        let [dx, dy] = [to[0] - from[0], to[1] - from[1]];
        if from == to {
            let size = 45.0 + bend.abs() / 2.0;
            return Self([from, [from[0] - size, from[1] - size], [from[0] + size, from[1] - size], to]);
        }
        let aside = bend / dx.hypot(dy);
        let via = |t: f64| [from[0] + t * dx - aside * dy, from[1] + t * dy + aside * dx];
        Self([from, via(1.0 / 3.0), via(2.0 / 3.0), to])
    }

    fn at(&self, t: f64) -> Point {
        let weights = [(1.0 - t).powi(3), 3.0 * t * (1.0 - t).powi(2), 3.0 * t * t * (1.0 - t), t.powi(3)];
        [0, 1].map(|axis| self.0.iter().zip(weights).map(|(point, weight)| weight * point[axis]).sum())
    }

    /// With `arrow`, it stops short enough for the head to touch the node.
    fn path(&self, arrow: bool) -> String {
        let [start, first, last, mut end] = self.0;
        let [dx, dy] = [last[0] - end[0], last[1] - end[1]];
        let back = if arrow { f64::min((RADIUS + 10.0) / dx.hypot(dy), 0.9) } else { 0.0 };
        end = [end[0] + back * dx, end[1] + back * dy];
        let [start, first, last, end] = [start, first, last, end].map(|[x, y]| format!("{x:.1} {y:.1}"));
        format!("M{start}C{first} {last} {end}")
    }
}

/// Places whose distances match those in the graph (stress majorisation; Gansner et al., 2004).
fn layout<'a>(count: usize, edges: impl Iterator<Item = &'a [usize; 2]>) -> Vec<Point> {
    /// Parts that no drawn edge joins are this many edges apart.
    const APART: f64 = 3.0;
    let mut hops = vec![vec![f64::INFINITY; count]; count];
    edges.for_each(|&[a, b]| (hops[a][b], hops[b][a]) = (1.0, 1.0));
    for via in 0..count {
        let onward = hops[via].clone();
        for row in &mut hops {
            let first = row[via];
            row.iter_mut().zip(&onward).for_each(|(hops, rest)| *hops = hops.min(first + rest));
        }
    }
    hops.iter_mut().flatten().filter(|hops| hops.is_infinite()).for_each(|hops| *hops = APART);

    // A sunflower's spiral to start from, so that no two nodes coincide.
    let spiral = |at: f64| [at.sqrt() * (2.4 * at).cos(), at.sqrt() * (2.4 * at).sin()];
    let mut places: Vec<_> = (0..count).map(|at| spiral(at as f64)).collect();
    for own in (0..count).cycle().take(if count > 1 { 300 * count } else { 0 }) {
        let (mut sum, mut total) = ([0.0; 2], 0.0);
        for (other, &hops) in hops[own].iter().enumerate().filter(|&(other, _)| other != own) {
            let away = [0, 1].map(|axis| places[own][axis] - places[other][axis]);
            let (stretch, weight) = (hops / away[0].hypot(away[1]).max(1e-9), hops.powi(-2));
            sum = [0, 1].map(|axis| sum[axis] + weight * (places[other][axis] + stretch * away[axis]));
            total += weight;
        }
        places[own] = sum.map(|sum| sum / total);
    }

    // The longest way across lies flat, and both axes fill the frame.
    let centre = [0, 1].map(|axis| places.iter().map(|place| place[axis]).sum::<f64>() / count as f64);
    let moment =
        |a: usize, b: usize| places.iter().map(|p| (p[a] - centre[a]) * (p[b] - centre[b])).sum::<f64>();
    let (sin, cos) = ((2.0 * moment(0, 1)).atan2(moment(0, 0) - moment(1, 1)) / 2.0).sin_cos();
    places.iter_mut().for_each(|[x, y]| (*x, *y) = (cos * *x + sin * *y, cos * *y - sin * *x));
    for axis in 0..2 {
        let (low, high) =
            places.iter().fold((f64::MAX, f64::MIN), |(low, high), p| (low.min(p[axis]), high.max(p[axis])));
        let scale = FRAME[axis + 2] / (high - low).max(2.0);
        places.iter_mut().for_each(|p| {
            p[axis] = FRAME[axis] + FRAME[axis + 2] / 2.0 + scale * (p[axis] - low.midpoint(high))
        });
    }
    places
}
