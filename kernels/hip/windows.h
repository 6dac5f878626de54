// A convolution's geometry in 32 bits, for the kernels that take only tensors of under 2^30 elements.
#ifndef KERNELS_HIP_WINDOWS_H
#define KERNELS_HIP_WINDOWS_H

#include "nest.h"

constexpr int64_t SHORT_LIMIT = 1 << 30;

struct short_division {
    int quotient, remainder;
};

// A `divisor` for dividends below 2^31, which takes three instructions.
struct short_divisor {
    int value;
    uint32_t multiplier;
    int shift;

    DEVICE short_division divide(int dividend) const {
        uint32_t high = uint64_t{multiplier} * static_cast<uint32_t>(dividend) >> 32;
        int quotient = (high + dividend) >> shift;
        return {quotient, dividend - quotient * value};
    }
};

inline short_divisor short_divisor_of(int64_t value) {
    divisor wide = divisor_of(value);
    return {static_cast<int>(wide.value), static_cast<uint32_t>((wide.multiplier >> 32) + 1), wide.shift};
}

struct short_axis {
    int input, output, window, stride, dilation, before;
};

inline short_axis short_axis_of(const window_axis &axis) {
    return {int(axis.input),  int(axis.output),   int(axis.window),
            int(axis.stride), int(axis.dilation), int(axis.before)};
}

// Of x or the output. In the weights, an image is a filter.
struct short_strides {
    int image, channel, y, x;

    // That of a place outside the tensor may wrap.
    DEVICE int offset(uint32_t at_image, uint32_t at_channel, uint32_t at_y, uint32_t at_x) const {
        return at_image * image + at_channel * channel + at_y * y + at_x * x;
    }
};

inline short_strides short_strides_of(const DLTensor *tensor) {
    auto stride = [&](int axis) { return tensor->shape[axis] == 1 ? 0 : static_cast<int>(tensor->strides[axis]); };
    return {stride(0), stride(1), stride(2), stride(3)};
}

// Whether the tensor has elements, and their count and offsets are below the limit.
inline bool is_short(const DLTensor *tensor) {
    int64_t span = 0, count = assay_element_count(tensor);
    for (int axis = 0; count > 0 && axis < tensor->ndim; axis++)
        span += (tensor->shape[axis] - 1) * std::abs(tensor->strides[axis]);
    return count > 0 && std::max(count, span) < SHORT_LIMIT;
}

// The coordinates are held lower, which leaves room for those of a tile that reaches past the output.
inline bool is_short_convolution(const assay_call *call, const conv_geometry &conv) {
    for (const window_axis &axis : {conv.h, conv.w})
        if (std::max({axis.before + axis.input + axis.after, axis.stride, axis.dilation}) >= SHORT_LIMIT >> 10)
            return false;
    return is_short(call->inputs[0]) && is_short(call->inputs[1]) && is_short(call->outputs[0]) &&
           (!call->inputs[2] || is_short(call->inputs[2]));
}

// Whether the channels are neighbours, and each run of `count` of them is aligned to its size.
inline bool has_channel_vectors(const DLTensor *tensor, int count) {
    short_strides strides = short_strides_of(tensor);
    return strides.channel == 1 && (strides.image | strides.y | strides.x) % count == 0 &&
           reinterpret_cast<uintptr_t>(tensor->data) % (count * assay_element_bytes(tensor)) == 0;
}

// With one channel and a few filters in each group, there is no matrix product to speak of.
inline bool is_depthwise(const assay_call *call, const conv_geometry &conv) {
    return conv.channels == 1 && conv.filters <= 4 && conv.groups > 1 && is_short_convolution(call, conv);
}

void launch_depthwise(const assay_call *call, const conv_geometry &conv);

#endif
