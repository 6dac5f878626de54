// Loop nests in 32 bits. In 64 a thread spends some 150 instructions to find its packs, which on elements of 16 bits is
// as much as their arithmetic may take. `Index` is int for a nest that is small, and else int64_t.
#ifndef KERNELS_HIP_SMALL_NEST_H
#define KERNELS_HIP_SMALL_NEST_H

#include "nest.h"

// It leaves room for the sum of two such numbers.
constexpr int64_t SMALL_LIMIT = 1 << 30;

// Whether every visit and offset is below the limit, also for a thread that is some packs past the end of a line.
inline bool is_small(const loop_nest &nest) {
    constexpr int OVERRUN = 512;
    for (int operand = 0; operand < NEST_OPERANDS; operand++) {
        double reach = OVERRUN * fabs(static_cast<double>(innermost_stride(nest, operand)));
        for (int loop = 0; loop < nest.rank; loop++)
            reach += static_cast<double>(nest.extent[loop]) * fabs(static_cast<double>(nest.stride[operand][loop]));
        if (reach >= SMALL_LIMIT)
            return false;
    }
    return nest_count(&nest) < SMALL_LIMIT;
}

// Whether all of an operand's lines, which run along one of the loops, start on the boundary of a pack.
inline bool has_aligned_lines(const loop_nest &nest, int operand, int along, const void *data, int64_t element_bytes,
                              int width) {
    bool is_aligned = reinterpret_cast<uintptr_t>(data) / element_bytes % width == 0;
    for (int loop = 0; loop < nest.rank; loop++)
        is_aligned = is_aligned && (loop == along || nest.stride[operand][loop] % width == 0);
    return is_aligned;
}

struct small_division {
    int quotient, remainder;
};

// The top half of the multiplier, rounded up, serves dividends below 2^31.
DEVICE small_division divide(const divisor &by, int dividend) {
    uint32_t multiplier = static_cast<uint32_t>(by.multiplier >> 32) + 1, whole = dividend;
    int quotient = (high_product(whole, multiplier) + whole) >> by.shift;
    return {quotient, dividend - quotient * static_cast<int>(by.value)};
}

DEVICE division divide(const divisor &by, int64_t dividend) {
    return by.divide(dividend);
}

template <int operands> struct small_offsets { int of[operands]; };

template <int operands> DEVICE small_offsets<operands> locate(const device_nest<operands> &nest, int visit) {
    small_offsets<operands> offset = {};
#pragma unroll 1
    for (int loop = 0; loop < nest.inner_loops; loop++) {
        small_division split = divide(nest.extent[loop], visit);
#pragma unroll
        for (int operand = 0; operand < operands; operand++)
            offset.of[operand] += split.remainder * static_cast<int>(nest.stride[loop][operand]);
        visit = split.quotient;
    }
#pragma unroll
    for (int operand = 0; operand < operands; operand++)
        offset.of[operand] += visit * static_cast<int>(nest.outer_stride[operand]);
    return offset;
}

template <int operands> DEVICE offsets<operands> locate(const device_nest<operands> &nest, int64_t visit) {
    return nest.locate(visit);
}

DEVICE int at_most(int width, int left) {
    return smaller(width, not_negative(left));
}

#endif
