// scaled_matmul of e4m3 and of i8 on Hopper. The tensor cores keep only 14 bits of a sum of fp8 products, so each
// step's 128 terms are summed apart, and then scaled and added in f32. While one group does that, the other has the
// tensor cores. A tile of 256 columns is taken in two halves, so that the registers hold both kinds of sum.
#include "block_scales.cuh"
#include "factor.h"
#include "kernels.h"
#include "product.cuh"

namespace {

constexpr int PART = 128; // the columns that are summed at once, and that share b's scale

struct fp8_terms {
    using sum = float;
    static constexpr int SPARE_REGISTERS = PART / 2;
    block_scales a_scales, b_scales;

    // As a local constant, WIDTH would crash CUDA 12.0.
    template <class Sums, class Shape, int WIDTH = std::min(Shape::COLUMNS, PART)>
    DEVICE void add_steps(Sums &sums, stage_ring<Shape> &ring, const tile &at) const {
        constexpr int PARTS = Shape::COLUMNS / WIDTH;
        struct step_scales {
            float rows[2], parts[PARTS];
        };
        int own_rows = group_in_block() * BOX_BYTES, row = at.row + warp_row() + threadIdx.x % 32 / 4;
        // The four lanes that share a row load the scales of four steps, one each, and four steps before their use.
        auto load_scales = [&](int first_step) {
            int step = first_step + threadIdx.x % 4;
            step_scales loaded = {{a_scales.f32_at(row, step), a_scales.f32_at(row + 8, step)}};
#pragma unroll
            for (int part = 0; part < PARTS; part++)
                loaded.parts[part] = b_scales.f32_at(at.column + part * WIDTH, step);
            return loaded;
        };
        step_scales next = load_scales(at.first_step), held = next;
        group_sums<WIDTH> narrow = {};
#pragma unroll 1
        for (int step = 0; step < at.steps; step++, ring.advance()) {
            ring.wait_until_filled();
#pragma unroll
            for (int part = 0; part < PARTS; part++) {
                start_products<ASSAY_E4M3>(narrow, describe(ring.a() + own_rows),
                                           describe(ring.b() + part * WIDTH * LINE_BYTES), false);
                if (part == 0 && step % 4 == 0 && (a_scales.span_stride || b_scales.span_stride)) {
                    held = next;
                    next = load_scales(at.first_step + step + 4);
                }
                float factors[] = {__shfl_sync(~0U, held.rows[0] * held.parts[part], step, 4),
                                   __shfl_sync(~0U, held.rows[1] * held.parts[part], step, 4)};
                wait_for_products<0>(narrow);
                if (part == PARTS - 1)
                    ring.release(ring.at);
#pragma unroll
                for (int i = 0; i < WIDTH / 2; i++) {
                    float &total = sums[part * WIDTH / 8 + i / 4][i % 4];
                    total = fmaf(narrow[i / 4][i % 4], factors[i % 4 / 2], total);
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
        float scales[] = {a_scales.f32_at(row, 0), a_scales.f32_at(row + 8, 0)};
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
                    int64_t{1} << terms.b_scales.line_shift >= PART;
    if (!in_steps)
        terms.b_scales = {};
    if (!find_block_scales(&terms.a_scales, call, SCALED_A, A_SCALE) || terms.a_scales.dtype != ASSAY_F32 ||
        !(in_steps || has_scale_for_each_column(call)))
        return assay_fail(error, ASSAY_UNSUPPORTED,
                          "it takes scales of f32, for rows and columns or for blocks of 128");
    return multiply_bytes<tile_shape<2, 256, 1>, tile_shape<2, 128, 1>, tile_shape<1, 64, 2>>(
        call, terms, in_steps ? nullptr : call->inputs[B_SCALE], plan, error);
}

assay_status matmul_of_int8(const assay_call *call, assay_plan *plan, assay_error *error) {
    int8_terms terms = {.gives_i32 = assay_dtype_of(call->outputs[0]) == ASSAY_I32};
    if (!find_block_scales(&terms.a_scales, call, SCALED_A, A_SCALE) || terms.a_scales.dtype != ASSAY_F32 ||
        terms.a_scales.span_stride != 0 || !has_scale_for_each_column(call))
        return assay_fail(error, ASSAY_UNSUPPORTED, "it takes scales of f32, for rows and columns");
    if (call->inputs[SCALED_A]->shape[1] >= 1 << 17)
        return assay_fail(error, ASSAY_UNSUPPORTED, "a sum of 2^17 terms could overflow its i32");
    return multiply_bytes<tile_shape<2, 256, 1>, tile_shape<2, 128, 1>, tile_shape<1, 64, 2>>(
        call, terms, call->inputs[B_SCALE], plan, error);
}
