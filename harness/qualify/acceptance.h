// The gates on speed that need more than one stage knows, and the verdict on the card and its node.
#ifndef QUALIFY_ACCEPTANCE_H
#define QUALIFY_ACCEPTANCE_H

#include "qualify/rows.h"
#include "run/run.h"

// Holds the best of the stage's rates against the memory's theoretical peak, where that is known.
void gate_on_peak(json_t *bandwidth);
void gate_on_sag(json_t *soak, bool power_capped);
void gate_on_baseline(json_t *stage, const run_view *view);

// The stage `conformance`, which sums up the cases.
json_t *judge_cases(const run_view *view);

// The stage `node`: its cards against the policy's. With `counted_later`, a merge of the ranks counts them.
json_t *judge_node(const json_t *identity, int cards_expected, bool counted_later);

// The top-level `acceptance`, but for what it says of the request. `node` may be NULL.
json_t *judge_stages(const json_t *stages, const json_t *node, bool is_complete);
json_t *list_untested(const json_t *stages, const run_view *view, bool chose_cases);

#endif
