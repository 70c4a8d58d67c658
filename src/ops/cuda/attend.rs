//! Attend-and-aggregate, on `kernels/attend.cu`.

use super::block::Edges;
use super::card::Card;
use super::dense::Dense;
use super::launch::{Record, args, argument, cells, team, vector};
use super::memory::Buffer;
use crate::error::Result;
use crate::ops::{Attend, Attended, Gradients, Handle, ScoreKind as Kind, Tape};
use crate::random::Dropout;

/// The kernels' `Attention`. What a kind of score lacks is null.
struct Attention {
    block: Handle,
    kind: Kind,
    heads: usize,
    values: Dense,
    keys: Dense,
    queries: Dense,
    vectors: Dense,
    features: Dense,
    feature_weight: Dense,
    source_terms: Buffer,
    weights: Dense,
    dropout: Dropout,
}

argument! {
    Attention: |a, packed| packed.record(args![
        *a.edges(), a.values, a.keys, a.queries, a.vectors, a.features, a.feature_weight, a.source_terms,
        a.weights, a.dropout, a.kind as u32, a.width(), a.heads, a.features.shape.cols,
    ]);
}

impl Card {
    pub fn attend(&self, tape: &mut Tape, attend: Attend) -> Result<Attended> {
        let Attend { block, heads, values, score, edges, base, dropout } = attend;
        let (kind, parts) = score.parts();
        let [keys, queries, vectors] = parts.map(|part| part.cloned());
        drop(score);
        let (features, feature_weight) = edges.map(|edges| (edges.features, edges.weight)).unzip();
        let [keys, queries, vectors, features, feature_weight, base] =
            [keys, queries, vectors, features, feature_weight, base].map(Dense::or_null);
        let mut a = Attention {
            weights: self.dense(block.edges.get::<Edges>().count(), heads)?,
            block: block.edges,
            kind,
            heads,
            values: values.into(),
            keys,
            queries,
            vectors,
            features,
            feature_weight,
            source_terms: Buffer::default(),
            dropout,
        };
        let output = a.forward(self, &base)?.tensor();
        let attention = a.has_softmax().then(|| a.weights.tensor());
        let vars = [&a.values, &a.keys, &a.queries, &a.vectors, &a.feature_weight, &base]
            .map(|input| input.shape.var);
        let (card, base) = (self.clone(), base.shape);
        let output = tape.record(output, &vars, move |dy, gradients| {
            let dy = Dense::from(dy);
            a.backward(&card, &dy, gradients)?;
            card.pass_on(gradients, &base, &dy, 1.0)
        });
        Ok(Attended { output, attention })
    }
}

impl Attention {
    fn edges(&self) -> &Edges {
        self.block.get()
    }

    fn width(&self) -> usize {
        self.values.shape.cols
    }

    fn run(&self) -> usize {
        self.width() / self.heads
    }

    fn has_softmax(&self) -> bool {
        self.kind.has_softmax()
    }

    fn has_features(&self) -> bool {
        self.features.shape.cols > 0
    }

    /// Whether a logit is one term per source plus one per segment, as in plain GAT.
    fn is_separable(&self) -> bool {
        self.kind == Kind::Additive && !self.has_features()
    }

    fn forward(&mut self, card: &Card, base: &Dense) -> Result<Dense> {
        let (width, run, heads, weights) = (self.width(), self.run(), self.heads, self.weights.shape.words());
        if self.is_separable() {
            self.source_terms = card.scale(&self.values, &self.edges().sources, &self.vectors, heads)?.values;
        } else if self.has_softmax() {
            card.launch("edge_logits", weights * team(run), args![*self, team(run)])?;
        } else {
            assert!(
                self.kind == Kind::Mean || !self.edges().segment_degree.is_null(),
                "the batch has no degrees"
            );
            card.launch("fixed_weights", weights, args![*self])?;
        }

        let Edges { by_segment, destinations, .. } = self.edges();
        let pieces = if by_segment.has_hubs() { by_segment.pieces() } else { 0 };
        let (partials, piece_tops) = (
            card.allocate_if(pieces > 0, pieces * width)?,
            card.allocate_if(pieces > 0, 2 * pieces * heads)?,
        );
        let hubs = Record(args![partials, false]);
        card.launch("aggregate_hubs", cells(pieces, width, run), args![*self, hubs, piece_tops])?;
        let out = if base.values.is_null() {
            card.dense(destinations, width)?
        } else {
            card.dense_over(base, destinations)?
        };
        let tops = card.allocate_if(self.has_softmax(), 2 * by_segment.lists.bound * heads)?;
        card.launch(
            "aggregate",
            cells(destinations.bound, width, run),
            args![*self, hubs, piece_tops, *base, out, tops],
        )?;
        if self.has_softmax() {
            card.launch("softmax_weights", weights, args![*self, tops])?;
        }
        self.source_terms = Buffer::default();
        Ok(out)
    }

    fn backward(&self, card: &Card, dy: &Dense, gradients: &mut Gradients) -> Result<()> {
        let (columns @ [width, run], weights) = ([self.width(), self.run()], self.weights.shape.words());
        let outgoing = self.edges().outgoing(card)?;
        // It holds the weights' gradients first.
        let dlogits = card.allocate_if(self.has_softmax(), weights)?;
        let mut pending = self.has_softmax();
        if let Some(dvalues) = card.gradient(gradients, &self.values.shape)? {
            let at_once = pending && !self.has_features() && team(run) == run / vector(run);
            let dweights = if at_once { dlogits.clone() } else { Buffer::default() };
            let arguments = args![*self, *outgoing, *dy, dvalues, dweights, team(run)];
            card.sum_lists("values_backward", &outgoing.by_source, columns, arguments)?;
            pending &= !at_once;
        }
        if pending {
            card.launch("weight_gradients", weights * team(run), args![*self, *dy, dlogits, team(run)])?;
        }
        if self.has_softmax() {
            let by_segment = &self.edges().by_segment;
            let means = card.dense(&by_segment.lists, self.heads)?;
            card.sum_lists(
                "mean_gradients",
                by_segment,
                [self.heads, 1],
                args![*self, dlogits, means.output()],
            )?;
            card.launch("logit_gradients", weights, args![*self, means, dlogits])?;
            self.score_backward(card, &dlogits, gradients)?;
        }
        if let Some(dweight) = card.gradient(gradients, &self.feature_weight.shape)? {
            let (columns, arguments) =
                ([self.features.shape.cols * width, run], args![*self, *outgoing, *dy, dlogits]);
            card.fold(
                &card.sum_slices("feature_weight_backward", &outgoing.by_relation, columns, arguments)?,
                &dweight,
            )?;
        }
        Ok(())
    }

    /// From the logits' gradients to those of what the logits were made from.
    fn score_backward(&self, card: &Card, dlogits: &Buffer, gradients: &mut Gradients) -> Result<()> {
        let (edges, heads, columns) = (self.edges(), self.heads, [self.width(), self.run()]);
        let (outgoing, by_segment) = (edges.outgoing(card)?, &edges.by_segment);
        if let Some(dqueries) = card.gradient(gradients, &self.queries.shape)? {
            if self.kind == Kind::Additive {
                let arguments = args![*by_segment, edges.segment_query, *dlogits, dqueries, heads];
                card.sum_lists("terms_backward", by_segment, [heads, 1], arguments)?;
            } else {
                card.sum_lists("queries_backward", by_segment, columns, args![*self, *dlogits, dqueries])?;
            }
        }
        if self.is_separable() {
            let dterms = card.dense(&edges.sources.total, heads)?;
            let arguments = args![outgoing.by_source, Buffer::default(), *dlogits, dterms.output(), heads];
            card.sum_lists("terms_backward", &outgoing.by_source, [heads, 1], arguments)?;
            return card.scale_backward(gradients, [&self.values, &self.vectors], &edges.sources, &dterms);
        }
        let senders = if self.kind == Kind::Dot { &self.keys } else { &self.values };
        if let Some(out) = card.gradient(gradients, &senders.shape)? {
            card.sum_lists(
                "senders_backward",
                &outgoing.by_source,
                columns,
                args![*self, *outgoing, *dlogits, out],
            )?;
        }
        let Some(dvectors) = card.gradient(gradients, &self.vectors.shape)? else { return Ok(()) };
        let arguments = args![*self, *outgoing, *dlogits];
        card.fold(&card.sum_slices("vectors_backward", &outgoing.by_relation, columns, arguments)?, &dvectors)
    }
}
