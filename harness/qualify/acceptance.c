// The gates on speed that need more than one stage knows, and the verdict on the card and its node.
#include "qualify/acceptance.h"

#include "results/speed.h"

// Sound cards reach 75 to 93% of the peak, the fewest where ECC takes some of the bandwidth. One whose memory runs at
// half its clock cannot reach the floor.
static const double LEAST_OF_PEAK = 0.6;
// Percentages. As a card warms, it leaks more current, so under a power limit its clock falls further.
static const double LEAST_KEPT = 85, LEAST_KEPT_WHEN_CAPPED = 75;

void gate_on_peak(json_t *bandwidth) {
    double peak = number_at(stage_row(bandwidth, "theoretical peak"), "value"), best = NAN;
    const json_t *rows = json_object_get(bandwidth, "rows");
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (json_is_true(json_object_get(json_array_get(rows, i), "headline")))
            best = fmax(best, number_at(json_array_get(rows, i), "value"));
    if (isnan(best / peak))
        return;
    STAGE_ADD(bandwidth, .name = "share of the peak", .value = 100 * best / peak, .unit = "%");
    stage_require_speed(bandwidth, stage_row(bandwidth, "share of the peak"), 100 * LEAST_OF_PEAK, NULL);
}

void gate_on_sag(json_t *soak, bool power_capped) {
    stage_require_speed(soak, stage_row(soak, "speed kept"), power_capped ? LEAST_KEPT_WHEN_CAPPED : LEAST_KEPT,
                        power_capped ? "under the power limit" : NULL);
}

static speed speed_of(const json_t *row) {
    return (speed){number_at(row, "value"), text_at(row, "unit"), fmax(number_at(row, "noise"), 0)};
}

void gate_on_baseline(json_t *stage, const run_view *view) {
    const json_t *earlier = named_in(json_object_get(view->baseline, "stages"), text_at(stage, "name"));
    const json_t *rows = json_object_get(stage, "rows");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        speed usual = speed_of(stage_row(earlier, text_at(row, "name")));
        if (flag_at(row, "headline"))
            stage_require_speed(stage, row, usual.value / (1 + speed_allowance(speed_of(row), usual, view->tolerance)),
                                phrase_of("the baseline has %s", figure_phrase(usual.value).text).text);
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
        {"crashes and hangs", tally_verdicts(view->tally, VERDICT_ERROR), GRADE_ERROR},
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
    if (view->problem || outcomes[OUTCOME_PASS] + slow == 0)
        stage_lower(stage, GRADE_SKIP, view->problem ? view->problem : "no case passed");
    return stage;
}

json_t *judge_node(const json_t *identity, int cards_expected, bool counted_later) {
    double found = number_at(stage_row(identity, "cards in the node"), "value");
    row row = {.name = "gpus per node", .value = found, .grade = found == cards_expected ? GRADE_PASS : GRADE_FAIL};
    phrase limit = phrase_of("%d", cards_expected);
    row.limit = limit.text;
    if (counted_later && row.grade != GRADE_PASS) {
        row.value = NAN;
        row.grade = GRADE_INFO;
        row.note = "a rank may not see them all, so `assay merge` counts them";
    } else if (isnan(found)) {
        row.grade = GRADE_UNKNOWN;
        row.note = "the cards cannot be counted without NVML or ROCm SMI";
    }
    json_t *stage = stage_new("node"), *made = row_to_json(&row);
    stage_lower(stage, row.grade, row_phrase(made).text);
    stage_put(stage, made);
    return stage;
}

static unsigned bit_of(grade grade) {
    return 1U << grade;
}

// A stage gives one reason, and one for each other row that is at fault. Returns the set of their grades.
static unsigned add_reasons(json_t *reasons, const json_t *stage) {
    grade own = grade_of(stage);
    if (own <= GRADE_PASS || (own == GRADE_SKIP && !flag_at(stage, "required")))
        return 0;
    const char *name = text_at(stage, "name"), *reason = text_at(stage, "reason");
    json_array_append_new(reasons,
                          json_pack("{s:s,s:s,s:s}", "stage", name, "status", grade_name(own), "text", reason));
    unsigned grades = bit_of(own);
    const json_t *rows = json_object_get(stage, "rows");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        // What is unknown matters only where it has a limit to meet in a policy.
        bool matters = grade_of(row) >= (strcmp(name, "policy") == 0 ? GRADE_UNKNOWN : GRADE_SLOW);
        if (!matters || strcmp(row_phrase(row).text, reason) == 0)
            continue;
        json_array_append_new(reasons, json_pack("{s:s,s:s,s:o}", "stage", name, "status", text_at(row, "status"),
                                                 "text", text_to_json(row_phrase(row).text)));
        grades |= bit_of(grade_of(row));
    }
    return grades;
}

static const char *verdict_for(unsigned grades) {
    return grades >= bit_of(GRADE_SLOW) ? "rejected" : grades ? "inconclusive" : "accepted";
}

json_t *judge_stages(const json_t *stages, const json_t *node, bool is_complete) {
    json_t *reasons = json_array();
    unsigned of_card = 0, of_node = 0;
    for (size_t i = 0; i < json_array_size(stages); i++) {
        const json_t *stage = json_array_get(stages, i);
        *(stage == node ? &of_node : &of_card) |= add_reasons(reasons, stage);
    }
    if (!is_complete && !(of_card & bit_of(GRADE_SKIP))) {
        json_array_append_new(reasons, json_pack("{s:s,s:s,s:s}", "stage", "the run", "status", grade_name(GRADE_SKIP),
                                                 "text", "it was cut short"));
        of_card |= bit_of(GRADE_SKIP);
    }
    of_node |= of_card;
    int status = of_node >= bit_of(GRADE_FAIL)   ? EXIT_WRONG
                 : of_node & ~bit_of(GRADE_SLOW) ? EXIT_NOT_RUN
                 : of_node                       ? EXIT_SLOW
                                                 : EXIT_PASSED;
    return json_pack("{s:s,s:i,s:{s:s},s:{s:s},s:o}", "verdict", verdict_for(of_node), "exit_status", status, "card",
                     "verdict", verdict_for(of_card), "node", "verdict", verdict_for(of_node), "reasons", reasons);
}

static void add_text(json_t *list, phrase text) {
    json_array_append_new(list, text_to_json(text.text));
}

static void add_unknown_rows(json_t *list, const json_t *stage, const char *what) {
    const json_t *rows = json_object_get(stage, "rows");
    phrase names = {""};
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (json_is_null(json_object_get(json_array_get(rows, i), "value")))
            APPEND(names.text, "%s%s", *names.text ? ", " : "", text_at(json_array_get(rows, i), "name"));
    if (*names.text)
        add_text(list, phrase_of("%s: %s", what, names.text));
}

json_t *list_untested(const json_t *stages, const run_view *view, bool chose_cases) {
    json_t *list = json_pack("[s,s,s]", "the network fabric, and collectives between cards or nodes",
                             "storage, and the memory that was not free or was left out",
                             "units that no backend uses, such as video engines and fp8 or int8 matrix units");
    const json_t *telemetry = named_in(stages, "telemetry"), *bandwidth = named_in(stages, "bandwidth");
    if (chose_cases)
        add_text(list, phrase_of("the level's own cases: the command line chose others"));
    for (const char *line = text_at(view->crew->greeting, "absent"); *line; line += strspn(line, "\n")) {
        add_text(list, phrase_of("%.*s", (int)strcspn(line, "\n"), line));
        line += strcspn(line, "\n");
    }
    if (grade_of(telemetry) == GRADE_SKIP)
        add_text(list, phrase_of("temperature, power and ECC errors: %s", text_at(telemetry, "reason")));
    add_unknown_rows(list, telemetry, "what the sensors do not tell");
    add_unknown_rows(list, bandwidth, "copies to cards that could not be used");
    if (!stage_row(bandwidth, "share of the peak"))
        add_text(list, phrase_of("bandwidth against a theoretical peak"));
    if (grade_of(stage_row(named_in(stages, "soak"), "speed kept")) == GRADE_INFO)
        add_text(list, phrase_of("whether speed sags under load"));
    if (!view->baseline)
        add_text(list, phrase_of("speed against a known-good run: there is no --baseline"));
    if (!view->has_neighbours && number_at(stage_row(named_in(stages, "identity"), "cards in the node"), "value") > 1)
        add_text(list, phrase_of("the node's other cards, and its power and cooling with all of them under load"));
    return list;
}
