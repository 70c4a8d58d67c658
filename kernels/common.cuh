// What every kernel shares: counts kept on the card, vectors of one or four floats, and teams of lanes.
//
// Every block has THREADS threads and every grid is sized by an upper bound, so a thread's first job
// is to see whether its item exists. Each struct here has a twin in src/ops/cuda/launch.rs.
#pragma once

using u32 = unsigned int;
using u64 = unsigned long long;

constexpr u32 THREADS = 256;
constexpr u32 WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;
constexpr float LOWEST = -3.402823466e38f;

// The emulator brings its own.
#ifndef KERNEL
#define KERNEL_WITH_BLOCKS(blocks, name, ...) \
    extern "C" __global__ void __launch_bounds__(THREADS, blocks) name(__VA_ARGS__)
#define KERNEL(name, ...) extern "C" __global__ void __launch_bounds__(THREADS) name(__VA_ARGS__)
#endif
#define DEVICE __device__ __forceinline__

// A number that sampling left on the card, or else `bound` itself.
struct Count {
    const u32* at;
    u32 bound;

    DEVICE u32 get() const { return at ? *at : bound; }
};

// The first of 0..count that passes, or count. All that follow it must pass too.
template <class Test>
DEVICE u32 first_that(u32 count, Test passes) {
    u32 low = 0, high = count;
    while (low < high) {
        const u32 middle = low + (high - low) / 2;
        if (passes(middle)) high = middle;
        else low = middle + 1;
    }
    return low;
}

// Lists of row numbers. Without `offsets` there is one list, and without `items` item i is i.
struct Rows {
    const u32* offsets;
    const u32* items;
    Count lists;
    Count total;

    DEVICE u32 start(u32 list) const { return offsets ? offsets[list] : list ? total.get() : 0; }
    DEVICE u32 item(u32 at) const { return items ? items[at] : at; }
    DEVICE u32 list_of(u32 at) const {
        return first_that(lists.get() - 1, [&](u32 list) { return offsets[list + 1] > at; });
    }
};

struct Stretch {
    u32 list, from, to;
};

// Cuts the items at every multiple of `length` and at every list's start. The part of list g in slice s
// has the number s + g, so slices + lists numbers cover all parts; a spare number's part is empty.
DEVICE Stretch part_of(const Rows& rows, u32 length, u32 number) {
    const u32 list = first_that(rows.lists.get() - 1,
                                [&](u32 g) { return rows.offsets[g + 1] / length + g + 1 > number; });
    const u64 cut = u64(number - list) * length, end = rows.start(list + 1);
    return {list, max(u32(min(cut, end)), rows.start(list)), u32(min(cut + length, end))};
}

DEVICE u32 slice_length(const Rows& rows, u32 slices) {
    return max((rows.total.get() + slices - 1) / slices, 1u);
}

template <int N>
struct Vec {
    static constexpr u32 SIZE = N;
    float at[N];

    template <class Make>
    static DEVICE Vec of(Make make) {
        Vec made;
#pragma unroll
        for (int i = 0; i < N; i++) made.at[i] = make(i);
        return made;
    }
    static DEVICE Vec all(float value) {
        return of([&](int) { return value; });
    }
    static DEVICE Vec load(const float* from) {
        if constexpr (N == 4) {
            const float4 four = *reinterpret_cast<const float4*>(from);
            return {{four.x, four.y, four.z, four.w}};
        } else {
            return {{*from}};
        }
    }
    static DEVICE Vec load(const float* matrix, u64 row, u32 width, u32 col) {
        return load(matrix + row * width + col);
    }
    DEVICE void store(float* to) const {
        if constexpr (N == 4) *reinterpret_cast<float4*>(to) = float4{at[0], at[1], at[2], at[3]};
        else *to = at[0];
    }
    DEVICE Vec operator+(Vec other) const {
        return of([&](int i) { return at[i] + other.at[i]; });
    }
    DEVICE Vec operator*(Vec other) const {
        return of([&](int i) { return at[i] * other.at[i]; });
    }
    DEVICE Vec operator*(float factor) const { return *this * all(factor); }
    DEVICE float sum() const {
        if constexpr (N == 4) return (at[0] + at[1]) + (at[2] + at[3]);
        else return at[0];
    }
};

// Where a result goes: over what is there, or added to it, as a gradient with several users is.
struct Output {
    float* values;
    u32 adds;

    template <class V>
    DEVICE void put(u64 at, V value) const {
        (adds ? V::load(values + at) + value : value).store(values + at);
    }
};

DEVICE u64 thread_index() { return u64(blockIdx.x) * THREADS + threadIdx.x; }

// Calls `body` with a zero vector: of four floats if they divide `run`, which keeps them aligned and
// inside one head, and else of one.
template <class Body>
DEVICE void with_vectors(u32 run, Body body) {
    if (run % 4 == 0) body(Vec<4>{});
    else body(Vec<1>{});
}

// Gives each thread one vector of a matrix [rows, width], as body(zero, row, col).
template <class Body>
DEVICE void for_each_cell(u32 rows, u32 width, u32 run, Body body) {
    with_vectors(run, [&](auto zero) {
        const u32 across = width / zero.SIZE;
        const u64 row = thread_index() / across;
        if (row < rows) body(zero, u32(row), u32(thread_index() - row * across) * zero.SIZE);
    });
}

// `size` neighbouring lanes, a power of two up to a warp, that share an item and take the same branches.
struct Team {
    u32 size;

    DEVICE u64 item() const { return thread_index() >> (__ffs(size) - 1); }
    DEVICE u32 lane() const { return threadIdx.x & (size - 1); }

    // Every lane gets the same bits, as `join` is commutative.
    template <class Join>
    DEVICE float reduce(float value, Join join) const {
        const u32 lanes = ALL_LANES >> (WARP - size) << (threadIdx.x % WARP - lane());
        for (u32 apart = size / 2; apart; apart /= 2)
            value = join(value, __shfl_xor_sync(lanes, value, apart));
        return value;
    }
    DEVICE float sum(float value) const {
        return reduce(value, [](float a, float b) { return a + b; });
    }

    // The sum of term(zero, col) over `run` columns.
    template <class Term>
    DEVICE float sum_over(u32 run, Term term) const {
        float mine = 0;
        with_vectors(run, [&](auto zero) {
#pragma unroll 1
            for (u32 col = lane() * zero.SIZE; col < run; col += size * zero.SIZE)
                mine += term(zero, col).sum();
        });
        return sum(mine);
    }
};
