// The compute type and the vector of a source that is compiled once for each compute type and instruction set.
#ifndef SIMD_NUMBER_H
#define SIMD_NUMBER_H

#include "routines.h"

// `wrapping` is the type in which a sum or product of numbers may overflow.
#if defined(NUMBER_i64)
typedef int64_t number;
typedef uint64_t wrapping;
#define NUMBER_DTYPE ASSAY_I64
#define TYPED(name) NAMED(name##_i64)
#elif defined(NUMBER_f64)
typedef double number, wrapping;
#define NUMBER_DTYPE ASSAY_F64
#define TYPED(name) NAMED(name##_f64)
#else
typedef float number, wrapping;
#define NUMBER_DTYPE ASSAY_F32
#define TYPED(name) NAMED(name##_f32)
#endif

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
#define LANES (VECTOR_BYTES / (int64_t)sizeof(number))

#endif
