// The open card, of which a process has one. Its clock is virtual: work advances it by what the work should take.
#ifndef TESTS_CARD_DEVICE_H
#define TESTS_CARD_DEVICE_H

#include "card.h"
#include <assay/plugin.h>

#define BYTES_PER_SECOND 2e12

// The amount of a fault of the open card.
double has(const char *name);
// Ends a piece of work that takes a sound card this long.
void spend(double seconds);

// Whether the cell that may be faulty is allocated, as it is only in the test of the memory.
bool holds_bad_cell(void);
// Whether the card was idle before the work that is being timed.
bool has_rested(void);

// In model_kernels.c.
assay_status supports_model_kernel(const assay_call *call, assay_error *error);
assay_status exponential(const assay_call *call, assay_error *error);
assay_status scaled_matmul(const assay_call *call, assay_error *error);
assay_status attention(const assay_call *call, assay_error *error);

extern const assay_device card_device;

#endif
