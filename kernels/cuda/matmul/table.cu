// The kernels of the matmuls. Hopper's stand before the one for any card and layout.
#include "kernels.h"

namespace {

template <prepare_step *Multiply> assay_status run(const assay_call *call, assay_error *error) {
    return Multiply(call, nullptr, error);
}

template <prepare_step *Multiply>
assay_kernel kernel(const char *op, unsigned dtypes, const assay_contract *contract = nullptr) {
    return {ASSAY_KERNEL(op, dtypes, run<Multiply>), .prepare = Multiply, .contract = contract};
}

const assay_contract promoted_sums = {.size = sizeof promoted_sums, .accumulator_bits = 14, .promotion_interval = 128};

} // namespace

kernel_list matmul_kernels() {
    return {
        kernel<matmul_of_halves>("matmul", ASSAY_HALVES),
        {ASSAY_KERNEL("matmul", ASSAY_HALVES, run_ampere_matmul), .prepare = prepare_ampere_matmul},
        {ASSAY_KERNEL("matmul", ASSAY_ONLY(ASSAY_F64), run_doubles_matmul), .prepare = prepare_doubles_matmul},
        {ASSAY_KERNEL("matmul", ASSAY_ONLY(ASSAY_F64) | ASSAY_ONLY(ASSAY_F32), run_widened_matmul),
         .prepare = prepare_widened_matmul},
        kernel<grouped_matmul_of_halves>("grouped_matmul", ASSAY_HALVES),
        kernel<matmul_of_fp8>("scaled_matmul", ASSAY_ONLY(ASSAY_E4M3), &promoted_sums),
        kernel<matmul_of_int8>("scaled_matmul", ASSAY_ONLY(ASSAY_I8)),
        kernel<matmul_of_4_bit_weights>("scaled_matmul", ASSAY_HALVES),
    };
}
