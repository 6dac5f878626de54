// dequantize. Where rows are aligned and a block holds whole packs of the output, a thread takes such a pack from each
// of 4 rows, and starts all their loads at once. Elsewhere it takes one element.
#include "codes.h"
#include "ops.h"
#include "pack.h"

namespace {

constexpr int ROWS = 4;

__global__ void __launch_bounds__(BLOCK)
    dequantize_kernel(quantised x, matrix tensor_scale, matrix out, divisor columns) {
    for (int64_t i = thread_in_grid(); i < out.rows * out.columns; i += threads_in_grid()) {
        division at = columns.divide(i);
        out.set(at.quotient, at.remainder, x.at(at.quotient, at.remainder) * tensor_scale.at_or(0, 0, 1));
    }
}

// Codes of 4 bits fill only its first half.
template <int width> using code_pack = pack<uint8_t, width>;

// A code in the low bits of 2^23 is a float that much larger, which spares a slow conversion. Flipping the sign bit of
// a signed one adds `bias`.
template <int code_bits, int width>
DEVICE lanes<float, width> decode_integers(const code_pack<width> &codes, int bias) {
    constexpr uint32_t mask = (1 << code_bits) - 1, per_word = 32 / code_bits;
    lanes<float, width> values;
#pragma unroll
    for (int i = 0; i < width; i++) {
        uint32_t word = codes.words[i / per_word] ^ bias * (~0U / mask);
        values.of[i] = same_bits<float>((word >> i % per_word * code_bits & mask) | 0x4b000000) - (0x1p23F + bias);
    }
    return values;
}

constexpr unsigned UNUSUAL_CODES = ASSAY_ONLY(ASSAY_E4M3FNUZ) | ASSAY_ONLY(ASSAY_E5M2FNUZ) | ASSAY_ONLY(ASSAY_E8M0);

template <int width> DEVICE lanes<float, width> decode(assay_dtype dtype, const code_pack<width> &codes) {
    if (dtype == ASSAY_I4 || dtype == ASSAY_U4)
        return decode_integers<4>(codes, dtype == ASSAY_I4 ? 8 : 0);
    if (dtype == ASSAY_I8 || dtype == ASSAY_U8)
        return decode_integers<8>(codes, dtype == ASSAY_I8 ? 128 : 0);
    if (dtype != ASSAY_E2M1)
        return widen_pack(dtype, codes);
    lanes<float, width> values;
#pragma unroll
    for (int i = 0; i < width; i++)
        values.of[i] = e2m1::widen(codes.words[0] >> 4 * i & 0xf);
    return values;
}

// The scales or zeros of some rows of blocks, with all their loads under way at once.
DEVICE lanes<float, ROWS> load_column(const matrix &from, const int (&rows)[ROWS], int column) {
    lanes<float, ROWS> values = {};
    if (from.data)
        with_any_format(from.dtype, [&](auto format) {
            using Format = decltype(format);
#pragma unroll
            for (int i = 0; i < ROWS; i++)
                values.of[i] =
                    Format::widen(load_bits<Format>(from.data, rows[i] * int(from.row) + column * int(from.column)));
        });
    return values;
}

// Rows past the last are taken as the last, which is then written again.
template <class Bits, int width = full_width<Bits>>
__global__ void __launch_bounds__(BLOCK)
    dequantize_packs_kernel(quantised x, bool has_nibbles, const float *tensor_scale, matrix out, divisor across,
                            int count) {
    for (int number = thread_in_grid(); number < count; number += threads_in_grid()) {
        small_division place = divide(across, number);
        int rows[ROWS], block_rows[ROWS], left = place.remainder * width;
        code_pack<width> codes[ROWS] = {};
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
            rows[i] = smaller(place.quotient * ROWS + i, int(out.rows) - 1);
            block_rows[i] = divide(x.block_rows, rows[i]).quotient;
            int first = rows[i] * (int(x.codes.row) / width) + place.remainder;
            if (has_nibbles)
                codes[i].words[0] = aligned_as<code_pack<width / 2>>(x.codes.data)[first].words[0];
            else
                codes[i] = aligned_as<code_pack<width>>(x.codes.data)[first];
        }
        float whole = tensor_scale ? *tensor_scale : 1;
        int block_column = divide(x.block_columns, left).quotient;
        auto scales = load_column(x.scales, block_rows, block_column);
        auto zeros = load_column(x.zeros, block_rows, block_column);
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
            lanes<float, width> values = decode(x.codes.dtype, codes[i]);
#pragma unroll
            for (float &value : values.of)
                value = (value - zeros.of[i]) * scales.of[i] * whole;
            narrow_lanes<Bits>(out.dtype, values)
                .store_whole(static_cast<Bits *>(out.data) + (rows[i] * int(out.row) + left));
        }
    }
}

bool moves_in_packs(const quantised &x, const matrix &out, int width) {
    return has_aligned_runs(x.codes, width) && has_aligned_runs(out, width) && is_small(x.scales) &&
           is_small(x.zeros) && x.block_columns.value % width == 0 && !(ASSAY_ONLY(x.codes.dtype) & UNUSUAL_CODES);
}

} // namespace

assay_status run_dequantize(const assay_call *call, assay_error *error) {
    const DLTensor *const *inputs = call->inputs;
    quantised x = quantised_of(call, "block", inputs[0], inputs[1], inputs[2]);
    matrix out = matrix_of(call->outputs[0]);
    int width = static_cast<int>(VECTOR_BYTES / assay_element_bytes(call->outputs[0]));
    if (moves_in_packs(x, out, width)) {
        int64_t across = out.columns / width;
        int count = static_cast<int>(divide_up(out.rows, ROWS) * across);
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
