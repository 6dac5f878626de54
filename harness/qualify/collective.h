// All-reduce, all-gather and all-to-all on one communicator, with every element checked.
#ifndef QUALIFY_COLLECTIVE_H
#define QUALIFY_COLLECTIVE_H

#include "qualify/nccl.h"
#include "qualify/stage_context.h"

typedef struct communicator {
    stage_context *stage;
    const nccl *nccl;
    void *handle;
    const json_t *members; // each has a `node` and a `device`
    int own, count;
    phrase name;         // "8 cards", "16 cards on 2 nodes"
    const char *against; // what a fault of the whole group is against; NULL for one card
    uint64_t seed;       // the same in all members, as is the size of each rank's part of a buffer
    int64_t part_bytes;
    char *sent, *received, *expected;
    bool has_gone_wrong;
} communicator;

// Runs the three, and reports a row for each. All members make the same calls, whatever they find.
assay_status run_collectives(communicator *communicator, assay_error *error);

#endif
