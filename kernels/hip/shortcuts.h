// Steps for which NVIDIA's cards have an instruction, each beside the plain code that AMD's cards and the emulator run.
// The conversions give the same bits either way.
#ifndef KERNELS_HIP_SHORTCUTS_H
#define KERNELS_HIP_SHORTCUTS_H

#include "portable.h"

#include <math.h>

#define DEVICE __device__ __forceinline__

template <class To, class From> DEVICE To same_bits(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    __builtin_memcpy(&to, &from, sizeof to);
    return to;
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
DEVICE uint16_t float_to_bfloat(float value) {
    uint16_t bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

DEVICE uint32_t floats_to_bfloats(float low, float high) {
    uint32_t bits;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
    return bits;
}

DEVICE uint32_t floats_to_halves(float low, float high) {
    uint32_t bits;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
    return bits;
}
#else
DEVICE uint16_t float_to_bfloat(float value) {
    uint32_t all = same_bits<uint32_t>(value);
    return value != value ? 0x7fff : (all + 0x7fff + (all >> 16 & 1)) >> 16;
}

DEVICE uint32_t floats_to_bfloats(float low, float high) {
    return float_to_bfloat(low) | uint32_t{float_to_bfloat(high)} << 16;
}

DEVICE uint32_t floats_to_halves(float low, float high) {
    return float_to_half(low) | uint32_t{float_to_half(high)} << 16;
}
#endif

// For e4m3 and e5m2, by their bits of fraction. The plain code is that of float8_format.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#define GPU_CONVERTS_FLOAT8

template <int fraction_bits> DEVICE uint32_t floats_to_saturated_float8s(float low, float high) {
    uint16_t bits;
    if constexpr (fraction_bits == 3)
        asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(high), "f"(low));
    else
        asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(high), "f"(low));
    return bits;
}

template <int fraction_bits> DEVICE uint32_t float8s_to_halves(uint16_t bits) {
    uint32_t halves;
    if constexpr (fraction_bits == 3)
        asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(bits));
    else
        asm("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(halves) : "h"(bits));
    return halves;
}
#endif

#ifdef __CUDA_ARCH__
// These two may be off by 2 ulps, and may take a subnormal argument or result for 0.
DEVICE float quick_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

DEVICE float quick_reciprocal(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// Held to the range from 0 to 1, and 0 for NaN.
DEVICE float saturated(float x) {
    return __saturatef(x);
}

DEVICE uint32_t high_product(uint32_t a, uint32_t b) {
    return __umulhi(a, b);
}

// For Hopper, ptxas 13.0 joins a plain maximum with 0, a minimum and a test of their result in one instruction, and the
// test then comes out wrong. It does not see through this mask.
DEVICE int not_negative(int x) {
    int sign;
    asm("shr.s32 %0, %1, 31;" : "=r"(sign) : "r"(x));
    return x & ~sign;
}

// The larger of the low halves, and that of the high ones.
DEVICE uint32_t larger_halves(uint32_t a, uint32_t b) {
    return __vmaxu2(a, b);
}

// To global memory. nvcc may split the assignment of a vector into stores of its words, which can be five times slower.
DEVICE void store_vector(void *address, const void *words) {
    uint32_t own[4];
    __builtin_memcpy(own, words, sizeof own);
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(own[0]), "r"(own[1]), "r"(own[2]),
                 "r"(own[3])
                 : "memory");
}
#else
DEVICE float quick_exp2(float x) {
    return exp2f(x);
}

DEVICE float quick_reciprocal(float x) {
    return 1 / x;
}

DEVICE float saturated(float x) {
    return fminf(fmaxf(x, 0), 1);
}

DEVICE uint32_t high_product(uint32_t a, uint32_t b) {
    return uint64_t{a} * b >> 32;
}

DEVICE int not_negative(int x) {
    return x < 0 ? 0 : x;
}

DEVICE uint32_t larger_halves(uint32_t a, uint32_t b) {
    return ((a > b ? a : b) & 0xffff0000) | ((a << 16 > b << 16 ? a : b) & 0xffff);
}

DEVICE void store_vector(void *address, const void *words) {
    struct alignas(16) vector {
        uint32_t words[4];
    };
    __builtin_memcpy(aligned_as<vector>(address), words, sizeof(vector));
}
#endif

// NaN if either is. Of two zeros it may give either.
DEVICE float larger_or_nan(float a, float b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
#else
    return b > a || b != b ? b : a;
#endif
}

// The same for each of two pairs, of bf16 or else of f16.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#define GPU_COMPARES_PAIRS

template <bool is_bfloat> DEVICE uint32_t larger_pair_or_nan(uint32_t a, uint32_t b) {
    if constexpr (is_bfloat)
        asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    else
        asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}
#endif

// Asks for memory to be brought into the last cache. The address and the size are multiples of 16.
DEVICE void prefetch([[maybe_unused]] const void *address, [[maybe_unused]] int bytes) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(__cvta_generic_to_global(address)), "r"(bytes));
#endif
}

#endif
