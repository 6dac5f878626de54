// Large matmuls of f64 on Hopper. f64 has twice the bytes of f32 for the same work, and the copies of widened.cu would
// keep the tensor cores waiting. Here the copy engine fills a ring of stages of 16 terms, and no barrier holds a
// block's warps together. The tile is the largest of widened.cu, 64x64: one of 128x128 is no faster even at 4096.
#include "kernels.h"
#include "tensor_map.h"
#include "widened.cuh"

namespace {

constexpr int DEPTH = LINE_BYTES / sizeof(double), SQUARE_BYTES = DEPTH * LINE_BYTES;

using tile_warps = warp_layout<f64, 2, 2, 1, 32>;
constexpr int SIDE = tile_warps::ROWS, STAGES = 4, RESIDENT = 3, STAGE_BYTES = 2 * SIDE * LINE_BYTES;
constexpr int RING_BYTES = STAGES * STAGE_BYTES, SHARED_BYTES = RING_BYTES + 2 * STAGES * sizeof(phase_barrier);
static_assert(tile_warps::COLUMNS == SIDE && tile_warps::SUMS_BYTES <= RING_BYTES);

// A stage holds the rows of a, or the columns of b, in squares of 16 by 16 terms that keep the direction of memory. The
// map counts halves of an f64.
struct square_factor {
    CUtensorMap map;
    bool along_terms, has_matrices;

    DEVICE void fetch(char *to, int matrix, int first_line, int step, phase_barrier *done) const {
        matrix = has_matrices ? matrix : 0;
        if (along_terms)
            return fetch_box(to, map, make_int3(2 * DEPTH * step, first_line, matrix), done);
#pragma unroll
        for (int line = 0; line < SIDE; line += DEPTH)
            fetch_box(to + line * LINE_BYTES, map, make_int3(2 * (first_line + line), DEPTH * step, matrix), done);
    }

    // The byte of this lane's term number `i` of four, in the first or the second eight lines of a square. Terms may
    // come in any order, and this one is free of bank conflicts in both directions.
    DEVICE int place(int half, int i) const {
        int line = 8 * half + threadIdx.x % 32 / 4, term = (0xda70 >> threadIdx.x % 4 * 4 & 15) ^ i;
        int outer = along_terms ? line : term, inner = along_terms ? term : line;
        return outer * LINE_BYTES + (inner * sizeof(double) ^ outer % 8 * 16);
    }
};

struct problem {
    square_factor a, b;
    product_output<f64> out;
    tile_order tiles;
    int steps;
};

// As that of hopper.cuh, with 16 terms.
DEVICE void multiply_add(double (&sums)[4], const double (&a)[8], const double (&b)[4]) {
    asm(HOPPER("mma.sync.aligned.m16n8k16.row.col.f64.f64.f64.f64 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7, %8, %9, %10, %11}, {%12, %13, %14, %15}, {%0, %1, %2, %3};")
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
        : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(a[4]), "d"(a[5]), "d"(a[6]), "d"(a[7]), "d"(b[0]), "d"(b[1]),
          "d"(b[2]), "d"(b[3]));
}

using lane_places = int[2][4];

DEVICE void add_step(tile_warps::warp_sums &sums, const char *stage, const lane_places &in_a, const lane_places &in_b) {
    auto load = [&](int square, int byte) { return *aligned_as<double>(stage + square * SQUARE_BYTES + byte); };
    double b[WARP_COLUMNS / 8][4];
#pragma unroll
    for (int j = 0; j < WARP_COLUMNS / 2; j++)
        b[j / 4][j % 4] = load(j / 8, in_b[j / 4 % 2][j % 4]);
#pragma unroll
    for (int i = 0; i < tile_warps::WARP_ROWS / 16; i++) {
        double a[8];
#pragma unroll
        for (int j = 0; j < 8; j++)
            a[j] = load(i, in_a[j % 2][j / 2]);
#pragma unroll
        for (int j = 0; j < WARP_COLUMNS / 8; j++)
            multiply_add(sums[i][j], a, b[j]);
    }
}

__global__ void __launch_bounds__(tile_warps::THREADS, RESIDENT) product(const __grid_constant__ problem work) {
    constexpr int WARPS = tile_warps::THREADS / 32;
    // A stage is refilled a step after it was read, when the slowest warp has most likely left it.
    constexpr int AHEAD = STAGES - 2;
    extern __shared__ __align__(1024) char stages[];
    phase_barrier *filled = aligned_as<phase_barrier>(stages + RING_BYTES), *drained = filled + STAGES;
    if (threadIdx.x < STAGES) {
        filled[threadIdx.x].start(1);
        drained[threadIdx.x].start(WARPS);
    }
    __syncthreads();
    tile_order::place tile = work.tiles.locate<tile_warps>(blockIdx.x);
    lane_places in_a, in_b;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        in_a[i / 4][i % 4] = work.a.place(i / 4, i % 4) + tile_warps::row() * LINE_BYTES;
        in_b[i / 4][i % 4] = work.b.place(i / 4, i % 4) + (SIDE + tile_warps::column()) * LINE_BYTES;
    }

    int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
    tile_warps::warp_sums sums = {};
#pragma unroll 1
    for (int fetched = 0; fetched < work.steps + AHEAD; fetched++) {
        // The warps take turns to fetch.
        if (fetched < work.steps && warp == fetched % WARPS && is_elected()) {
            int at = fetched % STAGES;
            char *stage = stages + at * STAGE_BYTES;
            drained[at].wait(fetched / STAGES % 2 ^ 1);
            filled[at].arrive_and_announce(STAGE_BYTES);
            work.a.fetch(stage, tile.matrix, tile.row, fetched, &filled[at]);
            work.b.fetch(stage + SIDE * LINE_BYTES, tile.matrix, tile.column, fetched, &filled[at]);
        }
        __syncwarp();
        if (int step = fetched - AHEAD; step >= 0) {
            filled[step % STAGES].wait(step / STAGES % 2);
            add_step(sums, stages + step % STAGES * STAGE_BYTES, in_a, in_b);
            finish_shared_loads();
            __syncwarp();
            if (threadIdx.x % 32 == 0)
                drained[step % STAGES].arrive();
        }
    }
    __syncthreads();
    store_sums<tile_warps>(sums, aligned_as<double>(stages), work.out, work.out.batches.locate(tile.matrix), tile.row,
                           tile.column);
}

// Each axis has the extent and the stride of the f64s. The box of `lines` is the side of a tile.
bool map_factor(square_factor *factor, const void *data, mapped_axis lines, mapped_axis terms, mapped_axis matrices) {
    factor->along_terms = terms.stride == 1;
    factor->has_matrices = matrices.stride != 0;
    mapped_axis inner = factor->along_terms ? terms : lines, outer = factor->along_terms ? lines : terms;
    return inner.stride == 1 && map_tensor(&factor->map, data, sizeof(double) / 2,
                                           {{2 * inner.extent, 1, 2 * DEPTH},
                                            {outer.extent, 2 * outer.stride, outer.box},
                                            {factor->has_matrices ? matrices.extent : 1, 2 * matrices.stride, 1}});
}

assay_status multiply(const assay_call *call, bool launches, assay_error *error) {
    matmul_geometry g = matmul_geometry_of(call);
    problem work = {.out = matmul_output_of<f64>(call, g)};
    int64_t matrices = nest_count(&g.batch);
    work.tiles = tile_order_of<tile_warps>(work.out);
    work.steps = divide_up(g.k, DEPTH);
    if (work.tiles.count < enough_tiles(call))
        return assay_fail(error, ASSAY_UNSUPPORTED, "it takes only products that fill the card");
    if (g.batch.rank > 1 || work.tiles.count > INT32_MAX ||
        !map_factor(&work.a, call->inputs[0]->data, {g.m, g.a.row, SIDE}, {g.k, g.a.column, DEPTH},
                    {matrices, innermost_stride(g.batch, PRODUCT_A)}) ||
        !map_factor(&work.b, call->inputs[1]->data, {g.n, g.b.column, SIDE}, {g.k, g.b.row, DEPTH},
                    {matrices, innermost_stride(g.batch, PRODUCT_B)}))
        return assay_fail(error, ASSAY_UNSUPPORTED, "the copy engine cannot take these operands");
    if (!launches)
        return require_hopper(product, SHARED_BYTES, error);
    product<<<work.tiles.count, tile_warps::THREADS, SHARED_BYTES, static_cast<cudaStream_t>(call->stream)>>>(work);
    return launch_status(call, error);
}

} // namespace

assay_status prepare_doubles_matmul(const assay_call *call, assay_plan *, assay_error *error) {
    return multiply(call, false, error);
}

assay_status run_doubles_matmul(const assay_call *call, assay_error *error) {
    return multiply(call, true, error);
}
