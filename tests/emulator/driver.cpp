// A stand-in for libcuda: the calls that gnn makes, with the limits and error codes of NVIDIA's cuda.h.
//
// Work is queued, and runs only when something waits for it. So a host that reads too early, or
// reuses page-locked memory too soon, gets wrong results here every time and not once in a while.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <sstream>

#include "emulator.h"

using namespace emulator;

namespace {

enum Status {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_CONTEXT = 201,
    INVALID_PTX = 218,
    UNSUPPORTED_PTX_VERSION = 222,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    NOT_READY = 600,
    HOST_MEMORY_ALREADY_REGISTERED = 712,
    NOT_SUPPORTED = 801,
};

struct Event {
    bool timed;
    // How much of the stream's work lies before it, and when that was done.
    uint64_t place = 0;
    std::shared_ptr<double> seconds;
};

struct Module {
    std::string ptx;
    int arch;
};

bool initialised;
// Compute capabilities, times ten.
std::vector<int> cards;
thread_local int* context;
std::map<void*, size_t> allocations;
size_t allocated;
std::deque<std::function<void()>> queue;
uint64_t issued;
char stream, pool;

std::vector<int> numbers_in(const char* text) {
    std::vector<int> numbers;
    std::istringstream list(text);
    for (int number; list >> number; list.ignore()) numbers.push_back(number);
    return numbers;
}

size_t capacity() { return setting("EMULATE_BYTES", 16l << 30); }

void trace(const char* event, const char* detail = "") {
    static FILE* file = getenv("EMULATE_TRACE") ? fopen(getenv("EMULATE_TRACE"), "w") : nullptr;
    if (file) fprintf(file, "%s%s\n", event, detail), fflush(file);
}

void run_until(uint64_t place) {
    for (; issued - queue.size() < place; queue.pop_front()) queue.front()();
}

Status enqueue(void* on, std::function<void()> work) {
    if (!context) return INVALID_CONTEXT;
    if (on != &stream) return INVALID_HANDLE;
    queue.push_back(std::move(work));
    // A real queue holds the host back too, once it is about this long.
    if (++issued > 1024) run_until(issued - 1024);
    return SUCCESS;
}

Status allocate(void** start, size_t bytes) {
    if (!context) return INVALID_CONTEXT;
    if (bytes == 0) return INVALID_VALUE;
    if (bytes > capacity() - allocated || !(*start = reserve(bytes))) return OUT_OF_MEMORY;
    allocated += allocations[*start] = bytes;
    return SUCCESS;
}

size_t release(void* start) {
    const auto found = allocations.extract(start);
    if (!found) fail("memory is freed that is not allocated");
    allocated -= found.mapped();
    unreserve(start, found.mapped());
    return found.mapped();
}

void require_idle(const char* action) {
    if (!queue.empty()) fail(std::string(action) + " while the stream may still use it");
}

Status copy(void* to, const void* from, size_t bytes, void* on, bool to_card) {
    if (!is_mapped(to_card ? from : to, bytes)) fail("a copy of pageable memory would wait for the stream");
    return enqueue(on, [=] {
        host_access(to_card ? to : from, bytes, to_card);
        memcpy(to, from, bytes);
    });
}

// The end of a kernel's last parameter, as its PTX declares them.
size_t parameter_bytes(const std::string& ptx, size_t entry) {
    size_t end = 0;
    std::istringstream lines(ptx.substr(entry, ptx.find(')', entry) - entry));
    for (std::string line; std::getline(lines, line);) {
        size_t align, bytes;
        if (sscanf(line.c_str(), " .param .align %zu .b8 %*[^[][%zu]", &align, &bytes) != 2) {
            if (sscanf(line.c_str(), " .param .%*c%zu", &bytes) != 1) continue;
            align = bytes /= 8;
        }
        end = (end + align - 1) / align * align + bytes;
    }
    return end;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Status cuDriverGetVersion(int* version) { return *version = setting("EMULATE_DRIVER", 12020), SUCCESS; }

int cuGetErrorString(int, const char** words) { return *words = "an emulated failure", SUCCESS; }

int cuInit(unsigned flags) {
    if (flags) return INVALID_VALUE;
    if (const int status = setting("EMULATE_INIT_STATUS", 0)) return status;
    if (initialised) return SUCCESS;
    const std::vector<int> installed = numbers_in(getenv("EMULATE_CARDS") ? getenv("EMULATE_CARDS") : "90");
    cards = installed;
    if (const char* mask = getenv("CUDA_VISIBLE_DEVICES")) {
        cards.clear();
        for (size_t index : numbers_in(mask)) {
            if (index >= installed.size()) break;
            cards.push_back(installed[index]);
        }
    }
    initialised = !cards.empty();
    return initialised ? SUCCESS : NO_DEVICE;
}

Status cuDeviceGetCount(int* count) { return *count = cards.size(), initialised ? SUCCESS : NOT_INITIALIZED; }

Status cuDeviceGet(int* device, int index) {
    return *device = index, size_t(index) < cards.size() ? SUCCESS : INVALID_DEVICE;
}

Status cuDeviceGetName(char* name, int room, int device) {
    const std::map<int, const char*> models = {{60, "P100"}, {70, "V100"}, {80, "A100"}, {90, "H100"}};
    snprintf(name, room, "Emulated %s", models.at(cards.at(device)));
    return SUCCESS;
}

Status cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = capacity(), SUCCESS; }

Status cuDeviceGetAttribute(int* value, int attribute, int device) {
    enum { MAJOR = 75, MINOR = 76, POOLS = 115 };
    const std::map<int, int> known = {
        {MAJOR, cards.at(device) / 10}, {MINOR, cards.at(device) % 10}, {POOLS, setting("EMULATE_POOLS", 1)}};
    return *value = known.at(attribute), SUCCESS;
}

Status cuDevicePrimaryCtxRetain(int** made, int device) {
    return *made = &cards.at(device), capacity() ? SUCCESS : OUT_OF_MEMORY;
}

Status cuDevicePrimaryCtxRelease_v2(int) {
    if (!allocations.empty()) fail("the context is released with memory still allocated");
    return context = nullptr, SUCCESS;
}

Status cuCtxSetCurrent(int* current) { return context = current, SUCCESS; }

Status cuStreamCreate(void** made, unsigned) { return *made = &stream, context ? SUCCESS : INVALID_CONTEXT; }

Status cuStreamDestroy_v2(void*) { return SUCCESS; }

Status cuStreamSynchronize(void*) {
    trace("wait");
    return run_until(issued), context ? SUCCESS : INVALID_CONTEXT;
}

Status cuModuleLoadData(Module** module, const char* ptx) {
    if (!context) return INVALID_CONTEXT;
    int major, minor, target;
    const char* header = strstr(ptx, ".version");
    if (!header || sscanf(header, ".version %d.%d .target sm_%d", &major, &minor, &target) != 3)
        return INVALID_PTX;
    // PTX 7.x came with CUDA 11.x, and 8.x with 12.x.
    if ((major + 4) * 1000 + minor * 10 > setting("EMULATE_DRIVER", 12020)) return UNSUPPORTED_PTX_VERSION;
    if (target > *context) return INVALID_PTX;
    return *module = new Module{ptx, target * 10}, SUCCESS;
}

Status cuModuleUnload(Module* module) { return require_idle("a module is unloaded"), delete module, SUCCESS; }

Status cuModuleGetFunction(const Kernel** kernel, Module* module, const char* name) {
    const size_t entry = module->ptx.find(".entry " + std::string(name) + "(");
    *kernel = find_kernel(name, module->arch);
    if (entry == std::string::npos || !*kernel) return NOT_FOUND;
    if (parameter_bytes(module->ptx, entry) != (*kernel)->argument_bytes)
        fail("the PTX of `" + std::string(name) +
             "` has other parameters than its source: run kernels/build.py");
    return SUCCESS;
}

Status cuLaunchKernel(const Kernel* kernel, unsigned x, unsigned y, unsigned z, unsigned threads,
                      unsigned threads_y, unsigned threads_z, unsigned shared_bytes, void* on,
                      void** parameters, void** extra) {
    const std::string name = "`" + std::string(kernel->name) + "`";
    if (x == 0 || y == 0 || z != 1 || x > 0x7fffffff || y > 0xffff)
        fail("the grid of " + name + " is out of range");
    if (threads != BLOCK_THREADS || threads_y != 1 || threads_z != 1 || shared_bytes)
        fail(name + " is built for other blocks");
    if (parameters || !extra || extra[0] != (void*)1 || extra[2] != (void*)2 || extra[4])
        return INVALID_VALUE;
    const size_t bytes = *static_cast<size_t*>(extra[3]);
    if (bytes != kernel->argument_bytes || bytes > MOST_ARGUMENT_BYTES)
        fail(name + " takes " + std::to_string(kernel->argument_bytes) + " bytes of arguments, not " +
             std::to_string(bytes));
    const std::vector<char> arguments(static_cast<char*>(extra[1]), static_cast<char*>(extra[1]) + bytes);
    trace("launch ", kernel->name);
    return enqueue(on, [=] { run_grid(*kernel, {x, y, z}, arguments); });
}

Status cuMemGetInfo_v2(size_t* free, size_t* total) {
    // What is free now may be less than what a run can get, as other programs come and go.
    *total = capacity(), *free = setting("EMULATE_FREE_BYTES", capacity() - allocated);
    return context ? SUCCESS : INVALID_CONTEXT;
}

Status cuDeviceGetDefaultMemPool(void** made, int) {
    return *made = &pool, setting("EMULATE_POOLS", 1) ? SUCCESS : NOT_SUPPORTED;
}

Status cuMemPoolSetAttribute(void* which, int, void*) { return which == &pool ? SUCCESS : INVALID_VALUE; }

Status cuMemAllocAsync(void** start, size_t bytes, void* on) {
    if (!setting("EMULATE_POOLS", 1)) return NOT_SUPPORTED;
    if (const Status status = allocate(start, bytes)) return status;
    return enqueue(on, [start = *start, bytes] { admit(start, bytes); });
}

Status cuMemFreeAsync(void* start, void* on) {
    return enqueue(on, [start, bytes = release(start)] { retire(start, bytes); });
}

Status cuMemAlloc_v2(void** start, size_t bytes) {
    if (const Status status = allocate(start, bytes)) return status;
    return admit(*start, bytes), SUCCESS;
}

Status cuMemFree_v2(void* start) {
    return require_idle("memory is freed"), retire(start, release(start)), SUCCESS;
}

Status cuMemsetD8Async(void* start, unsigned char value, size_t bytes, void* on) {
    return enqueue(on, [=] { host_access(start, bytes, true), memset(start, value, bytes); });
}

Status cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes, void* on) {
    return copy(to, from, bytes, on, true);
}

Status cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, void* on) {
    trace("fetch");
    return copy(to, from, bytes, on, false);
}

Status cuMemHostAlloc(void** start, size_t bytes, unsigned) {
    if (!context) return INVALID_CONTEXT;
    if (posix_memalign(start, 4096, bytes)) return OUT_OF_MEMORY;
    return map_host(*start, bytes), SUCCESS;
}

Status cuMemFreeHost(void* start) {
    return require_idle("page-locked memory is freed"), unmap_host(start), free(start), SUCCESS;
}

Status cuMemHostRegister_v2(void* start, size_t bytes, unsigned) {
    if (!context || bytes == 0) return context ? INVALID_VALUE : INVALID_CONTEXT;
    if (!setting("EMULATE_LOCKING", 1)) return NOT_SUPPORTED;
    if (is_mapped(start, 1)) return HOST_MEMORY_ALREADY_REGISTERED;
    return map_host(start, bytes), SUCCESS;
}

Status cuMemHostUnregister(void* start) {
    return require_idle("memory is unlocked"), unmap_host(start), SUCCESS;
}

Status cuMemHostGetDevicePointer_v2(void** on_card, void* start, unsigned flags) {
    trace("map");
    return *on_card = start, flags == 0 && is_mapped(start, 1) ? SUCCESS : INVALID_VALUE;
}

Status cuEventCreate(Event** event, unsigned flags) {
    enum { DISABLE_TIMING = 2 };
    return context ? (*event = new Event{!(flags & DISABLE_TIMING)}, SUCCESS) : INVALID_CONTEXT;
}

Status cuEventDestroy_v2(Event* event) { return delete event, SUCCESS; }

Status cuEventRecord(Event* event, void* on) {
    if (event->timed) trace("mark");
    event->seconds = std::make_shared<double>(-1), event->place = issued + 1;
    return enqueue(on, [seconds = event->seconds] {
        *seconds = std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
    });
}

Status cuEventSynchronize(Event* event) {
    if (event->timed) trace("wait");
    return run_until(event->place), SUCCESS;
}

Status cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
    if (!start->timed || !end->timed || !start->seconds || !end->seconds) return INVALID_HANDLE;
    if (*start->seconds < 0 || *end->seconds < 0) return NOT_READY;
    return *milliseconds = (*end->seconds - *start->seconds) * 1e3, SUCCESS;
}
}
#pragma GCC visibility pop
