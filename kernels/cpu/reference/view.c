// Other shapes for a tensor's memory, and reading through them.
#include "view.h"

int64_t count_after(const DLTensor *tensor, int axis) {
    int64_t count = 1;
    for (int later = axis + 1; later < tensor->ndim; later++)
        count *= tensor->shape[later];
    return count;
}

void start_view(view *into, const DLTensor *source) {
    into->tensor = *source;
    into->tensor.ndim = 0;
    into->tensor.shape = into->shape;
    into->tensor.strides = into->strides;
}

void append_axis(view *into, int64_t extent, int64_t stride) {
    into->shape[into->tensor.ndim] = extent;
    into->strides[into->tensor.ndim++] = stride;
}

void select_axes(view *into, const DLTensor *source, unsigned mask) {
    start_view(into, source);
    for (int axis = 0; axis < source->ndim; axis++)
        if (mask >> axis & 1)
            append_axis(into, source->shape[axis], source->strides[axis]);
}

void broadcast_axes(view *into, const DLTensor *source, int source_rank, const int64_t *shape, int rank) {
    start_view(into, source);
    for (int axis = 0; axis < rank; axis++) {
        int own = axis - (rank - source_rank);
        append_axis(into, shape[axis], own < 0 || source->shape[own] == 1 ? 0 : source->strides[own]);
    }
}

VECTORIZED static void load_neighbours(assay_dtype dtype, const void *data, int64_t offset, int64_t count,
                                       assay_value *restrict values) {
    assay_load(dtype, data, offset, 1, count, values);
}

void load_run(assay_dtype dtype, const void *data, int64_t offset, int64_t stride, int64_t count, assay_value *values) {
    if (stride == 1)
        load_neighbours(dtype, data, offset, count, values);
    else
        assay_load(dtype, data, offset, stride, count, values);
}

void load_at(const DLTensor *tensor, int64_t origin, int64_t first, int64_t count, assay_value *values) {
    assay_dtype dtype = assay_dtype_of(tensor);
    for (assay_run run = assay_first_run(tensor, first, count); run.count; assay_next_run(&run))
        load_run(dtype, tensor->data, origin + run.offset, run.stride, run.count, values + run.done);
}

void load_broadcast(const assay_call *call, int input, int64_t first, int64_t count, assay_value *values) {
    const DLTensor *source = call->inputs[input], *out = call->outputs[0];
    view whole;
    broadcast_axes(&whole, source, source->ndim, out->shape, out->ndim);
    load(&whole.tensor, first, count, values);
}
