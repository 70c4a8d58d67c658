// Activations, dropout, layer norm, losses and AdamW. Reference: the same names in src/ops/burn.
// Layout: row-major f32. Where a kernel reads and writes one shape, the two may be one buffer.
// Work: a thread per vector of columns, or a team per row. Determinism: see sums.cuh.
#include "random.cuh"
#include "sums.cuh"

enum Activation : u32 { ELU, RELU, IDENTITY, SIGMOID };

KERNEL(activate, const float* x, Count rows, u32 width, Activation kind, Dropout dropout, float* y) {
    for_each_cell(rows.get(), width, width, [&](auto zero, u32 row, u32 col) {
        using V = decltype(zero);
        const V in = V::load(x, row, width, col);
        V::of([&](int i) {
            const float value = in.at[i];
            if (kind == SIGMOID) return dropout.factor(row * width + col + i) / (1 + expf(-value));
            const float active = kind == IDENTITY || !(value <= 0) ? value
                                 : kind == ELU                     ? expm1f(value)
                                                                   : 0.0f;
            return active * dropout.factor(row * width + col + i);
        }).store(y + u64(row) * width + col);
    });
}

// The slope is read from the output, so the input need not be kept.
KERNEL(activate_backward, const float* y, const float* dy, Count rows, u32 width, Activation kind,
       Dropout dropout, Output dx) {
    for_each_cell(rows.get(), width, width, [&](auto zero, u32 row, u32 col) {
        using V = decltype(zero);
        const V out = kind == IDENTITY ? V::all(1) : V::load(y, row, width, col);
        const V slopes = V::of([&](int i) {
            if (!dropout.keeps(row * width + col + i)) return 0.0f;
            if (kind == SIGMOID) return out.at[i] * (1 - out.at[i] / dropout.scale);
            return out.at[i] > 0 ? dropout.scale : kind == ELU ? out.at[i] + dropout.scale : 0.0f;
        });
        dx.put(u64(row) * width + col, slopes * V::load(dy, row, width, col));
    });
}

// `b` may be null.
KERNEL(mix, const float* a, float a_share, const float* b, float b_share, Count rows, u32 width, Output y) {
    for_each_cell(rows.get(), width, width, [&](auto zero, u32 row, u32 col) {
        using V = decltype(zero);
        const V first = V::load(a, row, width, col) * a_share;
        y.put(u64(row) * width + col, b ? first + V::load(b, row, width, col) * b_share : first);
    });
}

// Real if `turn` is 0. Else a row is real parts then imaginary ones, and -1 takes b's conjugate.
KERNEL(multiply, const float* a, const float* b, Count rows, u32 width, float turn, Output y) {
    const u32 half = turn == 0 ? width : width / 2;
    for_each_cell(rows.get(), half, half, [&](auto zero, u32 row, u32 col) {
        using V = decltype(zero);
        const u64 at = u64(row) * width + col;
        const V a_real = V::load(a + at), b_real = V::load(b + at);
        if (turn == 0) return y.put(at, a_real * b_real);
        const V a_imaginary = V::load(a + at + half), b_imaginary = V::load(b + at + half) * turn;
        y.put(at, a_real * b_real + a_imaginary * b_imaginary * -1.0f);
        y.put(at + half, a_real * b_imaginary + a_imaginary * b_real);
    });
}

// ---- Layer norm. `moments` holds each row's mean and 1 / sqrt(variance + ε). ----

template <class V>
DEVICE V standardised(const float* x, u64 row, u32 width, u32 col, float2 moments) {
    return (V::load(x, row, width, col) + V::all(-moments.x)) * moments.y;
}

template <class Value>
DEVICE void put_row(const Output& out, Team team, u32 width, Value value) {
    with_vectors(width, [&](auto zero) {
        for (u32 col = team.lane() * zero.SIZE; col < width; col += team.size * zero.SIZE)
            out.put(team.item() * width + col, value(zero, col));
    });
}

KERNEL(layer_norm, const float* x, const float* gain, const float* bias, Count rows, u32 width, float epsilon,
       Team team, float2* moments, float* y) {
    const u64 row = team.item();
    if (row >= rows.get()) return;
    const float mean = team.sum_over(width, [&](auto zero, u32 col) {
        return decltype(zero)::load(x, row, width, col);
    }) / width;
    const float squares = team.sum_over(width, [&](auto zero, u32 col) {
        const auto centred = standardised<decltype(zero)>(x, row, width, col, {mean, 1});
        return centred * centred;
    });
    const float2 mine = {mean, 1 / sqrtf(squares / width + epsilon)};
    if (team.lane() == 0) moments[row] = mine;
    put_row({y, 0}, team, width, [&](auto zero, u32 col) {
        using V = decltype(zero);
        return standardised<V>(x, row, width, col, mine) * V::load(gain + col) + V::load(bias + col);
    });
}

KERNEL(layer_norm_backward, const float* x, const float* gain, const float2* moments, const float* dy,
       Count rows, u32 width, Team team, Output dx) {
    const u64 row = team.item();
    if (row >= rows.get()) return;
    const float2 mine = moments[row];
    const auto scaled = [&](auto zero, u32 col) {
        return zero.load(dy, row, width, col) * zero.load(gain + col);
    };
    const auto standard = [&](auto zero, u32 col) {
        return standardised<decltype(zero)>(x, row, width, col, mine);
    };
    const float mean = team.sum_over(width, scaled) / width;
    const float along = team.sum_over(width, [&](auto zero, u32 col) {
        return scaled(zero, col) * standard(zero, col);
    }) / width;
    put_row(dx, team, width, [&](auto zero, u32 col) {
        return (scaled(zero, col) + zero.all(-mean) + standard(zero, col) * -along) * mine.y;
    });
}

// A row of partial sums holds the gain's gradient, then the bias's.
KERNEL(layer_norm_weights_backward, const float* x, const float2* moments, const float* dy, Rows rows,
       u32 width, Slices slices) {
    sum_slices<BATCH>(rows, slices, 2 * width, width, [&](auto zero, u32, u32 row, u32 col) {
        using V = decltype(zero);
        const V gradient = V::load(dy, row, width, col % width);
        return col < width ? gradient * standardised<V>(x, row, width, col, moments[row]) : gradient;
    });
}

// ---- Losses. Each row leaves its term in `terms`. ----

enum Loss : u32 { SOFTMAX, ONE_HOT, BINARY, SQUARED };

// The first two kinds have `labels`, a weight per row and perhaps `ranges`; the others `values` and a weight
// per cell.
struct Target {
    const u32 *labels, *ranges;
    const float *values, *weights;
    Loss kind;
};

KERNEL(loss, const float* scores, u32 rows, u32 width, Target target, Team team, float* terms,
       float* dscores) {
    const u64 row = team.item(), start = row * width;
    if (row >= rows) return;
    const u32 from = target.ranges ? target.ranges[2 * row] : 0,
              to = target.ranges ? target.ranges[2 * row + 1] : width;
    const float* mine = scores + start;
    float top = LOWEST, total = 0;
    if (target.kind == SOFTMAX) {
        for (u32 col = from + team.lane(); col < to; col += team.size) top = fmaxf(top, mine[col]);
        top = team.reduce(top, [](float a, float b) { return fmaxf(a, b); });
        for (u32 col = from + team.lane(); col < to; col += team.size) total += expf(mine[col] - top);
        total = team.sum(total);
    }
    float sum = 0;
    for (u32 col = team.lane(); col < width; col += team.size) {
        float term = 0, slope = 0;
        const float weight = target.weights[target.labels ? row : start + col];
        if (col >= from && col < to) {
            const float score = mine[col];
            const float wanted =
                target.labels ? float(col == target.labels[row]) : target.values[start + col];
            if (target.kind == SOFTMAX) {
                term = wanted == 0 ? 0.0f : logf(total) - (score - top);
                slope = expf(score - top) / total - wanted;
            } else if (target.kind == SQUARED) {
                term = (score - wanted) * (score - wanted);
                slope = 2 * (score - wanted);
            } else {
                const float tail = expf(-fabsf(score));
                term = fmaxf(score, 0.0f) - score * wanted + log1pf(tail);
                slope = (score >= 0 ? 1.0f : tail) / (1 + tail) - wanted;
            }
        }
        sum += weight * term;
        dscores[start + col] = weight * slope;
    }
    sum = team.sum(sum);
    if (team.lane() == 0) terms[row] = sum;
}

// ---- AdamW, for many weights in one launch ----

struct Update {
    float *weight, *mean, *square;
    const float* gradient;
    u64 size;
    // One past its last block. A block takes 4 * THREADS numbers.
    u64 blocks_end;
};

// As many as keep a launch's arguments under the limit of 4 KiB.
constexpr u32 MOST_UPDATES = 80;

struct Updates {
    Update all[MOST_UPDATES];
};

struct AdamW {
    float lr, decay, l2, beta1, beta2, epsilon, mean_correction, square_correction;
};

// Updates one vector of a weight. A null `given` stands for a gradient of zeros.
template <class V>
DEVICE void adamw_step(V zero, float* weights, float* means, float* squares, const float* given, AdamW s) {
    const V weight = V::load(weights), gradient = (given ? V::load(given) : zero) + weight * s.l2;
    const V mean = V::load(means) * s.beta1 + gradient * (1 - s.beta1);
    const V square = V::load(squares) * s.beta2 + gradient * gradient * (1 - s.beta2);
    mean.store(means);
    square.store(squares);
    V::of([&](int i) {
        const float spread = sqrtf(square.at[i] * s.square_correction) + s.epsilon;
        return weight.at[i] * s.decay - s.lr * (mean.at[i] * s.mean_correction) / spread;
    }).store(weights);
}

KERNEL(adamw, Updates updates, AdamW s) {
    u32 index = 0;
    while (updates.all[index].blocks_end <= blockIdx.x) index++;
    const Update u = updates.all[index];
    const u64 first = thread_index() * 4 - (index ? updates.all[index - 1].blocks_end : 0) * 4 * THREADS;
    const auto step = [&](auto zero, u64 at) {
        adamw_step(zero, u.weight + at, u.mean + at, u.square + at, u.gradient ? u.gradient + at : nullptr, s);
    };
    if (first + 4 <= u.size) return step(Vec<4>{}, first);
#pragma unroll 1
    for (u64 at = first; at < u.size; at++) step(Vec<1>{}, at);
}

// Only `rows` of the weight, which are distinct. The gradient has a row for each of them.
KERNEL(adamw_rows, float* weight, float* mean, float* square, const float* gradient, Rows rows, u32 width,
       AdamW s) {
    for_each_cell(rows.total.get(), width, width, [&](auto zero, u32 i, u32 col) {
        const u64 at = u64(rows.item(i)) * width + col;
        const float* given = gradient ? gradient + u64(i) * width + col : nullptr;
        adamw_step(zero, weight + at, mean + at, square + at, given, s);
    });
}
