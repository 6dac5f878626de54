// The ops that move slices by an index tensor: gather, scatter and scatter_add.
#include "ops/ops.h"

static assay_status infer_gather(const assay_call *call, assay_shape *out, assay_error *error) {
    const DLTensor *x = call->inputs[0], *index = call->inputs[1];
    TRY(require_axis(assay_integer_of(call, "axis", 0), x->ndim, ASSAY_DIMENSION_CONSTRAINT_VIOLATED, error));
    int axis = assay_axis_of(call), rank = x->ndim - 1 + index->ndim;
    if (rank > ASSAY_MAX_RANK)
        return assay_refuse(error, ASSAY_DIMENSION_CONSTRAINT_VIOLATED, "slices of rank 8 at most",
                            "an index of lower rank", "they would have rank %d", rank);
    out->rank = rank;
    for (int i = 0; i < rank; i++)
        out->extent[i] = i < axis                 ? x->shape[i]
                         : i < axis + index->ndim ? index->shape[i - axis]
                                                  : x->shape[i - index->ndim + 1];
    return ASSAY_OK;
}

static assay_status infer_scatter(const assay_call *call, assay_shape *out, assay_error *error) {
    TRY(infer_gather(call, out, error));
    TRY(require_shape("updates", call->inputs[2], out, ASSAY_DIMENSION_CONSTRAINT_VIOLATED, error));
    shape_like(out, call->inputs[0]);
    return ASSAY_OK;
}

static double bytes_of(const DLTensor *operand) {
    return (double)assay_element_count(operand) * (double)assay_element_bytes(operand);
}

// Only the slices that the index names are read, and none need be read twice.
static void cost_of_gather(const assay_call *call, double *bytes, double *flops) {
    *bytes = fmin(*bytes, bytes_of(call->inputs[1]) + 2 * bytes_of(call->outputs[0]));
    *flops = 0;
}

// In place, x need not be copied.
static void cost_of_scatter(const assay_call *call, double *bytes, double *flops) {
    if (call->outputs[0]->data == call->inputs[0]->data)
        *bytes = fmin(*bytes, bytes_of(call->inputs[1]) + 2 * bytes_of(call->inputs[2]));
    *flops = 0;
}

static void cost_of_scatter_add(const assay_call *call, double *bytes, double *flops) {
    cost_of_scatter(call, bytes, flops);
    *flops = (double)assay_element_count(call->inputs[2]);
}

#define INDEX                                                                                                          \
    { .name = "index", .roles = ASSAY_INDICES, .dtypes = ASSAY_INTEGERS, .dtype = ASSAY_I64 }
#define AXIS                                                                                                           \
    {                                                                                                                  \
        { .name = "axis", .syntax = ASSAY_INTEGER, .fallback = "0" }                                                   \
    }
#define SCATTER(op_name)                                                                                               \
    OP(op_name, "indexing"), .inputs = {{.name = "x", .roles = ASSAY_IN_PLACE}, INDEX, {.name = "updates"}},           \
                             .attributes = AXIS, .infer = infer_scatter, .example = "x=16x16 index=16 updates=16x16"

static const assay_op ops[] = {
    {
        OP("gather", "indexing"),
        .synonym = "take",
        .inputs = {{.name = "x"}, INDEX},
        .attributes = AXIS,
        .dtypes = ASSAY_EVERY_DTYPE,
        .infer = infer_gather,
        .cost = cost_of_gather,
        .fills = ASSAY_FILL_SIGNED | ASSAY_FILL_SPECIAL,
        .example = "x=16x16 index=16",
    },
    {
        SCATTER("scatter"),
        .dtypes = ASSAY_EVERY_DTYPE,
        .cost = cost_of_scatter,
        .fills = ASSAY_FILL_SIGNED | ASSAY_FILL_SPECIAL,
    },
    {
        SCATTER("scatter_add"),
        .dtypes = ASSAY_NUMBERS,
        .cost = cost_of_scatter_add,
        .accuracy = ASSAY_SUM,
        .fills = ASSAY_FILL_SIGNED | ASSAY_FILL_INTEGERS | ASSAY_FILL_TIES | ASSAY_FILL_SPECIAL,
    },
};

const op_table indexing_ops = {ops, ASSAY_COUNT(ops)};
