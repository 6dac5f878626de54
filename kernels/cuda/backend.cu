// The backend "cuda": the kernels that need NVIDIA's own instructions.
#include "kernels.h"

namespace {

void version(void *, char *text, size_t capacity) {
    snprintf(text, capacity, "CUDA %d.%d", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
}

kernel_list all_kernels() {
    kernel_list all;
    for (const kernel_list &family : {matmul_kernels(), conv_kernels(), attention_kernels()})
        all.insert(all.end(), family.begin(), family.end());
    return all;
}

} // namespace

const assay_plugin *assay_plugin_entry(void) {
    static const kernel_list kernels = all_kernels();
    static const assay_backend backend = {
        .size = sizeof backend,
        .name = "cuda",
        .device = "cuda",
        .kernels = kernels.data(),
        .kernel_count = static_cast<int>(kernels.size()),
        .version = version,
        .burn = burn_tensor_cores,
    };
    static const assay_plugin plugin = {sizeof plugin, ASSAY_ABI_VERSION, &backend, 1};
    return &plugin;
}
