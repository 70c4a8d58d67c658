//! Cases for `attend`.

use super::graphs::{self, Sampling};
use super::trial::{Extent, coarse};
use super::{Depth, Shape, Size, Suite, Trial, WIDTHS};
use crate::error::Result;
use crate::ops::ScoreKind as Kind;
use crate::ops::{Attend, EdgeInput, Score};

const EDGE_FEATURES: usize = 3;
/// What the names of the cases for `attend_through` have in them.
pub const THROUGH: &str = "through a map";

#[derive(Clone, Copy, Debug)]
pub struct Variant {
    pub kind: Kind,
    pub sampling: Sampling,
    pub edges: bool,
    pub base: bool,
    pub dropout: bool,
    /// Logits in the hundreds, whose `exp` overflows.
    pub huge: bool,
}

impl Variant {
    /// The three low bits of `extras` ask for edge features, a base and dropout.
    pub fn new(kind: Kind, sampling: Sampling, extras: usize) -> Self {
        Self {
            kind,
            sampling,
            edges: extras & 1 > 0,
            base: extras & 2 > 0,
            dropout: extras & 4 > 0,
            huge: false,
        }
    }

    fn name(self) -> String {
        let extras =
            [(self.edges, " edges"), (self.base, " base"), (self.dropout, " dropout"), (self.huge, " huge")];
        let extras: String = extras.into_iter().filter_map(|(on, name)| on.then_some(name)).collect();
        format!("attend {:?}{extras} over {:?}", self.kind, self.sampling)
    }
}

pub const KINDS: [Kind; 6] =
    [Kind::Sum, Kind::Mean, Kind::Symmetric, Kind::Additive, Kind::Dynamic, Kind::Dot];

pub fn cases(suite: &mut Suite) {
    let thorough = suite.depth == Depth::Thorough;
    let mut add = |variant: Variant, size, width: usize| {
        let (heads, each) = WIDTHS[width % WIDTHS.len()];
        suite
            .add_one(&variant.name(), Shape { size, heads, width: heads * each }, move |t| check(t, variant));
    };
    for (at, kind) in KINDS.into_iter().enumerate() {
        add(Variant::new(kind, Sampling::Everything, 7), Size::Small, 0);
        if !thorough {
            continue;
        }
        // Every width meets every set of extras, and the samplings take turns.
        for width in 0..WIDTHS.len() {
            for extras in 0..8 {
                add(Variant::new(kind, Sampling::ALL[(1 + width + extras) % 7], extras), Size::Small, width);
            }
        }
        for extras in [0, 7] {
            add(Variant::new(kind, Sampling::All, extras), Size::Empty, 0);
            add(Variant::new(kind, Sampling::Isolated, extras), Size::Small, 0);
        }
        add(Variant::new(kind, Sampling::Everything, 7), Size::Large, at + 2);
        add(Variant::new(kind, Sampling::Hidden, 7), Size::Large, 0);
        add(Variant::new(kind, Sampling::All, 2), Size::Large, 4);
        if kind.has_softmax() {
            add(Variant::new(kind, Sampling::WholeOutput, 4), Size::Large, at);
            for (size, extras, width) in [(Size::Small, 0, 3), (Size::Small, 7, 0), (Size::Large, 2, 2)] {
                add(Variant { huge: true, ..Variant::new(kind, Sampling::All, extras) }, size, width);
            }
        }
    }
    for (at, kind) in
        KINDS.into_iter().enumerate().take(4).filter(|&(_, kind)| thorough || kind == Kind::Additive)
    {
        let small = (0..if thorough { WIDTHS.len() } else { 1 }).map(|width| (Size::Small, width));
        let others = [(Size::Large, at), (Size::Empty, 0)].into_iter().filter(|_| thorough);
        for (turn, (size, width)) in small.chain(others).enumerate() {
            let sampling = if size == Size::Small { Sampling::ALL[(at + turn) % 7] } else { Sampling::All };
            let (variant, (heads, each)) = (Variant::new(kind, sampling, 6 - 2 * (turn % 4)), WIDTHS[width]);
            let (name, cols) = (format!("{} {THROUGH}", variant.name()), [13, 72, 8][turn % 3]);
            suite.add_one(&name, Shape { size, heads, width: heads * each }, move |t| {
                through(t, variant, cols)
            });
        }
    }
}

/// What goes into a leaky ReLU is exact and never zero, so that no rounding can choose its slope.
pub fn arguments(t: &mut Trial, variant: Variant) -> Result<Attend> {
    let (graph, Shape { heads, width, .. }) = (graphs::graph(t.shape.size), t.shape);
    let (nodes, relations) = (graph.nodes(), graph.relations());
    let mut request = graphs::request(t, variant.sampling, 1);
    request.degrees = matches!(variant.kind, Kind::Sum | Kind::Symmetric);
    let block = graphs::sample(t, &request)?.blocks.remove(0);
    let [own, sources, segments] =
        [&block.own, &block.sources, &block.queries].map(|rows| Extent::Each(rows, nodes));

    let reach = if variant.huge { 64.0 } else { 1.0 };
    let off_grid = |x| coarse(x, 64.0) + 1.0 / 1024.0;
    let values = t.input_with("values", sources, width, |x| coarse(x, 64.0))?;
    let vectors = |t: &mut Trial| t.input_with("vectors", relations, width, |x| coarse(x, 4.0) * reach);
    let score = match variant.kind {
        Kind::Sum => Score::Sum,
        Kind::Mean => Score::Mean,
        Kind::Symmetric => Score::Symmetric,
        Kind::Additive => Score::Additive {
            queries: t.input_with("queries", segments, heads, off_grid)?,
            vectors: vectors(t)?,
        },
        Kind::Dynamic => Score::Dynamic {
            queries: t.input_with("queries", segments, width, off_grid)?,
            vectors: vectors(t)?,
        },
        Kind::Dot => Score::Dot {
            queries: t.input_with("queries", segments, width, |x| 2.0 * x * reach)?,
            keys: t.input("keys", sources, width)?,
        },
    };
    let edges = |t: &mut Trial| -> Result<_> {
        let features = t.features(graph.edge_ids as usize, EDGE_FEATURES, |x| coarse(x, 4.0))?;
        let weight = t.input_with("edge weight", relations * EDGE_FEATURES, width, |x| coarse(x, 16.0))?;
        Ok(EdgeInput { features, weight })
    };
    let edges = variant.edges.then(|| edges(t)).transpose()?;
    let base = variant.base.then(|| t.input("base", own, width)).transpose()?;
    Ok(Attend { block, heads, values, score, edges, base, dropout: t.dropout(variant.dropout) })
}

fn check(t: &mut Trial, variant: Variant) -> Result<()> {
    let attend = arguments(t, variant)?;
    let own = attend.block.own.clone();
    let attended = t.backend.attend(&mut t.tape, attend)?;
    if let Some(attention) = attended.attention {
        t.note("attention", t.backend.download(&attention)?.into_iter().map(f32::abs).collect());
        t.hold("attention", &attention)?;
    }
    t.check(attended.output, Extent::Each(&own, graphs::graph(t.shape.size).nodes()))
}

fn through(t: &mut Trial, variant: Variant, cols: usize) -> Result<()> {
    let (graph, width, attend) = (graphs::graph(t.shape.size), t.shape.width, arguments(t, variant)?);
    let values = t.input_with("level", graph.nodes(), cols, |x| coarse(x, 4.0))?;
    let weight = t.input_with("weight", graph.relations() * cols, width, |x| coarse(x, 8.0) / 2.0)?;
    let bias = variant.base.then(|| t.input_with("bias", graph.relations(), width, |x| coarse(x, 16.0)));
    let own = attend.block.own.clone();
    let output =
        t.backend.attend_through(&mut t.tape, Attend { values, ..attend }, weight, bias.transpose()?)?;
    t.check(output, Extent::Each(&own, graph.nodes()))
}
