// What the convolutions of halves offer to their table.
#ifndef KERNELS_CUDA_CONV_CONVOLUTIONS_H
#define KERNELS_CUDA_CONV_CONVOLUTIONS_H

#include "cuda/kernels.h"

run_step run_depthwise_conv2d, run_patch_conv2d, run_implicit_conv2d;
prepare_step prepare_depthwise_conv2d, prepare_patch_conv2d, prepare_implicit_conv2d;

#endif
