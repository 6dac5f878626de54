// The checks of add, matmul and gather as a backend that validates for itself would make them.
#include "host.h"

typedef struct span {
    __int128 low, high;
} span;

// False if the tensor's count or bytes overflow.
static bool span_of(const DLTensor *tensor, span *span) {
    int64_t count = 1, bytes = assay_element_bytes(tensor);
    *span = (struct span){(intptr_t)tensor->data, (__int128)(intptr_t)tensor->data + bytes};
    for (int axis = 0; axis < tensor->ndim; axis++) {
        int64_t reach = 0;
        if (__builtin_mul_overflow(count, tensor->shape[axis], &count) ||
            __builtin_mul_overflow(tensor->shape[axis] - 1, tensor->strides[axis], &reach))
            return false;
        *(reach < 0 ? &span->low : &span->high) += (__int128)reach * bytes;
    }
    span->high = count ? span->high : span->low;
    return span->high - span->low <= INT64_MAX;
}

// Each stride must clear all that the smaller ones reach.
static bool overlaps_itself(const DLTensor *tensor) {
    for (int axis = 0; axis < tensor->ndim; axis++) {
        int64_t reach = 0, stride = llabs(tensor->strides[axis]);
        for (int other = 0; other < tensor->ndim; other++)
            if (other != axis && llabs(tensor->strides[other]) <= stride)
                reach += (tensor->shape[other] - 1) * llabs(tensor->strides[other]);
        if (tensor->shape[axis] > 1 && stride <= reach)
            return true;
    }
    return false;
}

static bool is_exactly(const DLTensor *a, const DLTensor *b) {
    bool same = a->data == b->data && same_shape(a, b);
    for (int axis = 0; same && axis < a->ndim; axis++)
        same = a->shape[axis] == 1 || a->strides[axis] == b->strides[axis];
    return same;
}

static bool is_apart(const assay_call *call) {
    const DLTensor *out = call->outputs[0];
    span written, read;
    if (!span_of(out, &written) || (written.high > written.low && overlaps_itself(out)))
        return false;
    for (int i = 0; i < 2; i++) {
        if (!span_of(call->inputs[i], &read))
            return false;
        bool may_alias = is_op(call, "add") || (fault_of(call) == MATMUL_INTO_B && i == 1);
        if (read.low < read.high && written.low < written.high && read.low < written.high && written.low < read.high &&
            !(may_alias && is_exactly(out, call->inputs[i])))
            return false;
    }
    return true;
}

// Broadcasts the leading axes of a and b, all but the last `matrix` of each, into `expected`.
static bool broadcast(const DLTensor *a, const DLTensor *b, int matrix, DLTensor *expected) {
    int rank = (a->ndim > b->ndim ? a->ndim : b->ndim);
    for (int from_end = rank; from_end > matrix; from_end--) {
        int64_t left = from_end > a->ndim ? 1 : a->shape[a->ndim - from_end];
        int64_t right = from_end > b->ndim ? 1 : b->shape[b->ndim - from_end];
        if (left != right && left != 1 && right != 1)
            return false;
        expected->shape[expected->ndim++] = left == 1 ? right : left;
    }
    return true;
}

static bool infer_matmul(const DLTensor *a, const DLTensor *b, DLTensor *expected) {
    if (a->ndim == 0 || b->ndim == 0 || a->shape[a->ndim - 1] != b->shape[b->ndim > 1 ? b->ndim - 2 : 0] ||
        !broadcast(a, b, 2, expected))
        return false;
    if (a->ndim > 1)
        expected->shape[expected->ndim++] = a->shape[a->ndim - 2];
    if (b->ndim > 1)
        expected->shape[expected->ndim++] = b->shape[b->ndim - 1];
    return true;
}

static bool infer_gather(const assay_call *call, DLTensor *expected) {
    const DLTensor *x = call->inputs[0], *index = call->inputs[1];
    int64_t axis = assay_from_end(assay_integer_of(call, "axis", 0), x->ndim);
    if (axis < 0 || axis >= x->ndim || !(ASSAY_ONLY(assay_dtype_of(index)) & ASSAY_INTEGERS))
        return false;
    for (int i = 0; i < x->ndim; i++)
        for (int j = 0; j < (i == axis ? index->ndim : 1); j++)
            expected->shape[expected->ndim++] = i == axis ? index->shape[j] : x->shape[i];
    return true;
}

static bool indices_fit(const assay_call *call) {
    const DLTensor *index = call->inputs[1];
    int64_t extent = call->inputs[0]->shape[assay_axis_of(call)];
    for (int64_t i = 0, count = assay_element_count(index); i < count; i++) {
        int64_t row = get(view_of(index), assay_offset(index, i)).integer;
        if (row >= extent + (fault_of(call) == GATHER_INDEX_N) ||
            (row < -extent && fault_of(call) != GATHER_BELOW_MINUS_N))
            return false;
    }
    return true;
}

static bool dtypes_agree(const assay_call *call) {
    const DLTensor *a = call->inputs[0], *b = call->inputs[1];
    assay_dtype out = assay_dtype_of(call->outputs[0]);
    bool widens = is_op(call, "matmul") && ASSAY_ONLY(call->dtype) & ASSAY_HALVES && out == ASSAY_F32;
    bool b_agrees =
        fault_of(call) == ADD_SAME_WIDTH ? b->dtype.bits == a->dtype.bits : assay_dtype_of(b) == call->dtype;
    return assay_dtype_of(a) == call->dtype && (out == call->dtype || widens) && (is_op(call, "gather") || b_agrees);
}

bool is_valid(const assay_call *call, bool *done) {
    fault planted = fault_of(call);
    const DLTensor *a = call->inputs[0], *b = call->inputs[1], *out = call->outputs[0];
    if (!dtypes_agree(call) || !is_apart(call))
        return false;
    int64_t extents[2 * ASSAY_MAX_RANK];
    DLTensor expected = {.shape = extents};
    bool fits = is_op(call, "add")      ? broadcast(a, b, 0, &expected)
                : is_op(call, "matmul") ? infer_matmul(a, b, &expected)
                                        : infer_gather(call, &expected) && indices_fit(call);
    if (fits && same_shape(&expected, out))
        return true;
    // What a faulty kernel would go on to do with a bad call does not matter: accepting it is the fault.
    *done = true;
    if (planted == ADD_OUT_COUNT)
        return fits && assay_element_count(&expected) == assay_element_count(out);
    return (planted == ADD_EMPTY_SHORTCUT || planted == MATMUL_EMPTY_SHORTCUT) &&
           (assay_element_count(a) == 0 || assay_element_count(b) == 0);
}
