// Gathers what the wrong elements of an output have in common.
#ifndef JUDGE_EVIDENCE_H
#define JUDGE_EVIDENCE_H

#include "judge/compare.h"

// `want` is the expected value in the output's dtype.
void evidence_add(entry *entry, const tensor *shape, int64_t element, const expected *expected, assay_value want,
                  assay_value got);
// Adds what one thread found.
void entry_merge(entry *all, const entry *part);
// Puts the output's shape, and the map of where its wrong elements lie, into the finding.
void evidence_draw(const evidence *evidence, const tensor *shape, finding *finding);

#endif
