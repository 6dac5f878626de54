// The backend "cuda": the kernels that need NVIDIA's own instructions.
#include "kernels.h"

namespace {

void version(void *, char *text, size_t capacity) {
    snprintf(text, capacity, "CUDA %d.%d", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
}

const assay_kernel kernels[] = {
    {.size = sizeof(assay_kernel),
     .op = "matmul",
     .dtypes = ASSAY_HALVES,
     .run = run_matmul,
     .prepare = prepare_matmul},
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
