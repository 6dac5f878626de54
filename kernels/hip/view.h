// Tensors by value, which the host can cut and rearrange, and the two copies that many ops are made of.
#ifndef KERNELS_HIP_VIEW_H
#define KERNELS_HIP_VIEW_H

#include "common/geometry.h"

struct view {
    char *data;
    assay_dtype dtype;
    int rank;
    int64_t shape[ASSAY_MAX_RANK], strides[ASSAY_MAX_RANK];

    int64_t element_bytes() const { return assay_format_of(dtype)->dlpack.bits / 8; }

    view slice(int axis, int64_t first, int64_t count) const {
        view part = *this;
        part.data += first * strides[axis] * element_bytes();
        part.shape[axis] = count;
        return part;
    }
};

inline view view_of(const DLTensor *tensor) {
    view made = {static_cast<char *>(tensor->data), assay_dtype_of(tensor), tensor->ndim};
    for (int axis = 0; axis < made.rank; axis++) {
        made.shape[axis] = tensor->shape[axis];
        made.strides[axis] = tensor->strides[axis];
    }
    return made;
}

// Row-major memory with the shape of `model`.
inline view contiguous_view(void *data, assay_dtype dtype, const DLTensor *model) {
    view made = view_of(model);
    made.data = static_cast<char *>(data);
    made.dtype = dtype;
    for (int axis = made.rank - 1; axis >= 0; axis--)
        made.strides[axis] = axis == made.rank - 1 ? 1 : made.strides[axis + 1] * made.shape[axis + 1];
    return made;
}

// The loops over two views of one shape, in the memory order of the first.
inline loop_nest nest_of_views(const view &to, const view &from) {
    loop_nest nest = nest_empty();
    for (int axis = 0; axis < to.rank; axis++) {
        int64_t stride[NEST_OPERANDS] = {to.strides[axis], from.strides[axis]};
        nest_push(&nest, to.shape[axis], stride);
    }
    return nest_in_memory_order(&nest, 0);
}

// These enqueue their work on the stream.
void copy_view(void *stream, const view &to, const view &from);
// Copies, and gives true, if the views are contiguous along different axes and both of those are long.
bool copy_transposed(void *stream, const view &to, const view &from);
void cast_view(void *stream, const view &to, const view &from);
void fill_view(void *stream, const view &to, double value);

#endif
