// Describes wrong results: where they lie, and in which bits they differ.
#ifndef QUALIFY_DAMAGE_H
#define QUALIFY_DAMAGE_H

#include "core/names.h"
#include "core/tensor.h"
#include <assay/probes.h>

// "bit 37", "bits 0 4"
phrase bits_phrase(uint64_t bits);
// Of a word of memory that a sweep checked.
phrase mismatch_phrase(const assay_mismatch *mismatch);
// "out[3,17] is 0x3f81 and not 0x3f80: bit 0"
phrase element_phrase(const tensor *dense, int64_t element, uint64_t expected, uint64_t got);
// The count of the words that comparisons found, and the first element of those that were kept. Empty for none.
phrase difference_phrase(const tensor *dense, const assay_mismatches *found);

#endif
