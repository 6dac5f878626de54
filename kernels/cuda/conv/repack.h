// Copies the x or the weights of a convolution to the layout that the copy engine needs.
#ifndef KERNELS_CUDA_CONV_REPACK_H
#define KERNELS_CUDA_CONV_REPACK_H

#include "hip/windows.h"

// Four axes of halves. In the weights, an image is a filter.
struct image_tensor {
    const void *data;
    int64_t images, channels, height, width;
    short_strides strides;
};

inline image_tensor image_tensor_of(const DLTensor *tensor) {
    const int64_t *shape = tensor->shape;
    return {tensor->data, shape[0], shape[1], shape[2], shape[3], short_strides_of(tensor)};
}

struct repacking {
    const uint16_t *from;
    uint4 *to;
    short_strides strides;
    int pixels, group_channels, vectors, blocks;
    short_divisor width, height, group_vectors, slabs;
};

// Gathers up to two copies, which are then made by one launch.
struct repacker {
    char *workspace; // NULL if the bytes are only counted
    size_t bytes = 0;
    repacking copies[2] = {};
    int count = 0;

    // Puts a copy in the tensor's place. Its channels come last, and each group of them is filled up with zeros to a
    // multiple of 16, the terms of one instruction. It is false if the copy would be too large.
    bool replace(image_tensor *tensor, int64_t groups);
    void launch_copies(void *stream) const;
};

#endif
