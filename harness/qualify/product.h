// A square matmul that stays on the device, for one backend after another. The result is f32, or f64 for f64.
#ifndef QUALIFY_PRODUCT_H
#define QUALIFY_PRODUCT_H

#include "qualify/numbers.h"
#include "qualify/stage_context.h"

// It must not move while it is open. All products of a stage have one side and the same memory.
typedef struct product {
    stage_context *stage;
    int64_t side;
    test_case parsed;
    char *a, *b, *out;
    char *first; // room for a copy of a result
    prepared_kernel prepared;
    heap heap;
    numbers factors[2];
} product;

// The side at which a matmul shows the device's speed.
int64_t product_side(const stage_context *stage);
assay_status product_open(product *product, stage_context *stage, assay_dtype dtype, int64_t side, assay_error *error);
// Prepares a backend's kernel in place of the last one. ASSAY_UNSUPPORTED where it has none.
assay_status product_use(product *product, const backend *backend, assay_error *error);
// The same, but only for a kernel whose contract leaves the drawn factors' product exact.
assay_status product_use_exact(product *product, const backend *backend, assay_error *error);
void product_close(product *product);
const tensor *product_operand(const product *product, int number);

// These enqueue. The last two have the signature of timed work.
assay_status product_draw(product *product, uint64_t seed, assay_error *error);
assay_status product_run(void *context, assay_error *error);
assay_status product_check(void *context, assay_error *error);
// The two steps of product_check: what a kernel needs after a run for its result to be in `out`, and the checksum.
assay_status product_collect(const product *product, assay_error *error);
assay_status product_checksum(const product *product, assay_error *error);
// Audits the results that were checked since the last audit. The host's part overlaps the device's work.
assay_status product_audit(product *product, audit *audit, assay_error *error);

#endif
