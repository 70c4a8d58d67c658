// Edge softmax and SpMM, fused, for every kind of score. Reference: `attend` in src/ops/burn.
// Layout: as `Attend` in src/ops/arguments.rs. All that is kept per edge is [edges, heads].
// Work: a thread per (destination or source, vector of columns), walking its edges; hubs are split.
// Determinism: see sums.cuh. Sums into sources walk the edges sorted by source, so need no atomics.
#include "block.cuh"
#include "random.cuh"
#include "sums.cuh"

constexpr float LEAK = 0.2f;

enum Score : u32 { SUM, MEAN, SYMMETRIC, ADDITIVE, DYNAMIC, DOT };

DEVICE float slope(float x) { return x > 0 ? 1.0f : LEAK; }

template <class V>
DEVICE V slopes(V x) {
    return V::of([&](int i) { return slope(x.at[i]); });
}

struct Edge {
    u32 at, source, segment, relation;
};

struct Attention {
    Block block;
    const float *values, *keys, *queries, *vectors;
    const float *features, *feature_weight;
    // [sources, heads]: vectors[r] · values[j]. With it, additive logits need no pass of their own.
    const float* source_terms;
    // [edges, heads]: the logits, then α. An additive α is negative where the leak applied.
    float* weights;
    Dropout dropout;
    Score score;
    u32 width, heads, feature_count;

    DEVICE u32 run() const { return width / heads; }
    DEVICE bool has_softmax() const { return score >= ADDITIVE; }
    DEVICE u64 cell(u32 row, u32 head) const { return u64(row) * heads + head; }
    DEVICE float kept(u32 edge, u32 head) const { return dropout.factor(edge * heads + head); }
    DEVICE float dropped_weight(u32 edge, u32 head) const {
        return fabsf(weights[cell(edge, head)]) * kept(edge, head);
    }
    DEVICE Edge edge(u32 at) const {
        const u32 segment = block.edge_segment[at];
        return {at, block.edge_source[at], segment, block.segment_relation[segment]};
    }

    template <class V>
    DEVICE V with_features(V sum, u32 edge, u32 relation, u32 col) const {
        if (feature_count == 0) return sum;
        const float* row = features + u64(block.edge_id[edge]) * feature_count;
#pragma unroll 1
        for (u32 f = 0; f < feature_count; f++)
            sum = sum + V::load(feature_weight, relation * feature_count + f, width, col) * row[f];
        return sum;
    }
    // An edge's row of `values` or `keys`.
    template <class V>
    DEVICE V sent(const float* table, Edge e, u32 col) const {
        return with_features(V::load(table, e.source, width, col), e.at, e.relation, col);
    }
    template <class V>
    DEVICE V query(Edge e, u32 col) const {
        return V::load(queries, block.segment_query[e.segment], width, col);
    }
    template <class V>
    DEVICE V vector(Edge e, u32 col) const {
        return V::load(vectors, e.relation, width, col);
    }
    // The gradient of an edge's logit with respect to what it sent, before any outer leak or scale.
    template <class V>
    DEVICE V logit_by_sent(Edge e, u32 col) const {
        if (score == DOT) return query<V>(e, col);
        if (score == ADDITIVE) return vector<V>(e, col);
        return vector<V>(e, col) * slopes(sent<V>(values, e, col) + query<V>(e, col));
    }
    // What `vectors` multiplies in an edge's logit.
    template <class V>
    DEVICE V logit_by_vector(Edge e, u32 col) const {
        if (score == ADDITIVE) return sent<V>(values, e, col);
        const V sum = sent<V>(values, e, col) + query<V>(e, col);
        return sum * slopes(sum);
    }

    DEVICE float query_term(u32 segment, u32 head) const {
        return score == ADDITIVE ? queries[cell(block.segment_query[segment], head)] : 0.0f;
    }
    // What is loaded for a logit, apart from its use so that several loads can be in flight.
    DEVICE float edge_term(u32 edge, u32 source, u32 head) const {
        return *(source_terms ? source_terms + cell(source, head) : weights + cell(edge, head));
    }
    DEVICE float logit(float edge_term, float query_term) const {
        const float sum = edge_term + query_term;
        return score == ADDITIVE ? sum * slope(sum) : sum;
    }
};

// Gives each team an (edge, head), and writes what body(edge, head) returns to out[edges, heads].
template <class Body>
DEVICE void for_each_weight(const Attention& a, Team team, float* out, Body body) {
    const u64 at = team.item() / a.heads;
    if (at >= a.block.edges.get()) return;
    const float value = body(a.edge(u32(at)), u32(team.item() - at * a.heads));
    if (team.lane() == 0) out[team.item()] = value;
}

KERNEL(fixed_weights, Attention a) {
    for_each_weight(a, {1}, a.weights, [&](Edge e, u32) {
        const float taken =
            float(a.block.segment_offsets[e.segment + 1] - a.block.segment_offsets[e.segment]);
        if (a.score == MEAN) return 1 / taken;
        const float degree = a.block.segment_degree[e.segment];
        return (a.score == SUM ? degree : sqrtf(degree / a.block.source_degree[e.source])) / taken;
    });
}

// Additive logits are left without their query and their leak.
KERNEL(edge_logits, Attention a, Team team) {
    for_each_weight(a, team, a.weights, [&](Edge e, u32 head) {
        const float sum = team.sum_over(a.run(), [&](auto zero, u32 within) {
            using V = decltype(zero);
            const u32 col = head * a.run() + within;
            if (a.score == DOT) return a.query<V>(e, col) * a.sent<V>(a.keys, e, col);
            return a.vector<V>(e, col) * a.logit_by_vector<V>(e, col);
        });
        return a.score == DOT ? sum / sqrtf(float(a.run())) : sum;
    });
}

// A softmax under way: Σ exp(logit - top) v and Σ exp(logit - top), where `top` is the largest logit yet.
template <class V>
struct Running {
    V sum;
    float top, total;

    DEVICE void raise(float to) {
        const float shrink = __expf(top - to);
        sum = sum * shrink, total *= shrink, top = to;
    }
};

template <class V>
DEVICE Running<V> aggregate_stretch(const Attention& a, Stretch s, u32 col) {
    const u32 head = col / a.run();
    const float query_term = a.query_term(s.list, head);
    Running<V> running = {V{}, LOWEST, 0};
#pragma unroll 1
    for (u32 first = s.from; first < s.to; first += BATCH) {
        u32 edges[BATCH];
        float weights[BATCH];
        V sent[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            edges[i] = min(first + i, s.to - 1);
            const u32 source = a.block.edge_source[edges[i]];
            weights[i] = a.edge_term(edges[i], source, head);
            sent[i] = V::load(a.values, source, a.width, col);
        }
        if (a.feature_count) {
#pragma unroll
            for (int i = 0; i < BATCH; i++)
                if (first + i < s.to)
                    sent[i] = a.with_features(sent[i], edges[i], a.block.segment_relation[s.list], col);
        }
        if (a.has_softmax()) {
            float top = running.top;
#pragma unroll
            for (int i = 0; i < BATCH; i++) top = fmaxf(top, weights[i] = a.logit(weights[i], query_term));
            running.raise(top);
#pragma unroll
            for (int i = 0; i < BATCH; i++) weights[i] = __expf(weights[i] - top);
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            if (first + i >= s.to) continue;
            running.total += weights[i];
            running.sum = running.sum + sent[i] * (weights[i] * a.kept(edges[i], head));
        }
    }
    return running;
}

// The first of `aggregate`'s two launches. Each piece leaves (top, total) per head in `piece_tops`.
KERNEL(aggregate_hubs, Attention a, Hubs hubs, float2* piece_tops) {
    for_each_cell(pieces_to(a.block.edges.get()), a.width, a.run(), [&](auto zero, u32 piece, u32 col) {
        const Stretch s = hubs.piece(a.block.by_segment(), piece);
        if (s.from == s.to) return;
        const auto running = aggregate_stretch<decltype(zero)>(a, s, col);
        running.sum.store(hubs.partials + u64(piece) * a.width + col);
        if (col % a.run() == 0) piece_tops[a.cell(piece, col / a.run())] = {running.top, running.total};
    });
}

// `out` may be `base`. With a softmax, each segment leaves (top, 1 / total) per head in `tops`.
KERNEL(aggregate, Attention a, Hubs hubs, const float2* piece_tops, const float* base, float* out,
       float2* tops) {
    for_each_cell(a.block.destinations.get(), a.width, a.run(), [&](auto zero, u32 dst, u32 col) {
        using V = decltype(zero);
        const u32 head = col / a.run(), last = a.block.dst_offsets[dst + 1];
        V sum = base ? V::load(base, dst, a.width, col) : zero;
        for (u32 segment = a.block.dst_offsets[dst]; segment < last; segment++) {
            const u32 from = a.block.segment_offsets[segment], end = a.block.segment_offsets[segment + 1];
            const u32 owned = hubs.owned_end(from, end);
            Running<V> running = aggregate_stretch<V>(a, {segment, from, owned}, col);
#pragma unroll 4
            for (u32 piece = owned / PIECE; piece < (owned < end ? pieces_to(end) : 0); piece++) {
                const float2 theirs = piece_tops[a.cell(piece, head)];
                running.raise(fmaxf(running.top, theirs.x));
                const float share = __expf(theirs.x - running.top);
                running.sum = running.sum + V::load(hubs.partials, piece, a.width, col) * share;
                running.total += theirs.y * share;
            }
            const float scale = a.has_softmax() ? 1 / running.total : 1.0f;
            sum = sum + running.sum * scale;
            if (a.has_softmax() && col == head * a.run()) tops[a.cell(segment, head)] = {running.top, scale};
        }
        sum.store(out + u64(dst) * a.width + col);
    });
}

KERNEL(softmax_weights, Attention a, const float2* tops) {
    for_each_weight(a, {1}, a.weights, [&](Edge e, u32 head) {
        const float logit = a.logit(a.edge_term(e.at, e.source, head), a.query_term(e.segment, head));
        const float2 top = tops[a.cell(e.segment, head)];
        const float weight = __expf(logit - top.x) * top.y;
        return a.score == ADDITIVE && logit <= 0 ? -weight : weight;
    });
}

// ---- Backward, in the order of launch. `dy` is the output's gradient. ----

// dvalues[j] = Σ dropout(α) dy[dst]. If a head's threads make a team, they have dy at hand for
// dweights = dy[dst] · values[j] too, which saves `weight_gradients` a second pass of random reads.
KERNEL(values_backward, Attention a, Outgoing outgoing, const float* dy, Output dvalues, float* dweights,
       Team team, Hubs hubs) {
    const auto sum = [&](auto zero, Stretch s, u32 col) {
        using V = decltype(zero);
        const u32 head = col / a.run();
        const V value = dweights ? V::load(a.values, s.list, a.width, col) : zero;
        V total = zero;
#pragma unroll 1
        for (u32 first = s.from; first < s.to; first += BATCH) {
            u32 edges[BATCH];
            float weights[BATCH];
            V gradients[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; i++) {
                const u32 k = min(first + i, s.to - 1);
                edges[i] = outgoing.by_source.items[k];
                weights[i] = a.weights[a.cell(edges[i], head)];
                gradients[i] = V::load(dy, outgoing.dst[k], a.width, col);
            }
#pragma unroll
            for (int i = 0; i < BATCH; i++) {
                if (first + i >= s.to) continue;
                const float kept = a.kept(edges[i], head);
                total = total + gradients[i] * (fabsf(weights[i]) * kept);
                if (!dweights) continue;
                const float product = team.sum((gradients[i] * value).sum());
                if (team.lane() == 0) dweights[a.cell(edges[i], head)] = product * kept;
            }
        }
        return total;
    };
    sum_lists(outgoing.by_source, hubs, a.width, a.run(), sum,
              [&](u32 source, u32 col, auto total) { dvalues.put(u64(source) * a.width + col, total); });
}

KERNEL(weight_gradients, Attention a, const float* dy, float* dweights, Team team) {
    for_each_weight(a, team, dweights, [&](Edge e, u32 head) {
        const u32 dst = a.block.segment_dst[e.segment];
        return a.kept(e.at, head) * team.sum_over(a.run(), [&](auto zero, u32 within) {
            using V = decltype(zero);
            const u32 col = head * a.run() + within;
            return V::load(dy, dst, a.width, col) * a.sent<V>(a.values, e, col);
        });
    });
}

// Σ α dα per (segment, head).
KERNEL(mean_gradients, Attention a, const float* dweights, Output means, Hubs hubs) {
    sum_terms(a.block.by_segment(), hubs, a.heads, 1, means, [&](auto zero, u32, u32 edge, u32 head) {
        return zero.all(fabsf(a.weights[a.cell(edge, head)]) * dweights[a.cell(edge, head)]);
    });
}

// Turns the weights' gradients into the logits', taken inside the outer leak or scale.
KERNEL(logit_gradients, Attention a, const float* means, float* gradients) {
    for_each_weight(a, {1}, gradients, [&](Edge e, u32 head) {
        const float weight = a.weights[a.cell(e.at, head)];
        const float outer = a.score == DOT ? 1 / sqrtf(float(a.run())) : slope(weight);
        return fabsf(weight) * (gradients[a.cell(e.at, head)] - means[a.cell(e.segment, head)]) * outer;
    });
}

// Additive scores: Σ dlogits per head, into each segment's query or each source's term.
KERNEL(terms_backward, Rows lists, const u32* places, const float* dlogits, Output out, u32 heads,
       Hubs hubs) {
    sum_lists(
        lists, hubs, heads, 1,
        [&](auto zero, Stretch s, u32 head) {
            using V = decltype(zero);
            return sum_range(s.from, s.to,
                             [&](u32 k) { return V::load(dlogits, lists.item(k), heads, head); });
        },
        [&](u32 list, u32 head, auto sum) {
            out.put(u64(places ? places[list] : list) * heads + head, sum);
        });
}

// Dynamic and dot scores.
KERNEL(queries_backward, Attention a, const float* dlogits, Output dqueries, Hubs hubs) {
    sum_lists(
        a.block.by_segment(), hubs, a.width, a.run(),
        [&](auto zero, Stretch s, u32 col) {
            using V = decltype(zero);
            return sum_range<2>(s.from, s.to, [&](u32 at) {
                const Edge e = {at, a.block.edge_source[at], s.list, a.block.segment_relation[s.list]};
                const V by_query = a.score == DOT ? a.sent<V>(a.keys, e, col) : a.logit_by_sent<V>(e, col);
                return by_query * dlogits[a.cell(at, col / a.run())];
            });
        },
        [&](u32 segment, u32 col, auto sum) {
            dqueries.put(u64(a.block.segment_query[segment]) * a.width + col, sum);
        });
}

// The logits' gradient with respect to the values or the keys.
KERNEL(senders_backward, Attention a, Outgoing outgoing, const float* dlogits, Output out, Hubs hubs) {
    sum_terms<2>(outgoing.by_source, hubs, a.width, a.run(), out, [&](auto zero, u32, u32 k, u32 col) {
        const Edge e = a.edge(outgoing.by_source.items[k]);
        return a.logit_by_sent<decltype(zero)>(e, col) * dlogits[a.cell(e.at, col / a.run())];
    });
}

KERNEL(vectors_backward, Attention a, Outgoing outgoing, const float* dlogits, Slices slices) {
    sum_slices<2>(outgoing.by_relation, slices, a.width, a.run(), [&](auto zero, u32, u32 k, u32 col) {
        const Edge e = a.edge(outgoing.by_relation.items[k]);
        return a.logit_by_vector<decltype(zero)>(e, col) * dlogits[a.cell(e.at, col / a.run())];
    });
}

// A relation's [features, width] is one row here.
KERNEL(feature_weight_backward, Attention a, Outgoing outgoing, const float* dy, const float* dlogits,
       Slices slices) {
    const u32 cells = a.feature_count * a.width;
    sum_slices<1>(outgoing.by_relation, slices, cells, a.run(), [&](auto zero, u32, u32 k, u32 cell) {
        using V = decltype(zero);
        const u32 col = cell % a.width, head = col / a.run();
        const Edge e = a.edge(outgoing.by_relation.items[k]);
        V sum = V::load(dy, outgoing.dst[k], a.width, col) * a.dropped_weight(e.at, head);
        if (a.has_softmax()) sum = sum + a.logit_by_sent<V>(e, col) * dlogits[a.cell(e.at, head)];
        return sum * a.features[u64(a.block.edge_id[e.at]) * a.feature_count + cell / a.width];
    });
}
