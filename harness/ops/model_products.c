// The matmuls of today's models: scaled_matmul on quantised factors, and grouped_matmul for a mixture of experts.
#include "ops/bounds.h"
#include "ops/offsets.h"
#include "ops/scales.h"
#include "ops/shape_rule.h"

enum { A, B, A_SCALE, B_SCALE, B_ZERO, BIAS, WHOLE_SCALE };
enum { STARTS = 2 };

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is assay_op's
static void cost_of_product(const assay_call *call, double *bytes, double *flops) {
    (void)bytes;
    *flops *= 2 * (double)call->inputs[A]->shape[1];
}

// b has `rank` axes, of which the last two are its matrix.
static assay_status require_factors(const assay_call *call, int rank, assay_error *error) {
    const DLTensor *a = call->inputs[A], *b = call->inputs[B];
    TRY(require_rank("a", a, 2, 2, error));
    TRY(require_rank("b", b, rank, rank, error));
    assay_shape wanted;
    shape_like(&wanted, b);
    wanted.extent[rank - 2] = a->shape[1];
    return require_shape("b", b, &wanted, ASSAY_MATMUL_INCOMPATIBLE, error);
}

static void complete_scaled(const assay_call *call, assay_attribute *attributes) {
    const DLTensor *const *inputs = call->inputs;
    complete_block("a_block", inputs[A], inputs[A_SCALE], &attributes[A]);
    complete_block("b_block", inputs[B], inputs[B_SCALE] ? inputs[B_SCALE] : inputs[B_ZERO], &attributes[B]);
}

static assay_status infer_scaled(const assay_call *call, assay_shape *out, assay_error *error) {
    const DLTensor *a = call->inputs[A], *b = call->inputs[B];
    TRY(require_factors(call, 2, error));
    TRY(require_tiling(call, "a_block", A, A_SCALE, error));
    TRY(require_tiling(call, "b_block", B, B_SCALE, error));
    TRY(require_tiling(call, "b_block", B, B_ZERO, error));
    TRY(require_scalar(call, WHOLE_SCALE, error));
    if (call->inputs[BIAS])
        TRY(require_shape("bias", call->inputs[BIAS], &(assay_shape){.rank = 1, .extent = {b->shape[1]}},
                          ASSAY_DIMENSION_CONSTRAINT_VIOLATED, error));
    bool is_whole = !assay_is_float(call->dtype) && !assay_is_float(assay_dtype_of(b));
    for (int i = A_SCALE; i < call->input_count; i++)
        is_whole &= !call->inputs[i];
    assay_dtype real = ASSAY_ONLY(call->dtype) & ASSAY_HALVES ? call->dtype : ASSAY_F32;
    *out = (assay_shape){2, {a->shape[0], b->shape[1]}, is_whole ? ASSAY_I32 : real, is_whole ? 0 : WIDE_FLOATS};
    return ASSAY_OK;
}

static void finish_scaled_fill(const assay_call *call, assay_fill fill, uint64_t seed) {
    draw_scales(call, A_SCALE, fill, seed);
    draw_scales(call, B_SCALE, fill, seed);
    draw_scales(call, WHOLE_SCALE, fill, seed);
}

// The reference gives S as the scale, K as the terms, and these. docs/quantisation.md derives the bound.
enum { ROOT_SUM_OF_SQUARES, ZERO_SCALE, LEAST_TERM, UNDERFLOW_SCALE, FIGURE_COUNT };

// Its truncations drift within an interval, and those of different intervals cancel.
static double error_of_narrow_sums(const assay_precision *precision, const assay_expected *expected, double scale) {
    double terms = terms_before_promotion(precision, expected->terms), root = sqrt(terms);
    if (precision->fill != ASSAY_FILL_SIGNED)
        return 2 * (terms + 2) * precision->roundoff * scale;
    return (16 + root / 4) * precision->roundoff *
           fmin(scale, root * expected->figures[ROOT_SUM_OF_SQUARES] + scale / expected->terms);
}

static double limit_of_scaled(const assay_precision *precision, const assay_expected *expected) {
    const double *figures = expected->figures;
    double scale = expected->scale + 2 * figures[ZERO_SCALE], terms = expected->terms;
    // A kernel may apply the scales after the sum, which overflows sooner.
    if (scale > precision->highest * fmax(figures[LEAST_TERM], 0x1p-64))
        return ASSAY_ANY_VALUE;
    bool sums_exactly = precision->roundoff <= 0x1p-24 ||
                        (precision->roundoff <= 0x1p-14 && terms_before_promotion(precision, terms) <= 0x1p16);
    if (precision->fill == ASSAY_FILL_INTEGERS && sums_exactly && scale < 0x1p24 * figures[LEAST_TERM])
        return figures[LEAST_TERM] / 4;
    double growth = 8 + fmin(2 * (terms + 2), precision->fill == ASSAY_FILL_SIGNED ? 16 + 2 * sqrt(terms) : INFINITY);
    double limit = growth * 0x1p-24 * scale + precision->input_error * scale + precision->smallest_normal * (1 + terms);
    if (precision->roundoff > 0x1p-24 && terms > 0)
        limit += error_of_narrow_sums(precision, expected, scale);
    // Beside an a of 16 bits, the scaled elements of b may be rounded to its dtype.
    if (ASSAY_ONLY(precision->dtype) & ASSAY_HALVES && figures[UNDERFLOW_SCALE] > 0)
        limit += roundoff_of_inputs(precision) * sum_of_roundings(precision, 2, scale, figures[ROOT_SUM_OF_SQUARES]) +
                 (precision->dtype == ASSAY_F16 ? 0x1p-25 * figures[UNDERFLOW_SCALE] : 0);
    return limit;
}

static assay_status infer_grouped(const assay_call *call, assay_shape *out, assay_error *error) {
    TRY(require_factors(call, 3, error));
    if (ASSAY_ONLY(call->dtype) & ASSAY_HALVES)
        out->other_dtypes = ASSAY_ONLY(ASSAY_F32);
    return signature_infer(built_in_op(call->op), call, out, error);
}

static assay_status validate_groups(const assay_call *call, assay_error *error) {
    return validate_offsets(call->inputs[STARTS], call->inputs[A]->shape[0], error);
}

static assay_status draw_groups(const assay_call *call, uint64_t seed, assay_error *error) {
    (void)error;
    draw_offsets(call->inputs[STARTS], call->inputs[A]->shape[0], seed);
    return ASSAY_OK;
}

// The matrix of an empty group is not read.
static void cost_of_grouped(const assay_call *call, double *bytes, double *flops) {
    const DLTensor *b = call->inputs[B], *starts = call->inputs[STARTS];
    cost_of_product(call, bytes, flops);
    for (int64_t group = 0; starts->data && b->strides[0] && group < b->shape[0]; group++)
        if (element_of(starts, group).integer == element_of(starts, group + 1).integer)
            *bytes -= (double)assay_bytes_of(b->dtype, b->shape[1] * b->shape[2]);
}

#define B_SCALES "((K+Q-1)/Q)x((N+R-1)/R)"

static const assay_op ops[] = {
    {
        OP("scaled_matmul", "matmul"),
        .inputs = {{.name = "a"},
                   {"b", ASSAY_FOLLOWS_CALL, ASSAY_QUANTISED, ASSAY_E4M3},
                   SCALE("a_scale", ASSAY_OPTIONAL),
                   SCALE("b_scale", ASSAY_OPTIONAL),
                   ZERO("b_zero"),
                   {"bias", ASSAY_OPTIONAL, WIDE_FLOATS, ASSAY_F32},
                   TENSOR_SCALE},
        .attributes = {{.name = "a_block"}, {.name = "b_block"}},
        .dtypes = ASSAY_FLOAT8S | ASSAY_HALVES | ASSAY_ONLY(ASSAY_E2M1) | ASSAY_ONLY(ASSAY_I8) | ASSAY_ONLY(ASSAY_I4),
        .signature = "a=MxK b=KxN a_scale=((M+P-1)/P)x((K+Q-1)/Q) b_scale=" B_SCALES " b_zero=" B_SCALES
                     " bias=N tensor_scale=scalar -> out=MxN; a b over K; P R from (1,1,1,128,4096); Q from "
                     "(16,32,32,128,128,4096)",
        .complete = complete_scaled,
        .infer = infer_scaled,
        .cost = cost_of_product,
        .bounds = {&(const assay_bound){sizeof(assay_bound), .limit = limit_of_scaled, .usual_magnitude = usual_sum,
                                        .figure_count = FIGURE_COUNT}},
        .fills = ASSAY_FILL_SIGNED | ASSAY_FILL_INTEGERS | ASSAY_FILL_WIDE,
        .finish_fill = finish_scaled_fill,
        .sampled_from = 2e10,
        .example = "a=16x64 b=64x16 a_scale=16x2 b_scale=2x16",
    },
    {
        OP("grouped_matmul", "matmul"),
        .inputs = {{.name = "a"}, {.name = "b"}, I32_TABLE("starts")},
        .dtypes = ASSAY_FLOATS,
        .signature = "a=NxK b=GxKxM starts=(G+1) -> out=NxM; a b over K; G>=1; N<=2147483647; G from (1,2,3,4,8,8,17)",
        .infer = infer_grouped,
        .cost = cost_of_grouped,
        .accuracy = ASSAY_SUM,
        .fills = ASSAY_FILL_SIGNED | ASSAY_FILL_INTEGERS | ASSAY_FILL_PAIRED | ASSAY_FILL_SPECIAL,
        .draw = draw_groups,
        .rotates_floats = true,
        .validate_values = validate_groups,
        .sampled_from = 2e10,
        .example = "a=16x16 b=4x16x16 starts=5",
    },
};

const op_table model_product_ops = {.ops = ops, .count = ASSAY_COUNT(ops), .is_newer = true};
