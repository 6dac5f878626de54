// How assay's best backend stands in one timed case: against each peer, and against the copy bandwidth.
#ifndef REPORT_STANDING_H
#define REPORT_STANDING_H

#include "report/digest.h"

enum { MAX_PEERS = 8 };

// The vendors' libraries and the users' plugins of one device.
typedef struct peers {
    const char *device;
    double copy_gbps;
    int count;
    const char *names[MAX_PEERS];
} peers;

typedef struct standing {
    const char *name;
    const timing *ours; // NULL if none of our backends was timed
    const timing *theirs[MAX_PEERS], *best_peer;
    double of_best_peer, of_copy; // our speed over theirs, or NaN
} standing;

typedef struct geometric_mean {
    double log_sum;
    int64_t count;
} geometric_mean;

// For one of the environment's devices, by its place. One that is not to be compared has none.
peers find_peers(store *store, const digest *digest, size_t device_index);
standing standing_of(const peers *peers, const timed_case *timed);
// Our speed over that of a peer, which may be NULL.
double speed_over(const timing *ours, const timing *theirs);

// A NaN is left out.
static inline void add_to_mean(geometric_mean *mean, double ratio) {
    mean->log_sum += isnan(ratio) ? 0 : log(ratio);
    mean->count += !isnan(ratio);
}

static inline double value_of_mean(geometric_mean mean) {
    return exp(mean.log_sum / (double)mean.count);
}

// "1.25x", and "" for a NaN.
const char *word_ratio(store *store, double ratio);

#endif
