// Says in words what a qualification covered, and what it did not.
#ifndef QUALIFY_SCOPE_H
#define QUALIFY_SCOPE_H

#include "qualify/rows.h"
#include "run/run.h"

// Gives the stages that have no speeds a `summary` of their chief rows.
void summarise_stages(json_t *stages);
// The `not_tested` of the acceptance.
json_t *list_untested(const json_t *stages, const run_view *view, const request *request);

#endif
