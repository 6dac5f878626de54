// The ops that build on a softmax: log_softmax, cross_entropy, and the gradients of softmax and of that loss.
#include "ops/bounds.h"
#include "ops/rewrite.h"

enum { LOGITS, LABELS };

static void cost_of_logits(const assay_call *call, double *bytes, double *flops) {
    cost_of_reading(call, bytes, flops);
    *flops *= 5;
}

// A kernel needs only one of x and out.
static void cost_of_softmax_gradient(const assay_call *call, double *bytes, double *flops) {
    cost_of_logits(call, bytes, flops);
    *bytes = fmin(*bytes,
                  3 * (double)assay_bytes_of(call->inputs[LOGITS]->dtype, assay_element_count(call->inputs[LOGITS])));
}

static assay_status validate_labels(const assay_call *call, assay_error *error) {
    const DLTensor *labels = call->inputs[LABELS];
    int64_t classes = call->inputs[LOGITS]->shape[1], ignored = assay_integer_of(call, "ignore", 0);
    for (int64_t row = 0; labels->data && row < labels->shape[0]; row++) {
        int64_t label = element_of(labels, row).integer;
        if (label != ignored && (label < 0 || label >= classes))
            return assay_refuse(error, ASSAY_INDEX_OUT_OF_RANGE, "labels that name a class, or are ignored",
                                phrase_of("labels from 0 to %" PRId64 ", or %" PRId64, classes - 1, ignored).text,
                                "labels[%" PRId64 "] is %" PRId64, row, label);
    }
    return ASSAY_OK;
}

// Of eight labels, one is ignored, one is the first class and one the last.
static double any_label(const filling *self, int64_t row, int64_t column, double value) {
    (void)row, (void)value;
    int64_t classes = smaller(self->call->inputs[LOGITS]->shape[1], INT32_MAX),
            ignored = assay_integer_of(self->call, "ignore", 0);
    const int64_t planted[] = {ignored == (int32_t)ignored ? ignored : 0, 0, classes - 1};
    uint64_t turn = ((uint64_t)column * 3 + bits_at(self, -1, 0)) % 8;
    return (double)(turn < 3 ? planted[turn] : random_below(bits_at(self, 0, column), classes));
}

static assay_status draw_labels(const assay_call *call, uint64_t seed, assay_error *error) {
    (void)error;
    rewrite(&(filling){.call = call, .key = {seed, LABELS}}, call->inputs[LABELS], any_label);
    return ASSAY_OK;
}

// The scale is |x| + |max|, as for softmax, whose relative error is an absolute one here.
static double limit_of_logarithm(const assay_precision *precision, const assay_expected *expected) {
    if (expected->terms == 0)
        return 0; // an ignored row
    double growth = 2 * growth_of_row(precision, expected->terms) + 4 * expected->scale + 4 * fabs(expected->value);
    return precision->roundoff * growth + precision->input_error * (1 + fabs(expected->value));
}

// The scale is that of the terms that are subtracted. docs/gradients.md names the figures.
enum { EXPONENT_SCALE, UNDERFLOW_SCALE, OWN_TERMS, SUM_MAGNITUDES, SUM_ROOT_OF_SQUARES, FIGURE_COUNT };

static double limit_of_loss_gradient(const assay_precision *precision, const assay_expected *expected) {
    double of_steps =
        2 * growth_of_row(precision, expected->terms) * expected->scale + 8 * expected->figures[EXPONENT_SCALE];
    return precision->roundoff * of_steps +
           precision->input_error * (expected->scale + expected->figures[EXPONENT_SCALE]) +
           precision->smallest_normal * expected->figures[UNDERFLOW_SCALE];
}

// The saved weights have been rounded to the dtype, and so may their products with grad be.
static double limit_of_softmax_gradient(const assay_precision *precision, const assay_expected *expected) {
    const double *figures = expected->figures;
    double of_sum = sum_of_roundings(precision, 2, figures[SUM_MAGNITUDES], figures[SUM_ROOT_OF_SQUARES]);
    double underflow = precision->dtype == ASSAY_F16 ? 0x1p-25 * figures[UNDERFLOW_SCALE] : 0;
    return roundoff_of_inputs(precision) * (2 * figures[OWN_TERMS] + of_sum) + underflow +
           limit_of_loss_gradient(precision, expected);
}

static const assay_bound bound_of_logarithm = {sizeof(assay_bound), .limit = limit_of_logarithm,
                                               .usual_magnitude = usually_one};

enum {
    FINITE_FILLS = ASSAY_FILL_SIGNED | ASSAY_FILL_PEAK | ASSAY_FILL_NEGATIVE | ASSAY_FILL_OFFSET | ASSAY_FILL_SPREAD,
};

#define ON_LOGITS(op_name)                                                                                             \
    .size = sizeof(assay_op), .name = (op_name), .family = "normalisation", .dtypes = ASSAY_FLOATS
#define AXIS                                                                                                           \
    {                                                                                                                  \
        { .name = "axis", .syntax = ASSAY_INTEGER, .fallback = "-1" }                                                  \
    }
#define LOSS(op_name)                                                                                                  \
    ON_LOGITS(op_name), .attributes = {{.name = "ignore", .syntax = ASSAY_INTEGER, .fallback = "-100"}},               \
                        .cost = cost_of_logits, .draw = draw_labels, .validate_values = validate_labels,               \
                        .rotates_floats = true, .example = "x=16x16 labels=16"
#define LOSS_CLAUSES "; x over C; C>=1; ignore from (-100,-1,0,1)"
#define LABEL_INPUT                                                                                                    \
    { "labels", ASSAY_STRUCTURED, ASSAY_INTEGERS, ASSAY_I64 }

static const assay_op ops[] = {
    {
        ON_LOGITS("log_softmax"),
        .inputs = {{.name = "x"}},
        .outputs = {{.name = "out"}},
        .attributes = AXIS,
        .signature = "x=[A]xNx[B] -> out=[A]xNx[B]; x over N",
        .cost = cost_of_logits,
        .bounds = {&bound_of_logarithm},
        .fills = FINITE_FILLS | ASSAY_FILL_SPECIAL,
        .example = "x=16x16",
    },
    {
        LOSS("cross_entropy"),
        .inputs = {{.name = "x"}, LABEL_INPUT},
        .outputs = {{"out", 0, ASSAY_ONLY(ASSAY_F32), ASSAY_F32}},
        .signature = "x=NxC labels=N -> out=N" LOSS_CLAUSES,
        .bounds = {&bound_of_logarithm},
        .fills = FINITE_FILLS | ASSAY_FILL_SPECIAL,
    },
    {
        ON_LOGITS("softmax_backward"),
        .forward = "softmax",
        .inputs = {{.name = "x"}, {.name = "out", .roles = SAVED}, GRAD},
        .outputs = {{.name = "grad_x"}},
        .attributes = AXIS,
        .signature = "x=[A]xNx[B] out=[A]xNx[B] grad=[A]xNx[B] -> grad_x=[A]xNx[B]; x over N",
        .cost = cost_of_softmax_gradient,
        .bounds = {&(const assay_bound){sizeof(assay_bound), .limit = limit_of_softmax_gradient,
                                        .usual_magnitude = usual_scale, .figure_count = FIGURE_COUNT}},
        .fills = ASSAY_FILL_SIGNED | ASSAY_FILL_PEAK | ASSAY_FILL_SPREAD,
        .example = "x=16x16",
    },
    {
        LOSS("cross_entropy_backward"),
        .inputs = {{.name = "x", .roles = ASSAY_IN_PLACE},
                   LABEL_INPUT,
                   {"grad", ASSAY_IMPLIED, ASSAY_ONLY(ASSAY_F32), ASSAY_F32}},
        .outputs = {{.name = "grad_x"}},
        .signature = "x=NxC labels=N grad=N -> grad_x=NxC" LOSS_CLAUSES,
        .bounds = {&(const assay_bound){sizeof(assay_bound), .limit = limit_of_loss_gradient,
                                        .usual_magnitude = usual_scale, .figure_count = OWN_TERMS}},
        .fills = FINITE_FILLS,
    },
};

const op_table logit_ops = {.ops = ops, .count = ASSAY_COUNT(ops), .is_newer = true};
