// What the files of the op families offer to the backend's table.
#ifndef KERNELS_HIP_OPS_H
#define KERNELS_HIP_OPS_H

#include <assay/plugin.h>

// Ops that share a kernel. A record's `data` points at one of these, or at an assay_operation.
enum class reduction { sum, mean, max, min, argmax };
enum class logit_op { softmax, log_softmax, loss, softmax_gradient, loss_gradient };
enum class norm_kind { layer, root_mean_square };
enum class activation { rsqrt, silu, gelu_tanh, gelu };

template <class Variant> Variant variant_of(const assay_call *call) {
    return *static_cast<const Variant *>(call->data);
}

using run_step = assay_status(const assay_call *call, assay_error *error);
using prepare_step = assay_status(const assay_call *call, assay_plan *plan, assay_error *error);

run_step run_binary_arithmetic, run_unary_arithmetic, run_binary_function, run_unary_function, run_cast, run_where;
run_step run_transpose, run_reshape, run_concat, run_pad, run_roll, run_gather, run_scatter, run_scatter_add;
run_step run_reduction, run_logits, run_norm, run_matmul, run_conv2d, run_fused, run_attention;
run_step run_activation, run_gate, run_rope, run_cumsum, run_topk;
run_step run_quantize, run_dequantize, run_scaled_matmul, run_grouped_matmul;
run_step run_attention_backward, run_norm_backward, run_swiglu_backward;
prepare_step prepare_attention_backward, prepare_logits, prepare_norm, prepare_norm_backward, prepare_cumsum,
    prepare_topk;
prepare_step prepare_scatter, prepare_scatter_add, prepare_reduction, prepare_matmul, prepare_conv2d, prepare_quantize;

assay_status run_batch(const assay_call *call, const assay_step *steps, int count, assay_error *error);
assay_status burn(const assay_call *call, double *flops, assay_error *error);

#endif
