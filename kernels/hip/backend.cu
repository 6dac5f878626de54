// The backend "hip": the table of the portable kernels.
#include "ops.h"
#include "portable.h"

namespace {

template <auto value> const auto variant = value;

constexpr assay_kernel kernel(const char *op, run_step *run, const void *data = nullptr,
                              prepare_step *prepare = nullptr, unsigned dtypes = 0,
                              const assay_contract *contract = nullptr) {
    return {sizeof(assay_kernel), op, dtypes, run, data, nullptr, prepare, nullptr, contract};
}

assay_contract any_order() {
    assay_contract contract = {sizeof contract};
    contract.nondeterministic = true;
    return contract;
}

} // namespace

const assay_plugin *assay_plugin_entry(void) {
    static const assay_contract atomic_sums = any_order();
    static const assay_kernel kernels[] = {
        kernel("add", run_binary_arithmetic, &variant<ASSAY_OP_ADD>),
        kernel("sub", run_binary_arithmetic, &variant<ASSAY_OP_SUB>),
        kernel("mul", run_binary_arithmetic, &variant<ASSAY_OP_MUL>),
        kernel("minimum", run_binary_arithmetic, &variant<ASSAY_OP_MINIMUM>),
        kernel("maximum", run_binary_arithmetic, &variant<ASSAY_OP_MAXIMUM>),
        kernel("weighted_add", run_binary_arithmetic, &variant<ASSAY_OP_WEIGHTED_ADD>),
        kernel("neg", run_unary_arithmetic, &variant<ASSAY_OP_NEG>),
        kernel("abs", run_unary_arithmetic, &variant<ASSAY_OP_ABS>),
        kernel("square", run_unary_arithmetic, &variant<ASSAY_OP_SQUARE>),
        kernel("relu", run_unary_arithmetic, &variant<ASSAY_OP_RELU>),
        kernel("div", run_binary_function, &variant<ASSAY_OP_DIV>),
        kernel("pow", run_binary_function, &variant<ASSAY_OP_POW>),
        kernel("sqrt", run_unary_function, &variant<ASSAY_OP_SQRT>),
        kernel("reciprocal", run_unary_function, &variant<ASSAY_OP_RECIPROCAL>),
        kernel("exp", run_unary_function, &variant<ASSAY_OP_EXP>),
        kernel("log", run_unary_function, &variant<ASSAY_OP_LOG>),
        kernel("sin", run_unary_function, &variant<ASSAY_OP_SIN>),
        kernel("cos", run_unary_function, &variant<ASSAY_OP_COS>),
        kernel("tanh", run_unary_function, &variant<ASSAY_OP_TANH>),
        kernel("erf", run_unary_function, &variant<ASSAY_OP_ERF>),
        kernel("sigmoid", run_unary_function, &variant<ASSAY_OP_SIGMOID>),
        kernel("gelu", run_unary_function, &variant<ASSAY_OP_GELU>),
        kernel("rsqrt", run_activation, &variant<activation::rsqrt>),
        kernel("silu", run_activation, &variant<activation::silu>),
        kernel("gelu_tanh", run_activation, &variant<activation::gelu_tanh>),
        kernel("swiglu", run_gate, &variant<activation::silu>),
        kernel("geglu", run_gate, &variant<activation::gelu>),
        kernel("cast", run_cast, nullptr, nullptr, ASSAY_ALL_DTYPES),
        kernel("where", run_where),
        kernel("fused", run_fused),
        kernel("gather", run_gather),
        kernel("scatter", run_scatter, nullptr, prepare_scatter),
        kernel("scatter_add", run_scatter_add, nullptr, prepare_scatter_add, ASSAY_INTEGERS),
        kernel("scatter_add", run_scatter_add, nullptr, prepare_scatter_add, ASSAY_FLOATS, &atomic_sums),
        kernel("roll", run_roll),
        kernel("transpose", run_transpose),
        kernel("reshape", run_reshape),
        kernel("pad", run_pad),
        kernel("concat", run_concat),
        kernel("sum", run_reduction, &variant<reduction::sum>, prepare_reduction),
        kernel("mean", run_reduction, &variant<reduction::mean>, prepare_reduction),
        kernel("max", run_reduction, &variant<reduction::max>, prepare_reduction),
        kernel("min", run_reduction, &variant<reduction::min>, prepare_reduction),
        kernel("argmax", run_reduction, &variant<reduction::argmax>, prepare_reduction),
        kernel("softmax", run_logits, &variant<logit_op::softmax>, prepare_logits),
        kernel("layernorm", run_norm, &variant<norm_kind::layer>, prepare_norm),
        kernel("rmsnorm", run_norm, &variant<norm_kind::root_mean_square>, prepare_norm),
        kernel("matmul", run_matmul, nullptr, prepare_matmul),
        kernel("conv2d", run_conv2d, nullptr, prepare_conv2d),
        kernel("attention", run_attention),
        kernel("paged_attention", run_attention),
        kernel("rope", run_rope),
        kernel("log_softmax", run_logits, &variant<logit_op::log_softmax>, prepare_logits),
        kernel("cross_entropy", run_logits, &variant<logit_op::loss>, prepare_logits),
        kernel("cumsum", run_cumsum, nullptr, prepare_cumsum),
        kernel("topk", run_topk, nullptr, prepare_topk),
        kernel("quantize", run_quantize, nullptr, prepare_quantize),
        kernel("dequantize", run_dequantize),
        kernel("scaled_matmul", run_scaled_matmul),
        kernel("grouped_matmul", run_grouped_matmul),
        kernel("attention_backward", run_attention_backward, nullptr, prepare_attention_backward),
        kernel("rmsnorm_backward", run_norm_backward, &variant<norm_kind::root_mean_square>, prepare_norm_backward),
        kernel("layernorm_backward", run_norm_backward, &variant<norm_kind::layer>, prepare_norm_backward),
        kernel("softmax_backward", run_logits, &variant<logit_op::softmax_gradient>, prepare_logits),
        kernel("cross_entropy_backward", run_logits, &variant<logit_op::loss_gradient>, prepare_logits),
        kernel("swiglu_backward", run_swiglu_backward),
    };
    static const assay_backend backend = [] {
        assay_backend made = {sizeof made, "hip", GPU_KIND, kernels, ASSAY_COUNT(kernels)};
        made.run_batch = run_batch;
#ifndef GPU_EMULATED
        made.burn = burn;
#endif
        return made;
    }();
    static const assay_plugin plugin = {sizeof plugin, ASSAY_ABI_VERSION, &backend, 1};
    return &plugin;
}
