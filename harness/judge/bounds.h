// How far an output may lie from the truth. docs/judge.md derives each bound.
#ifndef JUDGE_BOUNDS_H
#define JUDGE_BOUNDS_H

#include "cases/case.h"

// The bound of one output of one case, under one contract.
typedef struct rule {
    assay_accuracy accuracy;
    assay_dtype dtype;               // of the output
    const assay_format *accumulator; // gives t, and the point of overflow
    double roundoff;                 // u
    double ulps;
    double growth_floor, growth_root; // G is at most floor + root sqrt(K) ...
    double growth_terms;              // ... while K is at most this
    double half_term;                 // 0 unless the terms are whole multiples of twice this
    bool large_terms;
    double input_error; // of each term, relative
    bool winograd, flushes;
    bool expected_is_rounded; // it comes from a golden file, in the output's own dtype
} rule;

rule rule_for(const test_case *parsed, int operand, const assay_contract *contract);

typedef struct expected {
    double value, residual, scale, terms;
} expected;

// B.
double bound_of(const rule *rule, const expected *expected);
// Whether round(value - B) <= got <= round(value + B). `*used` is the share of B that this takes.
bool within_bound(const rule *rule, const expected *expected, double got, double *used);

#endif
