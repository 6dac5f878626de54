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

// These two may be off by 2 ulps, and may take a subnormal argument or result for 0.
#ifdef __CUDA_ARCH__
DEVICE float quick_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

DEVICE float quick_reciprocal(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
#else
DEVICE float quick_exp2(float x) {
    return exp2f(x);
}

DEVICE float quick_reciprocal(float x) {
    return 1 / x;
}
#endif

#endif
