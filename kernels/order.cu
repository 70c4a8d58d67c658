// Running totals, and the stable sort that turns "each item's row" into "each row's items".
// Reference: `accumulate` and `Lists::group` in src/graph/lists.rs.
// Determinism: whole numbers only. No block waits for another, so any schedule finishes.
#include "common.cuh"

constexpr u32 WARPS = THREADS / WARP;

// The sum of `value` over the threads before this one; `total` gets it over all.
DEVICE u32 sum_before(u32 (&warp_sums)[WARPS], u32 value, u32& total) {
    const u32 lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    u32 through = value;
#pragma unroll
    for (u32 apart = 1; apart < WARP; apart *= 2) {
        const u32 theirs = __shfl_up_sync(ALL_LANES, through, apart);
        if (lane >= apart) through += theirs;
    }
    if (lane == WARP - 1) warp_sums[warp] = through;
    __syncthreads();
    u32 before = through - value;
    total = 0;
#pragma unroll
    for (u32 other = 0; other < WARPS; other++) {
        if (other < warp) before += warp_sums[other];
        total += warp_sums[other];
    }
    __syncthreads();
    return before;
}

// Block b takes the `share` numbers from b * share on: themselves, or their counts of set bits.
struct Numbers {
    const u32* values;
    Count count;
    u32 share, as_bits;

    DEVICE u32 get(u64 at) const { return as_bits ? __popc(values[at]) : values[at]; }
};

KERNEL(sum_shares, Numbers numbers, u32* sums) {
    __shared__ u32 warp_sums[WARPS];
    const u64 from = u64(blockIdx.x) * numbers.share,
              to = min(from + numbers.share, u64(numbers.count.get()));
    u32 mine = 0, total;
    for (u64 at = from + threadIdx.x; at < to; at += THREADS) mine += numbers.get(at);
    sum_before(warp_sums, mine, total);
    if (threadIdx.x == 0) sums[blockIdx.x] = total;
}

// out[i] = the sum of the numbers before i, for i up to and with the count. `out` may be the numbers.
KERNEL(running_totals, Numbers numbers, const u32* sums, u32* out) {
    constexpr u32 EACH = 8;
    __shared__ u32 warp_sums[WARPS];
    const u64 count = numbers.count.get(), from = u64(blockIdx.x) * numbers.share;
    const u64 to = min(from + numbers.share, count + 1);
    if (from >= to) return;
    u32 earlier = 0, carried = 0;
    for (u32 block = threadIdx.x; block < blockIdx.x; block += THREADS) earlier += sums[block];
    if (blockIdx.x) sum_before(warp_sums, earlier, carried);
    for (u64 round = from; round < to; round += EACH * THREADS) {
        const u64 first = round + threadIdx.x * EACH;
        u32 mine[EACH], sum = 0, total;
#pragma unroll
        for (u32 i = 0; i < EACH; i++)
            sum += mine[i] = first + i < min(to, count) ? numbers.get(first + i) : 0;
        u32 running = carried + sum_before(warp_sums, sum, total);
#pragma unroll
        for (u32 i = 0; i < EACH; i++) {
            if (first + i < to) out[first + i] = running;
            running += mine[i];
        }
        carried += total;
    }
}

// One pass of a radix sort. Each warp takes SORT_TILE keys, and `counts` is [digits, tiles].
constexpr u32 SORT_TILE = 512, MOST_DIGITS = 512;

struct Digits {
    const u32* keys;
    Count count;
    u32* counts;
    u32 shift, digits, tiles;

    DEVICE u32 of(u32 key) const { return key >> shift & (digits - 1); }
};

KERNEL(count_digits, Digits pass) {
    __shared__ u32 counters[WARPS][MOST_DIGITS];
    const u32 tile = u32(thread_index() / WARP), lane = threadIdx.x % WARP;
    if (tile >= pass.tiles) return;
    u32* mine = counters[threadIdx.x / WARP];
    for (u32 digit = lane; digit < pass.digits; digit += WARP) mine[digit] = 0;
    __syncwarp();
    const u64 from = u64(tile) * SORT_TILE, to = min(from + SORT_TILE, u64(pass.count.get()));
    for (u64 at = from + lane; at < to; at += WARP) atomicAdd(&mine[pass.of(pass.keys[at])], 1u);
    __syncwarp();
    for (u32 digit = lane; digit < pass.digits; digit += WARP)
        pass.counts[u64(digit) * pass.tiles + tile] = mine[digit];
}

// `counts` now holds running totals. Without `values`, a key's value is its position.
KERNEL(move_by_digit, Digits pass, const u32* values, u32* sorted_keys, u32* sorted_values) {
    __shared__ u32 counters[WARPS][MOST_DIGITS];
    const u32 tile = u32(thread_index() / WARP), lane = threadIdx.x % WARP;
    const u64 from = u64(tile) * SORT_TILE, to = min(from + SORT_TILE, u64(pass.count.get()));
    if (from >= to) return;
    u32* next = counters[threadIdx.x / WARP];
    for (u32 digit = lane; digit < pass.digits; digit += WARP)
        next[digit] = pass.counts[u64(digit) * pass.tiles + tile];
    __syncwarp();
    for (u64 round = from; round < to; round += WARP) {
        const u64 at = round + lane;
        const bool exists = at < to;
        const u32 key = exists ? pass.keys[at] : 0, value = exists && values ? values[at] : u32(at);
        const u32 digit = pass.of(key), alike = __match_any_sync(ALL_LANES, exists ? digit : MOST_DIGITS);
        const u32 ahead = __popc(alike & ((1u << lane) - 1)), place = next[digit] + ahead;
        __syncwarp();
        if (exists) {
            sorted_keys[place] = key, sorted_values[place] = value;
            if (ahead == 0) next[digit] = place + __popc(alike);
        }
        __syncwarp();
    }
}

KERNEL(find_offsets, const u32* sorted_keys, Count count, Count lists, u32* offsets) {
    const u64 list = thread_index();
    if (list <= lists.get())
        offsets[list] = first_that(count.get(), [&](u32 at) { return sorted_keys[at] >= list; });
}
