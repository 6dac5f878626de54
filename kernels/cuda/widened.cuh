// What the products on the f64 tensor cores share: how warps lie in a tile, the order of the tiles, and their store.
#ifndef KERNELS_CUDA_WIDENED_CUH
#define KERNELS_CUDA_WIDENED_CUH

#include "hip/product_output.h"
#include "hopper.cuh"

constexpr int WARP_COLUMNS = 32, TERMS_AT_ONCE = 8;

// Warps lie Down by Across in a tile, and Deep in each step of the terms.
template <class Format, int Down, int Across, int Deep, int WarpRows> struct warp_layout {
    using format = Format;
    using real = typename Format::wide;
    using warp_sums = double[WarpRows / 16][WARP_COLUMNS / 8][4]; // as pieces of 16x8
    static constexpr int DEEP = Deep, WARP_ROWS = WarpRows, THREADS = 32 * Down * Across * Deep;
    static constexpr int ROWS = Down * WarpRows, COLUMNS = Across * WARP_COLUMNS;
    static constexpr int SUMS_PITCH = COLUMNS + 8, SUMS_BYTES = sizeof(real) * Deep * ROWS * SUMS_PITCH;

    // The first row, column and share of the terms of this thread's warp.
    static DEVICE int row() { return threadIdx.x / 32 % Down * WarpRows; }
    static DEVICE int column() { return threadIdx.x / (32 * Down) % Across * WARP_COLUMNS; }
    static DEVICE int share() { return threadIdx.x / (32 * Down * Across) % Deep; }
};

// Tiles are taken in bands of a few rows of them, so that those in flight share their factors in L2.
struct tile_order {
    static constexpr int BAND = 16;
    divisor in_matrix, in_band;
    int64_t down, count;

    struct place {
        int64_t matrix, row, column;
    };
    template <class Tiles> DEVICE place locate(int64_t number) const {
        division tile = in_matrix.divide(number), band = in_band.divide(tile.remainder);
        int64_t top = band.quotient * BAND, height = at_most(BAND, down - top);
        return {tile.quotient, (top + band.remainder % height) * Tiles::ROWS, band.remainder / height * Tiles::COLUMNS};
    }
};

template <class Tiles> tile_order tile_order_of(const product_output<typename Tiles::format> &out) {
    int64_t down = divide_up(out.m, Tiles::ROWS), across = divide_up(out.n, Tiles::COLUMNS);
    return {divisor_of(down * across), divisor_of(tile_order::BAND * across), down, out.batches.count * down * across};
}

// With fewer tiles, too many multiprocessors would have a single one, or wait while others make a second.
inline int64_t enough_tiles(const assay_call *call) {
    return call->device->processors * 7 / 4;
}

// The sums pass through shared memory in their dtype, where the shares are added in a fixed order.
template <class Tiles, class Real>
DEVICE void store_sums(const typename Tiles::warp_sums &sums, Real *staged,
                       const product_output<typename Tiles::format> &out, const offsets<4> &batch, int64_t first_row,
                       int64_t first_column) {
    constexpr int PITCH = Tiles::SUMS_PITCH, ACROSS = Tiles::COLUMNS / QUAD;
    using pair = std::conditional_t<sizeof(Real) == 4, float2, double2>;
    Real *corner = staged + (Tiles::share() * Tiles::ROWS + Tiles::row() + threadIdx.x % 32 / 4) * PITCH +
                   Tiles::column() + threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < Tiles::WARP_ROWS / 8; i++)
#pragma unroll
        for (int j = 0; j < WARP_COLUMNS / 8; j++)
            *aligned_as<pair>(corner + 8 * i * PITCH + 8 * j) = {Real(sums[i / 2][j][i % 2 * 2]),
                                                                 Real(sums[i / 2][j][i % 2 * 2 + 1])};
    __syncthreads();

    int column = threadIdx.x % ACROSS * QUAD;
    auto places = out.locate_columns(batch, first_column + column);
#pragma unroll 2
    for (int row = threadIdx.x / ACROSS; row < at_most(Tiles::ROWS, out.m - first_row);
         row += Tiles::THREADS / ACROSS) {
        auto total = *aligned_as<quad<Real>>(staged + row * PITCH + column);
#pragma unroll
        for (int share = 1; share < Tiles::DEEP; share++) {
            auto part = *aligned_as<quad<Real>>(staged + (share * Tiles::ROWS + row) * PITCH + column);
#pragma unroll
            for (int j = 0; j < QUAD; j++)
                total.of[j] += part.of[j];
        }
        out.store_quad(batch, places, first_row + row, total);
    }
}

#endif
