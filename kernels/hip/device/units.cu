// The probe that finds a multiprocessor whose results differ from the others'. It works on registers alone, and no
// result is an input of the next step, so a wrong one keeps its bits.
#include "hip/device/units.h"
#include "hip/portable.h"

namespace {

constexpr int STEPS = 8192;

// These have either sign, a magnitude from 1 up to 2, and a full mantissa.
__device__ float float_from(uint64_t bits) {
    return __uint_as_float((static_cast<uint32_t>(bits) & 0x807fffffU) | 0x3f800000U);
}

__device__ double double_from(uint64_t bits) {
    return __longlong_as_double(static_cast<long long>((bits & 0x800fffffffffffffULL) | 0x3ff0000000000000ULL));
}

__device__ uint64_t bits_of(float real) {
    return __float_as_uint(real);
}

#ifdef __HIP__
__device__ unsigned multiprocessor_index() {
    return __smid();
}
#else
__device__ unsigned multiprocessor_index() {
    unsigned index;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(index));
    return index;
}
#endif

// The smallest products of the tensor cores, which every card since Turing has.
#if !defined(__HIP__) && __CUDA_ARCH__ >= 750
__device__ uint32_t halves_from(uint64_t bits) {
    return (static_cast<uint32_t>(bits) & 0x83ff83ffU) | 0x3c003c00U;
}

__device__ uint64_t multiply_matrices(assay_unit unit, uint64_t bits) {
    if (unit == ASSAY_UNIT_I8_MATRIX) {
        int sums[2] = {};
        asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+r"(sums[0]), "+r"(sums[1])
            : "r"(static_cast<uint32_t>(bits)), "r"(static_cast<uint32_t>(bits >> 32)));
        return static_cast<uint32_t>(sums[0] ^ sums[1]);
    }
    float sums[4] = {};
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(halves_from(bits)), "r"(halves_from(bits >> 32)), "r"(halves_from(bits >> 21)));
    return bits_of(sums[0]) ^ bits_of(sums[1]) ^ bits_of(sums[2]) ^ bits_of(sums[3]);
}
#else
__device__ uint64_t multiply_matrices(assay_unit, uint64_t) {
    return 0; // test_unit refuses these units
}
#endif

__device__ uint64_t work_out(assay_unit unit, uint64_t bits) {
    float a = float_from(bits), b = float_from(bits >> 32);
    switch (unit) {
    case ASSAY_UNIT_INTEGER:
        return bits;
    case ASSAY_UNIT_F32:
        return bits_of(multiply_add(a, b, float_from(bits >> 16)));
    case ASSAY_UNIT_F64:
        return __double_as_longlong(multiply_add(double_from(bits), double_from(bits << 11), double_from(~bits)));
    case ASSAY_UNIT_FUNCTIONS:
        return bits_of(__expf(a)) ^ bits_of(__logf(fabsf(b))) ^ bits_of(__sinf(b)) ^ bits_of(rsqrtf(fabsf(a)));
    default:
        return multiply_matrices(unit, bits);
    }
}

__global__ void __launch_bounds__(ASSAY_UNIT_THREADS) unit_kernel(assay_unit_test work) {
    uint64_t word = 0;
    for (int step = 0; step < STEPS; step++)
        word ^= work_out(work.unit, assay_mix(work.seed, step * ASSAY_UNIT_THREADS + threadIdx.x));
    work.results[blockIdx.x].words[threadIdx.x] = word;
    if (threadIdx.x == 0)
        work.results[blockIdx.x].multiprocessor = multiprocessor_index();
}

bool reaches_matrix_units() {
#ifdef __HIP__
    return false;
#else
    cudaFuncAttributes kernel;
    return cudaFuncGetAttributes(&kernel, unit_kernel) == cudaSuccess && kernel.ptxVersion >= 75;
#endif
}

} // namespace

assay_status test_unit(const assay_call *call, const assay_unit_test *work, assay_error *error) {
    if (work->unit >= ASSAY_UNIT_F16_MATRIX && !reaches_matrix_units())
        return assay_fail(error, ASSAY_UNSUPPORTED, "it has no instruction for this card's matrix units");
    launch(call->stream, unit_kernel, work->blocks, ASSAY_UNIT_THREADS, *work);
    return launch_status(call, error);
}
