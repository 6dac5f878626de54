// Turns workers' answers into results: required cases, known failures, the baseline, groups and repro commands.
#ifndef RUN_RECORD_H
#define RUN_RECORD_H

#include "cases/suite.h"
#include "report/report.h"
#include "results/baseline.h"
#include "run/known.h"
#include "run/request.h"
#include "run/resume.h"
#include "run/worker_pool.h"

typedef struct recorder {
    const request *request;
    known_list known;
    baseline baseline;
    resumption resumption;
    journal *journal;
    progress *progress;
    json_t *ceilings;
    json_t *groups;         // by backend, op and check or kind: the group's name, and how bad its worst member is
    json_t *tried_backends; // a set of those for which there is evidence
    json_t *smallest_lines; // by group_key: the case that its worst failure has shrunk to
    bool failed;            // a result has failed the run, by more than its speed
    int hangs;
    assay_status status;
    assay_error error; // of writing the journal
} recorder;

// A result with only the case's name and origin.
result result_of_case(const listed_case *listed);
// Completes that from a backend's answer, and adds it to the journal. `golden` is the path of a golden file, or NULL.
void record_answer(recorder *recorder, const worker_pool *workers, int backend, result result, const char *golden,
                   const answer *given);
void record_result(recorder *recorder, const result *result);
// Tells a failure's group from all others in the run.
phrase group_key(const result *result);
// Whether --require forbids a skip of the case.
bool is_required(const request *request, const char *name);

// Adds the failure of a backend that crashed or hung as it was closed, if there was one.
void record_closing(recorder *recorder, worker_pool *workers);
// Fails the entries of known failures under which cases ran and none failed, and notes those that matched no case.
void record_stale_entries(recorder *recorder, const worker_pool *workers, json_t *notes);
void recorder_free(recorder *recorder);

#endif
