// What the backend "cuda" is made of.
#ifndef KERNELS_CUDA_KERNELS_H
#define KERNELS_CUDA_KERNELS_H

#include "hip/portable.h"
#include <vector>

using run_step = assay_status(const assay_call *call, assay_error *error);
using prepare_step = assay_status(const assay_call *call, assay_plan *plan, assay_error *error);

// Each folder's table.cu lists its kernels. The first that takes a call gets it.
using kernel_list = std::vector<assay_kernel>;
kernel_list matmul_kernels(), conv_kernels(), attention_kernels();

run_step run_widened_matmul, run_widened_conv2d;
prepare_step prepare_widened_matmul, prepare_widened_conv2d;
assay_status burn_tensor_cores(const assay_call *call, double *flops, assay_error *error);

// ASSAY_UNSUPPORTED unless the code that the card runs for `kernel` was built for an architecture in that range.
// Otherwise it lets the kernel have that much shared memory.
template <class Kernel>
assay_status require_build(Kernel kernel, int oldest, int newest, const char *lacking, int shared_bytes,
                           assay_error *error) {
    cudaFuncAttributes attributes;
    if (assay_status status = gpu_status(cudaFuncGetAttributes(&attributes, kernel), "loading a kernel", error))
        return status;
    if (attributes.ptxVersion < oldest || attributes.ptxVersion > newest)
        return assay_fail(error, ASSAY_UNSUPPORTED, "%s", lacking);
    return gpu_status(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes),
                      "reserving shared memory", error);
}

// For the instructions of instructions.cuh.
template <class Kernel> assay_status require_ampere(Kernel kernel, int shared_bytes, assay_error *error) {
    return require_build(kernel, 80, INT32_MAX, "it needs the tensor cores of sm_80 or later", shared_bytes, error);
}

// For those of hopper.cuh.
template <class Kernel> assay_status require_hopper(Kernel kernel, int shared_bytes, assay_error *error) {
    return require_build(kernel, 90, 90, "it needs the tensor cores of sm_90", shared_bytes, error);
}

#endif
