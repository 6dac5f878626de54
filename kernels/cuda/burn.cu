// The ceilings of the tensor cores. Each multiprocessor gets one block, with two warps for each of its tensor cores.
// The operands are zeros: they draw the least power, so no real matmul runs at a higher clock.
#include "kernels.h"
#include "wgmma.cuh"

namespace {

constexpr int THREADS = 256;
// In a round every warp multiplies 16 rows by this many columns, each with a line of terms.
constexpr int ROUNDS = 1 << 13, COLUMNS = 256;
// In f64 it multiplies this many pieces of 16x8 by 8x8.
constexpr int F64_PIECES = 16;

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
// On Hopper only wgmma and the large f64 instruction reach the full rate.
template <assay_dtype Dtype, class Sums>
__device__ __forceinline__ void run_rounds(Sums &sums, const uint32_t (&a)[4]) {
    constexpr int WORDS = COLUMNS * LINE_BYTES / 4;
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

__device__ __forceinline__ void add_piece(double (&sums)[4], double a) {
    multiply_add(sums, {a, a, a, a}, {a, a});
}
#else
template <assay_dtype Dtype, class Sums>
__device__ __forceinline__ void run_rounds(Sums &sums, const uint32_t (&a)[4]) {
#pragma unroll 2
    for (int step = 0; step < ROUNDS * LINE_BYTES / TERM_BYTES; step++)
#pragma unroll
        for (auto &piece : sums)
            if constexpr (Dtype == ASSAY_I8)
                asm volatile(AMPERE("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
                                    "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%4, %5}, {%0, %1, %2, %3};")
                             : "+r"(piece[0]), "+r"(piece[1]), "+r"(piece[2]), "+r"(piece[3])
                             : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));
            else
                multiply_add<Dtype>(piece, a, a[0], a[1]);
}

__device__ __forceinline__ void add_piece(double (&sums)[4], double a) {
#pragma unroll
    for (int i = 0; i < 4; i++)
        asm volatile(AMPERE("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%2}, {%0, %1};")
                     : "+d"(sums[i % 2 * 2]), "+d"(sums[i % 2 * 2 + 1])
                     : "d"(a));
}
#endif

// The zero is a parameter and the sums start apart, so that the compiler can neither fold nor merge them.
template <assay_dtype Dtype, class Sum>
__global__ void __launch_bounds__(THREADS, 1) burn(uint32_t zero, float *totals) {
    constexpr int PIECES = Dtype == ASSAY_F64 ? F64_PIECES : COLUMNS / 8;
    const uint32_t a[4] = {zero * threadIdx.x, zero * threadIdx.y, zero * threadIdx.z, zero};
    Sum sums[PIECES][4];
#pragma unroll
    for (int i = 0; i < 4 * PIECES; i++)
        sums[i / 4][i % 4] = zero * i;
    if constexpr (Dtype == ASSAY_F64) {
#pragma unroll 2
        for (int round = 0; round < ROUNDS; round++)
#pragma unroll
            for (auto &piece : sums)
                add_piece(piece, a[0]);
    } else {
        run_rounds<Dtype>(sums, a);
    }
    Sum total = 0;
#pragma unroll
    for (int i = 0; i < 4 * PIECES; i++)
        total += sums[i / 4][i % 4];
    if (total != 0)
        totals[threadIdx.x] = total;
}

// `products` are those of one warp in one round.
template <assay_dtype Dtype, class Sum>
assay_status launch_burn(const assay_call *call, int products, double *flops, assay_error *error) {
    // Other cards may have faster instructions for 4 bits, which would make this ceiling too low.
    bool has_nibbles = ASSAY_ONLY(call->dtype) & ASSAY_NIBBLES;
    auto kernel = burn<Dtype, Sum>;
    if (assay_status status = has_nibbles ? require_hopper(kernel, 0, error) : require_ampere(kernel, 0, error))
        return status;
    launch(call->stream, kernel, call->device->processors, THREADS, 0U, static_cast<float *>(call->workspace));
    *flops = 2.0 * products * ROUNDS * (THREADS / 32) * call->device->processors;
    return launch_status(call, error);
}

} // namespace

// A dtype gets the fastest instruction that a right kernel may use: f32 that of f64, and the quantised ones that of i8,
// whose rate fp8 has too.
assay_status burn_tensor_cores(const assay_call *call, double *flops, assay_error *error) {
    constexpr int PRODUCTS_OF_BYTES = 16 * COLUMNS * LINE_BYTES;
    if (call->dtype == ASSAY_F64 || call->dtype == ASSAY_F32)
        return launch_burn<ASSAY_F64, double>(call, F64_PIECES * 16 * 8 * 8, flops, error);
    if (call->dtype == ASSAY_F16)
        return launch_burn<ASSAY_F16, float>(call, PRODUCTS_OF_BYTES / 2, flops, error);
    if (call->dtype == ASSAY_BF16)
        return launch_burn<ASSAY_BF16, float>(call, PRODUCTS_OF_BYTES / 2, flops, error);
    if (ASSAY_ONLY(call->dtype) & ASSAY_QUANTISED)
        return launch_burn<ASSAY_I8, int32_t>(call, PRODUCTS_OF_BYTES, flops, error);
    return assay_fail(error, ASSAY_UNSUPPORTED, "the tensor cores do not take %s", assay_format_of(call->dtype)->name);
}
