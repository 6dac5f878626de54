// Writes results.json a record at a time, and reads it the same way, so that neither holds a whole run in memory.
//
// Beside `format`, `environment`, `results`, `complete` and `summary`, the file has `seconds`, `ceilings` and, when
// the run could not be made or was cut short, `problem`.
//   environment: {version, command, started (ISO 8601, UTC), host: {name, system, cores}, seed,
//                 suites: [{path, hash}], plugins: [{path, hash}],
//                 devices: [{device, name, uuid, pci_address, architecture, driver, runtime, memory_bytes, emulated,
//                            host, backends: [{name, version}]}]}
//   ceilings:    [{device, copy_gbps, gflops: {f32: ..., f16: ...}}]
#ifndef RESULTS_JOURNAL_H
#define RESULTS_JOURNAL_H

#include "results/result.h"

enum { RESULTS_FORMAT = 1 };

typedef struct tally {
    int64_t outcomes[OUTCOME_COUNT];
} tally;

int64_t tally_verdicts(const tally *tally, verdict verdict);
int64_t tally_failed(const tally *tally); // failures and errors

// The exit statuses of assay.
enum { EXIT_PASSED, EXIT_WRONG, EXIT_BAD_INPUT, EXIT_NOT_RUN, EXIT_SLOW };

int tally_exit_status(const tally *tally, bool complete);

typedef struct journal journal;

// Makes the folder if need be, proves it writable (ASSAY_BAD_INPUT if not), and removes the reports of an earlier run.
assay_status journal_open(const char *folder, const json_t *environment, journal **opened, assay_error *error);
assay_status journal_append(journal *journal, const result *result, assay_error *error);
const tally *journal_tally(const journal *journal);
// Takes over an object whose keys are written at the top level when the journal is closed.
void journal_add_keys(journal *journal, json_t *keys);
// Gives the file its final name and frees the journal. A `problem` that is not NULL marks the run incomplete.
assay_status journal_close(journal *journal, const json_t *ceilings, const char *problem, assay_error *error);

// Calls `visit` for each result, and gives all the other top-level keys as `*header`, which the caller releases.
assay_status results_read(FILE *file, void (*visit)(const result *result, void *context), void *context,
                          json_t **header, assay_error *error);

#endif
