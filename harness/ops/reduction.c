// The ops that combine the elements of a row: reductions, softmax and layernorm.
#include "ops/ops.h"

static void complete_axes(const assay_call *call, assay_attribute *axes) {
    if (axes->name)
        return;
    axes->name = "axes";
    axes->count = call->inputs[0]->ndim;
    for (int i = 0; i < axes->count; i++)
        axes->integers[i] = i;
}

static assay_status infer_reduction(const assay_call *call, assay_shape *out, assay_error *error) {
    const DLTensor *x = call->inputs[0];
    const assay_attribute *axes = call->attributes[0]; // `axes`, or argmax's `axis`
    unsigned reduced = 0;
    for (int i = 0; i < axes->count; i++) {
        TRY(require_axis(axes->integers[i], x->ndim, ASSAY_REDUCTION_AXIS_INVALID, error));
        int64_t axis = assay_from_end(axes->integers[i], x->ndim);
        if (reduced >> axis & 1)
            return assay_refuse(error, ASSAY_REDUCTION_AXIS_INVALID, "axes that differ", "naming each axis once",
                                "axis %" PRId64 " is repeated", axis);
        reduced |= 1U << axis;
    }
    for (int axis = 0; axis < x->ndim; axis++)
        if (!(reduced >> axis & 1))
            out->extent[out->rank++] = x->shape[axis];
        else if (assay_integer_of(call, "keepdims", 0))
            out->extent[out->rank++] = 1;
    return ASSAY_OK;
}

static assay_status infer_extreme(const assay_call *call, assay_shape *out, assay_error *error) {
    TRY(infer_reduction(call, out, error));
    for (int axis = 0; axis < call->inputs[0]->ndim; axis++)
        if (assay_axes_of(call) >> axis & 1 && call->inputs[0]->shape[axis] == 0)
            return assay_refuse(error, ASSAY_REDUCTION_AXIS_INVALID, "at least one element to choose from",
                                "an axis that is not empty", "axis %d is empty", axis);
    return ASSAY_OK;
}

static assay_status infer_argmax(const assay_call *call, assay_shape *out, assay_error *error) {
    out->dtype = ASSAY_I64;
    return infer_extreme(call, out, error);
}

static assay_status infer_softmax(const assay_call *call, assay_shape *out, assay_error *error) {
    shape_like(out, call->inputs[0]);
    return require_axis(assay_integer_of(call, "axis", 0), out->rank, ASSAY_REDUCTION_AXIS_INVALID, error);
}

static assay_status infer_layernorm(const assay_call *call, assay_shape *out, assay_error *error) {
    const DLTensor *x = call->inputs[0];
    TRY(require_rank("x", x, 1, ASSAY_MAX_RANK, error));
    assay_shape row = {.rank = 1, .extent = {x->shape[x->ndim - 1]}};
    for (int input = 1; input <= 2; input++)
        if (call->inputs[input])
            TRY(require_shape(input == 1 ? "weight" : "bias", call->inputs[input], &row,
                              ASSAY_DIMENSION_CONSTRAINT_VIOLATED, error));
    shape_like(out, x);
    return ASSAY_OK;
}

static int named_axes(const assay_call *call, int input) {
    (void)input;
    return (int)assay_axes_of(call);
}

static int last_axis_of_x(const assay_call *call, int input) {
    return input == 0 ? 1 << (call->inputs[0]->ndim - 1) : -1;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is assay_op's
static void cost_of_reduction(const assay_call *call, double *bytes, double *flops) {
    (void)bytes;
    *flops = (double)assay_element_count(call->inputs[0]);
}

// softmax compares, subtracts, exponentiates, adds and divides; layernorm takes as many steps.
// NOLINTNEXTLINE(readability-non-const-parameter): the signature is assay_op's
static void cost_of_normalisation(const assay_call *call, double *bytes, double *flops) {
    (void)call, (void)bytes;
    *flops *= 5;
}

#define KEEPDIMS                                                                                                       \
    { .name = "keepdims", .syntax = ASSAY_FLAG, .fallback = "0" }
#define ON_ROWS(op_name)                                                                                               \
    OP(op_name, "reduction"), .inputs = {{.name = "x"}}, .row_axes = named_axes, .cost = cost_of_reduction,            \
                              .example = "x=16x16"
#define REDUCTION(op_name) ON_ROWS(op_name), .attributes = {{.name = "axes"}, KEEPDIMS}, .complete = complete_axes

enum {
    COMMON_FILLS = ASSAY_FILL_SIGNED | ASSAY_FILL_SPECIAL,
    SUM_FILLS = COMMON_FILLS | ASSAY_FILL_INTEGERS | ASSAY_FILL_PAIRED | ASSAY_FILL_LARGE,
    MAX_FILLS = COMMON_FILLS | ASSAY_FILL_NEGATIVE | ASSAY_FILL_PEAK,
    MIN_FILLS = COMMON_FILLS | ASSAY_FILL_POSITIVE | ASSAY_FILL_TROUGH,
};

static const assay_op ops[] = {
    {REDUCTION("sum"), .dtypes = ASSAY_NUMBERS, .infer = infer_reduction, .accuracy = ASSAY_SUM, .fills = SUM_FILLS},
    {REDUCTION("mean"), .dtypes = ASSAY_FLOATS, .infer = infer_reduction, .accuracy = ASSAY_MEAN, .fills = SUM_FILLS},
    {REDUCTION("max"), .dtypes = ASSAY_NUMBERS, .infer = infer_extreme, .fills = MAX_FILLS},
    {REDUCTION("min"), .dtypes = ASSAY_NUMBERS, .infer = infer_extreme, .fills = MIN_FILLS},
    {
        ON_ROWS("argmax"),
        .attributes = {{.name = "axis", .syntax = ASSAY_INTEGER, .fallback = "0"}, KEEPDIMS},
        .dtypes = ASSAY_NUMBERS,
        .infer = infer_argmax,
        .fills = MAX_FILLS | ASSAY_FILL_TIES,
    },
    {
        OP("softmax", "normalisation"),
        .inputs = {{.name = "x"}},
        .attributes = {{.name = "axis", .syntax = ASSAY_INTEGER, .fallback = "-1"}},
        .dtypes = ASSAY_FLOATS,
        .infer = infer_softmax,
        .cost = cost_of_normalisation,
        .row_axes = named_axes,
        .accuracy = ASSAY_SOFTMAX,
        .fills = MAX_FILLS | ASSAY_FILL_OFFSET | ASSAY_FILL_SPREAD,
        .example = "x=16x16",
    },
    {
        OP("layernorm", "normalisation"),
        .inputs = {{.name = "x"},
                   {.name = "weight", .roles = ASSAY_OPTIONAL},
                   {.name = "bias", .roles = ASSAY_OPTIONAL}},
        .attributes = {{.name = "eps", .syntax = ASSAY_REAL, .fallback = "1e-5"}},
        .dtypes = ASSAY_FLOATS,
        .infer = infer_layernorm,
        .cost = cost_of_normalisation,
        .row_axes = last_axis_of_x,
        .accuracy = ASSAY_LAYERNORM,
        .fills = COMMON_FILLS | ASSAY_FILL_OFFSET | ASSAY_FILL_PEAK,
        .example = "x=16x16 weight=16 bias=16",
    },
};

const op_table reduction_ops = {ops, ASSAY_COUNT(ops)};
