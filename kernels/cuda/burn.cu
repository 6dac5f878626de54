// The ceiling of the tensor cores. Each multiprocessor gets one block, with two warps for each of its tensor cores,
// and in a round every warp multiplies 16x64 by 64x256. The operands are zeros: they draw the least power, so no real
// matmul runs at a higher clock.
#include "kernels.h"
#include "wgmma.cuh"

namespace {

constexpr int THREADS = 256;
constexpr int ROUNDS = 1 << 13;
constexpr int COLUMNS = 256, BOX_SIDE = 64;

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
// On Hopper only wgmma reaches the full rate.
template <assay_dtype Dtype>
__device__ __forceinline__ void run_rounds(group_sums<COLUMNS> &sums, const uint32_t (&a)[4]) {
    constexpr int WORDS = COLUMNS * BOX_SIDE / 2;
    __shared__ __align__(1024) uint32_t boxes[WORDS];
    for (int i = threadIdx.x; i < WORDS; i += THREADS)
        boxes[i] = a[0];
    publish_shared();
    __syncthreads();
    for (int round = 0; round < ROUNDS; round++) {
        start_products<Dtype, true, true>(sums, describe(boxes), describe(boxes), true);
        wait_for_products<1>(sums);
    }
    wait_for_products<0>(sums);
}
#else
template <assay_dtype Dtype>
__device__ __forceinline__ void run_rounds(group_sums<COLUMNS> &sums, const uint32_t (&a)[4]) {
#pragma unroll 2
    for (int step = 0; step < ROUNDS * BOX_SIDE / 16; step++)
#pragma unroll
        for (auto &piece : sums)
            multiply_add<Dtype>(piece, a, a[0], a[1]);
}
#endif

// The zero is a parameter and the sums start apart, so that the compiler can neither fold nor merge them.
template <assay_dtype Dtype> __global__ void __launch_bounds__(THREADS, 1) burn(uint32_t zero, float *totals) {
    const uint32_t a[4] = {zero * threadIdx.x, zero * threadIdx.y, zero * threadIdx.z, zero};
    group_sums<COLUMNS> sums;
#pragma unroll
    for (int i = 0; i < COLUMNS / 2; i++)
        sums[i / 4][i % 4] = zero * i;
    run_rounds<Dtype>(sums, a);
    float total = 0;
#pragma unroll
    for (int i = 0; i < COLUMNS / 2; i++)
        total += sums[i / 4][i % 4];
    if (total != 0)
        totals[threadIdx.x] = total;
}

} // namespace

assay_status burn_tensor_cores(const assay_call *call, double *flops, assay_error *error) {
    if (!(ASSAY_ONLY(call->dtype) & ASSAY_HALVES))
        return assay_fail(error, ASSAY_UNSUPPORTED, "the tensor cores are used for f16 and bf16 only");
    auto kernel = call->dtype == ASSAY_F16 ? burn<ASSAY_F16> : burn<ASSAY_BF16>;
    if (assay_status status = require_ampere(kernel, 0, error))
        return status;
    launch(call->stream, kernel, call->device->processors, THREADS, 0U, static_cast<float *>(call->workspace));
    *flops = 2.0 * 16 * BOX_SIDE * COLUMNS * ROUNDS * (THREADS / 32) * call->device->processors;
    return launch_status(call, error);
}
