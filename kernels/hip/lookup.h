// How gather and the scatters find the rows that an index names, and sweep over the slices.
#ifndef KERNELS_HIP_LOOKUP_H
#define KERNELS_HIP_LOOKUP_H

#include "sweep.h"
#include "view.h"

// The operands of a sweep. PLACE counts the entries of the index in row-major order.
enum { TO, FROM, INDEX, PLACE };

struct lookup {
    const void *index;
    bool is_i64;
    int64_t extent, stride; // of the table's indexed axis

    DEVICE int64_t row(int64_t offset) const {
        int64_t row =
            is_i64 ? static_cast<const int64_t *>(index)[offset] : static_cast<const int32_t *>(index)[offset];
        return row < 0 ? row + extent : row;
    }
};

inline lookup lookup_of(const assay_call *call, const view &table) {
    int axis = assay_axis_of(call);
    return {call->inputs[1]->data, assay_element_bytes(call->inputs[1]) == 8, table.shape[axis], table.strides[axis]};
}

// Visits `slices`, which is the operand TO or FROM, in its memory order. The table is the other one.
template <int operands, int width>
sweep<operands, width> indexed_sweep(const assay_call *call, const view &slices, int side, const view &table) {
    const DLTensor *index = call->inputs[1];
    view places = contiguous_view(nullptr, ASSAY_I64, index);
    int axis = assay_axis_of(call);
    loop_nest nest = nest_empty();
    for (int i = 0; i < slices.rank; i++) {
        int64_t stride[NEST_OPERANDS] = {};
        stride[side] = slices.strides[i];
        if (i >= axis && i < axis + index->ndim) {
            stride[INDEX] = index->strides[i - axis];
            stride[PLACE] = places.strides[i - axis];
        } else {
            stride[TO + FROM - side] = table.strides[i < axis ? i : i - index->ndim + 1];
        }
        nest_push(&nest, slices.shape[i], stride);
    }
    nest = nest_in_memory_order(&nest, side);
    const view &to = side == TO ? slices : table;
    return sweep_of<operands, width>(nest, to.data, to.element_bytes(), innermost_stride(nest, PLACE) != 0);
}

inline void copy_unless_in_place(const assay_call *call) {
    if (call->outputs[0]->data != call->inputs[0]->data)
        copy_view(call->stream, view_of(call->outputs[0]), view_of(call->inputs[0]));
}

#endif
