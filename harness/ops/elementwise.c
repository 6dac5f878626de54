// The ops that map each element on its own: arithmetic, functions, cast and where.
#include "ops/ops.h"

static assay_status infer_unary(const assay_call *call, assay_shape *out, assay_error *error) {
    (void)error;
    shape_like(out, call->inputs[0]);
    return ASSAY_OK;
}

static assay_status infer_binary(const assay_call *call, assay_shape *out, assay_error *error) {
    const DLTensor *a = call->inputs[0], *b = call->inputs[1];
    shape_like(out, a);
    return broadcast_into(out, "b", b, b->ndim,
                          a->ndim == b->ndim ? ASSAY_ELEMENTWISE_MISMATCH : ASSAY_BROADCAST_INCOMPATIBLE, error);
}

static assay_status infer_cast(const assay_call *call, assay_shape *out, assay_error *error) {
    dtype_named(assay_attribute_of(call, "to")->text, &out->dtype);
    return infer_unary(call, out, error);
}

static assay_status infer_where(const assay_call *call, assay_shape *out, assay_error *error) {
    const DLTensor *a = call->inputs[1], *b = call->inputs[2];
    shape_like(out, call->inputs[0]);
    TRY(broadcast_into(out, "a", a, a->ndim, ASSAY_BROADCAST_INCOMPATIBLE, error));
    return broadcast_into(out, "b", b, b->ndim, ASSAY_BROADCAST_INCOMPATIBLE, error);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is assay_op's
static void cost_of_weighted_add(const assay_call *call, double *bytes, double *flops) {
    (void)call, (void)bytes;
    *flops *= 3;
}

#define VALUES(operand)                                                                                                \
    { .name = (operand), .roles = ASSAY_IN_PLACE }
#define BINARY(op_name)                                                                                                \
    OP(op_name, "elementwise"), .inputs = {VALUES("a"), VALUES("b")}, .infer = infer_binary,                           \
                                .example = "a=16x16 b=16x16"
#define UNARY(op_name) OP(op_name, "elementwise"), .inputs = {VALUES("x")}, .infer = infer_unary, .example = "x=16x16"

enum {
    BASIC_FILLS = ASSAY_FILL_SIGNED | ASSAY_FILL_WIDE | ASSAY_FILL_SPECIAL,
    FUNCTION_FILLS = BASIC_FILLS | ASSAY_FILL_SPREAD,
};

// The limits in ulps are those that OpenCL sets for its full profile.
static const assay_op ops[] = {
    {BINARY("add"), .dtypes = ASSAY_NUMBERS, .fills = BASIC_FILLS},
    {BINARY("sub"), .dtypes = ASSAY_NUMBERS, .fills = BASIC_FILLS},
    {BINARY("mul"), .dtypes = ASSAY_NUMBERS, .fills = BASIC_FILLS},
    {BINARY("div"), .dtypes = ASSAY_FLOATS, .fills = BASIC_FILLS},
    {BINARY("pow"), .dtypes = ASSAY_FLOATS, .fills = FUNCTION_FILLS | ASSAY_FILL_INTEGERS, .accuracy = ASSAY_ULPS,
     .ulps = 16},
    {BINARY("minimum"), .dtypes = ASSAY_NUMBERS, .fills = BASIC_FILLS},
    {BINARY("maximum"), .dtypes = ASSAY_NUMBERS, .fills = BASIC_FILLS},
    {BINARY("weighted_add"), .dtypes = ASSAY_FLOATS, .fills = BASIC_FILLS, .accuracy = ASSAY_SUM,
     .cost = cost_of_weighted_add,
     .attributes = {{.name = "alpha", .syntax = ASSAY_REAL, .fallback = "0.5"},
                    {.name = "beta", .syntax = ASSAY_REAL, .fallback = "0.5"}}},
    {UNARY("neg"), .dtypes = ASSAY_NUMBERS, .fills = BASIC_FILLS},
    {UNARY("abs"), .dtypes = ASSAY_NUMBERS, .fills = BASIC_FILLS},
    {UNARY("square"), .dtypes = ASSAY_NUMBERS, .fills = BASIC_FILLS},
    {UNARY("sqrt"), .dtypes = ASSAY_FLOATS, .fills = BASIC_FILLS},
    {UNARY("reciprocal"), .dtypes = ASSAY_FLOATS, .fills = BASIC_FILLS},
    {UNARY("exp"), .dtypes = ASSAY_FLOATS, .fills = FUNCTION_FILLS, .accuracy = ASSAY_ULPS, .ulps = 3},
    {UNARY("log"), .dtypes = ASSAY_FLOATS, .fills = FUNCTION_FILLS, .accuracy = ASSAY_ULPS, .ulps = 3},
    {UNARY("sin"), .dtypes = ASSAY_FLOATS, .fills = FUNCTION_FILLS, .accuracy = ASSAY_ULPS, .ulps = 4},
    {UNARY("cos"), .dtypes = ASSAY_FLOATS, .fills = FUNCTION_FILLS, .accuracy = ASSAY_ULPS, .ulps = 4},
    {UNARY("tanh"), .dtypes = ASSAY_FLOATS, .fills = FUNCTION_FILLS, .accuracy = ASSAY_ULPS, .ulps = 5},
    {UNARY("erf"), .dtypes = ASSAY_FLOATS, .fills = FUNCTION_FILLS, .accuracy = ASSAY_ULPS, .ulps = 16},
    {UNARY("relu"), .dtypes = ASSAY_NUMBERS, .fills = BASIC_FILLS},
    {UNARY("sigmoid"), .dtypes = ASSAY_FLOATS, .fills = FUNCTION_FILLS, .accuracy = ASSAY_SIGMOID},
    {UNARY("gelu"), .dtypes = ASSAY_FLOATS, .fills = FUNCTION_FILLS, .accuracy = ASSAY_GELU},
    {
        OP("cast", "elementwise"),
        .inputs = {VALUES("x")},
        .attributes = {{.name = "to", .syntax = ASSAY_DTYPE, .required = true}},
        .dtypes = ASSAY_EVERY_DTYPE,
        .infer = infer_cast,
        .cost = cost_of_moving,
        .fills = FUNCTION_FILLS | ASSAY_FILL_HALFWAY,
        .example = "x=16x16 to=f32",
    },
    {
        OP("where", "selection"),
        .inputs = {{.name = "cond", .roles = ASSAY_IN_PLACE, .dtypes = ASSAY_ONLY(ASSAY_BOOL), .dtype = ASSAY_BOOL},
                   VALUES("a"),
                   VALUES("b")},
        .dtypes = ASSAY_EVERY_DTYPE,
        .infer = infer_where,
        .cost = cost_of_moving,
        .fills = ASSAY_FILL_SIGNED | ASSAY_FILL_SPECIAL,
        .example = "cond=16x16 a=16x16 b=16x16",
    },
};

const op_table elementwise_ops = {ops, ASSAY_COUNT(ops)};
