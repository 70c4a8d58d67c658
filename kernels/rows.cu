// Operations that pick, score and sum rows. Reference: the methods of the same names in src/ops/burn.
// Layout: row-major f32. An `inverse` holds, for each row of x, the positions at which `rows` names it.
// Work: a thread per (row, vector of columns), or a team per dot product. Determinism: see sums.cuh.
#include "random.cuh"
#include "sums.cuh"

// Sums each list's rows of `partials`. A row holds `first_width` columns for `first`, then those for
// `second`. `team` threads, a power of two, share a vector of columns.
KERNEL(fold, Rows lists, Slices slices, u32 first_width, u32 width, Output first, Output second, u32 team) {
    __shared__ Vec<4> shares[THREADS];
    with_vectors(first_width | width, [&](auto zero) {
        using V = decltype(zero);
        const u32 across = width / V::SIZE, cells = THREADS / team, member = threadIdx.x / cells;
        const u64 cell = u64(blockIdx.x) * cells + threadIdx.x % cells, list = cell / across;
        const u32 col = u32(cell - list * across) * V::SIZE;
        const bool exists = list < lists.lists.get();
        V sum = zero;
        if (exists && lists.start(list) < lists.start(list + 1)) {
            const u32 length = slice_length(lists, slices.count), from = lists.start(list) / length;
            const u32 parts = (lists.start(list + 1) - 1) / length + 1 - from;
            sum = sum_range(0, (parts + team - 1 - member) / team, [&](u32 turn) {
                return V::load(slices.partials, list + from + turn * team + member, width, col);
            });
        }
        for (u32 half = team / 2; half; half /= 2) {
            if (member >= half && member < 2 * half)
                for (u32 i = 0; i < V::SIZE; i++) shares[threadIdx.x].at[i] = sum.at[i];
            __syncthreads();
            if (member < half)
                sum = sum + V::of([&](int i) { return shares[threadIdx.x + half * cells].at[i]; });
        }
        if (!exists || member) return;
        const Output out = col < first_width ? first : second;
        const u64 at =
            col < first_width ? list * first_width + col : list * (width - first_width) + col - first_width;
        if (out.values) out.put(at, sum);
    });
}

KERNEL(column_sums, const float* x, Rows rows, u32 width, Slices slices) {
    sum_slices(rows, slices, width, width,
               [&](auto zero, u32, u32 row, u32 col) { return decltype(zero)::load(x, row, width, col); });
}

KERNEL(gather, const float* x, Rows rows, u32 width, float* y) {
    for_each_cell(rows.total.get(), width, width, [&](auto zero, u32 i, u32 col) {
        decltype(zero)::load(x, rows.item(i), width, col).store(y + u64(i) * width + col);
    });
}

KERNEL(gather_backward, const float* dy, Rows inverse, u32 width, Output dx, Hubs hubs) {
    sum_terms(inverse, hubs, width, width, dx, [&](auto zero, u32, u32 k, u32 col) {
        return decltype(zero)::load(dy, inverse.items[k], width, col);
    });
}

// dx[rows_i] = Σ dy[i] for strictly ascending lists, which need no inverse: a block owns 32 rows of dx and
// finds them in each list. With `vectors` it is the backward pass of `scale`, and dy is [_, width / run].
KERNEL(collect, const float* dy, Rows rows, const float* vectors, u32 width, u32 run, Count x_rows,
       Output dx) {
    __shared__ u32 firsts[THREADS], present[THREADS];
    const u32 base = blockIdx.x * 32, lists = rows.lists.get();
    if (base >= x_rows.get()) return;
    for (u32 done = 0; done == 0 || done < lists; done += THREADS) {
        const u32 at_once = min(lists - done, THREADS);
        if (threadIdx.x < at_once) {
            const u32 start = rows.start(done + threadIdx.x), end = rows.start(done + threadIdx.x + 1);
            u32 at = start + first_that(end - start, [&](u32 i) { return rows.item(start + i) >= base; }),
                mask = 0;
            firsts[threadIdx.x] = at;
            for (; at < end && rows.item(at) - base < 32; at++) mask |= 1u << (rows.item(at) - base);
            present[threadIdx.x] = mask;
        }
        __syncthreads();
        with_vectors(run == 1 ? width : run, [&](auto zero) {
            using V = decltype(zero);
            const u32 across = width / V::SIZE, cells = min(x_rows.get() - base, 32u) * across;
            const Output out = {dx.values, dx.adds || done};
            for (u32 cell = threadIdx.x; cell < cells; cell += THREADS) {
                const u32 row = cell / across, col = cell % across * V::SIZE;
                V sum = zero;
                bool found = false;
                for (u32 list = 0; list < at_once; list++) {
                    if (!(present[list] >> row & 1)) continue;
                    const u32 i = firsts[list] + __popc(present[list] & ((1u << row) - 1));
                    const V term = run == 1 ? V::load(dy, i, width, col)
                                            : V::all(dy[u64(i) * (width / run) + col / run]);
                    sum = sum + (vectors ? term * V::load(vectors, done + list, width, col) : term);
                    found = true;
                }
                if (found || !out.adds) out.put(u64(base + row) * width + col, sum);
            }
        });
        __syncthreads();
    }
}

// Moves a part's rows into the whole, or back out. `ends` gets where each part ends.
KERNEL(concat, float* whole, u32* ends, u32 index, Count rows, u32 width, Output part, u32 backward) {
    const u32 skipped = index ? ends[index - 1] : 0;
    if (!backward && thread_index() == 0) ends[index] = skipped + rows.get();
    for_each_cell(rows.get(), width, width, [&](auto zero, u32 row, u32 col) {
        using V = decltype(zero);
        float* there = whole + u64(skipped + row) * width + col;
        if (backward) part.put(u64(row) * width + col, V::load(there));
        else V::load(part.values, row, width, col).store(there);
    });
}

KERNEL(scale, const float* x, Rows rows, const float* vectors, u32 width, u32 run, Team team, float* y) {
    const auto term = [&](auto zero, u32 i, u32 col) {
        using V = decltype(zero);
        return V::load(x, rows.item(i), width, col) * V::load(vectors, rows.list_of(i), width, col);
    };
    if (run == 1) {
        return for_each_cell(rows.total.get(), width, width, [&](auto zero, u32 i, u32 col) {
            term(zero, i, col).store(y + u64(i) * width + col);
        });
    }
    const u64 i = team.item() / (width / run);
    if (i >= rows.total.get()) return;
    const u32 first = u32(team.item() - i * (width / run)) * run;
    const float sum = team.sum_over(run, [&](auto zero, u32 col) { return term(zero, u32(i), first + col); });
    if (team.lane() == 0) y[team.item()] = sum;
}

KERNEL(scale_backward, const float* x, Rows rows, const float* dy, u32 width, u32 run, Slices slices) {
    sum_slices(rows, slices, width, run == 1 ? width : run, [&](auto zero, u32, u32 i, u32 col) {
        using V = decltype(zero);
        const V factor =
            run == 1 ? V::load(dy, i, width, col) : V::all(dy[u64(i) * (width / run) + col / run]);
        return V::load(x, rows.item(i), width, col) * factor;
    });
}

// ---- Scores of candidates: query i has the `each` rows from i * each on ----

KERNEL(dot, const float* queries, const float* x, Rows rows, u32 each, u32 width, Team team, float* y) {
    if (team.item() >= rows.total.get()) return;
    const u32 at = u32(team.item());
    const float sum = team.sum_over(width, [&](auto zero, u32 col) {
        using V = decltype(zero);
        return V::load(queries, at / each, width, col) * V::load(x, rows.item(at), width, col);
    });
    if (team.lane() == 0) y[at] = sum;
}

KERNEL(dot_queries_backward, const float* dy, const float* x, Rows rows, Count queries, u32 each, u32 width,
       Output dqueries) {
    for_each_cell(queries.get(), width, width, [&](auto zero, u32 i, u32 col) {
        const auto term = [&](u32 at) { return decltype(zero)::load(x, rows.item(at), width, col) * dy[at]; };
        dqueries.put(u64(i) * width + col, sum_range(i * each, (i + 1) * each, term));
    });
}

KERNEL(dot_rows_backward, const float* dy, const float* queries, Rows inverse, u32 each, u32 width, Output dx,
       Hubs hubs) {
    sum_terms(inverse, hubs, width, width, dx, [&](auto zero, u32, u32 k, u32 col) {
        const u32 at = inverse.items[k];
        return decltype(zero)::load(queries, at / each, width, col) * dy[at];
    });
}

// ---- Pooling ----

enum Pool : u32 { POOL_MEAN, POOL_SUM, POOL_MAX };

DEVICE float pooled_share(const Rows& rows, u32 list, Pool kind) {
    const u32 count = rows.start(list + 1) - rows.start(list);
    return count == 0 ? 0.0f : kind == POOL_MEAN ? 1.0f / float(count) : 1.0f;
}

template <class Op>
DEVICE void pool_with(const float* x, const Rows& rows, u32 width, Pool kind, float* y, const Hubs& hubs) {
    sum_lists<Op>(
        rows, hubs, width, width,
        [&](auto zero, Stretch s, u32 col) {
            return sum_range<BATCH, Op>(
                s.from, s.to, [&](u32 k) { return decltype(zero)::load(x, rows.item(k), width, col); });
        },
        [&](u32 list, u32 col, auto value) {
            (value * pooled_share(rows, list, kind)).store(y + u64(list) * width + col);
        });
}

KERNEL(pool, const float* x, Rows rows, u32 width, Pool kind, float* y, Hubs hubs) {
    if (kind == POOL_MAX) pool_with<Largest>(x, rows, width, kind, y, hubs);
    else pool_with<Add>(x, rows, width, kind, y, hubs);
}

// Positive floats are ordered as their bits, so the largest of these marks belongs to the first position.
DEVICE float earliness(u32 position) { return __uint_as_float(0x7f000000u - position); }

// `winners` gets the mark of the first row that has each maximum.
KERNEL(pool_winners, const float* x, Rows rows, u32 width, const float* y, float* winners, Hubs hubs) {
    sum_lists<Largest>(
        rows, hubs, width, width,
        [&](auto zero, Stretch s, u32 col) {
            using V = decltype(zero);
            const V top = V::load(y, s.list, width, col);
            return sum_range<BATCH, Largest>(s.from, s.to, [&](u32 k) {
                const V row = V::load(x, rows.item(k), width, col);
                return V::of([&](int i) { return row.at[i] == top.at[i] ? earliness(k) : 0.0f; });
            });
        },
        [&](u32 list, u32 col, auto marks) { marks.store(winners + u64(list) * width + col); });
}

KERNEL(pool_backward, const float* dy, Rows rows, u32 width, Pool kind, const float* winners, Output dx) {
    for_each_cell(rows.total.get(), width, width, [&](auto zero, u32 k, u32 col) {
        using V = decltype(zero);
        const u32 list = rows.list_of(k);
        V share = V::load(dy, list, width, col) * pooled_share(rows, list, kind);
        if (winners) {
            const V marks = V::load(winners, list, width, col);
            share = V::of([&](int i) { return marks.at[i] == earliness(k) ? share.at[i] : 0.0f; });
        }
        dx.put(u64(rows.item(k)) * width + col, share);
    });
}

// ---- Sparse rows ----

struct Bags {
    const u32 *offsets, *columns;
    const float* values;
};

KERNEL(embed, Bags bags, Rows rows, const float* weight, const float* bias, u32 width, Dropout dropout,
       float* y) {
    for_each_cell(rows.total.get(), width, width, [&](auto zero, u32 i, u32 col) {
        using V = decltype(zero);
        const u32 bag = rows.item(i);
        const V sum = sum_range<2 * BATCH>(bags.offsets[bag], bags.offsets[bag + 1], [&](u32 k) {
            return V::load(weight, bags.columns[k], width, col) * (bags.values[k] * dropout.factor(k));
        });
        (sum + V::load(bias + col)).store(y + u64(i) * width + col);
    });
}

KERNEL(bag_sizes, Bags bags, Rows rows, u32* sizes) {
    if (thread_index() >= rows.total.get()) return;
    const u32 bag = rows.item(u32(thread_index()));
    sizes[thread_index()] = bags.offsets[bag + 1] - bags.offsets[bag];
}

// An entry of a bag that the batch uses: its row of y, and its place among all the bags' entries.
struct Word {
    u32 row, at;
    float value;
};

// `offsets` holds the running totals of `bag_sizes`.
KERNEL(list_words, Bags bags, Rows rows, const u32* offsets, u32* columns, Word* words, u32* count) {
    const u32 i = u32(thread_index()), total = offsets[rows.total.get()];
    if (i == 0) *count = total;
    if (i >= total) return;
    const u32 row = first_that(rows.total.get(), [&](u32 r) { return offsets[r + 1] > i; });
    const u32 at = bags.offsets[rows.item(row)] + i - offsets[row];
    columns[i] = bags.columns[at];
    words[i] = {row, at, bags.values[at]};
}

KERNEL(embed_backward, const float* dy, Rows by_column, const Word* words, u32 width, Dropout dropout,
       Output dweight, Hubs hubs) {
    sum_terms(by_column, hubs, width, width, dweight, [&](auto zero, u32, u32 k, u32 col) {
        const Word word = words[by_column.items[k]];
        return decltype(zero)::load(dy, word.row, width, col) * (word.value * dropout.factor(word.at));
    });
}
