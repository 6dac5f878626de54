// layernorm and rmsnorm, and their gradients.
#include "reference.h"
#include "rows.h"
#include "total.h"

typedef struct variant {
    bool is_centred, is_gradient;
} variant;

enum { X, WEIGHT, BIAS, RESIDUAL = BIAS, GRAD };
enum { GRAD_X, GRAD_WEIGHT, GRAD_BIAS };
// The figures that the bound of a gradient needs.
enum { ROW_COUNT, SUM_MAGNITUDES };

// With h the gradient times the weight, and n the normalised value.
typedef struct gradient_means {
    long double of_h, of_h_n;
    double of_magnitudes, of_product_magnitudes, of_carried; // |h|, |h n|, and |h| times the scale of n's error
} gradient_means;

typedef struct summary {
    long double mean;   // 0 for rmsnorm
    long double factor; // 1 / sqrt(variance + eps); NaN for a NaN row
    double magnitude;   // layernorm: the mean of |x|; rmsnorm: the sum of the finite squares
    double reach; // layernorm: how far from 0 rounding can take the normalised value of equal elements; else infinite
    double overshoot; // how many times too large a kernel's factor may be, beside its roundings
    gradient_means means;
} summary;

typedef struct row {
    variant variant;
    line x, residual, weight, bias, grad;
} row;

static row row_at(const assay_call *call, int64_t number) {
    const DLTensor *const *inputs = call->inputs;
    variant variant = *(const struct variant *)call->data;
    int axis = inputs[X]->ndim - 1;
    return (row){variant,
                 line_of(inputs[X], axis, number),
                 line_of(variant.is_centred ? NULL : inputs[RESIDUAL], axis, number),
                 line_of(inputs[WEIGHT], 0, 0),
                 line_of(variant.is_centred ? inputs[BIAS] : NULL, 0, 0),
                 line_of(variant.is_gradient ? inputs[GRAD] : NULL, axis, number)};
}

// rmsnorm normalises the sum as it is stored. An f64 holds the sum of two narrower floats closely enough to round once.
static double plus_residual(const row *self, int64_t position, double x) {
    return self->residual.data ? assay_round(self->x.dtype, x + value_at(&self->residual, position).real) : x;
}

static int64_t load_inputs(const row *self, int64_t first, assay_value *values) {
    int64_t count = load_chunk(&self->x, first, values);
    for (int64_t i = 0; self->residual.data && i < count; i++)
        values[i].real = plus_residual(self, first + i, values[i].real);
    return count;
}

// Whatever the error of the mean is, it is also the whole spread, so the quotient is 1 at most, and a quarter is spare.
// The mean has no error where each partial sum is exact and the length is a power of two.
static double reach_of_equal_row(const line *x, double value) {
    int exponent = 0, spare_digits = (x->dtype == ASSAY_F64 ? 53 : 24) - ilogb((double)x->length);
    double digits = ldexp(frexp(value, &exponent), spare_digits);
    bool has_exact_mean = (x->length & (x->length - 1)) == 0 && digits == trunc(digits);
    return has_exact_mean ? 0x1p-8 : 1.25;
}

static summary summarise_layernorm(const row *self, double eps) {
    assay_value x[CHUNK];
    int64_t length = self->x.length;
    long double sum = 0, magnitudes = 0, squares = 0;
    double least = INFINITY, most = -INFINITY;
    for (int64_t first = 0; first < length; first += CHUNK)
        for (int64_t i = 0, count = load_inputs(self, first, x); i < count; i++) {
            if (!isfinite(x[i].real))
                return (summary){.factor = NAN};
            sum += x[i].real;
            magnitudes += fabs(x[i].real);
            least = x[i].real < least ? x[i].real : least;
            most = x[i].real > most ? x[i].real : most;
        }
    long double mean = least == most ? least : sum / length;
    for (int64_t first = 0; first < length; first += CHUNK)
        for (int64_t i = 0, count = load_inputs(self, first, x); i < count; i++)
            squares += (x[i].real - mean) * (x[i].real - mean);
    return (summary){mean, 1 / sqrtl(squares / length + eps), (double)(magnitudes / length),
                     .reach = least == most ? reach_of_equal_row(&self->x, least) : INFINITY};
}

// Where the spread is within the rounding of the mean, a running variance such as Welford's can come out as 0.
static double overshoot_of(const row *self, const summary *whole, double eps) {
    double roundoff = self->x.dtype == ASSAY_F64 ? 0x1p-53 : 0x1p-24;
    bool may_vanish = self->variant.is_centred && whole->factor * whole->magnitude * roundoff >= 0.5 && eps > 0;
    return may_vanish ? (double)(1 / (whole->factor * sqrt(eps))) : 1;
}

static summary summarise_rmsnorm(const row *self, double eps) {
    assay_value x[CHUNK];
    long double squares = 0, finite_squares = 0;
    for (int64_t first = 0; first < self->x.length; first += CHUNK)
        for (int64_t i = 0, count = load_inputs(self, first, x); i < count; i++) {
            long double square = (long double)x[i].real * x[i].real;
            squares += square;
            finite_squares += isfinite(x[i].real) ? square : 0;
        }
    return (summary){.factor = 1 / sqrtl(squares / self->x.length + eps), .magnitude = (double)finite_squares};
}

// How much the error of the mean magnifies a rounding.
static double condition_of(const row *self, const summary *whole) {
    return self->variant.is_centred ? (double)(1 + whole->factor * whole->magnitude) * whole->overshoot : 1;
}

// The scale of the error of a normalised value.
static double carried_by(const row *self, const summary *whole, long double normal) {
    return (self->variant.is_centred + (double)fabsl(normal)) * condition_of(self, whole);
}

static long double normal_at(const row *self, const summary *whole, int64_t position) {
    return (plus_residual(self, position, value_at(&self->x, position).real) - whole->mean) * whole->factor;
}

static long double weighted_grad_at(const row *self, int64_t position) {
    return (long double)value_at(&self->grad, position).real * real_or(&self->weight, position, 1);
}

static gradient_means means_of(const row *self, const summary *whole) {
    gradient_means means = {0};
    for (int64_t i = 0; i < self->x.length; i++) {
        long double h = weighted_grad_at(self, i) / self->x.length, normal = normal_at(self, whole, i);
        means.of_h += self->variant.is_centred ? h : 0;
        means.of_h_n += h * normal;
        means.of_magnitudes += self->variant.is_centred ? (double)fabsl(h) : 0;
        means.of_product_magnitudes += (double)fabsl(h * normal);
        means.of_carried += (double)fabsl(h) * carried_by(self, whole, normal);
    }
    return means;
}

static void summarise(const assay_call *call, int64_t number, void *into) {
    row self = row_at(call, number);
    summary *whole = into;
    double eps = assay_real_of(call, "eps");
    *whole = (self.variant.is_centred ? summarise_layernorm : summarise_rmsnorm)(&self, eps);
    whole->overshoot = overshoot_of(&self, whole, eps);
    if (self.variant.is_gradient)
        whole->means = means_of(&self, whole);
}

static assay_status prepare(const assay_call *call, assay_plan *plan, assay_error *error) {
    int axis = call->inputs[X]->ndim - 1;
    bool is_long = call->inputs[X]->shape[axis] >= LONG_ROW;
    return is_long ? summarise_rows(call, axis, sizeof(summary), summarise, plan, error) : ASSAY_OK;
}

static summary summary_of(const assay_call *call, int64_t number) {
    summary whole;
    if (call->plan)
        return ((const summary *)call->plan)[number];
    summarise(call, number, &whole);
    return whole;
}

static void set_layernorm(const row *self, const summary *whole, double weight, double bias, const assay_truth *truth,
                          int64_t i) {
    long double normal = (truth->value[i].real - whole->mean) * whole->factor;
    set_wide(truth, i, normal * weight + bias);
    if (isfinite(truth->value[i].real))
        truth->scale[i] = fabs(weight) * carried_by(self, whole, normal) + fabs(bias);
    truth->figures[0][i] = isinf(whole->reach) ? INFINITY : whole->reach * fabs(weight);
    truth->figures[1][i] = 2 * fabs(weight) + fabs(bias);
}

static void set_rmsnorm(const summary *whole, double weight, const assay_truth *truth, int64_t i) {
    set_wide(truth, i, truth->value[i].real * whole->factor * weight);
    truth->scale[i] = whole->magnitude;
    truth->figures[0][i] = (double)(1 / (whole->factor * whole->factor));
}

// Replaces the x in the truth's values with its result.
static void evaluate_segment(const assay_call *call, const segment *part, const assay_truth *truth) {
    row self = row_at(call, part->row);
    summary whole = truth->output == 0 ? summary_of(call, part->row) : (summary){0};
    for (int64_t position = part->first, i = part->place; position < part->first + part->count; position++, i++) {
        truth->value[i].real = plus_residual(&self, position, truth->value[i].real);
        if (truth->output == 1)
            continue; // rmsnorm's sum
        truth->terms[i] = (double)self.x.length;
        if (isnan(whole.factor))
            truth->value[i].real = NAN;
        else if (self.variant.is_centred)
            set_layernorm(&self, &whole, real_or(&self.weight, position, 1), real_or(&self.bias, position, 0), truth,
                          i);
        else
            set_rmsnorm(&whole, real_or(&self.weight, position, 1), truth, i);
    }
}

static void evaluate_norm(const assay_call *call, const assay_truth *truth) {
    load(call->inputs[X], truth->first, truth->count, truth->value);
    each_segment(call, call->inputs[X]->ndim - 1, truth, evaluate_segment);
}

static void evaluate_grad_x(const assay_call *call, const segment *part, const assay_truth *truth) {
    row self = row_at(call, part->row);
    summary whole = summary_of(call, part->row);
    const gradient_means *means = &whole.means;
    for (int64_t position = part->first, i = part->place; position < part->first + part->count; position++, i++) {
        long double h = weighted_grad_at(&self, position), normal = normal_at(&self, &whole, position);
        double plain = (double)fabsl(h) + means->of_magnitudes, size = (double)fabsl(normal);
        set_wide(truth, i, whole.factor * (h - means->of_h - normal * means->of_h_n));
        truth->scale[i] = (double)whole.factor * whole.overshoot * whole.overshoot *
                          (condition_of(&self, &whole) * plain +
                           carried_by(&self, &whole, normal) * means->of_product_magnitudes + size * means->of_carried);
        truth->terms[i] = (double)self.x.length;
        truth->figures[SUM_MAGNITUDES][i] = (double)whole.factor * (plain + size * means->of_product_magnitudes);
    }
}

// The gradient of the weight or of the bias: a sum over the rows.
static void evaluate_columns(const assay_call *call, const assay_truth *truth) {
    int64_t rows = count_rows(call->inputs[X], call->inputs[X]->ndim - 1);
    memset(truth->value, 0, (size_t)truth->count * sizeof *truth->value);
    for (int64_t number = 0; number < rows; number++) {
        row self = row_at(call, number);
        summary whole = truth->output == GRAD_WEIGHT ? summary_of(call, number) : (summary){0};
        for (int64_t i = 0; i < truth->count; i++) {
            double grad = value_at(&self.grad, truth->first + i).real;
            long double normal = truth->output == GRAD_WEIGHT ? normal_at(&self, &whole, truth->first + i) : 1;
            set_wide(truth, i, (long double)truth->value[i].real + truth->residual[i] + grad * normal);
            truth->scale[i] += truth->output == GRAD_WEIGHT ? fabs(grad) * carried_by(&self, &whole, normal) : 0;
            truth->terms[i] = (double)self.x.length;
            truth->figures[ROW_COUNT][i] = (double)rows;
            truth->figures[SUM_MAGNITUDES][i] += (double)fabsl(grad * normal);
        }
    }
}

static void evaluate_gradient(const assay_call *call, const assay_truth *truth) {
    if (truth->output == GRAD_X)
        each_segment(call, call->inputs[X]->ndim - 1, truth, evaluate_grad_x);
    else
        evaluate_columns(call, truth);
}

#define VARIANT(...) .data = (&(const variant){__VA_ARGS__}), PLAN(prepare)

static const assay_reference references[] = {
    {OP("layernorm"), .evaluate = evaluate_norm, VARIANT(.is_centred = true)},
    {OP("rmsnorm"), .evaluate = evaluate_norm, VARIANT(.is_centred = false)},
    {OP("layernorm_backward"), .evaluate = evaluate_gradient, VARIANT(.is_centred = true, .is_gradient = true)},
    {OP("rmsnorm_backward"), .evaluate = evaluate_gradient, VARIANT(.is_gradient = true)},
};

const reference_table normalisation_references = {references, ASSAY_COUNT(references)};
