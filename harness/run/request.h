// What the user asks of a run.
#ifndef RUN_REQUEST_H
#define RUN_REQUEST_H

#include "run/place.h"
#include "worker/protocol.h"

typedef struct strings {
    const char **at;
    int count;
} strings;

typedef struct run_hook run_hook;

// Under assay's home. These faults of NVIDIA's libraries are the same on every card, and say nothing of a peer.
#define VENDOR_FAULTS "suites/nvidia.known"

typedef struct request {
    strings command; // as it was typed
    strings paths, lines, filters, required, known;
    settings settings; // its device has no kind unless the user named one
    const char *folder;
    const char *write_known; // NULL unless given
    int64_t seed;
    int jobs; // 0 leaves it to assay
    int repeats;
    bool explores, has_seed; // it draws cases for `duration`; --seed was given
    bool bench, save_failures, fail_fast, no_shrink, untimed;
    bool qualifies;
    const char *level, *policy, *stages; // of a qualification; NULL unless given
    const char *nodes;                   // of a merge; NULL unless given
    double duration;                     // of its soak, or of exploring; 0 unless given
    const char *default_suite;           // in place of the standard one and the golden files, on real hardware
    bool excuses_vendors;                // VENDOR_FAULTS are known failures too, which need not fail
    const run_hook *hook;                // with one, a known failure that passes is no failure
    bool json, profile;                  // of `devices`
    const char *model, *item;            // sizes as typed, for its advice; NULL unless given
    const char *problem, *solution, *workloads, *precision; // of a machine-written kernel; NULL unless given
    enum { CARD_BY_RANK, CARD_NAMED, CARDS_ALL } cards;
    place place;
    const struct request *outer; // of a rank or a card: the one whose folder holds this one's
    int shard, shards;           // the first from 0; `shards` is 0 for a whole suite
    bool shards_by_rank;         // the two are set once the place is known
    const char *baseline;        // NULL unless given
    double tolerance;
    bool force, resume;
    uint64_t options_hash; // of those that a resumed run must have in common with the first
} request;

// The one that the command was given as --out.
static inline const char *outermost_folder(const request *request) {
    while (request->outer)
        request = request->outer;
    return request->folder;
}

#endif
