// Runs a grid on the calling thread, a block at a time, with a fiber for each GPU thread.
//
// A wave runs as far as it can, through its shuffles up to a barrier, before the next one starts. That is the widest
// gap between waves that hardware permits. Blocks, waves and lanes come in an order drawn from the queue's seed.
#include "fiber.h"
#include "runtime.h"

#include <memory>
#include <numeric>

namespace {

constexpr unsigned MOST_THREADS = 1024;
constexpr size_t MOST_SHARED_BYTES = 48 << 10;
constexpr int POISON = 0xff; // NaN in every float format

enum class waiting { to_start, at_shuffle, at_barrier, finished };

struct gpu_thread {
    fiber context;
    dim3 index;
    waiting state;
    int barrier_line, lanes;
    uint64_t offered, received;
};

struct shared_object {
    const void *key;
    std::unique_ptr<char[]> memory;
};

struct grid_run {
    emu_queue *queue;
    void (*body)(const void *);
    const void *closure;
    stack_pool &stacks;
    std::vector<gpu_thread> threads;
    std::vector<unsigned> wave_order;
    gpu_thread *current;
    std::vector<shared_object> shared;
    size_t shared_bytes;
    std::vector<std::max_align_t> scratch;
};

[[gnu::tls_model("initial-exec")]] thread_local grid_run *running;

// SplitMix64.
uint64_t draw(emu_queue *queue) {
    uint64_t bits = queue->schedule += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

__attribute__((format(printf, 2, 3))) void fault(emu_queue *queue, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (queue->fault[0] == '\0')
        vsnprintf(queue->fault, sizeof queue->fault, format, arguments);
    va_end(arguments);
}

dim3 position_in(dim3 extent, uint64_t number) {
    return dim3(number % extent.x, number / extent.x % extent.y, number / extent.x / extent.y);
}

const char *broken_limit(dim3 grid, dim3 block) {
    if (std::min({grid.x, grid.y, grid.z, block.x, block.y, block.z}) == 0)
        return "no extent may be 0";
    if (uint64_t{block.x} * block.y > MOST_THREADS || uint64_t{block.x} * block.y * block.z > MOST_THREADS)
        return "a block has at most 1024 threads";
    if (block.z > 64)
        return "NVIDIA allows a block 64 threads along z";
    if (grid.x > INT32_MAX || grid.y > 65535 || grid.z > 65535)
        return "NVIDIA allows 2^31 - 1 blocks along x, and 65535 along y and z";
    if (uint64_t{grid.x} * block.x > UINT32_MAX)
        return "AMD allows fewer than 2^32 threads along an axis";
    return nullptr;
}

void step(grid_run &run, gpu_thread &thread) {
    if (thread.state == waiting::to_start)
        thread.context.start(run.stacks, run.body, run.closure);
    run.current = &thread;
    threadIdx = thread.index;
    thread.context.switch_sides();
    if (!thread.context.is_alive())
        thread.state = waiting::finished;
}

// Takes the wave from the start, or from a barrier, to the next barrier or the end.
void run_wave(grid_run &run, unsigned wave) {
    unsigned size = emu_wave_size, count = std::min<size_t>(size, run.threads.size() - wave * size);
    gpu_thread *lanes = &run.threads[wave * size];
    for (bool first = true;; first = false) {
        unsigned scramble = draw(run.queue) % size, shuffling = 0;
        for (unsigned turn = 0; turn < size; turn++) {
            unsigned lane = turn ^ scramble;
            if (lane >= count ||
                (first ? lanes[lane].state == waiting::finished : lanes[lane].state != waiting::at_shuffle))
                continue;
            step(run, lanes[lane]);
            shuffling += lanes[lane].state == waiting::at_shuffle;
        }
        if (shuffling == 0)
            return;
        if (shuffling < count)
            fault(run.queue, "only %u of the %u lanes of wave %u in block (%u,%u,%u) reach a shuffle", shuffling, count,
                  wave, blockIdx.x, blockIdx.y, blockIdx.z);
        for (unsigned lane = 0; lane < count; lane++) {
            unsigned source = lane ^ lanes[lane].lanes;
            lanes[lane].received = source < count ? lanes[source].offered : ~uint64_t{0};
        }
    }
}

// After a fault the threads are let through all the same, so that every fiber ends.
bool meet_at_barrier(grid_run &run) {
    auto waits = [](const gpu_thread &thread) { return thread.state == waiting::at_barrier; };
    auto first = std::find_if(run.threads.begin(), run.threads.end(), waits);
    if (first == run.threads.end())
        return false;
    size_t arrived = std::count_if(first, run.threads.end(), [&](const gpu_thread &thread) {
        return waits(thread) && thread.barrier_line == first->barrier_line;
    });
    if (arrived < run.threads.size())
        fault(run.queue, "only %zu of the %zu threads of block (%u,%u,%u) reach the barrier on line %d", arrived,
              run.threads.size(), blockIdx.x, blockIdx.y, blockIdx.z, first->barrier_line);
    return true;
}

void run_block(grid_run &run) {
    run.shared.clear();
    run.shared_bytes = 0;
    for (gpu_thread &thread : run.threads)
        thread.state = waiting::to_start;
    do {
        for (size_t left = run.wave_order.size(); left > 0; left--) {
            std::swap(run.wave_order[left - 1], run.wave_order[draw(run.queue) % left]);
            run_wave(run, run.wave_order[left - 1]);
        }
    } while (meet_at_barrier(run));
}

void wait(gpu_thread &thread, waiting reason) {
    thread.state = reason;
    thread.context.switch_sides();
}

} // namespace

void emu_launch(emu_queue *queue, dim3 grid, dim3 block, void (*body)(const void *), const void *closure) {
    if (const char *limit = broken_limit(grid, block))
        return fault(queue, "a launch of %ux%ux%u blocks of %ux%ux%u threads breaks a limit: %s", grid.x, grid.y,
                     grid.z, block.x, block.y, block.z, limit);
    thread_local stack_pool stacks;
    grid_run run = {queue, body, closure, stacks, std::vector<gpu_thread>(block.x * block.y * block.z)};
    for (size_t number = 0; number < run.threads.size(); number++)
        run.threads[number].index = position_in(block, number);
    run.wave_order.resize((run.threads.size() + queue->wave_size - 1) / queue->wave_size);
    std::iota(run.wave_order.begin(), run.wave_order.end(), 0);
    running = &run;
    gridDim = grid;
    blockDim = block;
    emu_wave_size = queue->wave_size;

    // Steps that have no factor in common with the count visit every block once.
    uint64_t blocks = uint64_t{grid.x} * grid.y * grid.z, next = draw(queue) % blocks, stride = draw(queue) % blocks;
    while (std::gcd(stride, blocks) != 1)
        stride++;
    for (uint64_t done = 0; done < blocks && queue->fault[0] == '\0'; done++, next = (next + stride) % blocks) {
        blockIdx = position_in(grid, next);
        run_block(run);
    }
    running = nullptr;
}

void emu_barrier(int line) {
    running->current->barrier_line = line;
    wait(*running->current, waiting::at_barrier);
}

uint64_t emu_shuffle(uint64_t offered, int lanes) {
    gpu_thread &thread = *running->current;
    thread.offered = offered;
    thread.lanes = lanes;
    wait(thread, waiting::at_shuffle);
    return thread.received;
}

void *emu_shared(const void *key, size_t bytes) {
    for (const shared_object &object : running->shared)
        if (object.key == key)
            return object.memory.get();
    running->shared_bytes += bytes;
    if (running->shared_bytes > MOST_SHARED_BYTES)
        fault(running->queue, "a block uses %zu bytes of shared memory, and NVIDIA allows %zu", running->shared_bytes,
              MOST_SHARED_BYTES);
    running->shared.push_back({key, std::unique_ptr<char[]>(new char[bytes])});
    return memset(running->shared.back().memory.get(), POISON, bytes);
}

void *emu_misaligned(const void *address, size_t alignment, size_t bytes) {
    fault(running->queue,
          "misaligned vector access: thread (%u,%u,%u) of block (%u,%u,%u) is %zu bytes past a multiple of %zu",
          threadIdx.x, threadIdx.y, threadIdx.z, blockIdx.x, blockIdx.y, blockIdx.z,
          reinterpret_cast<uintptr_t>(address) % alignment, alignment);
    running->scratch.resize(std::max(running->scratch.size(), bytes));
    return running->scratch.data();
}
