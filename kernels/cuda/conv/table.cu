// The kernels of conv2d.
#include "cuda/kernels.h"

kernel_list conv_kernels() {
    return {
        {ASSAY_KERNEL("conv2d", ASSAY_ONLY(ASSAY_F32), run_widened_conv2d), .prepare = prepare_widened_conv2d},
    };
}
