// Ranks and best candidates, from a window of scores. Reference: `rank` and `top` in src/ops/burn.
// Layout: scores [queries of this round, width]; column c is the row `first_row + c` of x.
// Work: a block per answer or per query. Determinism: whole numbers only; `best` is sorted by its reader.
#include "common.cuh"

struct Window {
    float* scores;
    // (start, end) for every query, and every query's excluded rows.
    const u32* ranges;
    Rows excluded;
    u32 first_query, first_row, width;

    DEVICE float& score(u32 query, u32 row) const {
        return scores[u64(query - first_query) * width + (row - first_row)];
    }
};

struct Standing {
    float score;
    u32 above, tied;
};

KERNEL(rank_answers, Window window, Rows answers, u32 first_answer, Standing* standings) {
    __shared__ u32 counts[2];
    const u32 at = first_answer + blockIdx.x, query = answers.list_of(at);
    const float own = window.score(query, answers.items[at]);
    if (threadIdx.x < 2) counts[threadIdx.x] = 0;
    __syncthreads();
    // The excluded rows are counted with the rest and then taken off; a thread's own count may wrap.
    u32 above = 0, tied = 0;
    const auto count = [&](u32 row, u32 by) {
        const float score = window.score(query, row);
        above += own != own || score > own ? by : 0;
        tied += score == own ? by : 0;
    };
    const u32 end = window.ranges[2 * query + 1], excluded_end = window.excluded.start(query + 1);
    for (u32 row = window.ranges[2 * query] + threadIdx.x; row < end; row += THREADS) count(row, 1);
    for (u32 k = window.excluded.start(query) + threadIdx.x; k < excluded_end; k += THREADS)
        count(window.excluded.items[k], ~0u);
    if (above) atomicAdd(&counts[0], above);
    if (tied) atomicAdd(&counts[1], tied);
    __syncthreads();
    if (threadIdx.x == 0) standings[at] = {own, counts[0], counts[1]};
}

struct Scored {
    u32 row;
    float score;
};

// Larger for a higher score, and among equals for a lower row.
DEVICE u64 merit(u32 row, float score) {
    const u32 bits = score == 0 ? 0 : __float_as_uint(score);
    return u64(bits >> 31 ? ~bits : bits | 1u << 31) << 32 | ~row;
}

// Finds the least merit that makes the cut a byte at a time, then writes those that reach it to the
// query's `count` places in `best`, and NaN to any places left.
KERNEL(best_candidates, Window window, u32 count, Scored* best) {
    __shared__ u32 bins[THREADS], wanted, settled, written;
    __shared__ u64 cut;
    const u32 query = window.first_query + blockIdx.x;
    const float nan = __uint_as_float(0x7fc00000u);
    for (u32 k = window.excluded.start(query) + threadIdx.x; k < window.excluded.start(query + 1);
         k += THREADS)
        window.score(query, window.excluded.items[k]) = nan;
    const auto for_each_candidate = [&](auto visit) {
        for (u32 row = window.ranges[2 * query] + threadIdx.x, end = window.ranges[2 * query + 1]; row < end;
             row += THREADS)
            if (const float score = window.score(query, row); score == score) visit(row, score);
    };
    if (threadIdx.x == 0) cut = 0, wanted = count, settled = 0, written = 0;
    for (int shift = 56; shift >= 0; shift -= 8) {
        bins[threadIdx.x] = 0;
        __syncthreads();
        for_each_candidate([&](u32 row, float score) {
            const u64 digit = (merit(row, score) ^ cut) >> shift;
            if (digit < THREADS) atomicAdd(&bins[digit], 1u);
        });
        __syncthreads();
        if (threadIdx.x == 0) {
            u32 digit = THREADS - 1, left = wanted;
            for (; digit && bins[digit] < left; digit--) left -= bins[digit];
            cut |= u64(digit) << shift, wanted = left, settled = bins[digit] <= left;
        }
        __syncthreads();
        if (settled) break;
    }
    Scored* mine = best + u64(blockIdx.x) * count;
    for_each_candidate([&](u32 row, float score) {
        if (merit(row, score) >= cut) mine[atomicAdd(&written, 1u)] = {row, score};
    });
    __syncthreads();
    for (u32 place = written + threadIdx.x; place < count; place += THREADS) mine[place] = {0, nan};
}
