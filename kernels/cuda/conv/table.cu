// The kernels of conv2d.
#include "convolutions.h"

kernel_list conv_kernels() {
    return {
        {ASSAY_KERNEL("conv2d", ASSAY_ONLY(ASSAY_F32), run_widened_conv2d), .prepare = prepare_widened_conv2d},
        {ASSAY_KERNEL("conv2d", ASSAY_HALVES, run_depthwise_conv2d), .prepare = prepare_depthwise_conv2d},
        {ASSAY_KERNEL("conv2d", ASSAY_HALVES, run_pointwise_conv2d), .prepare = prepare_pointwise_conv2d},
        {ASSAY_KERNEL("conv2d", ASSAY_HALVES, run_planar_conv2d), .prepare = prepare_planar_conv2d},
        {ASSAY_KERNEL("conv2d", ASSAY_HALVES, run_patch_conv2d), .prepare = prepare_patch_conv2d},
        {ASSAY_KERNEL("conv2d", ASSAY_HALVES, run_implicit_conv2d), .prepare = prepare_implicit_conv2d},
    };
}
