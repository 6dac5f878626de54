// The loads of a soak, and what has gone wrong in them.
#ifndef QUALIFY_BURDEN_H
#define QUALIFY_BURDEN_H

#include "qualify/load.h"
#include "qualify/pace.h"

enum { MOST_CASE_LOADS = 10, MOST_MISMATCHES = 8 };

typedef struct burden {
    stage_context *stage;
    load *loads[MOST_LOADS + MOST_CASE_LOADS + 1];
    int count;
    pace pace;     // of the first loads, whose runs are too long for the host's launches to matter
    load *hottest; // the one that draws the most power
    load *units;   // NULL where the device has no such test
    bool is_pulsing;
    double clock, elements;
    int mismatches;
} burden;

// Chooses a backend and a size for each load, and reports those that it has and those that it lacks.
assay_status burden_gather(burden *burden, assay_error *error);
// Runs a batch. After a mismatch it runs that again, looks for the multiprocessor, and reports.
assay_status burden_run(burden *burden, load *load, int64_t seed, double *seconds, assay_error *error);
void burden_free(burden *burden);

#endif
