// Lets a C++ compiler take the .cu files as they are. Each CUDA thread becomes a fiber of threads.cpp.
#pragma once

#include <math.h>
#include <string.h>

#include <utility>

#include "emulator.h"

#define __device__
#define __forceinline__ inline
// One block runs at a time. memory.cpp treats the statics that kernels touch as shared memory.
#define __shared__ static
#define threadIdx (emulator::thread_in_block())
#define blockIdx (emulator::block_in_grid())
#define __syncthreads() emulator::barrier(__LINE__)
#define __expf emulator::fast_exp

#define KERNEL(name, ...)                                                              \
    void name(__VA_ARGS__);                                                            \
    const bool name##_is_added = emulator::add_kernel(entry_point<name>(#name, name)); \
    void name(__VA_ARGS__)
#define KERNEL_WITH_BLOCKS(blocks, name, ...) KERNEL(name, __VA_ARGS__)

namespace {

// Where each argument starts when they are packed as C does it, and then where the last one ends.
template <class... Arguments>
struct Layout {
    size_t at[sizeof...(Arguments) + 1] = {};

    constexpr Layout() {
        size_t end = 0, i = 0;
        ((at[i] = (end + alignof(Arguments) - 1) / alignof(Arguments) * alignof(Arguments),
          end = at[i++] + sizeof(Arguments)),
         ...);
        at[i] = end;
    }
};

template <auto KERNEL_FUNCTION, class... Arguments, size_t... I>
void unpack(const char* packed, std::index_sequence<I...>) {
    constexpr Layout<Arguments...> layout;
    KERNEL_FUNCTION(*reinterpret_cast<const Arguments*>(packed + layout.at[I])...);
}

template <auto KERNEL_FUNCTION, class... Arguments>
emulator::Kernel entry_point(const char* name, void (*)(Arguments...)) {
    return {name, __CUDA_ARCH__, Layout<Arguments...>().at[sizeof...(Arguments)], [](const char* packed) {
                unpack<KERNEL_FUNCTION, Arguments...>(packed, std::index_sequence_for<Arguments...>());
            }};
}

struct alignas(8) float2 {
    float x, y;
};

struct alignas(16) float4 {
    float x, y, z, w;
};

template <class T>
T min(T a, T b) {
    return b < a ? b : a;
}

template <class T>
T max(T a, T b) {
    return b > a ? b : a;
}

inline uint32_t __float_as_uint(float value) { return __builtin_bit_cast(uint32_t, value); }
inline float __uint_as_float(uint32_t bits) { return __builtin_bit_cast(float, bits); }
inline int __popc(uint32_t bits) { return __builtin_popcount(bits); }
inline int __ffs(uint32_t bits) { return __builtin_ffs(int(bits)); }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return __uint128_t(a) * b >> 64;
}

inline uint32_t atomicAdd(uint32_t* at, uint32_t value) { return emulator::atomic_add(at, value); }
inline uint32_t atomicOr(uint32_t* at, uint32_t value) { return emulator::atomic_or(at, value); }
inline uint32_t __ldcg(const uint32_t* at) { return emulator::racy_load(at); }

using emulator::Exchange;
inline void __syncwarp() { exchange(Exchange::Wait, ~0u, 0, 0); }
inline uint32_t __ballot_sync(uint32_t lanes, bool vote) {
    return exchange(Exchange::Ballot, lanes, vote, 0);
}
inline uint32_t __match_any_sync(uint32_t lanes, uint32_t value) {
    return exchange(Exchange::Match, lanes, value, 0);
}
inline uint32_t __shfl_up_sync(uint32_t lanes, uint32_t value, uint32_t apart) {
    return exchange(Exchange::Up, lanes, value, apart);
}
inline float __shfl_xor_sync(uint32_t lanes, float value, uint32_t apart) {
    return __uint_as_float(exchange(Exchange::Xor, lanes, __float_as_uint(value), apart));
}

// The twins of the two instructions in matmul.cu. `cvt.rna` rounds to nearest, and ties away from zero.
inline float to_tf32(float value) {
    return value != value ? value : __uint_as_float((__float_as_uint(value) + 0x1000) & ~0x1fffu);
}
using emulator::mma;

}  // namespace
