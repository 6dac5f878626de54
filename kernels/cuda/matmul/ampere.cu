// matmul of f16 and bf16 on the tensor cores, with f32 sums. A block of four warps makes 128x128 outputs, a warp 64x64,
// so each fragment read from shared memory feeds four or eight instructions. k advances by 64 through three stages of
// asynchronous copies. Their 96 KiB fit every card from sm_80 on, and twice on an H100, where one block's barriers and
// stores hide behind the other's arithmetic.
#include "ampere_tile.cuh"
#include "common/geometry.h"
#include "kernels.h"
#include <algorithm>
#include <cstdlib>
#include <cuda_bf16.h>

namespace {

constexpr int STAGES = 3;
constexpr int SHARED_BYTES = STAGES * 2 * TILE_CHUNKS * sizeof(uint4);
constexpr int WARP_SIDE = 64;
constexpr int BAND = 16;                  // rows of tiles that run together, to share their operands in L2
constexpr int SUMS_PITCH = TILE_SIDE + 8; // puts the four rows that half a warp stores on different banks
static_assert(TILE_SIDE * SUMS_PITCH * sizeof(float) <= SHARED_BYTES && THREADS == TILE_SIDE);

struct problem {
    matmul_operand a, b;
    int64_t k;
    void *out;
    matrix_strides out_strides;
    bool f32_out;
    loop_nest batch;
    int64_t tile_rows, tile_columns;
};

// Where a block works: the offsets of its matrices, and its first row and column in them.
struct position {
    int64_t out, a, b, row, column;
};

// A warp's outputs, as pieces of 16x8.
using warp_sums = float[WARP_SIDE / 16][WARP_SIDE / 8][4];

__device__ __forceinline__ position locate(const problem &work, int64_t tile) {
    position at = {};
    int64_t tiles = work.tile_rows * work.tile_columns, matrix = tile / tiles;
    tile -= matrix * tiles;
#pragma unroll 1
    for (int loop = work.batch.rank - 1; loop >= 0; loop--) {
        int64_t index = matrix % work.batch.extent[loop];
        matrix /= work.batch.extent[loop];
        at.out += index * work.batch.stride[0][loop];
        at.a += index * work.batch.stride[1][loop];
        at.b += index * work.batch.stride[2][loop];
    }
    int64_t top = tile / (BAND * work.tile_columns) * BAND, height = min(int64_t{BAND}, work.tile_rows - top);
    tile -= top * work.tile_columns;
    at.row = (top + tile % height) * TILE_SIDE;
    at.column = tile / height * TILE_SIDE;
    return at;
}

__device__ __forceinline__ int warp_row() {
    return threadIdx.x / 64 * WARP_SIDE;
}

__device__ __forceinline__ int warp_column() {
    return threadIdx.x / 32 % 2 * WARP_SIDE;
}

// Adds the 16 terms from `first_k` on of a stage.
template <assay_dtype Dtype, class TileA, class TileB>
__device__ __forceinline__ void accumulate(warp_sums &sums, const uint4 *stage, int first_k) {
    uint32_t a[WARP_SIDE / 16][4], b[WARP_SIDE / 16][4];
#pragma unroll
    for (int i = 0; i < WARP_SIDE / 16; i++) {
        TileA::template load<true>(a[i], stage, warp_row() + 16 * i, first_k);
        TileB::template load<false>(b[i], stage + TILE_CHUNKS, warp_column() + 16 * i, first_k);
    }
#pragma unroll
    for (int i = 0; i < WARP_SIDE / 16; i++)
#pragma unroll
        for (int j = 0; j < WARP_SIDE / 8; j++)
            multiply_add<Dtype>(sums[i][j], a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
}

// The sums pass through shared memory, after which a thread owns a column and a warp writes neighbours in any layout.
template <assay_dtype Dtype>
__device__ __forceinline__ void store(const warp_sums &sums, float *staged, const problem &work, const position &at) {
    float *corner = staged + (warp_row() + threadIdx.x % 32 / 4) * SUMS_PITCH + warp_column() + threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < WARP_SIDE / 8; i++)
#pragma unroll
        for (int j = 0; j < WARP_SIDE / 8; j++)
            *reinterpret_cast<float2 *>(corner + 8 * i * SUMS_PITCH + 8 * j) =
                make_float2(sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]);
    __syncthreads();

    int64_t column = at.column + threadIdx.x;
    int rows = column < work.b.side ? min(int64_t{TILE_SIDE}, work.a.side - at.row) : 0;
    int64_t offset = at.out + at.row * work.out_strides.row + column * work.out_strides.column;
#pragma unroll 8
    for (int row = 0; row < rows; row++, offset += work.out_strides.row) {
        float sum = staged[row * SUMS_PITCH + threadIdx.x];
        if (work.f32_out)
            static_cast<float *>(work.out)[offset] = sum;
        else if constexpr (Dtype == ASSAY_F16)
            static_cast<__half *>(work.out)[offset] = __float2half_rn(sum);
        else
            static_cast<__nv_bfloat16 *>(work.out)[offset] = __float2bfloat16_rn(sum);
    }
}

template <assay_dtype Dtype, bool AAlongK, bool BAlongK>
__global__ void __launch_bounds__(THREADS, 2) matmul(const problem work, int64_t first_tile) {
    using tile_a = operand_tile<AAlongK>;
    using tile_b = operand_tile<BAlongK>;
    extern __shared__ __align__(128) uint4 shared[];
    const position at = locate(work, first_tile + blockIdx.x);

    auto stage = [&](int number) { return shared + number * 2 * TILE_CHUNKS; };
    // Past the end the group is empty, so that the number of groups to wait for never changes.
    auto fetch = [&](int number, int64_t first_k) {
        if (first_k < work.k) {
            tile_a::fetch(stage(number), work.a, at.a, at.row, first_k, work.k);
            tile_b::fetch(stage(number) + TILE_CHUNKS, work.b, at.b, at.column, first_k, work.k);
        }
        commit_copies();
    };

#pragma unroll 1
    for (int number = 0; number < STAGES - 1; number++)
        fetch(number, number * TILE_DEPTH);
    warp_sums sums = {};
    int current = 0, spent = STAGES - 1;
    for (int64_t first_k = 0; first_k < work.k; first_k += TILE_DEPTH) {
        // After the barrier the current stage is complete, and no warp still reads the spent one.
        wait_for_copies<STAGES - 2>();
        __syncthreads();
        fetch(spent, first_k + (STAGES - 1) * TILE_DEPTH);
#pragma unroll
        for (int depth = 0; depth < TILE_DEPTH; depth += 16)
            accumulate<Dtype, tile_a, tile_b>(sums, stage(current), depth);
        spent = current;
        current = current == STAGES - 1 ? 0 : current + 1;
    }
    __syncthreads();
    store<Dtype>(sums, reinterpret_cast<float *>(shared), work, at);
}

// Whether the second of two axes is the better one to run along. The stride of an axis of one element means nothing.
bool second_is_inner(int64_t first, int64_t first_stride, int64_t second, int64_t second_stride) {
    if (first == 1 || second == 1)
        return first == 1;
    return second_stride == 1 || (first_stride != 1 && std::abs(second_stride) <= std::abs(first_stride));
}

matmul_operand operand_of(const DLTensor *tensor, int64_t side, int64_t side_stride, int64_t k, int64_t k_stride,
                          const int64_t *batch_strides, int batch_rank) {
    bool along_k = second_is_inner(side, side_stride, k, k_stride);
    matmul_operand operand = {static_cast<const uint16_t *>(tensor->data), side, along_k ? side_stride : k_stride,
                              along_k ? k_stride : side_stride, along_k};
    operand.chunked = operand.step == 1 && reinterpret_cast<uintptr_t>(tensor->data) % sizeof(uint4) == 0 &&
                      (operand.pitch % CHUNK == 0 || (along_k ? side : k) == 1) &&
                      std::all_of(batch_strides, batch_strides + batch_rank, [](int64_t s) { return s % CHUNK == 0; });
    return operand;
}

problem problem_of(const assay_call *call) {
    matmul_geometry g = matmul_geometry_of(call);
    problem work = {
        operand_of(call->inputs[0], g.m, g.a.row, g.k, g.a.column, g.batch.stride[1], g.batch.rank),
        operand_of(call->inputs[1], g.n, g.b.column, g.k, g.b.row, g.batch.stride[2], g.batch.rank),
        g.k,
        call->outputs[0]->data,
        g.out,
        assay_dtype_of(call->outputs[0]) == ASSAY_F32,
        g.batch,
    };
    // A column-major output is computed as its transpose, b'a'.
    if (!second_is_inner(g.m, g.out.row, g.n, g.out.column)) {
        std::swap(work.a, work.b);
        std::swap(work.batch.stride[1], work.batch.stride[2]);
        std::swap(work.out_strides.row, work.out_strides.column);
    }
    work.tile_rows = (work.a.side + TILE_SIDE - 1) / TILE_SIDE;
    work.tile_columns = (work.b.side + TILE_SIDE - 1) / TILE_SIDE;
    return work;
}

template <assay_dtype Dtype> auto kernel_for(const problem &work) {
    if (work.a.lines_along_k)
        return work.b.lines_along_k ? matmul<Dtype, true, true> : matmul<Dtype, true, false>;
    return work.b.lines_along_k ? matmul<Dtype, false, true> : matmul<Dtype, false, false>;
}

auto kernel_for(const assay_call *call, const problem &work) {
    return call->dtype == ASSAY_F16 ? kernel_for<ASSAY_F16>(work) : kernel_for<ASSAY_BF16>(work);
}

} // namespace

assay_status prepare_ampere_matmul(const assay_call *call, assay_plan *, assay_error *error) {
    return require_ampere(kernel_for(call, problem_of(call)), SHARED_BYTES, error);
}

assay_status run_ampere_matmul(const assay_call *call, assay_error *error) {
    if (assay_element_count(call->outputs[0]) == 0)
        return ASSAY_OK;
    problem work = problem_of(call);
    int64_t tiles = nest_count(&work.batch) * work.tile_rows * work.tile_columns;
    for (int64_t first = 0; first < tiles; first += INT32_MAX) {
        auto blocks = static_cast<unsigned>(std::min<int64_t>(tiles - first, INT32_MAX));
        kernel_for(call, work)<<<blocks, THREADS, SHARED_BYTES, static_cast<cudaStream_t>(call->stream)>>>(work, first);
    }
    return launch_status(call, error);
}
