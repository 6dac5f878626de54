// What a stage works with, in the process that it has to itself.
#ifndef QUALIFY_STAGE_CONTEXT_H
#define QUALIFY_STAGE_CONTEXT_H

#include "qualify/damage.h"
#include "qualify/stage.h"
#include "worker/session.h"
#include <assay/probes.h>

enum { MOST_CHECKSUMS = 512 };

typedef struct stage_context {
    session *session;
    const device *device;
    bool emulated;
    assay_probes probes;
    assay_call call; // for the probes
    stage_options options;
    int slots; // of the pool, in use
    assay_mismatches *mismatches;
    unsigned long long *sums;
    int sum_count;
    char *matrices[4]; // that all products share
} stage_context;

// ASSAY_UNSUPPORTED for a device that has no probes.
assay_status stage_open(stage_context *stage, session *session, const stage_options *options, assay_error *error);
// Device memory that lasts until the process ends.
assay_status stage_allocate(stage_context *stage, int64_t bytes, void *pointer, assay_error *error);
// The largest power of two, up to `wanted`, of which `copies` fit in the free memory.
int64_t stage_room(const stage_context *stage, int64_t wanted, int copies);
// These say what a crash or a hang is to be put down to. The device gets one timeout, the host all the time it needs.
void stage_doing(const stage_context *stage, const char *doing);
void stage_on_host(const stage_context *stage);
assay_status stage_wait(const stage_context *stage, assay_error *error);
// Waits, copies device memory to the host, and clears it.
assay_status stage_take(const stage_context *stage, void *to, void *from, int64_t bytes, assay_error *error);
// Prepares a backend's kernel, with a workspace from the heap. ASSAY_UNSUPPORTED unless it keeps to the stream.
assay_status stage_prepare(const stage_context *stage, prepared_kernel *prepared, const backend *backend,
                           const call *call, char *const *origins, heap *heap, assay_error *error);

// Binds the process to the card's NUMA node, and reports that.
void stage_bind_near_card(const stage_context *stage);
// Waits until the stages of the node's other cards have come as far.
void stage_meet(void);

// A message is an object with a `row`, with `meet`, with keys for the stage's record, or at the end with a `status` and
// a `reason`. It is taken over.
void stage_send(json_t *message);
void stage_report(const row *row);
#define REPORT(...) stage_report(&(struct row){__VA_ARGS__})
// Reports a rate in thousands of millions a second, for work whose results were all right.
void stage_report_rate(const stage_context *stage, row row, double work, double seconds);

// Enqueues a sweep that checks `expected` and writes `next`. Either may be NULL.
assay_status stage_sweep(const stage_context *stage, assay_sweep sweep, const assay_pattern *expected,
                         const assay_pattern *next, assay_error *error);
assay_status stage_fill(const stage_context *stage, void *memory, int64_t bytes, assay_pattern pattern,
                        assay_error *error);
// Enqueues the comparison of a result with another, and then poisons it.
assay_status stage_compare(const stage_context *stage, void *result, const void *expected, int64_t bytes,
                           assay_error *error);
// Waits, and takes what the sweeps and comparisons have found since the last time.
assay_status stage_take_mismatches(const stage_context *stage, assay_mismatches *found, assay_error *error);

// Enqueues the checksum of a result, and then poisons it, so that it cannot pass for the next one.
assay_status stage_checksum(stage_context *stage, assay_checksum work, assay_error *error);

typedef struct audit {
    int64_t results, wrong;
    uint64_t signature; // the same when the same goes wrong again
} audit;

// Waits, and holds the checksums since the last time against the true one.
assay_status stage_audit(stage_context *stage, uint64_t truth, audit *audit, assay_error *error);
// Reports a row that fails, if any result was wrong, and says whether it did.
bool report_if_wrong(const char *name, const audit *audit);

// The stages, a file each. ASSAY_UNSUPPORTED skips one, and ASSAY_OUT_OF_MEMORY leaves it undecided.
assay_status measure_numerics(stage_context *stage, assay_error *error);
assay_status test_memory(stage_context *stage, assay_error *error);
assay_status measure_bandwidth(stage_context *stage, assay_error *error);
assay_status test_links(stage_context *stage, assay_error *error);
assay_status test_collectives(stage_context *stage, assay_error *error);
assay_status measure_compute(stage_context *stage, assay_error *error);
assay_status soak(stage_context *stage, assay_error *error);

#endif
