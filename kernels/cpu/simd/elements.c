// Loads, stores and moves the elements of every dtype. Compiled once for each instruction set.
#include "bits.h"
#include "routines.h"

#define EACH_DTYPE(apply)                                                                                              \
    apply(ASSAY_F64) apply(ASSAY_F32) apply(ASSAY_F16) apply(ASSAY_BF16) apply(ASSAY_I32) apply(ASSAY_I64)             \
        apply(ASSAY_BOOL) apply(ASSAY_I8) apply(ASSAY_U8) apply(ASSAY_E4M3) apply(ASSAY_E5M2)

// Calls a SPECIALISED function with the size of an element as a constant.
#define FOR_SIZE(bytes, function, ...)                                                                                 \
    ((bytes) == 8   ? function(8, __VA_ARGS__)                                                                         \
     : (bytes) == 4 ? function(4, __VA_ARGS__)                                                                         \
     : (bytes) == 2 ? function(2, __VA_ARGS__)                                                                         \
                    : function(1, __VA_ARGS__))

// These may alias the floats whose bits they carry.
typedef uint64_t __attribute__((may_alias)) bits64;
typedef uint32_t __attribute__((may_alias)) bits32;

SPECIALISED uint64_t load(int64_t bytes, const void *from, int64_t at) {
    if (bytes >= 4)
        return bytes == 8 ? ((const bits64 *)from)[at] : ((const bits32 *)from)[at];
    return bytes == 2 ? ((const uint16_t *)from)[at] : ((const uint8_t *)from)[at];
}

SPECIALISED void store(int64_t bytes, void *to, int64_t at, uint64_t bits) {
    if (bytes == 8)
        ((bits64 *)to)[at] = bits;
    else if (bytes == 4)
        ((bits32 *)to)[at] = (uint32_t)bits;
    else if (bytes == 2)
        ((uint16_t *)to)[at] = (uint16_t)bits;
    else
        ((uint8_t *)to)[at] = (uint8_t)bits;
}

// How a float of 8 or 16 bits lies within an f32.
typedef struct small_float {
    uint32_t sign_shift, fraction_shift;
    uint32_t rebias;   // the difference of the exponent biases, in place; 0 for bf16, which is the top of an f32
    uint32_t overflow; // the first code past the finite ones: infinity, or in e4m3 NaN
    uint32_t nan;
} small_float;

SPECIALISED small_float small_float_of(assay_dtype dtype) {
    const assay_format *format = assay_format_of(dtype);
    uint32_t nan = (1U << (format->dlpack.bits - 1)) - 1, fraction = (1U << (format->digits - 1)) - 1;
    return (small_float){32U - format->dlpack.bits, 24U - format->digits, (126U + format->min_exponent) << 23,
                         dtype == ASSAY_E4M3 ? nan : nan - fraction, nan};
}

// An f32 whose last place is worth the format's smallest subnormal, so that a subnormal code is its low bits.
SPECIALISED uint32_t subnormal_carrier(small_float format) {
    return format.rebias + ((format.fraction_shift + 1) << 23);
}

SPECIALISED uint32_t decode(small_float format, uint32_t code) {
    if (format.rebias == 0)
        return code << format.sign_shift;
    uint32_t magnitude = code & format.nan, shifted = magnitude << format.fraction_shift;
    uint32_t carrier = subnormal_carrier(format);
    uint32_t subnormal = bits_of(float_of(carrier + magnitude) - float_of(carrier));
    uint32_t bits = shifted < F32_SMALLEST_NORMAL ? subnormal : shifted + format.rebias;
    bits = magnitude >= format.overflow ? shifted | F32_INFINITY : bits;
    // The code of an infinity has no fraction, and that of a NaN has one, so `shifted` tells them apart.
    return bits | (code << format.sign_shift & F32_SIGN);
}

// Rounds to nearest, ties to even.
SPECIALISED uint32_t encode(small_float format, uint32_t bits) {
    uint32_t magnitude = bits & ~F32_SIGN, carrier = subnormal_carrier(format);
    uint32_t nudge = (1U << (format.fraction_shift - 1)) - 1 + (magnitude >> format.fraction_shift & 1);
    uint32_t code = (magnitude - format.rebias + nudge) >> format.fraction_shift;
    uint32_t subnormal = bits_of(float_of(magnitude) + float_of(carrier)) - carrier;
    code = format.rebias && magnitude < format.rebias + F32_SMALLEST_NORMAL ? subnormal : code;
    code = code < format.overflow ? code : format.overflow;
    code = magnitude > F32_INFINITY ? format.nan : code;
    return code | (bits & F32_SIGN) >> format.sign_shift;
}

SPECIALISED void widen_one(assay_dtype dtype, void *run, int64_t i, const void *from, int64_t at) {
    storage kind = storage_of(dtype);
    uint64_t bits = load(kind.bytes, from, at);
    uint64_t sign = assay_format_of(dtype)->lowest < 0 ? (uint64_t)1 << (8 * kind.bytes - 1) : 0;
    if (kind.native)
        store(kind.bytes, run, i, bits);
    else if (kind.compute == COMPUTE_F32)
        store(4, run, i, decode(small_float_of(dtype), (uint32_t)bits));
    else
        store(8, run, i, (bits ^ sign) - sign);
}

SPECIALISED void narrow_one(assay_dtype dtype, void *to, int64_t at, const void *run, int64_t i) {
    storage kind = storage_of(dtype);
    uint64_t bits = load(kind.compute == COMPUTE_F32 ? 4 : 8, run, i);
    bool encoded = kind.compute == COMPUTE_F32 && !kind.native;
    store(kind.bytes, to, at, encoded ? encode(small_float_of(dtype), (uint32_t)bits) : bits);
}

SPECIALISED void widen_run(assay_dtype dtype, void *run, const void *from, int64_t stride, int64_t count) {
    if (stride == 1) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            widen_one(dtype, run, i, from, i);
    } else {
        for (int64_t i = 0; i < count; i++)
            widen_one(dtype, run, i, from, i * stride);
    }
}

SPECIALISED void narrow_run(assay_dtype dtype, void *to, int64_t stride, const void *run, int64_t count) {
    if (stride == 1) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            narrow_one(dtype, to, i, run, i);
    } else {
        for (int64_t i = 0; i < count; i++)
            narrow_one(dtype, to, i * stride, run, i);
    }
}

static void widen(assay_dtype dtype, void *run, const void *from, int64_t stride, int64_t count) {
#define WIDEN(constant)                                                                                                \
    if (dtype == (constant))                                                                                           \
        widen_run(constant, run, from, stride, count);
    EACH_DTYPE(WIDEN)
}

static void narrow(assay_dtype dtype, void *to, int64_t stride, const void *run, int64_t count) {
#define NARROW(constant)                                                                                               \
    if (dtype == (constant))                                                                                           \
        narrow_run(constant, to, stride, run, count);
    EACH_DTYPE(NARROW)
}

SPECIALISED void move_run(int64_t bytes, void *to, int64_t to_stride, const void *from, int64_t stride, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        store(bytes, to, i * to_stride, load(bytes, from, i * stride));
}

static void move(int64_t bytes, void *to, const void *from, const int64_t *strides, int64_t count) {
    if (strides[0] == 1 && strides[1] == 1)
        memmove(to, from, (size_t)(count * bytes));
    else
        FOR_SIZE(bytes, move_run, to, strides[0], from, strides[1], count);
}

SPECIALISED void choose_run(int64_t bytes, void *to, const uint8_t *condition, const void *a, const void *b,
                            const int64_t *strides, int64_t count) {
    if (strides[0] == 1 && strides[1] == 1 && strides[2] == 1 && strides[3] == 1) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++) {
            uint64_t first = load(bytes, a, i), second = load(bytes, b, i);
            store(bytes, to, i, second ^ ((first ^ second) & -(uint64_t)(condition[i] != 0)));
        }
    } else {
        for (int64_t i = 0; i < count; i++) {
            uint64_t first = load(bytes, a, i * strides[2]), second = load(bytes, b, i * strides[3]);
            store(bytes, to, i * strides[0], condition[i * strides[1]] ? first : second);
        }
    }
}

static void choose(int64_t bytes, void *to, const uint8_t *condition, const void *a, const void *b,
                   const int64_t *strides, int64_t count) {
    FOR_SIZE(bytes, choose_run, to, condition, a, b, strides, count);
}

SPECIALISED void move_indexed_run(int64_t bytes, bool gathers, void *slices, int64_t stride, void *table,
                                  const int64_t *offsets, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (gathers)
            store(bytes, slices, i * stride, load(bytes, table, offsets[i]));
        else
            store(bytes, table, offsets[i], load(bytes, slices, i * stride));
}

static void move_indexed(int64_t bytes, bool gathers, void *slices, int64_t stride, void *table, const int64_t *offsets,
                         int64_t count) {
    FOR_SIZE(bytes, move_indexed_run, gathers, slices, stride, table, offsets, count);
}

extern const arithmetic NAMED(arithmetic_f32), NAMED(arithmetic_f64), NAMED(arithmetic_i64);
extern const multiplier NAMED(multiplier_f32), NAMED(multiplier_f64), NAMED(multiplier_i64);

const instruction_set NAMED(routines) = {
    .arithmetic = {&NAMED(arithmetic_f32), &NAMED(arithmetic_f64), &NAMED(arithmetic_i64)},
    .multiplier = {&NAMED(multiplier_f32), &NAMED(multiplier_f64), &NAMED(multiplier_i64)},
    .widen = widen,
    .narrow = narrow,
    .move = move,
    .choose = choose,
    .move_indexed = move_indexed,
};
