// Kernels with one planted fault each, to show that the emulator finds them: `faults NAME`.
#include "device.h"

namespace {
#include "../../kernels/common.cuh"

constexpr u32 WORDS = 2 * THREADS;

KERNEL(sound, u32* words) {
    __shared__ u32 shared[THREADS];
    shared[threadIdx.x] = threadIdx.x;
    __syncthreads();
    words[thread_index()] = shared[THREADS - 1 - threadIdx.x];
}

KERNEL(past_the_end, u32* words) { words[thread_index() + 1] = 0; }

KERNEL(never_written, u32* words) { words[thread_index()] += 1; }

KERNEL(misaligned, u32* words) { Vec<4>{}.store(reinterpret_cast<float*>(words) + 1); }

KERNEL(two_blocks_write, u32* words) { words[threadIdx.x] = blockIdx.x; }

KERNEL(missing_barrier, u32* words) {
    __shared__ u32 shared[THREADS];
    shared[threadIdx.x] = 0;
    __syncthreads();
    words[thread_index()] = shared[THREADS - 1 - threadIdx.x];
    shared[threadIdx.x] = 1;
}

KERNEL(divergent_barrier, u32*) {
    if (threadIdx.x % 2) __syncthreads();
}

KERNEL(wrong_mask, u32* words) {
    if (threadIdx.x % 2) words[thread_index()] = __ballot_sync(ALL_LANES, true);
}
}  // namespace

int main(int, char** arguments) {
    void* words = emulator::reserve(4 * WORDS);
    emulator::admit(words, 4 * WORDS);
    const char* packed = reinterpret_cast<char*>(&words);
    emulator::run_grid(*emulator::find_kernel(arguments[1], __CUDA_ARCH__), {2, 1, 1}, {packed, packed + 8});
}
