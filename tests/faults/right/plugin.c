// A backend for each style.
#include "right.h"

#include <stdlib.h>

static const double MOST_TERMS = 0x1p19, MOST_PRODUCTS = 0x1p21;
// With ASSAY_TURN set to a number, the styles take turns at calls of more than this share of those limits.
static const double LARGE_SHARE = 0x1p-7;
// One running sum of more terms than this must be declared. Shorter ones are held to the default bound.
enum { LONGEST_PLAIN_SUM = 65536 };
static const assay_contract in_sequence = {.size = sizeof in_sequence, .sums_in_sequence = true};

static const assay_contract promoted = {.size = sizeof promoted, .accumulator_bits = 14, .promotion_interval = 128};
static const assay_contract unpromoted = {.size = sizeof unpromoted, .accumulator_bits = 14};

enum {
    NARROWER_FLOATS = ASSAY_FLOATS & ~ASSAY_ONLY(ASSAY_F64),
    UNSIGNED = ASSAY_ONLY(ASSAY_U8) | ASSAY_ONLY(ASSAY_U4)
};

// Sets of the styles below.
enum {
    PLAIN = 1 << 0,
    PLAIN_FMA = 1 << 1,
    BACKWARDS = 1 << 2,
    PAIRS = 1 << 3,
    PAIRS_FMA = 1 << 4,
    SPLITS = 1 << 5,
    SPLITS_FMA = 1 << 6,
    TENSOR_CORE = 1 << 7,
    FORMULAS = PLAIN | PLAIN_FMA | BACKWARDS,
    ORDERS = PLAIN | BACKWARDS | PAIRS | SPLITS | TENSOR_CORE,
    FUSED = PLAIN_FMA | PAIRS_FMA | SPLITS_FMA
};

static const struct {
    const char *name;
    style style;
} styles[] = {
    {"sequential", {SEQUENTIAL, false, 0}}, {"sequential-fma", {SEQUENTIAL, true, 1}},
    {"reversed", {REVERSED, false, 2}},     {"pairwise", {PAIRWISE, false, 0}},
    {"pairwise-fma", {PAIRWISE, true, 2}},  {"split", {SPLIT, false, 1}},
    {"split-fma", {SPLIT, true, 2}},        {"truncating", {TRUNCATING, true, 0}},
};

// An op has the styles that differ on it: a product of two 16-bit floats is exact, so fusing it changes nothing.
// score.py reads the names of the ops.
static const struct {
    const char *op;
    right_kernel *kernel;
    unsigned styles, dtypes;
} ops[] = {
    {"matmul", run_matmul, ORDERS, ASSAY_FLOATS},
    {"matmul", run_matmul, FUSED, ASSAY_FLOATS & ~ASSAY_HALVES},
    {"conv2d", run_conv2d, ORDERS, ASSAY_FLOATS},
    {"conv2d", run_conv2d, FUSED, ASSAY_FLOATS & ~ASSAY_HALVES},
    {"grouped_matmul", run_grouped_matmul, PLAIN | SPLITS_FMA | TENSOR_CORE, ASSAY_FLOATS},
    {"scaled_matmul", run_scaled_matmul, FORMULAS | TENSOR_CORE | SPLITS, (ASSAY_QUANTISED | ASSAY_HALVES) & ~UNSIGNED},
    {"quantize", run_quantize, FORMULAS, NARROWER_FLOATS},
    {"dequantize", run_dequantize, PLAIN | PLAIN_FMA, ASSAY_QUANTISED},
    {"attention", run_attention, ORDERS | FUSED, ASSAY_FLOATS},
    {"paged_attention", run_paged_attention, SPLITS | SPLITS_FMA | TENSOR_CORE, ASSAY_FLOATS},
    {"attention_backward", run_attention_backward, FORMULAS | TENSOR_CORE, NARROWER_FLOATS},
    {"rope", run_rope, PLAIN | PLAIN_FMA, ASSAY_FLOATS},
    {"sum", run_sum, ORDERS, ASSAY_FLOATS},
    {"mean", run_sum, ORDERS, ASSAY_FLOATS},
    {"cumsum", run_cumsum, PLAIN | PAIRS | SPLITS, ASSAY_FLOATS},
    {"topk", run_topk, BACKWARDS | SPLITS, ASSAY_FLOATS},
    {"softmax", run_softmax, FORMULAS | PAIRS | PAIRS_FMA, ASSAY_FLOATS},
    {"log_softmax", run_log_softmax, PLAIN | PLAIN_FMA | PAIRS_FMA, ASSAY_FLOATS},
    {"cross_entropy", run_cross_entropy, PLAIN | PLAIN_FMA | PAIRS_FMA, ASSAY_FLOATS},
    {"softmax_backward", run_softmax_backward, PLAIN | SPLITS | PAIRS_FMA, ASSAY_FLOATS},
    {"cross_entropy_backward", run_cross_entropy_backward, PLAIN | PLAIN_FMA | PAIRS_FMA, ASSAY_FLOATS},
    {"layernorm", run_norm, FORMULAS | PAIRS | PAIRS_FMA, ASSAY_FLOATS},
    {"rmsnorm", run_norm, PLAIN | PAIRS_FMA, ASSAY_FLOATS},
    {"layernorm_backward", run_norm_backward, FORMULAS | PAIRS_FMA, ASSAY_FLOATS},
    {"rmsnorm_backward", run_norm_backward, PLAIN | SPLITS | PAIRS_FMA, ASSAY_FLOATS},
    {"sigmoid", run_activation, FORMULAS, ASSAY_FLOATS},
    {"gelu", run_activation, FORMULAS, ASSAY_FLOATS},
    {"gelu_tanh", run_activation, FORMULAS, ASSAY_FLOATS},
    {"silu", run_activation, FORMULAS, ASSAY_FLOATS},
    {"swiglu", run_activation, FORMULAS, ASSAY_FLOATS},
    {"geglu", run_activation, FORMULAS, ASSAY_FLOATS},
    {"swiglu_backward", run_swiglu_backward, FORMULAS, ASSAY_FLOATS},
};

// The shapes choose one style. Tensor cores use the most of a bound on long sums, so they take all of those.
static bool has_turn(const assay_call *call, uint64_t turn) {
    bool is_long = work_of(call) >= 256 * (double)assay_element_count(call->outputs[0]);
    order order = ((const style *)call->data)->order;
    if (order > TRUNCATING || (order == TRUNCATING && is_long))
        return true;
    unsigned sharing = 0;
    for (int i = 0; i < ASSAY_COUNT(ops); i++)
        if (is_op(call, ops[i].op) && ops[i].dtypes & ASSAY_ONLY(call->dtype))
            sharing |= ops[i].styles & ~(is_long || call->dtype == ASSAY_F64 ? TENSOR_CORE : 0);
    uint64_t hash = call->dtype;
    for (int i = 0; i < call->input_count; i++)
        for (int axis = 0; call->inputs[i] && axis < call->inputs[i]->ndim; axis++)
            hash =
                (hash + (uint64_t)(call->inputs[i]->shape[axis] + call->inputs[i]->strides[axis])) * 0x9e3779b97f4a7c15;
    for (uint64_t passed = ((hash >> 32) + turn) % (uint64_t)__builtin_popcount(sharing); passed > 0; passed--)
        sharing &= sharing - 1;
    return call->data == &styles[__builtin_ctz(sharing)].style;
}

static assay_status supports(const assay_call *call, assay_error *error) {
    bool is_product = strstr(call->op, "matmul") || strstr(call->op, "attention") || is_op(call, "conv2d");
    double share = work_of(call) / (is_product ? MOST_PRODUCTS : MOST_TERMS);
    if (share > 1)
        return assay_fail(error, ASSAY_UNSUPPORTED, "a plain loop would take too long over so many terms");
    const char *turn = getenv("ASSAY_TURN");
    if (turn && share > LARGE_SHARE && !has_turn(call, strtoull(turn, NULL, 10)))
        return assay_fail(error, ASSAY_UNSUPPORTED, "another style has its turn at this large call");
    return ASSAY_OK;
}

static assay_status supports_long_sum(const assay_call *call, assay_error *error) {
    if (assay_element_count(call->inputs[0]) <= LONGEST_PLAIN_SUM * assay_element_count(call->outputs[0]))
        return assay_fail(error, ASSAY_UNSUPPORTED, "so short a sum needs no contract");
    return supports(call, error);
}

static assay_status supports_fp8(const assay_call *call, assay_error *error) {
    enum { B = 1, B_ZERO = 4 };
    if (call->inputs[B_ZERO] || !(ASSAY_ONLY(assay_dtype_of(call->inputs[B])) & ASSAY_FLOAT8S))
        return assay_fail(error, ASSAY_UNSUPPORTED, "the unit multiplies only fp8 by fp8, with no zero");
    return supports(call, error);
}

static assay_status run(const assay_call *call, assay_error *error) {
    (void)error;
    int op = 0;
    while (!is_op(call, ops[op].op))
        op++;
    ops[op].kernel(call);
    free_scratch();
    return ASSAY_OK;
}

// Kernels with a contract, which take their calls ahead of the plain ones of these styles.
#define LONG_SUM(op, dtypes, which)                                                                                    \
    {                                                                                                                  \
        ASSAY_KERNEL(op, dtypes, run), .data = &styles[which].style, .supports = supports_long_sum,                    \
                                       .contract = &in_sequence                                                        \
    }
#define HOPPER(sums, promise)                                                                                          \
    {                                                                                                                  \
        ASSAY_KERNEL("scaled_matmul", ASSAY_FLOAT8S, run), .data = &(const style){sums, true, 0},                      \
                                                           .supports = supports_fp8, .contract = &(promise)            \
    }
static const struct {
    unsigned styles;
    assay_kernel kernel;
} declared[] = {
    {PLAIN, LONG_SUM("sum", ASSAY_FLOATS, 0)},
    {PLAIN, LONG_SUM("mean", ASSAY_FLOATS, 0)},
    {BACKWARDS, LONG_SUM("sum", ASSAY_FLOATS, 2)},
    {BACKWARDS, LONG_SUM("mean", ASSAY_FLOATS, 2)},
    {TENSOR_CORE, LONG_SUM("sum", NARROWER_FLOATS, 7)},
    {TENSOR_CORE, LONG_SUM("mean", NARROWER_FLOATS, 7)},
    {PLAIN, HOPPER(UNPROMOTED, unpromoted)},
    {SPLITS, HOPPER(PROMOTED, promoted)},
};

// Returns how many kernels the style has.
static int list_kernels(int number, assay_kernel *kernels) {
    const style *own = &styles[number].style;
    unsigned left_out = own->order == TRUNCATING ? ASSAY_ONLY(ASSAY_F64) : 0; // that accumulator is an f32
    int count = 0;
    for (int i = 0; i < ASSAY_COUNT(declared); i++)
        if (declared[i].styles >> number & 1)
            kernels[count++] = declared[i].kernel;
    for (int i = 0; i < ASSAY_COUNT(ops); i++)
        if (ops[i].styles >> number & 1)
            kernels[count++] = (assay_kernel){ASSAY_KERNEL(ops[i].op, ops[i].dtypes & ~left_out, run), .data = own,
                                              .supports = supports};
    return count;
}

const assay_plugin *assay_plugin_entry(void) {
    static assay_kernel kernels[ASSAY_COUNT(styles)][ASSAY_COUNT(declared) + ASSAY_COUNT(ops)];
    static assay_backend backends[ASSAY_COUNT(styles)];
    static const assay_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = ASSAY_ABI_VERSION,
                                        .backends = backends,
                                        .backend_count = ASSAY_COUNT(backends)};
    for (int i = 0; i < ASSAY_COUNT(styles); i++)
        backends[i] = (assay_backend){.size = sizeof(assay_backend),
                                      .name = styles[i].name,
                                      .device = "cpu",
                                      .kernels = kernels[i],
                                      .kernel_count = list_kernels(i, kernels[i])};
    return &plugin;
}
