// The bits of an f32.
#ifndef SIMD_BITS_H
#define SIMD_BITS_H

#include <stdint.h>

#define F32_SIGN 0x80000000U
#define F32_INFINITY 0x7f800000U
#define F32_SMALLEST_NORMAL 0x00800000U

typedef union f32_bits {
    float real;
    uint32_t bits;
} f32_bits;

static inline uint32_t bits_of(float real) {
    return (f32_bits){.real = real}.bits;
}

static inline float float_of(uint32_t bits) {
    return (f32_bits){.bits = bits}.real;
}

#endif
