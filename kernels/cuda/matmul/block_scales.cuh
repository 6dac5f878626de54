// The scales or zero points of a factor, one for each block of its lines and terms.
#ifndef KERNELS_CUDA_MATMUL_BLOCK_SCALES_CUH
#define KERNELS_CUDA_MATMUL_BLOCK_SCALES_CUH

#include "tiles.cuh"

enum { SCALED_A, SCALED_B, A_SCALE, B_SCALE, B_ZERO, SCALED_BIAS, TENSOR_SCALE };

// A block has whole spans of this many terms.
constexpr int SPAN = 128;

struct block_scales {
    static constexpr int WHOLE = 31; // as a shift
    const void *data;                // NULL if there are none
    assay_dtype dtype;
    int line_stride, span_stride, line_shift, span_shift, last_line, last_span;

    // Lines and spans past the last have that one's scale.
    DEVICE int line_offset(int line) const { return (min(line, last_line) >> line_shift) * line_stride; }
    DEVICE int span_offset(int span) const { return (min(span, last_span) >> span_shift) * span_stride; }
    DEVICE float f32_at(int offset) const { return data ? __ldg(static_cast<const float *>(data) + offset) : 1; }
};

// Finds them for a's rows or b's columns. It is false unless a block is a whole axis or a power of two on each side,
// and has whole spans.
inline bool find_block_scales(block_scales *found, const assay_call *call, int factor, int input) {
    const DLTensor *codes = call->inputs[factor], *scales = call->inputs[input];
    *found = {nullptr, ASSAY_F32, 0, 0, block_scales::WHOLE, block_scales::WHOLE};
    if (!scales)
        return true;
    int64_t reach = 0;
    auto describe_axis = [&](int axis, int unit, int *stride, int *shift, int *last) {
        int64_t block = assay_integer_of(call, factor == SCALED_A ? "a_block" : "b_block", axis);
        int64_t apart = broadcast_stride(scales, 2 - axis);
        if (apart == 0)
            return true;
        reach += std::abs(apart) * scales->shape[scales->ndim - 2 + axis];
        *stride = apart;
        *shift = __builtin_ctzll(block) - __builtin_ctz(unit);
        *last = (codes->shape[axis] - 1) / unit;
        return block >= unit && (block & (block - 1)) == 0;
    };
    found->data = scales->data;
    found->dtype = assay_dtype_of(scales);
    int line_axis = factor == SCALED_A ? 0 : 1;
    return describe_axis(line_axis, 1, &found->line_stride, &found->line_shift, &found->last_line) &&
           describe_axis(1 - line_axis, SPAN, &found->span_stride, &found->span_shift, &found->last_span) &&
           reach <= INT32_MAX;
}

#endif
