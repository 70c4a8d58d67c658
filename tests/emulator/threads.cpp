// Runs a grid: one block at a time, its threads as fibers, all in an order that EMULATE_ORDER shuffles.
// A thread runs until it meets others at a barrier or a warp operation, which must be met as CUDA demands.
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>

#include "emulator.h"

#if defined(__x86_64__)
// `swapcontext` makes a system call, which would take most of the emulator's time.
extern "C" void switch_stack(void** from, void* to);
asm(R"(.text
switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    pop %rax
    jmp *%rax)");

struct Context {
    void* top;

    void start(char* stack, size_t bytes, void (*body)()) {
        void** frame = reinterpret_cast<void**>(stack + bytes) - 8;
        frame[6] = reinterpret_cast<void*>(body), top = frame;
    }
    void switch_to(Context& other) { switch_stack(&top, other.top); }
};
#else
struct Context {
    ucontext_t saved;

    void start(char* stack, size_t bytes, void (*body)()) {
        getcontext(&saved);
        saved.uc_stack.ss_sp = stack, saved.uc_stack.ss_size = bytes;
        makecontext(&saved, body, 0);
    }
    void switch_to(Context& other) { swapcontext(&saved, &other.saved); }
};
#endif

namespace emulator {

Clock clock = {2};

namespace {

// Not a power of two, so that the stacks' tops do not share cache lines' sets.
constexpr size_t STACK_BYTES = 64 * 1024 + 320;
constexpr unsigned WARPS = BLOCK_THREADS / 32;
constexpr int MMA = -1;

struct Thread {
    Context context;
    // What it waits for: a barrier's line, or a kind of warp operation with its lanes.
    int meeting;
    uint32_t lanes, value, apart, result;
    float* c;
    const float *a, *b;
};

// A bit per lane.
struct Warp {
    uint32_t ready, exchanging, at_barrier;
};

Thread threads[BLOCK_THREADS];
Warp warps[WARPS];
Context scheduler;
const Kernel* current;
Index block;
char* private_memory;

std::vector<Kernel>& kernels() {
    static std::vector<Kernel> all;
    return all;
}

void pause() {
    warps[clock.thread / 32].ready &= ~(1u << clock.thread % 32);
    threads[clock.thread].context.switch_to(scheduler);
}

void thread_body() {
    current->run(private_memory);
    pause();
}

template <class Visit>
void for_each_lane(uint32_t lanes, Visit visit) {
    for (; lanes; lanes &= lanes - 1) visit(__builtin_ctz(lanes));
}

// Waits for the other lanes. The last to come calls `settle` with the warp's threads.
template <class Settle>
void meet(int kind, uint32_t lanes, Settle settle) {
    Warp& warp = warps[clock.thread / 32];
    Thread *all = threads + clock.thread / 32 * 32, &me = threads[clock.thread];
    const uint32_t mine = 1u << clock.thread % 32;
    if (!(lanes & mine)) fail("a lane is missing from its own mask");
    me.meeting = kind, me.lanes = lanes, warp.exchanging |= mine;
    if ((warp.exchanging & lanes) != lanes) return pause();
    for_each_lane(lanes, [&](int lane) {
        if (all[lane].meeting != kind || all[lane].lanes != lanes)
            fail("lanes meet at different warp operations");
    });
    settle(all);
    warp.exchanging &= ~lanes, warp.ready |= lanes;
}

void run_block(std::minstd_rand& random) {
    clock.block = clock.barrier = ++clock.now;
    for (unsigned i = 0; i < BLOCK_THREADS; i++)
        threads[i].context.start(private_memory + MOST_ARGUMENT_BYTES + i * STACK_BYTES, STACK_BYTES,
                                 thread_body);
    for (Warp& warp : warps) warp = {~0u, 0, 0};
    for (;;) {
        const unsigned flips = random() >> 8;
        unsigned waiting = 0;
        for (unsigned turn = 0; turn < WARPS; turn++) {
            const unsigned index = turn ^ flips / 32 % WARPS;
            Warp& warp = warps[index];
            for (unsigned step = 0; warp.ready; step++) {
                const unsigned lane = (step ^ flips) % 32;
                if (!(warp.ready >> lane & 1)) continue;
                clock.thread = index * 32 + lane;
                scheduler.switch_to(threads[clock.thread].context);
            }
            if (warp.exchanging) fail("a warp operation waits for a lane that never comes");
            waiting += __builtin_popcount(warp.at_barrier);
        }
        if (waiting == 0) return;
        const auto elsewhere = [](const Thread& thread) { return thread.meeting != threads[0].meeting; };
        if (waiting < BLOCK_THREADS || std::any_of(threads, threads + BLOCK_THREADS, elsewhere))
            fail("a barrier is not reached by every thread");
        clock.barrier = ++clock.now;
        for (Warp& warp : warps) warp = {~0u, 0, 0};
    }
}

}  // namespace

void fail(const std::string& fault) {
    fprintf(stderr, "emulator: %s", fault.c_str());
    if (clock.in_kernel)
        fprintf(stderr, ", in `%s` (block %u, thread %u)", current->name, block.x, clock.thread);
    fputc('\n', stderr);
    _exit(70);
}

long setting(const char* name, long otherwise) {
    const char* text = getenv(name);
    return text ? atol(text) : otherwise;
}

bool add_kernel(const Kernel& kernel) {
    kernels().push_back(kernel);
    return true;
}

const Kernel* find_kernel(const std::string& name, int arch) {
    const Kernel* found = nullptr;
    for (const Kernel& kernel : kernels())
        if (name == kernel.name && kernel.arch <= arch && (!found || kernel.arch > found->arch))
            found = &kernel;
    return found;
}

void run_grid(const Kernel& kernel, Index grid, const std::vector<char>& arguments) {
    static std::minstd_rand random(setting("EMULATE_ORDER", 1));
    if (!private_memory) {
        clock.private_bytes = MOST_ARGUMENT_BYTES + BLOCK_THREADS * STACK_BYTES;
        private_memory = static_cast<char*>(
            mmap(nullptr, clock.private_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        clock.private_start = reinterpret_cast<uintptr_t>(private_memory);
        // The compiler's own checks end in a trap.
        for (int number : {SIGILL, SIGTRAP})
            signal(number, [](int) {
                fail("a misaligned access, an index past an array or a bad shift or division");
            });
    }
    memcpy(private_memory, arguments.data(), arguments.size());
    std::vector<size_t> order(size_t(grid.x) * grid.y);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random);
    current = &kernel, clock.launch = ++clock.now, clock.in_kernel = true;
    for (size_t number : order) {
        block = {unsigned(number % grid.x), unsigned(number / grid.x), 0};
        run_block(random);
    }
    clock.in_kernel = false;
}

Index thread_in_block() { return {clock.thread, 0, 0}; }

Index block_in_grid() { return block; }

void barrier(int line) {
    threads[clock.thread].meeting = line;
    warps[clock.thread / 32].at_barrier |= 1u << clock.thread % 32;
    pause();
}

uint32_t exchange(Exchange kind, uint32_t lanes, uint32_t value, uint32_t apart) {
    Thread& me = threads[clock.thread];
    me.value = value, me.apart = apart;
    meet(int(kind), lanes, [&](Thread* all) {
        // Of these operations, only `__syncwarp` orders memory.
        if (kind == Exchange::Wait) clock.warp[clock.thread / 32] = ++clock.now;
        for_each_lane(lanes, [&](unsigned lane) {
            Thread& thread = all[lane];
            thread.result = 0;
            if (kind == Exchange::Xor || kind == Exchange::Up) {
                const unsigned from = kind == Exchange::Xor ? lane ^ thread.apart
                                      : lane < thread.apart ? lane
                                                            : lane - thread.apart;
                if (from >= 32 || !(lanes >> from & 1)) fail("a shuffle reads a lane outside its mask");
                thread.result = all[from].value;
            } else if (kind != Exchange::Wait) {
                const uint32_t wanted = kind == Exchange::Match ? thread.value : 1;
                for_each_lane(lanes, [&](int other) {
                    thread.result |= uint32_t(all[other].value == wanted) << other;
                });
            }
        });
    });
    return me.result;
}

// mma.m16n8k8 on TF32, with the fragments laid out as the PTX manual has them.
void mma(float* c, const float* a, const float* b) {
    Thread& me = threads[clock.thread];
    me.c = c, me.a = a, me.b = b;
    meet(MMA, ~0u, [](Thread* all) {
        float left[16][8], right[8][8], product[16][8] = {};
        for (int lane = 0; lane < 32; lane++) {
            for (int i = 0; i < 4; i++) left[lane / 4 + i % 2 * 8][lane % 4 + i / 2 * 4] = all[lane].a[i];
            for (int i = 0; i < 2; i++) right[lane % 4 + i * 4][lane / 4] = all[lane].b[i];
        }
        for (int row = 0; row < 16; row++)
            for (int k = 0; k < 8; k++)
                for (int col = 0; col < 8; col++) product[row][col] += left[row][k] * right[k][col];
        for (int lane = 0; lane < 32; lane++)
            for (int i = 0; i < 4; i++) all[lane].c[i] += product[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
    });
}

float fast_exp(float x) {
    static const bool broken = setting("EMULATE_WRONG_RESULTS", 0);
    // The card's `__expf` multiplies by log2(e) in f32 too.
    return exp2f(x * (broken ? 1.0f : 1.442695041f));
}

}  // namespace emulator
