// Explains wrong values: how many, the worst, where they lie, and a likely cause.
#ifndef JUDGE_DIAGNOSIS_H
#define JUDGE_DIAGNOSIS_H

#include "judge/compare.h"
#include "judge/finding.h"

void diagnose(const oracle *oracle, int operand, const entry *entry, finding *finding);

#endif
