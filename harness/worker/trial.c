// One case, with one seed, from its inputs to a verdict on each backend.
#include "worker/trial.h"

#include "cases/fill.h"
#include "worker/execute.h"
#include "worker/inputs.h"
#include "worker/measure.h"
#include "worker/outputs.h"
#include "worker/rerun.h"
#include "worker/save.h"

void trial_start(trial *trial, session *session, const test_case *parsed, int64_t seed, unsigned backends,
                 answer *answers) {
    memset(trial, 0, offsetof(struct trial, tests));
    trial->session = session;
    trial->parsed = parsed;
    trial->seed = seed;
    trial->drawn.draw = -1;
    trial->runs = 0;
    trial->count = 0;
    for (int i = 0; i < session->backend_count; i++) {
        if (!(backends >> i & 1))
            continue;
        answers[i] = (answer){.outcome = OUTCOME_PASS, .seed = seed, .bound_used = NAN, .dtype = parsed->call.dtype};
        trial->tests[trial->count++] = (kernel_test){.number = i,
                                                     .backend = &session->backends[i],
                                                     .answer = &answers[i],
                                                     .heap = heap_on(&session->device, 0),
                                                     .truth_is_zero = {true, true, true, true}};
    }
}

static assay_status require_memory(const char *where, const device *device, double needed, assay_error *error) {
    double available = needed > 0 ? (double)device->driver->available_bytes(device->context) : 0;
    if (needed <= 0.95 * available)
        return ASSAY_OK;
    return assay_fail(error, ASSAY_OUT_OF_MEMORY, "it needs %s of %s memory, and %s is available",
                      bytes_phrase(needed).text, where, bytes_phrase(available).text);
}

static assay_status require_room(const session *session, double device_bytes, double host_bytes, assay_error *error) {
    TRY(require_memory("device", &session->device, device_bytes, error));
    return require_memory("host", &session->host, host_bytes, error);
}

assay_status trial_stage(trial *trial, assay_error *error) {
    session *session = trial->session;
    staging *staging = &trial->staging;
    const call *call = &trial->parsed->call;
    int inputs = op_input_count(call->op);
    bool keeps_outputs = !trial->parsed->expect;
    TRY(staging_plan(staging, call, &session->pool, error));
    double host_bytes = staging->host_bytes;
    EACH_OUTPUT(call, i)
        EACH_RUNNING(trial, each)
            host_bytes += keeps_outputs ? (double)tensor_dense_bytes(&call->operands[i]) : 0;
    // The next fill of the same call finds the large buffers ready.
    if (host_bytes + staging->device_bytes != session->pooled_for) {
        pool_trim(&session->pool, SMALL_BUFFER_BYTES, staging->vast ? VAST_SLOT : -1);
        session->pooled_for = 0;
        if (host_bytes + staging->device_bytes > 4.0 * SMALL_BUFFER_BYTES &&
            require_room(session, staging->device_bytes, host_bytes, &NO_ERROR) != ASSAY_OK) {
            pool_trim(&session->pool, SMALL_BUFFER_BYTES, -1);
            pool_drop_arena(&session->pool);
            TRY(require_room(session, staging->device_bytes, host_bytes, error));
        }
    }
    TRY(pool_reserve(&session->pool, (int64_t)host_bytes, error));
    TRY(staging_allocate(staging, error));
    EACH_OUTPUT(call, i)
        EACH_RUNNING(trial, each)
            if (keeps_outputs)
                TRY(pool_host(&session->pool, KEPT_OUTPUT_SLOTS + each->number * ASSAY_MAX_OUTPUTS + i - inputs,
                              tensor_dense_bytes(&call->operands[i]), HOST_DENSE, &each->outputs[i - inputs], error));

    session->pooled_for = host_bytes + staging->device_bytes;
    return ASSAY_OK;
}

static bool anyone_runs(trial *trial) {
    EACH_RUNNING(trial, each)
        return true;
    return false;
}

static assay_status ask_support(const trial *trial, const kernel_test *test, char *const *origins, assay_error *error) {
    session_signal(trial->session, test->number, "asking whether it supports the call", SETUP_TIMEOUTS);
    if (is_reference(test))
        return trial->golden
                   ? ASSAY_OK
                   : assay_fail(
                         error, ASSAY_UNSUPPORTED,
                         "the reference is judged only against golden files, since against itself it cannot fail");
    // With no origins yet, only a backend that lacks the op or the dtype is turned away.
    const call *call = &trial->parsed->call;
    return origins || !(backend_dtypes(test->backend, call->op) & ASSAY_ONLY(call->dtype))
               ? backend_supports(test->backend, call, origins, error)
               : ASSAY_OK;
}

static assay_status prepare_kernel(trial *trial, kernel_test *test, assay_error *error) {
    // A kernel's set-up may try itself out on the operands.
    TRY(staging_upload(&trial->staging, FIRST_POISON, error));
    TRY(device_wait(&trial->session->device, false, error));
    TRY(kernel_test_prepare(trial, test, &trial->parsed->call, trial->staging.device_buffers, error));
    const assay_kernel *kernel = test->prepared.kernel;
    test->omitted_outputs = kernel->omitted_outputs;
    if (kernel->contract)
        test->contract = test->answer->contract = *kernel->contract;
    if (test->contract.winograd && trial->parsed->fill & (ASSAY_FILL_SPECIAL | ASSAY_FILL_WIDE | ASSAY_FILL_EVERY))
        return assay_fail(error, ASSAY_UNSUPPORTED,
                          "its contract is a Winograd transform, which has no bound on inputs that are not finite");
    return ASSAY_OK;
}

// Runs the kernel on the present inputs, and keeps its outputs.
static assay_status run_first(trial *trial, kernel_test *test, assay_error *error) {
    if (is_reference(test))
        return keep_outputs(trial, test, error);
    bool has_run = test->prepared.kernel;
    if (!has_run)
        TRY(prepare_kernel(trial, test, error));
    TRY(kernel_test_execute(trial, test, FIRST_POISON, 0, error));
    finding unused;
    test->repeated_itself = has_run && !outputs_differ(trial, test, &unused);
    TRY(keep_outputs(trial, test, error));
    kernel_test_check_guards(trial, test, FIRST_POISON, 0);
    return ASSAY_OK;
}

// Finds out whether wrong values need NaN, infinities or subnormals among the inputs, by running without them.
static assay_status try_without_specials(trial *trial, kernel_test *test, int draw, explained_failure *failure,
                                         assay_error *error) {
    finding *found = &failure->finding;
    bool had_specials = false;
    TRY(trial_draw(trial, trial->parsed, draw, NO_SPECIALS, &had_specials, error));
    if (!had_specials)
        return ASSAY_OK;
    explained_failure ordinary = {0};
    TRY(run_first(trial, test, error));
    TRY(judge_outputs(trial, &test, 1, FIRST_POISON, &ordinary, error));
    bool is_wrong_anyway = ordinary.finding.severity >= SEVERITY_WRONG;
    if (is_wrong_anyway && (found->severity < SEVERITY_WRONG || !*found->cause)) {
        memcpy(found->kind, ordinary.finding.kind, sizeof found->kind);
        memcpy(found->cause, ordinary.finding.cause, sizeof found->cause);
    }
    if (is_wrong_anyway) {
        found->severity = SEVERITY_WRONG;
        failure->remedy = (assay_contract){0};
    } else if (found->severity == SEVERITY_WRONG || failure->remedy.flushes_subnormals) {
        found->severity = SEVERITY_SPECIAL;
        if (*found->kind)
            *found->kind = *found->cause = '\0';
    }
    return ASSAY_OK;
}

static assay_status take_failure(trial *trial, kernel_test *test, int draw, variation variation,
                                 explained_failure *failure, assay_error *error) {
    finding *found = &failure->finding;
    assay_status status = ASSAY_OK;
    // Special values can give one result twice by themselves, as can a kernel that has been wrong all along.
    bool is_replayed = test->repeated_itself && !has_failed(test) && trial->parsed->fill != ASSAY_FILL_SPECIAL;
    if (is_replayed && found->severity == SEVERITY_WRONG) {
        *found->kind = *found->cause = '\0';
        APPEND(found->cause, "a result is replayed: it has the same bits as the one for the inputs before");
        failure->remedy = (assay_contract){0};
    } else if (found->severity != SEVERITY_CRASH && variation == AS_DRAWN && !is_reference(test)) {
        status = try_without_specials(trial, test, draw, failure, error);
    }
    kernel_test_fail_explained(test, failure);
    return status;
}

// The tests that take part in one draw, and what the judge found of each.
typedef struct draw_results {
    kernel_test *tests[MAX_BACKENDS];
    explained_failure failures[MAX_BACKENDS];
    int count;
} draw_results;

static bool takes_part(const kernel_test *test, variation variation) {
    if (variation == NEAR_COPY)
        return test->backend->origin == PLUGIN_USER && !has_failed(test);
    return variation != SMALL_INTEGERS || test->contract.saturates;
}

static assay_status run_and_judge(trial *trial, int draw, variation variation, draw_results *results,
                                  assay_error *error) {
    results->count = 0;
    EACH_RUNNING(trial, each) {
        if (!takes_part(each, variation))
            continue;
        TRY(trial_draw(trial, trial->parsed, draw, variation, NULL, error));
        TRY(trial_save(trial, NULL, error)); // now, since the kernel may crash
        kernel_test_settle(trial, each, run_first(trial, each, error), error);
        // A near copy that gives another result was no replay, and the reference is spared.
        if (!each->settled && (variation != NEAR_COPY || each->repeated_itself))
            results->tests[results->count++] = each;
    }
    TRY(judge_outputs(trial, results->tests, results->count, FIRST_POISON, results->failures, error));
    for (int i = 0; i < results->count; i++)
        if (*results->failures[i].finding.check)
            TRY(trial_save(trial, results->tests[i], error));
    return ASSAY_OK;
}

static assay_status time_kernel(trial *trial, kernel_test *test, double reference_seconds, assay_error *error) {
    TRY(kernel_test_time(trial, test, error));
    test->answer->measurement.reference_us = 1e6 * reference_seconds;
    TRY(trial_draw(trial, trial->parsed, 0, AS_DRAWN, NULL, error));
    TRY(kernel_test_run_as_timed(trial, test, error));
    return test->settled ? ASSAY_OK : kernel_test_run_again(trial, test, error);
}

static void time_kernels(trial *trial, assay_error *error) {
    double reference_seconds = 0;
    EACH_RUNNING(trial, each) {
        if (is_reference(each) || has_failed(each))
            continue;
        assay_status status = trial_draw(trial, trial->parsed, 0, AS_DRAWN, NULL, error);
        if (reference_seconds == 0)
            reference_seconds = trial_time_reference(trial);
        kernel_test_settle(trial, each,
                           status == ASSAY_OK ? time_kernel(trial, each, reference_seconds, error) : status, error);
    }
}

static assay_status run_draw(trial *trial, int draw, variation variation, assay_error *error) {
    draw_results results;
    TRY(run_and_judge(trial, draw, variation, &results, error));
    // An element that is due to be NaN passes while it holds the first poison, so `special` runs each draw twice.
    bool runs_twice = variation == AS_DRAWN && (draw == 0 || trial->parsed->fill == ASSAY_FILL_SPECIAL);
    for (int i = 0; i < results.count; i++)
        if (runs_twice && !is_reference(results.tests[i]) && !*results.failures[i].finding.check)
            kernel_test_settle(trial, results.tests[i], kernel_test_run_again(trial, results.tests[i], error), error);
    for (int i = 0; i < results.count; i++) {
        kernel_test *test = results.tests[i];
        if (*results.failures[i].finding.check)
            kernel_test_settle(trial, test, take_failure(trial, test, draw, variation, &results.failures[i], error),
                               error);
    }
    return ASSAY_OK;
}

// A user's kernel may keep results, or pack an input once, and only new values in the same place show that. Of the
// fills of a line, one will do.
static bool looks_for_replays(trial *trial) {
    bool has_users = false;
    EACH_RUNNING(trial, each)
        has_users |= each->backend->origin == PLUGIN_USER;
    const call *call = &trial->parsed->call;
    unsigned fills = fills_of(call->op, call->dtype);
    return has_users && !trial->golden && (trial->only_fill || trial->parsed->fill == (fills & -fills));
}

static assay_status run_draws(trial *trial, assay_error *error) {
    bool is_timed = trial->parsed->timed && !trial->session->device.driver->emulated,
         seeks_replays = looks_for_replays(trial);
    int draws = trial->golden ? 1 : (int)larger(draw_count(trial->parsed), is_timed || seeks_replays ? 2 : 1);
    for (int draw = 0; draw < draws; draw++) {
        TRY(run_draw(trial, draw, AS_DRAWN, error));
        if (is_timed && draw == 0)
            time_kernels(trial, error);
    }
    if (seeks_replays)
        TRY(run_draw(trial, draws - 1, NEAR_COPY, error));
    // Where partial sums may saturate, almost any result is right, so such a kernel also gets values that cannot.
    return assay_is_float(trial->parsed->call.dtype) ? ASSAY_OK : run_draw(trial, 0, SMALL_INTEGERS, error);
}

static assay_status run_all(trial *trial, assay_error *error) {
    EACH_RUNNING(trial, each)
        kernel_test_settle(trial, each, ask_support(trial, each, NULL, error), error);
    if (!anyone_runs(trial))
        return ASSAY_OK;
    session_signal(trial->session, -1, "allocating the operands", SETUP_TIMEOUTS);
    TRY(trial_stage(trial, error));
    EACH_RUNNING(trial, each)
        kernel_test_settle(trial, each, ask_support(trial, each, trial->staging.device_buffers, error), error);
    if (trial->session->settings->spares_portable)
        trial_spare_portable_backend(trial, error);

    TRY(run_draws(trial, error));
    for (int i = 0; i < trial->count; i++)
        kernel_test_release(trial, &trial->tests[i]);
    EACH_RUNNING(trial, each)
        if (!is_reference(each))
            kernel_test_settle(trial, each, kernel_test_run_at_fences(trial, each, error), error);
    EACH_RUNNING(trial, each)
        if (!has_failed(each))
            TRY(settle_if_not_judged(trial, each, error));
    return ASSAY_OK;
}

static void fail_if_leaked(kernel_test *test) {
    int64_t bytes = test->heap.live_bytes, blocks = heap_close(&test->heap);
    if (!blocks)
        return;
    finding found;
    finding_set(&found, "leak", "it leaked %" PRId64 " bytes, in %" PRId64 " block%s, from assay's allocator", bytes,
                blocks, blocks > 1 ? "s" : "");
    kernel_test_fail(test, &found);
}

void trial_end(trial *trial) {
    for (kernel_test *each = trial->tests; each < trial->tests + trial->count; each++) {
        kernel_test_release(trial, each);
        session_signal(trial->session, -1, "ending the case", SETUP_TIMEOUTS);
        if (each->runs)
            each->answer->peak_bytes += staging_bytes(&trial->staging) + each->heap.peak_bytes;
        fail_if_leaked(each);
        kernel_test_conclude(each);
    }
    oracle_close(&trial->oracle);
    staging_free(&trial->staging);
}

static bool is_empty(const call *call) {
    bool has_input = false, has_output = false;
    EACH_INPUT(call, i)
        has_input |= tensor_count(&call->operands[i]) > 0;
    EACH_OUTPUT(call, i)
        has_output |= tensor_count(&call->operands[i]) > 0;
    return !has_input || !has_output;
}

void trial_run(trial *trial) {
    assay_error error = NO_ERROR;
    assay_status status = run_all(trial, &error);
    EACH_RUNNING(trial, each) {
        assay_error own = error;
        each->answer->is_vacuous = is_empty(&trial->parsed->call);
        kernel_test_settle(trial, each, status, &own);
    }
    trial_end(trial);
}
