// Products of up to 64 rows with 64 others, in f64. Each row is widened once for all those that it meets.
#ifndef REFERENCE_SQUARE_H
#define REFERENCE_SQUARE_H

#include "view.h"

enum {
    SIDE = 64,
    PITCH = SIDE + 8,      // spreads a column of a square over the sets of the cache
    STRIP = 32,            // sums that stay in registers
    SPAN = 2 * SIDE * SIDE // sums that are gathered together: 64 rows of 128 columns, or fewer rows that are longer
};

static inline int whole_strips(int64_t columns) {
    return (int)(columns + STRIP - 1) / STRIP * STRIP;
}

// How many rows of this width can have all their sums in a span.
static inline int rows_in_span(int64_t width) {
    return (int)lesser(SIDE, SPAN / whole_strips(lesser(width, SPAN)));
}

typedef struct square {
    _Alignas(64) double at[SIDE][PITCH];
} square;

// Rows along the last axis of a tensor.
typedef struct row_set {
    const DLTensor *tensor;
    int count;
    int64_t offsets[SIDE];
} row_set;

// The product of each row of `a` with each of `b`, and unless that is NULL the sum of its terms' magnitudes.
void multiply_rows(const row_set *a, const row_set *b, square *products, square *magnitudes);

typedef enum element_form { AS_IT_IS, ITS_MAGNITUDE, ITS_SQUARE } element_form;

// Row i of the sums gathers coefficient [i][j] times a form of row j of the factors.
typedef struct weighted_sum {
    square coefficients;
    double sums[SPAN];
} weighted_sum;

// Several of those, for the same rows and columns.
typedef struct weighted_sums {
    weighted_sum *each;
    const element_form *forms; // of each, in the order of the enum
    int count, rows;
    int64_t first_column, columns;
} weighted_sums;

static inline double *sum_at(const weighted_sums *self, int sum, int row, int64_t column) {
    return &self->each[sum].sums[(int64_t)row * whole_strips(self->columns) + column];
}

// Whether a truth's range may hold any of the sums, if their first row is that row of an output of this width.
static inline bool meets_range(const weighted_sums *self, int64_t row, int64_t width, const assay_truth *truth) {
    int64_t first = row * width + self->first_column;
    return first < truth->first + truth->count && first + (self->rows - 1) * width + SPAN > truth->first;
}

void clear_sums(const weighted_sums *self);
// Leaves out the terms whose score is -inf, whatever their factors hold.
void add_to_sums(const weighted_sums *self, const row_set *factors, const square *scores);

#endif
