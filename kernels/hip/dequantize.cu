// dequantize. Where rows are aligned and a block holds whole packs of 8 codes, a thread takes such a pack from each of
// 4 rows, and starts all their loads at once. Elsewhere it takes one element.
#include "codes.h"
#include "ops.h"
#include "pack.h"

namespace {

constexpr int WIDTH = 8, ROWS = 4;

__global__ void __launch_bounds__(BLOCK)
    dequantize_kernel(quantised x, matrix tensor_scale, matrix out, divisor columns) {
    for (int64_t i = thread_in_grid(); i < out.rows * out.columns; i += threads_in_grid()) {
        division at = columns.divide(i);
        out.set(at.quotient, at.remainder, x.at(at.quotient, at.remainder) * tensor_scale.at_or(0, 0, 1));
    }
}

// Codes of 4 bits fill only the first word.
using code_pack = pack<uint8_t, WIDTH>;

template <class Format> DEVICE lanes<float, WIDTH> decode_as(const code_pack &codes) {
    lanes<float, WIDTH> values;
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
        values.of[i] = Format::widen(std::is_base_of_v<nibble, Format> ? codes.words[0] >> 4 * i & 0xf : codes.get(i));
    return values;
}

constexpr unsigned UNUSUAL_CODES = ASSAY_ONLY(ASSAY_E4M3FNUZ) | ASSAY_ONLY(ASSAY_E5M2FNUZ) | ASSAY_ONLY(ASSAY_E8M0);

DEVICE lanes<float, WIDTH> decode(assay_dtype dtype, const code_pack &codes) {
    switch (dtype) {
    case ASSAY_E2M1:
        return decode_as<e2m1>(codes);
    case ASSAY_I4:
        return decode_as<i4>(codes);
    case ASSAY_U4:
        return decode_as<u4>(codes);
    case ASSAY_I8:
        return decode_as<i8>(codes);
    case ASSAY_U8:
        return decode_as<u8>(codes);
    default:
        return widen_pack(dtype, codes);
    }
}

template <class Bits>
__global__ void __launch_bounds__(BLOCK)
    dequantize_packs_kernel(quantised x, bool has_nibbles, const float *tensor_scale, matrix out, divisor across,
                            int64_t count) {
    for (int64_t number = thread_in_grid(); number < count; number += threads_in_grid()) {
        division place = across.divide(number);
        int64_t top = place.quotient * ROWS, left = place.remainder * WIDTH;
        int64_t block_column = x.block_columns.divide(left).quotient;
        int rows = at_most(ROWS, out.rows - top);
        code_pack codes[ROWS] = {};
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            int64_t first = ((top + row) * x.codes.row + left) / WIDTH;
            if (row < rows && has_nibbles)
                codes[row].words[0] = aligned_as<uint32_t>(x.codes.data)[first];
            else if (row < rows)
                codes[row] = aligned_as<code_pack>(x.codes.data)[first];
        }
        float whole = tensor_scale ? *tensor_scale : 1;
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            if (row >= rows)
                break;
            int64_t block_row = x.block_rows.divide(top + row).quotient;
            float scale = x.scales.inlined_at(block_row, block_column);
            float zero = x.zeros.data ? x.zeros.inlined_at(block_row, block_column) : 0;
            lanes<float, WIDTH> values = decode(x.codes.dtype, codes[row]);
#pragma unroll
            for (float &value : values.of)
                value = (value - zero) * scale * whole;
            *aligned_as<pack<Bits, WIDTH>>(static_cast<Bits *>(out.data) + (top + row) * out.row + left) =
                narrow_lanes<Bits>(out.dtype, values);
        }
    }
}

} // namespace

assay_status run_dequantize(const assay_call *call, assay_error *error) {
    const DLTensor *const *inputs = call->inputs;
    quantised x = quantised_of(call, "block", inputs[0], inputs[1], inputs[2]);
    matrix out = matrix_of(call->outputs[0]);
    if (has_aligned_runs(x.codes, WIDTH) && has_aligned_runs(out, WIDTH) && x.block_columns.value % WIDTH == 0 &&
        !(ASSAY_ONLY(call->dtype) & UNUSUAL_CODES)) {
        int64_t across = out.columns / WIDTH, count = divide_up(out.rows, ROWS) * across;
        launch(call->stream,
               out.dtype == ASSAY_F32 ? dequantize_packs_kernel<uint32_t> : dequantize_packs_kernel<uint16_t>,
               grid_of(divide_up(count, BLOCK)), BLOCK, x, assay_format_of(call->dtype)->dlpack.bits == 4,
               data_of<float>(inputs[3]), out, divisor_of(across), count);
    } else {
        launch(call->stream, dequantize_kernel, grid_of(divide_up(out.rows * out.columns, BLOCK)), BLOCK, x,
               matrix_of(inputs[3]), out, divisor_of(out.columns));
    }
    return launch_status(call, error);
}
