// Results wider than f64: compensated sums, which keep about 106 bits, and long doubles.
#ifndef REFERENCE_TOTAL_H
#define REFERENCE_TOTAL_H

#include <assay/element.h>
#include <float.h>

_Static_assert(LDBL_MANT_DIG >= 64, "the reference of f64 ops needs a long double that is wider than double");

// `value` is the plain f64 sum, so NaN and infinities act on it as IEEE 754 says. `residual` gathers what its roundings
// lost, and means nothing once `value` is not finite.
typedef struct total {
    double value, residual, scale;
} total;

static inline double finite_or_zero(double real) {
    return fabs(real) <= DBL_MAX ? real : 0;
}

static inline double finite_magnitude(double real) {
    return fabs(real) <= DBL_MAX ? fabs(real) : 0;
}

static inline total total_of(double term) {
    return (total){term, 0, finite_magnitude(term)};
}

static inline total total_of_product(double a, double b) {
    return (total){a * b, fma(a, b, -(a * b)), finite_magnitude(a) * finite_magnitude(b)};
}

// Knuth's two-sum: `lost` is exactly the rounding error of `sum`.
static inline total add_totals(total a, total b) {
    double sum = a.value + b.value, share_of_b = sum - a.value;
    double lost = (a.value - (sum - share_of_b)) + (b.value - share_of_b);
    return (total){sum, a.residual + (b.residual + lost), a.scale + b.scale};
}

// Moves all that it can of the residual into the value.
static inline total settle(total sum) {
    double residual = finite_or_zero(sum.residual), value = sum.value + residual;
    return (total){value, finite_or_zero(residual - (value - sum.value)), sum.scale};
}

static inline total get_total(const assay_truth *truth, int64_t i) {
    return (total){truth->value[i].real, truth->residual[i], truth->scale[i]};
}

static inline void set_total(const assay_truth *truth, int64_t i, total sum) {
    truth->value[i].real = sum.value;
    truth->residual[i] = sum.residual;
    truth->scale[i] = sum.scale;
}

static inline void set_wide(const assay_truth *truth, int64_t i, long double wide) {
    double value = (double)wide;
    truth->value[i].real = value;
    truth->residual[i] = isfinite(value) ? (double)(wide - value) : 0;
}

static inline int64_t wrapping_add(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

static inline int64_t wrapping_multiply(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

#endif
