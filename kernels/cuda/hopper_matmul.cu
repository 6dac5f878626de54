// matmul of f16 and bf16 on Hopper, with wgmma and the tensor copy engine. A block stays on its multiprocessor and
// makes tiles of 128x256, the most that its registers hold: two groups of four warps take 64 rows each, and one more
// warp keeps four stages of 64 terms coming, also across the end of a tile. Two blocks with the same columns form a
// cluster, and each fetches half of b for both, which spares L2 a third of the traffic. Results leave through the copy
// engine too, while the next tile is under way.
#include "hip/nest.h"
#include "kernels.h"
#include "wgmma.cuh"
#include <cuda_bf16.h>

namespace {

constexpr int BOX_SIDE = 64, BOX_BYTES = BOX_SIDE * LINE_BYTES;
constexpr int PAIR = 2, GROUPS = 2, B_BOXES = 4, STAGES = 4;
constexpr int TILE_ROWS = GROUPS * BOX_SIDE, TILE_COLUMNS = B_BOXES * BOX_SIDE;
constexpr int WARPS = 4 * GROUPS, THREADS = 32 * (WARPS + 1);
constexpr int WARP_ROWS = 16;
constexpr int BAND = 8; // rows of pairs of tiles that run together, to share their operands in L2

struct shared_memory {
    struct {
        char a[GROUPS][BOX_BYTES], b[B_BOXES][BOX_BYTES];
    } stages[STAGES];
    char results[WARPS][2][WARP_ROWS * LINE_BYTES];
    phase_barrier filled[STAGES], drained[STAGES];
};

struct problem {
    CUtensorMap a, b, out;
    bool a_has_batches, b_has_batches, f32_out;
    int steps, pair_rows, pair_columns, pairs;
};

// Calls `visit` with the column, row and matrix at which each of this block's tiles starts.
template <class Visit> DEVICE void for_each_tile(const problem &work, Visit visit) {
    for (int pair = blockIdx.x / PAIR; pair < work.pairs; pair += gridDim.x / PAIR) {
        int in_matrix = work.pair_rows * work.pair_columns, place = pair % in_matrix;
        int top = place / (BAND * work.pair_columns) * BAND, height = min(BAND, work.pair_rows - top);
        place -= top * work.pair_columns;
        visit(make_int3(place / height * TILE_COLUMNS, ((top + place % height) * PAIR + blockIdx.x % PAIR) * TILE_ROWS,
                        pair / in_matrix));
    }
}

template <bool LinesAlongK> DEVICE int3 box_corner(int first, int first_k, int matrix) {
    return LinesAlongK ? make_int3(first_k, first, matrix) : make_int3(first, first_k, matrix);
}

template <bool AAlongK, bool BAlongK> DEVICE void fetch_tiles(const problem &work, shared_memory &shared) {
    unsigned turn = 0;
    for_each_tile(work, [&](int3 tile) {
        for (int step = 0; step < work.steps; step++, turn++) {
            auto &stage = shared.stages[turn % STAGES];
            phase_barrier *filled = &shared.filled[turn % STAGES];
            shared.drained[turn % STAGES].wait(turn / STAGES % 2 ^ 1);
            filled->arrive_and_announce(sizeof stage);
#pragma unroll
            for (int box = 0; box < GROUPS; box++)
                fetch_box(
                    stage.a[box], work.a,
                    box_corner<AAlongK>(tile.y + box * BOX_SIDE, step * BOX_SIDE, work.a_has_batches ? tile.z : 0),
                    filled);
#pragma unroll
            for (int own = 0; own < B_BOXES / PAIR; own++) {
                int box = own * PAIR + blockIdx.x % PAIR;
                fetch_box_for_pair(
                    stage.b[box], work.b,
                    box_corner<BAlongK>(tile.x + box * BOX_SIDE, step * BOX_SIDE, work.b_has_batches ? tile.z : 0),
                    filled);
            }
        }
    });
}

// A warp sends its rows in boxes of 128 bytes a line, from two buffers in turn. `narrow` makes two outputs of two sums.
template <class Narrow>
DEVICE void store_rows(const group_sums<TILE_COLUMNS> &sums, const problem &work, shared_memory &shared, int3 tile,
                       Narrow narrow) {
    using two_outputs = decltype(narrow(0, 0));
    constexpr int PIECES = LINE_BYTES / (4 * sizeof(two_outputs));
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
#pragma unroll
    for (int box = 0; box < TILE_COLUMNS / 8 / PIECES; box++) {
        char *buffer = shared.results[warp][box % 2];
        if (lane == 0)
            wait_for_stores<1>();
        __syncwarp();
#pragma unroll
        for (int i = 0; i < 2 * PIECES; i++) {
            const float *two = sums[box * PIECES + i / 2] + i % 2 * 2;
            int row = lane / 4 + i % 2 * 8, byte = (i / 2 * 4 + lane % 4) * sizeof(two_outputs);
            *reinterpret_cast<two_outputs *>(buffer + row * LINE_BYTES + (byte ^ lane / 4 * 16)) =
                narrow(two[0], two[1]);
        }
        publish_shared();
        __syncwarp();
        if (lane == 0)
            store_box(work.out, make_int3(tile.x + box * PIECES * 8, tile.y + warp * WARP_ROWS, tile.z), buffer);
    }
}

template <assay_dtype Dtype, bool AAlongK, bool BAlongK>
DEVICE void make_tiles(const problem &work, shared_memory &shared) {
    // Unlike threadIdx, a shuffle's result is known to be the same in all lanes, as wgmma's descriptors must be.
    int group = __shfl_sync(~0U, threadIdx.x / 128, 0), lane = threadIdx.x % 32;
    unsigned turn = 0;
    auto release_last_stage = [&] {
        if (lane < PAIR)
            shared.drained[(turn - 1) % STAGES].arrive_in(lane);
    };
    group_sums<TILE_COLUMNS> sums = {};
    for_each_tile(work, [&](int3 tile) {
        for (int step = 0; step < work.steps; step++, turn++) {
            auto &stage = shared.stages[turn % STAGES];
            shared.filled[turn % STAGES].wait(turn / STAGES % 2);
            start_products<Dtype, AAlongK, BAlongK>(sums, describe(stage.a[group], BOX_BYTES),
                                                    describe(stage.b, BOX_BYTES), step > 0);
            wait_for_products<1>(sums);
            if (step > 0)
                release_last_stage();
        }
        wait_for_products<0>(sums);
        release_last_stage();
        if (work.f32_out)
            store_rows(sums, work, shared, tile, [](float x, float y) { return make_float2(x, y); });
        else if constexpr (Dtype == ASSAY_F16)
            store_rows(sums, work, shared, tile, [](float x, float y) { return __floats2half2_rn(x, y); });
        else
            store_rows(sums, work, shared, tile, [](float x, float y) { return __floats2bfloat162_rn(x, y); });
    });
    wait_for_stores<0>();
}

template <assay_dtype Dtype, bool AAlongK, bool BAlongK>
__global__ void __launch_bounds__(THREADS, 1) matmul(const __grid_constant__ problem work) {
    // The swizzle repeats every 1024 bytes of the address.
    extern __shared__ __align__(1024) char bytes[];
    auto &shared = *reinterpret_cast<shared_memory *>(bytes);
    if (threadIdx.x < STAGES) {
        shared.filled[threadIdx.x].start(1);
        shared.drained[threadIdx.x].start(PAIR * WARPS);
    }
    sync_cluster();
    if (threadIdx.x < 32 * WARPS)
        make_tiles<Dtype, AAlongK, BAlongK>(work, shared);
    else if (threadIdx.x == 32 * WARPS)
        fetch_tiles<AAlongK, BAlongK>(work, shared);
    // The other block may still arrive at this one's barriers.
    sync_cluster();
}

// Matrices as lines of neighbouring elements. False where the copy engine cannot address them.
bool map_matrices(CUtensorMap *map, const DLTensor *tensor, int64_t length, int64_t step, int64_t lines, int64_t pitch,
                  int64_t matrices, int64_t matrix_stride, cuuint32_t box_lines) {
    static const auto encode = [] {
        void *function = nullptr;
        // The call that takes a version came with CUDA 12.5, and the other is deprecated from CUDA 13 on.
#if CUDART_VERSION >= 13000
        cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault);
#else
        cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault);
#endif
        return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
    }();
    cuuint64_t bytes = assay_element_bytes(tensor);
    cuuint64_t extents[] = {cuuint64_t(length), cuuint64_t(lines), cuuint64_t(matrix_stride ? matrices : 1)};
    cuuint64_t strides[] = {pitch * bytes, (matrix_stride ? matrix_stride : pitch) * bytes};
    cuuint32_t box[] = {cuuint32_t(LINE_BYTES / bytes), box_lines, 1}, steps[] = {1, 1, 1};
    // The driver refuses what is not aligned to 16 bytes, and strides that are negative or vast.
    return encode && step == 1 && pitch >= length &&
           encode(map, bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT32, 3, tensor->data,
                  extents, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                  CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

bool problem_of(const assay_call *call, problem *work) {
    matmul_geometry g = matmul_geometry_of(call);
    const DLTensor *out = call->outputs[0];
    int64_t matrices = nest_count(&g.batch);
    int64_t pair_rows = divide_up(g.m, PAIR * TILE_ROWS), pair_columns = divide_up(g.n, TILE_COLUMNS);
    // Narrower outputs would leave most of a tile idle. Coordinates have 32 bits.
    if (std::min(g.m, g.n) <= TILE_ROWS || g.k == 0 || g.batch.rank > 1 || g.n * assay_element_bytes(out) % 16 != 0 ||
        std::max({g.m, g.n, g.k, matrices * pair_rows * pair_columns}) > 1 << 27)
        return false;
    work->a_has_batches = innermost_stride(g.batch, 1);
    work->b_has_batches = innermost_stride(g.batch, 2);
    work->f32_out = assay_dtype_of(out) == ASSAY_F32;
    work->steps = divide_up(g.k, BOX_SIDE);
    work->pair_rows = pair_rows;
    work->pair_columns = pair_columns;
    work->pairs = matrices * pair_rows * pair_columns;
    auto map_factor = [&](CUtensorMap *map, int input, int64_t side, int64_t side_stride, int64_t k_stride) {
        int64_t apart = innermost_stride(g.batch, 1 + input);
        return k_stride == 1
                   ? map_matrices(map, call->inputs[input], g.k, 1, side, side_stride, matrices, apart, BOX_SIDE)
                   : map_matrices(map, call->inputs[input], side, side_stride, g.k, k_stride, matrices, apart,
                                  BOX_SIDE);
    };
    return matrices > 0 && map_factor(&work->a, 0, g.m, g.a.row, g.a.column) &&
           map_factor(&work->b, 1, g.n, g.b.column, g.b.row) &&
           map_matrices(&work->out, out, g.n, g.out.column, g.m, g.out.row, matrices, innermost_stride(g.batch, 0),
                        WARP_ROWS);
}

template <assay_dtype Dtype> auto kernel_for(const matmul_geometry &g) {
    if (g.a.column == 1)
        return g.b.row == 1 ? matmul<Dtype, true, true> : matmul<Dtype, true, false>;
    return g.b.row == 1 ? matmul<Dtype, false, true> : matmul<Dtype, false, false>;
}

auto kernel_for(const assay_call *call) {
    matmul_geometry geometry = matmul_geometry_of(call);
    return call->dtype == ASSAY_F16 ? kernel_for<ASSAY_F16>(geometry) : kernel_for<ASSAY_BF16>(geometry);
}

} // namespace

assay_status prepare_hopper_matmul(const assay_call *call, assay_plan *, assay_error *error) {
    problem work;
    if (!problem_of(call, &work))
        return assay_fail(error, ASSAY_UNSUPPORTED, "the copy engine cannot take these operands");
    return require_hopper(kernel_for(call), sizeof(shared_memory), error);
}

assay_status run_hopper_matmul(const assay_call *call, assay_error *error) {
    problem work;
    problem_of(call, &work);
    cudaLaunchAttribute in_pairs = {cudaLaunchAttributeClusterDimension};
    in_pairs.val.clusterDim = {PAIR, 1, 1};
    cudaLaunchConfig_t shape = {dim3(PAIR * std::min(work.pairs, call->device->processors / PAIR)),
                                dim3(THREADS),
                                sizeof(shared_memory),
                                static_cast<cudaStream_t>(call->stream),
                                &in_pairs,
                                1};
    return gpu_status(cudaLaunchKernelEx(&shape, kernel_for(call), work), call->op, error);
}
