// The instructions of sm_80 that the tensor-core kernels use. For older cards they compile to a trap.
#ifndef KERNELS_CUDA_INSTRUCTIONS_CUH
#define KERNELS_CUDA_INSTRUCTIONS_CUH

#include <assay/assay.h>

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
#define AMPERE(instruction) "trap;"
#else
#define AMPERE(instruction) instruction
#endif

__device__ __forceinline__ uint32_t shared_address(const void *pointer) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Starts a copy of 16 aligned bytes from global to shared memory.
__device__ __forceinline__ void copy_async(uint4 *to, const void *from) {
    asm volatile(AMPERE("cp.async.cg.shared.global [%0], [%1], 16;")::"r"(shared_address(to)), "l"(from) : "memory");
}

// The same for 4, 8 or 16 bytes, of which only the first `present` are read. The rest become zeros.
template <int Bytes> __device__ __forceinline__ void copy_async(void *to, const void *from, int present) {
    if constexpr (Bytes == 16)
        asm volatile(AMPERE("cp.async.cg.shared.global [%0], [%1], 16, %2;")::"r"(shared_address(to)), "l"(from),
                     "r"(present)
                     : "memory");
    else
        asm volatile(AMPERE("cp.async.ca.shared.global [%0], [%1], %3, %2;")::"r"(shared_address(to)), "l"(from),
                     "r"(present), "n"(Bytes)
                     : "memory");
}

// Closes a group of this thread's copies, which may be empty.
__device__ __forceinline__ void commit_copies() {
    asm volatile(AMPERE("cp.async.commit_group;")::: "memory");
}

// Waits for all but this thread's latest groups.
template <int Pending> __device__ __forceinline__ void wait_for_copies() {
    asm volatile(AMPERE("cp.async.wait_group %0;")::"n"(Pending) : "memory");
}

// Loads four 8x8 matrices. Lane 8q + r names row r of matrix q, and lane 4r + c receives columns 2c and 2c + 1 of row r
// of each matrix, or of its transpose.
template <bool Transposed> __device__ __forceinline__ void load_matrices(uint32_t (&to)[4], const uint4 *row) {
#define LOAD_MATRICES(form)                                                                                            \
    asm volatile(AMPERE("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];")                    \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                                                  \
                 : "r"(shared_address(row))                                                                            \
                 : "memory")
    if constexpr (Transposed)
        LOAD_MATRICES(".trans");
    else
        LOAD_MATRICES("");
#undef LOAD_MATRICES
}

// Two values as halves in one word, rounded to nearest.
template <assay_dtype Dtype> __device__ __forceinline__ uint32_t narrow_pair(float first, float second) {
    uint32_t pair;
    if constexpr (Dtype == ASSAY_F16)
        asm(AMPERE("cvt.rn.f16x2.f32 %0, %2, %1;") : "=r"(pair) : "f"(first), "f"(second));
    else
        asm(AMPERE("cvt.rn.bf16x2.f32 %0, %2, %1;") : "=r"(pair) : "f"(first), "f"(second));
    return pair;
}

// sums[16, 8] += a[16, 16] b[16, 8], over a warp. Lane 4r + c holds columns 2c and 2c + 1 of rows r and r + 8 of sums.
template <assay_dtype Dtype>
__device__ __forceinline__ void multiply_add(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#define MULTIPLY_ADD(type)                                                                                             \
    asm volatile(AMPERE("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                                 \
                        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};")                             \
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                          \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
    if constexpr (Dtype == ASSAY_F16)
        MULTIPLY_ADD("f16");
    else
        MULTIPLY_ADD("bf16");
#undef MULTIPLY_ADD
}

#endif
