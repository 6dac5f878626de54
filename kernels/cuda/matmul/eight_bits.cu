// scaled_matmul of e4m3 and of i8 on Hopper. The tensor cores keep only 14 bits of a sum of fp8 products, so each
// step's 128 terms are summed apart, and then scaled and added in f32. While one group does that, the other has the
// tensor cores. The widest tiles are taken in two halves, so that the registers hold both kinds of sum.
#include "block_scales.cuh"
#include "factor.h"
#include "kernels.h"
#include "product.cuh"

namespace {

constexpr int B_BLOCK = 128;      // the fewest columns that share a scale of b within the sums
constexpr int WIDEST_WHOLE = 192; // of the tiles that are summed at once

template <int Columns> using byte_tile = tile_shape<2, Columns, 1, Columns>;

// The scales of each step in turn, for a lane's two rows and for the parts of its tile. The four lanes that share the
// rows load those of four steps, one each, and four steps before their use.
template <int Parts> struct step_scales {
    const block_scales &a, &b;
    int first_step, offsets[2 + Parts];
    float now[2 + Parts], held[2 + Parts], next[2 + Parts];

    DEVICE step_scales(const block_scales &of_a, const block_scales &of_b, const tile &at)
        : a(of_a), b(of_b), first_step(at.first_step) {
        int row = at.row + warp_row() + threadIdx.x % 32 / 4;
#pragma unroll
        for (int i = 0; i < 2 + Parts; i++)
            offsets[i] = i < 2 ? a.line_offset(row + 8 * i) : b.line_offset(at.column + (i - 2) * B_BLOCK);
        load(0);
        move_to(0);
    }

    DEVICE void load(int step) {
        int span = first_step + step + threadIdx.x % 4, in_a = a.span_offset(span), in_b = b.span_offset(span);
#pragma unroll
        for (int i = 0; i < 2 + Parts; i++)
            next[i] = i < 2 ? a.f32_at(offsets[i] + in_a) : b.f32_at(offsets[i] + in_b);
    }

    DEVICE void move_to(int step) {
        if (step % 4 == 0) {
#pragma unroll
            for (int i = 0; i < 2 + Parts; i++)
                held[i] = next[i];
            load(step + 4);
        }
#pragma unroll
        for (int i = 0; i < 2 + Parts; i++)
            now[i] = __shfl_sync(~0U, held[i], step, 4);
    }

    DEVICE void multiply(float (&factors)[Parts][2]) const {
#pragma unroll
        for (int i = 0; i < 2 * Parts; i++)
            factors[i / 2][i % 2] = now[i % 2] * now[2 + i / 2];
    }
};

struct fp8_terms {
    using sum = float;
    static constexpr int SPARE_REGISTERS = 64;
    block_scales a_scales, b_scales;

    // As local constants, PARTS and WIDTH would crash CUDA 12.0.
    template <class Sums, class Shape, int PARTS = (Shape::COLUMNS > WIDEST_WHOLE ? 2 : 1),
              int WIDTH = Shape::COLUMNS / PARTS>
    DEVICE void add_steps(Sums &sums, stage_ring<Shape> &ring, const tile &at) const {
        int own_rows = group_in_block() * BOX_BYTES;
        step_scales<PARTS> scales(a_scales, b_scales, at);
        float factors[PARTS][2];
        scales.multiply(factors);
        group_sums<WIDTH> narrow = {};
#pragma unroll 1
        for (int step = 0; step < at.steps; step++, ring.advance()) {
            ring.wait_until_filled();
#pragma unroll
            for (int part = 0; part < PARTS; part++) {
                start_products<ASSAY_E4M3>(narrow, describe(ring.a() + own_rows),
                                           describe(ring.b() + part * WIDTH * LINE_BYTES), false);
                // Shuffles are slow while wgmma reads shared memory, so they are made a step ahead.
                if (part == 0 && (a_scales.span_stride || b_scales.span_stride)) {
                    scales.multiply(factors);
                    scales.move_to(step + 1);
                }
                wait_for_products<0>(narrow);
                if (part == PARTS - 1)
                    ring.release(ring.at);
#pragma unroll
                for (int i = 0; i < WIDTH / 2; i++) {
                    float &total = sums[part * WIDTH / 8 + i / 4][i % 4];
                    total = fmaf(narrow[i / 4][i % 4], factors[part][i % 4 / 2], total);
                }
            }
        }
    }
};

struct int8_terms {
    using sum = int32_t;
    static constexpr int SPARE_REGISTERS = 64; // for the sums as floats
    block_scales a_scales;
    bool gives_i32;

    template <class Sums, class Ring> DEVICE void add_steps(Sums &sums, Ring &ring, const tile &at) const {
        add_plain_steps<ASSAY_I8, true, true>(sums, ring, at.steps);
    }

    template <int Pieces>
    DEVICE void finish(float (&floats)[Pieces][4], const sum (&sums)[Pieces][4], const tile &at) const {
        int row = at.row + warp_row() + threadIdx.x % 32 / 4;
        float scales[] = {a_scales.f32_at(a_scales.line_offset(row)), a_scales.f32_at(a_scales.line_offset(row + 8))};
#pragma unroll
        for (int i = 0; i < 4 * Pieces; i++)
            floats[i / 4][i % 4] =
                gives_i32 ? __int_as_float(sums[i / 4][i % 4]) : sums[i / 4][i % 4] * scales[i % 4 / 2];
    }
};

// Whether b's scale is absent, or the same for all terms and given for each column or for all.
bool has_scale_for_each_column(const assay_call *call) {
    const DLTensor *scale = call->inputs[B_SCALE];
    return !scale || (assay_dtype_of(scale) == ASSAY_F32 && broadcast_stride(scale, 2) == 0 &&
                      (broadcast_stride(scale, 1) == 0 || assay_integer_of(call, "b_block", 1) == 1));
}

// `column_scale` is the one that the terms leave out.
template <class... Shapes, class Terms>
assay_status multiply_bytes(const assay_call *call, const Terms &terms, const DLTensor *column_scale, assay_plan *plan,
                            assay_error *error) {
    const DLTensor *out = call->outputs[0];
    strided_lines a = rows_of(call->inputs[SCALED_A]), b = columns_of(call->inputs[SCALED_B]);
    product<mapped_factor, mapped_factor, Terms> work = {.terms = terms};
    if (assay_dtype_of(call->inputs[SCALED_B]) != call->dtype || call->inputs[B_ZERO] || call->inputs[TENSOR_SCALE])
        return assay_fail(error, ASSAY_UNSUPPORTED,
                          "it takes factors of one dtype, with no zero point or tensor_scale");
    if (!set_extents(&work.size, a.lines, b.lines, divide_up(a.terms, LINE_BYTES)))
        return assay_fail(error, ASSAY_UNSUPPORTED, "it takes no empty or vast product");
    factor_mapper mapper = {call, plan};
    return multiply<Shapes...>(call, work, !plan, error, [&] {
        if (!mapper.map(&work.a, a, work.cut.rows) || !mapper.map(&work.b, b, work.cut.columns, work.cut.pair))
            return false;
        work.follows_repack = mapper.finish();
        work.out = tile_output_of(out, work.size, work.cut, out->strides[0], out->strides[1]);
        work.out.column_scale = line_values_of(column_scale);
        work.out.column_bias = line_values_of(call->inputs[SCALED_BIAS]);
        return true;
    });
}

} // namespace

assay_status matmul_of_fp8(const assay_call *call, assay_plan *plan, assay_error *error) {
    fp8_terms terms = {};
    bool in_steps = find_block_scales(&terms.b_scales, call, SCALED_B, B_SCALE) && terms.b_scales.dtype == ASSAY_F32 &&
                    int64_t{1} << terms.b_scales.line_shift >= B_BLOCK;
    if (!in_steps)
        terms.b_scales = {};
    if (!find_block_scales(&terms.a_scales, call, SCALED_A, A_SCALE) || terms.a_scales.dtype != ASSAY_F32 ||
        !(in_steps || has_scale_for_each_column(call)))
        return assay_fail(error, ASSAY_UNSUPPORTED,
                          "it takes scales of f32, for rows and columns or for blocks of 128");
    // Tiles of other widths would straddle the blocks of b's scales.
    if (terms.b_scales.line_stride != 0)
        return multiply_bytes<byte_tile<256>, byte_tile<128>, tile_shape<1, 64, 2>>(call, terms, nullptr, plan, error);
    return multiply_bytes<byte_tile<256>, byte_tile<224>, byte_tile<192>, byte_tile<160>, byte_tile<128>, byte_tile<96>,
                          byte_tile<64>, tile_shape<1, 128, 2>, tile_shape<1, 64, 2>>(
        call, terms, in_steps ? nullptr : call->inputs[B_SCALE], plan, error);
}

assay_status matmul_of_int8(const assay_call *call, assay_plan *plan, assay_error *error) {
    int8_terms terms = {.gives_i32 = assay_dtype_of(call->outputs[0]) == ASSAY_I32};
    if (!find_block_scales(&terms.a_scales, call, SCALED_A, A_SCALE) || terms.a_scales.dtype != ASSAY_F32 ||
        terms.a_scales.span_stride != 0 || !has_scale_for_each_column(call))
        return assay_fail(error, ASSAY_UNSUPPORTED, "it takes scales of f32, for rows and columns");
    if (call->inputs[SCALED_A]->shape[1] >= 1 << 17)
        return assay_fail(error, ASSAY_UNSUPPORTED, "a sum of 2^17 terms could overflow its i32");
    return multiply_bytes<byte_tile<256>, byte_tile<128>, tile_shape<1, 64, 2>>(call, terms, call->inputs[B_SCALE],
                                                                                plan, error);
}
