// The choice of tiles for Hopper's product, and its launch.
#ifndef KERNELS_CUDA_MATMUL_TILING_H
#define KERNELS_CUDA_MATMUL_TILING_H

#include "tiles.cuh"
#include <vector>

// The product's kernel for one shape of tile.
struct tile_kernel {
    const void *function;
    int threads, rows, columns, resident, stage_bytes, result_bytes;
};

struct tile_launch {
    const tile_kernel *kernel;
    tiling cut;
    int blocks;
};

// False where a coordinate or the number of a tile would need more than 31 bits, or where there is nothing to sum.
bool set_extents(product_extents *size, int64_t rows, int64_t columns, int64_t steps, int64_t inner_matrices = 1,
                 int64_t outer_matrices = 1);

assay_status require_tile_kernels(const std::vector<tile_kernel> &kernels, assay_error *error);
tile_launch choose_tiling(const assay_call *call, const std::vector<tile_kernel> &kernels, const product_extents &size,
                          bool may_pair);
assay_status launch_tiles(const assay_call *call, const tile_launch &chosen, void *work, bool overlaps,
                          assay_error *error);

#endif
