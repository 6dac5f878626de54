// Keeps the outcome of one backend's part in a trial.
#include "worker/kernel_test.h"

#include "core/contract.h"
#include "judge/diagnosis.h"

// Of two failures of one severity, the one that no contract explains says more.
static bool is_worst_so_far(const kernel_test *test, const explained_failure *failure) {
    const finding *found = &failure->finding, *worst = &test->answer->finding;
    if (!has_failed(test))
        return true;
    if (found->severity == worst->severity && !failure->remedy.size != !test->remedy_of_worst.size)
        return !failure->remedy.size;
    return is_worse(found->severity, found->relative_error, worst->severity, worst->relative_error);
}

void kernel_test_fail_explained(kernel_test *test, const explained_failure *failure) {
    if (is_worst_so_far(test, failure)) {
        test->answer->finding = failure->finding;
        test->remedy_of_worst = failure->remedy;
    }
    test->answer->outcome = OUTCOME_WRONG;
    test->has_unexplained_failure |= !failure->remedy.size;
    test->settled |= !failure->remedy.size && failure->finding.severity >= SEVERITY_WRONG;
    test->contract = contract_union(&test->contract, &failure->remedy);
}

void kernel_test_fail(kernel_test *test, const finding *found) {
    kernel_test_fail_explained(test, &(explained_failure){.finding = *found});
}

void kernel_test_remark(kernel_test *test, const char *format, ...) {
    char *remarks = test->answer->finding.reason, text[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!has_failed(test) && !strstr(remarks, text))
        APPEND(test->answer->finding.reason, "%s%s", *remarks ? "; " : "", text);
}

void kernel_test_settle(const trial *trial, kernel_test *test, assay_status status, assay_error *error) {
    if (status == ASSAY_OK)
        return;
    const char *detail = *error->detail ? error->detail : "it gives no reason";
    test->settled = true;
    if (is_refusal(status) || status == ASSAY_BAD_INPUT) {
        finding found;
        finding_set(&found, "refused", "a valid call failed (%s): %s", status_name(status), detail);
        kernel_test_fail(test, &found);
    } else if (status != ASSAY_UNSUPPORTED && status != ASSAY_OUT_OF_MEMORY) {
        error->category = status;
        trial->session->heartbeat->backend = test->number;
        session_abandon(trial->session, error);
    } else if (!has_failed(test)) {
        outcome declined = trial->has_no_truth ? OUTCOME_NOT_JUDGED : OUTCOME_UNSUPPORTED;
        test->answer->outcome = status == ASSAY_UNSUPPORTED ? declined : OUTCOME_TOO_LARGE;
        finding_set(&test->answer->finding, "", "%s", detail);
    }
    *error = NO_ERROR;
}

void kernel_test_conclude(kernel_test *test) {
    answer *answer = test->answer;
    answer->timed &= answer->outcome == OUTCOME_PASS;
    if (!has_failed(test))
        return;
    answer->bound_used = NAN;
    if (!test->has_unexplained_failure)
        answer->remedy = test->contract;
    diagnose_habit(&test->remedy_of_worst, &answer->finding);
}

// On a long call the portable kernels can take a hundred times as long as the tuned ones, and so most of a bench.
void trial_spare_portable_backend(trial *trial, assay_error *error) {
    static const double LONG_CALL_FLOPS = 2e10;
    kernel_test *portable = NULL, *tuned = NULL;
    EACH_RUNNING(trial, each)
        if (each->backend->origin == PLUGIN_OWN && !is_reference(each))
            *(strcmp(each->backend->name, "hip") == 0 ? &portable : &tuned) = each;
    if (!portable || !tuned || !trial->parsed->timed)
        return;
    double bytes = 0, flops = 0;
    call_cost(&trial->parsed->call, &bytes, &flops);
    if (flops > LONG_CALL_FLOPS)
        kernel_test_settle(trial, portable,
                           assay_fail(error, ASSAY_UNSUPPORTED,
                                      "a call this long is left to the backend %s, unless --backend names this one",
                                      tuned->backend->name),
                           error);
}
