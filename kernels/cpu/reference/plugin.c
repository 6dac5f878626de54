// The oracle: a reference for each op.
#include "reference.h"

#include <stdlib.h>

// Every plan is one block from malloc.
static void release_plan(const assay_call *call) {
    free(call->plan);
}

#define OP(name) .size = sizeof(assay_reference), .op = name
#define ARITHMETIC(which) .evaluate = evaluate_arithmetic, .data = (&(const arithmetic){which})
#define FUNCTION(narrow, wide) .evaluate = evaluate_function, .data = (&(const function){narrow, wide})
#define REDUCTION(which) .evaluate = evaluate_reduction, .data = (&(const reduction){which})
#define NORMALIZATION(which) .evaluate = evaluate_normalization, .data = (&(const normalization){which})
#define PLAN(maker) .prepare = (maker), .release = release_plan

static const assay_reference references[] = {
    {OP("add"), ARITHMETIC(ADD)},
    {OP("sub"), ARITHMETIC(SUB)},
    {OP("mul"), ARITHMETIC(MUL)},
    {OP("div"), ARITHMETIC(DIV)},
    {OP("minimum"), ARITHMETIC(MINIMUM), .allows = allows_either_zero},
    {OP("maximum"), ARITHMETIC(MAXIMUM), .allows = allows_either_zero},
    {OP("neg"), ARITHMETIC(NEG)},
    {OP("abs"), ARITHMETIC(ABS)},
    {OP("square"), ARITHMETIC(SQUARE)},
    {OP("relu"), ARITHMETIC(RELU), .allows = allows_relu},
    {OP("sqrt"), ARITHMETIC(SQRT)},
    {OP("reciprocal"), ARITHMETIC(RECIPROCAL)},
    {OP("weighted_add"), .evaluate = evaluate_weighted_add},
    {OP("where"), .evaluate = evaluate_where},
    {OP("exp"), FUNCTION(exp, expl)},
    {OP("log"), FUNCTION(log, logl)},
    {OP("sin"), FUNCTION(sin, sinl)},
    {OP("cos"), FUNCTION(cos, cosl)},
    {OP("tanh"), FUNCTION(tanh, tanhl)},
    {OP("erf"), FUNCTION(erf, erfl)},
    {OP("pow"), .evaluate = evaluate_pow},
    {OP("sigmoid"), .evaluate = evaluate_sigmoid},
    {OP("gelu"), .evaluate = evaluate_gelu, .allows = allows_gelu},
    {OP("fused"), .evaluate = evaluate_fused, .allows = allows_fused, PLAN(prepare_fused)},
    {OP("cast"), .evaluate = evaluate_cast, .allows = allows_cast},
    {OP("reshape"), .evaluate = evaluate_reshape},
    {OP("transpose"), .evaluate = evaluate_transpose},
    {OP("roll"), .evaluate = evaluate_roll},
    {OP("pad"), .evaluate = evaluate_pad, .allows = allows_pad},
    {OP("concat"), .evaluate = evaluate_concat},
    {OP("gather"), .evaluate = evaluate_gather},
    {OP("scatter"), .evaluate = evaluate_scatter, .allows = allows_scatter, PLAN(prepare_scatter)},
    {OP("scatter_add"), .evaluate = evaluate_scatter_add, PLAN(prepare_scatter)},
    {OP("sum"), REDUCTION(SUM)},
    {OP("mean"), REDUCTION(MEAN)},
    {OP("max"), REDUCTION(MAX), .allows = allows_extreme},
    {OP("min"), REDUCTION(MIN), .allows = allows_extreme},
    {OP("argmax"), REDUCTION(ARGMAX)},
    {OP("softmax"), NORMALIZATION(SOFTMAX), PLAN(prepare_normalization)},
    {OP("layernorm"), NORMALIZATION(LAYERNORM), PLAN(prepare_normalization)},
    {OP("matmul"), .evaluate = evaluate_matmul},
    {OP("conv2d"), .evaluate = evaluate_conv2d, .allows = allows_conv2d, PLAN(prepare_conv2d)},
};

const assay_plugin *assay_plugin_entry(void) {
    static const assay_plugin plugin = {
        .size = sizeof plugin,
        .abi_version = ASSAY_ABI_VERSION,
        .references = references,
        .reference_count = ASSAY_COUNT(references),
    };
    return &plugin;
}
