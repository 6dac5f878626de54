// The ceiling of the tensor cores. Each multiprocessor gets one block, with four warps for each of its tensor cores,
// and in a round every warp multiplies 16x16 by 16x128. The operands are zeros: they draw the least power, so no real
// matmul runs at a higher clock.
#include "instructions.cuh"
#include "kernels.h"

namespace {

constexpr int THREADS = 512;
constexpr int ROUNDS = 1 << 15;
constexpr int COLUMNS = 128;

using warp_sums = float[COLUMNS / 8][4];

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
// On Hopper only wgmma reaches the full rate. Four warps issue it together, and it reads b from shared memory.
#define FOUR_SUMS(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define SIXTEEN_SUMS(i) FOUR_SUMS(i), FOUR_SUMS(i + 1), FOUR_SUMS(i + 2), FOUR_SUMS(i + 3)
#define WITH_SUMS(instruction, ...)                                                                                    \
    asm volatile(instruction                                                                                           \
                 : SIXTEEN_SUMS(0), SIXTEEN_SUMS(4), SIXTEEN_SUMS(8), SIXTEEN_SUMS(12)                                 \
                 : __VA_ARGS__                                                                                         \
                 : "memory")
#define GROUP_MULTIPLY_ADD(type)                                                                                       \
    WITH_SUMS("wgmma.mma_async.sync.aligned.m64n128k16.f32." type "." type " {"                                        \
              "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "                                 \
              "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "                       \
              "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "                       \
              "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"                         \
              "}, {%64, %65, %66, %67}, %68, 1, 1, 1, 0;",                                                             \
              "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor))

template <assay_dtype Dtype> __device__ __forceinline__ void run_rounds(warp_sums &sums, const uint32_t (&a)[4]) {
    constexpr int WORDS = 16 * COLUMNS / 2, BURST = 16;
    __shared__ __align__(128) uint32_t b[WORDS];
    for (int i = threadIdx.x; i < WORDS; i += THREADS)
        b[i] = a[0];
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();

    // In units of 16 bytes: the address, and the distances between 8x8 matrices along k and along n. No swizzle.
    uint64_t descriptor = (shared_address(b) & 0x3ffff) / 16 | uint64_t{128 / 16} << 16 | uint64_t{256 / 16} << 32;
    for (int round = 0; round < ROUNDS; round += BURST) {
        WITH_SUMS("wgmma.fence.sync.aligned;", );
#pragma unroll
        for (int i = 0; i < BURST; i++) {
            if constexpr (Dtype == ASSAY_F16)
                GROUP_MULTIPLY_ADD("f16");
            else
                GROUP_MULTIPLY_ADD("bf16");
        }
        WITH_SUMS("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;", );
    }
}
#else
template <assay_dtype Dtype> __device__ __forceinline__ void run_rounds(warp_sums &sums, const uint32_t (&a)[4]) {
#pragma unroll 4
    for (int round = 0; round < ROUNDS; round++)
#pragma unroll
        for (auto &piece : sums)
            multiply_add<Dtype>(piece, a, a[0], a[1]);
}
#endif

// The zero is a parameter and the sums start apart, so that the compiler can neither fold nor merge them.
template <assay_dtype Dtype> __global__ void __launch_bounds__(THREADS, 1) burn(uint32_t zero, float *totals) {
    const uint32_t a[4] = {zero * threadIdx.x, zero * threadIdx.y, zero * threadIdx.z, zero};
    warp_sums sums;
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
    if (assay_status status = require_ampere(kernel, error))
        return status;
    launch(call->stream, kernel, call->device->processors, THREADS, 0U, static_cast<float *>(call->workspace));
    *flops = 2.0 * 16 * 16 * COLUMNS * ROUNDS * (THREADS / 32) * call->device->processors;
    return launch_status(call, error);
}
