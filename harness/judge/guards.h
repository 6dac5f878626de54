// Finds the bytes that a kernel changed and should not have.
#ifndef JUDGE_GUARDS_H
#define JUDGE_GUARDS_H

#include "core/tensor.h"
#include "judge/finding.h"

// Changed bytes, counted from a storage's origin. All zeros is none.
typedef struct damage {
    int64_t bytes, first, last;
} damage;

// Adds the bytes of a range that differ from those at `before`, or from `poison` where that is NULL.
void find_damage(const char *now, const char *before, int poison, byte_range range, damage *damage);
// `span` is where the operand or workspace of that name lies.
void describe_damage(const damage *damage, const char *name, bool is_input, byte_range span, int64_t element_bytes,
                     finding *finding);

#endif
