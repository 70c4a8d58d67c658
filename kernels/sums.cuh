// The two ways in which kernels sum over lists. Neither uses atomics, and where a list is cut depends
// only on its place among the items, so results are bit-identical for one build and GPU model.
#pragma once
#include "common.cuh"

// Loads in flight per thread. More hides more latency on long lists, and wastes more on lists of one.
constexpr int BATCH = 4;

struct Add {
    static constexpr float NEUTRAL = 0;
    template <class V>
    static DEVICE V join(V a, V b) {
        return a + b;
    }
};

struct Largest {
    static constexpr float NEUTRAL = LOWEST;
    template <class V>
    static DEVICE V join(V a, V b) {
        return V::of([&](int i) { return b.at[i] > a.at[i] || b.at[i] != b.at[i] ? b.at[i] : a.at[i]; });
    }
};

// Joins term(k) for k in from..to, in order. The last batch repeats a load rather than branch.
template <int AT_ONCE = BATCH, class Op = Add, class Term>
DEVICE auto sum_range(u32 from, u32 to, Term term) {
    using V = decltype(term(from));
    V sum = V::all(Op::NEUTRAL);
#pragma unroll 1
    for (u32 k = from; k < to; k += AT_ONCE) {
        V terms[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) terms[i] = term(min(k + i, to - 1));
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            if (k + i < to) sum = Op::join(sum, terms[i]);
    }
    return sum;
}

// ---- Many lists, mostly short ----

// A list's owner sums up to two pieces of this many items. Shorter pieces shorten the slowest thread,
// and cost more partial sums.
constexpr u32 PIECE = 64;

// Where lists may be long, a kernel is launched twice: first for the pieces of hubs, which leave a row
// each in `partials`, then for the owners. Without `partials`, owners sum whole lists.
struct Hubs {
    float* partials;
    u32 first_pass;

    DEVICE u32 owned_end(u32 start, u32 end) const {
        return partials ? min(end, (start / PIECE + 2) * PIECE) : end;
    }
    // Empty unless the piece starts in a hub, past what its owner sums.
    DEVICE Stretch piece(const Rows& lists, u32 number) const {
        const u32 from = number * PIECE, list = lists.list_of(from), end = lists.start(list + 1);
        return {list, from, from < owned_end(lists.start(list), end) ? from : min(end, from + PIECE)};
    }
};

DEVICE u32 pieces_to(u32 item) { return (item + PIECE - 1) / PIECE; }

// Work: a thread per (list or piece, vector of columns). `sum(zero, stretch, col)` joins a stretch of a
// list, and `finish(list, col, value)` is given each list's result.
template <class Op = Add, class Sum, class Finish>
DEVICE void sum_lists(const Rows& lists, const Hubs& hubs, u32 width, u32 run, Sum sum, Finish finish) {
    const u32 rows = hubs.first_pass ? pieces_to(lists.total.get()) : lists.lists.get();
    for_each_cell(rows, width, run, [&](auto zero, u32 row, u32 col) {
        using V = decltype(zero);
        Stretch stretch;
        u32 end = 0;
        if (hubs.first_pass) {
            stretch = hubs.piece(lists, row);
            if (stretch.from == stretch.to) return;
        } else {
            end = lists.start(row + 1);
            stretch = {row, lists.start(row), hubs.owned_end(lists.start(row), end)};
        }
        V value = sum(zero, stretch, col);
        if (hubs.first_pass) return value.store(hubs.partials + u64(row) * width + col);
        if (stretch.to < end) {
            const auto partial = [&](u32 piece) { return V::load(hubs.partials, piece, width, col); };
            value = Op::join(value,
                             sum_range<4 * BATCH / V::SIZE, Op>(stretch.to / PIECE, pieces_to(end), partial));
        }
        finish(row, col, value);
    });
}

// The usual case: out[list] = Σ term(zero, list, k, col) over the list's positions k.
template <int AT_ONCE = BATCH, class Term>
DEVICE void sum_terms(const Rows& lists, const Hubs& hubs, u32 width, u32 run, const Output& out, Term term) {
    sum_lists(
        lists, hubs, width, run,
        [&](auto zero, Stretch s, u32 col) {
            return sum_range<AT_ONCE>(s.from, s.to, [&](u32 k) { return term(zero, s.list, k, col); });
        },
        [&](u32 list, u32 col, auto value) { out.put(u64(list) * width + col, value); });
}

// ---- Few lists, all long ----

// A row of `partials` for each part that `part_of` makes. The kernel `fold` then sums them per list.
struct Slices {
    float* partials;
    u32 count;
};

// Work: a thread per (part, vector of columns), summing term(zero, list, k, col).
template <int AT_ONCE = 2 * BATCH, class Term>
DEVICE void sum_slices(const Rows& lists, const Slices& slices, u32 width, u32 run, Term term) {
    for_each_cell(slices.count + lists.lists.get() - 1, width, run, [&](auto zero, u32 number, u32 col) {
        const Stretch s = part_of(lists, slice_length(lists, slices.count), number);
        if (s.from >= s.to) return;
        sum_range<AT_ONCE>(s.from, s.to, [&](u32 k) {
            return term(zero, s.list, k, col);
        }).store(slices.partials + u64(number) * width + col);
    });
}
