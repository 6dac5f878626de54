// Random floats whose sums and products are exact, and the checksums of results that are made from them.
#include "qualify/numbers.h"

#include "core/tensor.h"

numbers numbers_of(assay_dtype dtype, int bits, uint64_t seed) {
    const assay_format *format = assay_format_of(dtype);
    int width = format->dlpack.bits, fraction = format->digits - 1;
    uint64_t drawn = UINT64_C(1) << (width - 1) | ((UINT64_C(1) << bits) - 1) << (fraction - bits);
    uint64_t one = (uint64_t)(1 - format->min_exponent) << fraction;
    numbers made = {dtype, bits, {.seed = seed}};
    for (int shift = 0; shift < 64; shift += width) {
        made.pattern.mask |= drawn << shift;
        made.pattern.flip |= one << shift;
    }
    return made;
}

static void read_row(const numbers *numbers, int64_t row, int64_t columns, uint64_t *wholes) {
    const assay_format *format = assay_format_of(numbers->dtype);
    int width = format->dlpack.bits, unused = format->digits - 1 - numbers->bits;
    uint64_t one = UINT64_C(1) << numbers->bits;
    for (int64_t column = 0, index = row * columns * width / 64; column < columns; index++) {
        uint64_t word = assay_pattern_word(numbers->pattern, index);
        for (int shift = 0; shift < 64; shift += width) {
            uint64_t negative = -(word >> (shift + width - 1) & 1), size = one | (word >> (shift + unused) & (one - 1));
            wholes[column++] = (size ^ negative) - negative;
        }
    }
}

static uint64_t weigh_row(const numbers *numbers, int64_t row, int64_t columns, const uint64_t *weights) {
    uint64_t wholes[WIDEST_ROW], sum = 0;
    read_row(numbers, row, columns, wholes);
    for (int64_t column = 0; column < columns; column++)
        sum += wholes[column] * weights[column];
    return sum;
}

static uint64_t weigh_rows(const numbers *numbers, int64_t rows, int64_t columns, const uint64_t *weights) {
    uint64_t sum = 0;
#pragma omp parallel for reduction(+ : sum) if (rows * columns > PARALLEL_ELEMENTS)
    for (int64_t row = 0; row < rows; row++)
        sum += assay_weight(0, row) * weigh_row(numbers, row, columns, weights);
    return sum;
}

static void weigh_columns(uint64_t weights[WIDEST_ROW]) {
    for (int column = 0; column < WIDEST_ROW; column++)
        weights[column] = assay_weight(1, column);
}

uint64_t numbers_checksum(const numbers *numbers, int64_t rows, int64_t columns) {
    uint64_t weights[WIDEST_ROW];
    weigh_columns(weights);
    return weigh_rows(numbers, rows, columns, weights);
}

static void weigh_each_row(const numbers *b, int64_t side, uint64_t weighed[WIDEST_ROW]) {
    uint64_t weights[WIDEST_ROW];
    weigh_columns(weights);
#pragma omp parallel for if (side * side > PARALLEL_ELEMENTS)
    for (int64_t row = 0; row < side; row++)
        weighed[row] = weigh_row(b, row, side, weights);
}

// With the weights u and v, u'(a b)v is u'a(b v), which takes no product of matrices.
uint64_t numbers_product_checksum(const numbers *a, const numbers *b, int64_t side) {
    uint64_t weighed[WIDEST_ROW] = {0};
    weigh_each_row(b, side, weighed);
    return weigh_rows(a, side, side, weighed);
}

static void multiply_row(const numbers *a, const numbers *b, int64_t row, int64_t side, uint64_t *sums) {
    uint64_t factors[WIDEST_ROW], wholes[WIDEST_ROW];
    read_row(a, row, side, factors);
    for (int64_t term = 0; term < side; term++) {
        read_row(b, term, side, wholes);
        for (int64_t column = 0; column < side; column++)
            sums[column] += factors[term] * wholes[column];
    }
}

// The checksums of the rows show which one to work out.
int64_t numbers_find_wrong(const numbers *a, const numbers *b, const DLTensor *product, double *truth) {
    int64_t side = product->shape[0];
    double scale = ldexp(1, a->bits + b->bits);
    uint64_t weighed[WIDEST_ROW] = {0}, sums[WIDEST_ROW] = {0};
    assay_value got[WIDEST_ROW] = {{0}};
    weigh_each_row(b, side, weighed);
    for (int64_t row = 0; row < side; row++) {
        uint64_t checksum = 0;
        assay_read(product, row * side, side, got);
        for (int64_t column = 0; column < side; column++)
            checksum += assay_weight(1, column) * assay_whole(scale * got[column].real);
        if (checksum == weigh_row(a, row, side, weighed))
            continue;
        multiply_row(a, b, row, side, sums);
        for (int64_t column = 0; column < side; column++) {
            *truth = (double)(int64_t)sums[column] / scale;
            if (got[column].real != *truth)
                return row * side + column;
        }
    }
    return -1;
}

uint64_t numbers_dot_checksum(const numbers *a, const numbers *b, int64_t count) {
    uint64_t sum = 0;
#pragma omp parallel for reduction(+ : sum) if (count > PARALLEL_ELEMENTS)
    for (int64_t row = 0; row < count / WIDEST_ROW; row++) {
        uint64_t wholes[WIDEST_ROW];
        read_row(b, row, WIDEST_ROW, wholes);
        sum += weigh_row(a, row, WIDEST_ROW, wholes);
    }
    return assay_weight(0, 0) * assay_weight(1, 0) * sum;
}
