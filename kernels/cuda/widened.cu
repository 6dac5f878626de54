// matmul and conv2d of f32 on Hopper's f64 tensor cores. These have the rate of the f32 units and lose nothing: the
// products are exact and the sums have 53 bits. One instruction does the work of 32 multiply-adds, which leaves a warp
// the time to work out addresses, so that small tiles and a convolution's windows cost little.
//
// A warp makes 32x32 outputs, and a block of four warps 64x64. Three such blocks on a multiprocessor hide each other's
// barriers, which beats one tile of 128x128 even at 4096. Where the outputs are few, tiles are smaller, and the warps
// share out the terms.
#include "hip/product_output.h"
#include "hopper.cuh"
#include "kernels.h"
#include "panels.cuh"

namespace {

constexpr int WARP_SIDE = 32, TERMS_AT_ONCE = 8;

// A warp's outputs, as pieces of 16x8.
using warp_sums = double[WARP_SIDE / 16][WARP_SIDE / 8][4];

// Warps lie Down by Across in a tile, and Deep in each step of Depth terms. Resident blocks share a multiprocessor.
template <int Down, int Across, int Deep, int Depth, int Stages, int Resident> struct tiling {
    static constexpr int DEEP = Deep, DEPTH = Depth, STAGES = Stages, RESIDENT = Resident;
    static constexpr int THREADS = 32 * Down * Across * Deep, ROWS = Down * WARP_SIDE, COLUMNS = Across * WARP_SIDE;
    using a_panel = panel_shape<ROWS, Depth>;
    using b_panel = panel_shape<COLUMNS, Depth>;
    static constexpr int STAGE_FLOATS = a_panel::FLOATS + b_panel::FLOATS, SUMS_PITCH = COLUMNS + 8;
    static constexpr int SHARED_BYTES = sizeof(float) * std::max(Stages * STAGE_FLOATS, Deep *ROWS *SUMS_PITCH);

    // The first row, column and share of the terms of this thread's warp.
    static DEVICE int row() { return threadIdx.x / 32 % Down * WARP_SIDE; }
    static DEVICE int column() { return threadIdx.x / (32 * Down) % Across * WARP_SIDE; }
    static DEVICE int share() { return threadIdx.x / (32 * Down * Across) % Deep; }
};

using small_tiles = tiling<1, 1, 8, 64, 4, 2>;
using middle_tiles = tiling<2, 1, 2, 32, 4, 3>;
using large_tiles = tiling<2, 2, 1, 32, 3, 3>;

template <class Second> struct problem {
    product_output<f32> out;
    strided_factor a;
    Second b;
    int64_t k;
    divisor tiles_down, tiles_across;
};

template <class Tiles> DEVICE void add_step(warp_sums &sums, const float *stage, bool a_along, bool b_along) {
    int line = threadIdx.x % 32 / 4, term = Tiles::share() * TERMS_AT_ONCE + threadIdx.x % 4;
    const float *a_panel = stage + Tiles::a_panel::place(a_along, Tiles::row() + line, term);
    const float *b_panel =
        stage + Tiles::a_panel::FLOATS + Tiles::b_panel::place(b_along, Tiles::column() + line, term);
#pragma unroll
    for (int first = 0; first < Tiles::DEPTH; first += Tiles::DEEP * TERMS_AT_ONCE) {
        double b[WARP_SIDE / 8][2];
#pragma unroll
        for (int j = 0; j < WARP_SIDE / 4; j++)
            b[j / 2][j % 2] = b_panel[Tiles::b_panel::place(b_along, j / 2 * 8, first + j % 2 * 4)];
#pragma unroll
        for (int i = 0; i < WARP_SIDE / 16; i++) {
            double a[4];
#pragma unroll
            for (int j = 0; j < 4; j++)
                a[j] = a_panel[Tiles::a_panel::place(a_along, 16 * i + j % 2 * 8, first + j / 2 * 4)];
#pragma unroll
            for (int j = 0; j < WARP_SIDE / 8; j++)
                multiply_add(sums[i][j], a, b[j]);
        }
    }
}

// The sums pass through shared memory as f32, where the shares are added in a fixed order.
template <class Tiles>
DEVICE void store(const warp_sums &sums, float *staged, const product_output<f32> &out, const offsets<4> &batch,
                  int64_t first_row, int64_t first_column) {
    constexpr int PITCH = Tiles::SUMS_PITCH, ACROSS = Tiles::COLUMNS / QUAD;
    float *corner = staged + (Tiles::share() * Tiles::ROWS + Tiles::row() + threadIdx.x % 32 / 4) * PITCH +
                    Tiles::column() + threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < WARP_SIDE / 8; i++)
#pragma unroll
        for (int j = 0; j < WARP_SIDE / 8; j++)
            *aligned_as<float2>(corner + 8 * i * PITCH + 8 * j) =
                make_float2(sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]);
    __syncthreads();

    int column = threadIdx.x % ACROSS * QUAD;
    auto places = out.locate_columns(batch, first_column + column);
#pragma unroll 2
    for (int row = threadIdx.x / ACROSS; row < at_most(Tiles::ROWS, out.m - first_row);
         row += Tiles::THREADS / ACROSS) {
        auto total = *aligned_as<quad<float>>(staged + row * PITCH + column);
#pragma unroll
        for (int share = 1; share < Tiles::DEEP; share++) {
            auto part = *aligned_as<quad<float>>(staged + (share * Tiles::ROWS + row) * PITCH + column);
#pragma unroll
            for (int j = 0; j < QUAD; j++)
                total.of[j] += part.of[j];
        }
        out.store_quad(batch, places, first_row + row, total);
    }
}

template <class Tiles, class Second>
__global__ void __launch_bounds__(Tiles::THREADS, Tiles::RESIDENT)
    product(const __grid_constant__ problem<Second> work, int64_t first_tile) {
    constexpr int DEPTH = Tiles::DEPTH, STAGES = Tiles::STAGES;
    extern __shared__ __align__(16) float shared[];
    division row = work.tiles_down.divide(first_tile + blockIdx.x), column = work.tiles_across.divide(row.quotient);
    offsets<4> batch = work.out.batches.locate(column.quotient);
    int64_t first_row = row.remainder * Tiles::ROWS, first_column = column.remainder * Tiles::COLUMNS;
    strided_factor::reader<Tiles::ROWS, DEPTH, Tiles::THREADS> a(work.a, batch.of[PRODUCT_A], first_row);
    typename Second::template reader<Tiles::COLUMNS, DEPTH, Tiles::THREADS> b(work.b, batch.of[PRODUCT_B],
                                                                              first_column);

    // The first rounds only fetch, and the last only add. A round with nothing to fetch has an empty group of copies.
    warp_sums sums = {};
    int spent = 0;
#pragma unroll 1
    for (int64_t fetched = 0; fetched < work.k + (STAGES - 1) * DEPTH; fetched += DEPTH) {
        // After the barrier the oldest stage is complete, and no warp still reads the spent one.
        wait_for_copies<STAGES - 2>();
        __syncthreads();
        if (int terms = at_most(DEPTH, work.k - fetched)) {
            a.fetch(work.a, shared + spent * Tiles::STAGE_FLOATS, terms);
            b.fetch(work.b, shared + spent * Tiles::STAGE_FLOATS + Tiles::a_panel::FLOATS, terms);
        }
        commit_copies();
        spent = spent == STAGES - 1 ? 0 : spent + 1;
        if (fetched >= (STAGES - 1) * DEPTH)
            add_step<Tiles>(sums, shared + spent * Tiles::STAGE_FLOATS, work.a.along_terms, work.b.along_terms);
    }
    __syncthreads();
    store<Tiles>(sums, shared, work.out, batch, first_row, first_column);
}

template <class Tiles> int64_t count_tiles(const product_output<f32> &out) {
    return out.batches.count * divide_up(out.m, Tiles::ROWS) * divide_up(out.n, Tiles::COLUMNS);
}

// With `launches` false, it only makes sure that the card can run the kernel.
template <class Tiles, class Second>
assay_status multiply_in(const assay_call *call, problem<Second> work, bool launches, assay_error *error) {
    if (!launches)
        return require_hopper(product<Tiles, Second>, Tiles::SHARED_BYTES, error);
    work.tiles_down = divisor_of(divide_up(work.out.m, Tiles::ROWS));
    work.tiles_across = divisor_of(divide_up(work.out.n, Tiles::COLUMNS));
    int64_t tiles = count_tiles<Tiles>(work.out);
    for (int64_t first = 0; first < tiles; first += grid_of(tiles).x)
        product<Tiles>
            <<<grid_of(tiles - first), Tiles::THREADS, Tiles::SHARED_BYTES, static_cast<cudaStream_t>(call->stream)>>>(
                work, first);
    return launch_status(call, error);
}

template <class Second>
assay_status multiply(const assay_call *call, const problem<Second> &work, bool launches, assay_error *error) {
    // With fewer tiles, too many multiprocessors would have a single one, or wait while others make a second.
    int64_t enough = call->device->processors * 7 / 4;
    if (count_tiles<large_tiles>(work.out) >= enough)
        return multiply_in<large_tiles>(call, work, launches, error);
    if (count_tiles<middle_tiles>(work.out) >= enough)
        return multiply_in<middle_tiles>(call, work, launches, error);
    return multiply_in<small_tiles>(call, work, launches, error);
}

assay_status matmul(const assay_call *call, bool launches, assay_error *error) {
    matmul_geometry g = matmul_geometry_of(call);
    problem<strided_factor> work = {matmul_output_of<f32>(call, g),
                                    strided_factor_of(call->inputs[0], g.m, g.a.row, g.a.column),
                                    strided_factor_of(call->inputs[1], g.n, g.b.column, g.b.row), g.k};
    return multiply(call, work, launches, error);
}

window_factor::axis factor_axis(const window_axis &axis, int64_t step) {
    return {uint32_t(axis.input), uint32_t(axis.stride),   uint32_t(axis.dilation), uint32_t(axis.before),
            uint32_t(step),       divisor_of(axis.output), divisor_of(axis.window)};
}

assay_status conv2d(const assay_call *call, bool launches, assay_error *error) {
    const DLTensor *x = call->inputs[0], *w = call->inputs[1];
    conv_geometry conv = conv_geometry_of(call);
    loop_nest terms = nest_of_axes(w, 0b1110);
    int64_t span = 0;
    for (int axis = 0; axis < x->ndim; axis++)
        span += std::max<int64_t>(x->shape[axis] - 1, 0) * std::abs(x->strides[axis]);
    if (terms.rank > 1)
        return assay_fail(error, ASSAY_UNSUPPORTED,
                          "it takes only filters whose weights are evenly spaced, in OIHW order");
    if (std::max({span / 2, nest_count(&terms), conv.h.before + conv.h.input + conv.h.after,
                  conv.w.before + conv.w.input + conv.w.after}) >= window_factor::LIMIT)
        return assay_fail(error, ASSAY_UNSUPPORTED, "it takes only images that 32-bit offsets can address");
    auto out = conv_output_of<f32>(call, conv, w->strides[0]);
    window_factor windows = {data_of<float>(x),
                             out.n,
                             uint32_t(x->strides[0]),
                             uint32_t(x->strides[1]),
                             factor_axis(conv.h, x->strides[2]),
                             factor_axis(conv.w, x->strides[3])};
    problem<window_factor> work = {out, strided_factor_of(w, conv.filters, w->strides[0], innermost_stride(terms, 0)),
                                   windows, nest_count(&terms)};
    return multiply(call, work, launches, error);
}

} // namespace

assay_status prepare_widened_matmul(const assay_call *call, assay_plan *, assay_error *error) {
    return matmul(call, false, error);
}

assay_status run_widened_matmul(const assay_call *call, assay_error *error) {
    return matmul(call, true, error);
}

assay_status prepare_widened_conv2d(const assay_call *call, assay_plan *, assay_error *error) {
    return conv2d(call, false, error);
}

assay_status run_widened_conv2d(const assay_call *call, assay_error *error) {
    return conv2d(call, true, error);
}
