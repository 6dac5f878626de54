// Composes the summary: the verdict, what ran where, what did not run, the speed, and the failures.
#include "core/names.h"
#include "report/document.h"
#include "report/wording.h"

enum { SKIP_REASONS_SHOWN = 12, OPS_SHOWN = 12, KERNELS_SHOWN = 40, NOTES_SHOWN = 5 };

void compose_verdict(document *document, const digest *digest) {
    static const char *const verdicts[] = {
        [EXIT_PASSED] = "PASSED", [EXIT_WRONG] = "FAILED", [EXIT_NOT_RUN] = "INCONCLUSIVE", [EXIT_SLOW] = "TOO SLOW"};
    int status = digest_exit_status(digest);
    const char *verdict = verdicts[status], *problem = digest_problem(digest);
    document->tone = tone_of_exit_status(status);
    if (json_object_get(digest->header, "acceptance")) {
        document->tone = tone_of(word_verdict(digest));
        verdict = document->tone == TONE_GOOD ? "ACCEPTED" : document->tone == TONE_BAD ? "REJECTED" : verdict;
    }
    document_add(document, TITLE, "assay: %s", verdict);
    if (problem)
        document_add(document, PARAGRAPH, "%s", problem);
}

static void add_findings(document *document, const digest *digest) {
    static const char *const findings[OUTCOME_COUNT] = {
        [OUTCOME_WRONG] = "gave a wrong result",
        [OUTCOME_SLOW] = "ran too slowly",
        [OUTCOME_REQUIRED] = "did not run, though required",
        [OUTCOME_FIXED] = "passed, though listed as failing",
        [OUTCOME_CRASH] = "crashed",
        [OUTCOME_HANG] = "hung",
        [OUTCOME_INCONCLUSIVE] = "ran too unevenly to be held against the baseline",
    };
    char reasons[1024] = "";
    const int64_t *counts = digest->tally.outcomes;
    for (outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        if (findings[outcome] && counts[outcome] > 0)
            APPEND(reasons, "%s %s. ", word_cases(document->store, counts[outcome]), findings[outcome]);
    if (digest->tally.known_crashes)
        APPEND(reasons, "%s had a crash that is known. ", word_cases(document->store, digest->tally.known_crashes));
    int64_t skipped = tally_verdicts(&digest->tally, VERDICT_SKIP);
    if (counts[OUTCOME_PASS] + tally_failed(&digest->tally) + skipped > 0)
        document_add(document, PARAGRAPH, "%s%s passed and %s %s skipped.", reasons,
                     word_cases(document->store, counts[OUTCOME_PASS]),
                     skipped ? word_count(document->store, skipped) : "none", skipped > 1 ? "were" : "was");
}

// What narrowed the run, or widened what can fail it.
static void add_conditions(document *document, const digest *digest) {
    const json_t *shard = digest_environment(digest, "shard"), *baseline = digest_environment(digest, "baseline");
    const json_t *resumed = digest_environment(digest, "resumed");
    const json_t *notes = json_object_get(digest->header, "notes");
    for (size_t i = 0; i < json_array_size(notes) && i < NOTES_SHOWN; i++)
        document_add(document, PARAGRAPH, "%s", or_else(json_string_value(json_array_get(notes, i)), ""));
    if (json_array_size(notes) > NOTES_SHOWN)
        document_add(document, PARAGRAPH, "results.json has %zu more such notes.",
                     json_array_size(notes) - NOTES_SHOWN);
    if (shard)
        document_add(document, PARAGRAPH, "This is shard %" PRId64 " of %" PRId64 ".", count_at(shard, "index"),
                     count_at(shard, "count"));
    if (json_array_size(resumed))
        document_add(document, PARAGRAPH, "It resumes a run that started %s.",
                     or_else(json_string_value(json_array_get(resumed, 0)), "earlier"));
    if (baseline)
        document_add(document, PARAGRAPH,
                     "Of %" PRId64 " timings, %" PRId64
                     " were held against the baseline %s (%s), within %s and the noise.",
                     digest->timings + digest->timings_left_out, digest->baselined, text_at(baseline, "path"),
                     text_at(baseline, "model"), word_percent(document->store, number_at(baseline, "tolerance")));
}

static const char *word_number(store *store, const char *before, const json_t *number, double unit, const char *after) {
    if (json_number_value(number) <= 0)
        return "";
    return store_text(store, "%s%s%s", before, word_figure(store, json_number_value(number) / unit), after);
}

static const char *word_fact(store *store, const char *before, const json_t *object, const char *key) {
    return *text_at(object, key) ? store_text(store, "%s%s", before, text_at(object, key)) : "";
}

static const char *word_device(store *store, const json_t *device) {
    return store_text(store, "%s%s%s%s%s%s%s%s", or_else(text_at(device, "name"), "unnamed"),
                      is_emulated(device) ? " (an emulator, so no speed is reported)" : "",
                      word_fact(store, ", ", device, "architecture"),
                      word_number(store, ", ", json_object_get(device, "memory_bytes"), 0x1p30, " GiB"),
                      word_fact(store, ", driver ", device, "driver"),
                      word_fact(store, ", runtime ", device, "runtime"), word_fact(store, ", ", device, "uuid"),
                      word_fact(store, ", PCI ", device, "pci_address"));
}

static void add_identity(document *document, const digest *digest) {
    store *store = document->store;
    const json_t *environment = json_object_get(digest->header, "environment");
    const json_t *seed = json_object_get(environment, "seed"), *devices = json_object_get(environment, "devices");
    document_turn_to(document, PART_IDENTITY, true);
    document_add(document, HEADING, "Identity");
    if (*text_at(environment, "command"))
        document_add(document, PARAGRAPH, "Command: %s", text_at(environment, "command"));
    document_turn_to(document, PART_IDENTITY, false);
    if (json_is_number(seed))
        document_add(document, PARAGRAPH, "Seed %.0f%s%s%s%s.", json_number_value(seed),
                     word_fact(store, ", assay ", environment, "version"),
                     word_fact(store, " on ", json_object_get(environment, "host"), "name"),
                     word_fact(store, ", started ", environment, "started"),
                     word_number(store, ", took ", json_object_get(digest->header, "seconds"), 1, " s"));
    document_add_table(document, "lll");
    ADD_ROW(document, "device", "what it is", "backends");
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i), *backends = json_object_get(device, "backends");
        char names[2048] = "";
        for (size_t j = 0; j < json_array_size(backends); j++) {
            const json_t *backend = json_array_get(backends, j);
            const char *version = word_fact(store, " (", backend, "version");
            APPEND(names, "%s%s%s%s", j ? ", " : "", text_at(backend, "name"), version, *version ? ")" : "");
        }
        ADD_ROW(document, text_at(device, "device"), word_device(store, device), names);
    }
}

static void add_counts(document *document, const digest *digest) {
    store *store = document->store;
    document_turn_to(document, PART_MATRIX, true);
    if (digest->backends.count)
        document_add(document, HEADING, "Cases");
    document_turn_to(document, PART_MATRIX, false);
    document_add_table(document, "lrrrrrl");
    ADD_ROW(document, "backend", "passed", "failed", "skipped", "peak memory", "bound used", "by the closest pass");
    EACH(tested_backend, backend, digest->backends) {
        ADD_ROW(document, backend->label, word_count(store, tally_verdicts(&backend->tally, VERDICT_PASS)),
                word_count(store, tally_failed(&backend->tally)),
                word_count(store, tally_verdicts(&backend->tally, VERDICT_SKIP)),
                backend->peak_bytes ? store_text(store, "%s", bytes_phrase((double)backend->peak_bytes).text) : "-",
                word_percent(store, backend->bound_used), backend->bound_used > 0 ? backend->tightest_case : "");
    }
}

static void add_contracts(document *document, const digest *digest) {
    bool started = false;
    EACH(tested_backend, backend, digest->backends) {
        EACH(topic, contract, backend->contracts) {
            if (!started) {
                document_add(document, HEADING, "Declared contracts");
                document_add_table(document, "lrll");
                ADD_ROW(document, "backend", "cases", "contract", "kernels");
                started = true;
            }
            ADD_ROW(document, backend->label, word_count(document->store, contract->cases), contract->text,
                    word_subjects(document->store, contract, KERNELS_SHOWN));
        }
    }
}

static int most_cases_first(const void *a, const void *b) {
    const topic *left = *(const topic *const *)a, *right = *(const topic *const *)b;
    return left->cases != right->cases ? (left->cases < right->cases ? 1 : -1) : strcmp(left->text, right->text);
}

static void add_not_offered(document *document, const json_t *backend) {
    store *store = document->store;
    const json_t *ops = json_object_get(backend, "ops");
    const char *names = "";
    int64_t cases = 0;
    EACH_MEMBER(op, ops) {
        names = store_text(store, "%s%s%s", names, *names ? ", " : "", op_key);
        cases += count_at(ops, op_key);
    }
    ADD_ROW(document, store_text(store, "%s/%s", text_at(backend, "device"), text_at(backend, "backend")),
            word_count(store, cases), "not offered: it has no kernel for these ops", names);
}

static void add_skips(document *document, digest *digest) {
    store *store = document->store;
    const json_t *not_offered = json_object_get(digest->header, "not_offered");
    if (tally_verdicts(&digest->tally, VERDICT_SKIP) == 0 && !json_array_size(not_offered))
        return;
    document_add(document, HEADING, "Not tested");
    document_add_table(document, "lrll");
    ADD_ROW(document, "backend", "cases", "reason", "ops");
    EACH_ITEM(backend, not_offered) {
        add_not_offered(document, backend);
    }
    EACH(tested_backend, backend, digest->backends) {
        int shown = 0;
        topic *rest = &backend->other_skips;
        list_sort(store, &backend->skips, most_cases_first);
        EACH(topic, skip, backend->skips) {
            if (shown++ < SKIP_REASONS_SHOWN) {
                ADD_ROW(document, backend->label, word_count(store, skip->cases), skip->text,
                        word_subjects(store, skip, OPS_SHOWN));
                continue;
            }
            rest->cases += skip->cases;
            EACH(note, op, skip->subjects) {
                topic_add_subject(store, rest, op->text);
            }
        }
        if (rest->cases > 0)
            ADD_ROW(document, backend->label, word_count(store, rest->cases), "other reasons, given in results.json",
                    word_subjects(store, rest, OPS_SHOWN));
    }
}

// The failures come last, where a console leaves them in view.
void compose_summary(document *document, digest *digest) {
    compose_verdict(document, digest);
    compose_acceptance(document, digest);
    add_findings(document, digest);
    add_conditions(document, digest);
    compose_failure_overview(document, digest);
    compose_speed_overview(document, digest);
    compose_scope(document, digest);
    add_identity(document, digest);
    add_counts(document, digest);
    compose_stages(document, digest);
    compose_matrix(document, digest);
    compose_charts(document, digest);
    document_turn_to(document, PART_DETAILS, false);
    add_contracts(document, digest);
    add_skips(document, digest);
    compose_coverage(document, digest);
    compose_timing(document, digest);
    document_turn_to(document, PART_FAILURES, false);
    compose_failures(document, digest);
}
