// The tiles of Hopper's product, the order in which blocks take them, and the ring of stages that feeds them.
#ifndef KERNELS_CUDA_MATMUL_TILES_CUH
#define KERNELS_CUDA_MATMUL_TILES_CUH

#include "cuda/wgmma.cuh"
#include "hip/nest.h"

constexpr int WARP_ROWS = 16, RESULT_BYTES = WARP_ROWS * LINE_BYTES;
constexpr int BOX_SIDE = 64, BOX_BYTES = BOX_SIDE * LINE_BYTES;

// Each group of four warps has 64 rows. Registers let `Resident` blocks share a multiprocessor. A step takes a line of
// LINE_BYTES from each row of a, and `BLines` such lines from b.
template <int Groups, int Columns, int Resident, int BLines = (Columns + BOX_SIDE - 1) / BOX_SIDE *BOX_SIDE>
struct tile_shape {
    static constexpr int GROUPS = Groups, WARPS = 4 * Groups, RESIDENT = Resident;
    static constexpr int ROWS = Groups * GROUP_ROWS, COLUMNS = Columns;
    static constexpr int STAGE_BYTES = (ROWS + BLines) * LINE_BYTES;
    static constexpr int BUFFERS = Resident == 1 ? 2 : 1; // of results, for each warp
};

// How a launch shares out a product. The blocks of a cluster are either a pair or the splits of one tile.
struct tiling {
    int rows, columns; // of a tile
    int pair;          // 2 where two tiles, one above the other, each fetch half of b for both
    int splits;        // the blocks that share the terms of a tile
    int stages;
    int split_steps, down, across;              // the steps of a split, and the turns of a cluster in one matrix
    int band;                                   // rows of turns that run together, to share their operands in L2
    divisor in_band, in_matrix, inner_matrices; // of turns, turns and matrices
};

struct tile {
    int row, column;
    int end_row; // of its matrix, or of its group of rows
    int2 matrix; // along the inner and the outer axis of a batch
    int first_step, steps;
};

struct product_extents {
    int rows, columns, steps;
    int matrices, inner_matrices;
    // If not NULL, the matrices are groups of the rows of one a and one output, which start here.
    const int32_t *starts;
    int64_t starts_stride;
    bool b_is_across_k; // so that it comes in whole boxes

    // Finds the group that has a row of tiles, and counts that row from the group's start. All lanes call it.
    DEVICE bool find_group(int height, int across, int *index, int *down, tile *at) const {
        int lane = threadIdx.x % 32;
        for (int first = 0; first < matrices; first += 32) {
            int start = starts[min(first + lane, matrices) * starts_stride];
            int end = starts[min(first + lane + 1, matrices) * starts_stride];
            int own = (end - start + height - 1) / height, through = own;
#pragma unroll
            for (int distance = 1; distance < 32; distance *= 2) {
                int earlier = __shfl_up_sync(~0U, through, distance);
                through += lane >= distance ? earlier : 0;
            }
            int found = __ffs(__ballot_sync(~0U, *index < through * across)) - 1;
            *index -= __shfl_sync(~0U, found < 0 ? through : through - own, found & 31) * across;
            if (found >= 0) {
                *down = __shfl_sync(~0U, own, found);
                at->row = __shfl_sync(~0U, start, found);
                at->end_row = __shfl_sync(~0U, end, found);
                at->matrix = make_int2(first + found, 0);
                return true;
            }
        }
        return false;
    }

    // This block's tile in the cluster's turn with that number. It is false past the last. All lanes call it.
    template <class Shape> DEVICE bool locate(const tiling &cut, int index, tile *at) const {
        int height = Shape::ROWS * cut.pair, down = cut.down, rank = rank_in_cluster();
        if (!starts) {
            division matrix = cut.in_matrix.divide(index), outer = cut.inner_matrices.divide(matrix.quotient);
            if (matrix.quotient >= matrices)
                return false;
            index = matrix.remainder;
            *at = {0, 0, rows, make_int2(outer.remainder, outer.quotient)};
        } else if (!find_group(height, cut.across, &index, &down, at)) {
            return false;
        }
        division band = cut.in_band.divide(index);
        unsigned top = band.quotient * cut.band, place = band.remainder, band_rows = min(cut.band, down - top);
        at->row += (top + place % band_rows) * height + (cut.pair == 2 ? rank * Shape::ROWS : 0);
        at->column = place / band_rows * Shape::COLUMNS;
        at->first_step = cut.pair == 2 ? 0 : rank * cut.split_steps;
        at->steps = min(cut.split_steps, steps - at->first_step);
        return true;
    }
};

DEVICE int warp_in_block() {
    return __shfl_sync(~0U, threadIdx.x / 32, 0);
}

// The first of the 16 rows of this thread's warp, in a tile.
DEVICE int warp_row() {
    return warp_in_block() * WARP_ROWS;
}

struct stage_barriers {
    phase_barrier filled, drained;
};

// One thread's place in the ring. The stages follow each other, each with a's lines and then b's.
template <class Shape> struct stage_ring {
    char *stages;
    stage_barriers *barriers;
    int count, pair;
    int at = 0, parity = 0;

    DEVICE char *a() const { return stages + at * Shape::STAGE_BYTES; }
    DEVICE char *b() const { return a() + Shape::ROWS * LINE_BYTES; }
    DEVICE void wait_until_filled() const { barriers[at].filled.wait(parity); }

    DEVICE void advance() {
        if (++at == count) {
            at = 0;
            parity ^= 1;
        }
    }

    // Each warp tells all who fill a stage that it has read it.
    DEVICE void release(int stage) const {
        int lane = threadIdx.x % 32;
        if (pair == 1 && lane == 0)
            barriers[stage].drained.arrive();
        if (pair == 2 && lane < 2)
            barriers[stage].drained.arrive_in(lane);
    }
};

#endif
