// What the reports need to know of a run, gathered as its results stream past. Its size follows the number of suite
// lines and backends, not the number of cases.
#ifndef REPORT_DIGEST_H
#define REPORT_DIGEST_H

#include "report/store.h"
#include "results/journal.h"

// Cases that have one thing in common: a reason to be skipped, or a contract.
typedef struct topic {
    entry entry;
    const char *text;
    int64_t cases;
    list subjects; // of notes: the ops, or the ops and dtypes
} topic;

// Failures with one cause.
typedef struct failure_group {
    entry entry;
    const char *account, *command; // of the first
    int64_t cases;
    list others; // of notes: a few more case names
} failure_group;

// A suite line or a golden file, on one backend.
typedef struct test_line {
    entry entry;
    const char *source;
    uint64_t source_key;
    int line;
    int twin; // counts the earlier lines of the file that read the same
    tally tally;
    double seconds, bound_used;
    const char *first_reason;
    list failures, errors, measurements; // of notes
    int64_t timed;
    list skips; // of topics
} test_line;

// The last part of a path, which names a suite wherever the checkout lies, unless two paths end alike.
typedef struct short_name {
    entry entry;
    uint64_t path_key;
    bool ambiguous;
} short_name;

// A suite file or a folder of golden files, on one backend.
typedef struct test_file {
    entry entry;
    const char *path, *base;
    uint64_t path_key;
    const short_name *short_name;
    list lines;
} test_file;

typedef struct tested_backend {
    entry entry;
    const char *device, *name, *label; // the label is device/name
    uint64_t key;
    tally tally;
    double bound_used;
    char tightest_case[512];
    list files, groups;
    list skips, contracts; // of topics
    topic other_skips;     // those for which the list had no room
} tested_backend;

typedef struct timing {
    entry entry;
    const tested_backend *backend;
    measurement measurement;
    bool slow;
} timing;

typedef struct timed_case {
    entry entry;
    const char *name;
    list timings;
} timed_case;

typedef struct timed_family {
    entry entry;
    const char *name;
    list cases;
} timed_family;

typedef struct digest {
    store *store;
    tally tally;
    list backends, families, short_names;
    int64_t timings, timings_left_out;
    json_t *header; // the top-level keys of results.json, once it has been read
} digest;

// A visitor for results_read.
void digest_add(const result *result, void *context);
void topic_add_subject(store *store, topic *topic, const char *subject);

const json_t *digest_environment(const digest *digest, const char *key);
// A device's record in the environment, or NULL.
const json_t *digest_device(const digest *digest, const char *device);
int digest_exit_status(const digest *digest);
// Why the run proves less than it was meant to, or NULL.
const char *digest_problem(const digest *digest);

// "" when the object has no such string.
static inline const char *text_at(const json_t *object, const char *key) {
    return or_else(json_string_value(json_object_get(object, key)), "");
}

static inline bool is_emulated(const json_t *device) {
    return json_is_true(json_object_get(device, "emulated"));
}

#endif
