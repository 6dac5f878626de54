// The probes of a card or an emulator. A block takes tiles of 16 KiB, and each of its threads loads four vectors of 16
// bytes before it uses any, which keeps enough in flight to fill the fastest memory.
#include "hip/device/links.h"
#include "hip/device/units.h"
#include "hip/team.h"

namespace {

constexpr int DEPTH = 4, TILE = 2 * DEPTH * BLOCK;
static_assert(ASSAY_PROBE_GRAIN % TILE == 0);

template <class T> struct alignas(16) pair { T at[2]; };

// Where one of this thread's pairs starts.
DEVICE int64_t place_in(int64_t tile, int depth) {
    return tile * TILE + 2 * (depth * BLOCK + threadIdx.x);
}

template <class T> DEVICE void load_tile(pair<T> (&pairs)[DEPTH], const T *array, int64_t tile) {
#pragma unroll
    for (int depth = 0; depth < DEPTH; depth++)
        pairs[depth] = *aligned_as<pair<T>>(array + place_in(tile, depth));
}

// The whole block must call it.
template <class T> DEVICE void add_up(T *total, T term) {
    static_assert(BLOCK == 1 << 8);
    term = teams{8}.reduce(term, [](T a, T b) { return a + b; });
    if (threadIdx.x == 0)
        atomicAdd(total, term);
}

DEVICE void note_if_wrong(assay_mismatches *found, int64_t index, const uint64_t *word, uint64_t expected,
                          uint64_t got) {
    if (got == expected)
        return;
    unsigned long long place = atomicAdd(&found->count, 1ULL);
    if (place < ASSAY_KEPT_MISMATCHES)
        found->kept[place] = {index, reinterpret_cast<uintptr_t>(word), expected, got};
}

DEVICE void check_word(const assay_sweep &work, int64_t at, uint64_t got) {
    note_if_wrong(work.found, work.first + at, work.words + at, assay_pattern_word(work.expected, work.first + at),
                  got);
}

// Blocks start in about the order of their numbers, which is all the direction that a card's sweep has.
__global__ void __launch_bounds__(BLOCK) sweep_kernel(assay_sweep work) {
    int64_t tiles = work.count / TILE;
    for (int64_t step = blockIdx.x; step < tiles; step += gridDim.x) {
        int64_t tile = work.descends ? tiles - 1 - step : step;
        pair<uint64_t> got[DEPTH] = {};
        if (work.checks)
            load_tile(got, work.words, tile);
#pragma unroll
        for (int depth = 0; depth < DEPTH; depth++) {
            int64_t at = place_in(tile, depth);
            if (work.checks) {
                check_word(work, at, got[depth].at[0]);
                check_word(work, at + 1, got[depth].at[1]);
            }
            if (work.writes)
                *aligned_as<pair<uint64_t>>(work.words + at) = {{assay_pattern_word(work.next, work.first + at),
                                                                 assay_pattern_word(work.next, work.first + at + 1)}};
        }
    }
}

__global__ void __launch_bounds__(BLOCK) compare_kernel(assay_comparison work) {
    for (int64_t tile = blockIdx.x; tile < work.count / TILE; tile += gridDim.x) {
        pair<uint64_t> got[DEPTH], expected[DEPTH];
        load_tile(got, work.words, tile);
        load_tile(expected, work.expected, tile);
#pragma unroll
        for (int depth = 0; depth < DEPTH; depth++) {
            int64_t at = place_in(tile, depth);
            note_if_wrong(work.found, at, work.words + at, expected[depth].at[0], got[depth].at[0]);
            note_if_wrong(work.found, at + 1, work.words + at + 1, expected[depth].at[1], got[depth].at[1]);
            *aligned_as<pair<uint64_t>>(work.words + at) = {{UINT64_MAX, UINT64_MAX}};
        }
    }
}

template <assay_streaming_kind Kind> DEVICE double streamed(double a, double b, double factor) {
    return Kind == ASSAY_COPY    ? a
           : Kind == ASSAY_SCALE ? factor * a
           : Kind == ASSAY_ADD   ? a + b
           : Kind == ASSAY_TRIAD ? multiply_add(factor, b, a)
                                 : a * b;
}

template <assay_streaming_kind Kind> __global__ void __launch_bounds__(BLOCK) stream_kernel(assay_streaming work) {
    double total = 0;
    for (int64_t tile = blockIdx.x; tile < work.count / TILE; tile += gridDim.x) {
        pair<double> a[DEPTH], b[DEPTH] = {};
        load_tile(a, work.a, tile);
        if (Kind != ASSAY_COPY && Kind != ASSAY_SCALE)
            load_tile(b, work.b, tile);
#pragma unroll
        for (int depth = 0; depth < DEPTH; depth++) {
            pair<double> out = {{streamed<Kind>(a[depth].at[0], b[depth].at[0], work.factor),
                                 streamed<Kind>(a[depth].at[1], b[depth].at[1], work.factor)}};
            if (Kind == ASSAY_DOT)
                total += out.at[0] + out.at[1];
            else
                *aligned_as<pair<double>>(work.out + place_in(tile, depth)) = out;
        }
    }
    if (Kind == ASSAY_DOT)
        add_up(work.out, total);
}

// A thread takes a few rows of one column.
constexpr int STRIP = 32;

template <class Real> __global__ void __launch_bounds__(BLOCK) checksum_kernel(assay_checksum work, int64_t threads) {
    unsigned long long total = 0;
    for (int64_t thread = thread_in_grid(); thread < threads; thread += threads_in_grid()) {
        int64_t column = thread % work.columns, top = thread / work.columns * STRIP;
        const Real *element = static_cast<const Real *>(work.matrix) + top * work.columns + column;
        int rows = at_most(STRIP, work.rows - top);
        uint64_t sum = 0;
#pragma unroll 8
        for (int row = 0; row < rows; row++)
            sum += assay_weight(0, top + row) * assay_whole(work.scale * element[row * work.columns]);
        total += sum * assay_weight(1, column);
    }
    add_up(work.sum, total);
}

template <class Real> __global__ void multiply_add_kernel(Real *operands) {
    operands[0] = multiply_add(operands[0], operands[1], operands[2]);
}

assay_status sweep(const assay_call *call, const assay_sweep *work, assay_error *error) {
    launch(call->stream, sweep_kernel, grid_of(work->count / TILE), BLOCK, *work);
    return launch_status(call, error);
}

assay_status compare(const assay_call *call, const assay_comparison *work, assay_error *error) {
    launch(call->stream, compare_kernel, grid_of(work->count / TILE), BLOCK, *work);
    return launch_status(call, error);
}

assay_status stream(const assay_call *call, const assay_streaming *work, assay_error *error) {
    void (*const kernels[])(assay_streaming) = {stream_kernel<ASSAY_COPY>, stream_kernel<ASSAY_SCALE>,
                                                stream_kernel<ASSAY_ADD>, stream_kernel<ASSAY_TRIAD>,
                                                stream_kernel<ASSAY_DOT>};
    // Each block of a dot product ends in an atomic addition, so it has few.
    int64_t tiles = work->count / TILE, few = 4 * resident_threads(call) / BLOCK;
    launch(call->stream, kernels[work->kind], grid_of(work->kind == ASSAY_DOT ? std::min(tiles, few) : tiles), BLOCK,
           *work);
    return launch_status(call, error);
}

assay_status checksum(const assay_call *call, const assay_checksum *work, assay_error *error) {
    int64_t threads = divide_up(work->rows, STRIP) * work->columns;
    launch(call->stream, work->dtype == ASSAY_F64 ? checksum_kernel<double> : checksum_kernel<float>,
           grid_of(divide_up(threads, BLOCK)), BLOCK, *work, threads);
    return launch_status(call, error);
}

assay_status multiply_add_once(const assay_call *call, void *operands, assay_error *error) {
    if (call->dtype == ASSAY_F64)
        launch(call->stream, multiply_add_kernel<double>, 1, 1, static_cast<double *>(operands));
    else
        launch(call->stream, multiply_add_kernel<float>, 1, 1, static_cast<float *>(operands));
    return launch_status(call, error);
}

} // namespace

const assay_probes *assay_probes_entry(void) {
    static const assay_probes probes = [] {
        assay_probes made = {sizeof made, sweep, stream, checksum, multiply_add_once};
        made.compare = compare;
#ifndef GPU_EMULATED
        made.peak_bytes_per_second = peak_bytes_per_second;
        made.visit_peer = visit_peer;
        made.exchange = exchange;
        made.test_unit = test_unit;
#endif
        return made;
    }();
    return &probes;
}
