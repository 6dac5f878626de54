// Spares the reference most of a very large matmul.
#ifndef JUDGE_CHECKSUM_H
#define JUDGE_CHECKSUM_H

#include "judge/compare.h"

// Gives a flag for each tile of `length` elements that must be compared, or NULL for all. The caller frees it.
assay_status choose_tiles(const oracle *oracle, int64_t length, entry *entries, int count, bool **chosen,
                          assay_error *error);
// Whether such a case has checksums over every element, beside its sampled tiles.
bool has_checksums(const test_case *parsed);

#endif
