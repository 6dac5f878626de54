// One pass over the cases, on one device.
#ifndef RUN_PASS_H
#define RUN_PASS_H

#include "run/record.h"
#include "run/run_coverage.h"

typedef struct pass {
    recorder *recorder;
    worker_pool *workers; // it has no backends for a pass that is left out
    const case_list *list;
    bool timed_only;
    bool keeps_workers;     // all cases run side by side, so that no worker has to start again for the next pass
    run_coverage *coverage; // gets each case that a backend has taken; may be NULL
    // Hears of each case whether some backend has taken it, and whether one has failed it. It may be NULL.
    void (*observe)(void *context, const listed_case *listed, bool is_taken, bool has_failed);
    void *context;
} pass;

// The results that it has yet to make.
int64_t pass_count_results(const pass *pass);
// Why the failures so far end the run, or NULL.
const char *reason_to_end(const recorder *recorder);
// False once there is such a reason, or the journal cannot be written.
bool may_go_on(const recorder *recorder);
assay_status pass_run(const pass *pass, assay_error *error);
// Adds to an array, for each backend, the ops of the pass's cases that it has no kernel for. They give no results.
void pass_list_not_offered(const pass *pass, json_t *backends);

#endif
