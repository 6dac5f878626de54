// How the speed of a soak's loads changes over time.
#ifndef QUALIFY_PACE_H
#define QUALIFY_PACE_H

#include "qualify/stage.h"

enum { MOST_LOADS = 2 * MAX_BACKENDS + 3 };

typedef struct lap {
    double ended;               // seconds into the soak
    double seconds[MOST_LOADS]; // that each load took
} lap;

typedef struct pace {
    lap *laps;
    int64_t count, capacity;
    int load_count;
} pace;

assay_status pace_add(pace *pace, const lap *lap, assay_error *error);
// The lowest speed that any load had for a while, as a share of its speed at the start. NaN if there are too few laps.
double pace_kept(const pace *pace, int *load, double *when);
// The `series` of the stage: the loads' mean speed over time, as a percentage of that at the start.
json_t *pace_series(const pace *pace);

#endif
