// matmul of f64 and f32, and conv2d of f32, on Hopper's f64 tensor cores. These have the rate of the f32 units, and f32
// loses nothing: the products are exact and the sums have 53 bits. One instruction does the work of 32 multiply-adds,
// which leaves a warp the time to work out addresses, so that small tiles and a convolution's windows cost little.
//
// A warp makes 32x32 outputs, and a block of four warps 64x64. Three such blocks on a multiprocessor hide each other's
// barriers, which beats one tile of 128x128 even at 4096. Where the outputs are few, tiles are smaller, and the warps
// share out the terms. Large products of f64 are faster in doubles.cu, where their layout suits it.
#include "hip/windows.h"
#include "kernels.h"
#include "panels.cuh"
#include "widened.cuh"

namespace {

// A step has Depth terms. Resident blocks share a multiprocessor.
template <class Format, int Down, int Across, int Deep, int Depth, int Stages, int Resident>
struct tiling : warp_layout<Format, Down, Across, Deep, 32> {
    using real = typename Format::wide;
    using a_panel = panel_shape<real, tiling::ROWS, Depth>;
    using b_panel = panel_shape<real, tiling::COLUMNS, Depth>;
    static constexpr int DEPTH = Depth, STAGES = Stages, RESIDENT = Resident;
    static constexpr int STAGE_ELEMENTS = a_panel::ELEMENTS + b_panel::ELEMENTS;
    static constexpr int SHARED_BYTES = std::max<int>(sizeof(real) * Stages * STAGE_ELEMENTS, tiling::SUMS_BYTES);
};

template <class Format, class Second> struct problem {
    product_output<Format> out;
    strided_factor<typename Format::wide> a;
    Second b;
    int64_t k;
    tile_order tiles;
};

template <class Tiles>
DEVICE void add_step(typename Tiles::warp_sums &sums, const typename Tiles::real *stage, bool a_along, bool b_along) {
    int line = threadIdx.x % 32 / 4, term = Tiles::share() * TERMS_AT_ONCE + threadIdx.x % 4;
    const auto *a_panel = stage + Tiles::a_panel::place(a_along, Tiles::row() + line, term);
    const auto *b_panel =
        stage + Tiles::a_panel::ELEMENTS + Tiles::b_panel::place(b_along, Tiles::column() + line, term);
#pragma unroll
    for (int first = 0; first < Tiles::DEPTH; first += Tiles::DEEP * TERMS_AT_ONCE) {
        double b[WARP_COLUMNS / 8][2];
#pragma unroll
        for (int j = 0; j < WARP_COLUMNS / 4; j++)
            b[j / 2][j % 2] = b_panel[Tiles::b_panel::place(b_along, j / 2 * 8, first + j % 2 * 4)];
#pragma unroll
        for (int i = 0; i < Tiles::WARP_ROWS / 16; i++) {
            double a[4];
#pragma unroll
            for (int j = 0; j < 4; j++)
                a[j] = a_panel[Tiles::a_panel::place(a_along, 16 * i + j % 2 * 8, first + j / 2 * 4)];
#pragma unroll
            for (int j = 0; j < WARP_COLUMNS / 8; j++)
                multiply_add(sums[i][j], a, b[j]);
        }
    }
}

template <class Tiles, class Second>
__global__ void __launch_bounds__(Tiles::THREADS, Tiles::RESIDENT)
    product(const __grid_constant__ problem<typename Tiles::format, Second> work, int64_t first_tile) {
    constexpr int DEPTH = Tiles::DEPTH, STAGES = Tiles::STAGES;
    using real = typename Tiles::real;
    extern __shared__ uint4 memory[];
    real *shared = aligned_as<real>(memory);
    auto [matrix, first_row, first_column] = work.tiles.template locate<Tiles>(first_tile + blockIdx.x);
    offsets<4> batch = work.out.batches.locate(matrix);
    typename strided_factor<real>::template reader<Tiles::ROWS, DEPTH, Tiles::THREADS> a(work.a, batch.of[PRODUCT_A],
                                                                                         first_row);
    typename Second::template reader<Tiles::COLUMNS, DEPTH, Tiles::THREADS> b(work.b, batch.of[PRODUCT_B],
                                                                              first_column);

    // The first rounds only fetch, and the last only add. A round with nothing to fetch has an empty group of copies.
    typename Tiles::warp_sums sums = {};
    int spent = 0;
#pragma unroll 1
    for (int64_t fetched = 0; fetched < work.k + (STAGES - 1) * DEPTH; fetched += DEPTH) {
        // After the barrier the oldest stage is complete, and no warp still reads the spent one.
        wait_for_copies<STAGES - 2>();
        __syncthreads();
        if (int terms = at_most(DEPTH, work.k - fetched)) {
            a.fetch(work.a, shared + spent * Tiles::STAGE_ELEMENTS, terms);
            b.fetch(work.b, shared + spent * Tiles::STAGE_ELEMENTS + Tiles::a_panel::ELEMENTS, terms);
        }
        commit_copies();
        spent = spent == STAGES - 1 ? 0 : spent + 1;
        if (fetched >= (STAGES - 1) * DEPTH)
            add_step<Tiles>(sums, shared + spent * Tiles::STAGE_ELEMENTS, work.a.along_terms, work.b.along_terms);
    }
    __syncthreads();
    store_sums<Tiles>(sums, shared, work.out, batch, first_row, first_column);
}

// With `launches` false, it only makes sure that the card can run the kernel.
template <class Tiles, class Second>
assay_status multiply_in(const assay_call *call, problem<typename Tiles::format, Second> work, bool launches,
                         assay_error *error) {
    if (!launches)
        return require_hopper(product<Tiles, Second>, Tiles::SHARED_BYTES, error);
    work.tiles = tile_order_of<Tiles>(work.out);
    int64_t tiles = work.tiles.count;
    for (int64_t first = 0; first < tiles; first += grid_of(tiles).x)
        product<Tiles>
            <<<grid_of(tiles - first), Tiles::THREADS, Tiles::SHARED_BYTES, static_cast<cudaStream_t>(call->stream)>>>(
                work, first);
    return launch_status(call, error);
}

template <class Format, class Second>
assay_status multiply(const assay_call *call, const problem<Format, Second> &work, bool launches, assay_error *error) {
    // A step of f64 has half the terms, in the same bytes.
    constexpr int PACKED = 8 / sizeof(typename Format::wide);
    using small_tiles = tiling<Format, 1, 1, 4 * PACKED, 32 * PACKED, 4, 4 - PACKED>;
    using middle_tiles = tiling<Format, 2, 1, 2, 16 * PACKED, 4, 3>;
    using large_tiles = tiling<Format, 2, 2, 1, 16 * PACKED, 3, 3>;
    if (tile_order_of<large_tiles>(work.out).count >= enough_tiles(call))
        return multiply_in<large_tiles>(call, work, launches, error);
    if (tile_order_of<middle_tiles>(work.out).count >= enough_tiles(call))
        return multiply_in<middle_tiles>(call, work, launches, error);
    return multiply_in<small_tiles>(call, work, launches, error);
}

template <class Format> assay_status matmul(const assay_call *call, bool launches, assay_error *error) {
    matmul_geometry g = matmul_geometry_of(call);
    using real = typename Format::wide;
    problem<Format, strided_factor<real>> work = {
        matmul_output_of<Format>(call, g), strided_factor_of<real>(call->inputs[0], g.m, g.a.row, g.a.column),
        strided_factor_of<real>(call->inputs[1], g.n, g.b.column, g.b.row), g.k};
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
    if (is_depthwise(call, conv))
        return assay_fail(error, ASSAY_UNSUPPORTED, "it leaves depthwise filters to the portable kernel");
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
    problem<f32, window_factor> work = {
        out, strided_factor_of<float>(w, conv.filters, w->strides[0], innermost_stride(terms, 0)), windows,
        nest_count(&terms)};
    return multiply(call, work, launches, error);
}

} // namespace

assay_status prepare_widened_matmul(const assay_call *call, assay_plan *, assay_error *error) {
    return (call->dtype == ASSAY_F64 ? matmul<f64> : matmul<f32>)(call, false, error);
}

assay_status run_widened_matmul(const assay_call *call, assay_error *error) {
    return (call->dtype == ASSAY_F64 ? matmul<f64> : matmul<f32>)(call, true, error);
}

assay_status prepare_widened_conv2d(const assay_call *call, assay_plan *, assay_error *error) {
    return conv2d(call, false, error);
}

assay_status run_widened_conv2d(const assay_call *call, assay_error *error) {
    return conv2d(call, true, error);
}
