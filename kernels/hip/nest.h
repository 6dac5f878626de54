// Loop nests on the device: from the number of a visit to each operand's offset, in 64 bits and with no division.
#ifndef KERNELS_HIP_NEST_H
#define KERNELS_HIP_NEST_H

#include "common/geometry.h"
#include "number.h"

#include <algorithm>

constexpr int BLOCK = 256;

inline int64_t divide_up(int64_t count, int64_t unit) {
    return (count + unit - 1) / unit;
}

// AMD allows fewer than 2^32 threads on an axis. The emulator's limit is so low that small cases pass it.
#ifdef GPU_EMULATED
#define MOST_BLOCKS 5
#else
#define MOST_BLOCKS (1 << 20)
#endif

// Grids have one axis, and kernels loop over the blocks that it lacks.
inline dim3 grid_of(int64_t blocks) {
    return dim3(static_cast<unsigned>(std::clamp<int64_t>(blocks, 1, MOST_BLOCKS)));
}

DEVICE int64_t thread_in_grid() {
    return int64_t{blockIdx.x} * BLOCK + threadIdx.x;
}

DEVICE int64_t threads_in_grid() {
    return int64_t{gridDim.x} * BLOCK;
}

// How many of `width` elements there are when `left` remain.
DEVICE int at_most(int width, int64_t left) {
    return left < 0 ? 0 : left < width ? static_cast<int>(left) : width;
}

struct division {
    int64_t quotient, remainder;
};

// Division by a fixed number, as a multiplication by its reciprocal rounded up to 65 bits.
struct divisor {
    int64_t value;
    uint64_t multiplier; // without its leading one
    int shift;

    DEVICE division divide(int64_t dividend) const {
        int64_t quotient = (__umul64hi(dividend, multiplier) + dividend) >> shift;
        return {quotient, dividend - quotient * value};
    }
};

// An empty loop has no visits to divide, so 0 counts as 1.
inline divisor divisor_of(int64_t value) {
    uint64_t positive = std::max<int64_t>(value, 1);
    int shift = positive == 1 ? 0 : 64 - __builtin_clzll(positive - 1);
    __uint128_t excess = (uint64_t{1} << shift) - positive;
    return {static_cast<int64_t>(positive), static_cast<uint64_t>((excess << 64) / positive + 1), shift};
}

template <int operands> struct offsets { int64_t of[operands]; };

// A loop_nest for its first few operands, innermost loop first.
template <int operands> struct device_nest {
    int inner_loops; // all but the outermost, which needs no division
    int64_t count;
    int64_t outer_stride[operands];
    divisor extent[ASSAY_MAX_RANK - 1];
    int64_t stride[ASSAY_MAX_RANK - 1][operands];

    DEVICE offsets<operands> locate(int64_t visit) const {
        offsets<operands> offset = {};
#pragma unroll 1
        for (int loop = 0; loop < inner_loops; loop++) {
            division split = extent[loop].divide(visit);
#pragma unroll
            for (int operand = 0; operand < operands; operand++)
                offset.of[operand] += split.remainder * stride[loop][operand];
            visit = split.quotient;
        }
#pragma unroll
        for (int operand = 0; operand < operands; operand++)
            offset.of[operand] += visit * outer_stride[operand];
        return offset;
    }
};

template <int operands> device_nest<operands> device_nest_of(const loop_nest &nest) {
    device_nest<operands> made = {std::max(nest.rank - 1, 0), nest_count(&nest)};
    for (int loop = 0; loop < made.inner_loops; loop++)
        made.extent[loop] = divisor_of(nest.extent[nest.rank - 1 - loop]);
    for (int operand = 0; nest.rank > 0 && operand < operands; operand++) {
        made.outer_stride[operand] = nest.stride[operand][0];
        for (int loop = 0; loop < made.inner_loops; loop++)
            made.stride[loop][operand] = nest.stride[operand][nest.rank - 1 - loop];
    }
    return made;
}

inline int64_t innermost_extent(const loop_nest &nest) {
    return nest.rank ? nest.extent[nest.rank - 1] : 1;
}

inline int64_t innermost_stride(const loop_nest &nest, int operand) {
    return nest.rank ? nest.stride[operand][nest.rank - 1] : 0;
}

// The loops over some axes of a tensor, in logical order.
inline loop_nest nest_of_axes(const DLTensor *tensor, unsigned axes = ~0U) {
    loop_nest nest = nest_empty();
    for (int axis = 0; axis < tensor->ndim; axis++) {
        int64_t stride[NEST_OPERANDS] = {tensor->strides[axis]};
        if (axes >> axis & 1)
            nest_push(&nest, tensor->shape[axis], stride);
    }
    return nest;
}

#endif
