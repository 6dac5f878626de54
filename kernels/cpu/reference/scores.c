// The scores of a bundle of queries, and their softmax.
#include "scores.h"

#include "total.h"

static int whole_lanes(int keys) {
    return (keys + LANES - 1) / LANES * LANES;
}

VECTORIZED static void finish_scores(double *restrict scores, const double *restrict added, int keys, double factor) {
    for (int i = 0; i < whole_lanes(keys); i++)
        scores[i] = added[i] == -INFINITY ? -INFINITY : factor * scores[i] + added[i];
}

VECTORIZED static void finish_magnitudes(double *restrict magnitudes, const double *restrict scores,
                                         const double *restrict added, int keys, double scale) {
    for (int i = 0; i < whole_lanes(keys); i++) {
        double magnitude = finite_magnitude(fabs(scale) * magnitudes[i] + fabs(added[i]));
        magnitudes[i] = scores[i] == -INFINITY ? 0 : magnitude;
    }
}

void find_scores(const bundle *queries, const row_set *q, int64_t first_key, int64_t end, key_scores *found) {
    double scale = queries->op->scale, cap = queries->op->softcap, added[SIDE];
    row_set k;
    find_key_rows(queries, KEYS, first_key, end, &k);
    found->keys = k.count;
    multiply_rows(q, &k, &found->scores, found->has_magnitudes ? &found->magnitudes : NULL);
    for (int member = 0; member < queries->count; member++) {
        double *scores = found->scores.at[member];
        find_added(queries, member, first_key, k.count, added);
        for (int i = 0; cap > 0 && i < k.count; i++)
            found->capped.at[member][i] = scores[i] = tanh(scale * scores[i] / cap);
        finish_scores(scores, added, k.count, cap > 0 ? cap : scale);
        if (found->has_magnitudes)
            finish_magnitudes(found->magnitudes.at[member], scores, added, k.count, scale);
    }
}

// exp(x) = 2^n exp(r) with |r| <= ln(2) / 2, where the series is exact to 2^-57 after r^13. The library's exp takes one
// element at a time, and would cost as much as the products. Results below the normal range are 0.
static inline double exponential(double x) {
    static const double ROUNDER = 0x1.8p52, LOG2_E = 0x1.71547652b82fep0;
    static const double LN_2 = 0x1.62e42fefa39efp-1, REST_OF_LN_2 = 0x1.abc9e3b39803fp-56;
    assay_value power = {.real = x * LOG2_E + ROUNDER}; // has n in its last bits
    double n = power.real - ROUNDER, r = fma(-n, REST_OF_LN_2, fma(-n, LN_2, x));
    double term = 1.0 / 6227020800, series = term;
#pragma GCC unroll 13
    for (int order = 13; order > 0; order--) {
        term *= order;
        series = fma(series, r, term);
    }
    power.integer = (int64_t)(((uint64_t)power.integer + 1023) << 52);
    return x < -708 ? 0 : series * power.real;
}

VECTORIZED static void exponentials(const double *restrict scores, int keys, double top, double *restrict weights) {
    for (int i = 0; i < whole_lanes(keys); i++) {
        double weight = exponential(scores[i] - top);
        weights[i] = scores[i] == -INFINITY ? 0 : weight;
    }
}

void find_weights(const double scores[SIDE], int keys, double top, double weights[SIDE]) {
    exponentials(scores, keys, top, weights);
}

// Of sign times each element that is not -inf, and of `start`. It passes over NaN.
VECTORIZED static double largest_of(const double *elements, int keys, double sign, double start) {
    double lanes[LANES];
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = start;
    for (int first = 0; first < keys; first += LANES)
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++) {
            double element = elements[first + lane] == -INFINITY ? -INFINITY : sign * elements[first + lane];
            lanes[lane] = element > lanes[lane] ? element : lanes[lane];
        }
    for (int lane = 0; lane < LANES; lane++)
        start = lanes[lane] > start ? lanes[lane] : start;
    return start;
}

VECTORIZED static void add_weights(running_softmax *self, const double *scores, const double *weights, int keys) {
    double totals[LANES] = {0}, seen[LANES] = {0};
    for (int first = 0; first < keys; first += LANES)
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++) {
            totals[lane] += weights[first + lane];
            seen[lane] += scores[first + lane] == -INFINITY ? 0 : 1;
        }
    self->total += sum_of_lanes(totals);
    self->seen += sum_of_lanes(seen);
}

running_softmax start_softmax(double sink) {
    return (running_softmax){.top = sink,
                             .total = isfinite(sink)      ? 1
                                      : sink == -INFINITY ? 0
                                                          : NAN,
                             .largest_magnitude = finite_magnitude(sink),
                             .lowest_score = INFINITY,
                             .highest_score = -INFINITY};
}

double continue_softmax(running_softmax *self, const key_scores *found, int member, double weights[SIDE]) {
    const double *scores = found->scores.at[member];
    double kept = 1;
    self->highest_score = largest_of(scores, found->keys, 1, self->highest_score);
    if (self->highest_score > self->top) {
        kept = exp(self->top - self->highest_score);
        self->top = self->highest_score;
        self->total *= kept;
    }
    exponentials(scores, found->keys, self->top, weights);
    add_weights(self, scores, weights, found->keys);
    if (found->has_magnitudes) {
        self->lowest_score = -largest_of(scores, found->keys, -1, -self->lowest_score);
        self->largest_magnitude = largest_of(found->magnitudes.at[member], found->keys, 1, self->largest_magnitude);
    }
    return kept;
}
