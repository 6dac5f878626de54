// What the elementwise ops do to one element, with the faults of their arithmetic.
#include "host.h"

#include <float.h>

static bool on_path(const element_job *job, fault planted, element_path path) {
    return job->planted == planted && job->path == path;
}

static assay_value add(const element_job *job) {
    if (on_path(job, ADD_THROUGH_DOUBLE, BROADCAST_B))
        return wrapped((uint64_t)job->a.integer + (uint64_t)(int64_t)fmin((double)job->b.integer, 0x1p63 - 1024));
    if (!assay_is_float(job->from))
        return wrapped((uint64_t)job->a.integer + (uint64_t)job->b.integer);
    assay_value sum = real(job->a.real + job->b.real);
    if (on_path(job, ADD_TAIL_TRUNCATES, TAIL))
        sum = wrapped((uint64_t)sum.integer >> 45 << 45);
    return sum;
}

static assay_value subtract(const element_job *job) {
    return assay_is_float(job->from) ? real(job->a.real - job->b.real)
                                     : wrapped((uint64_t)job->a.integer - (uint64_t)job->b.integer);
}

static assay_value multiply(const element_job *job) {
    if (!assay_is_float(job->from))
        return wrapped((uint64_t)job->a.integer * (uint64_t)job->b.integer);
    double product = job->a.real * job->b.real;
    return real(on_path(job, MUL_FLUSHES, VECTOR) && fabs(product) < FLT_MIN ? copysign(0, product) : product);
}

static assay_value divide(const element_job *job) {
    if (on_path(job, DIV_BY_RECIPROCAL, BROADCAST_B))
        return real(job->a.real * (float)(1 / job->b.real));
    return real(job->a.real / job->b.real);
}

static assay_value power(const element_job *job) {
    return real(job->planted == POW_NEGATIVE_BASE && job->b.real > 3 ? fabs(pow(job->a.real, job->b.real))
                                                                     : pow(job->a.real, job->b.real));
}

static assay_value minimum(const element_job *job) {
    if (!assay_is_float(job->from))
        return job->a.integer < job->b.integer ? job->a : job->b;
    bool keeps_nan = isnan(job->a.real) && !on_path(job, MINIMUM_VECTOR_NAN, VECTOR);
    return job->a.real < job->b.real || keeps_nan ? job->a : job->b;
}

static assay_value maximum(const element_job *job) {
    if (!assay_is_float(job->from))
        return job->a.integer > job->b.integer ? job->a : job->b;
    if (on_path(job, MAXIMUM_TAIL_NAN, TAIL))
        return real(fmax(job->a.real, job->b.real));
    return job->a.real > job->b.real || isnan(job->a.real) ? job->a : job->b;
}

static assay_value weighted_add(const element_job *job) {
    double a = job->alpha * job->a.real, b = job->beta * job->b.real;
    return real(on_path(job, WEIGHTED_IN_HALVES, VECTOR) ? assay_round(job->to, a) + assay_round(job->to, b) : a + b);
}

static assay_value negate(const element_job *job) {
    if (!assay_is_float(job->from))
        return wrapped(-(uint64_t)job->a.integer);
    return real(on_path(job, NEG_FROM_ZERO, STRIDED) && job->a.real == 0 ? 0 : -job->a.real);
}

static assay_value magnitude(const element_job *job) {
    if (!assay_is_float(job->from))
        return job->a.integer < 0 ? negate(job) : job->a;
    return on_path(job, ABS_MINUS_ZERO, TAIL) && job->a.real == 0 ? job->a : real(fabs(job->a.real));
}

static assay_value square(const element_job *job) {
    element_job twice = *job;
    twice.b = job->a;
    return multiply(&twice);
}

static assay_value relu(const element_job *job) {
    if (!assay_is_float(job->from))
        return job->a.integer < 0 ? wrapped(0) : job->a;
    return job->a.real < 0 || (on_path(job, RELU_NAN, VECTOR) && isnan(job->a.real)) ? real(0) : job->a;
}

static assay_value root(const element_job *job) {
    return real(sqrt(job->a.real));
}

static assay_value reciprocal(const element_job *job) {
    double x = job->a.real;
    if (!on_path(job, RECIPROCAL_ESTIMATE, VECTOR) || !isnormal((float)x))
        return real(1 / x);
    double estimate = with_digits(1 / x, 14);
    return real(estimate * (2 - x * estimate));
}

static assay_value exponential(const element_job *job) {
    return real(job->planted == EXP_CLAMPED && job->a.real > 88.376 ? INFINITY : exp(job->a.real));
}

static assay_value logarithm(const element_job *job) {
    return real(log(job->planted == LOG_SUBNORMAL && job->a.real > 0 ? fmax(job->a.real, FLT_MIN) : job->a.real));
}

static assay_value sine(const element_job *job) {
    return real(sin(job->planted == SIN_REDUCTION ? fmod(job->a.real, 2 * M_PI) : job->a.real));
}

static assay_value cosine(const element_job *job) {
    return real(cos(job->a.real));
}

static assay_value hyperbolic_tangent(const element_job *job) {
    return real(job->planted == TANH_CANCELS ? 1 - 2 / (expf(2 * (float)job->a.real) + 1) : tanh(job->a.real));
}

static assay_value error_function(const element_job *job) {
    return real(on_path(job, ERF_SINGLE, STRIDED) ? erff((float)job->a.real) : erf(job->a.real));
}

static assay_value sigmoid(const element_job *job) {
    if (job->planted == SIGMOID_OVERFLOWS)
        return real(expf((float)job->a.real) / (1 + expf((float)job->a.real)));
    return real(1 / (1 + exp(-job->a.real)));
}

static assay_value gelu(const element_job *job) {
    double x = job->a.real;
    if (job->planted == GELU_TANH)
        return real(x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))));
    return real(x * (erfc(-x * M_SQRT1_2) / 2));
}

static assay_value where(const element_job *job) {
    if (on_path(job, WHERE_BLENDS, VECTOR) && !isfinite(job->a.integer ? job->c.real : job->b.real))
        return real(NAN);
    return job->a.integer ? job->b : job->c;
}

static assay_value cast_integer(const element_job *job) {
    int64_t x = job->a.integer;
    if (on_path(job, CAST_SIGN_EXTENDS, VECTOR) && job->to == ASSAY_I32)
        x = (x ^ 0x80) - 0x80;
    if (!assay_is_float(job->to))
        return wrapped(job->to == ASSAY_BOOL ? x != 0 : (uint64_t)x);
    return real(job->to == ASSAY_F64 && job->planted != CAST_THROUGH_SINGLE ? (double)x : (float)x);
}

static assay_value cast(const element_job *job) {
    fault planted = job->planted;
    if (!assay_is_float(job->from))
        return cast_integer(job);
    double x = job->a.real;
    if (job->to == ASSAY_BF16 && ((planted == CAST_TIES_AWAY && !isnan(x)) || planted == CAST_NAN_CARRIES)) {
        uint32_t bits = *(const uint32_t *)job->address;
        bits += planted == CAST_TIES_AWAY ? 0x8000 : 0x7fff + (bits >> 16 & 1);
        return real(assay_decode(ASSAY_BF16, bits >> 16));
    }
    if (planted == CAST_FLUSHES && job->to == ASSAY_E5M2 && fabs(x) < 0x1p-14)
        x = copysign(0, x);
    if (planted == CAST_TOP_BINADE && fabs(x) >= 256)
        x = fabs(x) == 256 ? x * INFINITY : NAN;
    if (planted == CAST_FLOORS && job->to == ASSAY_I64)
        x = floor(x);
    if (job->to == ASSAY_BOOL)
        return wrapped((planted == CAST_BOOL_TRUNCATES ? trunc(x) : x) != 0);
    return assay_is_float(job->to) ? real(x) : wrapped(x >= -0x1p63 && x < 0x1p63 ? (uint64_t)(int64_t)x : 0);
}

element_function *function_of(const char *op) {
    static const struct {
        const char *op;
        element_function *function;
    } functions[] = {
        {"add", add},
        {"sub", subtract},
        {"mul", multiply},
        {"div", divide},
        {"pow", power},
        {"minimum", minimum},
        {"maximum", maximum},
        {"weighted_add", weighted_add},
        {"neg", negate},
        {"abs", magnitude},
        {"square", square},
        {"relu", relu},
        {"sqrt", root},
        {"reciprocal", reciprocal},
        {"exp", exponential},
        {"log", logarithm},
        {"sin", sine},
        {"cos", cosine},
        {"tanh", hyperbolic_tangent},
        {"erf", error_function},
        {"sigmoid", sigmoid},
        {"gelu", gelu},
        {"where", where},
        {"cast", cast},
    };
    int i = 0;
    while (strcmp(functions[i].op, op) != 0)
        i++;
    return functions[i].function;
}
