// The card's memory, with a record for every word of who last wrote it and who last read it.
//
// Kernels are compiled with -fsanitize=thread, which makes each load and store call a function. Those
// functions are defined here, in place of the sanitizer's library, and stop at the first access that is
// out of bounds, reads what was never written, or races with another thread's.
#include <sys/mman.h>

#include <cstring>
#include <deque>
#include <map>

#include "emulator.h"

// The linker's marks for this library: its constants lie before `__bss_start`, and its statics after.
extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], __bss_start[], _end[];

namespace emulator {
namespace {

constexpr size_t ARENA_BYTES = size_t(4) << 30, GAP = 256;

// A stamp is the time, whether the access was atomic, and the thread. The lowest ones are states.
constexpr uint64_t UNALLOCATED = 0, UNWRITTEN = 1, BY_HOST = 2, ATOMIC = BLOCK_THREADS, TICK = 2 * ATOMIC;

struct Record {
    uint64_t written, read;
};

template <class T>
T* untouched(size_t count) {
    void* start = mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) fail("there is no address space for the card's memory");
    return static_cast<T*>(start);
}

// cudarc opens and closes the library once to see that it exists, so nothing is mapped until it is needed.
char* arena;
Record *card_records, *shared_records;
size_t arena_used = GAP;
std::map<size_t, std::deque<void*>> freed;
std::map<uintptr_t, size_t> mapped;

size_t slot_bytes(size_t bytes) { return size_t(1) << (64 - __builtin_clzll(bytes + GAP - 1)); }

Record* records_of(const void* start, size_t bytes) {
    const size_t offset = uintptr_t(start) - uintptr_t(arena);
    if (!arena || offset >= ARENA_BYTES || bytes > ARENA_BYTES - offset) fail("an address is not the card's");
    return card_records + offset / 4;
}

bool races(uint64_t stamp, bool atomic) {
    const uint64_t time = stamp / TICK;
    const unsigned thread = stamp % ATOMIC;
    if (time < clock.launch || (atomic && stamp & ATOMIC)) return false;
    if (time < clock.block) return true;
    if (thread == clock.thread || time < clock.barrier) return false;
    return thread / 32 != clock.thread / 32 || time >= clock.warp[thread / 32];
}

enum Access { READ = 1, WRITE = 2 };

__attribute__((noinline)) void check(uintptr_t at, size_t bytes, int access, bool atomic) {
    if (!clock.in_kernel) return;
    const bool shared = at - uintptr_t(__bss_start) < size_t(_end - __bss_start);
    if (!shared && at - uintptr_t(arena) >= ARENA_BYTES) {
        const bool constant = at - uintptr_t(__ehdr_start) < size_t(__bss_start - __ehdr_start);
        if (access == READ && (constant || is_mapped(reinterpret_cast<void*>(at), bytes))) return;
        fail("an access out of bounds");
    }
    Record* record = shared ? shared_records + (at - uintptr_t(__bss_start)) / 4
                            : card_records + (at - uintptr_t(arena)) / 4;
    const uint64_t stamp = clock.now * TICK + (atomic ? ATOMIC : 0) + clock.thread;
    for (Record* end = record + (bytes + 3) / 4; record < end; record++) {
        if (shared && record->written / TICK < clock.block) *record = {UNWRITTEN, 0};
        if (record->written == UNALLOCATED) fail("an access out of bounds");
        if (record->written == UNWRITTEN && access & READ) fail("a read of memory that was never written");
        if (races(record->written, atomic) || (access & WRITE && races(record->read, atomic)))
            fail(shared ? "a race in shared memory" : "a race in global memory");
        (access & WRITE ? record->written : record->read) = stamp;
    }
}

inline void touch(const void* at, size_t bytes, int access, bool atomic = false) {
    if (uintptr_t(at) - clock.private_start >= clock.private_bytes)
        check(uintptr_t(at), bytes, access, atomic);
}

}  // namespace

void* reserve(size_t bytes) {
    if (!arena) {
        arena = untouched<char>(ARENA_BYTES);
        card_records = untouched<Record>(ARENA_BYTES / 4);
        shared_records = untouched<Record>((_end - __bss_start) / 4 + 1);
    }
    // A few are held back, so that a stale pointer finds no new owner.
    std::deque<void*>& waiting = freed[slot_bytes(bytes)];
    if (waiting.size() > (bytes < 1 << 20 ? 8 : 0)) {
        void* start = waiting.front();
        waiting.pop_front();
        return start;
    }
    if (slot_bytes(bytes) > ARENA_BYTES - arena_used) return nullptr;
    arena_used += slot_bytes(bytes);
    return arena + arena_used - slot_bytes(bytes);
}

void unreserve(void* start, size_t bytes) { freed[slot_bytes(bytes)].push_back(start); }

void admit(void* start, size_t bytes) {
    // NaN as a float, and far out of bounds as an index.
    memset(start, 0xff, bytes);
    std::fill_n(records_of(start, bytes), bytes / 4, Record{UNWRITTEN, 0});
}

void retire(void* start, size_t bytes) {
    std::fill_n(records_of(start, bytes), bytes / 4, Record{UNALLOCATED, 0});
}

void host_access(const void* start, size_t bytes, bool writes) {
    Record* record = records_of(start, bytes);
    for (Record* end = record + (bytes + 3) / 4; record < end; record++) {
        if (record->written == UNALLOCATED) fail("a copy or a fill out of bounds");
        if (writes) record->written = BY_HOST;
        if (record->written == UNWRITTEN) fail("a copy of memory that was never written");
    }
}

void map_host(const void* start, size_t bytes) { mapped[uintptr_t(start)] = bytes; }

void unmap_host(const void* start) {
    if (!mapped.erase(uintptr_t(start))) fail("main memory is released that was not page-locked");
}

bool is_mapped(const void* start, size_t bytes) {
    auto range = mapped.upper_bound(uintptr_t(start));
    return range != mapped.begin() && (--range, uintptr_t(start) + bytes <= range->first + range->second);
}

uint32_t atomic_add(uint32_t* at, uint32_t value) {
    touch(at, 4, READ | WRITE, true);
    return (*at += value) - value;
}

uint32_t atomic_or(uint32_t* at, uint32_t value) {
    touch(at, 4, READ | WRITE, true);
    const uint32_t before = *at;
    *at |= value;
    return before;
}

uint32_t racy_load(const uint32_t* at) {
    touch(at, 4, READ, true);
    return *at;
}

#define HOOKS(bytes)                                                        \
    void __tsan_read##bytes(void* at) { touch(at, bytes, READ); }           \
    void __tsan_write##bytes(void* at) { touch(at, bytes, WRITE); }         \
    void __tsan_unaligned_read##bytes(void* at) { touch(at, bytes, READ); } \
    void __tsan_unaligned_write##bytes(void* at) { touch(at, bytes, WRITE); }

extern "C" {
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16) void __tsan_read_range(void* at, size_t bytes) {
    touch(at, bytes, READ);
}
void __tsan_write_range(void* at, size_t bytes) { touch(at, bytes, WRITE); }
void* __tsan_memcpy(void* to, const void* from, size_t bytes) {
    touch(from, bytes, READ), touch(to, bytes, WRITE);
    return memmove(to, from, bytes);
}
void* __tsan_memmove(void* to, const void* from, size_t bytes) { return __tsan_memcpy(to, from, bytes); }
void* __tsan_memset(void* to, int value, size_t bytes) {
    touch(to, bytes, WRITE);
    return memset(to, value, bytes);
}
void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
}

}  // namespace emulator
