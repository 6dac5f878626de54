// What the convolutions of halves offer to their table.
#ifndef KERNELS_CUDA_CONV_CONVOLUTIONS_H
#define KERNELS_CUDA_CONV_CONVOLUTIONS_H

#include "cuda/kernels.h"
#include "hip/windows.h"

run_step run_depthwise_conv2d, run_pointwise_conv2d, run_planar_conv2d, run_patch_conv2d, run_implicit_conv2d;
prepare_step prepare_depthwise_conv2d, prepare_pointwise_conv2d, prepare_planar_conv2d, prepare_patch_conv2d,
    prepare_implicit_conv2d;

// Whether it is one matrix product as it stands.
inline bool is_pointwise(const conv_geometry &conv) {
    auto is_plain = [](const window_axis &axis) {
        return axis.window == 1 && axis.stride == 1 && axis.input == axis.output;
    };
    return conv.groups == 1 && is_plain(conv.h) && is_plain(conv.w);
}

// Whether a channel's pixels are neighbours, and each eight of them are 16 aligned bytes.
inline bool has_pixel_vectors(const DLTensor *tensor) {
    short_strides strides = short_strides_of(tensor);
    loop_nest plane = nest_of_axes(tensor, 0b1100);
    return plane.rank == 1 && innermost_stride(plane, 0) == 1 &&
           (nest_count(&plane) | strides.image | strides.channel) % 8 == 0 &&
           reinterpret_cast<uintptr_t>(tensor->data) % sizeof(uint4) == 0;
}

#endif
