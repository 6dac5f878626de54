// Turns workers' answers into results: required cases, known failures, the baseline, groups and repro commands.
#include "run/record.h"

#include "run/repro.h"
#include <fnmatch.h>

// assay's own suites go by the same name wherever it is installed.
static const char *shown_path(const char *path) {
    struct path home = home_path("%s", "");
    return strncmp(path, home.text, strlen(home.text)) == 0 ? path + strlen(home.text) : path;
}

result result_of_case(const listed_case *listed) {
    return (result){.name = listed->name,
                    .suite = shown_path(listed->path),
                    .line = listed->line,
                    .source = listed->source,
                    .family = listed->op->family ? listed->op->family : listed->op->name};
}

void record_result(recorder *recorder, const result *result) {
    bool is_about_speed = result->outcome == OUTCOME_SLOW || result->outcome == OUTCOME_INCONCLUSIVE;
    verdict verdict = outcome_verdict(result->outcome);
    recorder->failed |= (verdict == VERDICT_FAIL || verdict == VERDICT_ERROR) && !is_about_speed;
    recorder->hangs += result->outcome == OUTCOME_HANG;
    if (result_is_evidence(result))
        json_object_set_new_nocheck(recorder->tried_backends, result->backend, json_true());
    if (recorder->status == ASSAY_OK)
        recorder->status = journal_append(recorder->journal, result, &recorder->error);
    progress_add(recorder->progress, result);
}

// Failures of an op that fail one check are a group, and a cause that the evidence shows starts another. A failure
// with no such evidence joins the first group, since it is most often the same fault on another fill. A cause that
// spans ops is one group for all of them.
static json_t *group_of(recorder *recorder, const result *result, const finding *finding) {
    phrase op = phrase_of("%.*s", (int)strcspn(result->name, " "), result->name);
    phrase place = phrase_of("%s/%s", result->device, result->backend);
    if (finding->kind_spans_ops)
        return member_or_new(recorder->groups, phrase_of("%s %s", place.text, finding->kind).text,
                             json_pack("{s:s}", "name", finding->kind));
    phrase by_check = phrase_of("%s %s %s", place.text, op.text, finding->check);
    phrase key = *finding->kind ? phrase_of("%s %s", by_check.text, finding->kind) : by_check;
    json_t *group = member_or_new(
        recorder->groups, key.text,
        json_pack("{s:o}", "name",
                  text_to_json(phrase_of("%s: %s", op.text, or_else(finding->kind, finding->check)).text)));
    member_or_new(recorder->groups, by_check.text, json_incref(group));
    return group;
}

// Only a member that is worse than all before it can lead its group, so only those carry the large map.
static void join_group(recorder *recorder, const finding *finding, result *result) {
    json_t *group = group_of(recorder, result, finding);
    result->failure.group = text_at(group, "name");
    if (!is_worse(finding->severity, finding->relative_error, (severity)count_at(group, "severity"),
                  number_at(group, "error")))
        return;
    json_object_set_new(group, "severity", json_integer(finding->severity));
    json_object_set_new(group, "error", json_real(finding->relative_error));
    result->failure.shape = finding->shape;
    result->failure.map = finding->map;
}

static void record_failure(recorder *recorder, const worker_pool *workers, result *result, const char *golden,
                           const answer *answer) {
    const finding *finding = &answer->finding;
    join_group(recorder, finding, result);
    result->failure.cluster = finding->cluster;
    result->failure.output = answer->output;
    // The baseline knows a case by its line as it is.
    case_line seeded;
    case_with_seed(result->name, answer->seed, &seeded);
    const char *what = golden ? golden : result->timed ? result->name : seeded.text;
    char *repro = result->line || golden ? repro_command(recorder->request, &workers->settings, result, what) : NULL;
    result->failure.repro = repro;
    record_result(recorder, result);
    free(repro);
}

static void note_ceilings(recorder *recorder, const char *device, const answer *answer) {
    if (!recorder->ceilings)
        recorder->ceilings = json_deep_copy(journal_get(recorder->journal, "ceilings"));
    if (!recorder->ceilings)
        recorder->ceilings = json_array();
    json_t *own = NULL;
    EACH_ITEM(ceiling, recorder->ceilings) {
        own = text_is(ceiling, "device", device) ? ceiling : own;
    }
    if (!own)
        json_array_append_new(recorder->ceilings, own = json_pack("{s:s,s:{}}", "device", device, "gflops"));
    json_object_set_new(own, "copy_gbps", json_real(1e-9 * answer->copy_rate));
    if (isfinite(answer->flop_rate))
        json_object_set_new(json_object_get(own, "gflops"), dtype_name(answer->dtype),
                            json_real(1e-9 * answer->flop_rate));
    journal_set(recorder->journal, "ceilings", recorder->ceilings);
}

bool is_required(const request *request, const char *name) {
    for (int i = 0; i < request->required.count; i++)
        if (fnmatch(request->required.at[i], name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static void hold_to_required(const recorder *recorder, const char *name, answer *answer) {
    if (outcome_verdict(answer->outcome) != VERDICT_SKIP || answer->outcome == OUTCOME_NOT_RUN ||
        !is_required(recorder->request, name))
        return;
    finding skip = answer->finding;
    answer->outcome = OUTCOME_REQUIRED;
    finding_set(&answer->finding, "required", "--require forbids this skip: %.2000s", skip.reason);
}

static void hold_to_baseline(const recorder *recorder, speed usual, answer *answer) {
    double tolerance = recorder->request->tolerance;
    speed now = {answer->measurement.time_us, TIME_UNIT, answer->measurement.noise};
    if (isnan(usual.value))
        return;
    answer->measurement.baseline_us = usual.value;
    if (speed_is_too_low(now, usual, tolerance)) {
        answer->outcome = OUTCOME_SLOW;
        finding_set(
            &answer->finding, "speed", "%.1f%% slower than the baseline, where %.1f%% is allowed: %.6g us against %.6g",
            100 * speed_slowdown(now, usual), 100 * speed_allowance(now, usual, tolerance), now.value, usual.value);
    } else if (speed_is_too_noisy(now, usual, tolerance)) {
        answer->outcome = OUTCOME_INCONCLUSIVE;
        finding_set(&answer->finding, "speed", "%s: %.6g us against %.6g", noise_phrase(now, usual).text, now.value,
                    usual.value);
    }
}

// The result borrows the answer's texts.
static void take_answer(const answer *answer, result *result) {
    const finding *finding = &answer->finding;
    verdict verdict = outcome_verdict(answer->outcome);
    result->outcome = answer->outcome;
    result->reason = finding->reason;
    result->bound_used = answer->bound_used;
    result->peak_bytes = answer->peak_bytes;
    result->seconds = answer->seconds;
    result->contract = answer->contract;
    result->is_vacuous = verdict == VERDICT_PASS && answer->is_vacuous;
    result->timed = answer->timed;
    result->measurement = answer->measurement;
    result->failure = (failure){0};
    if (verdict == VERDICT_FAIL || verdict == VERDICT_ERROR)
        result->failure = (failure){.check = finding->check,
                                    .cause = finding->cause,
                                    .wrong = finding->wrong,
                                    .elements = finding->elements,
                                    .severity = finding->severity,
                                    .ulps = finding->ulps,
                                    .relative_error = finding->relative_error,
                                    .seed = answer->seed,
                                    .remedy = answer->remedy};
}

void record_answer(recorder *recorder, const worker_pool *workers, int backend, result result, const char *golden,
                   const answer *given) {
    const json_t *device = worker_pool_device(workers);
    result.backend = worker_pool_backend_name(workers, backend);
    result.device = strcmp(result.backend, "reference") == 0 ? "cpu" : text_at(device, "device");
    answer answer = *given;
    hold_to_required(recorder, result.name, &answer);
    if (answer.timed) {
        note_ceilings(recorder, result.device, &answer);
        hold_to_baseline(recorder, baseline_speed(&recorder->baseline, device, result.backend, result.name), &answer);
    }
    take_answer(&answer, &result);

    const known_failure *entry = known_count(&recorder->known, &result, answer.seed, text_at(device, "architecture"));
    if (entry) {
        result.outcome = OUTCOME_KNOWN_FAILURE;
        snprintf(answer.finding.reason, sizeof answer.finding.reason, "known failure: %s%s",
                 result.failure.severity == SEVERITY_CRASH ? "a crash that is known: " : "", entry->reason);
    }
    if (result.failure.check && !entry)
        record_failure(recorder, workers, &result, golden, &answer);
    else
        record_result(recorder, &result);
}

void record_closing(recorder *recorder, worker_pool *workers) {
    worker_pool_stop(workers, 0);
    if (workers->failed_to_close < 0 ||
        resumption_has(&recorder->resumption, "closing", worker_pool_backend_name(workers, workers->failed_to_close)))
        return;
    result closing = {.name = "closing", .suite = "the plugin", .source = "closing", .family = "closing"};
    record_answer(recorder, workers, workers->failed_to_close, closing, NULL, &workers->closing);
}

void record_stale_entries(recorder *recorder, const worker_pool *workers, json_t *notes) {
    const known_list *known = &recorder->known;
    for (const known_failure *entry = known->entries; entry < known->entries + known->given_count; entry++) {
        if (!entry->failures && !entry->passes && !entry->skips)
            json_array_append_new(
                notes, text_to_json(phrase_of("The known failure on line %d of %s matches no case of this run: %s %s",
                                              entry->line, entry->path, entry->where, entry->glob)
                                        .text));
        if (entry->failures || !entry->passes)
            continue;
        phrase reason = phrase_of("this known failure passes now, in all its %" PRId64 " cases: remove line %d of %s",
                                  entry->passes, entry->line, entry->path);
        record_result(recorder, &(result){.name = entry->glob,
                                          .suite = entry->path,
                                          .line = entry->line,
                                          .source = entry->glob,
                                          .family = "known failures",
                                          .device = text_at(worker_pool_device(workers), "device"),
                                          .backend = entry->where,
                                          .outcome = OUTCOME_FIXED,
                                          .reason = reason.text,
                                          .bound_used = NAN,
                                          .failure = {.check = "known", .group = entry->glob}});
    }
}

void recorder_free(recorder *recorder) {
    known_free(&recorder->known);
    baseline_free(&recorder->baseline);
    resumption_free(&recorder->resumption);
    json_decref(recorder->ceilings);
    json_decref(recorder->groups);
    json_decref(recorder->tried_backends);
    json_decref(recorder->smallest_lines);
}

phrase group_key(const result *result) {
    return phrase_of("%s %s", result->backend, or_else(result->failure.group, ""));
}
