// Reads and writes the elements of host tensors of any dtype and layout, for references and tools. The backends under
// test convert with code of their own, so that a fault here cannot cancel itself.
#ifndef ASSAY_ELEMENT_H
#define ASSAY_ELEMENT_H

#include <assay/plugin.h>
#include <math.h>

static inline bool assay_is_float(assay_dtype dtype) {
    return assay_format_of(dtype)->digits > 0;
}

static inline uint64_t assay_bits_of(double real) {
    assay_value value = {real};
    return (uint64_t)value.integer;
}

// 2^exponent, for exponents of normal doubles.
static inline double assay_power_of_two(int exponent) {
    assay_value value;
    value.integer = (int64_t)(exponent + 1023) << 52;
    return value.real;
}

// The exponent of the binade that holds `real`, with the subnormals counted to the lowest one.
static inline int assay_exponent(const assay_format *format, double real) {
    int exponent = (int)(assay_bits_of(real) >> 52 & 0x7ff) - 1023;
    return exponent < format->min_exponent ? format->min_exponent : exponent;
}

static inline bool assay_is_fnuz(assay_dtype dtype) {
    return dtype == ASSAY_E4M3FNUZ || dtype == ASSAY_E5M2FNUZ;
}

// Rounds to a float dtype, to nearest with ties to even, in one step. A dtype that has no infinity overflows to NaN,
// and e2m1, which has neither, saturates. e8m0 has no sign, and its least value stands for all below.
static inline double assay_round(assay_dtype dtype, double real) {
    if (dtype == ASSAY_F64 || dtype == ASSAY_F32)
        return dtype == ASSAY_F32 ? (double)(float)real : real;
    const assay_format *format = assay_format_of(dtype);
    double magnitude = fabs(real);
    if (magnitude < 2 * format->highest) {
        // The last digit of this sum is worth one ulp of the format, so the addition does the rounding.
        double shifter = assay_power_of_two(assay_exponent(format, real) + 53 - format->digits);
        magnitude = (magnitude + shifter) - shifter;
    }
    if (dtype == ASSAY_E2M1)
        return copysign(fmin(magnitude, format->highest), real);
    if (magnitude > format->highest)
        magnitude = dtype == ASSAY_E4M3 || dtype > ASSAY_E5M2 ? NAN : INFINITY;
    if (dtype == ASSAY_E8M0)
        return magnitude == 0 ? format->lowest : magnitude;
    return assay_is_fnuz(dtype) && magnitude == 0 ? 0 : copysign(magnitude, real);
}

// The value of a float of 16 bits or fewer.
static inline double assay_decode(assay_dtype dtype, unsigned bits) {
    const assay_format *format = assay_format_of(dtype);
    if (dtype == ASSAY_E8M0)
        return (bits & 0xff) == 0xff ? NAN : assay_power_of_two((int)(bits & 0xff) - 127);
    if (assay_is_fnuz(dtype) && (bits & 0xff) == 0x80)
        return NAN;
    unsigned sign = 1U << (format->dlpack.bits - 1), hidden = 1U << (format->digits - 1);
    unsigned fraction = bits & (hidden - 1), field = (bits & (sign - 1)) >> (format->digits - 1);
    int exponent = format->min_exponent + (field ? (int)field - 1 : 0);
    double magnitude = (field ? hidden + fraction : fraction) * assay_power_of_two(exponent + 1 - format->digits);
    if (magnitude > format->highest)
        magnitude = fraction ? NAN : INFINITY;
    return copysign(magnitude, 1 - (double)(bits & sign));
}

static inline unsigned assay_encode(assay_dtype dtype, double real) {
    const assay_format *format = assay_format_of(dtype);
    unsigned sign = 1U << (format->dlpack.bits - 1), hidden = 1U << (format->digits - 1);
    double magnitude = fabs(assay_round(dtype, real));
    if (dtype == ASSAY_E8M0)
        return isnan(magnitude) ? 0xff : (unsigned)(assay_exponent(format, magnitude) + 127);
    if (assay_is_fnuz(dtype) && !(magnitude > 0))
        return isnan(magnitude) ? sign : 0;
    unsigned bits = isnan(magnitude) ? sign - 1 : sign - hidden;
    if (magnitude <= format->highest) {
        int exponent = assay_exponent(format, magnitude);
        bits = (unsigned)(exponent - format->min_exponent) * hidden +
               (unsigned)(magnitude * assay_power_of_two(format->digits - 1 - exponent));
    }
    return bits | (unsigned)(assay_bits_of(real) >> 63) * sign;
}

// assay_decode for f16 and bf16, several times as fast: it moves the fields into an f32's bits, and vectorises.
static inline double assay_decode_half(assay_dtype dtype, unsigned bits) {
    const assay_format *format = assay_format_of(dtype);
    int32_t code = (int32_t)(bits & 0x7fff), hidden = 1 << (format->digits - 1), infinity = 0x8000 - hidden;
    union {
        float real;
        uint32_t bits;
    } single = {(float)code * 0x1p-24F}; // which is the value of a subnormal f16
    uint32_t moved = (uint32_t)((code << (24 - format->digits)) + ((126 + format->min_exponent) << 23));
    single.bits = dtype == ASSAY_F16 && code < hidden ? single.bits : moved;
    single.bits = code == infinity ? 0x7f800000 : single.bits;
    single.bits = code > infinity ? 0x7fc00000 : single.bits;
    single.bits |= (bits & 0x8000) << 16;
    return single.real;
}

// assay_encode for f16 and bf16, with a short way for normal numbers.
static inline unsigned assay_encode_half(assay_dtype dtype, double real) {
    const assay_format *format = assay_format_of(dtype);
    uint64_t bits = assay_bits_of(real), magnitude = bits << 1 >> 1;
    if (magnitude < assay_bits_of(assay_power_of_two(format->min_exponent)) ||
        magnitude > assay_bits_of(format->highest))
        return assay_encode(dtype, real);
    int dropped = 53 - format->digits;
    uint64_t rebias = (uint64_t)(1022 + format->min_exponent) << 52;
    uint64_t to_nearest_even = (UINT64_C(1) << (dropped - 1)) - 1 + (magnitude >> dropped & 1);
    return (unsigned)((magnitude - rebias + to_nearest_even) >> dropped | bits >> 63 << 15);
}

static inline assay_value assay_load_nibble(assay_dtype dtype, const void *data, int64_t offset) {
    unsigned bits = ((const uint8_t *)data)[offset / 2] >> offset % 2 * 4 & 0xf;
    assay_value value;
    if (dtype == ASSAY_E2M1)
        value.real = assay_decode(ASSAY_E2M1, bits);
    else
        value.integer = dtype == ASSAY_I4 ? (int64_t)(bits ^ 8) - 8 : (int64_t)bits;
    return value;
}

// It rewrites the whole byte, so two threads must not store the two elements of one.
static inline void assay_store_nibble(assay_dtype dtype, void *data, int64_t offset, assay_value value) {
    unsigned bits = dtype == ASSAY_E2M1 ? assay_encode(ASSAY_E2M1, value.real) : (unsigned)value.integer & 0xf;
    uint8_t *byte = (uint8_t *)data + offset / 2;
    *byte = (uint8_t)(offset % 2 ? (*byte & 0xf) | bits << 4 : (*byte & 0xf0) | bits);
}

#define ASSAY_EACH(type, statement)                                                                                    \
    for (int64_t i = 0; i < count; i++) {                                                                              \
        type *element = (type *)data + offset + i * stride;                                                            \
        statement;                                                                                                     \
    }                                                                                                                  \
    break

// Widens `count` elements, the first at data[offset] and the others `stride` apart.
static inline void assay_load(assay_dtype dtype, const void *data, int64_t offset, int64_t stride, int64_t count,
                              assay_value *values) {
    switch (dtype) {
    case ASSAY_F64:
        ASSAY_EACH(const double, values[i].real = *element);
    case ASSAY_F32:
        ASSAY_EACH(const float, values[i].real = *element);
    case ASSAY_F16:
        ASSAY_EACH(const uint16_t, values[i].real = assay_decode_half(ASSAY_F16, *element));
    case ASSAY_BF16:
        ASSAY_EACH(const uint16_t, values[i].real = assay_decode_half(ASSAY_BF16, *element));
    case ASSAY_I32:
        ASSAY_EACH(const int32_t, values[i].integer = *element);
    case ASSAY_I64:
        ASSAY_EACH(const int64_t, values[i].integer = *element);
    case ASSAY_I8:
        ASSAY_EACH(const uint8_t, values[i].integer = (*element ^ 0x80) - 0x80);
    case ASSAY_BOOL:
    case ASSAY_U8:
        ASSAY_EACH(const uint8_t, values[i].integer = *element);
    case ASSAY_E2M1:
    case ASSAY_I4:
    case ASSAY_U4:
        for (int64_t i = 0; i < count; i++)
            values[i] = assay_load_nibble(dtype, data, offset + i * stride);
        break;
    default:
        ASSAY_EACH(const uint8_t, values[i].real = assay_decode(dtype, *element));
    }
}

// The reverse of assay_load. Floats are rounded and integers wrap.
static inline void assay_store(assay_dtype dtype, void *data, int64_t offset, int64_t stride, int64_t count,
                               const assay_value *values) {
    switch (dtype) {
    case ASSAY_F64:
        ASSAY_EACH(double, *element = values[i].real);
    case ASSAY_F32:
        ASSAY_EACH(float, *element = (float)values[i].real);
    case ASSAY_F16:
        ASSAY_EACH(uint16_t, *element = (uint16_t)assay_encode_half(ASSAY_F16, values[i].real));
    case ASSAY_BF16:
        ASSAY_EACH(uint16_t, *element = (uint16_t)assay_encode_half(ASSAY_BF16, values[i].real));
    case ASSAY_I32:
        ASSAY_EACH(uint32_t, *element = (uint32_t)values[i].integer);
    case ASSAY_I64:
        ASSAY_EACH(int64_t, *element = values[i].integer);
    case ASSAY_BOOL:
    case ASSAY_I8:
    case ASSAY_U8:
        ASSAY_EACH(uint8_t, *element = (uint8_t)values[i].integer);
    case ASSAY_E2M1:
    case ASSAY_I4:
    case ASSAY_U4:
        for (int64_t i = 0; i < count; i++)
            assay_store_nibble(dtype, data, offset + i * stride, values[i]);
        break;
    default:
        ASSAY_EACH(uint8_t, *element = (uint8_t)assay_encode(dtype, values[i].real));
    }
}

#undef ASSAY_EACH

// Walks a row-major range of a tensor in runs of evenly spaced elements:
//     for (assay_run run = assay_first_run(tensor, first, count); run.count; assay_next_run(&run))
typedef struct assay_run {
    int64_t offset, stride, count; // where the run lies in the tensor's data
    int64_t done;                  // elements of the range before this run
    const DLTensor *tensor;
    int64_t first, total, length; // the range, and the length of a whole run
} assay_run;

// Where the element with a row-major index lies in the tensor's data.
static inline int64_t assay_offset(const DLTensor *tensor, int64_t index) {
    int64_t offset = 0;
    for (int axis = tensor->ndim - 1; axis >= 0 && index > 0; axis--) {
        offset += index % tensor->shape[axis] * tensor->strides[axis];
        index /= tensor->shape[axis];
    }
    return offset;
}

static inline void assay_next_run(assay_run *run) {
    run->done += run->count;
    run->count = run->total - run->done;
    if (run->count == 0)
        return;
    int64_t index = run->first + run->done, rest = run->length - index % run->length;
    run->offset = assay_offset(run->tensor, index);
    run->count = rest < run->count ? rest : run->count;
}

static inline assay_run assay_first_run(const DLTensor *tensor, int64_t first, int64_t count) {
    assay_run run = {0, 1, 0, 0, tensor, first, count, 1};
    for (int axis = tensor->ndim - 1; axis >= 0; axis--) {
        if (run.length == 1)
            run.stride = tensor->strides[axis];
        else if (tensor->shape[axis] != 1 && tensor->strides[axis] != run.length * run.stride)
            break;
        run.length *= tensor->shape[axis];
    }
    assay_next_run(&run);
    return run;
}

// Widens the elements with the row-major indices from `first` on.
static inline void assay_read(const DLTensor *tensor, int64_t first, int64_t count, assay_value *values) {
    assay_dtype dtype = assay_dtype_of(tensor);
    for (assay_run run = assay_first_run(tensor, first, count); run.count; assay_next_run(&run))
        assay_load(dtype, tensor->data, run.offset, run.stride, run.count, values + run.done);
}

static inline void assay_write(const DLTensor *tensor, int64_t first, int64_t count, const assay_value *values) {
    assay_dtype dtype = assay_dtype_of(tensor);
    for (assay_run run = assay_first_run(tensor, first, count); run.count; assay_next_run(&run))
        assay_store(dtype, tensor->data, run.offset, run.stride, run.count, values + run.done);
}

#endif
