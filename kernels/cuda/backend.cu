// The backend "cuda": the kernels that need NVIDIA's own instructions.
#include "kernels.h"

namespace {

void version(void *, char *text, size_t capacity) {
    snprintf(text, capacity, "CUDA %d.%d", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
}

// The first that takes a call gets it, so Hopper's matmul stands before the one for any card and layout.
const assay_kernel kernels[] = {
    {ASSAY_KERNEL("matmul", ASSAY_HALVES, run_hopper_matmul), .prepare = prepare_hopper_matmul},
    {ASSAY_KERNEL("matmul", ASSAY_HALVES, run_matmul), .prepare = prepare_matmul},
    {ASSAY_KERNEL("matmul", ASSAY_ONLY(ASSAY_F32), run_widened_matmul), .prepare = prepare_widened_matmul},
    {ASSAY_KERNEL("conv2d", ASSAY_ONLY(ASSAY_F32), run_widened_conv2d), .prepare = prepare_widened_conv2d},
};

const assay_backend backend = {
    .size = sizeof backend,
    .name = "cuda",
    .device = "cuda",
    .kernels = kernels,
    .kernel_count = ASSAY_COUNT(kernels),
    .version = version,
    .burn = burn_tensor_cores,
};

} // namespace

const assay_plugin *assay_plugin_entry(void) {
    static const assay_plugin plugin = {sizeof plugin, ASSAY_ABI_VERSION, &backend, 1};
    return &plugin;
}
