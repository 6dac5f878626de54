// Boxes of images, rows and columns: the pixels of a tile or a patch, or the tiles of an output.
#ifndef KERNELS_CUDA_CONV_BOXES_H
#define KERNELS_CUDA_CONV_BOXES_H

#include "hip/windows.h"

struct box_shape {
    short_divisor width, height;
    int count;

    struct place {
        int image, y, x;
    };
    DEVICE place locate(int index) const {
        short_division x = width.divide(index), y = height.divide(x.quotient);
        return {y.quotient, y.remainder, x.remainder};
    }
};

inline box_shape box_of(int64_t images, int64_t height, int64_t width) {
    return {short_divisor_of(width), short_divisor_of(height), static_cast<int>(images * height * width)};
}

// The size of the fewest equal parts that are no larger than `most`.
inline int64_t even_part(int64_t count, int64_t most) {
    return divide_up(count, divide_up(count, most));
}

// How many inputs lie under so many outputs.
inline int64_t reach_of(const short_axis &axis, int64_t outputs) {
    return (outputs - 1) * axis.stride + (axis.window - 1) * axis.dilation + 1;
}

// Starts as many blocks as the card holds at once. Each keeps one of the slabs, and shares its tiles with the others.
template <class Work>
assay_status launch_for_slabs(const assay_call *call, void (*kernel)(Work), const Work &work, int threads,
                              int shared_bytes, assay_error *error) {
    int resident = 1;
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel, threads, shared_bytes);
    int blocks = std::clamp<int>(resident * call->device->processors / work.slabs.value, 1, work.tiles.count);
    kernel<<<blocks * work.slabs.value, threads, shared_bytes, static_cast<cudaStream_t>(call->stream)>>>(work);
    return launch_status(call, error);
}

#endif
