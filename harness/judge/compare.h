// Holds outputs against the truth, which is worked out a tile at a time and once for all of them.
#ifndef JUDGE_COMPARE_H
#define JUDGE_COMPARE_H

#include "judge/bounds.h"
#include "judge/finding.h"
#include "judge/oracle.h"

typedef struct mismatch {
    int64_t element;
    assay_value got, want;
    double bound;
    double excess; // how many bounds it is off, or how much where the bound is 0
} mismatch;

// Kinds of mismatch that point to a cause.
typedef enum symptom {
    SYMPTOM_POISON,
    SYMPTOM_SIGN_OF_ZERO,
    SYMPTOM_FLUSHED,
    SYMPTOM_NAN_LOST,
    SYMPTOM_NAN_MADE,
    SYMPTOM_OVERFLOW,
    SYMPTOM_TRUNCATED,
    SYMPTOM_COUNT
} symptom;

typedef struct evidence {
    int64_t wrong;
    int64_t symptoms[SYMPTOM_COUNT];
    int64_t low[ASSAY_MAX_RANK], high[ASSAY_MAX_RANK]; // the box around the wrong elements
    double relative;                                   // the largest error, over the size that a result usually has
    uint32_t map[MAP_SIDE][MAP_SIDE];                  // how many lie in each cell
    mismatch worst;
    mismatch samples[8]; // the first ones
} evidence;

// One kernel's output.
typedef struct entry {
    const assay_contract *contract;
    const void *got; // dense; NULL only asks whether zeros would pass
    int poison;      // the byte that it was filled with

    rule rule;
    double used; // the largest share of the bound
    bool zeros_fail, truth_is_zero;
    bool sampled; // not every element was compared
    evidence evidence;
} entry;

#define MAX_ENTRIES 8

assay_status compare_output(const oracle *oracle, int operand, entry *entries, int count, assay_error *error);

// Whether a value is what the rule accepts for one element of a tile.
bool tile_accepts(const rule *rule, const assay_truth *truth, int64_t position, assay_value got);

#endif
