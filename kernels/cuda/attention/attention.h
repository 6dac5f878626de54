// The kernels of attention in the backend "cuda".
#ifndef KERNELS_CUDA_ATTENTION_ATTENTION_H
#define KERNELS_CUDA_ATTENTION_ATTENTION_H

#include "common/attention.h"
#include "cuda/kernels.h"

run_step run_decode, run_forward, run_backward;
prepare_step prepare_decode, prepare_forward, prepare_backward;

// Each kernel is built for heads of 64 and of 128, and fills narrower ones with zeros.
constexpr int WIDEST_HEAD = 128;

inline bool has_narrow_heads(const assay_call *call) {
    return call->inputs[1]->shape[3] <= 64 && call->inputs[2]->shape[3] <= 64;
}

#endif
