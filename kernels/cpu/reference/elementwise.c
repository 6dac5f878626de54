// The bit-exact elementwise ops, weighted_add and where.
#include "reference.h"
#include "total.h"
#include "view.h"

// f64 has over twice the digits of each narrower dtype, so rounding these results again gives the correctly rounded
// one.
static inline double real_result(arithmetic op, double a, double b) {
    switch (op) {
    case ADD:
        return a + b;
    case SUB:
        return a - b;
    case MUL:
        return a * b;
    case DIV:
        return a / b;
    case MINIMUM:
        return isnan(a) || a < b ? a : b;
    case MAXIMUM:
        return isnan(a) || a > b ? a : b;
    case NEG:
        return -a;
    case ABS:
        return fabs(a);
    case SQUARE:
        return a * a;
    case RELU:
        return a <= 0 ? 0 : a;
    case SQRT:
        return sqrt(a);
    default:
        return 1 / a;
    }
}

static inline int64_t integer_result(arithmetic op, int64_t a, int64_t b) {
    switch (op) {
    case ADD:
        return wrapping_add(a, b);
    case SUB:
        return wrapping_add(a, wrapping_multiply(b, -1));
    case MUL:
        return wrapping_multiply(a, b);
    case MINIMUM:
        return lesser(a, b);
    case MAXIMUM:
        return greater(a, b);
    case NEG:
        return wrapping_multiply(a, -1);
    case ABS:
        return wrapping_multiply(a, a < 0 ? -1 : 1);
    case SQUARE:
        return wrapping_multiply(a, a);
    default:
        return greater(a, 0);
    }
}

void evaluate_arithmetic(const assay_call *call, const assay_truth *truth) {
    arithmetic op = *(const arithmetic *)call->data;
    assay_value b[CHUNK] = {0};
    for (int64_t done = 0; done < truth->count; done += CHUNK) {
        int64_t count = lesser(CHUNK, truth->count - done);
        assay_value *a = truth->value + done;
        load_broadcast(call, 0, truth->first + done, count, a);
        if (call->input_count > 1)
            load_broadcast(call, 1, truth->first + done, count, b);
        if (assay_is_float(call->dtype))
            for (int64_t i = 0; i < count; i++)
                a[i].real = real_result(op, a[i].real, b[i].real);
        else
            for (int64_t i = 0; i < count; i++)
                a[i].integer = integer_result(op, a[i].integer, b[i].integer);
    }
}

bool allows_either_zero(const assay_call *call, int output, int64_t element, assay_value got) {
    (void)output;
    if (!assay_is_float(call->dtype) || got.real != 0)
        return false;
    assay_value a, b;
    load_broadcast(call, 0, element, 1, &a);
    load_broadcast(call, 1, element, 1, &b);
    return a.real == 0 && b.real == 0 && a.integer != b.integer;
}

bool allows_relu(const assay_call *call, int output, int64_t element, assay_value got) {
    (void)output;
    return assay_is_float(call->dtype) && got.real == 0 && element_of(call->inputs[0], element).real <= 0;
}

// Turns the elements of a, in `value`, into their weighted sums with those of b.
VECTORIZED static void weigh(double alpha, double beta, const assay_value *restrict b, int64_t count,
                             assay_value *restrict value, double *restrict residual, double *restrict scale) {
    for (int64_t i = 0; i < count; i++) {
        total sum = settle(add_totals(total_of_product(alpha, value[i].real), total_of_product(beta, b[i].real)));
        value[i].real = sum.value;
        residual[i] = sum.residual;
        scale[i] = sum.scale;
    }
}

void evaluate_weighted_add(const assay_call *call, const assay_truth *truth) {
    double alpha = assay_real_of(call, "alpha"), beta = assay_real_of(call, "beta");
    assay_value b[CHUNK];
    for (int64_t done = 0; done < truth->count; done += CHUNK) {
        int64_t count = lesser(CHUNK, truth->count - done);
        load_broadcast(call, 0, truth->first + done, count, truth->value + done);
        load_broadcast(call, 1, truth->first + done, count, b);
        weigh(alpha, beta, b, count, truth->value + done, truth->residual + done, truth->scale + done);
    }
    for (int64_t i = 0; i < truth->count; i++)
        truth->terms[i] = 2;
}

void evaluate_where(const assay_call *call, const assay_truth *truth) {
    assay_value cond[CHUNK], choices[2][CHUNK];
    for (int64_t done = 0; done < truth->count; done += CHUNK) {
        int64_t count = lesser(CHUNK, truth->count - done);
        load_broadcast(call, 0, truth->first + done, count, cond);
        load_broadcast(call, 1, truth->first + done, count, choices[true]);
        load_broadcast(call, 2, truth->first + done, count, choices[false]);
        for (int64_t i = 0; i < count; i++)
            truth->value[done + i] = choices[cond[i].integer != 0][i];
    }
}
