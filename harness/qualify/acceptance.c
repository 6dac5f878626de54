// The gates on speed that need more than one stage knows, and the verdict on the card and its node.
#include "qualify/acceptance.h"

#include "results/speed.h"
#include <fnmatch.h>

// An H100 copies at 91% of its peak and an H200 at 88%. The floor leaves room for memory that spends bandwidth on ECC,
// and one that runs at half its clock cannot reach it.
static const double LEAST_OF_PEAK = 0.6;
// Percentages. As a card warms, it leaks more current, so under a power limit its clock falls further.
static const double LEAST_KEPT = 85, LEAST_KEPT_WHEN_CAPPED = 75;

// An all-reduce comes near the rate of a link over NVLink, and to a fraction of it where the cards share PCIe bridges.
// Below this, the library is not using the links.
static const double LEAST_OF_LINK = 0.1;

void gate_on_peak(json_t *bandwidth) {
    double peak = number_at(stage_row(bandwidth, "theoretical peak"), "value"), best = NAN;
    EACH_ITEM(row, json_object_get(bandwidth, "rows")) {
        if (flag_at(row, "headline") && !speed_is_of_link(text_at(row, "name")))
            best = fmax(best, number_at(row, "value"));
    }
    // Some runtimes leave a multiplier out of the memory's clock, and a peak that is too low holds nothing.
    if (!(best <= peak))
        return;
    STAGE_ADD(bandwidth, .name = "share of the peak", .value = 100 * best / peak, .unit = "%");
    stage_require_speed(bandwidth, stage_row(bandwidth, "share of the peak"), 100 * LEAST_OF_PEAK, NULL);
}

void gate_on_links(json_t *collectives, const json_t *bandwidth) {
    double slowest = NAN;
    EACH_ITEM(row, json_object_get(bandwidth, "rows")) {
        if (fnmatch(LINK_ROWS, text_at(row, "name"), 0) == 0)
            slowest = fmin(slowest, number_at(row, "value"));
    }
    EACH_ITEM(row, json_object_get(collectives, "rows")) {
        if (fnmatch("all-reduce, * cards", text_at(row, "name"), 0) == 0)
            stage_require_speed(collectives, row, LEAST_OF_LINK * slowest,
                                phrase_of("its slowest link has %s", figure_phrase(slowest).text).text);
    }
}

void gate_on_sag(json_t *soak, const logbook *logbook, double since) {
    bool is_unknown = !logbook->is_current[GAUGE_POWER_CAPPED], is_capped = logbook->capped_at >= since;
    stage_require_speed(soak, stage_row(soak, "speed kept"),
                        is_capped || is_unknown ? LEAST_KEPT_WHEN_CAPPED : LEAST_KEPT,
                        is_capped    ? "under the power limit"
                        : is_unknown ? "it may be under its power limit"
                                     : NULL);
}

static speed speed_of(const json_t *row) {
    return (speed){number_at(row, "value"), text_at(row, "unit"), fmax(number_at(row, "noise"), 0)};
}

void gate_on_baseline(json_t *stage, const run_view *view) {
    const json_t *earlier = named_in(json_object_get(view->baseline, "stages"), text_at(stage, "name"));
    EACH_ITEM(row, json_object_get(stage, "rows")) {
        speed usual = speed_of(stage_row(earlier, text_at(row, "name")));
        if (!flag_at(row, "headline"))
            continue;
        double tolerance = speed_tolerance(text_at(row, "name"), view->tolerance);
        stage_require_speed(stage, row, usual.value / (1 + speed_allowance(speed_of(row), usual, tolerance)),
                            phrase_of("the baseline has %s", figure_phrase(usual.value).text).text);
        if (speed_is_too_noisy(speed_of(row), usual, tolerance)) {
            json_object_set_new(row, "status", json_string(grade_name(GRADE_UNKNOWN)));
            stage_lower(stage, GRADE_UNKNOWN,
                        phrase_of("%s is %s", text_at(row, "name"), noise_phrase(speed_of(row), usual).text).text);
        }
    }
}

json_t *judge_cases(const run_view *view) {
    const int64_t *outcomes = view->tally->outcomes;
    int64_t slow = outcomes[OUTCOME_SLOW], known = outcomes[OUTCOME_KNOWN_FAILURE];
    const struct {
        const char *name;
        int64_t count;
        grade if_any;
    } counts[] = {
        {"cases passed", outcomes[OUTCOME_PASS], GRADE_INFO},
        {"cases failed", tally_verdicts(view->tally, VERDICT_FAIL) - slow, GRADE_FAIL},
        {"crashes and hangs", outcomes[OUTCOME_CRASH] + outcomes[OUTCOME_HANG], GRADE_ERROR},
        {"cases too slow", slow, GRADE_SLOW},
        {"known failures", known, GRADE_INFO},
        {"cases skipped", tally_verdicts(view->tally, VERDICT_SKIP) - known, GRADE_INFO},
    };
    json_t *stage = stage_new("conformance");
    for (int i = 0; i < ASSAY_COUNT(counts); i++) {
        bool is_gated = counts[i].if_any != GRADE_INFO;
        STAGE_ADD(stage, .name = counts[i].name, .value = (double)counts[i].count, .limit = is_gated ? "0" : NULL,
                  .grade = is_gated && !counts[i].count ? GRADE_PASS : counts[i].if_any);
    }
    if (view->tally->known_crashes)
        STAGE_ADD(stage, .name = "known failures that are crashes", .value = (double)view->tally->known_crashes,
                  .grade = GRADE_INFO);
    if (outcomes[OUTCOME_INCONCLUSIVE])
        STAGE_ADD(stage, .name = "cases too noisy to gate", .value = (double)outcomes[OUTCOME_INCONCLUSIVE],
                  .limit = "0", .grade = GRADE_UNKNOWN);
    if (view->problem || outcomes[OUTCOME_PASS] + slow == 0)
        stage_lower(stage, GRADE_SKIP, view->problem ? view->problem : "no case passed");
    return stage;
}

double cards_found(const card_facts *facts, const place *place) {
    return isnan(facts->cards_in_node) && place->cards ? place->cards : facts->cards_in_node;
}

json_t *judge_node(const card_facts *facts, const place *place, int cards_expected) {
    double found = cards_found(facts, place);
    phrase limit = phrase_of("%d", cards_expected);
    row row = {"gpus per node", found, .limit = limit.text, .grade = found == cards_expected ? GRADE_PASS : GRADE_FAIL};
    if (place->ranks && !place->cards && !(found >= cards_expected)) {
        row.value = NAN;
        row.grade = GRADE_INFO;
        row.note = "a rank may not see them all, so `assay merge` counts them";
    } else if (isnan(found)) {
        row.grade = GRADE_UNKNOWN;
        row.note = "without NVML or AMD SMI, only --device KIND:all counts the cards";
    } else if (row.grade == GRADE_PASS && facts->hidden_cards && !place->ranks) {
        row.grade = GRADE_UNKNOWN;
        row.note = "the driver lists them, but some are hidden from this process, or lost";
    }
    json_t *stage = stage_new("node");
    stage_add_finding(stage, &row);
    return stage;
}

static unsigned bit_of(grade grade) {
    return 1U << grade;
}

static json_t *reason_of_row(const char *stage, const json_t *row) {
    static const char *const kept[] = {"action", "peer", "peer_node", "against"};
    json_t *reason = json_pack("{s:s,s:s,s:o}", "stage", stage, "status", text_at(row, "status"), "text",
                               text_to_json(row_phrase(row).text));
    for (int i = 0; i < ASSAY_COUNT(kept); i++)
        json_object_set(reason, kept[i], json_object_get(row, kept[i]));
    return reason;
}

// A stage gives one reason, and one for each other row that is at fault.
static void add_reasons(json_t *reasons, const json_t *stage) {
    grade own = grade_of(stage);
    if (own <= GRADE_PASS || (own == GRADE_SKIP && !flag_at(stage, "required")))
        return;
    const char *name = text_at(stage, "name"), *reason = text_at(stage, "reason");
    json_t *first = json_pack("{s:s,s:s,s:s}", "stage", name, "status", grade_name(own), "text", reason);
    json_array_append_new(reasons, first);
    EACH_ITEM(row, json_object_get(stage, "rows")) {
        // What is unknown matters only where it has a limit to meet in a policy, or calls for an action.
        bool must_be_known = strcmp(name, "policy") == 0 || json_object_get(row, "action");
        if (strcmp(row_phrase(row).text, reason) == 0)
            json_object_update_new(first, reason_of_row(name, row));
        else if (grade_of(row) >= (must_be_known ? GRADE_UNKNOWN : GRADE_SLOW))
            json_array_append_new(reasons, reason_of_row(name, row));
    }
}

static const char *verdict_for(unsigned grades) {
    return grades >= bit_of(GRADE_SLOW) ? "rejected" : grades ? "inconclusive" : "accepted";
}

json_t *judge_stages(const json_t *stages, bool is_complete) {
    json_t *reasons = json_array();
    EACH_ITEM(stage, stages) {
        add_reasons(reasons, stage);
    }
    unsigned of_card = 0, of_node = 0, of_run = 0;
    EACH_ITEM(reason, reasons) {
        // One card cannot tell which end of a link is at fault, or which member of a group. A merge may.
        bool is_shared = json_object_get(reason, "peer") || json_object_get(reason, "against");
        of_run |= bit_of(grade_of(reason));
        of_node |= bit_of(text_is(reason, "against", AGAINST_FABRIC) ? GRADE_UNKNOWN : grade_of(reason));
        if (!text_is(reason, "stage", "node"))
            of_card |= bit_of(is_shared ? GRADE_UNKNOWN : grade_of(reason));
    }
    if (!is_complete && !(of_card & bit_of(GRADE_SKIP))) {
        json_array_append_new(reasons, json_pack("{s:s,s:s,s:s}", "stage", "the run", "status", grade_name(GRADE_SKIP),
                                                 "text", "it was cut short"));
        of_card |= bit_of(GRADE_SKIP);
        of_node |= bit_of(GRADE_SKIP);
        of_run |= bit_of(GRADE_SKIP);
    }
    int status = of_run >= bit_of(GRADE_FAIL)   ? EXIT_WRONG
                 : of_run & ~bit_of(GRADE_SLOW) ? EXIT_NOT_RUN
                 : of_run                       ? EXIT_SLOW
                                                : EXIT_PASSED;
    return json_pack("{s:s,s:i,s:{s:s},s:{s:s},s:o}", "verdict", verdict_for(of_run), "exit_status", status, "card",
                     "verdict", verdict_for(of_card), "node", "verdict", verdict_for(of_node), "reasons", reasons);
}
