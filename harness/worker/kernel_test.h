// The state of a trial, which is one case with one seed, and of each backend's part in it.
#ifndef WORKER_KERNEL_TEST_H
#define WORKER_KERNEL_TEST_H

#include "cases/variation.h"
#include "device/batch.h"
#include "judge/oracle.h"
#include "worker/session.h"
#include "worker/staging.h"

// A failure, with the terms that a contract would need for it to pass. Their size is 0 where none would do.
typedef struct explained_failure {
    finding finding;
    assay_contract remedy;
} explained_failure;

// One backend's part in a trial.
typedef struct kernel_test {
    int number; // of the backend in the session
    const backend *backend;
    answer *answer;
    bool settled; // it runs no more: it was skipped, or it has failed so badly that there is no more to learn
    prepared_kernel prepared;
    heap heap; // what its kernel allocates from
    int runs;
    bool in_batch; // it runs as `step`, through the batcher
    batcher batcher;
    assay_step step;
    char *workspace, *workspace_guards; // with its guard bands, and the host's copy of those

    unsigned omitted_outputs;
    char *outputs[ASSAY_MAX_OUTPUTS]; // dense, from the run that is judged
    bool repeated_itself;             // those have the bits that it gave for the inputs before
    bool zeros_fail[ASSAY_MAX_OUTPUTS], truth_is_zero[ASSAY_MAX_OUTPUTS];

    // After a mild failure it goes on, under the contract that explains that, in case there is a worse one.
    assay_contract contract;
    bool has_unexplained_failure;
    assay_contract remedy_of_worst;
} kernel_test;

// Which values the inputs have.
typedef struct inputs_name {
    assay_fill fill;
    int draw;
    variation variation;
} inputs_name;

typedef struct trial {
    session *session;
    const test_case *parsed;
    const golden *golden;
    int64_t seed;
    bool only_fill;
    bool has_no_truth;     // the reference has declined the inputs
    const char *save_path; // NULL once the failure is saved
    staging staging;
    inputs_name drawn; // those in host memory; its draw is -1 before the first
    oracle oracle;     // open once those have been judged
    kernel_test tests[MAX_BACKENDS];
    int count;
    uint64_t runs;
} trial;

#define EACH_RUNNING(trial, each)                                                                                      \
    for (kernel_test * (each) = (trial)->tests; (each) < (trial)->tests + (trial)->count; (each)++)                    \
        if (!(each)->settled)

// The pool's slots that a trial uses beside those of its staging.
enum {
    WORKSPACE_SLOTS = STAGING_SLOTS,
    KEPT_OUTPUT_SLOTS = STAGING_SLOTS,
    TIMING_SLOTS = WORKSPACE_SLOTS + MAX_BACKENDS
};

static inline bool is_reference(const kernel_test *test) {
    return !test->backend->piece_count;
}

static inline bool has_failed(const kernel_test *test) {
    return test->answer->outcome == OUTCOME_WRONG;
}

// Whether the test's kernel gives that operand, which is an output of the call.
static inline bool gives_output(const trial *trial, const kernel_test *test, int operand) {
    return !(test->omitted_outputs >> (operand - op_input_count(trial->parsed->call.op)) & 1);
}

// Keeps the worst failure of the test, and settles it if that is bad enough.
void kernel_test_fail_explained(kernel_test *test, const explained_failure *failure);
void kernel_test_fail(kernel_test *test, const finding *found);
// Says something of a test that has not failed.
__attribute__((format(printf, 2, 3))) void kernel_test_remark(kernel_test *test, const char *format, ...);
// Settles a test by what one of its steps returned. A fault of the device ends the process.
void kernel_test_settle(const trial *trial, kernel_test *test, assay_status status, assay_error *error);
// Skips the backend `hip` on a long timed call that another of assay's own backends takes.
void trial_spare_portable_backend(trial *trial, assay_error *error);
// Completes the answer of a test that has ended.
void kernel_test_conclude(kernel_test *test);

#endif
