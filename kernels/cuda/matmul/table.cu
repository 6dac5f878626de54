// The kernels of the matmuls. Hopper's stand before the one for any card and layout.
#include "cuda/kernels.h"

kernel_list matmul_kernels() {
    return {
        {ASSAY_KERNEL("matmul", ASSAY_HALVES, run_hopper_matmul), .prepare = prepare_hopper_matmul},
        {ASSAY_KERNEL("matmul", ASSAY_HALVES, run_matmul), .prepare = prepare_matmul},
        {ASSAY_KERNEL("matmul", ASSAY_ONLY(ASSAY_F32), run_widened_matmul), .prepare = prepare_widened_matmul},
    };
}
