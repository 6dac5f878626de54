// The gates on speed that need more than one stage knows, and the verdict on the card and its node.
#ifndef QUALIFY_ACCEPTANCE_H
#define QUALIFY_ACCEPTANCE_H

#include "qualify/monitor.h"
#include "run/run.h"

// Holds the best of the stage's rates against the memory's theoretical peak, where that is known.
void gate_on_peak(json_t *bandwidth);
// Holds the all-reduce within a node against the rate of a single link.
void gate_on_links(json_t *collectives, const json_t *bandwidth);
// `since` is when the soak began, on the logbook's clock.
void gate_on_sag(json_t *soak, const logbook *logbook, double since);
void gate_on_baseline(json_t *stage, const run_view *view);

// The stage `conformance`, which sums up the cases.
json_t *judge_cases(const run_view *view);

// The cards of this node, or NaN.
double cards_found(const card_facts *facts, const place *place);
// The stage `node`: its cards against the policy's.
json_t *judge_node(const card_facts *facts, const place *place, int cards_expected);

// The top-level `acceptance`, but for what it says of the request.
json_t *judge_stages(const json_t *stages, bool is_complete);

#endif
