// What the backend "cuda" is made of.
#ifndef KERNELS_CUDA_KERNELS_H
#define KERNELS_CUDA_KERNELS_H

#include "hip/portable.h"

assay_status prepare_matmul(const assay_call *call, assay_plan *plan, assay_error *error);
assay_status run_matmul(const assay_call *call, assay_error *error);
assay_status burn_tensor_cores(const assay_call *call, double *flops, assay_error *error);

// ASSAY_UNSUPPORTED unless the code that the card runs for `kernel` has the instructions of instructions.cuh.
template <class Kernel> assay_status require_ampere(Kernel kernel, assay_error *error) {
    cudaFuncAttributes attributes;
    assay_status status = gpu_status(cudaFuncGetAttributes(&attributes, kernel), "loading a kernel", error);
    if (status == ASSAY_OK && attributes.ptxVersion < 80)
        return assay_fail(error, ASSAY_UNSUPPORTED, "needs the tensor cores of sm_80 or later");
    return status;
}

#endif
