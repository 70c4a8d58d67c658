// What the parts of the emulator share. docs/gpu.md describes the whole.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace emulator {

constexpr unsigned BLOCK_THREADS = 256, MOST_ARGUMENT_BYTES = 4096;

struct Index {
    unsigned x, y, z;
};

struct Kernel {
    const char* name;
    int arch;
    size_t argument_bytes;
    void (*run)(const char* arguments);
};

// Prints the fault with the kernel and thread that made it, and ends the process with status 70.
[[noreturn]] void fail(const std::string& fault);

// A number from the environment.
long setting(const char* name, long otherwise);

// ---- threads.cpp ----

bool add_kernel(const Kernel& kernel);
// The build of it for the newest architecture up to `arch`.
const Kernel* find_kernel(const std::string& name, int arch);
void run_grid(const Kernel& kernel, Index grid, const std::vector<char>& arguments);

// Each is constant for as long as a thread lives.
__attribute__((const)) Index thread_in_block();
__attribute__((const)) Index block_in_grid();

enum class Exchange { Wait, Xor, Up, Ballot, Match };
uint32_t exchange(Exchange kind, uint32_t lanes, uint32_t value, uint32_t apart);
void mma(float* c, const float* a, const float* b);
void barrier(int line);
float fast_exp(float x);

// When the current launch and block began, and when the block and each warp last met.
struct Clock {
    uint64_t now, launch, block, barrier, warp[BLOCK_THREADS / 32];
    bool in_kernel;
    unsigned thread;
    // The threads' stacks and arguments.
    uintptr_t private_start, private_bytes;
};
extern Clock clock;

// ---- memory.cpp ----

// An address is chosen at once, but is valid only between `admit` and `retire`, in stream order.
void* reserve(size_t bytes);
void unreserve(void* start, size_t bytes);
void admit(void* start, size_t bytes);
void retire(void* start, size_t bytes);
// A copy or a fill by the driver.
void host_access(const void* start, size_t bytes, bool writes);

void map_host(const void* start, size_t bytes);
void unmap_host(const void* start);
bool is_mapped(const void* start, size_t bytes);

uint32_t atomic_add(uint32_t* at, uint32_t value);
uint32_t atomic_or(uint32_t* at, uint32_t value);
uint32_t racy_load(const uint32_t* at);

}  // namespace emulator
