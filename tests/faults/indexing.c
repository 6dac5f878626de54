// gather, scatter and scatter_add.
#include "host.h"

// The elements of one slice: those of the axes after the indexed one.
static int64_t slice_length(const assay_call *call) {
    int64_t length = 1;
    for (int axis = assay_axis_of(call) + 1; axis < call->inputs[0]->ndim; axis++)
        length *= call->inputs[0]->shape[axis];
    return length;
}

void run_gather(const assay_call *call) {
    fault planted = fault_of(call);
    const DLTensor *index = call->inputs[1];
    index_geometry geometry = index_geometry_of(call->outputs[0], call->inputs[0], index, assay_axis_of(call));
    view out = view_of(call->outputs[0]), x = view_of(call->inputs[0]), indices = view_of(index);
    int64_t length = slice_length(call), entries = assay_element_count(index);
    int64_t wrap = planted == GATHER_WRAPS_BY_COUNT && assay_axis_of(call) > 0 ? entries : geometry.extent;
    if (planted == GATHER_NEGATIVE_I32 && indices.dtype == ASSAY_I32)
        wrap = 0;
    for (int64_t i = 0, count = assay_element_count(call->outputs[0]); i < count; i++) {
        int64_t entry = i / length % entries;
        if ((planted == GATHER_SLICE_TAIL && length > 64 && i % length >= length / 2 * 2) ||
            (planted == GATHER_INDEX_LIMIT && entry >= GRID_LIMIT))
            continue;
        int64_t at = planted == GATHER_INDEX_STEP && index->ndim > 1 ? entry : nest_offset(&geometry.nest, 2, i);
        int64_t row = assay_from_end(get(indices, at).integer, wrap), offset = row * geometry.stride;
        if (planted == GATHER_REWRITES_INDEX)
            put(indices, at, wrapped((uint64_t)row));
        if (planted == GATHER_INT_ROW)
            offset = (int32_t)offset;
        put(out, nest_offset(&geometry.nest, 0, i), get(x, nest_offset(&geometry.nest, 1, i) + offset));
    }
}

// Applies the updates to `table`, which is x in row-major order.
static void update(const assay_call *call, assay_value *table, const assay_value *original) {
    fault planted = fault_of(call);
    const DLTensor *index = call->inputs[1], *updates = call->inputs[2];
    view indices = view_of(index), values = view_of(updates);
    int64_t length = slice_length(call), entries = assay_element_count(index), count = assay_element_count(updates);
    int64_t extent = call->inputs[0]->shape[assay_axis_of(call)], previous = -1;
    bool adds = is_op(call, "scatter_add");
    for (int64_t i = 0; i < count; i++) {
        int64_t entry = i / length % entries, row = get(indices, assay_offset(index, entry)).integer;
        int64_t first = i / length / entries * extent * length + i % length;
        int64_t slot = first + assay_from_end(row, extent) * length;
        if ((planted == SCATTER_MINUS_N && row == -extent) ||
            (planted == SCATTER_ADD_IN_WAVE && count > 256 && slot == previous))
            continue;
        if (planted == SCATTER_ADD_BY_BLOCKS && entry > 0 && entry % 1024 == 0)
            table[slot] = original[slot];
        previous = slot;
        assay_value value = get(values, assay_offset(updates, i));
        if (adds)
            value = assay_is_float(call->dtype) ? real(table[slot].real + value.real)
                                                : wrapped((uint64_t)table[slot].integer + (uint64_t)value.integer);
        table[slot] = planted == SCATTER_ADD_IN_HALVES ? real(assay_round(ASSAY_BF16, value.real)) : value;
    }
}

// Writes the updates straight to an output that holds x, with the row's offset as an int.
static void scatter_by_ints(const assay_call *call) {
    const DLTensor *out = call->outputs[0], *index = call->inputs[1], *updates = call->inputs[2];
    index_geometry geometry = index_geometry_of(updates, out, index, assay_axis_of(call));
    for (int64_t i = 0, count = assay_element_count(updates); i < count; i++) {
        int64_t row = assay_from_end(get(view_of(index), nest_offset(&geometry.nest, 2, i)).integer, geometry.extent);
        put(view_of(out), nest_offset(&geometry.nest, 1, i) + (int32_t)(row * geometry.stride),
            get(view_of(updates), nest_offset(&geometry.nest, 0, i)));
    }
}

assay_status run_scatter(const assay_call *call, assay_error *error) {
    fault planted = fault_of(call);
    const DLTensor *out = call->outputs[0];
    DLTensor x = *call->inputs[0];
    int64_t count = assay_element_count(out);
    if (count == 0 || (planted == SCATTER_NO_INDICES && assay_element_count(call->inputs[1]) == 0))
        return ASSAY_OK;
    assay_value *table = calloc(2 * (size_t)count, sizeof *table);
    if (!table)
        return assay_fail(error, ASSAY_OUT_OF_MEMORY, "no memory for a copy of x");
    if (planted == SCATTER_COPY_FLAT && assay_is_contiguous(out))
        x.strides = out->strides;
    assay_read(&x, 0, count, table);
    memcpy(table + count, table, (size_t)count * sizeof *table);
    bool by_ints = planted == SCATTER_INT_ROW && assay_dtype_of(call->inputs[1]) == ASSAY_I32;
    if (!by_ints)
        update(call, table, table + count);
    assay_write(out, 0, count, table);
    if (by_ints)
        scatter_by_ints(call);
    free(table);
    return ASSAY_OK;
}
