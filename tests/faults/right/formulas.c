// softmax, layernorm, sigmoid and gelu, in their textbook forms.
#include "right.h"

enum { THREE_PASS, ONLINE, BASE_TWO };
enum { WELFORD = 1 };

static double exponential(const arithmetic *with, double x) {
    return with->single ? expf((float)x) : exp(x);
}

static double power_of_two(const arithmetic *with, double x) {
    return with->single ? exp2f((float)x) : exp2(x);
}

static double online_sum(const arithmetic *with, const double *x, int64_t count) {
    double top = -INFINITY, sum = 0;
    for (int64_t k = 0; k < count; k++) {
        if (x[k] > top) {
            sum = rounded(with, sum * exponential(with, top - x[k]));
            top = x[k];
        }
        if (x[k] != -INFINITY)
            sum = rounded(with, sum + exponential(with, x[k] - top));
    }
    return sum;
}

static void softmax(const assay_call *call, double *x, int64_t count) {
    arithmetic with = arithmetic_of(call);
    int formula = with.style.formula;
    double top = -INFINITY, sum = formula == ONLINE ? online_sum(&with, x, count) : 0;
    for (int64_t k = 0; k < count; k++)
        top = x[k] > top ? x[k] : top;
    for (int64_t k = 0; k < count; k++)
        x[k] = formula == BASE_TWO ? power_of_two(&with, rounded(&with, x[k] - top) * rounded(&with, M_LOG2E))
                                   : exponential(&with, x[k] - top);
    if (formula != ONLINE)
        sum = dot(&with, x, NULL, count);
    for (int64_t k = 0; k < count; k++)
        x[k] = rounded(&with, formula == THREE_PASS ? x[k] / sum : x[k] * rounded(&with, 1 / sum));
}

static void layernorm(const assay_call *call, double *x, int64_t count) {
    arithmetic with = arithmetic_of(call);
    bool welford = with.style.formula == WELFORD;
    double mean = welford ? 0 : rounded(&with, dot(&with, x, NULL, count) / (double)count), squares = 0;
    for (int64_t k = 0; welford && k < count; k++) {
        double change = rounded(&with, x[k] - mean);
        mean = rounded(&with, mean + rounded(&with, change / (double)(k + 1)));
        squares = rounded(&with, squares + rounded(&with, change * rounded(&with, x[k] - mean)));
    }
    for (int64_t k = 0; k < count; k++)
        x[k] = rounded(&with, x[k] - mean);
    double variance = rounded(&with, (welford ? squares : dot(&with, x, x, count)) / (double)count);
    double eps = rounded(&with, assay_real_of(call, "eps"));
    double scale = rounded(&with, 1 / rounded(&with, sqrt(rounded(&with, variance + eps))));
    const DLTensor *weight = call->inputs[1], *bias = call->inputs[2];
    for (int64_t k = 0; k < count; k++) {
        x[k] = rounded(&with, x[k] * scale);
        if (weight)
            x[k] = rounded(&with, x[k] * get(view_of(weight), k * weight->strides[0]).real);
        if (bias)
            x[k] = rounded(&with, x[k] + get(view_of(bias), k * bias->strides[0]).real);
    }
}

static void each_row(const assay_call *call, unsigned axes, double *scratch,
                     void (*normalise)(const assay_call *, double *, int64_t)) {
    row_geometry geometry = row_geometry_of(call->outputs[0], call->inputs[0], axes);
    view x = view_of(call->inputs[0]), out = view_of(call->outputs[0]);
    int64_t count = nest_count(&geometry.terms);
    for (int64_t row = 0, rows = nest_count(&geometry.rows); row < rows; row++) {
        int64_t from = nest_offset(&geometry.rows, 1, row), to = nest_offset(&geometry.rows, 0, row);
        for (int64_t k = 0; k < count; k++)
            scratch[k] = get(x, from + k * geometry.terms.stride[1][0]).real;
        normalise(call, scratch, count);
        for (int64_t k = 0; k < count; k++)
            put(out, to + k * geometry.terms.stride[0][0], real(scratch[k]));
    }
}

void run_softmax(const assay_call *call, double *scratch) {
    each_row(call, assay_axes_of(call), scratch, softmax);
}

void run_layernorm(const assay_call *call, double *scratch) {
    each_row(call, 1U << (call->inputs[0]->ndim - 1), scratch, layernorm);
}

static double sigmoid(const arithmetic *with, double x) {
    if (with->style.formula == 1 && x < 0)
        return exponential(with, x) / rounded(with, 1 + exponential(with, x));
    double e =
        with->style.formula == BASE_TWO ? power_of_two(with, -x * rounded(with, M_LOG2E)) : exponential(with, -x);
    return 1 / rounded(with, 1 + e);
}

static double gelu(const arithmetic *with, double x) {
    int formula = with->style.formula;
    double half = rounded(with, x / 2);
    double z = rounded(with, formula == 2 ? x / rounded(with, M_SQRT2) : x * rounded(with, M_SQRT1_2));
    if (formula == 1)
        return half * (with->single ? erfcf((float)-z) : erfc(-z));
    double error_function = with->single ? erff((float)z) : erf(z);
    return formula == 0 ? half * rounded(with, 1 + error_function) : half + rounded(with, half * error_function);
}

void run_activation(const assay_call *call, double *scratch) {
    (void)scratch;
    arithmetic with = arithmetic_of(call);
    loop_nest nest = elementwise_nest(call->outputs[0], call->inputs, 1);
    view x = view_of(call->inputs[0]), out = view_of(call->outputs[0]);
    double (*function)(const arithmetic *, double) = is_op(call, "gelu") ? gelu : sigmoid;
    for (int64_t i = 0, count = nest_count(&nest); i < count; i++)
        put(out, nest_offset(&nest, 0, i),
            real(rounded(&with, function(&with, get(x, nest_offset(&nest, 1, i)).real))));
}
