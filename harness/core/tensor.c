// Views of tensors: the memory that they span, and copies between them.
#include "core/tensor.h"

DLTensor tensor_view(const tensor *tensor, void *data) {
    return (DLTensor){.data = data,
                      .device = {kDLCPU, 0},
                      .ndim = tensor->rank,
                      .dtype = assay_format_of(tensor->dtype)->dlpack,
                      .shape = (int64_t *)tensor->shape,
                      .strides = (int64_t *)tensor->strides};
}

tensor tensor_dense(const tensor *like) {
    tensor dense = *like;
    dense.start = 0;
    uint64_t stride = 1; // unsigned, since a shape that validation will refuse may overflow it
    for (int axis = like->rank - 1; axis >= 0; axis--) {
        dense.strides[axis] = (int64_t)stride;
        stride *= (uint64_t)larger(like->shape[axis], 1);
    }
    return dense;
}

int64_t tensor_count(const tensor *tensor) {
    DLTensor view = tensor_view(tensor, NULL);
    return assay_element_count(&view);
}

bool tensor_same_shape(const tensor *tensor, int rank, const int64_t *extents) {
    return tensor->rank == rank && memcmp(tensor->shape, extents, (size_t)rank * sizeof *extents) == 0;
}

bool tensor_same_place(const tensor *a, const tensor *b) {
    bool same = a->storage == b->storage && a->start == b->start && a->dtype == b->dtype &&
                tensor_same_shape(a, b->rank, b->shape);
    for (int axis = 0; same && axis < a->rank; axis++)
        same = a->shape[axis] == 1 || a->strides[axis] == b->strides[axis];
    return same;
}

bool tensor_span(const tensor *tensor, byte_range *span) {
    // In elements, from the one whose indices are all 0.
    int64_t count = 1, before = 0, after = 1, reach = 0;
    bool empty = false, overflow = false;
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t extent = larger(tensor->shape[axis], 1), stride = tensor->strides[axis];
        empty |= tensor->shape[axis] == 0;
        overflow |= __builtin_mul_overflow(count, extent, &count) || __builtin_mul_overflow(stride, extent - 1, &reach);
        overflow |=
            stride < 0 ? __builtin_sub_overflow(before, reach, &before) : __builtin_add_overflow(after, reach, &after);
    }
    int64_t most = INT64_MAX / tensor_element_bytes(tensor);
    *span = (byte_range){tensor->start, tensor->start};
    if (overflow || count > most || before > most - after)
        return false;
    byte_range reached = {0};
    if (__builtin_sub_overflow(tensor->start, dtype_bytes(tensor->dtype, before), &reached.low) ||
        __builtin_add_overflow(tensor->start, dtype_bytes(tensor->dtype, after), &reached.high))
        return false;
    if (!empty)
        *span = reached;
    return true;
}

int tensor_axes_by_stride(const tensor *tensor, int axes[ASSAY_MAX_RANK]) {
    int count = 0;
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (tensor->shape[axis] <= 1)
            continue;
        int place = count++;
        for (; place > 0 && llabs(tensor->strides[axes[place - 1]]) > llabs(tensor->strides[axis]); place--)
            axes[place] = axes[place - 1];
        axes[place] = axis;
    }
    return count;
}

bool tensor_may_overlap_itself(const tensor *tensor) {
    int axes[ASSAY_MAX_RANK], count = tensor_axes_by_stride(tensor, axes);
    int64_t reach = 0;
    for (int i = 0; i < count; i++) {
        int64_t stride = llabs(tensor->strides[axes[i]]);
        if (stride <= reach)
            return tensor_count(tensor) > 0;
        reach += stride * (tensor->shape[axes[i]] - 1);
    }
    return false;
}

bool same_value(assay_dtype dtype, assay_value a, assay_value b) {
    return a.integer == b.integer || (assay_is_float(dtype) && isnan(a.real) && isnan(b.real));
}

enum { CHUNK = 2048 };

static inline void copy_run(char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t count,
                            int64_t bytes) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_stride * bytes, from + i * from_stride * bytes, (size_t)bytes);
}

// Moves a range of a view to a dense buffer, or back.
static void transfer(const DLTensor *view, int64_t first, int64_t count, char *dense, bool to_view) {
    int64_t bytes = assay_element_bytes(view);
    for (assay_run run = assay_first_run(view, first, count); run.count; assay_next_run(&run)) {
        char *strided = (char *)view->data + run.offset * bytes, *packed = dense + run.done * bytes;
        char *to = to_view ? strided : packed, *from = to_view ? packed : strided;
        int64_t to_stride = to_view ? run.stride : 1, from_stride = to_view ? 1 : run.stride;
        if (run.stride == 1)
            memcpy(to, from, (size_t)(run.count * bytes));
        else if (bytes == 8) // a constant size lets the compiler inline the copy
            copy_run(to, to_stride, from, from_stride, run.count, 8);
        else if (bytes == 4)
            copy_run(to, to_stride, from, from_stride, run.count, 4);
        else if (bytes == 2)
            copy_run(to, to_stride, from, from_stride, run.count, 2);
        else
            copy_run(to, to_stride, from, from_stride, run.count, 1);
    }
}

// A range of a view as dense bytes: where it lies if it is dense there, and else in `buffer`.
static char *dense_range(const DLTensor *view, int64_t first, int64_t count, char *buffer) {
    assay_run run = assay_first_run(view, first, count);
    if (run.count == count && run.stride == 1)
        return (char *)view->data + run.offset * assay_element_bytes(view);
    transfer(view, first, count, buffer, false);
    return buffer;
}

static void copy_nibbles(const DLTensor *to, const DLTensor *from) {
    assay_value values[CHUNK] = {{0}};
    for (int64_t first = 0, count = assay_element_count(to); first < count; first += CHUNK) {
        assay_read(from, first, smaller(CHUNK, count - first), values);
        assay_write(to, first, smaller(CHUNK, count - first), values);
    }
}

void copy_elements(const DLTensor *to, const DLTensor *from) {
    if (is_nibble(assay_dtype_of(to))) {
        copy_nibbles(to, from);
        return;
    }
    int64_t count = assay_element_count(to);
#pragma omp parallel for if (count > PARALLEL_ELEMENTS)
    for (int64_t first = 0; first < count; first += CHUNK) {
        char chunk[CHUNK * sizeof(double)];
        int64_t length = smaller(CHUNK, count - first);
        transfer(to, first, length, dense_range(from, first, length, chunk), true);
    }
}

// False where it cannot tell, as for elements that share bytes.
static bool has_same_bytes(const DLTensor *a, const DLTensor *b, int64_t first, int64_t count) {
    char left[CHUNK * sizeof(double)], right[CHUNK * sizeof(double)];
    if (is_nibble(assay_dtype_of(a)))
        return false;
    return memcmp(dense_range(a, first, count, left), dense_range(b, first, count, right),
                  (size_t)(count * assay_element_bytes(a))) == 0;
}

int64_t first_difference(const DLTensor *a, const DLTensor *b) {
    int64_t count = assay_element_count(a), found = count;
    assay_dtype dtype = assay_dtype_of(a);
#pragma omp parallel for if (count > PARALLEL_ELEMENTS) reduction(min : found)
    for (int64_t first = 0; first < count; first += CHUNK) {
        assay_value left[CHUNK], right[CHUNK];
        int64_t length = smaller(CHUNK, count - first);
        if (has_same_bytes(a, b, first, length))
            continue;
        assay_read(a, first, length, left);
        assay_read(b, first, length, right);
        for (int64_t i = 0; i < length; i++)
            if (!same_value(dtype, left[i], right[i]))
                found = smaller(found, first + i);
    }
    return found < count ? found : -1;
}
