// A seeded sample of a product in which every choice of one factor meets every choice of each other.
#ifndef CASES_PAIRWISE_H
#define CASES_PAIRWISE_H

#include "core/base.h"
#include "core/random.h"

#define MAX_FACTORS 64
#define MAX_PAIRS 1000000

typedef struct sample {
    random_key key;
    int64_t at_least;  // combinations; random ones follow when the pairs take fewer
    bool covers_pairs; // or else all are random
} sample;

typedef assay_status pick_visitor(const int64_t *picks, void *context, assay_error *error);
assay_status sample_pairwise(const sample *sample, int factors, const int64_t *sizes, pick_visitor *visit,
                             void *context, assay_error *error);

#endif
