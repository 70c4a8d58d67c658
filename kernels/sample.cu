// Neighbours and negatives, drawn on the card. Reference: `sample::sample`, whose batch this builds exactly.
// Layout: a *slot* is one pick of one segment, before hidden and dropped edges are left out. Whatever a hop
//   reaches is marked in bit sets, and a member's rank in its set is its number in the block.
// Work: a thread per slot, so a hub is spread like any other edges.
// Determinism: the only atomics set bits or add whole numbers, and their order does not show.
#include "block.cuh"
#include "random.cuh"

constexpr u32 LOOP = 0;

struct alignas(8) Entry {
    u32 source, id;
};

// An `Adjacency`. There are as many sources as segments.
struct Graph {
    const u32 *types, *node_offsets, *segment_relation, *segment_offsets;
    const Entry* entries;
    const u32 *source_offsets, *source_node, *source_segment;
    // Each segment's place in order of (relation, node), and where each relation starts in that order.
    const u32 *segment_order, *order_offsets;
    u32 type_count, relations, nodes, segments, edge_ids;
};

// Part of an array of bits. `before` holds the running count of members ahead of each word.
struct BitSet {
    u32* words;
    const u32* before;

    DEVICE void insert(u32 member) const {
        const u32 bit = 1u << member % 32;
        // Looking first keeps a hub's edges from queueing at one word. A stale look only costs an atomic.
        if (!(__ldcg(words + member / 32) & bit)) atomicOr(words + member / 32, bit);
    }
    DEVICE bool contains(u32 number) const { return words[number / 32] >> number % 32 & 1; }
    DEVICE u32 rank(u32 number) const {
        return before[number / 32] - before[0] + __popc(words[number / 32] & ((1u << number % 32) - 1));
    }
    // Calls visit(rank, member) for one word's members.
    template <class Visit>
    DEVICE void list(u32 word, Visit visit) const {
        u32 rank = before[word] - before[0];
        for (u32 rest = words[word]; rest; rest &= rest - 1) visit(rank++, word * 32 + __ffs(rest) - 1);
    }
};

// Which edges a request may see.
struct View {
    Graph graph;
    BitSet hidden;
    Dropout dropout;
    u32 horizon;

    // How many of a segment's edges lie before the horizon.
    DEVICE u32 past(u32 segment) const {
        const u32 start = graph.segment_offsets[segment], all = graph.segment_offsets[segment + 1] - start;
        if (horizon >= graph.edge_ids) return all;
        return first_that(all, [&](u32 at) { return graph.entries[start + at].id >= horizon; });
    }
    DEVICE bool filters() const { return hidden.words || dropout.threshold; }
    DEVICE bool visible(u32 id) const {
        return id == LOOP || (!(hidden.words && hidden.contains(id)) && dropout.keeps(id));
    }
};

KERNEL(mark_members, const u32* members, u32 count, u32 bound, BitSet set) {
    const u64 i = thread_index();
    if (i < count && members[i] < bound) set.insert(members[i]);
}

// `answers` holds (answer, start, end) for each. Without `top`, every node is in the top level.
KERNEL(draw_candidates, const u32* answers, u32 total, u32 each, Key key, u32* candidates, BitSet top) {
    if (thread_index() >= total) return;
    const u32 i = u32(thread_index());
    const u32* mine = answers + u64(i / each) * 3;
    u32 node = mine[0];
    if (i % each) {
        const u32 drawn = mine[1] + key.below(i, mine[2] - mine[1] - 1);
        node = min(drawn + (drawn >= node), mine[2] - 1);
    }
    candidates[i] = node;
    if (top.words) top.insert(node);
}

// Turns the seeds and candidates into their rows, and lists the level.
KERNEL(number_top, BitSet top, u32 nodes, u32* seeds, u32 seed_count, u32* candidates, u32 candidate_count,
       u32* level) {
    const u64 i = thread_index();
    if (i < seed_count) seeds[i] = top.rank(seeds[i]);
    if (i < candidate_count) candidates[i] = top.rank(candidates[i]);
    if (i <= nodes / 32) top.list(u32(i), [&](u32 rank, u32 node) { level[rank] = node; });
}

struct Slot {
    u32 dst, segment, entry;
    // The first slot of the same segment.
    u32 first;
};

struct Hop {
    View view;
    Rows level;
    // Where each destination's slots start.
    u32* slot_offsets;
    Slot* slots;
    // `below` is null if the lower level is the whole graph.
    BitSet segments, queries, sources, below, visible;
    Key key;
    u32 fanout;

    DEVICE u32 slot_count() const { return slot_offsets[level.total.get()]; }
    DEVICE u32 row_of(u32 node) const { return below.words ? below.rank(node) : node; }
};

KERNEL(count_slots, Hop hop) {
    if (thread_index() >= hop.level.total.get()) return;
    const u32 dst = u32(thread_index()), node = hop.level.item(dst);
    const u32* offsets = hop.view.graph.node_offsets;
    u32 slots = 0;
    for (u32 segment = offsets[node]; segment < offsets[node + 1]; segment++)
        slots += min(hop.view.past(segment), hop.fanout);
    hop.slot_offsets[dst] = slots;
    if (hop.below.words) hop.below.insert(node);
}

// `picks` of src/sample/block.rs, for one pick.
DEVICE u32 pick_position(Key key, u32 length, u32 count, u32 pick) {
    const u32 start = u32(u64(pick) * length / count), end = u32(u64(pick + 1) * length / count);
    const u64 at = u64(start) + key.below(pick, end - start) + key.below(count, length);
    return u32(at >= length ? at - length : at);
}

KERNEL(pick_edges, Hop hop) {
    const Graph& graph = hop.view.graph;
    const u32 slot = u32(thread_index());
    bool visible = false;
    if (thread_index() < hop.slot_count()) {
        const u32 dst =
            first_that(hop.level.total.get(), [&](u32 i) { return hop.slot_offsets[i + 1] > slot; });
        u32 segment = graph.node_offsets[hop.level.item(dst)], pick = slot - hop.slot_offsets[dst], past;
        for (; past = hop.view.past(segment), pick >= min(past, hop.fanout); segment++)
            pick -= min(past, hop.fanout);
        const u32 at =
            graph.segment_offsets[segment] +
            (past > hop.fanout ? pick_position(hop.key.with(segment), past, hop.fanout, pick) : pick);
        hop.slots[slot] = {dst, segment, at, slot - pick};
        const Entry entry = graph.entries[at];
        visible = hop.view.visible(entry.id);
        if (visible) {
            hop.segments.insert(segment);
            hop.queries.insert(graph.segment_order[segment]);
            hop.sources.insert(entry.source);
            if (hop.below.words) hop.below.insert(graph.source_node[entry.source]);
        }
    }
    const u32 word = __ballot_sync(ALL_LANES, visible);
    if (word && threadIdx.x % WARP == 0) hop.visible.words[slot / 32] = word;
}

struct List {
    u32 *offsets, *items;
};

// `counts` gets the numbers of segments, edges, sources and nodes below. The degrees are left as the
// graph's segments, for `count_degrees`.
KERNEL(write_block, Hop hop, Block block, List own, List sources, List queries, u32* below, u32* counts) {
    const Graph& graph = hop.view.graph;
    const u32 i = u32(thread_index()), destinations = hop.level.total.get();
    if (i < hop.slot_count() && hop.visible.contains(i)) {
        const Slot slot = hop.slots[i];
        const Entry entry = graph.entries[slot.entry];
        const u32 edge = hop.visible.rank(i), segment = hop.segments.rank(slot.segment);
        block.edge_source[edge] = hop.sources.rank(entry.source);
        block.edge_segment[edge] = segment;
        block.edge_id[edge] = entry.id;
        if (edge == hop.visible.rank(slot.first)) {
            const u32 query = hop.queries.rank(graph.segment_order[slot.segment]);
            block.segment_offsets[segment] = edge;
            block.segment_relation[segment] = graph.segment_relation[slot.segment];
            block.segment_query[segment] = query;
            block.segment_dst[segment] = slot.dst;
            queries.items[query] = hop.row_of(hop.level.item(slot.dst));
            if (block.segment_degree) block.segment_degree[segment] = __uint_as_float(slot.segment);
        }
    }
    if (i < destinations) {
        own.items[i] = hop.row_of(hop.level.item(i));
        block.dst_offsets[i] = hop.segments.rank(graph.node_offsets[hop.level.item(i)]);
    }
    if (i <= graph.segments / 32) {
        hop.sources.list(i, [&](u32 rank, u32 source) {
            sources.items[rank] = hop.row_of(graph.source_node[source]);
            if (block.source_degree)
                block.source_degree[rank] = __uint_as_float(graph.source_segment[source]);
        });
    }
    if (below && i <= graph.nodes / 32) hop.below.list(i, [&](u32 rank, u32 node) { below[rank] = node; });
    if (i <= graph.relations) {
        sources.offsets[i] = hop.sources.rank(graph.source_offsets[i]);
        queries.offsets[i] = hop.queries.rank(graph.order_offsets[i]);
    }
    if (i <= graph.type_count)
        own.offsets[i] =
            first_that(destinations, [&](u32 dst) { return hop.level.item(dst) >= graph.types[i]; });
    if (i == 0) {
        const u32 segments = hop.segments.rank(graph.segments), edges = hop.visible.rank(hop.slot_count());
        block.dst_offsets[destinations] = counts[0] = segments;
        block.segment_offsets[segments] = counts[1] = edges;
        counts[2] = hop.sources.rank(graph.segments);
        counts[3] = hop.row_of(graph.nodes);
    }
}

// Replaces each segment in `degrees` with its number of visible edges, or 1 if that is more.
// The block counts its hubs together.
KERNEL(count_degrees, View view, float* degrees, Count count) {
    __shared__ u32 totals[THREADS], hub_segments[THREADS], hub_owners[THREADS], hub_count;
    const auto count_visible = [&](u32 segment, u32 first, u32 stride) {
        const Entry* entries = view.graph.entries + view.graph.segment_offsets[segment];
        u32 visible = 0;
        for (u32 at = first, past = view.past(segment); at < past; at += stride)
            visible += view.visible(entries[at].id);
        return visible;
    };
    const bool exists = thread_index() < count.get();
    if (threadIdx.x == 0) hub_count = 0;
    __syncthreads();
    totals[threadIdx.x] = 0;
    if (exists) {
        const u32 segment = __float_as_uint(degrees[thread_index()]), past = view.past(segment);
        if (view.filters() && past > 2 * WARP) {
            const u32 hub = atomicAdd(&hub_count, 1u);
            hub_segments[hub] = segment, hub_owners[hub] = threadIdx.x;
        } else {
            totals[threadIdx.x] = view.filters() ? count_visible(segment, 0, 1) : past;
        }
    }
    __syncthreads();
    for (u32 hub = 0; hub < hub_count; hub++)
        if (const u32 mine = count_visible(hub_segments[hub], threadIdx.x, THREADS))
            atomicAdd(&totals[hub_owners[hub]], mine);
    __syncthreads();
    if (exists) degrees[thread_index()] = float(max(totals[threadIdx.x], 1u));
}

// The level's nodes in first..end, numbered from `first`.
KERNEL(nodes_of_type, Rows level, u32 first, u32 end, u32* nodes, u32* count) {
    const auto rank = [&](u32 node) {
        return first_that(level.total.get(), [&](u32 at) { return level.item(at) >= node; });
    };
    const u32 skipped = rank(first), found = rank(end) - skipped, i = u32(thread_index());
    if (i < found) nodes[i] = level.item(skipped + i) - first;
    if (i == 0) *count = found;
}

// What `Outgoing` holds beside the sorted edges.
KERNEL(finish_outgoing, Block block, Rows by_source, Rows sources, u32* relation_offsets, u32* dst) {
    const u64 i = thread_index();
    if (i < block.edges.get()) dst[i] = block.segment_dst[block.edge_segment[by_source.items[i]]];
    if (i <= sources.lists.get()) relation_offsets[i] = by_source.offsets[sources.offsets[i]];
}
