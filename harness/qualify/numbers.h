// Random floats with so few bits that their sums and products are exact in any order. The device draws them from a
// pattern, and the host works out the checksum of a result from the same pattern, in integers, with no copy.
#ifndef QUALIFY_NUMBERS_H
#define QUALIFY_NUMBERS_H

#include "core/base.h"
#include <assay/probes.h>

// The numbers have either sign, and a magnitude from 1 up to 2 that is a multiple of 2^-bits.
typedef struct numbers {
    assay_dtype dtype;
    int bits;
    assay_pattern pattern;
} numbers;

enum { WIDEST_ROW = 4096 };

numbers numbers_of(assay_dtype dtype, int bits, uint64_t seed);

// What follows is in units of 2^-bits, and modulo 2^64. Rows have at most WIDEST_ROW elements.
uint64_t numbers_checksum(const numbers *numbers, int64_t rows, int64_t columns);
// The checksum of the product of two square matrices.
uint64_t numbers_product_checksum(const numbers *a, const numbers *b, int64_t side);
// The first wrong element of such a product in host memory, with its true value, or -1.
int64_t numbers_find_wrong(const numbers *a, const numbers *b, const DLTensor *product, double *truth);
// The checksum of a dot product, as a matrix of one element.
uint64_t numbers_dot_checksum(const numbers *a, const numbers *b, int64_t count);

#endif
