// The kernels of attention.
#include "attention.h"

kernel_list attention_kernels() {
    return {
        {ASSAY_KERNEL("paged_attention", ASSAY_HALVES, run_decode), .prepare = prepare_decode},
        {ASSAY_KERNEL("attention", ASSAY_HALVES, run_decode), .prepare = prepare_decode},
        {ASSAY_KERNEL("attention", ASSAY_HALVES, run_forward), .prepare = prepare_forward},
        {ASSAY_KERNEL("attention_backward", ASSAY_HALVES, run_backward), .prepare = prepare_backward},
    };
}
