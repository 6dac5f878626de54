// The kernels of the matmuls.
#ifndef KERNELS_CUDA_MATMUL_KERNELS_H
#define KERNELS_CUDA_MATMUL_KERNELS_H

#include "cuda/kernels.h"

run_step run_ampere_matmul, run_doubles_matmul;
prepare_step prepare_ampere_matmul, prepare_doubles_matmul;

// Each of Hopper's is its own `prepare` when it is given a plan, and its own `run` when that is NULL.
prepare_step matmul_of_halves, grouped_matmul_of_halves, matmul_of_fp8, matmul_of_int8, matmul_of_4_bit_weights;

// Adds an element of `row_bias`, which may be NULL, to each row of every matrix.
assay_status biased_matmul_of_halves(const assay_call *call, const DLTensor *row_bias, assay_plan *plan,
                                     assay_error *error);

#endif
