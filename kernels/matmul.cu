// The grouped matrix product with gather. Reference: `linear` and `dot` in src/ops/burn.
// Layout: row-major f32. A block makes a tile of 128 × 128, and each of its 8 warps 64 × 32 of it,
//   stepping through the depth by 16 while the next step's operands are on their way to registers.
// Arithmetic: TF32 on the tensor cores from sm_80 on, f32 before that and wherever scores are ranked.
// Determinism: each sum runs in order of depth; sums over rows are cut into parts and folded in order.
#include "sums.cuh"

constexpr u32 TILE = 128, STEP = 16, OUTSIDE = 0xffffffffu;
// The padding puts the 32 words that a warp reads for a fragment into 32 different banks.
constexpr u32 TALL_STRIDE = STEP + 4, FLAT_STRIDE = TILE + 8, STAGE = TILE * TALL_STRIDE;
constexpr bool HAS_TENSOR_CORES = __CUDA_ARCH__ >= 800;

// The emulator has plain twins of these two.
#if defined(__CUDACC_RTC__) || defined(__CUDACC__)
DEVICE float to_tf32(float value) {
    u32 bits = __float_as_uint(value);
#if __CUDA_ARCH__ >= 800
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
#endif
    return __uint_as_float(bits);
}

// c[16 × 8] += a[16 × 8] · b[8 × 8] over a warp. With g = lane / 4 and t = lane % 4, a lane holds
//   a: (g, t), (g + 8, t), (g, t + 4), (g + 8, t + 4)      b: (t, g), (t + 4, g)
//   c: (g, 2t), (g, 2t + 1), (g + 8, 2t), (g + 8, 2t + 1)
DEVICE void mma(float (&c)[4], const float (&a)[4], const float (&b)[2]) {
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(__float_as_uint(a[0])), "r"(__float_as_uint(a[1])), "r"(__float_as_uint(a[2])),
          "r"(__float_as_uint(a[3])), "r"(__float_as_uint(b[0])), "r"(__float_as_uint(b[1])));
#endif
}
#endif

// The rows from..to of a matrix, through `items` if there are any, and its columns from `col` on.
// The depth runs along the columns if TALL, and else down the rows.
template <bool TALL, bool GATHERS = false>
struct Operand {
    const float* values;
    const u32* items;
    u32 width, from, to, col;
    // If it GATHERS: the rows for this thread's next two fetches, looked up a step early.
    u32 ahead[2];

    static constexpr u32 ACROSS = (TALL ? STEP : TILE) / 4, STRIDE = TALL ? TALL_STRIDE : FLAT_STRIDE;

    static DEVICE u32 my_row(int half) { return (half * THREADS + threadIdx.x) / ACROSS; }
    static DEVICE u32 my_col() { return threadIdx.x % ACROSS * 4; }

    DEVICE void look_up(u32 depth, int half) {
        const u32 row = from + my_row(half) + depth;
        ahead[half] = row >= to ? OUTSIDE : items ? items[row] : row;
    }
    // Zeros stand in for what lies outside.
    DEVICE Vec<4> fetch(u32 depth, int half) {
        if (!GATHERS) look_up(TALL ? 0 : depth, half);
        const u32 row = ahead[half], first = col + my_col() + (TALL ? depth : 0);
        if (GATHERS && !TALL) look_up(depth + STEP, half);
        if (row == OUTSIDE || first >= width) return {};
        const float* at = values + u64(row) * width + first;
        if (width % 4 == 0) return Vec<4>::load(at);
        return Vec<4>::of([&](int i) { return first + i < width ? at[i] : 0.0f; });
    }
    template <bool TF32>
    static DEVICE void stage(float* tile, int half, Vec<4> four) {
        Vec<4>::of([&](int i) {
            return TF32 ? to_tf32(four.at[i]) : four.at[i];
        }).store(tile + my_row(half) * STRIDE + my_col());
    }
    static DEVICE float read(const float* tile, u32 outer, u32 depth) {
        return TALL ? tile[outer * STRIDE + depth] : tile[depth * STRIDE + outer];
    }
};

struct alignas(16) Stages {
    float a[2][STAGE], b[2][STAGE];
};

// A thread's 8 × 8 sums, laid out as `mma` leaves them.
struct Sums {
    float at[4][4][4];

    static DEVICE u32 warp_row() { return threadIdx.x / WARP % 2 * 64; }
    static DEVICE u32 warp_col() { return threadIdx.x / WARP / 2 * 32; }
    static DEVICE u32 g() { return threadIdx.x % WARP / 4; }
    static DEVICE u32 t() { return threadIdx.x % 4; }

    template <class A, class B>
    DEVICE void add_on_tensor_cores(const float* a, const float* b) {
        // Unrolled, both halves' fragments would be loaded at once and spill.
#pragma unroll 1
        for (u32 depth = 0; depth < STEP; depth += 8) {
            const u32 k = depth + t();
            float right[4][2];
#pragma unroll
            for (int j = 0; j < 4; j++) {
                right[j][0] = B::read(b, warp_col() + 8 * j + g(), k);
                right[j][1] = B::read(b, warp_col() + 8 * j + g(), k + 4);
            }
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const u32 row = warp_row() + 16 * i + g();
                const float left[4] = {A::read(a, row, k), A::read(a, row + 8, k), A::read(a, row, k + 4),
                                       A::read(a, row + 8, k + 4)};
#pragma unroll
                for (int j = 0; j < 4; j++) mma(at[i][j], left, right[j]);
            }
        }
    }

    template <class A, class B>
    DEVICE void add_in_f32(const float* a, const float* b) {
#pragma unroll 1
        for (u32 k = 0; k < STEP; k++) {
            float right[8];
#pragma unroll
            for (int j = 0; j < 8; j++) right[j] = B::read(b, warp_col() + j / 2 * 8 + 2 * t() + j % 2, k);
#pragma unroll
            for (int i = 0; i < 8; i++) {
                const float left = A::read(a, warp_row() + 8 * i + g(), k);
#pragma unroll
                for (int j = 0; j < 8; j++) at[i / 2][j / 2][i % 2 * 2 + j % 2] += left * right[j];
            }
        }
    }

    // Writes the tile's first `rows` rows, at the columns from `col` on, to the rows that `place` names.
    template <class Place>
    DEVICE void write(const Output& out, u32 rows, u32 col, u32 width, const float* bias, Place place) const {
#pragma unroll
        for (int i = 0; i < 8; i++) {
            const u32 row = warp_row() + 8 * i + g();
            if (row >= rows) continue;
            float* line = out.values + u64(place(row)) * width;
#pragma unroll
            for (int j = 0; j < 4; j++) {
                const u32 c = col + warp_col() + 8 * j + 2 * t();
                if (c >= width) continue;
                const bool both = c + 1 < width;
                float2 pair = {at[i / 2][j][i % 2 * 2], at[i / 2][j][i % 2 * 2 + 1]};
                if (bias) pair = {pair.x + bias[c], both ? pair.y + bias[c + 1] : 0.0f};
                if (out.adds) pair = {pair.x + line[c], both ? pair.y + line[c + 1] : 0.0f};
                if (width % 2 == 0) {
                    *reinterpret_cast<float2*>(line + c) = pair;
                } else {
                    line[c] = pair.x;
                    if (both) line[c + 1] = pair.y;
                }
            }
        }
    }
};

// a · b over `depth`, of which `rows` × `cols` is wanted. `seen` is shown all that b fetches.
template <bool TF32, class A, class B, class Seen>
DEVICE Sums multiply_tile(Stages& stages, A a, B b, u32 depth, u32 rows, u32 cols, Seen seen) {
    Sums sums = {};
    const bool wanted = Sums::warp_row() < rows && Sums::warp_col() < cols;
    a.look_up(0, 0), a.look_up(0, 1), b.look_up(0, 0), b.look_up(0, 1);
    Vec<4> left[2] = {a.fetch(0, 0), a.fetch(0, 1)}, right[2] = {b.fetch(0, 0), b.fetch(0, 1)};
    // One barrier a step is enough: a side is overwritten only after the barrier that follows its use.
#pragma unroll 1
    for (u32 done = 0; done < depth; done += STEP) {
        const u32 side = done / STEP % 2;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            A::template stage<TF32>(stages.a[side], half, left[half]);
            B::template stage<TF32>(stages.b[side], half, right[half]);
            seen(right[half]);
        }
        if (done + STEP < depth) {
#pragma unroll
            for (int half = 0; half < 2; half++) {
                left[half] = a.fetch(done + STEP, half);
                right[half] = b.fetch(done + STEP, half);
            }
        }
        __syncthreads();
        if (!wanted) continue;
        if constexpr (TF32) sums.add_on_tensor_cores<A, B>(stages.a[side], stages.b[side]);
        else sums.add_in_f32<A, B>(stages.a[side], stages.b[side]);
    }
    return sums;
}

struct Product {
    const float *x, *weight, *bias;
    Rows rows;
    Output out;
    u32 depth, cols;
    // blockIdx.y takes this much of the depth, a multiple of STEP, and has an `out` of its own.
    u32 depth_share;
};

// For i in list g: out[i] = x[item] · weight[g] + bias[g], with weights of [depth, cols].
// TURNED goes the other way: out[item] = x[i] · weight[g]ᵀ, with weights of [cols, depth].
template <bool TF32, bool TURNED>
DEVICE void multiply_rows(Stages& stages, const Product& p) {
    const u32 across = (p.cols + TILE - 1) / TILE, col = blockIdx.x % across * TILE;
    const Stretch s = part_of(p.rows, TILE, blockIdx.x / across);
    if (s.from >= s.to) return;
    const u32 skipped = blockIdx.y * p.depth_share;
    const float* weight = p.weight + u64(s.list) * p.depth * p.cols;
    const Operand<true, !TURNED> a = {p.x, TURNED ? nullptr : p.rows.items, p.depth, s.from, s.to, skipped};
    const Operand<TURNED> b = TURNED ? Operand<TURNED>{weight, nullptr, p.depth, col, p.cols, skipped}
                                     : Operand<TURNED>{weight, nullptr, p.cols, skipped, p.depth, col};
    const u32 depth = min(p.depth - skipped, p.depth_share);
    const Sums sums = multiply_tile<TF32>(stages, a, b, depth, s.to - s.from, p.cols - col, [](Vec<4>) {});
    const Output out = {p.out.values + u64(blockIdx.y) * p.rows.total.bound * p.cols, p.out.adds};
    sums.write(out, s.to - s.from, col, p.cols, p.bias ? p.bias + u64(s.list) * p.cols : nullptr,
               [&](u32 row) { return TURNED ? p.rows.item(s.from + row) : s.from + row; });
}

KERNEL_WITH_BLOCKS(2, product, Product p) {
    __shared__ Stages stages;
    multiply_rows<HAS_TENSOR_CORES, false>(stages, p);
}

KERNEL_WITH_BLOCKS(2, product_turned, Product p) {
    __shared__ Stages stages;
    multiply_rows<HAS_TENSOR_CORES, true>(stages, p);
}

KERNEL_WITH_BLOCKS(2, product_turned_f32, Product p) {
    __shared__ Stages stages;
    multiply_rows<false, true>(stages, p);
}

// For each part of `rows`: Σ x[item]ᵀ · dy[i], which is [a, b], followed by Σ dy[i] if `with_bias`.
KERNEL_WITH_BLOCKS(2, product_over_rows, const float* x, const float* dy, Rows rows, Slices slices, u32 a,
                   u32 b, u32 with_bias) {
    __shared__ Stages stages;
    __shared__ float4 aligned_shares[THREADS];
    float* shares = reinterpret_cast<float*>(aligned_shares);
    const u32 across = (b + TILE - 1) / TILE, tiles = max((a + TILE - 1) / TILE, 1u) * across;
    const u32 number = blockIdx.x / tiles, row = blockIdx.x % tiles / across * TILE,
              col = blockIdx.x % across * TILE;
    const Stretch s = part_of(rows, slice_length(rows, slices.count), number);
    if (s.from >= s.to) return;
    const Operand<false, true> left = {x, rows.items, a, s.from, s.to, row};
    const Operand<false> right = {dy, nullptr, b, s.from, s.to, col};
    // The registers are all taken, so each thread sums its share of dy in shared memory.
    float* mine = shares + threadIdx.x * 4;
    const bool sums_dy = with_bias && row == 0;
    Vec<4>{}.store(mine);
    const Sums sums = multiply_tile<HAS_TENSOR_CORES>(stages, left, right, s.to - s.from, a - row, b - col,
                                                      [&](Vec<4> four) {
                                                          if (sums_dy)
                                                              (Vec<4>::load(mine) + four).store(mine);
                                                      });
    float* partial = slices.partials + u64(number) * (a + with_bias) * b;
    sums.write({partial, 0}, a - row, col, b, nullptr, [&](u32 i) { return row + i; });

    // Each warp has seen an eighth of the rows, and had added them by the last step's barrier.
    if (!sums_dy || threadIdx.x >= TILE || col + threadIdx.x >= b) return;
    float total = 0;
    for (u32 warp = 0; warp < THREADS / WARP; warp++) total += shares[warp * TILE + threadIdx.x];
    partial[u64(a) * b + col + threadIdx.x] = total;
}
